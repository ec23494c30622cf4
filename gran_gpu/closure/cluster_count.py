"""The number of clusters in the hierarchy of a neighbor relation: the splits that noise would not produce."""

from __future__ import annotations

import numpy as np

from gran_gpu.closure.hierarchies import Hierarchy
from gran_gpu.closure.neighbor_search import NeighborSearch, sample_squared_distances
from gran_gpu.utils.arrays import to_host

# Uniform and normal noise rarely reach these drops or these scores, in 1 to 300 dimensions.
_SMALL_PART_DROP, _LARGE_PART_DROP, _MIN_LARGE_PART = 4.5, 3.25, 100
_MIN_VALLEY_SCORE, _MIN_DEEP_VALLEY_SCORE = 3.0, 5.0
_MAX_PLANAR_DIMENSION, _MIN_PLANAR_DROP = 2.1, 1.5
_LOOKAHEAD_SPLITS = 3
_WINDOW_CENTERS, _WINDOW_RADIUS = np.linspace(-0.25, 1.25, 19), 1 / 6
"""Positions on an axis on which the two centroids are at 0 and 1."""


def estimate_cluster_count(hierarchy: Hierarchy, search: NeighborSearch, min_weight: float) -> int:
    """Descend from the root, and return the number of clusters after the last significant split.

    Only splits whose parts both reach ``min_weight`` count. A split's drop is the logarithm of the ratio of the mean
    overlap within its parts to that between them. A large drop is significant, and so is a valley in the density
    between the parts.
    """
    tree, object_count = hierarchy._tree, hierarchy.n_objects
    is_large = tree.node_weights >= min_weight
    splits = np.flatnonzero(is_large[tree.children].all(axis=1))[::-1]
    similarities = hierarchy._expand_to_merges(to_host(hierarchy.thresholds).astype(np.float64), default=0)
    log_overlaps = np.append(np.zeros(object_count), 1 - 1 / np.maximum(similarities, 1e-9))
    object_positions = tree.leaf_positions[search.groups.first_indices]

    def find_next_split(node: int) -> int:
        """Descend past the small blocks that ``node`` absorbed."""
        while node >= object_count and is_large[children := tree.children[node - object_count]].sum() == 1:
            node = children[is_large[children]][0]
        return node

    def is_significant(merge: int, min_valley_score: float) -> bool:
        node, children = object_count + merge, tree.children[merge]
        drop = min(log_overlaps[find_next_split(child)] for child in children) - log_overlaps[node]
        offsets = object_positions - tree.starts[node]
        members = np.flatnonzero((offsets >= 0) & (offsets < tree.sizes[node]))
        is_first = offsets < tree.sizes[children[0]]
        part_size = np.bincount(is_first[members], minlength=2).min()
        if drop >= (_SMALL_PART_DROP if part_size < _MIN_LARGE_PART else _LARGE_PART_DROP):
            return True
        sample, squared_distances = sample_squared_distances(search, members)
        if _compute_valley_score(squared_distances, is_first[sample]) < min_valley_score:
            return False
        # The projection of one curved cluster also has a valley.
        return drop >= _MIN_PLANAR_DROP or _estimate_dimension(squared_distances) > _MAX_PLANAR_DIMENSION

    cluster_count = 1
    for split_count, merge in enumerate(splits, start=1):
        if similarities[merge] == 1 or split_count - cluster_count == _LOOKAHEAD_SPLITS:  # 1 joins duplicates
            break
        # An arbitrary split of noise leaves irregular parts, whose own splits may have a shallow valley.
        is_in_noise = cluster_count == 1 < split_count
        if is_significant(merge, _MIN_DEEP_VALLEY_SCORE if is_in_noise else _MIN_VALLEY_SCORE):
            cluster_count = split_count + 1
    return cluster_count


def _estimate_dimension(squared_distances: np.ndarray) -> float:
    """Compute the effective number of principal components: the participation ratio of their variances."""
    means = squared_distances.mean(axis=0)
    gram = means[:, None] + means - means.mean() - squared_distances
    return float(np.trace(gram) ** 2 / np.sum(gram**2))


def _compute_valley_score(squared_distances: np.ndarray, is_first: np.ndarray) -> float:
    """Compute by how many standard errors a window's count is below the highest on each side of it.

    The objects are projected on the axis through the parts' centroids. Each is left out of its own centroid, since it
    would otherwise pull that toward itself, and open a valley in wide data.
    """
    memberships = np.stack([is_first, ~is_first], axis=1).astype(np.float64)
    if memberships.sum(axis=0).min() < 2:
        return 0.0
    positions = (squared_distances @ memberships / (memberships.sum(axis=0) - memberships)) @ [1, -1]
    start, stop = positions[is_first].mean(), positions[~is_first].mean()
    if not start < stop:
        return 0.0
    counts = np.sum(np.abs((positions - start) / (stop - start) - _WINDOW_CENTERS[:, None]) <= _WINDOW_RADIUS, axis=1)
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return float(np.max((peaks - counts) / np.sqrt(np.maximum(peaks + counts, 1))))
