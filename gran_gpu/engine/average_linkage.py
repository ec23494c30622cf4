"""Average linkage on a sparse similarity graph, by nearest-neighbor chains. It runs on the host, in O(edges) memory."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.compiler"]

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gran_gpu.engine.loops import select_loop
from gran_gpu.engine.placement import WorkEstimate

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# In plain Python, all visits to one edge take about as long as this many elementary array operations.
_STEPS_PER_EDGE = 10_000


class _EdgeLists(NamedTuple):
    """Each group's edges, as a linked list of the graph's stored cells. -1 ends a list."""

    heads: np.ndarray
    tails: np.ndarray
    successors: np.ndarray
    targets: np.ndarray
    """An object of the group that each edge leads to."""
    sums: np.ndarray
    """The weighted sum of the cells that each edge has absorbed."""
    strongest_cells: np.ndarray
    """The index of the largest of those cells."""


def merge_by_average_linkage(graph: csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeatedly merge the two groups with the highest weighted mean similarity, in which an absent edge is 0.

    ``graph`` is symmetric, with an empty diagonal. Returns, in descending order of that mean, the index in
    ``graph.data`` of each merge's strongest edge, and the mean. Those edges form a spanning forest.
    """
    object_count, index_dtype, is_empty = graph.shape[0], graph.indices.dtype, np.diff(graph.indptr) == 0
    successors = np.arange(1, graph.nnz + 1, dtype=index_dtype)
    tails = np.where(is_empty, -1, graph.indptr[1:] - 1)
    successors[tails[~is_empty]] = -1
    sums = np.repeat(weights, np.diff(graph.indptr))
    sums *= weights[graph.indices]
    sums *= graph.data
    heads, cells = np.where(is_empty, -1, graph.indptr[:-1]), np.arange(graph.nnz, dtype=index_dtype)
    edge_lists = _EdgeLists(heads, tails, successors, graph.indices.copy(), sums, cells)
    merge_cells, means = np.empty(object_count, np.int64), np.empty(object_count)
    merge_groups = select_loop(_merge_groups, sums, WorkEstimate(graph.nnz * _STEPS_PER_EDGE, 1))
    merge_count = merge_groups(edge_lists, graph.data, weights.copy(), merge_cells, means)
    order = np.argsort(-means[:merge_count], stable=True)
    return merge_cells[order], means[order]


def _merge_groups(
    edge_lists: _EdgeLists, similarities: np.ndarray, weights: np.ndarray, merge_cells: np.ndarray, means: np.ndarray
) -> int:
    """Write each merge to ``merge_cells`` and ``means``, children first, and return their number.

    A group is named by one of its objects, at which ``weights`` holds its total weight. The chain holds groups that
    are each the most similar to the one before, with that mean and its strongest cell.
    """
    heads, tails, successors, targets, sums, strongest_cells = edge_lists
    object_count, merge_count = len(heads), 0
    ancestors, inner_means = np.arange(object_count), np.full(object_count, np.inf)
    first_edges, is_in_chain = np.full(object_count, -1), np.zeros(object_count, np.bool_)
    chain, chain_cells = np.empty(object_count, np.int64), np.empty(object_count, np.int64)
    chain_means = np.zeros(object_count)
    for start in range(object_count):
        chain[0], depth = start, int(ancestors[start] == start)
        while depth:
            group = chain[depth - 1]
            is_in_chain[group] = True

            # Unlink the internal edges, and add up those that lead to one group.
            edge, tail = heads[group], -1
            heads[group] = -1
            while edge >= 0:
                target = targets[edge]
                while ancestors[target] != target:
                    ancestors[target] = ancestors[ancestors[target]]
                    target = ancestors[target]
                first_edge = first_edges[target]
                if first_edge >= 0:
                    sums[first_edge] += sums[edge]
                    if similarities[strongest_cells[edge]] > similarities[strongest_cells[first_edge]]:
                        strongest_cells[first_edge] = strongest_cells[edge]
                elif target != group:
                    if tail < 0:
                        heads[group] = edge
                    else:
                        successors[tail] = edge
                    targets[edge], first_edges[target], tail = target, edge, edge
                edge = successors[edge]
            tails[group] = tail
            if tail >= 0:
                successors[tail] = -1

            edge, best_edge, best_mean = heads[group], -1, chain_means[depth - 1]
            while edge >= 0:
                target = targets[edge]
                first_edges[target], mean = -1, sums[edge] / (weights[group] * weights[target])
                if mean > best_mean and not is_in_chain[target]:
                    best_edge, best_mean = edge, mean
                edge = successors[edge]

            if best_edge >= 0:
                chain[depth], chain_means[depth] = targets[best_edge], best_mean
                chain_cells[depth] = strongest_cells[best_edge]
                depth += 1
            elif depth == 1:  # a whole component
                depth = 0
            else:
                other = chain[depth - 2]
                # Rounding must not raise a merge above those inside it.
                inner_means[other] = min(best_mean, inner_means[other], inner_means[group])
                merge_cells[merge_count], means[merge_count] = chain_cells[depth - 1], inner_means[other]
                merge_count += 1
                ancestors[group], is_in_chain[other] = other, False
                weights[other] += weights[group]
                successors[tails[other]], tails[other] = heads[group], tails[group]
                depth = max(1, depth - 2)
    return merge_count
