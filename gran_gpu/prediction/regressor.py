"""Regression by an average of the nearest targets, weighted by rank and by inverse distance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gran_gpu.data.table import TableLike
from gran_gpu.measures.owa import gather_neighbor_values
from gran_gpu.prediction.classifier import MAX_TUNING_QUERIES
from gran_gpu.prediction.references import Neighbors, References, TrainingSet
from gran_gpu.utils.arrays import convert_like, get_namespace, segment_sum, to_host
from gran_gpu.utils.tolerances import EPSILON, TIE_TOLERANCE
from gran_gpu.utils.types import Array

_TARGET_BIN_COUNT = 4
_MIN_INVERSE_DISTANCE = 1e-200


@dataclass(frozen=True, eq=False)
class RegressionModel:
    """The parameters that turn the neighbors among ``references`` into a predicted value."""

    references: References
    targets: np.ndarray
    neighbor_count: int

    @classmethod
    def fit(cls, references: References, targets: Array, neighbor_counts: Sequence[int]) -> Self:
        """Select one of the ascending ``neighbor_counts`` by the leave-one-out squared error."""
        xp, neighbor_counts = get_namespace(targets), references.limit_neighbor_counts(neighbor_counts)
        if len(neighbor_counts) == 1 or references.object_count == 1:
            return cls(references, to_host(targets), neighbor_counts[0])
        query_indices, weights = references.draw_queries(MAX_TUNING_QUERIES)
        scaled = targets / (float(xp.max(xp.abs(targets))) or 1.0)  # so that no square overflows
        searches = references.search_leaving_one_out(query_indices, neighbor_counts[-1])
        predictions = xp.concat(
            [_average_targets(neighbors, scaled, neighbor_counts) for neighbors in searches], axis=1
        )
        losses = to_host(xp.sum((predictions - xp.take(scaled, query_indices)) ** 2 * weights, axis=1))
        return cls(
            references, to_host(targets), neighbor_counts[np.argmax(losses <= losses.min() * (1 + TIE_TOLERANCE))]
        )

    def predict_new_rows(self, data: TableLike) -> Iterator[Array]:
        """Yield the predictions for each chunk of ``data``."""
        for neighbors in self.references.search_new_rows(data, self.neighbor_count):
            yield _average_targets(neighbors, convert_like(self.targets, neighbors.indices), [self.neighbor_count])[
                0, :
            ]


def _average_targets(neighbors: Neighbors, targets: Array, neighbor_counts: Sequence[int]) -> Array:
    """Give rank i of k the weight ``(k + 1 - i) / distance``. The result has shape (neighbor counts, queries)."""
    xp, averages = get_namespace(targets), []
    distances, indices = (neighbors.expand_copies(values, neighbor_counts[-1])[:, 0, :] for values in neighbors[:2])
    # The floor keeps the weights of an empty list, which fractional copies can leave, from summing to 0.
    inverse_distances = xp.maximum(1 / (xp.astype(distances, xp.float64) + EPSILON), _MIN_INVERSE_DISTANCE)
    values = gather_neighbor_values(targets, indices)
    for count in neighbor_counts:
        weights = inverse_distances[:, :count] * xp.arange(count, 0, -1, dtype=xp.float64, device=targets.device)
        averages.append(xp.sum(weights / xp.sum(weights, axis=1, keepdims=True) * values[:, :count], axis=1))
    return xp.stack(averages)


def compute_mean_targets(training: TrainingSet) -> Array:
    """Average the targets of the rows that each object of ``training`` merges."""
    object_ids, copy_counts = training.object_ids, training.references.copy_counts
    fractions = training.row_weights / get_namespace(object_ids).take(copy_counts, object_ids)
    return segment_sum(convert_like(training.target.values, object_ids) * fractions, object_ids, copy_counts.shape[0])


def bin_targets(targets: Array, copy_counts: Array) -> Array:
    """Assign class codes of about equal weight, by the midrank of each target."""
    xp = get_namespace(targets)
    levels, level_ids = xp.unique_inverse(targets)
    fractions = segment_sum(copy_counts, level_ids, levels.shape[0]) / xp.sum(copy_counts)
    midranks = xp.cumulative_sum(fractions) - fractions / 2
    return xp.take(xp.astype(midranks * _TARGET_BIN_COUNT + TIE_TOLERANCE, xp.int64), level_ids)
