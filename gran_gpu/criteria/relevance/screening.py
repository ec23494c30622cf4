"""Linear-time statistics: the strength of each attribute alone, its significance, and overlooked interactions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gran_gpu.criteria.interactions import (
    INTERACTION_SIZES,
    compute_product_strengths,
    find_interactions,
    find_largest,
    get_max_column_count,
)
from gran_gpu.criteria.relevance.encoding import Columns, iterate_columns
from gran_gpu.criteria.relevance.path import RESOLUTION
from gran_gpu.criteria.relevance.sample import Sample
from gran_gpu.data.table import Table
from gran_gpu.progress import track_progress
from gran_gpu.utils.tolerances import EPSILON

# A statistic is significant if at most 5 of 600 permutations reach it, which is a p-value of 0.01.
_PERMUTATION_BATCHES, _PERMUTATIONS_PER_BATCH, _MAX_EXCEEDANCES = 10, 60, 5
# A loose bound on the probability that noise passes one search for overlooked attributes.
_OVERLOOKED_LEVEL = 0.01
_MAX_OVERLOOKED_COUNT = 5
_MAX_RESIDUAL_NORM = 1.5


def compute_marginal_strengths(
    table: Table, attributes: Sequence[int], sample: Sample, row_masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute how strongly each of the table's attributes alone predicts the targets, in each of (sets, rows) masks.

    Return (sets, table attributes) z-scores, which are -inf for a constant or unlisted attribute, and the number of
    encoded columns of each attribute.
    """
    weights = row_masks * sample.weights
    means = weights @ sample.targets / weights.sum(axis=1, keepdims=True)
    residual_sets = weights[:, None, :] * (sample.targets.T - means[:, :, None])
    strengths, column_counts = np.full((len(row_masks), table.shape[1]), -np.inf), np.zeros(table.shape[1], np.int64)
    for columns in _iterate_screening_columns(table, attributes, sample):
        indices, counts = np.unique_counts(columns.attributes)
        strengths[:, indices], column_counts[indices] = _compute_z_scores(columns, residual_sets), counts
    return strengths, column_counts


def has_marginal_signal(table: Table, attributes: Sequence[int], sample: Sample) -> bool:
    """Test by permutation whether the strongest attribute, or all attributes together, exceed chance.

    A permutation moves the groups' mean targets between groups, and flips the deviations within random groups.
    """
    rng, residuals = np.random.default_rng(0), sample.targets.T * sample.weights
    group_means = sample.sum_by_group(residuals) / np.bincount(sample.group_ids)
    deviations = residuals - group_means[:, sample.group_ids]
    exceedance_counts = np.zeros(2)
    for _ in range(_PERMUTATION_BATCHES):
        residual_sets = np.empty((1 + _PERMUTATIONS_PER_BATCH, *residuals.shape))
        residual_sets[0] = residuals
        for permuted in residual_sets[1:]:
            order, signs = rng.permutation(sample.group_count), rng.choice([-1, 1], sample.group_count)
            permuted[:] = group_means[:, order[sample.group_ids]] + signs[sample.group_ids] * deviations
        residual_sets -= residual_sets.mean(axis=2, keepdims=True)
        maxima, totals = statistics = np.zeros((2, len(residual_sets)))
        for columns in _iterate_screening_columns(table, attributes, sample):
            z_scores = _compute_z_scores(columns, residual_sets)
            np.maximum(maxima, z_scores.max(axis=1), out=maxima)
            totals += z_scores.sum(axis=1)
        exceedance_counts += np.count_nonzero(statistics[:, 1:] >= statistics[:, :1] - RESOLUTION, axis=1)
        if exceedance_counts.min() > _MAX_EXCEEDANCES:
            return False
    return True


def clip_residuals(residuals: np.ndarray) -> np.ndarray:
    """Limit the norm of each row's (outputs, rows) residuals, which gives the tests more power on heavy tails."""
    norms = np.linalg.norm(residuals, axis=0)
    if not (is_scored := norms > 0).any():
        return residuals
    limit = _MAX_RESIDUAL_NORM * np.sqrt(np.mean(norms[is_scored] ** 2))
    clipped = residuals * (limit / np.maximum(norms, limit))
    return clipped - is_scored * clipped[:, is_scored].mean(axis=1, keepdims=True)


def find_overlooked_attributes(
    table: Table, attributes: Sequence[int], sample: Sample, residuals: np.ndarray
) -> set[int]:
    """Return the attributes whose linear or quadratic trend is significant in the (outputs, rows) ``residuals``."""
    strengths, ones = np.zeros(table.shape[1]), np.ones((1, len(sample)))
    for columns in _iterate_screening_columns(table, attributes, sample):
        for trends in _compute_trends(columns.values):
            np.maximum.at(strengths, columns.attributes, compute_product_strengths(ones, trends, residuals)[0])
    strongest = find_largest(strengths, _MAX_OVERLOOKED_COUNT)
    return set(
        strongest[
            strengths[strongest] > _get_threshold(2 * len(attributes)) * _get_design_effect(sample, residuals)
        ].tolist()
    )


