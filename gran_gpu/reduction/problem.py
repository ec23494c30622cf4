"""Validation of the arguments that all reduct functions share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from gran_gpu.criteria import resolve_criterion
from gran_gpu.criteria.objective import Criterion, Problem
from gran_gpu.data.factorization import factorize_values
from gran_gpu.data.inputs import convert_to_array
from gran_gpu.data.naming import Columns, get_column_index, get_column_indices
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.data.target import TASKS, Target, encode_targets
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.relations.system import RelationSystem
from gran_gpu.utils.arrays import convert_like, find_first_true, to_host
from gran_gpu.utils.types import Array, TaskName
from gran_gpu.utils.validation import validate_choice

type SeedLike = int | np.random.Generator | np.random.SeedSequence | None

# The criteria that "auto" stands for: at index 0 with a target, and at index 1 without one.
GREEDY_DEFAULTS = "kernel_relevance", "relation_entropy"
EXACT_DEFAULTS = "conditional_entropy", "intersection"


@dataclass(frozen=True)
class Setup:
    """A problem, its criterion, and the parts of the input that it excludes."""

    problem: Problem
    criterion: Criterion
    names: tuple[str, ...]
    """The name of every attribute in the input."""
    n_objects: int
    """The number of objects in the input, including the excluded ones."""
    output_template: Array
    """An array of the input's library and device."""
    identifiers: tuple[str, ...] = ()
    n_missing_target: int = 0
    n_zero_weight: int = 0


def prepare_problem(
    data: TableLike | RelationSystem,
    y: TargetLike | None = None,
    *,
    attributes: Columns | None = None,
    criterion: Criterion | str = "auto",
    task: TaskName = "auto",
    required: Columns | None = None,
    groups: ArrayLike | str | None = None,
    rng: SeedLike = 0,
    default: tuple[str, str] = GREEDY_DEFAULTS,
) -> Setup:
    """Validate the arguments. ``default`` names the criteria for "auto", with a target and without one."""
    validate_choice("task", task, TASKS)
    seed, is_system = _resolve_seed(rng), isinstance(data, RelationSystem)
    if is_system and y is not None:
        raise InputError("A RelationSystem has no target. Omit y, or pass the table itself.")
    data = data if isinstance(data, RelationSystem) else as_table(data, y)
    has_target = isinstance(data, Table) and bool(data.target_names)
    is_automatic = isinstance(criterion, str) and criterion == "auto"
    criterion = resolve_criterion(default[not has_target] if is_automatic else criterion)
    if criterion.needs_target and not has_target:
        hint = (
            "Pass a table and " if is_system else "Pass ",
            Parameter("y"),
            ", or ",
            Parameter("criterion", default[1]),
            ".",
        )
        raise InputError(f"The criterion {criterion.name!r} needs a target.", hint=hint)
    if groups is not None and not criterion.supports_groups:
        raise InputError(
            Parameter("groups"),
            f" does not apply to the criterion {criterion.name!r}.",
            hint="Use the default criterion.",
        )
    required_indices = () if required is None else get_column_indices(required, data.names, "required")
    indices = data._get_attribute_indices(attributes)
    indices = (*indices, *(index for index in required_indices if index not in indices))
    problem = Problem(data, indices, (), seed, required_indices)
    if isinstance(data, RelationSystem):
        return Setup(problem, criterion, data.names, data.object_count, data._output_template)
    if groups is not None:
        problem = _add_groups(problem, groups)
    excluded = sorted(set(data.identifiers).difference(indices)) if attributes is None else []
    problem, missing_count = _exclude_rows(data, problem, criterion, task)
    return Setup(
        problem,
        criterion,
        data.names,
        len(data),
        data._get_template(),
        tuple(data.names[index] for index in excluded),
        missing_count,
        len(data) - len(problem.data) - missing_count,
    )


