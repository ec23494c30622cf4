"""Sorting objects in k-d order: each run is halved at the median of its widest column, and then each half is."""

from __future__ import annotations

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.threads import run_parallel
from gran_gpu.utils.chunking import split_range

_FINAL_RUN_LENGTH = 8
_EXTENT_SAMPLE_SIZE = 32
# A thread sorts a run up to this length completely. A longer one is only halved, to give the others work.
_MAX_SERIAL_RUN_LENGTH = 1 << 15


def sort_in_kd_order(values: np.ndarray) -> np.ndarray:
    """Return the k-d order of (columns, objects) ``values``. Runs start at multiples of their length, a power of 2."""
    object_count = values.shape[1]
    order, keys = np.arange(object_count), np.empty(object_count, values.dtype)

    def sort_runs(run_length: int, final_run_length: int) -> None:
        run_parallel(
            lambda run: _halve_runs(values, order[run], keys[run], run_length, final_run_length),
            split_range(0, object_count, run_length),
        )

    run_length = 1 << (object_count - 1).bit_length()
    while run_length > _MAX_SERIAL_RUN_LENGTH:
        sort_runs(run_length, run_length // 2)
        run_length //= 2
    sort_runs(run_length, _FINAL_RUN_LENGTH)
    return order


@inlined
def _partition(order: np.ndarray, keys: np.ndarray, start: int, stop: int, pivot: float) -> int:
    """Move the keys below ``pivot`` to the front of a range, and return their end. There is no branch to mispredict."""
    boundary = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(stop)):
        key, object_index = keys[index], order[index]
        keys[index], order[index] = keys[boundary], order[boundary]
        keys[boundary], order[boundary] = key, object_index
        boundary += np.uint64(key < pivot)
    return np.int64(boundary)  # type: ignore[return-value]  # Numba's `int` would keep it unsigned


@inlined
def _select_lowest(order: np.ndarray, keys: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Quickselect: move the lowest keys between ``start`` and ``stop`` to the indices before ``middle``."""
    while start < middle < stop:
        quarter = (stop - start) // 4
        first, second, third = keys[start + quarter], keys[start + 2 * quarter], keys[stop - 1 - quarter]
        pivot = max(min(first, second), min(max(first, second), third))
        boundary = _partition(order, keys, start, stop, pivot)
        if boundary == start:  # the pivot is the minimum, so split off the keys that equal it
            boundary = _partition(order, keys, start, stop, np.nextafter(pivot, keys.dtype.type(np.inf)))
            start = min(boundary, middle)
        elif boundary <= middle:
            start = boundary
        else:
            stop = boundary


@compiled
def _halve_runs(
    values: np.ndarray, order: np.ndarray, keys: np.ndarray, run_length: int, final_run_length: int
) -> None:
    """Permute ``order``, which holds object indices, until its runs have the final length. ``keys`` is a buffer."""
    while run_length > final_run_length:
        for start in range(0, len(order) - run_length // 2, run_length):
            stop, widest_column, max_extent = min(start + run_length, len(order)), 0, 0.0
            for column in range(len(values)):
                minimum = maximum = values[column, order[start]]
                for index in range(start, stop, max(2, run_length // _EXTENT_SAMPLE_SIZE)):
                    value = values[column, np.uint64(order[np.uint64(index)])]
                    minimum, maximum = min(minimum, value), max(maximum, value)
                if maximum - minimum > max_extent:
                    widest_column, max_extent = column, maximum - minimum
            for index in range(np.uint64(start), np.uint64(stop)):
                keys[index] = values[widest_column, np.uint64(order[index])]
            _select_lowest(order, keys, start, stop, start + run_length // 2)
        run_length //= 2
