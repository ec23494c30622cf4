"""Conversion between array libraries, and the operations that the array API standard lacks."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj, is_cupy_array
from numpy.typing import DTypeLike

from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_HASH_CHUNK_CELLS = 1 << 18
_MAX_PINNED_BYTES = 1 << 24
# Up to here CUB counts in shared memory. Beyond, it keeps a histogram for each block in global memory.
_MAX_GPU_HISTOGRAM_BINS = 256


def get_namespace(array: Array) -> ModuleType:
    """Return the array-API namespace of ``array``. Pass ``stable=`` to its sorts: the default differs by library."""
    return np if isinstance(array, np.ndarray | np.generic) else array_namespace(array)


def to_host(array: Any) -> np.ndarray:
    """Convert an array of any library, or an array-like, to NumPy. A NumPy array is not copied."""
    if is_cupy_array(array):
        return array.get()
    if is_array_api_obj(array) and not isinstance(array, np.ndarray | np.generic):
        return np.from_dlpack(array)
    return np.asarray(array)


def convert_like(values: object, template: Array, dtype: DTypeLike | None = None) -> Array:
    """Convert ``values`` to the array library and device of ``template``. ``dtype`` belongs to that library."""
    xp = get_namespace(template)
    if type(values) is not type(template):
        values = to_host(values)
        if is_cupy_array(template):
            with template.device:  # type: ignore[attr-defined]  # typed as NumPy's device
                return upload_array(values, dtype)
    return xp.asarray(values, dtype=dtype, device=template.device)


def upload_array(array: np.ndarray, dtype: DTypeLike | None = None) -> Array:
    """Copy a NumPy array to CuPy's current device."""
    import cupy

    # `asarray` does not block, but stages the whole array in pinned host memory, which CuPy's pool never releases.
    if array.nbytes <= _MAX_PINNED_BYTES:
        return cupy.asarray(array, dtype=dtype)
    array = np.asarray(array, dtype=array.dtype.newbyteorder("=") if dtype is None else dtype)
    uploaded = cupy.empty(array.shape, array.dtype, order="F" if array.flags.fnc else "C")
    uploaded.set(array)
    return uploaded


def get_dtype_name(array: Array) -> str:
    """Return the dtype's name without a library prefix, such as ``"float32"``."""
    return str(array.dtype).rpartition(".")[2]


def make_contiguous(array: Array) -> Array:
    """Return ``array`` in C order, copying it only if necessary."""
    xp = get_namespace(array)
    return xp.ascontiguousarray(array) if hasattr(xp, "ascontiguousarray") else array


def find_first_true(mask: Array) -> tuple[int, ...]:
    """Return the index of the first true element of ``mask``, for an error message."""
    xp = get_namespace(mask)
    flat_index = int(xp.argmax(xp.astype(xp.reshape(mask, (-1,)), xp.int8)))
    return tuple(int(index) for index in np.unravel_index(flat_index, mask.shape))


def segment_sum(values: Array | None, segment_ids: Array, segment_count: int) -> Array:
    """Sum ``values`` by segment, in float64. If ``values`` is None, count the elements of each segment."""
    xp = get_namespace(segment_ids)
    if not hasattr(xp, "bincount"):
        host_values = None if values is None else to_host(values)
        return convert_like(segment_sum(host_values, to_host(segment_ids), segment_count), segment_ids)
    if not segment_ids.shape[0]:
        return xp.zeros(segment_count, dtype=xp.float64, device=segment_ids.device)
    if is_cupy_array(segment_ids):
        if values is not None:
            return _sum_reproducibly(xp.astype(values, xp.float64, copy=False), segment_ids, segment_count)
        if segment_count > _MAX_GPU_HISTOGRAM_BINS:
            return _add_atomically(1.0, segment_ids, segment_count)
    return xp.astype(xp.bincount(segment_ids, weights=values, minlength=segment_count), xp.float64, copy=False)


