"""The searches along a ranking whose prefixes have held-out errors."""

from __future__ import annotations

from typing import override

import numpy as np

from gran_gpu.criteria.objective import Subset, remove_attribute
from gran_gpu.criteria.relevance.objective import RelevanceObjective
from gran_gpu.reduction.search import ErrorCurve, PredictiveSearch, SearchName, StopReason

# The decrease in squared error, in units of the error per row, that a noise attribute rarely exceeds.
_CHANCE_GAIN = 4.0
_PRUNING_MARGIN = 0.01


class RankedSearch(PredictiveSearch):
    """Selects a prefix of the ranking. ``tol`` is measured from the score of the size that the objective chooses."""

    objective: RelevanceObjective
    _is_scan = False

    @override
    def run(self, search: SearchName, prune: bool) -> tuple[Subset, str]:
        objective, required_count = self.objective, len(self.required)
        best_size = objective.choose_size() if objective.is_significant else required_count
        limit = self._score_size(best_size) + self.tol * max(0.0, 1 - self._score_size(best_size))
        smaller_sizes = range(required_count, best_size) if self.tol else ()
        size = next((size for size in smaller_sizes if self._score_size(size) <= limit), best_size)
        if search == "forward" and required_count < self.max_count < size:
            objective.elimination.select_forward(self.max_count)
        subset = tuple(objective.get_ranking()[: min(max(size, self.min_count), self.max_count)])
        if search == "scan" and objective.is_significant and self.min_count <= size <= self.max_count:
            self._is_scan = True
            return self._scan_ranked(), StopReason.MINIMAL
        if size > self.max_count:
            return subset, StopReason.SIZE_LIMIT.build_message("max_attributes", self.max_count)
        if size < self.min_count:
            return subset, StopReason.SIZE_LIMIT.build_message("min_attributes", self.min_count)
        if not best_size:
            return subset, StopReason.NOT_SIGNIFICANT
        if search == "forward" and prune:
            subset = self.prune(subset)
        if size < best_size:
            return subset, StopReason.NEAR_BEST_SCORE.build_message("tol", self.tol)
        return subset, StopReason.ALL_NEEDED if len(subset) == len(self.all_attributes) else StopReason.HELD_OUT_ERROR

    @override
    def prune(self, subset: Subset) -> Subset:
        """Remove the last attributes while that clearly lowers the error. Elimination left no earlier one redundant."""
        while len(subset) > max(1, self.min_count):
            if self.score_subset(subset[:-1]) >= (1 - _PRUNING_MARGIN) * self.score_subset(subset):
                break
            subset = subset[:-1]
        return subset

    def _scan_ranked(self) -> Subset:
        """Visit the modeled attributes in input order, and remove each whose gain is below the price."""
        subset = tuple(self.objective.elimination.final_path.ranking)
        price, best_score, modeled = self.objective.get_price(), self.score_subset(subset), set(subset)
        for attribute in self._get_optional(self.all_attributes):
            if attribute in modeled and len(subset) > max(1, self.min_count):
                score = self.score_subset(smaller := remove_attribute(subset, attribute))
                error = self.score_subset(subset) ** 2
                is_cheaper = score**2 <= error + price + _CHANCE_GAIN * error / self.objective.sample.group_count
                if is_cheaper or score <= best_score + self.tol * (1 - best_score):
                    subset, best_score = smaller, min(best_score, score)
        return subset[: self.max_count]

    def _score_size(self, size: int) -> float:
        return float(np.sqrt(self.objective.elimination.compute_error(size)))

    @override
    def score_prefixes(self, subset: Subset) -> np.ndarray:
        if self._is_scan:  # its subset is no prefix of the folds' rankings
            return super().score_prefixes(subset)
        return np.array([self._score_size(size + 1) for size in range(len(subset))])

    @override
    def score_all_attributes(self) -> float | None:
        if self.objective.is_screened:
            return None
        if self._is_scan:
            return self.score_subset(tuple(self.objective.elimination.final_path.ranking))
        return self._score_size(len(self.all_attributes))

    @override
    def build_curve(self) -> ErrorCurve:
        elimination = self.objective.elimination
        sizes = elimination.sizes
        errors = np.array([*map(self._score_size, sizes)])
        return ErrorCurve(np.array(sizes), errors, [*map(elimination.compute_standard_error, sizes)] / (2 * errors))
