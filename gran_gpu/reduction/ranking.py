"""A ranking of all attributes by their relevance to a target."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.reports.layout", "gran_gpu.reports.reducts", "pandas"]

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gran_gpu.criteria import KernelRelevance
from gran_gpu.criteria.objective import Subset
from gran_gpu.criteria.relevance.objective import RelevanceObjective
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.reduction.greedy import SearchOptions, run_search
from gran_gpu.reduction.problem import SeedLike, prepare_problem
from gran_gpu.reduction.results import Reduct
from gran_gpu.reports.layout import render_html, render_text
from gran_gpu.reports.reducts import build_ranking_report
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.types import Array, TaskName

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Ranking:
    """Every candidate attribute, from the most to the least relevant. The selected ones come first.

    Attributes
    ----------
    attributes : tuple of int
        The indices in the input, in order of rank. The other per-attribute fields have the same order.
    names : tuple of str
        Their names.
    weights : array
        Each attribute's influence on the distance in the model of all attributes. The largest is 1.
    selection_frequencies : array
        The fraction of cross-validation folds that rank the attribute among as many as were selected.
    substitutes : tuple of str or None
        For an unselected attribute, the selected one that explains most of its variance, if one explains half.
    reduct : Reduct
        The selection, and the held-out error by subset size.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> X[:, 2] = 1.8 * X[:, 1] + 32
    >>> ranking = rank_attributes(X, X[:, 1] > 0)
    >>> ranking.names, ranking.substitutes
    (('x1', 'x0', 'x2'), (None, None, 'x1'))
    """

    attributes: Subset
    names: tuple[str, ...]
    weights: Array
    selection_frequencies: Array
    substitutes: tuple[str | None, ...]
    reduct: Reduct

    def to_frame(self) -> pd.DataFrame:
        """Return one row per attribute, in order of rank.

        Returns
        -------
        pandas.DataFrame
            The columns are attribute, rank (from 1), weight, selected, selection_frequency and substitute.
        """
        return pd.DataFrame(self._get_records())

    def _get_records(self) -> list[dict[str, object]]:
        weights, frequencies = to_host(self.weights).tolist(), to_host(self.selection_frequencies).tolist()
        return [
            {
                "attribute": name,
                "rank": index + 1,
                "weight": weights[index],
                "selected": index < len(self.reduct.attributes),
                "selection_frequency": frequencies[index],
                "substitute": self.substitutes[index],
            }
            for index, name in enumerate(self.names)
        ]

    def plot(self) -> Figure:
        """Plot the held-out error by subset size, with its standard error and the selected size.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self.reduct.plot()

    def __len__(self) -> int:
        return len(self.attributes)

    def _repr_html_(self) -> str:
        return render_html(build_ranking_report(self))

    def __repr__(self) -> str:
        return render_text(build_ranking_report(self))


@use_input_device
def rank_attributes(
    data: TableLike,
    y: TargetLike | None = None,
    *,
    attributes: Columns | None = None,
    required: Columns | None = None,
    groups: ArrayLike | str | None = None,
    criterion: KernelRelevance | str = "auto",
    task: TaskName = "auto",
    tol: float = 0.0,
    min_attributes: int = 0,
    max_attributes: int | None = None,
    rng: SeedLike = 0,
) -> Ranking:
    """Rank every attribute by its relevance to the target ``y``, and mark those that `reduct` selects.

    Parameters
    ----------
    data : Table, data frame, 2-D array or sparse array
        The objects and their attributes.
    y : array-like or data frame, optional
        Each object's class or continuous value, or one column per target. The default is the target of a `Table`.
    attributes, required, groups, task, tol, min_attributes, max_attributes, rng
        As in `reduct`.
    criterion : KernelRelevance or "auto", default "auto"
        Sets the sample size and the size of the model.

    Returns
    -------
    Ranking
        Each attribute's rank, weight, selection frequency and substitute.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 5))
    >>> frame = rank_attributes(X, 3 * X[:, 4] + X[:, 1]).to_frame()
    >>> frame.loc[frame["selected"], "attribute"].tolist()
    ['x4', 'x1']
    """
    options = SearchOptions(tol=tol, min_attributes=min_attributes, max_attributes=max_attributes)
    setup = prepare_problem(
        data, y, attributes=attributes, required=required, groups=groups, criterion=criterion, task=task, rng=rng
    )
    if not isinstance(setup.criterion, KernelRelevance):
        if criterion == "auto":
            raise InputError("A ranking needs a target.", hint=("Pass ", Parameter("y"), "."))
        raise InputError(
            Parameter("criterion"), f" is {setup.criterion.name!r}, but a ranking needs {KernelRelevance.name!r}."
        )
    result, objective = run_search(setup, options)
    assert isinstance(objective, RelevanceObjective)
    order = list(dict.fromkeys([*result.attributes, *objective.get_ranking()]))
    fold_selections = [
        np.isin(order, ranking[: len(result.attributes)]) for ranking in objective.compute_fold_rankings()
    ]
    substitutes = objective.find_substitutes(result.attributes)
    return Ranking(
        attributes=tuple(order),
        names=tuple(setup.names[attribute] for attribute in order),
        weights=convert_like(objective.compute_attribute_weights()[order], setup.output_template),
        selection_frequencies=convert_like(np.mean(fold_selections, axis=0), setup.output_template),
        substitutes=tuple(
            setup.names[substitutes[attribute]] if attribute in substitutes else None for attribute in order
        ),
        reduct=result,
    )