def _add_atomically(values: Array | float, segment_ids: Array, segment_count: int) -> Array:
    xp = get_namespace(segment_ids)
    sums = xp.zeros(segment_count, dtype=xp.float64, device=segment_ids.device)
    xp.add.at(sums, segment_ids, values)
    return sums


def _sum_reproducibly(values: Array, segment_ids: Array, segment_count: int) -> Array:
    """Sum float64 ``values`` by segment with atomics, whose order varies from run to run.

    Adding and subtracting an offset rounds a segment's values to a grid on which every partial sum is exact. Only the
    sum of the remainders depends on the order, and its error is far below the last bit of the sum of magnitudes.
    """
    xp = get_namespace(values)
    offsets = 4 * _add_atomically(xp.abs(values), segment_ids, segment_count)
    offsets = xp.take(offsets, segment_ids)
    rounded = xp.where(xp.isfinite(offsets), (values + offsets) - offsets, 0.0)
    sums = _add_atomically(rounded, segment_ids, segment_count)
    return sums + _add_atomically(values - rounded, segment_ids, segment_count)


def segment_min(values: Array, segment_ids: Array, segment_count: int, initial: float) -> Array:
    """Compute the exact minimum of ``initial`` and ``values`` in each segment. ``values`` must not contain NaN."""
    xp = get_namespace(values)
    if not hasattr(xp.minimum, "at"):
        return convert_like(segment_min(to_host(values), to_host(segment_ids), segment_count, initial), values)
    minima = xp.full(segment_count, initial, dtype=values.dtype, device=values.device)
    if is_cupy_array(values) and values.dtype == xp.float64:
        # CuPy's `minimum.at` rounds float64 to float32, but is exact on int64.
        keys = _flip_negative_bits(minima.view(xp.int64))
        xp.minimum.at(keys, segment_ids, _flip_negative_bits(values.view(xp.int64)))
        return _flip_negative_bits(keys).view(xp.float64)
    xp.minimum.at(minima, segment_ids, values)
    return minima


def _flip_negative_bits(bits: Array) -> Array:
    """Map the int64 bits of floats to keys that are ordered as the floats are. The map is its own inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


def scatter_values(array: Array, indices: Array, values: Array) -> Array:
    """Return ``array`` with ``values`` at the distinct ``indices`` of its last axis. It may be modified in place."""
    if not hasattr(get_namespace(array), "put"):
        return convert_like(scatter_values(to_host(array).copy(), to_host(indices), to_host(values)), array)
    array[..., indices] = values
    return array


def take_rows(matrix: Array, row_indices: Array) -> Array:
    """Select rows. NumPy's ``take`` would first copy the whole of a matrix that is a slice or a transpose."""
    if isinstance(matrix, np.ndarray):
        return matrix[row_indices]
    return get_namespace(matrix).take(matrix, row_indices, axis=0)


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``range(start, start + size)`` over ``starts`` and ``sizes``."""
    indices = (starts - sizes.cumsum() + sizes).repeat(sizes)
    indices += np.arange(len(indices))
    return indices


def invert_permutation(order: Array) -> Array:
    """Return the index at which each of ``0 .. len(order) - 1`` occurs in ``order``."""
    xp = get_namespace(order)
    indices = xp.arange(order.shape[0], dtype=order.dtype, device=order.device)
    return scatter_values(xp.empty_like(order), order, indices)


def hash_rows(columns: Array) -> Array:
    """Compute one float64 hash per object of a finite (columns, objects) array. Equal objects get equal hashes."""
    xp = get_namespace(columns)
    column_count, object_count = columns.shape
    factors = convert_like(np.random.default_rng(0).uniform(1, 2, (column_count, 1)), columns)
    hashes = xp.zeros(object_count, dtype=xp.float64, device=columns.device)
    for chunk in split_range(0, column_count, max(1, _HASH_CHUNK_CELLS // object_count)):
        # A matrix product would round differently from row to row.
        hashes += xp.sum(xp.astype(columns[chunk, :], xp.float64, copy=False) * factors[chunk, :], axis=0)
    return hashes
