"""Screening of pairs and triples by the correlation of their products with the residuals, at O(n) each."""

from __future__ import annotations

import math

import numpy as np

from gran_gpu.utils.arrays import get_namespace, to_host
from gran_gpu.utils.tolerances import EPSILON
from gran_gpu.utils.types import Array

INTERACTION_SIZES = (2, 3)
_MAX_Z_SCORE = 2.5
_MAX_INTERACTION_STEPS = 2e9
_MAX_STATISTIC_COUNT = 2e6


def find_largest(strengths: np.ndarray, count: int | None = None) -> np.ndarray:
    """Return the indices of the ``count`` largest, in descending order. The index breaks ties, not rounding."""
    return np.argsort(-np.round(strengths, 9), stable=True)[:count]


def compute_trends(columns: Array) -> tuple[Array, Array]:
    """Compute a centered linear and a centered quadratic function of (columns, objects) values."""
    xp = get_namespace(columns)
    linear = xp.astype(columns, xp.float64)
    linear -= xp.mean(linear, axis=1, keepdims=True)
    linear /= xp.sqrt(xp.vecdot(linear, linear) / columns.shape[1] + EPSILON)[:, None]
    linear = xp.clip(linear, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    quadratic = linear * linear
    return linear, quadratic - xp.mean(quadratic, axis=1, keepdims=True)


def compute_product_strengths(left: Array, right: Array, residuals: Array) -> Array:
    """Compute the squared z-score of the residuals' covariance with each product of a left and a right trend.

    All arguments have one column per object. The variance is estimated from the same products, so that a few
    extreme objects cannot give a large score.
    """
    xp = get_namespace(residuals)
    squared_sums = sum(((left * residuals[index, :]) @ right.T) ** 2 for index in range(residuals.shape[0]))
    return squared_sums / ((left * left * xp.sum(residuals * residuals, axis=0)) @ (right * right).T + EPSILON)


def get_max_column_count(size: int, residuals: Array) -> int:
    """Return the number of columns among which all combinations of ``size`` can be screened."""
    steps_per_statistic = (residuals.shape[0] + 1) * residuals.shape[1]
    statistic_count = min(_MAX_STATISTIC_COUNT, _MAX_INTERACTION_STEPS / steps_per_statistic)
    return int(math.sqrt(statistic_count) / 2 if size == 2 else math.cbrt(2 * statistic_count))


def find_interactions(columns: Array, residuals: Array, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices of the ``count`` strongest pairs or triples, and their squared z-scores."""
    xp, column_count, (linear, quadratic) = get_namespace(residuals), columns.shape[0], compute_trends(columns)
    if size == 2:
        prefixes, trends = np.arange(column_count)[:, None], xp.concat([linear, quadratic])
        products = xp.reshape(compute_product_strengths(trends, trends, residuals), (2, column_count, 2, column_count))
        products = xp.max(products, axis=(0, 2))
    else:
        prefixes = np.transpose(np.triu_indices(column_count, 1))
        chunks = []
        for first in range(column_count - 1):  # all pairs at once would take memory in columns² × objects
            chunks.append(compute_product_strengths(linear[first, :] * linear[first + 1 :, :], linear, residuals))
        products = xp.concat(chunks)
    prefix_indices, last_indices = np.nonzero(prefixes[:, -1:] < np.arange(column_count))
    strengths = to_host(products)[prefix_indices, last_indices]
    best = find_largest(strengths, count)
    return np.column_stack([prefixes[prefix_indices[best]], last_indices[best]]), strengths[best]
