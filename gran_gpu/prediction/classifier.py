"""Classification by the margin between the distances outside and inside each class."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gran_gpu.data.table import TableLike
from gran_gpu.measures.owa import OwaName, compute_ordered_averages, merge_other_classes
from gran_gpu.prediction.references import Neighbors, References
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, to_host
from gran_gpu.utils.tolerances import TIE_TOLERANCE, get_rounding_tolerance
from gran_gpu.utils.types import Array

MAX_TUNING_QUERIES = 1000

_LOG_SHARPNESS_GRID = np.arange(-2, 6.25, 0.5)
_MIN_TUNING_QUERIES = 200
_MAX_TUNING_MARGINS = 1 << 15
# Breaking ties needs the objects at the nearest distance, even if the average takes one neighbor.
_MIN_SEARCH_LENGTH = 8
_MIN_EXPONENT = -500.0


class Margins(NamedTuple):
    """The evidence for each class. The arrays have shape (neighbor counts, classes, queries)."""

    values: Array
    """The average distance outside the class minus that inside it. It is 0 where either has no object."""
    shortfalls: Array
    """The margin minus the query's largest one. It is exactly 0 for ties, and minus infinity for an empty class."""
    tie_factors: Array
    """The factors that divide the probability of tied classes among them."""

    def compute_probabilities(self, sharpness: Array | float) -> Array:
        """Compute the softmax of ``sharpness`` times the margins."""
        xp = get_namespace(self.values)
        likelihoods = xp.exp(xp.maximum(self.shortfalls * sharpness, _MIN_EXPONENT)) * self.tie_factors
        return likelihoods / xp.sum(likelihoods, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The parameters that turn the neighbors among ``references`` into class probabilities."""

    references: References
    priors: np.ndarray
    owa: OwaName
    neighbor_count: int
    sharpness: float

    @classmethod
    def fit(cls, references: References, neighbor_counts: Sequence[int], owa: OwaName) -> Self:
        """Select the sharpness, and one of the ascending ``neighbor_counts``, by the leave-one-out Brier score."""
        xp, class_count = get_namespace(references.copy_counts), references.class_count
        priors, neighbor_counts = references.compute_priors(), references.limit_neighbor_counts(neighbor_counts)
        query_count = min(MAX_TUNING_QUERIES, max(_MIN_TUNING_QUERIES, _MAX_TUNING_MARGINS // class_count))
        query_indices, weights = references.draw_queries(query_count)
        weights = weights / xp.sum(weights)
        searches = references.search_leaving_one_out(query_indices, max(_MIN_SEARCH_LENGTH, neighbor_counts[-1]))
        chunks = [_compute_margins(neighbors, neighbor_counts, owa, priors) for neighbors in searches]
        margins = Margins(*(xp.concat(arrays, axis=2) for arrays in zip(*chunks, strict=True)))
        scales = xp.sum(xp.mean(xp.abs(margins.values), axis=1) * weights, axis=1)
        scales = xp.where(scales > 0, scales, 1.0)
        is_own_class = xp.arange(class_count, device=weights.device)[:, None] == xp.take(
            references.class_codes, query_indices
        )
        expected, losses = xp.astype(is_own_class, xp.float64), []
        for log_sharpness in _LOG_SHARPNESS_GRID.tolist():
            errors = margins.compute_probabilities(math.exp(log_sharpness) / scales[:, None, None]) - expected
            losses.append(xp.sum(xp.sum(errors * errors, axis=1) * weights, axis=1))
        grid = to_host(xp.stack(losses, axis=1))
        count_index, sharpness_index = np.argwhere(grid <= grid.min() + TIE_TOLERANCE)[0].tolist()
        sharpness = math.exp(_LOG_SHARPNESS_GRID[sharpness_index]) / float(scales[count_index])
        return cls(references, priors, owa, neighbor_counts[count_index], sharpness)

    @property
    def _search_length(self) -> int:
        return max(_MIN_SEARCH_LENGTH, self.neighbor_count)

    def predict_new_rows(self, data: TableLike) -> Iterator[Array]:
        """Yield the (rows, classes) probabilities of each chunk of ``data``."""
        return map(self._compute_probabilities, self.references.search_new_rows(data, self._search_length))

    def predict_leaving_one_out(self, query_indices: Array) -> Iterator[Array]:
        """Yield the (objects, classes) probabilities of each chunk of the references at ``query_indices``."""
        return map(
            self._compute_probabilities, self.references.search_leaving_one_out(query_indices, self._search_length)
        )

    def _compute_probabilities(self, neighbors: Neighbors) -> Array:
        margins = _compute_margins(neighbors, [self.neighbor_count], self.owa, self.priors)
        return margins.compute_probabilities(self.sharpness)[0, ...].T

    def compute_memberships(self, data: TableLike, width: float) -> Iterator[Array]:
        """Yield ``(lower + upper) / 2`` for each chunk of ``data``, under the relation ``max(0, 1 - d / width)``."""
        for neighbors in self.references.search_new_rows(data, self.neighbor_count):
            xp = get_namespace(neighbors.distances)
            complements = neighbors.compute_complements(self.neighbor_count, width)
            inside, outside = (
                xp.minimum(compute_ordered_averages(rank_lists, [self.neighbor_count], self.owa)[..., 0], 1.0)
                for rank_lists in (complements, merge_other_classes(complements))
            )
            yield (outside + 1 - inside) / 2


def _compute_margins(neighbors: Neighbors, neighbor_counts: Sequence[int], owa: OwaName, priors: np.ndarray) -> Margins:
    xp, tolerance = get_namespace(neighbors.distances), get_rounding_tolerance(neighbors.distances)
    distances = neighbors.expand_copies(neighbors.distances, neighbor_counts[-1])
    inside, outside = (
        make_contiguous(xp.permute_dims(compute_ordered_averages(rank_lists, neighbor_counts, owa), (2, 1, 0)))
        for rank_lists in (distances, merge_other_classes(distances))
    )
    has_members = inside < xp.inf
    has_margin = has_members & (outside < xp.inf)
    inside, outside = xp.where(has_margin, inside, 0.0), xp.where(has_margin, outside, 0.0)
    values = outside - inside
    # If no class has a member, all are tied.
    is_candidate = has_members | ~xp.any(has_members, axis=1, keepdims=True)
    shortfalls = xp.where(is_candidate, values, -xp.inf)
    shortfalls = shortfalls - xp.max(shortfalls, axis=1, keepdims=True)
    is_tied = shortfalls >= -tolerance * (inside + outside)
    # A prior is below 1, so it decides only between equal counts.
    votes = xp.where(is_tied, (_count_nearest(neighbors, tolerance) + convert_like(priors, values)).T, 0.0)
    tie_counts = xp.sum(xp.astype(is_tied, xp.float64), axis=1, keepdims=True)
    tie_factors = xp.where(is_tied, tie_counts * (votes / xp.sum(votes, axis=1, keepdims=True)), 1.0)
    return Margins(values, xp.where(is_tied, 0.0, shortfalls), tie_factors)


def _count_nearest(neighbors: Neighbors, tolerance: float) -> Array:
    """Count each class's copies at the query's nearest distance, with shape (queries, classes)."""
    xp, distances = get_namespace(neighbors.distances), neighbors.distances[..., :_MIN_SEARCH_LENGTH]
    copy_counts = xp.ones_like(distances, dtype=xp.float64)
    if neighbors.copy_counts is not None:
        copy_counts = neighbors.copy_counts[..., :_MIN_SEARCH_LENGTH]
        distances = xp.where(copy_counts > 0, distances, xp.inf)
    is_nearest = distances <= xp.min(distances, axis=(1, 2), keepdims=True) * (1 + tolerance)
    return xp.sum(xp.where(is_nearest & (distances < xp.inf), copy_counts, 0.0), axis=2)
