"""The samples that the predictive criteria learn from: duplicate rows merged, in an order that their values decide."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gran_gpu.data.target import Target
from gran_gpu.preprocessing.duplicates import draw_systematic_sample
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array

# Duplicates are independent observations if independent attributes would give each row this many equal rows.
_MIN_CHANCE_DUPLICATES = 5
_MIN_COMBINATION_COVERAGE = 0.01
_MAX_TRUTH_TABLE_ROWS = 16
# Weights are capped at the one of this rank, so that a few heavy rows cannot dominate.
_WEIGHT_CAP_RANK = 10
# The approximate minimum fraction of a subsample that the rare classes get together.
_RARE_CLASS_FRACTION = 1 / 8


@dataclass(frozen=True)
class WeightedSamples:
    """Host arrays with one entry per distinct pair of attribute values and target, sorted by class."""

    row_indices: np.ndarray
    """A row of the table that has the sample's attribute values."""
    class_codes: np.ndarray
    """For a continuous target these only stratify a subsample: 0 for a value that most objects have, else 1."""
    target_scores: np.ndarray | None
    """The normal scores of a continuous target, which no outlier can dominate."""
    weights: np.ndarray
    multiplicities: np.ndarray
    """The number of independent observations in a sample. To predict it, only one of them is left out."""
    duplicate_group_ids: np.ndarray
    """Samples with the same ID are left out together."""

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def class_count(self) -> int:
        return int(self.class_codes[-1]) + 1

    @property
    def effective_size(self) -> float:
        """The number of equally weighted observations that would give a mean the same variance."""
        return float(self.weights.sum() ** 2 / (self.weights**2 / self.multiplicities).sum())

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, **{name: array[indices] for name, array in vars(self).items() if array is not None})

    def shuffle(self, seed: int) -> Self:
        """Permute the samples within each class."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self.take(order[np.argsort(self.class_codes[order], stable=True)])

    def draw_subsample(self, size: int) -> Self:
        """Make about ``size`` draws by weight. Every class is kept, and a rare one is oversampled."""
        class_weights = np.bincount(self.class_codes, self.weights)
        min_quotas = np.minimum(
            max(3, _RARE_CLASS_FRACTION * size / self.class_count), np.bincount(self.class_codes, self.multiplicities)
        )
        quotas = np.ceil(np.maximum(size * (class_weights / class_weights.sum()), min_quotas) - 1e-6)
        draws = draw_systematic_sample(self.weights * (quotas / class_weights)[self.class_codes], int(quotas.sum()))
        indices, counts = np.unique_counts(draws)
        multiplicities = np.minimum(counts, self.multiplicities[indices])
        return replace(self.take(indices), weights=counts.astype(float), multiplicities=multiplicities)


def build_samples(
    unique_row_ids: np.ndarray, attribute_codes: Iterable[np.ndarray], weights: Array | None, target: Target, seed: int
) -> WeightedSamples:
    """Merge duplicate rows into weighted samples.

    Leave-one-out excludes all duplicates of a row, unless independent attributes would produce that many.

    ``unique_row_ids`` numbers the distinct rows from 0, in an order that does not depend on the order of the table.
    ``attribute_codes`` does the same for each attribute's values, and is consumed only as far as needed.
    """
    level_count, unique_row_count = target.classes.shape[0], int(unique_row_ids.max()) + 1
    keys, row_indices, sample_ids, _ = np.unique_all(unique_row_ids * level_count + to_host(target.codes))
    group_ids, target_codes = np.divmod(keys, level_count)
    sample_weights, multiplicities = _merge_weights(sample_ids, weights)
    if multiplicities.sum() > unique_row_count and _are_duplicates_by_chance(
        (codes[row_indices] for codes in attribute_codes), multiplicities, unique_row_count
    ):
        group_ids = np.arange(len(keys))
    else:
        multiplicities = np.ones(len(keys))
        if len(keys) > _WEIGHT_CAP_RANK:
            weight_cap = np.partition(sample_weights, -_WEIGHT_CAP_RANK)[-_WEIGHT_CAP_RANK]
            sample_weights = np.minimum(sample_weights, weight_cap)
    class_codes, target_scores = target_codes, None
    if target.values is not None:
        frequencies = np.bincount(target_codes, sample_weights) / sample_weights.sum()
        class_codes = ((target_codes != frequencies.argmax()) & (frequencies.max() > 0.5)).astype(np.int64)
        target_scores = compute_normal_scores(target_codes, sample_weights)
    samples = WeightedSamples(row_indices, class_codes, target_scores, sample_weights, multiplicities, group_ids)
    return samples.shuffle(seed)


def _merge_weights(sample_ids: np.ndarray, weights: Array | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's weight, scaled to at most 1, and its number of rows. Integer weights count as rows."""
    weights = np.ones(len(sample_ids)) if weights is None else to_host(weights)
    if np.any(weights % 1) or weights.max() > 2.0**32:
        sample_weights = np.bincount(sample_ids, weights / weights.max())
        row_counts = np.bincount(sample_ids).astype(float)
    else:
        sample_weights = row_counts = np.bincount(sample_ids, weights)
        if row_counts.min() < row_counts.max():  # a common factor means only that the whole table was repeated
            row_counts = row_counts / np.gcd.reduce(row_counts.astype(np.int64))
    return sample_weights / sample_weights.max(), row_counts


def _are_duplicates_by_chance(
    attribute_codes: Iterable[np.ndarray], row_counts: np.ndarray, unique_row_count: int
) -> bool:
    """Whether independent attributes would give each row several duplicates, as in a truth table."""
    total_count = row_counts.sum()
    if unique_row_count <= _MAX_TRUTH_TABLE_ROWS and total_count >= _MIN_CHANCE_DUPLICATES * unique_row_count:
        return True  # even for dependent attributes: so few distinct rows could show nothing by themselves
    # Survey weights make the total huge, although their few rows cover almost none of the combinations.
    min_probability = max(_MIN_CHANCE_DUPLICATES / total_count, _MIN_COMBINATION_COVERAGE / unique_row_count)
    match_probability = 1.0
    for codes in attribute_codes:
        match_probability *= np.sum(np.bincount(codes, row_counts / total_count) ** 2)
        if match_probability < min_probability * (1 - 1e-9):
            return False
    return True


def compute_normal_scores(ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Map dense ``ranks`` to the standard normal quantile of their weighted midrank, by Tukey's approximation."""
    frequencies = np.bincount(ranks, weights / weights.sum())
    probabilities = np.clip(np.cumsum(frequencies) - frequencies / 2, 0, 1)
    return 4.91 * (probabilities**0.14 - (1 - probabilities) ** 0.14)[ranks]
