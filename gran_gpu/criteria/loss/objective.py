"""The objective of `KernelLoss`. It compares candidates on growing subsamples, and tests their significance."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal, override

import numpy as np

from gran_gpu.criteria.columns import clip_outliers, find_copies
from gran_gpu.criteria.interactions import find_interactions, find_largest, get_max_column_count
from gran_gpu.criteria.kernel import PairwiseObjective
from gran_gpu.criteria.loss import screening
from gran_gpu.criteria.loss.estimator import WIDTHS, Evaluation, LeaveOneOutEstimator
from gran_gpu.criteria.objective import PenalizedObjective, Problem, Subset, find_first_minimum
from gran_gpu.criteria.samples import build_samples
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SubsetBatch
from gran_gpu.preprocessing.duplicates import find_unique_rows
from gran_gpu.preprocessing.encoder import encode_features
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values, to_host

_MIN_STAGE_SIZE = 120
_MIN_SAMPLES_PER_CLASS = 6
_PAIRS_PER_STAGE = 8e6
_MIN_REMAINING_CANDIDATES = 3
_SHORTLIST_SIZE = 500
_TYPICAL_STEP_COUNT = 8
# By interaction size, how many combinations get a kernel score: while nothing is selected, and afterward.
_INITIAL_INTERACTION_COUNTS, _LATER_INTERACTION_COUNTS = {2: 2100, 3: 200}, {2: 4, 3: 1}
# The largest log-likelihood gain among m noise candidates grows as this slope times ln m.
_NULL_GAIN_SLOPE = 1.5
# The margin above that gain, which makes a false first selection rare.
_NULL_GAIN_MARGIN = 5.0
# The weight of an attribute's marginal gain in its rank, which stabilizes the choice on few samples.
_MARGINAL_GAIN_WEIGHT = 4.0
_NEGLIGIBLE_GAIN = 0.1
# A column with a z-score above the first is clipped at the second, if that shrinks its deviation below the third.
_OUTLIER_Z_SCORE, _OUTLIER_DEVIATIONS, _MIN_INLIER_SCALE = 3.0, 4.0, 0.7


class LossObjective(PairwiseObjective, PenalizedObjective):
    """The objective of `KernelLoss`. Its private methods number the attributes as ``features`` does."""

    steps_per_subset = 5 + 2 * len(WIDTHS)

    def __init__(self, problem: Problem, price: float | Literal["auto"], sample_size: int | None) -> None:
        table, attributes = problem.data, problem.attributes
        assert problem.target is not None
        features = encode_features(table, attributes, DistanceOptions(scale="standard"))
        unique_row_ids = to_host(find_unique_rows(features.values).group_ids)
        samples = build_samples(unique_row_ids, _iterate_codes(features), table.weights, problem.target, problem.seed)
        min_size, total_size = _MIN_SAMPLES_PER_CLASS * samples.class_count, len(samples)
        # A subsample that holds most of the table would lose information and save little.
        if sample_size is not None and total_size > 2 * max(sample_size, min_size):
            samples = samples.draw_subsample(max(sample_size, min_size))
            self.sample_size = len(samples)
        super().__init__(attributes, _limit_outliers(features.take(convert_like(samples.row_indices, features.values))))
        ordered = [*problem.required, *(attribute for attribute in attributes if attribute not in problem.required)]
        self.copies = find_copies(table, ordered, samples.row_indices) - set(problem.required)
        samples = replace(samples, row_indices=np.arange(len(samples)))
        self._estimator = LeaveOneOutEstimator(self.features, samples)
        self._stage_estimators = [self._estimator]
        while sample_size and (size := len(samples) >> len(self._stage_estimators)) >= max(_MIN_STAGE_SIZE, min_size):
            self._stage_estimators.insert(0, LeaveOneOutEstimator(self.features, samples.draw_subsample(size)))
        default_price = _get_default_price(self._estimator.informative_size, len(samples) / total_size)
        self.price = default_price if price == "auto" else price
        self._column_counts = np.diff(features.attribute_offsets)
        self._varying_attributes = [
            index for index in np.flatnonzero(self._column_counts).tolist() if attributes[index] not in self.copies
        ]
        self._marginal_gains = np.zeros(len(attributes))
        self._evaluations: dict[frozenset[int], tuple[float, float]] = {frozenset(): (1.0, 0.0)}

    @override
    def score_batch(self, batch: SubsetBatch) -> np.ndarray:
        return self._estimator.evaluate(batch).scores

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        return self._evaluate([self.get_local_indices(subset) for subset in subsets]).scores

    @override
    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate:
        return super().estimate_work(min(call_count, _TYPICAL_STEP_COUNT), min(subsets_per_call, 2 * _SHORTLIST_SIZE))

    @override
    def is_significant(self, subset: Subset) -> bool:
        gain = self._evaluate([self.get_local_indices(subset)]).log_likelihood_gains[0]
        return bool(gain >= _get_significant_gain(max(1, len(self._varying_attributes)) * len(subset)))

    @override
    def propose_attribute(self, selected: Subset, *, force: bool = False) -> Subset:
        subset = self.get_local_indices(selected)
        if not (candidates := self._shortlist_candidates(subset)):
            return tuple(attribute for attribute in self.attributes if force and attribute not in selected)[:1]
        score, gain = self._evaluate([subset])
        if gain[0] > self._estimator.max_log_likelihood_gain - _NEGLIGIBLE_GAIN and not force:
            return ()
        extensions, evaluation = self._run_successive_halving(subset, [(candidate,) for candidate in candidates])
        indices = np.ravel(extensions)
        marginal_gains = self._marginal_gains[indices]
        best_gains = np.maximum(evaluation.log_likelihood_gains - gain, marginal_gains)
        is_significant = best_gains >= self._get_required_gain(len(subset))
        if not (is_significant.any() or force):
            return ()
        bonuses = (
            _MARGINAL_GAIN_WEIGHT / self._estimator.effective_size * score * np.log1p(np.maximum(marginal_gains, 0))
        )
        losses = evaluation.scores - bonuses
        losses = np.where(is_significant | ~is_significant.any(), 1 + losses - losses.min(), np.inf)
        return (self.attributes[indices[find_first_minimum(losses, self.resolution)]],)

    @override
    def propose_interaction(self, selected: Subset, size: int) -> Subset:
        subset = self.get_local_indices(selected)
        if len(candidates := self._get_candidates(subset)) < size:
            return ()
        required_gain = _get_significant_gain(math.comb(len(candidates), size))
        residuals = self._estimator.compute_residuals(subset)
        if len(candidates) > (max_count := get_max_column_count(size, residuals)):
            strengths = screening.compute_marginal_strengths(self.features, candidates, residuals)
            candidates = [candidates[index] for index in sorted(find_largest(strengths, max_count))]
            if size == 2:
                self.notes = (f"Pairs were screened among only the {max_count:,} most promising attributes.",)
        count = (_LATER_INTERACTION_COUNTS if subset else _INITIAL_INTERACTION_COUNTS)[size]
        members, _ = find_interactions(screening.get_first_columns(self.features, candidates), residuals, size, count)
        interactions = sorted(map(tuple, np.asarray(candidates)[members].tolist()))
        interactions, evaluation = self._run_successive_halving(subset, interactions)
        gains = evaluation.log_likelihood_gains - self._evaluate([subset]).log_likelihood_gains
        if not (is_significant := gains >= required_gain).any():
            return ()
        best_index = find_first_minimum(np.where(is_significant, evaluation.scores, np.inf), self.resolution)
        return tuple(self.attributes[index] for index in interactions[best_index])

    def _get_required_gain(self, selected_count: int) -> float:
        """Return the log-likelihood gain that one more attribute needs. It falls as more attributes show a signal."""
        gains = np.sort(self._marginal_gains[self._marginal_gains > 0])[::-1]
        ranks = np.arange(1, len(gains) + 1)
        null_gains = _NULL_GAIN_SLOPE * np.log(len(self._varying_attributes) / ranks)
        if not selected_count and not np.any(gains >= null_gains + 2 + (_NULL_GAIN_MARGIN - 2) / ranks):
            return math.inf
        signal_count = max(selected_count, int(ranks[gains >= null_gains + 1].max(initial=1)))
        return _NULL_GAIN_SLOPE * math.log(len(self._varying_attributes) / signal_count) + 1 + 2 / signal_count

    def _get_candidates(self, subset: Subset) -> list[int]:
        candidates = [attribute for attribute in self._varying_attributes if attribute not in subset]
        originals = [attribute for attribute in subset if self._column_counts[attribute]]
        return screening.remove_near_copies(self.features, candidates, originals)

    def _shortlist_candidates(self, subset: Subset) -> list[int]:
        if len(candidates := self._get_candidates(subset)) <= 2 * _SHORTLIST_SIZE:
            return candidates
        is_kept = screening.find_unscreenable(self.features, candidates)
        residuals = self._estimator.compute_residuals(subset)
        strengths = screening.compute_marginal_strengths(self.features, candidates, residuals)
        is_kept[find_largest(strengths, _SHORTLIST_SIZE)] = True
        is_kept[find_largest(self._marginal_gains[candidates], _SHORTLIST_SIZE // 10)] = True
        return np.asarray(candidates)[is_kept].tolist()

    def _run_successive_halving(self, subset: Subset, extensions: list[Subset]) -> tuple[list[Subset], Evaluation]:
        """Evaluate the ``extensions`` of ``subset``. Of many, the worst are first eliminated on smaller subsamples."""
        for estimator, next_estimator in pairwise(self._stage_estimators):
            capacity = max(_MIN_REMAINING_CANDIDATES, int(2 * _PAIRS_PER_STAGE / len(next_estimator.samples) ** 2))
            if len(extensions) > 2 * capacity:
                scores = self._evaluate_extensions(estimator, subset, extensions).scores
                best_indices = find_largest(-scores, max(capacity, len(extensions) // 3))
                extensions = [extensions[index] for index in sorted(best_indices)]
        evaluation = self._evaluate_extensions(self._estimator, subset, extensions)
        self._cache_evaluation([(*subset, *extension) for extension in extensions], evaluation)
        return extensions, evaluation

    def _evaluate_extensions(
        self, estimator: LeaveOneOutEstimator, subset: Subset, extensions: list[Subset]
    ) -> Evaluation:
        evaluation = estimator.evaluate(SubsetBatch(subset, extensions))
        if not subset and len(extensions[0]) == 1:
            self._marginal_gains[np.ravel(extensions)] = evaluation.log_likelihood_gains
        return evaluation

    def _evaluate(self, subsets: Sequence[Subset]) -> Evaluation:
        if uncached := [subset for subset in subsets if frozenset(subset) not in self._evaluations]:
            self._cache_evaluation(uncached, self._estimator.evaluate(SubsetBatch.from_subsets(uncached)))
        return Evaluation(*np.array([self._evaluations[frozenset(subset)] for subset in subsets]).T)

    def _cache_evaluation(self, subsets: Sequence[Subset], evaluation: Evaluation) -> None:
        self._evaluations.update(zip(map(frozenset, subsets), zip(*evaluation, strict=True), strict=True))


def _limit_outliers(features: FeatureMatrix) -> FeatureMatrix:
    """Clip and standardize again the numeric columns whose scale is set by a few extreme values."""
    xp, values = get_namespace(features.values), features.values
    if not values.shape[0]:
        return features
    is_suspect = (features.column_types == ColumnType.NUMERIC) & to_host(
        xp.max(xp.abs(values), axis=1) > _OUTLIER_Z_SCORE
    )
    columns = to_host(xp.take(values, convert_like(np.flatnonzero(is_suspect), values), axis=0)).astype(np.float64)
    clipped = clip_outliers(columns, _OUTLIER_DEVIATIONS)
    deviations = clipped.std(axis=1, keepdims=True)
    if not (is_inflated := deviations[:, 0] < _MIN_INLIER_SCALE * columns.std(axis=1)).any():
        return features
    replacements = convert_like(clipped[is_inflated] / deviations[is_inflated], values, values.dtype)
    column_indices = convert_like(np.flatnonzero(is_suspect)[is_inflated], values)
    return replace(features, values=scatter_values(values.T, column_indices, replacements.T).T)


def _iterate_codes(features: FeatureMatrix) -> Iterator[np.ndarray]:
    """For each attribute that varies, yield codes that are equal where its values are."""
    for start, stop in pairwise(features.attribute_offsets.tolist()):
        if start < stop:
            yield to_host(find_unique_rows(features.values[start:stop, :]).group_ids)


def _get_significant_gain(candidate_count: int) -> float:
    """Return the log-likelihood gain that the best of ``candidate_count`` noise candidates rarely reaches."""
    return _NULL_GAIN_MARGIN + _NULL_GAIN_SLOPE * math.log(candidate_count)


def _get_default_price(informative_size: float, sampled_fraction: float) -> float:
    """Few samples overestimate a gain. A subsample underestimates it, as the whole table supports more dimensions."""
    return (0.006 + 2 / max(informative_size, 40)) * max(0.5, math.sqrt(sampled_fraction))
