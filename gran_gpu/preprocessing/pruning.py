"""Removal of the feature columns that cannot contribute to any distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.types import COORDINATE, GROUP_END_DIVERGENCE, SPARSE_ROW, ColumnType, FeatureMatrix, SparseNumbers
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, to_host


def drop_constant_columns(*feature_matrices: FeatureMatrix) -> tuple[FeatureMatrix, ...]:
    """Remove the columns that have one value across all ``feature_matrices``, which one encoder produced.

    No distance changes, but the engine does less work: most missing-value indicators, for example, are constant.
    """
    first = feature_matrices[0]
    is_varying, is_zero = _inspect_columns(feature_matrices)
    if is_varying.all():
        return feature_matrices
    attribute_count = len(first.attributes)
    attribute_ids = np.repeat(np.arange(attribute_count), np.diff(first.attribute_offsets))
    end_types = first.column_types[first.attribute_offsets[attribute_ids + 1] - 1]
    # A divergence also sums products, to which every nonzero column contributes.
    is_active = (np.bincount(attribute_ids, is_varying) > 0)[attribute_ids] | (first.divergence == "inner_product")
    is_kept = np.select(
        [end_types == end_type for end_type in (GROUP_END_DIVERGENCE, SPARSE_ROW, COORDINATE)],
        [is_active & ~is_zero, is_active, ~is_zero],
        is_varying,
    )
    # Each side has its own table of numbers, so equal row indices mean nothing.
    is_kept[[index for index, table in first.sparse_tables.items() if isinstance(table, SparseNumbers)]] = True
    kept_indices = np.flatnonzero(is_kept)
    attribute_ids, column_types = attribute_ids[is_kept], end_types[is_kept]
    offsets = np.searchsorted(attribute_ids, np.arange(attribute_count + 1))
    is_last = np.arange(len(kept_indices)) == offsets[attribute_ids + 1] - 1
    is_norm = column_types == ColumnType.GROUP_END_NORM
    column_types[~is_last & (is_norm | (column_types == GROUP_END_DIVERGENCE))] = ColumnType.GROUP_MEMBER
    column_types[is_norm & (np.diff(offsets)[attribute_ids] == 1)] = ColumnType.NUMERIC
    sparse_indices = np.flatnonzero(column_types == SPARSE_ROW).tolist()

    def select_columns(features: FeatureMatrix) -> FeatureMatrix:
        xp = get_namespace(features.values)
        values = make_contiguous(xp.take(features.values, convert_like(kept_indices, features.values), axis=0))
        tables = {index: features.sparse_tables[kept_indices[index]] for index in sparse_indices}
        return replace(
            features, values=values, column_types=column_types, attribute_offsets=offsets, sparse_tables=tables
        )

    return tuple(map(select_columns, feature_matrices))


def _inspect_columns(feature_matrices: Sequence[FeatureMatrix]) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each column has several values, and whether it is 0 throughout."""
    first_object = feature_matrices[0].values[:, :1]
    is_varying = np.zeros(first_object.shape[0], bool)
    for features in feature_matrices:
        xp, reference = get_namespace(features.values), convert_like(first_object, features.values)
        for chunk in split_rows(len(is_varying), features.object_count, features.values, 16 * CACHE_TILE_CELLS):
            is_varying[chunk] |= to_host(xp.any(features.values[chunk, :] != reference[chunk, :], axis=1))
    return is_varying, ~is_varying & (to_host(first_object)[:, 0] == 0)
