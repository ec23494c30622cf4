"""Selection of a decision list from ranked candidate rules, by local search on errors plus costs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gran_gpu.prediction.rules.samples import TrainingRows
from gran_gpu.utils.arrays import concatenate_ranges

_MAX_SWEEPS = 4
_RELATIVE_TOLERANCE = 1e-10


class ListSelector:
    """A subset of the candidates, in which the first that covers a row decides it.

    The default rule follows the candidates, covers all rows and is always selected. ``gains`` holds the weight
    of errors that adding each candidate would remove, minus its cost. A move updates it from the rows that change
    their rule, so its time does not depend on the other rows.

    A cell is a pair of a row and a candidate that covers it. The cells are sorted by row, and then by candidate.
    """

    def __init__(
        self, rows: TrainingRows, covered_rows: Sequence[np.ndarray], class_ids: np.ndarray, costs: np.ndarray
    ) -> None:
        self.rows, self.covered_rows = rows, [*covered_rows, np.arange(len(rows))]
        self.costs = np.append(costs, 0)
        self.tolerance = _RELATIVE_TOLERANCE * rows.weights.sum()
        row_sizes = np.bincount(np.concat(self.covered_rows))
        self.row_starts = np.cumulative_sum(row_sizes, include_initial=True)
        self.cell_candidates = np.empty(self.row_starts[-1], np.int32)
        self.candidate_cells, next_cells = [], self.row_starts[:-1].astype(np.min_scalar_type(-self.row_starts[-1] - 1))
        for candidate, covered in enumerate(self.covered_rows):
            self.candidate_cells.append(cells := next_cells.take(covered))
            next_cells[covered], self.cell_candidates[cells] = cells + 1, candidate
        predicted, expected = np.append(class_ids, 0).astype(np.int16), rows.class_ids.astype(np.int16)
        self.is_cell_correct = (predicted.take(self.cell_candidates) == expected.repeat(row_sizes)).view(np.int8)

    def select_rules(self, default_class: int) -> tuple[np.ndarray, float]:
        """Return the selected candidates, without the default rule, and their errors plus costs."""
        self.is_selected = np.arange(len(self.costs)) == len(self.costs) - 1
        self.deciding_cells = self.row_starts[1:] - 1
        self.is_cell_correct[self.deciding_cells] = self.rows.class_ids == default_class
        self.gains = self._sum_gains(self.row_starts[:-1], self.deciding_cells, self.rows.weights) - self.costs
        for _ in range(_MAX_SWEEPS):
            while self.gains[best := self._find_best_candidate()] > self.tolerance:
                self._add_rule(best)
            if not sum(self._replace_rule(rule) for rule in np.flatnonzero(self.is_selected)[:-1]):
                break
        error_weight = self.rows.weights[self.is_cell_correct[self.deciding_cells] == 0].sum()
        return np.flatnonzero(self.is_selected)[:-1], error_weight + self.costs[self.is_selected].sum()

    def _find_best_candidate(self) -> int:
        return int((self.gains >= self.gains.max() - self.tolerance).argmax())

    def _add_rule(self, rule: int) -> None:
        rows, cells = self.covered_rows[rule], self.candidate_cells[rule]
        is_reassigned = self.deciding_cells[rows] > cells
        rows, cells, self.is_selected[rule] = rows[is_reassigned], cells[is_reassigned], True
        self.gains -= self._compute_gain_changes(rows, cells, self.deciding_cells[rows])
        self.deciding_cells[rows] = cells

    def _replace_rule(self, rule: int) -> bool:
        """Remove ``rule``, or swap it for the best candidate, if that lowers the objective. Return whether it does."""
        rows, cells, previous_gains = self.covered_rows[rule], self.candidate_cells[rule], self.gains
        is_decided = self.deciding_cells[rows] == cells
        rows, cells, self.is_selected[rule] = rows[is_decided], cells[is_decided], False
        later_cells = concatenate_ranges(cells, self.row_starts[rows + 1] - cells)
        selected_cells = later_cells[self.is_selected.take(self.cell_candidates.take(later_cells))]
        self.deciding_cells[rows] = next_cells = selected_cells[selected_cells.searchsorted(cells)]
        self.gains = previous_gains + self._compute_gain_changes(rows, cells, next_cells)
        best = self._find_best_candidate()
        if self.gains[best] <= self.tolerance:
            return True
        if self.gains[best] > self.gains[rule] + self.tolerance:
            self._add_rule(best)
            return True
        self.is_selected[rule], self.deciding_cells[rows], self.gains = True, cells, previous_gains
        return False

    def _compute_gain_changes(self, rows: np.ndarray, cells: np.ndarray, later_cells: np.ndarray) -> np.ndarray:
        """Return the change in ``gains`` if ``later_cells`` decide ``rows`` instead of ``cells``."""
        weights = self.rows.weights[rows]
        # A candidate before both cells gains where a row becomes an error, and loses where a row ceases to be one.
        new_errors = weights * (self.is_cell_correct[cells] - self.is_cell_correct[later_cells])
        starts = self.row_starts[rows]
        sizes = (cells - starts) * (new_errors != 0)
        candidates = self.cell_candidates.take(concatenate_ranges(starts, sizes))
        earlier_gains = np.bincount(candidates, new_errors.repeat(sizes), len(self.costs))
        return earlier_gains + self._sum_gains(cells, later_cells, weights)

    def _sum_gains(self, starts: np.ndarray, deciding_cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the errors that each candidate would remove, over the cells from ``starts`` to ``deciding_cells``."""
        sizes = deciding_cells - starts
        cells = concatenate_ranges(starts, sizes)
        gains = weights.repeat(sizes)
        gains *= self.is_cell_correct.take(cells) - self.is_cell_correct[deciding_cells].repeat(sizes)
        return np.bincount(self.cell_candidates.take(cells), gains, len(self.costs))
