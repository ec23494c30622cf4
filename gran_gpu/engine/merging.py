"""The dendrogram of a spanning tree. Building it is O(n) work, and runs on the host."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.compiler"]

from typing import NamedTuple

import numpy as np

from gran_gpu.engine.loops import select_loop
from gran_gpu.engine.placement import WorkEstimate

# One merge in plain Python takes about as long as this many elementary array operations.
_STEPS_PER_MERGE = 5000


class Dendrogram(NamedTuple):
    """A binary tree over n objects, which are nodes 0 to n - 1. Merge ``m`` creates node ``n + m``.

    Pickled estimators store the fields by position.
    """

    ends: np.ndarray
    """The two objects of the spanning-tree edge that each merge follows."""
    children: np.ndarray
    sizes: np.ndarray
    """The number of objects under each node."""
    node_weights: np.ndarray
    """Their total weight."""
    starts: np.ndarray
    """Each node's first position in the leaf order, which keeps the objects of every node together."""

    @property
    def object_count(self) -> int:
        return len(self.ends) + 1

    @property
    def leaf_positions(self) -> np.ndarray:
        """Each object's position in the leaf order."""
        return self.starts[: self.object_count]

    @property
    def adjacent_merges(self) -> np.ndarray:
        """The merge that joins each leaf to the next. Any two leaves are joined by the latest merge between them."""
        merges = np.empty(self.object_count - 1, np.int64)
        merges[self.starts[self.children[:, 1]] - 1] = np.arange(self.object_count - 1)
        return merges


def build_dendrogram(left: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None) -> Dendrogram:
    """Merge objects along the edges of a spanning tree, in the order given."""
    object_count, node_count = len(left) + 1, 2 * len(left) + 1
    ends = np.stack([left, right], axis=1).astype(np.int64, copy=False)
    sizes, node_weights = np.ones(node_count, np.int64), np.ones(node_count)
    if weights is not None:
        node_weights[:object_count] = weights
    dendrogram = Dendrogram(ends, np.empty_like(ends), sizes, node_weights, np.zeros_like(sizes))
    merge_nodes = select_loop(_merge_nodes, ends, WorkEstimate(object_count * _STEPS_PER_MERGE, 1))
    merge_nodes(dendrogram, ~np.arange(object_count))
    return dendrogram


def _merge_nodes(dendrogram: Dendrogram, links: np.ndarray) -> None:
    """Fill ``dendrogram`` from its ``ends`` by union-find.

    ``links`` leads from each object toward the root of its set, where it holds the complement of the set's node.
    """
    ends, children, sizes, node_weights, starts = dendrogram
    object_count = len(ends) + 1
    for merge in range(object_count - 1):
        left, right = ends[merge, 0], ends[merge, 1]
        while links[left] >= 0:
            left = links[left]
        while links[right] >= 0:
            right = links[right]
        first, second = ~links[left], ~links[right]
        children[merge, 0], children[merge, 1] = first, second
        # Linking the smaller set to the larger keeps the paths logarithmic.
        smaller, larger = (left, right) if sizes[first] < sizes[second] else (right, left)
        links[smaller], links[larger] = larger, ~(object_count + merge)
        sizes[object_count + merge] = sizes[first] + sizes[second]
        node_weights[object_count + merge] = node_weights[first] + node_weights[second]
    for merge in range(object_count - 2, -1, -1):
        first, second = children[merge, 0], children[merge, 1]
        starts[first] = starts[object_count + merge]
        starts[second] = starts[object_count + merge] + sizes[first]
