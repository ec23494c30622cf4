"""The result of a search."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.reducts", "gran_gpu.reports.layout", "gran_gpu.reports.reducts"]

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from gran_gpu.criteria.objective import Subset
from gran_gpu.messages import Message
from gran_gpu.plots.reducts import plot_reduct
from gran_gpu.reduction.problem import Setup
from gran_gpu.reduction.search import ErrorCurve, Search
from gran_gpu.reports.layout import render_html
from gran_gpu.reports.reducts import build_reduct_report
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.text import escape_control_characters
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_REPR_ROWS = 20


@dataclass(frozen=True, eq=False)
class Reduct:
    """The selected attributes, what each contributes, and how the data was treated.

    Attributes
    ----------
    attributes : tuple of int
        The indices of the selected attributes in the input, in order of selection.
    names : tuple of str
        Their names.
    criterion : str
        The name of the criterion.
    stop_reason : str
        Why the search ended.
    baseline : float
        The score of the empty subset.
    scores : array
        The score after each attribute is added.
    importances : array
        How much worse the selected subset scores without each attribute.
    full_score : float or None
        The score of all attributes. None where the search did not need it.
    higher_is_better : bool
        The direction of the scores.
    task : {"classification", "regression"} or None
        None with no target. Targets of both kinds give "classification and regression".
    n_objects, n_attributes : int
        The shape of the input, including what was excluded.
    sample_size : int or None
        The number of objects that the scores are computed on, if that is not all of them.
    identifiers : tuple of str
        The identifier columns that were excluded.
    n_missing_target, n_zero_weight : int
        The number of rows excluded for a missing target, and for a weight of 0.
    notes : tuple of str
        Sentences on how the criterion treated the data, such as binning.
    proved : bool or None
        From `minimum_reduct`: whether no smaller reduct exists.
    n_candidates : int
        The number of attributes that the search chose from.
    target_names : tuple of str
        The names of the targets, if they have names.
    curve : ErrorCurve or None
        From `KernelRelevance`: the ``sizes``, held-out ``errors`` and ``standard_errors`` of nested subsets.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> result = reduct([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 1, 1], criterion="dependency")
    >>> result.names, result.baseline, result.scores.tolist()
    (('x1',), 0.0, [1.0])
    """

    attributes: Subset
    names: tuple[str, ...]
    criterion: str
    stop_reason: str
    baseline: float
    scores: Array
    importances: Array
    full_score: float | None
    higher_is_better: bool
    task: str | None
    n_objects: int
    n_attributes: int
    sample_size: int | None = None
    identifiers: tuple[str, ...] = ()
    n_missing_target: int = 0
    n_zero_weight: int = 0
    notes: tuple[str, ...] = ()
    proved: bool | None = None
    n_candidates: int | None = None
    target_names: tuple[str, ...] = ()
    curve: ErrorCurve | None = None

    @classmethod
    def _from_search(cls, setup: Setup, search: Search, attributes: Subset, stop_reason: str) -> Self:
        """Describe the subset ``attributes``. Only the scores that ``search`` has not cached are computed."""
        objective, targets = search.objective, setup.problem.targets
        return cls(
            attributes=attributes,
            names=tuple(setup.names[index] for index in attributes),
            criterion=setup.criterion.name,
            stop_reason=Message(stop_reason),
            baseline=search.score_subset(()),
            scores=convert_like(search.score_prefixes(attributes), setup.output_template),
            importances=convert_like(search.compute_importances(attributes), setup.output_template),
            full_score=search.score_all_attributes(),
            higher_is_better=objective.higher_is_better,
            task=" and ".join(sorted({target.task for target in targets})) or None,
            n_objects=setup.n_objects,
            n_attributes=len(setup.names),
            sample_size=objective.sample_size,
            identifiers=setup.identifiers,
            n_missing_target=setup.n_missing_target,
            n_zero_weight=setup.n_zero_weight,
            notes=search.get_notes(attributes, setup.names),
            n_candidates=len(setup.problem.attributes),
            target_names=tuple(target.name for target in targets if target.name is not None),
            curve=search.build_curve(),
        )

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences on everything that was left out, sampled or binned."""
        remarks = (
            (self.identifiers, f"Left out as identifiers: {', '.join(self.identifiers)}."),
            (self.n_missing_target, f"Rows left out for a missing target: {self.n_missing_target:,}."),
            (self.n_zero_weight, f"Rows left out for a weight of 0: {self.n_zero_weight:,}."),
            (self.sample_size, f"Scored on a sample of {self.sample_size or 0:,} objects."),
        )
        return (*(remark for applies, remark in remarks if applies), *self.notes)

    def plot(self) -> Figure:
        """Plot the score after each attribute is added, and each attribute's importance.

        The default criterion plots the held-out error by subset size in place of the scores.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_reduct(self)

    def _repr_html_(self) -> str:
        return render_html(build_reduct_report(self))

    def __repr__(self) -> str:
        task = f", {self.task}" if self.task else ""
        names = [escape_control_characters(name) for name in self.names[:_MAX_REPR_ROWS]]
        width = max(map(len, ("attribute", *names)))
        candidate_count = self.n_candidates or self.n_attributes
        lines = [
            f"Reduct: {len(self.attributes):,} of {candidate_count:,} attributes ({self.criterion}{task})",
            f"  {'attribute':<{width}}  {'score':>10}  {'importance':>10}",
            f"  {'(none)':<{width}}  {self.baseline:10.4g}",
        ]
        for name, score, importance in zip(names, to_host(self.scores), to_host(self.importances), strict=False):
            lines.append(f"  {name:<{width}}  {score:10.4g}  {importance:10.4g}")
        if len(self.names) > len(names):
            lines.append(f"  and {len(self.names) - len(names):,} more")
        return "\n".join([*lines, f"Stopped: {self.stop_reason}.", *map(escape_control_characters, self.remarks)])
