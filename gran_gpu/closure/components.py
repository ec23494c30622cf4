"""Joining the components of a neighbor graph by distance, since no shared neighbor defines their similarity."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from gran_gpu.closure.neighbor_search import NeighborSearch, sample_squared_distances

# Ward's method takes cubic time in the components.
_MAX_WARD_COMPONENTS = 512


def join_components(search: NeighborSearch, forest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the edges that extend ``forest`` to a spanning tree, in merge order. Both have shape (edges, 2).

    Components merge by Ward's criterion. While there are too many for that, each joins its nearest. The result is
    incomplete if too many are infinitely far apart.
    """
    edges = forest
    while True:
        graph = coo_array((np.ones(len(edges)), edges.T), shape=(len(weights),) * 2)
        component_count, labels = connected_components(graph, directed=False)
        representatives = np.unique(labels, return_index=True)[1]
        if component_count == 1:
            return edges[len(forest) :]
        if component_count <= _MAX_WARD_COMPONENTS:
            pairs = _merge_by_ward(_estimate_centroid_distances(search, labels, weights), np.bincount(labels, weights))
            return np.concatenate([edges[len(forest) :], representatives[pairs]])
        if not len(pairs := _link_nearest_components(search, labels, representatives)):
            return edges[len(forest) :]
        edges = np.concatenate([edges, representatives[pairs]])


def _link_nearest_components(search: NeighborSearch, labels: np.ndarray, representatives: np.ndarray) -> np.ndarray:
    """Pair each component with the one nearest to its representative, nearest first and without cycles."""
    distances, indices = (array[:, 0] for array in search.find_nearest_outside(representatives, labels))
    order = np.argsort(distances, stable=True)[: np.count_nonzero(indices >= 0)]
    ranks, shape = np.arange(1.0, len(order) + 1), (len(representatives),) * 2
    forest = minimum_spanning_tree(csr_array((ranks, (order, labels[indices[order]])), shape=shape)).tocoo()
    return np.stack(forest.coords, axis=1)[np.argsort(forest.data)]


def _estimate_centroid_distances(search: NeighborSearch, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Estimate the squared distances between the components' centroids from pairwise distances, for any metric."""
    representatives = np.unique(labels, return_index=True)[1]
    sample, squared_distances = sample_squared_distances(search, np.arange(len(labels)), representatives)
    memberships = csr_array((weights[sample], (labels[sample], np.arange(len(sample)))))
    memberships = memberships / memberships.sum(axis=1)[:, None]
    means = memberships @ (memberships @ squared_distances).T
    return np.maximum(means - (means.diagonal()[:, None] + means.diagonal()) / 2, 0)


def _merge_by_ward(squared_distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the pairs that Ward's method merges, in order. SciPy's takes no weights."""
    costs = squared_distances * (weights[:, None] * weights / (weights[:, None] + weights))
    np.fill_diagonal(costs, np.inf)
    pairs = np.empty((len(weights) - 1, 2), np.int64)
    for pair in pairs:
        pair[:] = first, second = divmod(int(costs.argmin()), len(weights))
        first_terms, second_terms = ((weights + weights[index]) * costs[index] for index in pair)
        weights[first] += weights[second]
        merged_costs = (first_terms + second_terms - weights * costs[first, second]) / (weights + weights[first])
        costs[first, :] = costs[:, first] = merged_costs
        costs[second, :] = costs[:, second] = np.inf
    return pairs
