"""Neighbor searches among distinct objects. They number the objects by value, so row order cannot affect a result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from gran_gpu.closure.number_grid import NumberGrid, find_numeric_columns
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.weights import validate_positive_weights
from gran_gpu.engine.pairwise import compute_tile, find_nearest_neighbors
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.preprocessing.duplicates import UniqueRows, find_unique_rows
from gran_gpu.preprocessing.encoder import FeatureEncoder
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.relations.features import place_features
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.universe import Universe
from gran_gpu.settings import config, get_settings
from gran_gpu.utils.arrays import convert_like, to_host

_SAMPLE_SIZE = 1024
# Among more attributes, one mean in place of a missing number changes little.
_MAX_IMPUTED_ATTRIBUTES = 32
# Products of two weights must not underflow.
_MIN_RELATIVE_WEIGHT = 1e-100

type Neighbors = tuple[np.ndarray, np.ndarray]
"""Distances and indices, with shape (queries, neighbors), nearest first. A missing neighbor has infinity and -1."""


@dataclass(frozen=True, eq=False)
class NeighborSearch(ABC):
    """Distances between distinct objects. Its methods take and return host arrays."""

    universe: Universe
    placement: Placement
    groups: UniqueRows
    """The distinct object of each row, and one row of each distinct object."""

    def compute_weights(self) -> np.ndarray:
        """Compute each distinct object's total weight, relative to the largest."""
        weights = None if self.universe.weights is None else to_host(self.universe.weights)
        if weights is not None:
            reason = "clustering assigns every object to a cluster. Remove the objects of weight 0 first."
            weights = validate_positive_weights(weights, len(weights), np.empty(0), reason)
        sums = np.bincount(self.groups.group_ids, weights)
        return np.maximum(sums / sums.max(), _MIN_RELATIVE_WEIGHT)

    @abstractmethod
    def find_neighbors(self, neighbor_count: int) -> Neighbors:
        """Find each object's nearest other objects, with ties to the lowest index."""

    @abstractmethod
    def find_nearest_outside(self, indices: np.ndarray, labels: np.ndarray) -> Neighbors:
        """Find the nearest object with another label, for each object at ``indices``."""

    @abstractmethod
    def compute_distances(self, indices: np.ndarray) -> np.ndarray:
        """Compute the matrix of the objects at ``indices``."""


