"""Cut points that separate classes, for many columns at a time. `binning` describes their format.

Both methods sort each column once. Moving one object across a cut changes the cut's score by an amount that depends
only on the weights before and after it in its class, so one cumulative sum scores all cuts, for any number of classes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.grouping import (
    CategoricalCodes,
    Granules,
    build_contingency_table,
    build_mask,
    compute_run_bounds,
    compute_run_ids,
    find_first_members,
    find_run_starts,
    intersect_granules,
    refine_granules,
)
from gran_gpu.engine.threads import map_parallel
from gran_gpu.preprocessing.binning import compute_midpoints, pad_cut_points
from gran_gpu.utils.arrays import get_namespace, invert_permutation, segment_min, segment_sum, to_host
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE, TIE_TOLERANCE
from gran_gpu.utils.types import Array


class _SortedCells(NamedTuple):
    """The cells that are not missing, sorted by column and then by value."""

    values: Array
    row_indices: Array
    column_ids: Array
    is_candidate: Array
    """Whether there is a candidate cut just before the cell."""


class _RunningWeights(NamedTuple):
    """For each element of a sequence, the other elements that have the same key."""

    before: Array
    """The weight of the earlier ones."""
    after: Array
    """The weight of the later ones."""
    is_first: Array
    is_last: Array


def _sort_cells(columns: Array, class_ids: Array) -> _SortedCells:
    """Sort the cells. A cut between adjacent distinct values is a candidate unless their objects all have one class."""
    xp, object_count = get_namespace(columns), columns.shape[1]
    values = xp.where(xp.isnan(columns), xp.inf, columns)
    order = xp.argsort(values, axis=1, stable=False)
    values = xp.reshape(xp.take_along_axis(values, order, axis=1), (-1,))
    indices = xp.nonzero(values < xp.inf)[0]
    values, row_indices = xp.take(values, indices), xp.take(xp.reshape(order, (-1,)), indices)
    column_ids = indices // object_count
    is_level_start = find_run_starts(column_ids, values)
    level_ids, level_bounds = compute_run_ids(is_level_start), compute_run_bounds(is_level_start)
    class_run_ids = compute_run_ids(find_run_starts(xp.take(class_ids, row_indices)))
    first_runs = xp.take(class_run_ids, xp.take(level_bounds, xp.clip(level_ids - 1, min=0)))
    last_runs = xp.take(class_run_ids, xp.take(level_bounds, level_ids + 1) - 1)
    is_candidate = is_level_start & ~find_run_starts(column_ids) & (first_runs != last_runs)
    return _SortedCells(values, row_indices, column_ids, is_candidate)


def _compute_running_weights(keys: Array, weights: Array) -> _RunningWeights:
    xp = get_namespace(keys)
    order = xp.argsort(keys, stable=True)
    is_start, ranks = find_run_starts(xp.take(keys, order)), invert_permutation(order)
    run_ids, bounds = xp.take(compute_run_ids(is_start), ranks), compute_run_bounds(is_start)
    starts, stops = xp.take(bounds, run_ids), xp.take(bounds, run_ids + 1)
    cumulative_weights = xp.cumulative_sum(xp.take(weights, order), include_initial=True)
    return _RunningWeights(
        before=xp.take(cumulative_weights, ranks) - xp.take(cumulative_weights, starts),
        after=xp.take(cumulative_weights, stops) - xp.take(cumulative_weights, ranks + 1),
        is_first=ranks == starts,
        is_last=ranks + 1 == stops,
    )


def _compute_xlogx(weights: Array) -> Array:
    xp = get_namespace(weights)
    return weights * xp.log2(xp.where(weights > 0, weights, 1.0))


def find_mdlp_cut_points(columns: Array, classes: Granules, weights: Array | None) -> np.ndarray:
    """Split each column recursively by least class entropy, while Fayyad and Irani's MDL criterion accepts the split.

    ``weights`` are positive counts. If their mean is below 1, they are scaled to a mean of 1.
    """
    xp, (column_count, object_count) = get_namespace(columns), columns.shape
    if weights is None:
        weights = xp.ones(object_count, dtype=xp.float64, device=columns.device)
    weights = weights / min(1.0, float(xp.mean(weights)))
    cells = _sort_cells(columns, classes.ids)
    cell_indices, class_ids, weights = _merge_equal_cells(cells, classes, weights)
    is_start, accepted_indices = find_run_starts(xp.take(cells.column_ids, cell_indices)), [np.empty(0, np.int64)]
    while cell_indices.shape[0]:  # each iteration tries to split every remaining interval of every column
        is_candidate = xp.take(cells.is_candidate, cell_indices) & ~is_start
        split_indices, is_accepted = _split_intervals(
            is_start, is_candidate, Granules(class_ids, classes.size), weights
        )
        accepted_indices.append(to_host(xp.take(cell_indices, split_indices[is_accepted])))
        (kept,) = xp.nonzero(xp.take(is_accepted, compute_run_ids(is_start)))
        is_start = is_start | build_mask(split_indices, is_start.shape[0])
        cell_indices, class_ids, weights, is_start = (
            xp.take(array, kept) for array in (cell_indices, class_ids, weights, is_start)
        )
    return _build_cut_points(cells, np.concatenate(accepted_indices), column_count)


def _merge_equal_cells(cells: _SortedCells, classes: Granules, weights: Array) -> tuple[Array, Array, Array]:
    """Return a cell index, the class and the total weight of each group of cells with one column, value and class.

    The first group of each value has the index of that value's first cell, and the others that of its second cell,
    which is no candidate for a cut. If few values repeat, no cells are merged.
    """
    xp, cell_count = get_namespace(weights), cells.values.shape[0]
    class_ids, weights = xp.take(classes.ids, cells.row_indices), xp.take(weights, cells.row_indices)
    (level_starts,) = xp.nonzero(is_level_start := find_run_starts(cells.column_ids, cells.values))
    if 2 * (level_starts.shape[0] - 1) > cell_count or not cell_count:
        return xp.arange(cell_count, device=weights.device), class_ids, weights
    levels = Granules(compute_run_ids(is_level_start), level_starts.shape[0])
    level_ids, class_ids, weights = build_contingency_table(levels, Granules(class_ids, classes.size), weights)
    return xp.take(level_starts, level_ids) + xp.astype(~find_run_starts(level_ids), xp.int64), class_ids, weights


def _split_intervals(is_start: Array, is_candidate: Array, classes: Granules, weights: Array) -> tuple[Array, Array]:
    """Return, for each interval, the first cell above its best cut, and whether the MDL criterion accepts that cut.

    The arguments have one element per cell, and ``is_start`` marks the first cell of each interval.
    """
    xp, cell_count = get_namespace(weights), weights.shape[0]
    interval_ids, bounds = compute_run_ids(is_start), compute_run_bounds(is_start)
    interval_count, interval_starts = bounds.shape[0] - 1, xp.take(bounds, interval_ids)

    def sum_preceding(terms: Array) -> Array:
        sums = xp.cumulative_sum(terms, include_initial=True)
        return sums[:-1] - xp.take(sums, interval_starts)

    # Summed over a prefix (left) or a suffix (right), these terms give the sum of xlogx over its class weights.
    in_class = _compute_running_weights(interval_ids * classes.size + classes.ids, weights)
    left_terms = _compute_xlogx(in_class.before + weights) - _compute_xlogx(in_class.before)
    right_terms = _compute_xlogx(in_class.after + weights) - _compute_xlogx(in_class.after)
    totals, left_weights = segment_sum(weights, interval_ids, interval_count), sum_preceding(weights)
    right_weights = xp.take(totals, interval_ids) - left_weights
    # The weighted entropy of the two sides, up to a constant per interval.
    costs = _compute_xlogx(left_weights) + _compute_xlogx(right_weights) - sum_preceding(left_terms - right_terms)
    costs = xp.where(is_candidate, costs, xp.inf)
    min_costs = segment_min(costs, interval_ids, interval_count, math.inf)
    is_tied = costs <= xp.take(min_costs + TIE_TOLERANCE * (totals + xp.abs(_compute_xlogx(totals))), interval_ids)
    indices = xp.arange(cell_count, device=weights.device)
    split_indices = segment_min(xp.where(is_tied, indices, cell_count), interval_ids, interval_count, cell_count)

    def summarize(is_member: Array, terms: Array, is_new_class: Array) -> tuple[Array, Array]:
        """Return the class count and the entropy of the members of each interval."""
        total, term_sum, class_count = (
            segment_sum(xp.where(is_member, values, 0.0), interval_ids, interval_count)
            for values in (weights, terms, xp.astype(is_new_class, xp.float64))
        )
        return class_count, (_compute_xlogx(total) - term_sum) / xp.where(total > 0, total, 1.0)

    is_left = indices < xp.take(split_indices, interval_ids)
    class_counts, entropies = summarize(xp.ones_like(is_left), left_terms, in_class.is_first)
    left_counts, left_entropies = summarize(is_left, left_terms, in_class.is_first)
    right_counts, right_entropies = summarize(~is_left, right_terms, in_class.is_last)
    description_lengths = (
        xp.log2(xp.clip(totals - 1, min=1.0))
        + (class_counts * math.log2(3) + xp.log2(1 - 2 * 3.0**-class_counts))  # log2(3^k - 2), without overflow
        - class_counts * entropies
        + left_counts * left_entropies
        + right_counts * right_entropies
    )
    return split_indices, _compute_xlogx(totals) - min_costs > description_lengths


def _build_cut_points(cells: _SortedCells, upper_indices: np.ndarray, column_count: int) -> np.ndarray:
    """Build the matrix of the cut points that lie just below the cells at ``upper_indices``."""
    xp, upper_indices = get_namespace(cells.values), np.sort(upper_indices)
    column_ids = to_host(xp.take(cells.column_ids, xp.asarray(upper_indices, device=cells.values.device)))
    return pad_cut_points(compute_midpoints(cells.values, upper_indices), column_ids, column_count)


class _Partition(NamedTuple):
    """The objects, partitioned by the cuts that are already selected."""

    granules: Granules
    granule_classes: Granules
    """The granules, split further by class."""
    is_impure: Array
    """Whether each object's granule contains several classes."""
    weights: Array


