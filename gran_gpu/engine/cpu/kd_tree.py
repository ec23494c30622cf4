"""A k-d tree, whose bounding boxes exclude nearly every object from a search among few columns.

The objects are sorted in k-d order. Runs of them are the leaves of a tree whose nodes have as many children as a
block has columns, so that one block tests all the children of a node for ``ROWS`` queries.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.cpu.kd_order import sort_in_kd_order
from gran_gpu.engine.cpu.neighbor_lists import NeighborLists, insert_neighbor
from gran_gpu.engine.cpu.panels import allocate_aligned, compute_band_height, pack_panels, pad_integers
from gran_gpu.engine.cpu.simd.blocks import (
    any_at_most,
    apply,
    broadcast_columns,
    broadcast_row_minima,
    broadcast_rows,
    find_lanes_at_most,
    load,
    store,
)
from gran_gpu.engine.cpu.simd.emitter import ROWS, Block, get_block_width
from gran_gpu.engine.threads import map_parallel
from gran_gpu.engine.types import NUMERIC
from gran_gpu.utils.chunking import split_range

_LEAF_SIZE = max(16, get_block_width("float32"))
_STEPS_PER_QUERY = 5_000
_MIXED_LABEL = np.iinfo(np.int32).min


class Nodes(NamedTuple):
    """The objects and the nodes, packed in panels. The nodes of each level follow those of the level below."""

    object_count: int
    object_panels: np.ndarray
    column_types: np.ndarray
    minima: np.ndarray
    maxima: np.ndarray
    counts: np.ndarray
    """By level, from the leaves to the root's children."""
    panel_offsets: np.ndarray
    """Each level's first panel."""


class Labels(NamedTuple):
    """The ids and the padded labels of the objects, in k-d order. A query skips the objects that share its label."""

    ids: np.ndarray
    objects: np.ndarray
    nodes: np.ndarray
    """The label that all objects of a node share, or ``_MIXED_LABEL``."""


class Queries(NamedTuple):
    """The objects at ``indices`` of (columns, objects) ``values`` and of ``labels``. Adjacent ones should be near."""

    values: np.ndarray
    labels: np.ndarray
    indices: np.ndarray


class Descent(NamedTuple):
    """A thread's buffers for the ``ROWS`` queries that descend the tree together."""

    values: np.ndarray
    """Shape (columns, ROWS)."""
    labels: np.ndarray
    parents: np.ndarray
    """By level, the node whose children are being visited."""
    box_distances: np.ndarray
    """By level, the block of squared distances to those children. A visited child is infinitely far."""
    scratch: np.ndarray
    """Room for one block."""


