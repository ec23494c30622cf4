"""Leave-one-out kernel estimates of the target, at every kernel width at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from gran_gpu.criteria.objective import Subset
from gran_gpu.criteria.samples import WeightedSamples
from gran_gpu.engine.pairwise import compute_kernel_sums
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SubsetBatch
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import EPSILON
from gran_gpu.utils.types import Array

# In standard deviations. With a ratio of √2 each kernel is the square of the previous one, so one exp serves all.
WIDTHS = tuple(2 * 2 ** (-width_index / 2) for width_index in range(12))
# Two standardized numbers differ by √2 on average, and so should two categories.
_NUMERIC_SCALE = math.sqrt(0.5)
_WIDER_ESTIMATE_WEIGHT = 0.3
_SHARPENED_WIDTH_COUNT = 5
_BEST_WIDTH_WEIGHT = 0.75
# Bounds the log-likelihood that one badly predicted sample can lose.
_LIKELIHOOD_FLOOR = 0.02
_MAX_RESIDUAL_COUNT = 8


class Evaluation(NamedTuple):
    """Host arrays with one entry per subset."""

    scores: np.ndarray
    log_likelihood_gains: np.ndarray
    """The gain over the empty subset, at the best width."""


class LeaveOneOutEstimator:
    """Kernel estimates, from the other samples, of the probability of each sample's class or of a continuous target."""

    def __init__(self, features: FeatureMatrix, samples: WeightedSamples) -> None:
        self.features, self.samples, self.effective_size = features, samples, samples.effective_size
        self.is_regression = samples.target_scores is not None
        weights = samples.weights * (self.effective_size / samples.weights.sum())
        unit_weights = weights / samples.multiplicities
        group_ids = np.unique_inverse(samples.duplicate_group_ids).inverse_indices
        excluded_weights = np.bincount(group_ids, unit_weights)[group_ids]
        if samples.target_scores is None:
            targets = np.ones(len(samples))
            target_sums = np.bincount(samples.class_codes, weights)[samples.class_codes]
            excluded_targets = unit_weights
        else:
            targets = samples.target_scores
            target_sums = weights @ targets
            excluded_targets = np.bincount(group_ids, unit_weights * targets)[group_ids]
        priors = (target_sums - excluded_targets) / np.maximum(self.effective_size - excluded_weights, EPSILON)
        squared_errors = (targets - priors) ** 2
        self._empty_loss = float(weights @ squared_errors) + EPSILON
        # A target that is mostly one value carries less information than the sample size suggests.
        self.informative_size = min(
            self.effective_size, 3 * self._empty_loss**2 / (float(weights @ squared_errors**2) + EPSILON)
        )
        # The engine excludes each sample whole. The corrections restore its other observations, and exclude its group.
        self._target_corrections = convert_like(weights * targets - excluded_targets, features.values)
        self._weight_corrections = convert_like(weights - excluded_weights, features.values)
        self._weights, self._targets, self._priors = (
            convert_like(array, features.values) for array in (weights, targets, priors)
        )
        summands = [weights, weights * targets] if self.is_regression else [weights]
        self._summands = convert_like(np.stack(summands), features.values)

    @cached_property
    def max_log_likelihood_gain(self) -> float:
        """The gain of a subset that predicts every sample exactly."""
        return float(self._compute_log_likelihood_gain(self._targets, self._compute_loss(self._targets)))

    def evaluate(self, batch: SubsetBatch) -> Evaluation:
        xp, chunks = get_namespace(self._weights), []
        for estimates_by_width in self._iterate_estimates(batch):
            losses, gains = [], []
            for estimates, sharpened in estimates_by_width:
                losses.append(self._compute_loss(sharpened))
                # Sharpened probabilities of over two classes add up to more than 1, which would favor noise.
                probabilities = estimates if self.samples.class_count > 2 else sharpened
                gains.append(self._compute_log_likelihood_gain(probabilities, losses[-1]))
            chunks.append(xp.stack([xp.stack(losses), xp.stack(gains)]))
        loss, gain = to_host(xp.concat(chunks, axis=2))
        blended_loss = _BEST_WIDTH_WEIGHT * loss.min(axis=0) + (1 - _BEST_WIDTH_WEIGHT) * loss.mean(axis=0)
        return Evaluation(np.sqrt(blended_loss), gain.max(axis=0))

    def compute_residuals(self, subset: Subset) -> Array:
        """Compute the weighted, centered residuals of ``subset``, with shape (class groups, samples)."""
        xp, estimates = get_namespace(self._weights), self._priors
        if subset:
            estimates_by_width = xp.concat([values for _, values in next(self._iterate_estimates(SubsetBatch(subset)))])
            estimates = estimates_by_width[int(xp.argmin(self._compute_loss(estimates_by_width))), :]
        errors, weights = to_host(self._targets - estimates)[None, :], to_host(self._weights)
        if not self.is_regression:
            class_groups = self.samples.class_codes % _MAX_RESIDUAL_COUNT
            frequencies = np.bincount(class_groups, weights) / self.effective_size
            # The probability missing from a sample's own class is assigned to the others by their frequencies.
            is_own = np.arange(len(frequencies))[:, None] == class_groups
            other_fractions = frequencies[:, None] / np.maximum(1 - frequencies[class_groups], EPSILON)
            errors = errors * np.where(is_own, 1, -other_fractions)
            errors = errors[:1] if len(frequencies) == 2 else errors
        return convert_like((errors - errors @ weights[:, None] / self.effective_size) * weights, self._weights)

    def _compute_loss(self, estimates: Array) -> Array:
        errors = self._targets - estimates
        return ((errors * errors) @ self._weights + EPSILON) / self._empty_loss

    def _compute_log_likelihood_gain(self, estimates: Array, loss: Array) -> Array:
        xp = get_namespace(estimates)
        if self.is_regression:
            return -self.informative_size / 2 * xp.log(loss + EPSILON)
        ratios = (estimates + EPSILON) * ((1 - _LIKELIHOOD_FLOOR) / (self._priors + EPSILON))
        return xp.log(ratios + _LIKELIHOOD_FLOOR) @ self._weights

    def _iterate_estimates(self, batch: SubsetBatch) -> Iterator[Iterator[tuple[Array, Array]]]:
        """For each chunk of subsets, yield each width's plain and sharpened (subsets, samples) estimates."""
        features, batch = self._gather_features(batch)
        class_codes = None if self.is_regression else self.samples.class_codes
        widths = [width * _NUMERIC_SCALE for width in WIDTHS]
        kernel_sums = compute_kernel_sums(features, batch, "gaussian", widths, self._summands, class_codes)
        return map(self._iterate_widths, kernel_sums)

    def _iterate_widths(self, kernel_sums: Array) -> Iterator[tuple[Array, Array]]:
        """Shrink each estimate toward that of the next wider kernel, which dominates in a nearly empty granule."""
        estimates, weight_offsets = self._priors, self._weight_corrections + _WIDER_ESTIMATE_WEIGHT
        for width_index, width in enumerate(WIDTHS):
            sums = kernel_sums[:, width_index, ...]
            if self.is_regression:
                target_sums, weight_sums = sums[:, 1, 0, :], sums[:, 0, 0, :]
            else:
                target_sums, weight_sums = sums[:, 0, 0, :], sums[:, 0, 0, :] + sums[:, 0, 1, :]
            target_sums = target_sums + self._target_corrections + _WIDER_ESTIMATE_WEIGHT * estimates
            estimates = target_sums / (weight_sums + weight_offsets)
            is_sharpened = width_index < _SHARPENED_WIDTH_COUNT
            yield estimates, self._sharpen_estimates(estimates, width) if is_sharpened else estimates

    def _sharpen_estimates(self, estimates: Array, width: float) -> Array:
        """Undo a wide kernel's shrinkage toward the prior, so that weak trends add up as in a linear model.

        A kernel flattens a trend by 1 + (width / deviation)². The variance within a class is taken as half the total.
        """
        if self.is_regression:
            return self._priors + (1 + width**2) * (estimates - self._priors)
        xp = get_namespace(estimates)
        prior_odds = (xp.abs(1 - self._priors) + EPSILON) / (self._priors + EPSILON)
        odds_ratios = (xp.abs(1 - estimates) + EPSILON) / ((estimates + EPSILON) * prior_odds)
        return 1 / (1 + prior_odds * xp.exp((1 + 2 * width**2) * xp.log(odds_ratios)))

    def _gather_features(self, batch: SubsetBatch) -> tuple[FeatureMatrix, SubsetBatch]:
        """Copy only the samples and attributes in use, so that the engine does not copy a wide table."""
        attributes = sorted({*batch.shared, *chain.from_iterable(batch.extensions)})
        features = self.features.select_attributes(attributes)
        features = features.take(convert_like(self.samples.row_indices, features.values))
        scales = np.where(features.column_types == ColumnType.NUMERIC, _NUMERIC_SCALE, 1)[:, None]
        values = features.values * convert_like(scales, features.values, features.values.dtype)
        local_indices = {attribute: index for index, attribute in enumerate(attributes)}
        shared, *extensions = (
            [local_indices[attribute] for attribute in section] for section in (batch.shared, *batch.extensions)
        )
        return replace(features, values=values), SubsetBatch(shared, extensions, batch.is_chained)
