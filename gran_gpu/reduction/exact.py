"""Exact reducts: the core, all reducts, and a smallest one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from gran_gpu.criteria.crisp import BinnedCriterion, Dependency
from gran_gpu.criteria.kernel import FuzzyDependency
from gran_gpu.criteria.objective import Criterion, Objective, Subset
from gran_gpu.data.naming import Columns, get_column_indices
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.table import TableLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError, TooLargeError
from gran_gpu.messages import Function, Message, Parameter
from gran_gpu.progress import track_progress
from gran_gpu.reduction.conflicts import Conflicts, TableConflicts, create_conflicts
from gran_gpu.reduction.covering import find_smaller_covers
from gran_gpu.reduction.deadline import NO_TIMEOUT_HINT, Deadline, DeadlineExceededError
from gran_gpu.reduction.exact_results import Reducts
from gran_gpu.reduction.hitting_sets import enumerate_minimal_hitting_sets
from gran_gpu.reduction.problem import EXACT_DEFAULTS, Setup, prepare_problem
from gran_gpu.reduction.results import Reduct
from gran_gpu.reduction.search import Search, StopReason
from gran_gpu.relations.system import RelationSystem
from gran_gpu.utils.types import TaskName
from gran_gpu.utils.validation import validate_count

_EXACT_CRITERIA = ("conditional_entropy", "dependency", "intersection", "relation_entropy")
# A monotone score lets `is_reduct` test only the subsets that lack one attribute.
_MONOTONE_CRITERIA = (*_EXACT_CRITERIA, "kernel_combination", "fuzzy_dependency")
_MAX_STORED_INDICES = 40_000_000
_RANDOM_SCAN_COUNT = 100
_REDUCTS_PER_PROGRESS_UPDATE = 100


class ExactStopReason(StrEnum):
    """Why an exact search ended, apart from `StopReason.SIZE_LIMIT`, which reports ``limit`` and ``timeout``."""

    COMPLETE = "all reducts were found"
    PROVED = "no smaller reduct exists"
    RESULT_TOO_LARGE = f"the reducts contain more than {_MAX_STORED_INDICES:,} attributes in total"
    FAMILY_TOO_LARGE = "the discernibility family is too large to store, so these reducts come from random searches"
    PROGRAM_TOO_LARGE = "the integer program is too large to store"


@use_input_device
def discernibility(
    data: TableLike | RelationSystem,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
) -> tuple[Subset, ...]:
    """Find the minimal sets of attributes that every reduct intersects.

    Parameters
    ----------
    data, y, attributes, criterion, task
        As in `all_reducts`.

    Returns
    -------
    tuple of tuple of int
        Each set as sorted indices in the input. The smallest sets come first.

    Raises
    ------
    TooLargeError
        If there are more than 100,000 sets.

    Warns
    -----
    DataWarning
        If the criterion binned a column, or an inferred identifier was excluded.

    Examples
    --------
    >>> discernibility([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1])
    ((0,), (1, 2))
    """
    setup = _prepare_exact_problem(data, y, attributes, criterion, task)
    with _start_search(setup) as search:
        _report_data_handling(setup, search.objective)
        conflicts = create_conflicts(search.objective, Deadline(None, NO_TIMEOUT_HINT))
        incidence = conflicts.build_family().to_incidence_matrix()
    return _sort_by_size([conflicts.get_input_indices(np.flatnonzero(row).tolist()) for row in incidence])


@use_input_device
def core(
    data: TableLike | RelationSystem,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
) -> Subset:
    """Find the attributes that are in every reduct, without enumerating the reducts.

    Parameters
    ----------
    data, y, attributes, criterion, task
        As in `all_reducts`.

    Returns
    -------
    tuple of int
        Sorted indices in the input.

    Warns
    -----
    DataWarning
        If the criterion binned a column, or an inferred identifier was excluded.

    Examples
    --------
    >>> core([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1])
    (0,)
    """
    setup = _prepare_exact_problem(data, y, attributes, criterion, task)
    with _start_search(setup) as search:
        _report_data_handling(setup, search.objective)
        conflicts = create_conflicts(search.objective, Deadline(None, NO_TIMEOUT_HINT))
        return conflicts.get_input_indices(conflicts.find_core())


@use_input_device
def is_reduct(
    data: TableLike | RelationSystem,
    y: ArrayLike | None = None,
    *,
    attributes: Columns,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
) -> bool:
    """Test whether ``attributes`` scores as well as all attributes, and no proper subset of it does.

    Parameters
    ----------
    data, y, criterion, task
        As in `all_reducts`. ``criterion`` may also be ``"kernel_combination"`` or ``"fuzzy_dependency"``.
    attributes : column or list of columns
        The subset to test, by name or index.

    Returns
    -------
    bool

    Warns
    -----
    DataWarning
        If the criterion binned a column, or an inferred identifier was excluded.

    Examples
    --------
    >>> is_reduct([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1], attributes=[0, 2])
    True
    """
    setup = _prepare_exact_problem(data, y, None, criterion, task, _MONOTONE_CRITERIA)
    subset = get_column_indices(attributes, setup.names, "attributes")
    # An identifier counts as an attribute only if the subset contains it.
    all_attributes = tuple(dict.fromkeys([*setup.problem.attributes, *subset]))
    setup = replace(setup, problem=replace(setup.problem, attributes=all_attributes))
    with _start_search(setup) as search:
        _report_data_handling(setup, search.objective)
        return search.is_sufficient(subset, 0) and not search.find_removable(subset)


@use_input_device
def all_reducts(
    data: TableLike | RelationSystem,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
    limit: int | None = 1_000_000,
    timeout: float | None = None,
) -> Reducts:
    """Enumerate the minimal subsets of attributes that score as well as all attributes.

    Parameters
    ----------
    data : Table, frame, 2-D array or RelationSystem
        The objects.
    y : 1-D array, optional
        The target, by default that of ``data``.
    attributes : column or list of columns, optional
        The candidates, by name or index. The default is all but the identifiers.
    criterion : str or Criterion, default "auto"
        ``"conditional_entropy"``, ``"dependency"``, ``"intersection"`` or ``"relation_entropy"``, by name or as an
        object. ``"auto"`` is ``"conditional_entropy"`` with a target, and ``"intersection"`` without one.
    task : {"auto", "classification", "regression"}, default "auto"
        Whether ``y`` holds classes or a continuous quantity.
    limit : int or None, default 1,000,000
        The maximum number of reducts.
    timeout : float, optional
        The maximum duration, in seconds.

    Returns
    -------
    Reducts
        After an early stop, it has ``complete=False`` and at least one reduct.

    Examples
    --------
    >>> all_reducts([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1]).reducts
    ((0, 1), (0, 2))
    """
    if limit is not None:
        validate_count("limit", limit, minimum=1)
    deadline, reducts = Deadline(timeout), list[Subset]()
    setup = _prepare_exact_problem(data, y, attributes, criterion, task)
    core_indices = necessary_indices = unnecessary_indices = None
    with _start_search(setup) as search:
        conflicts, candidates = create_conflicts(search.objective, deadline), setup.problem.attributes
        fallback_reducts = [] if timeout is None else [tuple(sorted(search.scan(candidates, candidates, 0)))]
        if isinstance(conflicts, TableConflicts):
            core_indices = conflicts.get_input_indices(conflicts.find_core())
        try:
            incidence = conflicts.build_family().to_incidence_matrix()
            is_singleton = incidence.sum(axis=1) == 1
            core_indices, necessary_indices, unnecessary_indices = (
                conflicts.get_input_indices(np.flatnonzero(mask).tolist())
                for mask in (
                    incidence[is_singleton].any(axis=0),
                    incidence[~is_singleton].any(axis=0),
                    ~incidence.any(axis=0),
                )
            )
            early_stop = _append_reducts(reducts, conflicts, incidence[~is_singleton], core_indices, limit)
        except DeadlineExceededError:
            early_stop = _describe_timeout(timeout)
        except TooLargeError:
            early_stop = ExactStopReason.FAMILY_TOO_LARGE
            reducts = _find_random_reducts(search, deadline, limit)
    occurrences = Counter(chain.from_iterable(() if early_stop else reducts))
    return Reducts(
        reducts=_sort_by_size(reducts or fallback_reducts),
        complete=not early_stop,
        stop_reason=Message(early_stop or ExactStopReason.COMPLETE),
        core=core_indices,
        relatively_necessary=necessary_indices,
        unnecessary=unnecessary_indices,
        occurrences=None if early_stop else tuple(occurrences[index] for index in range(len(setup.names))),
        names=setup.names,
        criterion=setup.criterion.name,
        n_objects=setup.n_objects,
        identifiers=setup.identifiers,
        n_missing_target=setup.n_missing_target,
        n_zero_weight=setup.n_zero_weight,
        notes=tuple(search.objective.notes),
    )


@use_input_device
def minimum_reduct(
    data: TableLike | RelationSystem,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
    timeout: float | None = 60,
) -> Reduct:
    """Find a reduct with the fewest attributes.

    Parameters
    ----------
    data, y, attributes, criterion, task
        As in `all_reducts`.
    timeout : float or None, default 60
        The maximum duration, in seconds.

    Returns
    -------
    Reduct
        After a timeout, it is the smallest reduct that was found, with ``proved=False``.

    Examples
    --------
    >>> result = minimum_reduct([[0, 0, 0], [1, 0, 1], [0, 1, 1]], [0, 1, 1])
    >>> result.attributes, result.proved
    ((2,), True)
    """
    deadline = Deadline(timeout)
    setup = _prepare_exact_problem(data, y, attributes, criterion, task)
    with _start_search(setup) as search:
        smallest, _ = search.run("scan" if setup.criterion.name == "intersection" else "forward", prune=True)
        conflicts, early_stop = create_conflicts(search.objective, deadline), None
        try:
            for cover in find_smaller_covers(conflicts, len(smallest)):
                smallest = search.prune(conflicts.get_input_indices(cover))
        except DeadlineExceededError:
            early_stop = _describe_timeout(timeout)
        except TooLargeError:
            early_stop = ExactStopReason.PROGRAM_TOO_LARGE
        stop_reason: str = ExactStopReason.PROVED
        if early_stop:
            stop_reason = Message(early_stop, ", so it is unproved that ", stop_reason)
        return replace(Reduct._from_search(setup, search, tuple(sorted(smallest)), stop_reason), proved=not early_stop)


def _prepare_exact_problem(
    data: TableLike | RelationSystem,
    y: ArrayLike | None,
    attributes: Columns | None,
    criterion: Criterion | str,
    task: TaskName,
    criterion_names: tuple[str, ...] = _EXACT_CRITERIA,
) -> Setup:
    setup = prepare_problem(data, y, attributes=attributes, criterion=criterion, task=task, default=EXACT_DEFAULTS)
    if setup.criterion.name not in criterion_names:
        raise InputError(
            Parameter("criterion"),
            f" is {setup.criterion.name!r}, but exact reducts need one of {', '.join(map(repr, criterion_names))}.",
            hint=(Function("reduct"), " takes any criterion."),
        )
    if isinstance(setup.criterion, Dependency | FuzzyDependency) and setup.criterion.precision < 1:
        raise InputError(
            Parameter("precision"),
            f" is {setup.criterion.precision!r}, but exact reducts need 1: below it the dependency is not monotone.",
            hint=(Function("reduct"), " takes any precision."),
        )
    return setup


@contextmanager
def _start_search(setup: Setup) -> Iterator[Search]:
    """Bind the criterion, and select the engine by the size of the whole search inside a ``with`` block."""
    search = Search(setup.criterion.bind(setup.problem))
    with search.plan_work("scan"):
        yield search


def _report_data_handling(setup: Setup, objective: Objective) -> None:
    """Warn about excluded identifiers and binned columns, for the functions whose result cannot record them."""
    if setup.identifiers and len(setup.problem.attributes) + len(setup.identifiers) == len(setup.names):
        setup.problem.data._get_attribute_indices(warn=True)
    if isinstance(criterion := setup.criterion, BinnedCriterion) and objective.notes:
        warn_about_data(
            f"The result applies to discretized data. {' '.join(objective.notes)}",
            hint=("Pass ", Parameter("criterion", replace(criterion, bins=None)), " to use the exact values."),
        )


def _describe_timeout(timeout: float | None) -> str:
    assert timeout is not None
    return Message(StopReason.SIZE_LIMIT.build_message("timeout", timeout), " s")


def _append_reducts(
    reducts: list[Subset], conflicts: Conflicts, incidence: np.ndarray, core_indices: Subset, limit: int | None
) -> str | None:
    """Append to ``reducts``, which thus survives a timeout. Return the reason for an early stop, or None."""
    stored_index_count, get_input_index = 0, conflicts.attributes.__getitem__
    with track_progress("Listing reducts", limit or _MAX_STORED_INDICES) as advance:
        for column_indices in enumerate_minimal_hitting_sets(incidence, conflicts.deadline):
            if len(reducts) == limit:
                return StopReason.SIZE_LIMIT.build_message("limit", len(reducts))
            if stored_index_count > _MAX_STORED_INDICES:
                return ExactStopReason.RESULT_TOO_LARGE
            reducts.append(tuple(sorted([*core_indices, *map(get_input_index, column_indices)])))
            stored_index_count += len(reducts[-1])
            if not len(reducts) % _REDUCTS_PER_PROGRESS_UPDATE:
                advance(_REDUCTS_PER_PROGRESS_UPDATE)
    return None


def _find_random_reducts(search: Search, deadline: Deadline, limit: int | None) -> list[Subset]:
    """Find reducts by removing redundant attributes in random orders."""
    rng, candidates, reducts = np.random.default_rng(0), search.objective.attributes, set[Subset]()
    with suppress(DeadlineExceededError):
        for _ in range(_RANDOM_SCAN_COUNT):
            # A new search keeps the cache of scores from growing with the number of scans.
            reducts.add(
                tuple(sorted(Search(search.objective).scan(candidates, rng.permutation(candidates).tolist(), 0)))
            )
            if len(reducts) == limit:
                break
            deadline.check_timeout()
    return list(reducts)


def _sort_by_size(subsets: list[Subset]) -> tuple[Subset, ...]:
    return tuple(sorted(sorted(subsets), key=len))
