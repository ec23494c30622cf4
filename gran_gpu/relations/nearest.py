"""Exact nearest neighbors."""

from __future__ import annotations

from dataclasses import replace

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.engine.cosine import compute_unit_vectors
from gran_gpu.engine.devices import check_memory, use_input_device
from gran_gpu.engine.pairwise import find_nearest_neighbors
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.relations.features import FeatureSource
from gran_gpu.relations.ranking import complete_lists
from gran_gpu.utils.arrays import get_namespace
from gran_gpu.utils.types import Array, DivergenceName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_count

# A distance and an index, in the engine's lists and in the result.
_BYTES_PER_NEIGHBOR = 28


@use_input_device
def find_neighbors(
    data: TableLike,
    n_neighbors: int,
    *,
    queries: TableLike | None = None,
    attributes: Columns | None = None,
    attribute_weights: AttributeWeights | None = None,
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> tuple[Array, Array]:
    """Find the objects that are nearest to each query, exactly and without a matrix. Ties go to the lowest index.

    Parameters
    ----------
    data : Table, array or frame
        The objects to search.
    n_neighbors : int
        The number of neighbors of each query.
    queries : Table, array or frame, optional
        Rows with the columns of ``data``, which supplies the scaling and the categories. By default the queries are
        the objects, and none is its own neighbor.
    attributes, attribute_weights, metric, scale, divergence
        As in `kernel_relation`.

    Returns
    -------
    distances : array of shape (queries, n_neighbors)
        In ascending order.
    indices : int64 array of shape (queries, n_neighbors)
        The neighbors' rows in ``data``.

    Examples
    --------
    >>> find_neighbors([[0.0], [1.0], [4.0]], 2, queries=[[3.0]])
    (array([[0.25, 0.5 ]]), array([[2, 1]]))
    """
    validate_count("n_neighbors", n_neighbors, minimum=1)
    table, options, neighbor_count = as_table(data), DistanceOptions(scale, metric, divergence), int(n_neighbors)
    if neighbor_count > (max_count := len(table) - (queries is None)):
        candidates = "other objects" if queries is None else "objects"
        raise InputError(Parameter("n_neighbors"), f" is {n_neighbors}, but there are only {max_count:,} {candidates}.")
    source = FeatureSource.from_arguments(table, attributes, options, attribute_weights)
    query_table, placement = source.read_queries(queries)
    query_count = len(table if query_table is None else query_table)
    subject = f"Listing {neighbor_count:,} neighbors of {query_count:,} queries"
    for template in (placement.compute_template, placement.output_template):
        check_memory(
            _BYTES_PER_NEIGHBOR * query_count * neighbor_count, subject, "Use fewer neighbors or queries.", template
        )
    with placement.activate():
        references, query_features = source.encode_with_queries(query_table, placement)
        search = _search_unit_vectors if references.has_coordinates else _search_features
        squared_distances, indices = search(references, query_features, neighbor_count)
        distances = get_namespace(indices).sqrt(squared_distances)
        return placement.convert_result(distances), placement.convert_result(indices)


def _search_features(
    references: FeatureMatrix, queries: FeatureMatrix | None, neighbor_count: int
) -> tuple[Array, Array]:
    """Return the squared distances and the indices of the neighbors, including those that are infinitely far."""
    xp, device = get_namespace(references.values), references.values.device
    subsets = SubsetBatch(references.attributes)
    ((squared_distances, indices),) = find_nearest_neighbors(references, subsets, neighbor_count, queries=queries)
    indices = indices[0, ...]
    if xp.any(indices[:, -1] < 0):
        if queries is None:  # an object that is in its own list is not added to it
            indices = xp.concat([xp.arange(indices.shape[0], device=device)[:, None], indices], axis=1)
        indices = complete_lists(indices, xp.arange(indices.shape[1], device=device))[:, -neighbor_count:]
    return squared_distances[0, ...], indices


def _search_unit_vectors(
    references: FeatureMatrix, queries: FeatureMatrix | None, neighbor_count: int
) -> tuple[Array, Array]:
    """Rank by the Euclidean distance between unit vectors, for which the engine has its fastest methods."""
    sides = [replace(compute_unit_vectors(side), metric="euclidean") for side in (references, queries) if side]
    references, *other_sides = drop_constant_columns(*sides)
    squared_chords, indices = _search_features(references, other_sides[0] if other_sides else None, neighbor_count)
    return (squared_chords / 2) ** 2, indices
