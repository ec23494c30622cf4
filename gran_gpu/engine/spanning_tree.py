"""The minimum spanning tree of encoded objects, by a k-d tree or by lists of neighbors."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.kd_tree"]

from dataclasses import replace

import numpy as np

from gran_gpu.engine.boruvka import run_boruvka
from gran_gpu.engine.cpu.kd_tree import KDTree, KDTreeSearch
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.engine.kd_costs import estimate_visited_count
from gran_gpu.engine.pairwise import find_nearest_neighbors
from gran_gpu.engine.placement import WorkEstimate, move_to_backend
from gran_gpu.engine.types import NOMINAL, FeatureMatrix, SpanningTree, SubsetBatch
from gran_gpu.settings import config, get_settings
from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values
from gran_gpu.utils.types import Array

_MAX_KD_TREE_COLUMNS = 8
_LISTED_NEIGHBOR_COUNT = 4
_WORKING_BYTES_PER_OBJECT = 256


def compute_spanning_tree(features: FeatureMatrix) -> SpanningTree:
    """Compute the minimum spanning tree of the objects, with float64 distances as lengths."""
    (column_count, object_count), settings = features.values.shape, get_settings()
    suits_kd_tree = 0 < column_count <= _MAX_KD_TREE_COLUMNS and features.signature.max_column_type <= NOMINAL
    visited_count = (
        estimate_visited_count(column_count) if suits_kd_tree and settings.engine != "portable" else object_count
    )
    estimate = WorkEstimate(
        cell_count=object_count**2,
        steps_per_cell=2 * (column_count + 3),
        call_count=20 * object_count.bit_length(),
        device_bytes=_WORKING_BYTES_PER_OBJECT * object_count + 2 * column_count * object_count * 8,
        cpu_speedup=max(2, object_count / visited_count),
    )
    values = move_to_backend(features.values, estimate)
    placed = features if values is features.values else replace(features, values=values)
    is_compiled, is_local_host = (
        should_compile(values, estimate),
        isinstance(values, np.ndarray) and settings.executor is None,
    )
    # One engine computes every length. Two would round an edge differently, and near ties could then close a cycle.
    with config(engine="fused" if is_compiled else "portable", backend="numpy" if is_local_host else None):
        if is_compiled and is_local_host and suits_kd_tree:
            tree = KDTree(values, placed.column_types, placed.metric)
            left, right, lengths = run_boruvka(KDTreeSearch(tree).find_nearest, object_count, values)
            left, right = tree.order[left], tree.order[right]
        else:
            left, right, lengths = run_boruvka(NeighborListSearch(placed).find_nearest, object_count, values)
    xp = get_namespace(values)
    edges = left, right, xp.sqrt(xp.astype(lengths, xp.float64))
    return SpanningTree(*(convert_like(array, features.values) for array in edges))


class NeighborListSearch:
    """A `NearestSearch` that first consults each object's few nearest neighbors, which hold nearly all tree edges."""

    def __init__(self, features: FeatureMatrix) -> None:
        self.features = features
        self.lengths, self.neighbors = self._search(_LISTED_NEIGHBOR_COUNT)

    def _search(
        self, neighbor_count: int, labels: Array | None = None, query_indices: Array | None = None
    ) -> tuple[Array, Array]:
        # A matrix product would round an edge differently from its two ends.
        ((lengths, neighbors),) = find_nearest_neighbors(
            self.features,
            SubsetBatch(self.features.attributes),
            neighbor_count,
            labels=labels,
            query_indices=query_indices,
            allows_product=False,
        )
        return lengths[0, ...], neighbors[0, ...]

    def find_nearest(self, components: Array, query_indices: Array, limits: Array) -> tuple[Array, Array]:
        xp = get_namespace(components)
        neighbors, lengths = (xp.take(lists, query_indices, axis=0) for lists in (self.neighbors, self.lengths))
        neighbor_components = xp.reshape(
            xp.take(components, xp.reshape(xp.maximum(neighbors, 0), (-1,))), neighbors.shape
        )
        is_outside = (neighbors >= 0) & (neighbor_components != xp.take(components, query_indices)[:, None])
        first = xp.argmax(xp.astype(is_outside, xp.int8), axis=1, keepdims=True)
        nearest = xp.take_along_axis(xp.where(is_outside, neighbors, -1), first, axis=1)[:, 0]
        nearest_lengths = xp.where(nearest < 0, lengths[:, -1], xp.take_along_axis(lengths, first, axis=1)[:, 0])
        (unresolved,) = xp.nonzero((nearest < 0) & (lengths[:, -1] <= limits) & (lengths[:, -1] < xp.inf))
        if not unresolved.shape[0]:
            return nearest_lengths, nearest
        lengths, neighbors = self._search(1, components, xp.take(query_indices, unresolved))
        return scatter_values(nearest_lengths, unresolved, lengths[:, 0]), scatter_values(
            nearest, unresolved, neighbors[:, 0]
        )
