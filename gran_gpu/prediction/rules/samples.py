"""The training rows in a canonical form, in which row order has no effect and weights equal repeated rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gran_gpu.data.factorization import UniqueRows, find_unique_rows
from gran_gpu.preprocessing.duplicates import draw_systematic_sample


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Distinct labeled rows on the host, in an order that depends only on their values."""

    columns: np.ndarray
    """Float64 values or category codes with shape (columns, rows). NaN is missing."""
    is_numeric: np.ndarray
    """Whether each column is ordered."""
    class_ids: np.ndarray
    weights: np.ndarray
    class_count: int

    def __len__(self) -> int:
        return len(self.class_ids)

    def sum_class_weights(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the weight of each class in ``rows``."""
        return np.bincount(self.class_ids[rows], self.weights[rows], self.class_count).astype(np.float64, copy=False)

    def merge_duplicates(self) -> Self:
        """Merge the rows that have equal values and an equal class."""
        groups = group_equal_rows(self.columns, self.class_ids)
        order = np.argsort(self.weights)  # fixes the order of the additions, and thus their rounding
        return self._take_rows(groups.first_indices, np.bincount(groups.group_ids[order], self.weights[order]))

    def draw_sample(self, size: int) -> Self:
        """Draw about ``size`` rows that keep the weight of each class. Rare classes are oversampled."""
        if len(self) <= size:
            return self
        class_weights = self.sum_class_weights()
        quotas = np.ceil(size * (0.8 * class_weights / class_weights.sum() + 0.2 / self.class_count)).astype(int)
        order = np.argsort(self.class_ids, stable=True)
        weights = np.zeros(len(self))
        for rows, quota, total in zip(
            np.split(order, np.cumsum(np.bincount(self.class_ids))[:-1]), quotas, class_weights, strict=True
        ):
            if len(rows) <= quota:
                weights[rows] = self.weights[rows]
            else:
                np.add.at(weights, rows[draw_systematic_sample(self.weights[rows], int(quota))], total / quota)
        rows = np.flatnonzero(weights)
        return self._take_rows(rows, weights[rows])

    def _take_rows(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        return replace(self, columns=self.columns.take(rows, axis=1), class_ids=self.class_ids[rows], weights=weights)


def group_equal_rows(columns: np.ndarray, *extra_columns: np.ndarray) -> UniqueRows:
    """Group the rows that are equal in all columns. A missing value equals only another missing value."""
    is_missing = np.isnan(columns)
    keys = np.vstack([columns, is_missing[is_missing.any(axis=1)], *extra_columns])
    keys[: len(columns)][is_missing] = 0
    # A power of two keeps the order and the equalities, and stops a large column from absorbing the others' hashes.
    magnitudes = np.maximum(keys.max(axis=1), -keys.min(axis=1))
    keys *= np.ldexp(1.0, -np.frexp(magnitudes)[1].clip(0, 64))[:, None]
    return find_unique_rows(keys)