def find_overlooked_interactions(
    columns: Columns, strengths: np.ndarray, sample: Sample, residuals: np.ndarray
) -> set[int]:
    """Return the members of the pairs and triples whose product is significant in the (outputs, rows) ``residuals``.

    If there are too many columns, those of the attributes with the largest ``strengths`` are screened.
    """
    members, is_scored = set[int](), residuals.any(axis=0)
    for size in INTERACTION_SIZES:
        if len(columns.attributes) < size or not is_scored.any():
            break
        scored_residuals = residuals[:, is_scored]
        indices = find_largest(strengths[columns.attributes], max(size, get_max_column_count(size, scored_residuals)))
        values = columns.values[indices][:, is_scored]
        interactions, scores = find_interactions(values, scored_residuals, size, _MAX_OVERLOOKED_COUNT)
        threshold = _get_threshold(math.comb(len(indices), size) * (4 if size == 2 else 1)) * _get_design_effect(
            sample, residuals
        )
        members.update(columns.attributes[indices[interactions[scores > threshold]]].ravel().tolist())
    return members


def find_overlooked_category_pairs(columns: Columns, table: Table, sample: Sample, residuals: np.ndarray) -> set[int]:
    """Return the members of the pairs of nominal attributes whose cells are together significant in ``residuals``."""
    is_nominal = np.array([table.kinds[attribute] == "nominal" for attribute in columns.attributes.tolist()], bool)
    is_scored = residuals.any(axis=0)
    if not (is_scored.any() and is_nominal.any()):
        return set()
    indices = np.flatnonzero(is_nominal)[: 2 * get_max_column_count(2, residuals[:, is_scored])]
    attributes, attribute_ids = np.unique_inverse(columns.attributes[indices])
    values, membership = columns.values[indices][:, is_scored], np.eye(len(attributes))[attribute_ids]
    column_counts = membership.sum(axis=0)
    totals = membership.T @ compute_product_strengths(values, values, residuals[:, is_scored]) @ membership
    # Halving the degrees of freedom allows for the correlation between one attribute's indicators.
    degrees = np.maximum(np.outer(column_counts - 1, column_counts - 1) / 2, 1)
    means = totals / np.outer(column_counts, column_counts) / _get_design_effect(sample, residuals)
    z_scores = np.triu(_transform_chi_square(means, degrees), 1)
    strongest = find_largest(z_scores.ravel(), _MAX_OVERLOOKED_COUNT)
    significant = strongest[z_scores.ravel()[strongest] > math.sqrt(_get_threshold(z_scores.size))]
    return set(attributes[np.ravel(np.unravel_index(significant, z_scores.shape))].tolist())


def _get_threshold(test_count: int) -> float:
    """Return the Bonferroni threshold of a squared z-score."""
    return 2 * math.log(test_count / _OVERLOOKED_LEVEL)


def _get_design_effect(sample: Sample, residuals: np.ndarray) -> float:
    """Return the factor by which the residuals' correlation within groups can inflate a squared z-score."""
    return max(1, np.sum(sample.sum_by_group(residuals) ** 2) / (np.sum(residuals**2) + EPSILON))


def _iterate_screening_columns(table: Table, attributes: Sequence[int], sample: Sample) -> Iterator[Columns]:
    with track_progress("Screening attributes", len(attributes)) as advance:
        for columns in iterate_columns(table, attributes, sample.row_indices, is_screening=True):
            if len(columns.attributes):
                yield columns
                advance(len(np.unique_values(columns.attributes)))


def _compute_trends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centered columns, and the part of their squares that is orthogonal to them: 0 if they are binary."""
    squares = values * values
    variances = squares.mean(axis=1, keepdims=True)
    squares -= variances
    squares -= values * (np.vecdot(squares, values)[:, None] / (variances * values.shape[1]))
    squares[np.vecdot(squares, squares) < EPSILON * values.shape[1] * variances[:, 0] ** 2] = 0
    return values, squares


def _compute_z_scores(columns: Columns, residual_sets: np.ndarray) -> np.ndarray:
    """Combine the correlations with centered (sets, outputs, rows) residuals into (sets, attributes) z-scores."""
    set_count, output_count, row_count = residual_sets.shape
    residuals = residual_sets.reshape(-1, row_count)
    variances = np.vecdot(residuals, residuals).reshape(set_count, output_count).sum(axis=1) / row_count + EPSILON
    attribute_ids = np.unique_inverse(columns.attributes).inverse_indices
    statistics, trend_counts = np.zeros((attribute_ids.max() + 1, set_count)), np.zeros(attribute_ids.max() + 1)
    for trends in _compute_trends(columns.values):
        squared_norms = np.vecdot(trends, trends)
        covariances = (trends @ residuals.T).reshape(-1, set_count, output_count)
        squared_scores = np.vecdot(covariances, covariances) / (squared_norms[:, None] + EPSILON) / variances
        np.add.at(statistics, attribute_ids, squared_scores)
        np.add.at(trend_counts, attribute_ids, squared_norms > 0)
    return _transform_chi_square(statistics.T / trend_counts, trend_counts * output_count)


def _transform_chi_square(means: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Convert chi-square statistics per degree of freedom to z-scores, by the Wilson-Hilferty transform."""
    variances = 2 / (9 * degrees)
    return (np.cbrt(means) - 1 + variances) / np.sqrt(variances)
