"""The greedy searches for an objective that noise can worsen, so that the full set's score is no reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import override

from gran_gpu.criteria.interactions import INTERACTION_SIZES
from gran_gpu.criteria.objective import PenalizedObjective, Subset, remove_attribute
from gran_gpu.progress import track_progress
from gran_gpu.reduction.search import PROGRESS_LABEL, PredictiveSearch, SearchName, StopReason

_LOOKAHEAD_STEPS = 3
_MAX_BACKWARD_FALLBACK_ATTRIBUTES = 20
_MAX_FULL_SCORE_ATTRIBUTES = 1000


class PenalizedSearch(PredictiveSearch):
    """Minimizes the score plus the price of the attributes. ``tol`` is measured from the best score found."""

    objective: PenalizedObjective
    _best_score = 1.0

    @override
    def _search_forward(self) -> Subset:
        best = self.required
        with track_progress(PROGRESS_LABEL, min(self.max_count, len(self.all_attributes))) as advance:
            while True:
                subset = best
                while len(subset) < min(self.max_count, len(best) + _LOOKAHEAD_STEPS):
                    if not self._can_improve(best, len(subset) + 1):
                        break
                    if not (extension := self.objective.propose_attribute(subset)):
                        break
                    subset = (*subset, *extension)
                    if self._compute_cost(subset) < self._compute_cost(best):
                        advance(len(subset) - len(best))
                        best = subset
                if (larger := self._add_interaction(best)) is None:
                    break
                advance(len(larger) - len(best))
                best = larger
        best = best or self._find_high_order_interaction()
        self._best_score = self.score_subset(best)
        best = next(
            filter(self._is_within_tolerance, (best[:size] for size in range(len(self.required), len(best) + 1)))
        )
        while len(best) < self.min_count:
            best = (*best, *self.objective.propose_attribute(best, force=True))
        return best

    def _add_interaction(self, subset: Subset) -> Subset | None:
        """Extend ``subset`` by a pair or triple whose members are uninformative alone, as in an XOR."""
        for size in INTERACTION_SIZES:
            if len(subset) + size <= self.max_count and self._can_improve(subset, len(subset) + size):
                larger = (*subset, *self.objective.propose_interaction(subset, size))
                if self._compute_cost(larger) < self._compute_cost(subset):
                    return larger
        return None

    def _find_high_order_interaction(self) -> Subset:
        """On a narrow table, an interaction of more than three attributes is detectable in the full set."""
        is_narrow = 0 < len(self.all_attributes) <= _MAX_BACKWARD_FALLBACK_ATTRIBUTES
        if is_narrow and self.objective.is_significant(self.all_attributes):
            subset = self._search_backward()
            return subset if len(subset) <= self.max_count else ()
        return ()

    @override
    def _search_backward(self) -> Subset:
        subset = self._remove_copies(self.all_attributes)
        with track_progress(PROGRESS_LABEL, len(subset)) as advance:
            while len(subset) > self.min_count and self._can_replace(smaller := self._remove_weakest(subset), subset):
                subset = smaller
                advance(1)
        return self._discard_if_insignificant(subset)

    @override
    def scan(self, subset: Subset, candidates: Sequence[int], tol: float) -> Subset:
        subset = self._remove_copies(subset)
        optional = [attribute for attribute in self._get_optional(candidates) if attribute in subset]
        return self._discard_if_insignificant(self._remove_each(subset, optional))

    def _remove_copies(self, subset: Subset) -> Subset:
        originals = tuple(attribute for attribute in subset if attribute not in self.objective.copies)
        return originals if len(originals) >= self.min_count else subset

    @override
    def prune(self, subset: Subset) -> Subset:
        # Removing one attribute can make another redundant, even one that was already visited.
        while len(subset) > self.min_count and (redundant := self.find_removable(subset)):
            subset = self._remove_each(subset, redundant)
        return subset

    def _remove_each(self, subset: Subset, candidates: Sequence[int]) -> Subset:
        with track_progress(PROGRESS_LABEL, len(candidates)) as advance:
            for attribute in candidates:
                smaller = remove_attribute(subset, attribute)
                if len(subset) > self.min_count and self._can_replace(smaller, subset):
                    subset = smaller
                advance(1)
        return subset

    @override
    def find_removable(self, subset: Subset) -> list[int]:
        self._score_removals(subset)
        return [
            attribute
            for attribute in self._get_optional(subset)
            if self._can_replace(remove_attribute(subset, attribute), subset)
        ]

    @override
    def _get_stop_reason(self, subset: Subset, search: SearchName) -> str:
        if len(subset) == self.max_count < len(self.all_attributes):
            return StopReason.SIZE_LIMIT.build_message("max_attributes", self.max_count)
        if 0 < len(subset) == self.min_count and self.find_removable(subset):
            return StopReason.SIZE_LIMIT.build_message("min_attributes", self.min_count)
        if self.tol and self.score_subset(subset) > self._best_score:
            return StopReason.NEAR_BEST_SCORE.build_message("tol", self.tol)
        if not subset:
            return StopReason.NOT_SIGNIFICANT
        if search == "forward" and not self._get_candidates(subset):
            return StopReason.ALL_NEEDED
        reason = StopReason.GAINS_BELOW_PRICE if search == "forward" else StopReason.GAINS_ABOVE_PRICE
        return reason.build_message("price", float(f"{self._get_price(subset):.2g}"))

    @override
    def score_all_attributes(self) -> float | None:
        return super().score_all_attributes() if len(self.all_attributes) <= _MAX_FULL_SCORE_ATTRIBUTES else None

    def _compute_cost(self, subset: Subset) -> float:
        return self.objective.compute_cost(self.score_subset(subset), len(subset))

    def _get_price(self, subset: Subset) -> float:
        """Return the price of one attribute at the score of ``subset``."""
        score = self.score_subset(subset)
        return self.objective.compute_cost(score, 1) - score

    def _can_improve(self, best: Subset, size: int) -> bool:
        """Whether a perfect subset of ``size`` attributes would cost less than ``best``."""
        return self.objective.compute_cost(0, size) < self._compute_cost(best)

    def _can_replace(self, smaller: Subset, subset: Subset) -> bool:
        self._best_score = min(self._best_score, self.score_subset(subset))
        loss = self.score_subset(smaller) - self.score_subset(subset)
        is_below_price = loss <= self._get_price(subset) + self.objective.resolution
        return is_below_price or (self.tol > 0 and self._is_within_tolerance(smaller))

    def _is_within_tolerance(self, subset: Subset) -> bool:
        return self.score_subset(subset) <= self._best_score + self.tol * (1 - self._best_score)

    def _discard_if_insignificant(self, subset: Subset) -> Subset:
        return subset if self.min_count or (subset and self.objective.is_significant(subset)) else ()
