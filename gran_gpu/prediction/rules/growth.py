"""Growth of one rule: each step selects a predicate from histograms of the rows that the rule still covers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gran_gpu.prediction.rules.predicates import Operator, Predicate

# With more bins than this per cell, sorting the cells is faster than a histogram of all bins.
_MAX_BINS_PER_CELL = 16
_GAIN_TOLERANCE = 1e-10
_SUBTRACTION_TOLERANCE = 1e-13
_TINY = np.finfo(np.float64).tiny


class GrowthStep(NamedTuple):
    """A predicate, its information gain in nats times the rows' weight, and the rows that remain covered."""

    predicate: Predicate
    gain: float
    members: np.ndarray
    outsiders: np.ndarray


@dataclass
class _CoveredRows:
    """The members or the outsiders that a rule covers, and their weight in each bin if that is known."""

    rows: np.ndarray
    histogram: np.ndarray | None = None


class RuleGrower:
    """The binned columns of a set of rows. Each column has consecutive bins, of which the last is for missing values.

    ``weights`` is None if all are 1. A numeric column has at most ``max_bins`` other bins, which are quantiles of
    ``quantile_weights``. Without ``max_bins``, each distinct value has a bin.
    """

    def __init__(
        self,
        columns: np.ndarray,
        is_numeric: np.ndarray,
        weights: np.ndarray | None = None,
        max_bins: int | None = None,
        quantile_weights: np.ndarray | None = None,
    ) -> None:
        self.columns, self.weights, self._initial_outsiders = columns, weights, _CoveredRows(np.empty(0, np.intp))
        # Subtracting one histogram from another leaves rounding errors in the bins that become empty.
        self._max_rounding_error = 0 if weights is None else _SUBTRACTION_TOLERANCE * weights.sum()
        order = np.argsort(columns, axis=1, stable=max_bins is not None)
        values = np.take_along_axis(columns, order, axis=1)
        is_missing = np.isnan(values)
        ends_bin = np.ones(values.shape, bool)
        ends_bin[:, :-1] = (values[:, 1:] != values[:, :-1]) & ~is_missing[:, :-1]
        if max_bins is not None and quantile_weights is not None:
            thinned = np.flatnonzero(is_numeric & (ends_bin.sum(axis=1) > max_bins))
            sorted_weights = quantile_weights[order[thinned]] * ~is_missing[thinned]
            ends_bin[thinned] = _thin_bins(ends_bin[thinned], sorted_weights, max_bins)
            ends_bin[:, :-1] |= is_missing[:, 1:] & ~is_missing[:, :-1]
        self.bins = np.empty(columns.shape[::-1], np.intp)
        """The bin of each cell, with shape (rows, columns)."""
        np.put_along_axis(self.bins.T, order, ends_bin.cumsum().reshape(values.shape) - ends_bin, axis=1)
        self.bin_values, self.bin_columns = values[ends_bin], ends_bin.nonzero()[0]
        self.is_missing_bin = is_missing[ends_bin]
        self.is_ordered_bin = is_numeric[self.bin_columns] & ~self.is_missing_bin

    def get_thresholds(self, column: int) -> np.ndarray:
        """Return the largest value of each bin of a numeric column."""
        return self.bin_values[(self.bin_columns == column) & self.is_ordered_bin]

    def sum_weights(self, rows: np.ndarray) -> float:
        """Return the total weight of ``rows``."""
        return len(rows) if self.weights is None else self.weights[rows].sum()

    def grow_rule(
        self, members: np.ndarray, outsiders: np.ndarray, max_rows: int | None = None
    ) -> Iterator[GrowthStep]:
        """Yield predicates that each keep some of ``members``, until they exclude all discernible ``outsiders``.

        Each predicate is chosen on at most ``max_rows`` evenly spaced rows of each side, and applied to all.
        """
        sides = [_CoveredRows(members), self._initial_outsiders]
        if outsiders is not self._initial_outsiders.rows:  # the rules of one class start from the same outsiders
            sides[1] = self._initial_outsiders = _CoveredRows(outsiders)
        while len(outsiders):
            row_count = len(members) + len(outsiders)
            samples = (
                [_CoveredRows(side.rows[:: 1 + len(side.rows) // max_rows]) for side in sides] if max_rows else sides
            )
            if (best := self._find_best_predicate(*samples)) is None:
                return
            sides = [self._restrict_rows(side, best[0]) for side in sides]
            members, outsiders = (side.rows for side in sides)
            if not len(members) or len(members) + len(outsiders) == row_count:
                return  # the histograms lost a small weight to rounding
            yield GrowthStep(*best, members, outsiders)

    def _restrict_rows(self, side: _CoveredRows, predicate: Predicate) -> _CoveredRows:
        is_kept = predicate.evaluate(self.columns[predicate.column].take(side.rows))
        kept = _CoveredRows(side.rows.compress(is_kept))
        if side.histogram is not None and 2 * len(kept.rows) > len(side.rows):
            removed = side.rows.compress(~is_kept)
            kept.histogram = side.histogram - self._count_bins(removed)
        return kept

    def _count_bins(self, rows: np.ndarray) -> np.ndarray:
        weights = None if self.weights is None else self.weights.take(rows).repeat(self.bins.shape[1])
        return np.bincount(self.bins.take(rows, axis=0).ravel(), weights, len(self.bin_values))

    def _get_histogram(self, side: _CoveredRows) -> np.ndarray:
        if side.histogram is None:
            side.histogram = self._count_bins(side.rows)
        return side.histogram

    def _build_histograms(self, members: _CoveredRows, outsiders: _CoveredRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the occupied bins, and the (2, bins) weights of the members and of all rows in them."""
        bin_count, column_count = len(self.bin_values), self.bins.shape[1]
        if bin_count > _MAX_BINS_PER_CELL * column_count * (len(members.rows) + len(outsiders.rows)):
            rows = np.concat([members.rows, outsiders.rows])
            bin_ids, cells = np.unique(self.bins.take(rows, axis=0).ravel(), return_inverse=True)
            weights = np.ones(len(cells)) if self.weights is None else self.weights[rows].repeat(column_count)
            cell_ranges = slice(len(members.rows) * column_count), slice(None)
            return bin_ids, np.array(
                [np.bincount(cells[cell_range], weights[cell_range], len(bin_ids)) for cell_range in cell_ranges]
            )
        member_histogram = self._get_histogram(members)
        totals = member_histogram + self._get_histogram(outsiders)
        bin_ids = (totals > self._max_rounding_error).nonzero()[0]
        return bin_ids, np.array([member_histogram.take(bin_ids), totals.take(bin_ids)], np.float64)

    def _find_best_predicate(self, members: _CoveredRows, outsiders: _CoveredRows) -> tuple[Predicate, float] | None:
        """Return the predicate of least two-sided entropy among those that do not lower the members' share."""
        bin_ids, histograms = self._build_histograms(members, outsiders)
        member_weight = self.sum_weights(members.rows)
        total_weight = member_weight + self.sum_weights(outsiders.rows)
        totals = np.array([[member_weight], [total_weight]], np.float64)
        columns, is_missing = self.bin_columns[bin_ids], self.is_missing_bin[bin_ids]
        # Each bin gives two predicates: "<=" and ">", "==" and "!=", or "is missing" and "is not missing".
        # The bins of each column sum to `totals`, so one cumulative sum serves all columns.
        is_ordered = self.is_ordered_bin[bin_ids]
        first = np.where(is_ordered, histograms.cumsum(axis=1) - totals * columns, histograms)
        second = totals - first
        if is_missing.any():
            missing_weights = np.zeros((2, self.bins.shape[1]))
            missing_weights[:, columns[is_missing]] = histograms[:, is_missing]
            second -= missing_weights.take(columns, axis=1) * ~is_missing
        covered_members, covered = np.concat([first, second], axis=1)
        tolerance = _GAIN_TOLERANCE * total_weight
        is_valid = (covered > tolerance) & (covered < total_weight - tolerance)
        is_valid &= covered_members >= covered * (member_weight / total_weight * (1 - _GAIN_TOLERANCE))
        # A threshold next to a covered bin of outsiders alone would gain from moving past it.
        has_members = histograms[0] > self._max_rounding_error
        is_valid[: len(bin_ids)] &= has_members
        is_valid[len(bin_ids) : -1] &= has_members[1:] | ~is_ordered[:-1]
        if not len(candidates := is_valid.nonzero()[0]):
            return None
        covered_members, covered = covered_members[candidates], covered[candidates]
        entropies = _compute_entropy(covered_members, covered)
        entropies += _compute_entropy(member_weight - covered_members, total_weight - covered)
        best = int((entropies <= entropies.min() + tolerance).argmax())
        is_second, index = divmod(int(candidates[best]), len(bin_ids))
        gain = float(_compute_entropy(*totals)[0] - entropies[best])
        return self._build_predicate(bin_ids[index : index + 2].tolist(), bool(is_second)), gain

    def _build_predicate(self, bin_ids: list[int], is_second: bool) -> Predicate:
        """Build one of the two predicates of ``bin_ids[0]``. ``bin_ids[-1]`` is the next occupied bin."""
        bin_id, next_id = bin_ids[0], bin_ids[-1]
        column = int(self.bin_columns[bin_id])
        if self.is_missing_bin[bin_id]:
            return Predicate(column, "is not missing" if is_second else "is missing")
        operator: Operator = "!=" if is_second else "=="
        if self.is_ordered_bin[bin_id]:
            if self.is_missing_bin[next_id]:
                return Predicate(column, "is not missing")
            operator, bin_id = ">" if is_second else "<=", (bin_id + next_id - 1) // 2  # the middle of the empty bins
        return Predicate(column, operator, float(self.bin_values[bin_id]))


def _thin_bins(ends_bin: np.ndarray, weights: np.ndarray, max_bins: int) -> np.ndarray:
    """Keep the first bin end at or after each quantile. Both arrays have shape (columns, sorted rows)."""
    cumulative = weights.cumsum(axis=1)
    quantiles = np.floor(cumulative / cumulative[:, -1:] * max_bins + _GAIN_TOLERANCE) * ends_bin
    is_kept = np.diff(np.maximum.accumulate(quantiles, axis=1), axis=1, prepend=0) > 0
    is_kept[:, -1] = True
    return is_kept


def _compute_entropy(member_weights: np.ndarray, total_weights: np.ndarray) -> np.ndarray:
    """Return the binary entropy of each set of rows, times its weight."""
    terms = np.concat([total_weights, member_weights, total_weights - member_weights]).reshape(3, -1)
    np.maximum(terms, _TINY, out=terms)
    terms *= np.log(terms)
    return terms[0] - terms[1] - terms[2]
