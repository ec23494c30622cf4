"""Cut points for many numeric columns at a time, and bins of about equal weight.

Cut points are a host matrix with one sorted row per column, padded with infinity. A value that equals a cut point
belongs to the lower bin. Only arrays of size columns × bins leave the device of the columns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gran_gpu.engine.grouping import compute_run_bounds, compute_run_ids, find_run_starts
from gran_gpu.utils.arrays import convert_like, get_namespace, segment_sum, to_host
from gran_gpu.utils.tolerances import TIE_TOLERANCE
from gran_gpu.utils.types import Array

# Up to this many keys per column, a linear search is faster than a binary search.
_MAX_LINEAR_SEARCH_KEYS = 32


class Levels(NamedTuple):
    """The distinct values that have a positive weight, sorted by column and then by value."""

    values: Array
    weights: Array
    column_ids: Array
    offsets: np.ndarray
    """Column ``c`` has the levels ``offsets[c]:offsets[c + 1]``."""


def count_smaller_keys(keys: np.ndarray, columns: Array) -> Array:
    """For each cell of ``columns``, count the smaller values in the same row of ``keys``, whose rows are sorted."""
    xp, (column_count, key_count) = get_namespace(columns), keys.shape
    if key_count <= _MAX_LINEAR_SEARCH_KEYS:
        device_keys, counts = convert_like(keys, columns, columns.dtype), xp.zeros_like(columns, dtype=xp.uint8)
        for key_index in range(key_count):
            counts += xp.astype(columns > device_keys[:, key_index : key_index + 1], xp.uint8)
        return counts
    width = 1 << key_count.bit_length()
    padded_keys = np.pad(keys, [(0, 0), (0, width - key_count)], constant_values=np.inf)
    flat_keys = convert_like(padded_keys.ravel(), columns, columns.dtype)
    row_starts = xp.arange(column_count, device=columns.device)[:, None] * width
    values, indices = xp.reshape(columns, (-1,)), xp.reshape(xp.broadcast_to(row_starts, columns.shape), (-1,))
    step = width
    while step := step // 2:
        indices = indices + step * xp.astype(xp.take(flat_keys, indices + (step - 1)) < values, indices.dtype)
    return xp.reshape(indices, columns.shape) - row_starts


def count_cut_points(cut_points: np.ndarray) -> np.ndarray:
    """Return the number of cut points of each column."""
    return np.count_nonzero(cut_points < np.inf, axis=1)


def assign_bins(cut_points: np.ndarray, columns: Array) -> tuple[Array, np.ndarray]:
    """Return each cell's bin, and each column's number of bins. Missing values have an extra, last bin."""
    xp, bin_counts = get_namespace(columns), count_cut_points(cut_points) + 1
    bin_ids, is_missing = count_smaller_keys(cut_points, columns), xp.isnan(columns)
    if (has_missing := to_host(xp.any(is_missing, axis=1))).any():
        bin_ids = xp.where(is_missing, xp.astype(convert_like(bin_counts[:, None], bin_ids), bin_ids.dtype), bin_ids)
    return bin_ids, bin_counts + has_missing


def compute_midpoints(values: Array, upper_indices: np.ndarray) -> np.ndarray:
    """Compute, on the host, a cut point between ``values[i - 1]`` and ``values[i]`` for each of ``upper_indices``."""
    indices = convert_like(np.concatenate([upper_indices - 1, upper_indices]), values)
    lower, upper = to_host(get_namespace(values).take(values, indices)).reshape(2, -1)
    midpoints = lower / 2 + upper / 2
    # The midpoint of adjacent floats can round to the upper one, which belongs to the upper bin.
    return np.where((lower <= midpoints) & (midpoints < upper), midpoints, lower)


def pad_cut_points(values: np.ndarray, column_ids: np.ndarray, column_count: int) -> np.ndarray:
    """Build the matrix of cut points from ``values`` that are sorted by ``column_ids`` and then by value."""
    cut_points = np.full((column_count, np.bincount(column_ids, minlength=1).max()), np.inf, values.dtype)
    cut_points[column_ids, np.arange(len(values)) - np.searchsorted(column_ids, column_ids)] = values
    return cut_points


def find_levels(columns: Array, weights: Array | None) -> Levels:
    """Find the levels of each row of the (columns, objects) array ``columns``, ignoring missing values."""
    xp, (column_count, object_count) = get_namespace(columns), columns.shape
    is_ignored = xp.isnan(columns) if weights is None else xp.isnan(columns) | (weights == 0)
    values = xp.where(is_ignored, xp.inf, columns)
    if weights is None:
        values = xp.sort(values, axis=1, stable=False)
    else:
        order = xp.argsort(values, axis=1, stable=False)
        values, weights = xp.take_along_axis(values, order, axis=1), xp.take(weights, xp.reshape(order, (-1,)))
    is_start = xp.concat([xp.ones_like(is_ignored[:, :1]), values[:, 1:] != values[:, :-1]], axis=1)
    is_start = xp.reshape(is_start, (-1,))
    bounds = compute_run_bounds(is_start)
    starts = bounds[:-1]
    if weights is None:
        level_weights = xp.astype(bounds[1:] - starts, xp.float64)
    else:
        level_weights = segment_sum(weights, compute_run_ids(is_start), starts.shape[0])
    values = xp.take(xp.reshape(values, (-1,)), starts)
    if not xp.all(is_present := values < xp.inf):
        values, level_weights, starts = values[is_present], level_weights[is_present], starts[is_present]
    column_ids = starts // object_count
    if weights is not None:
        # All columns share one cumulative sum. Normalize each column's weights by a power of two, so that small
        # weights are not lost to rounding.
        _, exponents = np.frexp(to_host(segment_sum(level_weights, column_ids, column_count)))
        level_weights = level_weights / xp.take(convert_like(np.ldexp(1.0, exponents), values), column_ids)
    offsets = xp.searchsorted(column_ids, xp.arange(column_count + 1, device=columns.device))
    return Levels(values, level_weights, column_ids, to_host(offsets))


def find_equal_weight_cut_points(levels: Levels, bin_count: int) -> np.ndarray:
    """Cut each column into ``bin_count`` bins of about equal weight.

    A heavy level, with more than 1 / ``bin_count`` of its column's weight, has its own bin. The segments between heavy
    levels divide the other bins in proportion to their weights, and have at least one each.
    """
    xp, offsets = get_namespace(levels.values), levels.offsets
    level_counts = np.diff(offsets)
    if not offsets[-1]:
        return np.empty((len(level_counts), 0))
    cumulative_weights = xp.cumulative_sum(levels.weights, include_initial=True)

    def get_cumulative_weights(indices: np.ndarray) -> np.ndarray:
        return to_host(xp.take(cumulative_weights, convert_like(indices, cumulative_weights)))

    thresholds = np.diff(get_cumulative_weights(offsets)) / bin_count * (1 + TIE_TOLERANCE)
    is_heavy = levels.weights > xp.take(convert_like(thresholds, levels.weights), levels.column_ids)
    heavy_indices = to_host(xp.nonzero(is_heavy)[0])
    segment_bounds = _merge_indices(offsets, heavy_indices, heavy_indices + 1)
    bound_weights = get_cumulative_weights(segment_bounds)
    segment_weights = np.where(np.isin(segment_bounds[:-1], heavy_indices), 0, np.diff(bound_weights))
    bins_per_segment = _apportion_bins(
        segment_weights,
        first_segments=np.searchsorted(segment_bounds, offsets[:-1][level_counts > 0]),
        bin_counts=np.minimum(bin_count, level_counts[level_counts > 0]),
    )

    # Cut each segment at the level bounds that are nearest to its quantiles.
    segment_ids = np.repeat(np.arange(len(bins_per_segment)), bins_per_segment - 1)
    cut_numbers = np.arange(len(segment_ids)) - np.searchsorted(segment_ids, segment_ids) + 1
    fractions = cut_numbers / bins_per_segment[segment_ids] - TIE_TOLERANCE
    quantiles = bound_weights[segment_ids] + segment_weights[segment_ids] * fractions
    upper_indices = to_host(xp.searchsorted(cumulative_weights, convert_like(quantiles, cumulative_weights)))
    is_lower_nearer = (
        quantiles - get_cumulative_weights(upper_indices - 1) < get_cumulative_weights(upper_indices) - quantiles
    )
    bin_bounds = _merge_indices(segment_bounds, upper_indices - is_lower_nearer)
    bin_starts = np.delete(bin_bounds, np.searchsorted(bin_bounds, offsets))
    column_ids = np.searchsorted(offsets, bin_starts, side="right") - 1
    return pad_cut_points(compute_midpoints(levels.values, bin_starts), column_ids, len(level_counts))


def _merge_indices(*arrays: np.ndarray) -> np.ndarray:
    """Return the sorted union. On sorted inputs, a merge is several times faster than the hashing of `np.unique`."""
    indices = np.sort(np.concatenate(arrays), stable=True)
    return indices[find_run_starts(indices)]


def _apportion_bins(segment_weights: np.ndarray, first_segments: np.ndarray, bin_counts: np.ndarray) -> np.ndarray:
    """Give each segment one bin, and each further bin of a column to its segment with the most weight per bin."""
    segment_counts = np.diff(first_segments, append=len(segment_weights))
    bins_per_segment, extra_counts = np.ones(len(segment_weights), np.int64), bin_counts - segment_counts
    for iteration in range(extra_counts.max()):
        weights_per_bin = segment_weights / bins_per_segment
        thresholds = np.maximum.reduceat(weights_per_bin, first_segments) * (1 - TIE_TOLERANCE)
        heaviest = np.flatnonzero(weights_per_bin >= np.repeat(thresholds, segment_counts))
        bins_per_segment[heaviest[np.searchsorted(heaviest, first_segments[extra_counts > iteration])]] += 1
    return bins_per_segment