def _add_groups(problem: Problem, groups: ArrayLike | str) -> Problem:
    """Encode each row's group. A column of the table that holds the groups stops being a candidate."""
    table, attributes = problem.data, problem.attributes
    if isinstance(groups, str):
        if (index := get_column_index(groups, table.names, "groups")) in problem.required:
            raise InputError(
                f"Column {groups!r} is named in both ", Parameter("groups"), " and ", Parameter("required"), "."
            )
        attributes = tuple(attribute for attribute in attributes if attribute != index)
        groups = to_host(table._get_columns([index]))[0]
    labels = to_host(convert_to_array(groups, "groups"))
    if labels.shape != (len(table),):
        raise InputError(
            Parameter("groups"),
            f" has shape {labels.shape}, but must hold one label for each of the {len(table):,} rows.",
        )
    try:
        group_ids, _ = factorize_values(labels)
    except TypeError as error:
        raise InputError(Parameter("groups"), f" must hold labels or numbers ({error}).") from None
    if np.any(group_ids < 0):
        (row_index,) = find_first_true(group_ids < 0)
        raise InputError(Parameter("groups"), " is missing in ", Row(row_index), ".", hint="Give every row a group.")
    return replace(problem, attributes=attributes, group_ids=group_ids)


@use_input_device
def _exclude_rows(table: Table, problem: Problem, criterion: Criterion, task: TaskName) -> tuple[Problem, int]:
    """Encode the targets, and drop the rows that lack one or have no weight. Also return how many lack a target."""
    is_included = np.ones(len(table), bool) if table.weights is None else to_host(table.weights) > 0
    targets, missing_count = problem.targets, 0
    if criterion.needs_target:
        if len(table.target_names) > 1 and not criterion.supports_multiple_targets:
            raise InputError(
                Parameter("y"),
                f" has {len(table.target_names)} columns, but the criterion {criterion.name!r} needs a single target.",
                hint="Pass a 1d array, or use the default criterion.",
            )
        targets = encode_targets(table, task=task)
        is_missing = np.zeros(len(table), bool)
        for target, column in zip(targets, table._target_columns, strict=True):
            if target.missing_count:
                is_missing |= to_host(factorize_values(column.values)[0]) < 0
        missing_count, is_included = int(is_missing.sum()), is_included & ~is_missing
        if not is_included.any():
            raise InputError("No row has a value in every column of ", Parameter("y"), ".")
        targets = tuple(_restrict_target(target, is_included) for target in targets)
    group_ids = None if problem.group_ids is None else problem.group_ids[is_included]
    if group_ids is not None and group_ids.min() == group_ids.max():
        raise InputError(Parameter("groups"), " has only one group, so no rows can be held out.", hint="Omit it.")
    included = table if is_included.all() else table.take(np.flatnonzero(is_included))
    return replace(problem, data=included, targets=targets, group_ids=group_ids), missing_count


def _restrict_target(target: Target, is_included: np.ndarray) -> Target:
    """Keep the rows that every target has, and validate that they have more than one class."""
    is_kept = is_included if target.row_indices is None else is_included[to_host(target.row_indices)]
    if not is_kept.all():
        present_codes, codes = np.unique_inverse(to_host(target.codes)[is_kept])
        target = replace(
            target,
            codes=convert_like(codes, target.codes),
            classes=to_host(target.classes)[present_codes],
            values=None if target.values is None else convert_like(to_host(target.values)[is_kept], target.values),
        )
    if target.classes.shape[0] < 2:
        raise InputError(
            Parameter("y"),
            f" has only one class ({to_host(target.classes).tolist()[0]!r})"
            f"{'' if target.name is None else f' in {target.name!r}'}, so no attribute can help to predict it. "
            "Check that it is the right column.",
        )
    return replace(target, row_indices=None)


def _resolve_seed(rng: SeedLike) -> int:
    if isinstance(rng, Integral) and int(rng) >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(1 << 31))
    except (TypeError, ValueError):
        raise InputError(
            Parameter("rng"), f" is {rng!r}, but is not a valid seed.", hint="Pass an integer of at least 0."
        ) from None