@dataclass
class _ChunkSearch:
    """The state of the discernibility method in one chunk of columns."""

    column_count: int
    cells: _SortedCells
    interval_ids: Array
    """For each cell, its interval between adjacent candidate cuts."""
    active_indices: Array
    """The cells of the objects in impure granules."""
    selected_indices: list[int]
    """The first cell above each selected cut."""

    def find_best_cut(self, partition: _Partition) -> tuple[float, int]:
        """Return the highest weight of pairs that a cut separates, and the last active cell below that cut."""
        xp, weights = get_namespace(partition.weights), partition.weights
        is_active = xp.take(partition.is_impure, xp.take(self.cells.row_indices, self.active_indices))
        self.active_indices = self.active_indices[is_active]
        if self.active_indices.shape[0] < 2:
            return -math.inf, 0
        row_indices, column_ids, interval_ids = (
            xp.take(values, self.active_indices)
            for values in (self.cells.row_indices, self.cells.column_ids, self.interval_ids)
        )
        weights = xp.take(weights, row_indices)
        in_granule, in_class = (
            _compute_running_weights(column_ids * groups.size + xp.take(groups.ids, row_indices), weights)
            for groups in (partition.granules, partition.granule_classes)
        )
        # An object that moves below the cut is separated from later objects of other classes, and joins earlier ones.
        changes = weights * ((in_granule.after - in_class.after) - (in_granule.before - in_class.before))
        # A cut separates a pair if and only if it splits an impure granule, which integers decide without rounding.
        split_counts = xp.cumulative_sum(
            xp.astype(in_granule.is_first, xp.int64) - xp.astype(in_granule.is_last, xp.int64)
        )
        is_useful = (split_counts[:-1] > 0) & (interval_ids[1:] != interval_ids[:-1])
        gains = xp.where(is_useful, xp.cumulative_sum(changes[:-1]), -xp.inf)
        return float(xp.max(gains)), int(self.active_indices[_find_first_maximum(gains)])

    def select_cut(self, lower_index: int, object_count: int) -> Granules:
        """Select the first candidate cut above the cell ``lower_index``, and partition the objects by it."""
        xp, cells = get_namespace(self.interval_ids), self.cells
        upper_index = int(xp.count_nonzero(self.interval_ids <= self.interval_ids[lower_index]))
        column_stop = int(xp.count_nonzero(cells.column_ids <= cells.column_ids[lower_index]))
        self.selected_indices.append(upper_index)
        return Granules(xp.astype(build_mask(cells.row_indices[upper_index:column_stop], object_count), xp.int64), 2)


