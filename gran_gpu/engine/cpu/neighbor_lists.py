"""The sorted lists in which the CPU's neighbor searches keep each query's nearest references."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.panels import round_up_to_panels


class NeighborLists(NamedTuple):
    """Each query's nearest references so far, ordered by distance and then by id."""

    squared_distances: np.ndarray
    """Shape (subsets, slots, padded queries, neighbors). An empty entry holds the largest finite number."""
    ids: np.ndarray
    limits: np.ndarray
    """The last distance of each list, with shape (subsets, slots, padded queries). It is -1 for padding."""

    @classmethod
    def allocate(cls, shape: tuple[int, ...], dtype: np.dtype) -> NeighborLists:
        """Create empty lists for a result of ``shape``."""
        subset_count, slot_count, query_count, neighbor_count = shape
        padded_shape = subset_count, slot_count, round_up_to_panels(query_count, dtype), neighbor_count
        squared_distances = np.full(padded_shape, np.finfo(dtype).max, dtype)
        squared_distances[:, :, query_count:] = -1
        # With one neighbor this is a view, which saves a third of the memory.
        limits = np.ascontiguousarray(squared_distances[..., -1])
        return cls(squared_distances, np.full(padded_shape, -1, np.int32), limits)


@inlined
def insert_neighbor(
    lists: NeighborLists, subset: int, slot: int, row: int, squared_distance: float, reference_id: int
) -> None:
    """Insert a reference into one sorted list, unless it would come after the last entry."""
    distances, ids = lists.squared_distances[subset, slot, row], lists.ids[subset, slot, row]
    position = len(ids)
    while position > 0:
        previous = np.uint64(position - 1)
        # As an unsigned number, the id of an empty entry loses every tie.
        if distances[previous] < squared_distance or (
            distances[previous] == squared_distance and np.uint32(ids[previous]) < np.uint32(reference_id)
        ):
            break
        if position < len(ids):
            distances[np.uint64(position)], ids[np.uint64(position)] = distances[previous], ids[previous]
        position -= 1
    if position < len(ids):
        distances[position], ids[position] = squared_distance, reference_id
        lists.limits[subset, slot, row] = distances[len(ids) - 1]
