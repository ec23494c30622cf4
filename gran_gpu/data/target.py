"""The targets of a table: classes, or continuous quantities."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from gran_gpu.data.factorization import factorize_values
from gran_gpu.data.inputs import convert_to_array, convert_to_pandas, fill_masked, get_headings
from gran_gpu.data.types import TargetLike
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.utils.arrays import convert_like, find_first_true, get_namespace, to_host
from gran_gpu.utils.types import Array, TaskName
from gran_gpu.utils.validation import validate_choice

TASKS = ("auto", "classification", "regression")
_MAX_INTEGER_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """One encoded target, for the objects that have a value in it and a positive weight."""

    codes: Array
    """Each object's index into ``classes``, as int64."""
    classes: Array
    """The sorted distinct values."""
    values: Array | None
    """The float64 values of a continuous target; None for classes."""
    row_indices: Array | None
    """The row indices of the included objects; None if all are included."""
    missing_count: int
    """The number of objects that have no value in this target."""
    name: str | None = None

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "classification" if self.values is None else "regression"


class TargetColumn(NamedTuple):
    """One validated column of ``y``."""

    values: Array
    """A copy of the caller's values, with shape (objects,)."""
    is_categorical: bool
    """Whether the dtype declares the values to be classes."""
    name: str | None


class HasTargets(Protocol):
    """The members of `Table` that `encode_targets` reads."""

    @property
    def _target_columns(self) -> tuple[TargetColumn, ...]: ...

    @property
    def weights(self) -> Array | None: ...

    def _get_template(self) -> Array: ...


def validate_targets(y: TargetLike, row_count: int) -> tuple[TargetColumn, ...]:
    """Split a vector, a 2-D array or a frame into columns of ``row_count`` values."""
    if isinstance(y, str):
        raise InputError(
            Parameter("y"), f" is the text {y!r}, but must hold each object's target, such as frame[{y!r}]."
        )
    if get_headings(y):
        return tuple(validate_targets(column, row_count)[0] for _, column in convert_to_pandas(y).items())
    # pandas and Polars have `dtype`, and pyarrow has `type`.
    dtype_name = str(getattr(y, "dtype", getattr(y, "type", ""))).lower()
    is_categorical = dtype_name.startswith(("categor", "enum", "dictionary"))
    values = convert_to_array(y, "y")
    if isinstance(values, np.ma.MaskedArray):
        values = fill_masked(values)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise InputError(
            Parameter("y"),
            f" has shape {tuple(values.shape)}, but should be a 1d array with one value per object, or have one "
            "column per target.",
        )
    if values.shape[0] != row_count:
        raise InputError(
            Parameter("y"), f" has {values.shape[0]} values, but there are {row_count} objects: give one for each."
        )
    columns = [values] if values.ndim == 1 else [values[:, index] for index in range(values.shape[1])]
    label = getattr(y, "name", None)
    names = (
        [f"y{index}" for index in range(len(columns))] if columns[1:] else [None if label in (None, "") else str(label)]
    )
    return tuple(
        TargetColumn(get_namespace(column).asarray(column, copy=True), is_categorical, name)
        for column, name in zip(columns, names, strict=True)
    )


def validate_target(y: TargetLike, row_count: int) -> tuple[Array, bool]:
    """Return a copy of a single target's values, and whether its dtype declares them to be classes."""
    columns = validate_targets(y, row_count)
    _require_single_target(len(columns))
    return columns[0].values, columns[0].is_categorical


def encode_targets(table: HasTargets, *, task: TaskName = "auto") -> tuple[Target, ...]:
    """Encode each column of a table's ``y``. Missing cells may differ, so each has its own ``row_indices``."""
    if not table._target_columns:
        raise _build_no_target_error()
    return tuple(
        encode_target(
            values, table._get_template(), weights=table.weights, task=task, categorical=is_categorical, name=name
        )
        for values, is_categorical, name in table._target_columns
    )


