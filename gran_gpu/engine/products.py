"""Euclidean distances from a matrix product, ``|x|² + |y|² - 2 x·y``, for wide numeric data.

The subtraction cancels when a distance is small relative to the norms. So the data is centered, and the engines
recompute such pairs from their differences.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gran_gpu.engine.types import NUMERIC, DistancePlan, FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace
from gran_gpu.utils.types import Array

MIN_DISTANCE_RATIOS = {"float32": 2.0**-3, "float64": 2.0**-8}
"""A squared distance below this fraction of the sum of the squared norms is recomputed."""

_MIN_COLUMN_COUNT = 32
_MIN_OBJECT_COUNT = 64
_MAX_RECOMPUTED_FRACTION = 0.01


class CenteredFeatures(NamedTuple):
    """The columns of a matrix product, minus the references' mean."""

    values: Array
    """Shape (columns, objects)."""
    squared_norms: Array


def center_features(queries: Array, references: Array, columns: np.ndarray) -> tuple[CenteredFeatures, ...]:
    """Center ``columns`` of two (columns, objects) arrays. If they are one array, they share the result."""
    xp, column_indices = get_namespace(references), convert_like(columns, references)
    centered = [xp.take(references, column_indices, axis=0)]
    if queries is not references:
        centered.insert(0, xp.take(queries, column_indices, axis=0))
    means = xp.mean(centered[-1], axis=1, keepdims=True)
    for values in centered:
        values -= means
    sides = [CenteredFeatures(values, _compute_squared_norms(values)) for values in centered]
    return sides[0], sides[-1]


def _compute_squared_norms(values: Array) -> Array:
    xp = get_namespace(values)
    return xp.astype(xp.sum(values * values, axis=0, dtype=xp.float64), values.dtype, copy=False)


def is_product_faster(queries: FeatureMatrix, references: FeatureMatrix, plan: DistancePlan) -> bool:
    """Whether a matrix product can compute the distances of ``plan``, and in less time than the differences."""
    if references.metric != "euclidean" or plan.subset_count > 1 or np.any(plan.steps[:, 1] != NUMERIC):
        return False
    if len(plan.steps) < _MIN_COLUMN_COUNT or min(queries.object_count, references.object_count) < _MIN_OBJECT_COUNT:
        return False
    xp = get_namespace(references.values)
    query_sample, reference_sample = center_features(
        _sample_objects(queries, 0.25), _sample_objects(references, 0.75), plan.steps[:, 0]
    )
    norm_sums = query_sample.squared_norms[:, None] + reference_sample.squared_norms
    squared_distances = norm_sums - 2 * query_sample.values.T @ reference_sample.values
    is_recomputed = squared_distances < MIN_DISTANCE_RATIOS[get_dtype_name(norm_sums)] * norm_sums
    # Within tight clusters most distances are small relative to the norms, and the product would be wasted.
    return float(xp.mean(xp.astype(is_recomputed, xp.float64))) <= _MAX_RECOMPUTED_FRACTION


def _sample_objects(features: FeatureMatrix, offset: float) -> Array:
    """Take evenly spaced objects. Samples with offsets half a step apart share none."""
    sample_size = _MIN_OBJECT_COUNT // 2
    indices = ((np.arange(sample_size) + offset) * features.object_count / sample_size).astype(np.int64)
    return features.take(convert_like(indices, features.values)).values