def _find_first_maximum(gains: Array) -> int:
    xp = get_namespace(gains)
    max_gain = float(xp.max(gains))
    return int(xp.argmax(xp.astype(gains >= max_gain - FLOAT64_TOLERANCE * abs(max_gain), xp.int8)))


def find_discernibility_cut_points(
    column_chunks: Iterable[Array], classes: Granules, weights: Array | None
) -> list[np.ndarray]:
    """Add the cut that separates the most indiscernible pairs of different classes, until no cut separates any.

    This is Nguyen and Skowron's method. It treats the columns of all chunks together, and returns the cut points of
    each chunk. ``weights`` are positive, and a pair's weight is the product of those of its objects.
    """
    xp, object_count, device = get_namespace(classes.ids), classes.ids.shape[0], classes.ids.device
    if weights is None:
        weights = xp.ones(object_count, dtype=xp.float64, device=device)
    weights = weights / 2.0 ** math.frexp(float(xp.max(weights)))[1]  # exact, and keeps the products finite
    granules, searches = Granules(xp.zeros_like(classes.ids), 1), []
    for columns in column_chunks:
        # Missing values have their own bin, whichever cuts are selected.
        missing_codes = CategoricalCodes(xp.astype(xp.isnan(columns), xp.uint8), np.full(columns.shape[0], 2))
        granules, cells = refine_granules(missing_codes, None, granules), _sort_cells(columns, classes.ids)
        interval_ids = compute_run_ids(cells.is_candidate | find_run_starts(cells.column_ids))
        active_indices = xp.arange(interval_ids.shape[0], device=device)
        searches.append(_ChunkSearch(columns.shape[0], cells, interval_ids, active_indices, []))
    while searches:
        granule_classes = intersect_granules(granules, classes)
        class_counts = segment_sum(None, xp.take(granules.ids, find_first_members(granule_classes)), granules.size)
        partition = _Partition(granules, granule_classes, xp.take(class_counts > 1, granules.ids), weights)
        find_best_cut = partial(_ChunkSearch.find_best_cut, partition=partition)
        gains, lower_indices = zip(*map_parallel(find_best_cut, searches, weights, "Scoring cuts"), strict=True)
        if max(gains) == -math.inf:
            break
        best = _find_first_maximum(np.array(gains))
        granules = intersect_granules(granules, searches[best].select_cut(lower_indices[best], object_count))
    return [
        _build_cut_points(search.cells, np.array(search.selected_indices, np.int64), search.column_count)
        for search in searches
    ]