def encode_target(
    y: Array | None,
    template: Array,
    *,
    weights: Array | None = None,
    task: str = "auto",
    categorical: bool = False,
    name: str | None = None,
) -> Target:
    """Encode one validated target on the device of ``template``, excluding objects with no target or zero weight."""
    validate_choice("task", task, TASKS)
    if y is None:
        raise _build_no_target_error()
    _require_single_target(1 if y.ndim == 1 else y.shape[1])
    xp = get_namespace(template)
    codes, classes = _factorize_target(y)
    codes = convert_like(codes, template, xp.int64)
    weights = None if weights is None else convert_like(weights, template)
    is_included = codes >= 0
    missing_count = int(xp.count_nonzero(~is_included))
    if weights is not None:
        is_included = is_included & (weights > 0)
    if not xp.any(is_included):
        raise InputError(
            "No object has a target: ",
            Parameter("y"),
            f"{'' if name is None else f' ({name!r})'} is missing everywhere.",
        )
    row_indices = None
    if not xp.all(is_included):
        row_indices = xp.nonzero(is_included)[0]
        codes, present_codes = factorize_values(xp.take(codes, row_indices))
        classes = get_namespace(classes).take(classes, convert_like(present_codes, classes))
    target = Target(codes, classes, None, row_indices, missing_count, name)
    is_numeric = not isinstance(classes, np.ndarray) or classes.dtype.kind in "biufmM"
    if task == "regression" and not is_numeric:
        raise InputError(
            Parameter("task"), f" is 'regression', but the target holds {classes[0]!r}, which is not a number."
        )
    if not is_numeric or task == "classification":
        return target
    levels = to_host(classes).astype(np.float64)
    total_weight = codes.shape[0] if weights is None else max(codes.shape[0], float(xp.sum(weights)))
    if task == "regression" or (not categorical and _is_continuous(levels, total_weight)):
        return replace(target, values=xp.take(convert_like(levels, template), codes))
    return target


def _build_no_target_error() -> InputError:
    return InputError("This needs a target: pass ", Parameter("y"), ", or a Table that has one.")


def _require_single_target(column_count: int) -> None:
    if column_count > 1:
        raise InputError(
            Parameter("y"),
            f" has {column_count} columns, but this analysis needs a single target.",
            hint="Pass a 1d array with one value per object.",
        )


def _factorize_target(y: Array) -> tuple[Array, Array]:
    """Return each value's index among the sorted classes (-1 if it is missing), and the classes."""
    if isinstance(y, np.ndarray) and y.dtype.kind == "c":
        raise InputError("Complex data not supported: ", Parameter("y"), " must hold labels or real numbers.")
    try:
        codes, classes = factorize_values(y)
    except TypeError as error:
        raise InputError(Parameter("y"), f" must hold labels or numbers ({error}).") from None
    is_object_array = isinstance(classes, np.ndarray) and classes.dtype == object
    if is_object_array and all(isinstance(label, int | float | np.number) for label in classes):
        classes = np.array(classes.tolist())
    xp = get_namespace(classes)
    if xp.isdtype(classes.dtype, "real floating") and xp.any(xp.isinf(classes)):
        (row_index,) = find_first_true(np.append(to_host(xp.isinf(classes)), False)[to_host(codes)])
        raise InputError(
            Parameter("y"), " is infinite in ", Row(row_index), ".", hint="Replace it with a number or a missing value."
        )
    return codes, classes


def _is_continuous(levels: np.ndarray, total_weight: float) -> bool:
    """Whether sorted distinct values are fractions, or many integers that are not class codes."""
    if np.any(levels % 1):
        return True
    are_class_codes = 0 <= levels[0] <= 1 and levels[-1] <= 1.1 * len(levels) and total_weight >= 2 * len(levels)
    return len(levels) > max(_MAX_INTEGER_CLASSES, math.sqrt(total_weight)) and not are_class_codes
