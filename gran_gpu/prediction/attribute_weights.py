"""Attribute weights under which each object is nearer to its own class than to the others."""

from __future__ import annotations

__lazy_modules__ = ["scipy.optimize", "scipy.sparse", "scipy.special"]

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from gran_gpu.data.attribute_types import CategoryType, DistributionType
from gran_gpu.data.types import is_sparse
from gran_gpu.engine.cosine import compute_unit_vectors
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SparseNumbers
from gran_gpu.prediction.references import Neighbors, References, TrainingSet
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, to_host
from gran_gpu.utils.types import Array

_ROUND_COUNT = 3
_NEIGHBOR_COUNT = 5
_MAX_QUERY_COUNT = 1500
_MAX_REFERENCE_COUNT = 3000
_MEAN_PENALTY = 0.05
# The fit takes under 50 iterations, unless there are enough attributes to separate the sample. Then it only overfits.
_MAX_ITERATIONS = 60
# A weighted nominal attribute takes one column for each category.
_MAX_WEIGHTED_CATEGORIES = 64


def learn_attribute_weights(training: TrainingSet, class_codes: Array, shrinkage: float = 0.0) -> TrainingSet:
    """Reweight ``training``, whose attribute weights are 1, to separate the classes ``class_codes`` of its objects.

    The result moves the fraction ``shrinkage`` of the way to equal weights.
    """
    xp, indices = get_namespace(class_codes), training.references.draw_queries(_MAX_REFERENCE_COUNT)[0]
    indices = xp.take(indices, xp.argsort(xp.take(class_codes, indices), stable=True))
    references = training.references.take(indices, xp.unique_inverse(xp.take(class_codes, indices))[1])
    if references.class_count < 2 or len(training.attribute_weights) < 2:
        return training
    sample = replace(training, table=training.table.take(indices), references=references)
    (unweighted,), numeric_ids = drop_constant_columns(references.features), references.encoder.numeric_ids
    query_indices, query_weights = references.draw_queries(_MAX_QUERY_COUNT)
    log_weights = np.zeros(len(training.attribute_weights))
    for round_index in range(_ROUND_COUNT):
        if round_index:
            references = sample.reweight_attributes(_round_wide_weights(np.exp(log_weights), references)).references
        neighbor_indices, coefficients = _find_margin_neighbors(references, query_indices)
        margins = _compute_margins(unweighted, numeric_ids, query_indices, neighbor_indices, coefficients)
        log_weights = (log_weights + _fit_log_weights(margins, to_host(query_weights))) / 2
    weights = np.exp(log_weights)
    return training.reweight_attributes(
        _round_wide_weights(weights + shrinkage * (weights.mean() - weights), references)
    )


def _round_wide_weights(weights: np.ndarray, references: References) -> np.ndarray:
    """Rescale, and give 0 or 1 to the attributes that would be too wide to encode with any other weight."""
    schema = references.encoder.schema
    is_wide = np.array(
        [
            is_sparse(attribute_type.probabilities)
            if isinstance(attribute_type, DistributionType)
            else kind != "numeric"
            and isinstance(attribute_type, CategoryType)
            and attribute_type.code_count > _MAX_WEIGHTED_CATEGORIES
            for kind, attribute_type in zip(schema.kinds, schema.types, strict=True)
        ]
    )
    if not is_wide.any():
        return weights
    weights = weights / weights[is_wide].max()
    return np.where(is_wide, np.round(weights), weights)


def _find_margin_neighbors(references: References, query_indices: Array) -> tuple[Array, Array]:
    """Return the results of `_select_neighbors` for all queries."""
    xp, chunks, start = get_namespace(query_indices), [], 0
    for neighbors in references.search_leaving_one_out(query_indices, _NEIGHBOR_COUNT):
        queries = query_indices[start : (start := start + neighbors.indices.shape[0])]
        chunks.append(_select_neighbors(neighbors, xp.take(references.class_codes, queries)))
    indices, coefficients = map(xp.concat, zip(*chunks, strict=True))
    return indices, coefficients


def _compute_margins(
    features: FeatureMatrix, numeric_ids: np.ndarray, query_indices: Array, neighbor_indices: Array, coefficients: Array
) -> np.ndarray | csr_array:
    """Return how much farther the other classes are than the own class, with shape (queries, attributes).

    It is sparse if the attributes ``numeric_ids`` are.
    """
    sparse_numbers = [item for item in features.sparse_tables.items() if isinstance(item[1], SparseNumbers)]
    if not sparse_numbers:
        return _compute_dense_margins(features, query_indices, neighbor_indices, coefficients)
    column, table = sparse_numbers[0]
    other_ids = np.setdiff1d(features.attributes, numeric_ids)
    others = features.select_attributes(other_ids.tolist())
    other_margins = _compute_dense_margins(others, query_indices, neighbor_indices, coefficients)
    row_indices = to_host(features.values[column, :]).astype(np.intp)
    query_rows, neighbor_rows = (row_indices[to_host(side)] for side in (query_indices, neighbor_indices))
    differences = table.rows[neighbor_rows.ravel()] - table.rows[query_rows.repeat(neighbor_rows.shape[1])]
    offsets = np.arange(0, neighbor_rows.size + 1, neighbor_rows.shape[1])
    query_sums = csr_array((to_host(coefficients).ravel(), np.arange(neighbor_rows.size), offsets))
    numeric_margins = query_sums @ abs(differences[:, : len(numeric_ids)])  # unit vectors have one more column
    margins = hstack([numeric_margins, csr_array(other_margins)], format="csr")
    return margins[:, np.argsort(np.concat([numeric_ids, other_ids]))]


