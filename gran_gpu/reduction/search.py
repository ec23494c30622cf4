"""The greedy searches, over any objective."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from typing import Literal, NamedTuple, override

import numpy as np

from gran_gpu.criteria.objective import Objective, Subset, find_first_minimum, remove_attribute
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.messages import Message, Parameter
from gran_gpu.progress import track_progress
from gran_gpu.utils.text import shorten_text

type SearchName = Literal["forward", "backward", "scan"]

PROGRESS_LABEL = "Selecting attributes"
# The relative error at which one attribute explains 95% of the target's variance.
_LEAKAGE_SCORE = 0.05**0.5


class ErrorCurve(NamedTuple):
    """The held-out error by subset size, as NumPy arrays.

    Attributes
    ----------
    sizes : ndarray
        The numbers of attributes, ascending from 0.
    errors : ndarray
        The root mean square error on held-out rows, relative to that of no attributes.
    standard_errors : ndarray
        The standard error of each, over rows or groups.
    """

    sizes: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray


class StopReason(StrEnum):
    """Why a greedy search ended. ``{}`` stands for the parameter that ended it."""

    SIZE_LIMIT = "reached {}"
    NEAR_FULL_SCORE = "the score is within {} of that of all attributes"
    NEAR_BEST_SCORE = "the score is within {} of the best score"
    FULL_SCORE = "the subset scores as well as all attributes"
    MINIMAL = "removing any other attribute would worsen the score"
    ALL_NEEDED = "every attribute is needed"
    NOT_SIGNIFICANT = "no attribute predicts the target significantly better than chance"
    HELD_OUT_ERROR = "more attributes lower the held-out error too little"
    GAINS_BELOW_PRICE = "no remaining attribute lowers the error significantly and by at least {}"
    GAINS_ABOVE_PRICE = "each selected attribute lowers the error by at least {}"

    def build_message(self, name: str, value: float) -> Message:
        """Insert a reference to the parameter ``name``, which the command renders as a flag."""
        prefix, suffix = self.split("{}")
        return Message(prefix, Parameter(name, value), suffix)


class Search:
    """The searches for a monotone objective, which no additional attribute makes worse. Scores are cached."""

    def __init__(
        self,
        objective: Objective,
        tol: float = 0.0,
        min_count: int = 0,
        max_count: int | None = None,
        required: Subset = (),
    ) -> None:
        self.objective, self.tol, self.required = objective, tol, required
        self.all_attributes = tuple(objective.attributes)
        self.min_count = min(max(min_count, len(required)), len(self.all_attributes))
        self.max_count = len(self.all_attributes) if max_count is None else max_count
        self._sign = -1.0 if objective.higher_is_better else 1.0
        self._cached_scores: dict[bytes, float] = {}

    def estimate_work(self, search: SearchName) -> WorkEstimate | None:
        """Estimate the work of `run`. Scoring one large subset costs about as much as a forward step."""
        attribute_count = len(self.all_attributes)
        step_count = max(1, min(self.max_count, attribute_count) if search == "forward" else attribute_count)
        return self.objective.estimate_work(step_count, attribute_count - step_count / 2)

    def plan_work(self, search: SearchName) -> AbstractContextManager[None]:
        """Select the engine and the device by the size of the whole search, inside a ``with`` block."""
        estimate = self.estimate_work(search)
        return nullcontext() if estimate is None else plan_job(estimate)

    def run(self, search: SearchName, prune: bool) -> tuple[Subset, str]:
        """Return the subset that the named search finds, and the reason that it stopped."""
        if search == "forward":
            subset = self._search_forward()
            subset = self.prune(subset) if prune else subset
        elif search == "backward":
            subset = self._search_backward()
        else:
            subset = self.scan(self.all_attributes, self.all_attributes, self.tol)
        while len(subset) > self.max_count:
            subset = self._remove_weakest(subset)
        subset = (*self.required, *self._get_optional(subset))
        return subset, self._get_stop_reason(subset, search)

    def _get_stop_reason(self, subset: Subset, search: SearchName) -> str:
        if not self.is_sufficient(subset, self.tol):
            return StopReason.SIZE_LIMIT.build_message("max_attributes", self.max_count)
        if 0 < len(subset) == self.min_count and self.find_removable(subset):
            return StopReason.SIZE_LIMIT.build_message("min_attributes", self.min_count)
        if not self.is_sufficient(subset, 0):
            return StopReason.NEAR_FULL_SCORE.build_message("tol", self.tol)
        return StopReason.FULL_SCORE if search == "forward" or not subset else StopReason.MINIMAL

    def _search_forward(self) -> Subset:
        subset = self.required
        with track_progress(PROGRESS_LABEL, min(self.max_count, len(self.all_attributes))) as advance:
            while len(subset) < self.min_count or (
                len(subset) < self.max_count and not self.is_sufficient(subset, self.tol)
            ):
                subset = self._add_best(subset)
                advance(1)
        return subset

    def _search_backward(self) -> Subset:
        # Attributes of zero importance tie, so they are removed in order, and a needed one stays needed: a scan.
        subset = self.scan(self.all_attributes, self.all_attributes, 0)
        while self.tol and len(subset) > self.min_count:
            if not self.is_sufficient(smaller := self._remove_weakest(subset), self.tol):
                break
            subset = smaller
        return subset

    def scan(self, subset: Subset, candidates: Sequence[int], tol: float) -> Subset:
        """Remove from ``subset``, in turn, each of ``candidates`` that is not needed.

        If a whole chunk can be removed, each of its members would have been. So the chunk doubles after each success
        and halves after each failure, and a wide table takes few scores.
        """
        start, chunk_size, candidates = 0, 1, self._get_optional(candidates)
        with track_progress(PROGRESS_LABEL, len(candidates)) as advance:
            while start < len(candidates) and len(subset) > self.min_count:
                chunk_size = min(chunk_size, len(candidates) - start, len(subset) - self.min_count)
                removed = set(candidates[start : start + chunk_size])
                smaller = tuple(attribute for attribute in subset if attribute not in removed)
                if self.is_sufficient(smaller, tol):
                    subset, decided_count, chunk_size = smaller, chunk_size, 2 * chunk_size
                else:
                    decided_count, chunk_size = int(chunk_size == 1), max(1, chunk_size // 2)
                start += decided_count
                advance(decided_count)
        return subset

    def prune(self, subset: Subset) -> Subset:
        """Remove the attributes that later ones made redundant."""
        return self.scan(subset, self.find_removable(subset), self.tol)

    def find_removable(self, subset: Subset) -> list[int]:
        """Return the attributes that could each be removed alone."""
        self._score_removals(subset)
        return [
            attribute
            for attribute in self._get_optional(subset)
            if self.is_sufficient(remove_attribute(subset, attribute), self.tol)
        ]

    def is_sufficient(self, subset: Subset, tol: float) -> bool:
        """Whether ``subset`` scores as well as all attributes, within ``tol``."""
        if len(subset) == len(self.all_attributes):
            return True
        score, full_score = self.score_subset(subset), self.score_subset(self.all_attributes)
        if (
            tol
            and math.isfinite(total_gain := self.score_subset(()) - full_score)
            and abs(score - full_score) <= tol * abs(total_gain)
        ):
            return True
        return bool(self.objective.is_sufficient(subset, score, full_score))

    def _add_best(self, subset: Subset) -> Subset:
        candidates = self._get_candidates(subset)
        if len(candidates) == 1:
            return (*subset, *candidates)
        scores = self.objective.with_each(subset, candidates)
        best_index = find_first_minimum(self._sign * scores, self.objective.resolution)
        subset = (*subset, candidates[best_index])
        self._cache_score(subset, scores[best_index])
        return subset

    def _remove_weakest(self, subset: Subset) -> Subset:
        losses = self._sign * self._score_removals(subset)[[attribute not in self.required for attribute in subset]]
        weakest = self._get_optional(subset)[find_first_minimum(losses, self.objective.resolution)]
        return remove_attribute(subset, weakest)

    def _get_optional(self, attributes: Sequence[int]) -> list[int]:
        return [attribute for attribute in attributes if attribute not in self.required]

    def _get_candidates(self, subset: Subset) -> list[int]:
        selected = set(subset)
        return [attribute for attribute in self.all_attributes if attribute not in selected]

    def _cache_score(self, subset: Subset, score: float) -> None:
        self._cached_scores.setdefault(_get_cache_key(subset), float(score))

    def score_subset(self, subset: Subset) -> float:
        return float(self._score_subsets([subset])[0])

    def _score_subsets(self, subsets: Sequence[Subset]) -> np.ndarray:
        keys = [_get_cache_key(subset) for subset in subsets]
        uncached = {key: subset for key, subset in zip(keys, subsets, strict=True) if key not in self._cached_scores}
        if uncached:
            scores = self.objective.scores([*uncached.values()])
            self._cached_scores.update(zip(uncached, map(float, scores), strict=True))
        return np.array([self._cached_scores[key] for key in keys], np.float64)

    def _score_removals(self, subset: Subset) -> np.ndarray:
        """Score ``subset`` without each of its attributes."""
        smaller_subsets = [remove_attribute(subset, attribute) for attribute in subset]
        uncached_count = sum(_get_cache_key(smaller) not in self._cached_scores for smaller in smaller_subsets)
        if 2 * uncached_count > len(subset) > 2:
            for smaller, score in zip(smaller_subsets, self.objective.without_each(subset), strict=True):
                self._cache_score(smaller, score)
        return self._score_subsets(smaller_subsets)

    def score_prefixes(self, subset: Subset) -> np.ndarray:
        return self._score_subsets([subset[: size + 1] for size in range(len(subset))])

    def compute_importances(self, subset: Subset) -> np.ndarray:
        """Compute the inner importance of each attribute. Tied scores, infinite ones included, differ by 0."""
        score, removal_scores = self.score_subset(subset), self._score_removals(subset)
        differs = ~np.isclose(removal_scores, score, rtol=self.objective.resolution, atol=0)
        return np.subtract(self._sign * removal_scores, self._sign * score, out=np.zeros(len(subset)), where=differs)

    def score_all_attributes(self) -> float | None:
        return self.score_subset(self.all_attributes)

    def build_curve(self) -> ErrorCurve | None:
        """Return the held-out error by subset size, if the search measures it."""
        return None

    def get_notes(self, subset: Subset, names: Sequence[str]) -> tuple[str, ...]:
        """Return sentences on how the data was treated, and on ``subset``."""
        return tuple(self.objective.notes)


class PredictiveSearch(Search):
    """A search whose scores are prediction errors: 1 for guessing, and 0 for a perfect prediction."""

    @override
    def get_notes(self, subset: Subset, names: Sequence[str]) -> tuple[str, ...]:
        notes = super().get_notes(subset, names)
        for attribute in self._get_optional(subset)[:1]:
            if self.score_subset((attribute,)) < _LEAKAGE_SCORE:
                notes += (
                    f"Attribute {shorten_text(names[attribute])!r} alone predicts the target almost perfectly. "
                    "Check for leakage: it may be derived from the target, or identify the subject.",
                )
        return notes


def _get_cache_key(subset: Subset) -> bytes:
    """The key is a tenth the size of a frozenset, which matters once subsets hold thousands of attributes."""
    return np.array(sorted(subset), np.int32).tobytes()
