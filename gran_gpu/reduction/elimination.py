"""The steps of a backward search, one attribute at a time. `reduct` reaches the same subset with fewer scores."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from gran_gpu.criteria.objective import Criterion, PenalizedObjective, Subset, find_first_minimum, remove_attribute
from gran_gpu.criteria.relevance.objective import RelevanceObjective
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.reduction.problem import prepare_problem
from gran_gpu.reduction.search import Search
from gran_gpu.relations.system import RelationSystem
from gran_gpu.reports.layout import Grid, render_text, sample_indices
from gran_gpu.utils.text import format_count
from gran_gpu.utils.types import TaskName
from gran_gpu.utils.validation import validate_choice, validate_number

_DEFAULT_CRITERIA = "conditional_entropy", "relation_entropy"
_MAX_PRINTED_STEPS = 20


class EliminationStep(NamedTuple):
    """One iteration: the attribute that it tried to remove, and the size and the score of the subset afterward."""

    attribute: str
    is_removed: bool
    size: int
    score: float


@dataclass(frozen=True, repr=False)
class Elimination:
    """The result of `trace_elimination`.

    Attributes
    ----------
    steps : tuple of EliminationStep
        Each iteration's ``attribute``, ``is_removed``, and the remaining subset's ``size`` and ``score``.
    names : tuple of str
        The attributes that remain.
    removed : tuple of str
        The others, in the order of their removal.
    n_iterations : int
        The number of steps, including those that removed nothing.

    Examples
    --------
    >>> trace_elimination([[0, 0, 0], [1, 0, 1], [0, 1, 1]], [0, 1, 1]).n_iterations
    3
    """

    steps: tuple[EliminationStep, ...]
    names: tuple[str, ...]

    @property
    def removed(self) -> tuple[str, ...]:
        return tuple(step.attribute for step in self.steps if step.is_removed)

    @property
    def n_iterations(self) -> int:
        return len(self.steps)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per step, indexed by its iteration from 1."""
        index = pd.RangeIndex(1, self.n_iterations + 1, name="iteration")
        return pd.DataFrame(list(self.steps), index, list(EliminationStep._fields))

    def __repr__(self) -> str:
        steps = {int(index) + 1: self.steps[index] for index in sample_indices(self.n_iterations, _MAX_PRINTED_STEPS)}
        rows = [
            (iteration, step.attribute, "removed" if step.is_removed else "kept", step.size, step.score)
            for iteration, step in steps.items()
        ]
        title = (
            f"Removed {format_count(len(self.removed), 'attribute')} in {format_count(len(self.steps), 'iteration')}:"
        )
        return render_text([title, Grid(["iteration", "attribute", "outcome", "size", "score"], rows)])


@use_input_device
def trace_elimination(
    data: TableLike | RelationSystem,
    y: TargetLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
    search: Literal["backward", "scan"] = "backward",
    tol: float = 0.0,
) -> Elimination:
    """Record the order in which a backward search removes attributes, its scores and its number of iterations.

    Parameters
    ----------
    data, y, attributes, task, tol
        As in `reduct`.
    criterion : Criterion or str, default "auto"
        Any but `KernelRelevance` and `KernelLoss`. "auto" is "conditional_entropy", or "relation_entropy" with no
        target.
    search : {"backward", "scan"}, default "backward"
        "backward" tries the least important attribute in each iteration, and stops at the first that is needed.
        "scan" tries each attribute once, in order.

    Returns
    -------
    Elimination

    Examples
    --------
    >>> trace_elimination([[0, 0, 0], [1, 0, 1], [0, 1, 1]], [0, 1, 1]).removed
    ('x0', 'x1')
    """
    validate_choice("search", search, ("backward", "scan"))
    validate_number("tol", tol, 0, 1)
    setup = prepare_problem(data, y, attributes=attributes, criterion=criterion, task=task, default=_DEFAULT_CRITERIA)
    objective = setup.criterion.bind(setup.problem)
    if isinstance(objective, PenalizedObjective | RelevanceObjective):
        raise InputError(
            Parameter("criterion"),
            f" is {setup.criterion.name!r}, whose search does not compare subsets with all attributes.",
            hint="Use a rough-set criterion, such as 'conditional_entropy' or 'fuzzy_dependency'.",
        )
    scorer, steps, subset = Search(objective, tol), [], tuple(objective.attributes)
    with scorer.plan_work(search):
        for attribute, subset in _iterate_removals(scorer, search):
            name, score = setup.names[attribute], scorer.score_subset(subset)
            steps.append(EliminationStep(name, attribute not in subset, len(subset), score))
    return Elimination(tuple(steps), tuple(setup.names[attribute] for attribute in subset))


def _iterate_removals(scorer: Search, search: str) -> Iterator[tuple[int, Subset]]:
    """Yield the attribute that each iteration tries, and the subset that remains."""
    subset = tuple(scorer.objective.attributes)
    for attribute in scorer.objective.attributes:
        if search == "backward":
            attribute = subset[find_first_minimum(scorer.compute_importances(subset), scorer.objective.resolution)]
        is_removable = scorer.is_sufficient(smaller := remove_attribute(subset, attribute), scorer.tol)
        subset = smaller if is_removable else subset
        yield attribute, subset
        if search == "backward" and not is_removable:
            return
