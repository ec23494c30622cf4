"""Fitted scaling of numeric attributes."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.utils.arrays import get_namespace, segment_sum
from gran_gpu.utils.types import Array, ScaleName


class Scaling(NamedTuple):
    """The parameters of each attribute, with shape (attributes, 1), in the order in which they are applied."""

    factor: Array
    """0.5 if the attribute's range would overflow, and otherwise 1."""
    origin: Array
    span: Array
    """The divisor. It is infinite for an attribute that must contribute no difference."""
    mean: Array
    """The replacement for a missing value."""
    deviation: Array
    """The second divisor, which only ``scale="standard"`` uses."""


@np.errstate(over="ignore", invalid="ignore")  # the encoder rejects values that overflow
def fit_scaling(columns: Array, weights: Array | None, scale: ScaleName) -> Scaling:
    """Fit to float64 (attributes, objects) ``columns``, ignoring missing values and objects of zero weight."""
    xp = get_namespace(columns)
    is_ignored = xp.isnan(columns) if weights is None else xp.isnan(columns) | (weights == 0)
    has_ignored = bool(xp.any(is_ignored))
    minimum = xp.min(xp.where(is_ignored, xp.inf, columns) if has_ignored else columns, axis=1, keepdims=True)
    maximum = xp.max(xp.where(is_ignored, -xp.inf, columns) if has_ignored else columns, axis=1, keepdims=True)
    has_values, scaling = minimum <= maximum, _fit_range(minimum, maximum, scale)
    values = _shift_and_divide(columns, scaling)
    probabilities: Array | float = 1 / columns.shape[1]
    if has_ignored or weights is not None:
        values = xp.where(is_ignored, 0.0, values)
        included_weights = xp.astype(~is_ignored, xp.float64) * (1.0 if weights is None else weights)
        probabilities = included_weights / xp.where(has_values, xp.sum(included_weights, axis=1, keepdims=True), 1.0)
    mean = xp.sum(values * probabilities, axis=1, keepdims=True)
    if scale != "standard":
        return scaling._replace(mean=mean)
    deviation = xp.sqrt(xp.sum(xp.square(values - mean) * probabilities, axis=1, keepdims=True))
    return scaling._replace(mean=mean, deviation=xp.where(deviation > 0, deviation, xp.inf))


@np.errstate(over="ignore", invalid="ignore")
def fit_sparse_scaling(columns: csr_array, weights: np.ndarray | None, scale: ScaleName) -> Scaling:
    """Like `fit_scaling`, in time proportional to the stored cells."""
    if weights is not None:
        columns, weights = columns[:, weights > 0], weights[weights > 0]
    (attribute_count, object_count), cell_counts = columns.shape, np.diff(columns.indptr)
    attribute_ids, is_missing = np.repeat(np.arange(attribute_count), cell_counts), np.isnan(columns.data)
    has_zeros = cell_counts < object_count
    minimum, maximum = np.where(has_zeros, 0, np.inf), np.where(has_zeros, 0, -np.inf)
    np.fmin.at(minimum, attribute_ids, columns.data)
    np.fmax.at(maximum, attribute_ids, columns.data)
    scaling = _fit_range(minimum, maximum, scale)

    def sum_cells(values: np.ndarray) -> np.ndarray:
        return segment_sum(values, attribute_ids, attribute_count)

    weights = np.ones(object_count) if weights is None else weights / weights.max()
    cell_weights = np.where(is_missing, 0, weights[columns.indices])
    zero_weights = np.where(has_zeros, np.maximum(weights.sum() - sum_cells(weights[columns.indices]), 0), 0)
    total_weights = np.where(minimum <= maximum, sum_cells(cell_weights) + zero_weights, 1)
    cell_scaling = Scaling(*(field[attribute_ids] for field in scaling))
    values = np.where(is_missing, 0, _shift_and_divide(columns.data, cell_scaling))
    zeros = np.where(has_zeros, -scaling.origin / scaling.span, 0)
    mean = (sum_cells(values * cell_weights) + zeros * zero_weights) / total_weights
    scaling = scaling._replace(mean=mean)
    if scale == "standard":
        squares = sum_cells((values - mean[attribute_ids]) ** 2 * cell_weights) + (zeros - mean) ** 2 * zero_weights
        scaling = scaling._replace(deviation=np.where(squares > 0, np.sqrt(squares / total_weights), np.inf))
    return Scaling(*(field[:, None] for field in scaling))


def _fit_range(minimum: Array, maximum: Array, scale: ScaleName) -> Scaling:
    """Fit the factor, the origin and the span. An attribute without values has its minimum above its maximum."""
    xp, has_values = get_namespace(minimum), minimum <= maximum
    minimum, maximum = xp.where(has_values, minimum, 0.0), xp.where(has_values, maximum, 0.0)
    ones = xp.ones_like(minimum)
    if scale is None:
        # The point of the range nearest 0 removes a common offset, and never makes a value larger or less precise.
        origin = xp.minimum(xp.maximum(minimum, 0.0), maximum)
        return Scaling(ones, origin, xp.where(has_values, ones, xp.inf), ones, ones)
    factor = xp.where(xp.isinf(maximum - minimum), 0.5, ones)
    span = xp.where(maximum > minimum, maximum * factor - minimum * factor, xp.inf)
    return Scaling(factor, minimum * factor, span, ones, ones)


@np.errstate(over="ignore", invalid="ignore")
def apply_sparse_scaling(columns: csr_array, scaling: Scaling, scale: ScaleName) -> csr_array:
    """Like `apply_scaling`, apart from a shift of each attribute that keeps 0 at 0 if it is in the fitted range.

    If any value is missing, the result is complex, and its imaginary part is 1 there.
    """
    factor, origin, span, mean, deviation = (field[:, 0] for field in scaling)
    shifts = origin if scale is None else np.where((origin <= 0) & (-origin <= span), 0, origin)
    if shifts.any():
        offsets = csr_array((shifts / factor)[:, None]) @ csr_array(np.ones((1, columns.shape[1])))
        columns = columns - offsets.sorted_indices()
    attribute_ids = np.repeat(np.arange(columns.shape[0]), np.diff(columns.indptr))
    values, is_missing = columns.data * factor[attribute_ids] / span[attribute_ids], np.isnan(columns.data)
    values[is_missing] = (mean + (origin - shifts) / span)[attribute_ids[is_missing]]
    if scale == "standard":
        values /= deviation[attribute_ids]
    values = values + 1j * is_missing if is_missing.any() else values
    return csr_array((values, columns.indices, columns.indptr), columns.shape)


@np.errstate(over="ignore", invalid="ignore")
def apply_scaling(columns: Array, is_missing: Array, scaling: Scaling, scale: ScaleName) -> Array:
    """Scale float64 (attributes, objects) ``columns``, with the mean in place of each missing value."""
    xp = get_namespace(columns)
    values = _shift_and_divide(columns, scaling)
    if xp.any(is_missing):
        values = xp.where(is_missing, scaling.mean, values)
    return (values - scaling.mean) / scaling.deviation if scale == "standard" else values


def _shift_and_divide(columns: Array, scaling: Scaling) -> Array:
    is_halved = get_namespace(columns).any(scaling.factor != 1)
    values = (columns * scaling.factor if is_halved else columns) - scaling.origin
    values /= scaling.span
    return values