def _compute_dense_margins(
    features: FeatureMatrix, query_indices: Array, neighbor_indices: Array, coefficients: Array
) -> np.ndarray:
    xp, chunks = get_namespace(query_indices), []
    objects = make_contiguous(
        (compute_unit_vectors(features).values[:-1, :] if features.has_coordinates else features.values).T
    )
    cells_per_query = neighbor_indices.shape[1] * objects.shape[1]
    for chunk in split_rows(query_indices.shape[0], cells_per_query, query_indices, CACHE_TILE_CELLS):
        distances = _compute_attribute_distances(features, objects, query_indices[chunk], neighbor_indices[chunk, :])
        chunks.append(xp.sum(distances * coefficients[chunk, :, None], axis=1))
    return to_host(xp.concat(chunks))


def _select_neighbors(neighbors: Neighbors, own_classes: Array) -> tuple[Array, Array]:
    """Return the indices of each query's nearest objects outside and inside its class, and their signed OWA weights."""
    xp, query_count = get_namespace(own_classes), own_classes.shape[0]
    distances, indices = (neighbors.expand_copies(values, _NEIGHBOR_COUNT) for values in neighbors[:2])
    is_own_class = (own_classes[:, None] == xp.arange(distances.shape[1], device=indices.device))[:, :, None]
    rank_weights = xp.arange(_NEIGHBOR_COUNT, 0, -1, dtype=xp.float64, device=indices.device)
    selected_indices, coefficients, is_usable = [], [], xp.ones((query_count, 1), dtype=xp.bool, device=indices.device)
    for sign, is_included in ((1, ~is_own_class), (-1, is_own_class)):
        candidates = xp.reshape(xp.where(is_included, distances, xp.inf), (query_count, -1))
        order = xp.argsort(candidates, axis=1, stable=True)[:, :_NEIGHBOR_COUNT]
        weights = xp.where(xp.take_along_axis(candidates, order, axis=1) < xp.inf, rank_weights, 0.0)
        selected_indices.append(xp.take_along_axis(xp.reshape(indices, (query_count, -1)), order, axis=1))
        coefficients.append(sign * weights / xp.maximum(xp.sum(weights, axis=1, keepdims=True), 1.0))
        is_usable = is_usable & (weights[:, :1] > 0)
    return xp.maximum(xp.concat(selected_indices, axis=1), 0), xp.where(is_usable, xp.concat(coefficients, axis=1), 0.0)


def _compute_attribute_distances(
    features: FeatureMatrix, objects: Array, query_indices: Array, neighbor_indices: Array
) -> Array:
    """Compute each attribute's own distance, with shape (queries, neighbors, attributes).

    ``objects`` is the transpose of the values of ``features``. Two unequal rows of a sparse table count as categories.
    """
    xp = get_namespace(objects)
    neighbor_values = xp.take(objects, xp.reshape(neighbor_indices, (-1,)), axis=0)
    differences = xp.reshape(neighbor_values, (*neighbor_indices.shape, objects.shape[1]))
    differences -= xp.take(objects, query_indices, axis=0)[:, None, :]
    is_code = (features.column_types == ColumnType.NOMINAL) | (features.column_types == ColumnType.SPARSE_ROW)
    differences = xp.minimum(
        xp.astype(xp.abs(differences), xp.float64, copy=False), convert_like(np.where(is_code, 1, np.inf), objects)
    )
    if np.all(np.diff(features.attribute_offsets) == 1):
        return differences
    squares = xp.cumulative_sum(differences * differences, axis=2, include_initial=True)
    squares = xp.diff(xp.take(squares, convert_like(features.attribute_offsets, objects), axis=2), axis=2)
    return xp.sqrt(xp.maximum(squares, 0.0))


def _fit_log_weights(margins: np.ndarray | csr_array, query_weights: np.ndarray) -> np.ndarray:
    """Minimize the logistic loss of the weighted margins, with a Gaussian prior on the centered log weights."""
    query_weights = query_weights / query_weights.mean()
    if not (mean_margin := np.mean(query_weights * np.abs(margins.sum(axis=1)))):
        return np.zeros(margins.shape[1])
    margins = margins / mean_margin

    def compute_loss(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights, mean = np.exp(log_weights), log_weights.mean()
        totals, deviations = margins @ weights, log_weights - mean
        loss = query_weights @ np.logaddexp(0, -totals) + deviations @ deviations / 2 + _MEAN_PENALTY * mean**2
        gradient = -weights * ((query_weights * expit(-totals)) @ margins) + deviations
        return loss, gradient + 2 * _MEAN_PENALTY * mean / len(weights)

    start = np.zeros(margins.shape[1])
    bounds, options = Bounds(-20, 20), {"maxiter": _MAX_ITERATIONS}
    log_weights = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return log_weights - log_weights.mean()
