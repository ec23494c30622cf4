"""Cutting a dendrogram into clusters. A cut is identified by its number of merges."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import warnings

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from gran_gpu.engine.merging import Dendrogram
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE
from gran_gpu.utils.validation import validate_number

_LISTED_COUNTS_PER_SIDE = 3


def resolve_min_weight(min_size: float, tree: Dendrogram) -> float:
    """Convert ``min_size``, a count or a fraction of the total, to the weight that makes a block a cluster."""
    validate_number("min_size", min_size, exclude_minimum=True)
    if min_size == 1:
        return 0.0  # every block qualifies, even one of objects with weights below 1
    return float(min_size if min_size > 1 else min_size * tree.node_weights[-1]) * (1 - FLOAT64_TOLERANCE)


def count_clusters(tree: Dendrogram, merge_counts: np.ndarray, min_weight: float) -> np.ndarray:
    """Count the blocks of at least ``min_weight`` in each layer."""
    is_cluster = (tree.node_weights >= min_weight).astype(np.int64)
    changes = is_cluster[tree.object_count :] - is_cluster[tree.children].sum(axis=1)
    return np.cumsum(np.append(is_cluster[: tree.object_count].sum(), changes))[merge_counts]


def find_layer(n_clusters: int, tree: Dendrogram, merge_counts: np.ndarray, min_weight: float) -> int:
    """Find the coarsest layer with ``n_clusters`` blocks of at least ``min_weight``, or else the next lower count."""
    if n_clusters > tree.object_count:
        raise InputError(
            Parameter("n_clusters"),
            f" is {n_clusters}, but there are only {tree.object_count} objects (n_samples={tree.object_count}).",
        )
    cluster_counts = count_clusters(tree, merge_counts, min_weight)
    layer = int(np.argmax(np.where(cluster_counts <= n_clusters, cluster_counts, -1)))
    if cluster_counts[layer] == n_clusters:
        return layer
    existing_counts = np.unique(cluster_counts[cluster_counts > 0])
    index = int(np.searchsorted(existing_counts, n_clusters))
    nearest_counts = existing_counts[max(0, index - _LISTED_COUNTS_PER_SIDE) : index + _LISTED_COUNTS_PER_SIDE]
    size_clause = f" of size {min_weight:.4g} or more" if min_weight else ""
    message = Message(
        f"No layer has {n_clusters} clusters{size_clause} ",
        f"(nearest counts: {', '.join(map(str, nearest_counts)) or 'none'}).",
        Message(" A lower ", Parameter("min_size"), " allows more.") if min_weight else "",
    )
    if not 0 < cluster_counts[layer] < n_clusters:
        raise InputError(message)
    warnings.warn(UserWarning(Message(message, f" Returning {cluster_counts[layer]}.")), stacklevel=3)
    return layer


def compute_block_labels(merge_count: int, tree: Dendrogram) -> np.ndarray:
    """Compute each object's block after ``merge_count`` merges. Blocks are numbered in leaf order."""
    return np.append(0, np.cumsum(tree.adjacent_merges >= merge_count))[tree.leaf_positions]


def compute_cluster_labels(merge_count: int, tree: Dendrogram, min_weight: float) -> np.ndarray:
    """Compute each object's cluster, numbered by first appearance. A block below ``min_weight`` joins a larger one."""
    labels = compute_block_labels(merge_count, tree)
    block_weights = np.bincount(labels, tree.node_weights[: tree.object_count])
    if block_weights.max() < min_weight:
        raise InputError(
            f"The largest block of this layer has size {block_weights.max():g}, but ",
            Parameter("min_size"),
            f" requires {min_weight:.4g}.",
            hint=("Lower ", Parameter("min_size"), ", or cut at a coarser layer."),
        )
    if block_weights.min() < min_weight:
        labels = _merge_small_blocks(labels[tree.ends[merge_count:]], block_weights >= min_weight)[labels]
    first_members = np.full(labels.max() + 1, tree.object_count)
    np.minimum.at(first_members, labels, np.arange(tree.object_count))
    return np.argsort(np.argsort(first_members))[labels]


def _merge_small_blocks(edges: np.ndarray, is_cluster: np.ndarray) -> np.ndarray:
    """Merge blocks along ``edges`` in order, but never two groups that each contain a cluster. Return their labels.

    The result is the minimum spanning tree of the graph in which an extra node connects all clusters.
    """
    block_count, clusters = len(is_cluster), np.flatnonzero(is_cluster)
    extra_edges = np.stack([clusters, np.full_like(clusters, block_count)], axis=1)
    endpoints = np.concatenate([edges, extra_edges]).astype(np.int32)
    ranks = np.concatenate([np.arange(2.0, len(edges) + 2), np.ones(len(clusters))])
    forest = minimum_spanning_tree(coo_array((ranks, endpoints.T), shape=(block_count + 1, block_count + 1)))
    return connected_components(forest[:block_count, :block_count], directed=False)[1]
