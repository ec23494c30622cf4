"""Conversion and validation of matrices of similarities."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
from array_api_compat import is_array_api_obj

from gran_gpu.data.inputs import convert_to_array, has_real_dtype, reject_masked
from gran_gpu.engine.devices import check_memory, get_free_memory, split_rows, use_device_of
from gran_gpu.engine.threads import map_parallel
from gran_gpu.errors import InputError
from gran_gpu.messages import Function
from gran_gpu.relations.labels import Labels, get_axis_labels, match_labels
from gran_gpu.relations.placement import Placement
from gran_gpu.utils.arrays import convert_like, find_first_true, get_dtype_name, get_namespace, to_host
from gran_gpu.utils.tolerances import RANGE_TOLERANCES
from gran_gpu.utils.types import Array

TABLE_HINT = ("For a table of objects and attributes, use ", Function("kernel_relation"), ".")
# A host chunk of this size stays in the cache, so one read of memory gives both its minimum and its maximum.
_RANGE_CHECK_CELLS = 1 << 18
_MAX_COPIED_MEMORY_FRACTION = 0.25


class LabeledMatrix(NamedTuple):
    """A matrix of real numbers in the dtype and on the device of the input. It may be a view of the input."""

    values: Array
    row_labels: Labels | None
    column_labels: Labels | None


def convert_real_array(values: object, name: str) -> Array:
    """Convert ``values`` to an array of real numbers, without moving or copying one that already is."""
    array = convert_to_array(values, name)
    reject_masked(array, name)
    if isinstance(array, np.ndarray):
        array = np.asarray(array)
        if array.ndim and array.dtype.kind in "OSU":
            with suppress(TypeError, ValueError):
                # NumPy cannot convert the missing value of pandas' nullable dtypes.
                is_pandas = hasattr(values, "iloc")
                array = values.to_numpy(float, na_value=np.nan) if is_pandas else array.astype(float)  # type: ignore[attr-defined]
    if not has_real_dtype(array):
        cause = f"has dtype {array.dtype}" if array.ndim else f"is of type {type(values).__name__}"
        raise InputError(f"{name} must be a Relation or a matrix of real numbers, but {cause}.", hint=TABLE_HINT)
    return array


def convert_matrix(values: object, name: str, *, is_square: bool) -> LabeledMatrix:
    """Convert ``values`` to a matrix. A frame whose two axes have the same labels gets the order of its rows.

    ``is_square`` requires as many rows as columns.
    """
    matrix, row_labels, column_labels = convert_real_array(values, name), *(get_axis_labels(values, i) for i in (0, 1))
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} has shape {tuple(matrix.shape)}, but must be a matrix with at least one cell.")
    if is_square and matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} has shape {tuple(matrix.shape)}, but must be square.", hint=TABLE_HINT)
    order = match_labels(row_labels, column_labels, f"The rows and the columns of {name}")
    if order is None:
        return LabeledMatrix(matrix, row_labels, column_labels)
    return LabeledMatrix(np.take(matrix, order, axis=1), row_labels, row_labels)


def get_size_bytes(array: Array) -> int:
    """Return the bytes that a copy of ``array`` takes."""
    return math.prod(array.shape) * np.dtype(get_dtype_name(array)).itemsize


def should_copy(operands: Iterable[object]) -> bool:
    """Whether the arrays among ``operands`` are small enough, together, for a lazy relation to store copies."""
    converted = (np.asarray(operand) if hasattr(operand, "iloc") else operand for operand in operands)
    arrays = [cast("Array", array) for array in converted if is_array_api_obj(array)]
    size_bytes = sum(map(get_size_bytes, arrays))
    return all(size_bytes <= _MAX_COPIED_MEMORY_FRACTION * get_free_memory(array) for array in arrays)


def copy_array(array: Array) -> Array:
    """Copy ``array`` on its own device."""
    with use_device_of(array):
        return get_namespace(array).asarray(array, copy=True)


def place_matrix(source: Array, name: str, placement: Placement) -> Array:
    """Convert ``source`` to the device and the floating-point dtype of ``placement``. It may return ``source``."""
    template, dtype = placement.compute_template, placement.resolve_dtype(source)
    if placement.holds(source) and get_dtype_name(source) == dtype:
        return source
    size_bytes = math.prod(source.shape) * np.dtype(dtype).itemsize
    hint = (Function("kernel_relation"), " needs no matrix.")
    check_memory(size_bytes, f"{name}, as floating-point numbers,", hint, template)
    return convert_like(source, template, getattr(get_namespace(template), dtype))


def validate_similarities(matrix: Array, name: str, source: Array) -> Array:
    """Check that the cells of ``matrix`` are in [0, 1], and clip those that miss by the rounding error of ``source``.

    ``matrix`` is the result of `place_matrix` on a matrix or a stack. It is returned unless a cell needs clipping.
    """
    xp = get_namespace(matrix)

    def compute_range(rows: slice) -> Array:
        return xp.stack([xp.min(matrix[rows, ...]), xp.max(matrix[rows, ...])])

    chunks = split_rows(matrix.shape[0], math.prod(matrix.shape[1:]), matrix, _RANGE_CHECK_CELLS)
    ranges = to_host(xp.stack([*map_parallel(compute_range, chunks, matrix)]))
    minimum, maximum = float(ranges.min()), float(ranges.max())
    if minimum >= 0 and maximum <= 1:
        return matrix
    tolerance = RANGE_TOLERANCES["float32" if "float32" in map(get_dtype_name, (matrix, source)) else "float64"]
    if minimum >= -tolerance and maximum <= 1 + tolerance:
        return xp.clip(matrix, 0.0, 1.0)
    index = find_first_true(~((matrix >= -tolerance) & (matrix <= 1 + tolerance)))
    capacity_hint = (
        f"If the cells are capacities, as in a widest-path problem, divide them by the largest, {maximum:.10g}. "
    )
    raise InputError(
        f"{name}{list(index)} is {float(matrix[index]):.10g}, but similarities must lie in [0, 1].",
        hint=(capacity_hint, *TABLE_HINT) if minimum >= -tolerance and maximum < math.inf else TABLE_HINT,
    )


def load_similarities(source: Array, name: str, placement: Placement) -> Array:
    """Place ``source`` and validate its cells."""
    return validate_similarities(place_matrix(source, name, placement), name, source)