def sample_squared_distances(
    search: NeighborSearch, indices: np.ndarray, required: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced ``indices`` with all ``required``, and their squared distances in an arbitrary unit.

    An infinite distance counts as twice the largest finite one.
    """
    sample = _select_evenly(indices)
    sample = sample if required is None else np.union1d(sample, required)
    distances = search.compute_distances(sample)
    is_finite = distances < np.inf
    return sample, np.where(is_finite, distances / (distances[is_finite].max() or 1), 2) ** 2


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """The distinct rows of a table, encoded on the host. Pickled estimators store it."""

    encoder: FeatureEncoder
    number_grid: NumberGrid
    features: FeatureMatrix
    row_indices: np.ndarray
    donors: FeatureMatrix | None
    """The rows that supply missing numbers. With None, the mean does."""

    def find_nearest_rows(self, data: TableLike) -> np.ndarray:
        """Find the index of the nearest fitted row to each row of ``data``, or -1 if all are infinitely far."""
        queries = self.encoder.transform(data)
        placement, queries = select_placement(queries.values), replace(queries, values=to_host(queries.values))
        queries = self.number_grid.round_numbers(self.encoder, queries)
        _fill_missing_numbers(self.encoder, queries, self.donors, placement)
        queries, references = _place_varying_columns(placement, queries, self.features)
        return np.append(self.row_indices, -1)[_search_features(references, 1, queries=queries)[1][:, 0]]


@dataclass(frozen=True, eq=False)
class TableSearch(NeighborSearch):
    """A search among the rows of a table."""

    rows: EncodedRows

    @classmethod
    def from_data(
        cls, data: TableLike, attributes: Columns | None, options: DistanceOptions, *, is_balanced: bool = True
    ) -> Self:
        """Encode ``attributes`` of a table, and merge the duplicate rows.

        With ``is_balanced``, the scaled numbers are balanced against the other attributes, and a
        missing number is taken from a near row.
        """
        table = as_table(data)
        indices = table._get_attribute_indices(attributes, warn=True)
        encoder = FeatureEncoder.fit(table, indices, options, allows_sparse_rows=True)
        encoder = replace(encoder, dtype=get_settings().dtype or "float64")
        features = encoder._encode(table, np.asarray(indices, np.int64), has_all_indicators=True)
        features = replace(features, values=to_host(features.values))
        grid = NumberGrid.fit(encoder, features, table.weights, is_balanced=is_balanced and bool(options.scale))
        features = grid.round_numbers(encoder, features)
        # Without the constant columns, a table of numbers has the same order whether it is sparse or dense.
        groups = find_unique_rows(drop_constant_columns(features)[0].values)
        features, donors, placement = features.take(groups.first_indices), None, select_placement(table._get_template())
        if is_balanced and options.metric != "cosine" and 1 < len(indices) <= _MAX_IMPUTED_ATTRIBUTES:
            donors = features.take(_select_evenly(np.arange(features.object_count)))
        _fill_missing_numbers(encoder, features, donors, placement)
        rows = EncodedRows(encoder, grid, features, groups.first_indices, donors)
        return cls(Universe.from_table(table, data), placement, groups, rows)

    @override
    def find_neighbors(self, neighbor_count: int) -> Neighbors:
        (features,) = _place_varying_columns(self.placement, self.rows.features)
        return _search_features(features, neighbor_count)

    @override
    def find_nearest_outside(self, indices: np.ndarray, labels: np.ndarray) -> Neighbors:
        (features,) = _place_varying_columns(self.placement, self.rows.features)
        return _search_features(features, 1, query_indices=indices, labels=labels)

    @override
    def compute_distances(self, indices: np.ndarray) -> np.ndarray:
        (features,) = drop_constant_columns(self.rows.features.take(indices))
        with config(backend="numpy", executor=None):  # the matrix is small, and is needed on the host
            distances = compute_tile(features, "distance", 1, np.arange(len(indices)), slice(0, len(indices)))
        return distances.astype(np.float64, copy=False)


def _select_evenly(indices: np.ndarray) -> np.ndarray:
    return indices[:: -(-len(indices) // _SAMPLE_SIZE)]


def _fill_missing_numbers(
    encoder: FeatureEncoder, features: FeatureMatrix, donors: FeatureMatrix | None, placement: Placement
) -> None:
    """Replace each missing number by that of the donor that is nearest in the other attributes.

    The mean, which the encoder supplies, may lie in another cluster. Each number's column precedes its indicator.
    """
    if donors is None:
        return
    replacements = []
    for column in find_numeric_columns(encoder, features):
        rows = np.flatnonzero(features.values[column + 1])
        if len(rows) and len(donor_rows := np.flatnonzero(donors.values[column + 1] == 0)):
            others = np.flatnonzero(features.attribute_offsets[:-1] != column).tolist()
            queries, references = _place_varying_columns(
                placement,
                features.take(rows).select_attributes(others),
                donors.take(donor_rows).select_attributes(others),
            )
            nearest = _search_features(references, 1, queries=queries)[1][:, 0]
            replacements.append((column, rows, donors.values[column, donor_rows[nearest]]))
    for column, rows, values in replacements:
        features.values[column, rows] = values


def _place_varying_columns(placement: Placement, *feature_matrices: FeatureMatrix) -> list[FeatureMatrix]:
    return [place_features(features, placement) for features in drop_constant_columns(*feature_matrices)]


def _search_features(
    features: FeatureMatrix, neighbor_count: int, queries: FeatureMatrix | None = None, **host_arrays: np.ndarray
) -> Neighbors:
    ((squared_distances, indices),) = find_nearest_neighbors(
        features,
        SubsetBatch(features.attributes),
        neighbor_count,
        queries=queries,
        allows_product=False,
        **{name: convert_like(array, features.values) for name, array in host_arrays.items()},  # type: ignore[arg-type]
    )
    return np.sqrt(to_host(squared_distances)[0], dtype=np.float64), to_host(indices)[0].astype(np.int32)
