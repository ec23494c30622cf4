"""Greedy attribute selection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

from numpy.typing import ArrayLike

from gran_gpu.criteria.objective import Criterion, Objective, PenalizedObjective
from gran_gpu.criteria.relevance.objective import RelevanceObjective
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.reduction.penalized import PenalizedSearch
from gran_gpu.reduction.problem import SeedLike, Setup, prepare_problem
from gran_gpu.reduction.ranked import RankedSearch
from gran_gpu.reduction.results import Reduct
from gran_gpu.reduction.search import Search, SearchName
from gran_gpu.relations.system import RelationSystem
from gran_gpu.utils.text import format_count
from gran_gpu.utils.types import TaskName
from gran_gpu.utils.validation import validate_choice, validate_count, validate_number


@use_input_device
def reduct(
    data: TableLike | RelationSystem,
    y: TargetLike | None = None,
    *,
    attributes: Columns | None = None,
    required: Columns | None = None,
    groups: ArrayLike | str | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
    search: SearchName = "forward",
    prune: bool = True,
    tol: float = 0.0,
    min_attributes: int = 0,
    max_attributes: int | None = None,
    rng: SeedLike = 0,
) -> Reduct:
    """Select the attributes that predict the target ``y``, or with no target those that distinguish the objects.

    Parameters
    ----------
    data : Table, data frame, 2-D array, sparse array or RelationSystem
        The objects and their attributes.
    y : array-like or data frame, optional
        Each object's class or continuous value, or one column per target. The default is the target of a `Table`.
    attributes : names or indices, optional
        The candidates; by default all but the identifiers. Ties go to the first.
    required : names or indices, optional
        Attributes to select in any case. They come first, and the others are judged by what they add to them.
    groups : array-like or str, optional
        Each row's subject, or the name of the column that holds it. Rows of one group are held out together.
    criterion : Criterion or str, default "auto"
        An object from `gran_gpu.criteria`, or its snake-case name. "auto" is "kernel_relevance", or
        "relation_entropy" with no target.
    task : {"auto", "classification", "regression"}, default "auto"
        How to interpret the values of ``y``.
    search : {"forward", "backward", "scan"}, default "forward"
        "forward" adds the best attribute at each step, "backward" removes the weakest, and "scan" visits each
        attribute once and removes it if it is not needed.
    prune : bool, default True
        After a forward search, remove the attributes that later ones made redundant.
    tol : float, default 0
        Accept a subset whose score is within this fraction of the way from the best score to the empty subset's.
    min_attributes, max_attributes : int, optional
        Limits on the size of the subset.
    rng : int or numpy.random.Generator, default 0
        Seeds the row sample of a large table.

    Returns
    -------
    Reduct
        The selected attributes and their scores.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> reduct(X, 2 * X[:, 3] + X[:, 0] ** 2).names
    ('x3', 'x0')
    """
    options = SearchOptions(search, prune, tol, min_attributes, max_attributes)
    setup = prepare_problem(
        data, y, attributes=attributes, required=required, groups=groups, criterion=criterion, task=task, rng=rng
    )
    return run_search(setup, options)[0]


@dataclass(frozen=True)
class SearchOptions:
    """The validated search options of `reduct`."""

    search: SearchName = "forward"
    prune: bool = True
    tol: float = 0.0
    min_attributes: int = 0
    max_attributes: int | None = None

    def __post_init__(self) -> None:
        validate_choice("search", self.search, get_args(SearchName.__value__))
        validate_number("tol", self.tol, 0, 1)
        validate_count("min_attributes", self.min_attributes)
        if self.max_attributes is not None:
            validate_count("max_attributes", self.max_attributes)
        self.validate_size("min_attributes", f" is {self.min_attributes}", self.min_attributes)

    def validate_size(self, parameter: str, description: str, size: int) -> None:
        """Raise `InputError` if the ``size`` that ``parameter`` demands is above ``max_attributes``."""
        if self.max_attributes is not None and size > self.max_attributes:
            limit = Parameter("max_attributes", self.max_attributes)
            raise InputError(Parameter(parameter), f"{description}, but cannot exceed ", limit, ".")


def run_search(setup: Setup, options: SearchOptions) -> tuple[Reduct, Objective]:
    """Bind the criterion, and run the search that suits its objective."""
    required = setup.problem.required
    options.validate_size("required", f" has {format_count(len(required), 'attribute')}", len(required))
    objective = setup.criterion.bind(setup.problem)
    search_class: type[Search] = Search
    if isinstance(objective, RelevanceObjective):
        search_class = RankedSearch
    elif isinstance(objective, PenalizedObjective):
        search_class = PenalizedSearch
    search = search_class(objective, options.tol, options.min_attributes, options.max_attributes, required)
    with search.plan_work(options.search):
        return Reduct._from_search(setup, search, *search.run(options.search, options.prune)), objective