class KDTree:
    """Searches numeric and nominal (columns, objects) ``values``, with the same rounding as a scan of all pairs."""

    def __init__(self, values: np.ndarray, column_types: np.ndarray, metric: str) -> None:
        self.order = sort_in_kd_order(values)
        self.values, self._width = values.take(self.order, axis=1), get_block_width(values.dtype)
        self._kernel = _build_kernel(values.dtype.name, metric)
        minima, maxima = (self._reduce_levels(extreme, self.values) for extreme in (np.minimum, np.maximum))
        counts = np.array([level.shape[1] for level in minima])
        self._nodes = Nodes(
            len(self.order),
            pack_panels(self.values),
            column_types.astype(np.int64),
            np.concatenate([pack_panels(level) for level in minima]),
            np.concatenate([pack_panels(level) for level in maxima]),
            counts,
            np.cumulative_sum(-(-counts // self._width), include_initial=True),
        )

    def _reduce_levels(self, extreme: np.ufunc, values: np.ndarray) -> list[np.ndarray]:
        """Return the minimum or maximum of ``values`` under each node, from the leaves to the root's children."""
        levels = [extreme.reduceat(values, np.arange(0, len(self.order), _LEAF_SIZE), axis=-1)]
        while (node_count := levels[-1].shape[-1]) > self._width:
            levels.append(extreme.reduceat(levels[-1], np.arange(0, node_count, self._width), axis=-1))
        return levels

    def build_labels(self, ids: np.ndarray, labels: np.ndarray) -> Labels:
        """Prepare the ``ids`` that a search returns and the objects' ``labels``, both in k-d order."""
        dtype, ranges = self.values.dtype, (self._reduce_levels(each, labels) for each in (np.minimum, np.maximum))
        levels = [
            pad_integers(np.where(low == high, low, _MIXED_LABEL), dtype) for low, high in zip(*ranges, strict=True)
        ]
        return Labels(ids.astype(np.int32, copy=False), pad_integers(labels, dtype), np.concatenate(levels))

    def search(self, queries: Queries, labels: Labels, lists: NeighborLists) -> int:
        """Insert each query's nearest objects within its limit into ``lists``. Return the number of blocks computed.

        The limit of a list that remains empty becomes a lower bound of the nearest object's squared distance.
        """
        dtype, query_count, level_count = self.values.dtype, len(queries.indices), len(self._nodes.counts)

        def search_band(band: slice) -> int:
            blocks = allocate_aligned((level_count + 1, ROWS, self._width), dtype)
            values, parents = np.empty((len(self.values), ROWS), dtype), np.zeros(level_count, np.int64)
            descent = Descent(values, np.empty(ROWS, labels.objects.dtype), parents, blocks[1:], blocks[0])
            return self._kernel(self._nodes, labels, queries, band.start, band.stop, descent, lists)

        bands = split_range(0, query_count, compute_band_height(query_count, _STEPS_PER_QUERY))
        return sum(map_parallel(search_band, bands))


class KDTreeSearch:
    """The searches of Borůvka's algorithm. Its objects are numbered by their position in ``tree.order``."""

    def __init__(self, tree: KDTree) -> None:
        self.tree, self._ids = tree, np.arange(len(tree.order), dtype=np.int32)
        self._components: np.ndarray | None = None

    def find_nearest(
        self, components: np.ndarray, query_indices: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's nearest object in another component, within its limit. See `NearestSearch`."""
        if components is not self._components:
            self._components, self._labels = components, self.tree.build_labels(self._ids, components)
        dtype, query_count = self.tree.values.dtype, len(query_indices)
        lists = NeighborLists.allocate((1, 1, query_count, 1), dtype)
        np.minimum(limits, np.finfo(dtype).max, out=lists.limits[0, 0, :query_count])
        self.tree.search(Queries(self.tree.values, self._labels.objects, query_indices), self._labels, lists)
        return lists.limits[0, 0, :query_count], lists.ids[0, 0, :query_count, 0].astype(np.int64)


@inlined
def _find_nearest_child(box_distances: np.ndarray, level: int, lanes: int) -> int:
    """Return the child, among the set bits of ``lanes``, that is nearest to a query. It tightens the limits most."""
    nearest, min_distance = 0, np.inf
    while lanes:
        child = trailing_zeros(lanes)
        lanes &= lanes - 1
        distance = box_distances[level, 0, child]
        for row in range(1, ROWS):
            distance = min(distance, box_distances[level, row, child])
        nearest, min_distance = child if distance < min_distance else nearest, min(distance, min_distance)
    return nearest


@cache
def _build_kernel(dtype: str, metric: str) -> Callable[..., int]:
    width = get_block_width(dtype)
    numeric, nominal, finalize = (f"{stage}_{metric}" for stage in ("numeric", "nominal", "finalize"))

    @inlined
    def load_operands(nodes: Nodes, descent: Descent, panel: int, column: int, is_leaf: bool) -> tuple[Block, Block]:
        """Return the queries' values in ``column``, and the objects' or the nearest values in the boxes."""
        values, cell = broadcast_rows(descent.values, (column, 0)), (panel, column, 0)
        if is_leaf:
            return values, broadcast_columns(nodes.object_panels, cell)
        minima, maxima = broadcast_columns(nodes.minima, cell), broadcast_columns(nodes.maxima, cell)
        return values, apply("clip", (values, minima, maxima))

    @inlined
    def compute_block(nodes: Nodes, descent: Descent, labels: np.ndarray, panel: int, is_leaf: bool) -> Block:
        """Compute the squared distances from the queries to one panel of objects, or of boxes."""
        zeros, query_labels = (
            apply("full_like", (load(descent.scratch, (0, 0)), 0.0)),
            broadcast_rows(descent.labels, (0,)),
        )
        total = apply("keep_unequal", (zeros, query_labels, broadcast_columns(labels, (panel * width,))))
        column, column_count = 0, len(nodes.column_types)
        # With one loop for both types, LLVM would not fuse the multiply-add, and so round differently from a scan.
        while column < column_count:
            while column < column_count and nodes.column_types[column] == NUMERIC:
                left, right = load_operands(nodes, descent, panel, column, is_leaf)
                total, column = apply(numeric, (total, left, right)), column + 1
            while column < column_count and nodes.column_types[column] != NUMERIC:
                left, right = load_operands(nodes, descent, panel, column, is_leaf)
                total, column = apply(nominal, (total, left, right)), column + 1
        return apply(finalize, (total,))

    def search_tree(
        nodes: Nodes, labels: Labels, queries: Queries, start: int, stop: int, descent: Descent, lists: NeighborLists
    ) -> int:
        """Descend the tree depth first, for ``ROWS`` queries at a time."""
        level_count, block_count, box_distances, scratch = len(nodes.counts), 0, descent.box_distances, descent.scratch
        for first_query in range(start, stop, ROWS):
            for row in range(ROWS):
                index = queries.indices[min(first_query + row, stop - 1)]
                descent.labels[row] = queries.labels[index]
                for column in range(len(nodes.column_types)):
                    descent.values[column, row] = queries.values[column, index]
            # The minimum squared distances to the objects and to the skipped boxes.
            bounds = apply("full_like", (load(scratch, (0, 0)), np.inf))
            level, is_descending = level_count - 1, True
            while level < level_count:
                parent = descent.parents[level]
                if is_descending:
                    panel = nodes.panel_offsets[level] + parent
                    store(box_distances, (level, 0, 0), compute_block(nodes, descent, labels.nodes, panel, False))
                    block_count, is_descending = block_count + 1, False
                child_distances, limits = (
                    load(box_distances, (level, 0, 0)),
                    broadcast_rows(lists.limits, (0, 0, first_query)),
                )
                lanes = 0
                for row_lanes in find_lanes_at_most(child_distances, limits):
                    lanes |= row_lanes
                lanes &= (1 << min(width, nodes.counts[level] - parent * width)) - 1
                if not lanes:
                    bounds, level = apply("minimum", (bounds, child_distances)), level + 1
                    continue
                child = _find_nearest_child(box_distances, level, lanes)
                for row in range(ROWS):
                    box_distances[level, row, child] = np.inf
                node = parent * width + child
                if level:
                    level, is_descending = level - 1, True
                    descent.parents[level] = node
                    continue
                for first in range(node * _LEAF_SIZE, min((node + 1) * _LEAF_SIZE, nodes.object_count), width):
                    squared_distances = compute_block(nodes, descent, labels.objects, first // width, True)
                    bounds, block_count = apply("minimum", (bounds, squared_distances)), block_count + 1
                    limits = broadcast_rows(lists.limits, (0, 0, first_query))
                    if not any_at_most(squared_distances, limits):
                        continue
                    store(scratch, (0, 0), squared_distances)
                    if lists.ids.shape[3] == 1 and first + width <= nodes.object_count:
                        limits = apply("minimum", (limits, broadcast_row_minima(squared_distances)))
                    lane_masks = find_lanes_at_most(squared_distances, limits)
                    for row in range(ROWS):
                        lanes = lane_masks[row] & ((1 << min(width, nodes.object_count - first)) - 1)
                        while lanes:
                            lane = trailing_zeros(lanes)
                            lanes &= lanes - 1
                            insert_neighbor(
                                lists, 0, 0, first_query + row, scratch[row, lane], labels.ids[first + lane]
                            )
            store(scratch, (0, 0), broadcast_row_minima(bounds))
            for row in range(ROWS):
                limit, is_empty = lists.limits[0, 0, first_query + row], lists.ids[0, 0, first_query + row, 0] < 0
                lists.limits[0, 0, first_query + row] = max(limit, scratch[row, 0]) if is_empty else limit
        return block_count

    return compiled(search_tree, dtype, metric, allocates=False)
