"""Shortlists attributes by the correlation of their trends with the residuals, at O(n) each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gran_gpu.criteria.interactions import compute_product_strengths, compute_trends
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.types import ColumnType, FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array

# The squared correlation from which an attribute counts as a rounded or slightly noisy copy.
_NEAR_COPY_CORRELATION = 0.99


def get_first_columns(features: FeatureMatrix, attributes: Sequence[int]) -> Array:
    """Copy the first column of each of ``attributes``, with shape (attributes, objects)."""
    column_indices = convert_like(features.attribute_offsets[list(attributes)], features.values)
    return get_namespace(features.values).take(features.values, column_indices, axis=0)


def compute_marginal_strengths(features: FeatureMatrix, attributes: Sequence[int], residuals: Array) -> np.ndarray:
    """Sum the squared z-scores of each attribute's linear and quadratic trend."""
    xp, strengths = get_namespace(residuals), []
    ones = xp.ones_like(residuals[:1, :])
    for chunk in split_rows(len(attributes), features.object_count, residuals, CACHE_TILE_CELLS):
        trends = compute_trends(get_first_columns(features, attributes[chunk]))
        linear, quadratic = (compute_product_strengths(ones, trend, residuals) for trend in trends)
        strengths.append((linear + quadratic)[0, :])
    return to_host(xp.concat(strengths))


def find_unscreenable(features: FeatureMatrix, attributes: Sequence[int]) -> np.ndarray:
    """Mark the attributes that two trends cannot describe: those of several columns, or of over three categories."""
    first_columns = features.attribute_offsets[attributes]
    max_values = to_host(get_namespace(features.values).max(features.values, axis=1))[first_columns]
    is_nominal = features.column_types[first_columns] == ColumnType.NOMINAL
    return (np.diff(features.attribute_offsets)[attributes] > 2) | (is_nominal & (max_values > 2))


def remove_near_copies(features: FeatureMatrix, attributes: list[int], originals: Sequence[int]) -> list[int]:
    """Remove the attributes that are almost one of ``originals`` in other units. They would only reweight it."""
    if not (attributes and originals):
        return attributes
    xp = get_namespace(features.values)
    left, right = (compute_trends(get_first_columns(features, indices))[0] for indices in (attributes, originals))
    norm_products = xp.vecdot(left, left)[:, None] * xp.vecdot(right, right)
    is_copy = to_host(xp.any((left @ right.T) ** 2 > _NEAR_COPY_CORRELATION * norm_products, axis=1))
    return np.asarray(attributes)[~is_copy | (np.diff(features.attribute_offsets)[attributes] > 2)].tolist()
