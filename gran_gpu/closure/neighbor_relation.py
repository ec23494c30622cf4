"""A sparse similarity from shared nearest neighbors, whose max-min closure groups objects without chaining."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, get_index_dtype, triu

from gran_gpu.closure.backbone import compute_pair_closures
from gran_gpu.closure.components import join_components
from gran_gpu.closure.matrix_search import MatrixSearch
from gran_gpu.closure.neighbor_search import Neighbors, NeighborSearch, TableSearch
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.engine.average_linkage import merge_by_average_linkage
from gran_gpu.engine.devices import check_memory, use_input_device
from gran_gpu.engine.shared_neighbors import count_shared_neighbors
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.relations.graph import GraphRelation
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE
from gran_gpu.utils.types import DivergenceName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_count

type NeighborCount = int | Literal["auto"]

_MAX_AUTO_NEIGHBORS = 30
_BYTES_PER_NEIGHBOR = 120
# Distance lowers a similarity by at most this fraction, which only breaks ties.
_DISTANCE_PENALTY = 1e-3
_MIN_LAYER_GAP = 8 * FLOAT64_TOLERANCE


class _Tree(NamedTuple):
    """Edges between distinct objects, in merge order."""

    left: np.ndarray
    right: np.ndarray
    similarities: np.ndarray


@use_input_device
def build_neighbor_relation(
    data: TableLike,
    n_neighbors: NeighborCount = "auto",
    *,
    attributes: Columns | None = None,
    metric: MetricName | Literal["precomputed"] = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> GraphRelation:
    """Relate neighboring objects by the neighbors that they share. Its `hierarchy` is that of `QuotientClustering`.

    The overlap of two neighbors is the Jaccard index of their neighborhoods. Groups merge in descending order of their
    mean overlap ``m``, and the strongest edge between them gets the similarity ``1 / (1 - ln m)``. Their other edges
    get that similarity times their own overlap. So one stray edge cannot chain two groups.

    Parameters
    ----------
    data : Table, array or frame
        The objects. Weights count as copies of a row, and copies are linked to one of them with similarity 1.
    n_neighbors : int or "auto", default "auto"
        The number of distinct neighbors of each object. For n distinct objects, ``"auto"`` is the minimum of
        ``2 log₂ n``, ``n / 4`` and 30.
    attributes, scale, divergence
        As in `kernel_relation`. Scaled numbers are then multiplied by one factor, so that unequal categories are two
        thirds of their pooled standard deviation apart.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}, default "euclidean"
        With ``"precomputed"``, ``data`` is a square matrix of distances. An absent cell of a sparse one is infinite.

    Returns
    -------
    Relation
        A sparse relation, with ``to_sparse()`` in addition to ``to_dense()``.

    Examples
    --------
    >>> from gran_gpu import hierarchy
    >>> hierarchy(build_neighbor_relation([[0], [1], [10], [11], [13]])).partition(n_clusters=2)
    array([0, 0, 1, 1, 1])
    """
    validate_neighbor_count(n_neighbors)
    if metric == "precomputed":
        return relate_neighbors(MatrixSearch.from_distances(data), n_neighbors)
    options = DistanceOptions(scale, metric, divergence)
    return relate_neighbors(TableSearch.from_data(data, attributes, options), n_neighbors)


def validate_neighbor_count(n_neighbors: object) -> None:
    """Raise `InputError` unless ``n_neighbors`` is a positive integer or ``"auto"``."""
    if n_neighbors != "auto":
        validate_count("n_neighbors", n_neighbors, minimum=1)


def resolve_neighbor_count(n_neighbors: NeighborCount, object_count: int) -> int:
    """Return the number of neighbors of each of ``object_count`` distinct objects."""
    if n_neighbors == "auto":
        n_neighbors = min(round(2 * math.log2(object_count)), object_count // 4, _MAX_AUTO_NEIGHBORS)
    return max(1, min(int(n_neighbors), object_count - 1))


def relate_neighbors(search: NeighborSearch, n_neighbors: NeighborCount, *, is_tree: bool = False) -> GraphRelation:
    """Build the relation of `build_neighbor_relation`. With ``is_tree``, omit the edges that its closure ignores."""
    first_indices, group_ids = search.groups.first_indices, search.groups.group_ids
    universe, placement = search.universe, search.placement
    neighbor_count = resolve_neighbor_count(n_neighbors, len(first_indices))
    hint = ("Lower ", Parameter("n_neighbors"), ".")
    check_memory(
        len(first_indices) * neighbor_count * _BYTES_PER_NEIGHBOR, f"A graph of {neighbor_count:,} neighbors", hint
    )
    weights = search.compute_weights()
    overlaps = _compute_overlaps(search.find_neighbors(neighbor_count))
    tree = _build_tree(search, overlaps, weights)
    duplicates = np.flatnonzero(first_indices[group_ids] != np.arange(len(group_ids)))
    graph = _build_graph(first_indices[tree.left], first_indices[tree.right], tree.similarities, len(group_ids))
    graph += _build_graph(first_indices[group_ids[duplicates]], duplicates, np.ones(len(duplicates)), len(group_ids))
    if not is_tree:
        pairs = triu(overlaps, format="coo")
        del overlaps
        left, right = first_indices[pairs.row], first_indices[pairs.col]
        closures = compute_pair_closures(GraphRelation(universe, placement, graph), left, right)
        graph = graph.maximum(_build_graph(left, right, closures * pairs.data, len(group_ids)))
    return GraphRelation(universe, placement, graph + eye_array(len(group_ids), format="csr"))


def _compute_overlaps(neighbors: Neighbors) -> csr_array:
    """Compute the Jaccard index, slightly below 1 at most, of each pair in which one is a neighbor of the other."""
    distances, indices = neighbors
    object_count, is_found, shared_counts = len(indices), indices >= 0, count_shared_neighbors(indices)
    counts, columns, distances = is_found.sum(axis=1), indices[is_found], distances[is_found]
    shared_counts = shared_counts[is_found]
    overlaps = shared_counts / (np.repeat(counts, counts) + counts[columns] + 2 - shared_counts)
    overlaps *= 1 - _DISTANCE_PENALTY * (1 + distances / (distances.max(initial=0) or 1))
    pointers = np.cumulative_sum(counts, include_initial=True, dtype=get_index_dtype(maxval=2 * len(columns)))
    graph = csr_array((overlaps, columns, pointers), shape=(object_count, object_count)).sorted_indices()
    return graph.maximum(graph.T)


def _build_tree(search: NeighborSearch, overlaps: csr_array, weights: np.ndarray) -> _Tree:
    cells, means = merge_by_average_linkage(overlaps, weights)
    forest = np.stack([np.searchsorted(overlaps.indptr, cells, side="right") - 1, overlaps.indices[cells]], axis=1)
    # The means span many orders of magnitude. On this scale they stay apart in float32, and in a plot.
    similarities = 1 / (1 - np.log(means))
    bridges = join_components(search, forest, weights)
    bridge_similarities = similarities.min(initial=1) * np.linspace(0.5, 0, len(bridges), endpoint=False)
    similarities = np.append(similarities, bridge_similarities)
    # Each merge gets its own layer, so that every number of clusters exists and no tie is left to the row order.
    offsets = _MIN_LAYER_GAP * np.arange(len(similarities))
    left, right = np.concatenate([forest, bridges]).T
    return _Tree(left, right, np.minimum.accumulate(similarities + offsets) - offsets)


def _build_graph(left: np.ndarray, right: np.ndarray, similarities: np.ndarray, object_count: int) -> csr_array:
    index_dtype = get_index_dtype(maxval=object_count)
    graph = csr_array((similarities, (left.astype(index_dtype), right.astype(index_dtype))), (object_count,) * 2)
    return graph + graph.T
