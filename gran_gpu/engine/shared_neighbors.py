"""The sizes of the intersections of neighborhoods. It runs on the host."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.compiler"]


import numpy as np

from gran_gpu.engine.loops import select_loop
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.threads import run_parallel
from gran_gpu.utils.chunking import split_range

# In plain Python, one lookup takes about as long as this many elementary array operations.
_STEPS_PER_LOOKUP = 200
_LOOKUPS_PER_CALL = 1 << 24


def count_shared_neighbors(indices: np.ndarray) -> np.ndarray:
    """Count the objects in both neighborhoods, for each object and each of its neighbors.

    ``indices`` has shape (objects, neighbors), with -1 for an absent neighbor. A neighborhood includes its own object.
    """
    (object_count, neighbor_count), counts = indices.shape, np.zeros(indices.shape, np.int32)
    count_rows = select_loop(_count_rows, indices, WorkEstimate(indices.size * neighbor_count, _STEPS_PER_LOOKUP))
    run_parallel(
        lambda rows: count_rows(indices, rows.start, rows.stop, np.zeros(object_count + 1, np.uint8), counts),
        split_range(0, object_count, max(1, _LOOKUPS_PER_CALL // neighbor_count**2)),
    )
    return counts


def _count_rows(indices: np.ndarray, start: int, stop: int, is_member: np.ndarray, counts: np.ndarray) -> None:
    """Fill some rows of ``counts``. ``is_member`` holds a 0 for each object, and a last one for the index -1."""
    for row in range(start, stop):
        for neighbor in indices[row]:
            is_member[neighbor] = neighbor >= 0
        is_member[row] = 1
        for rank, neighbor in enumerate(indices[row]):
            count = 1
            for member in indices[neighbor]:
                count += int(is_member[member])
            counts[row, rank] = count
        for neighbor in indices[row]:
            is_member[neighbor] = 0
        is_member[row] = 0
