"""Numbering of a table's distinct rows, independent of row order, units and storage format."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.data.table import Table
from gran_gpu.data.types import is_sparse
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host

# Hashes a missing value like a number that data is unlikely to contain.
_MISSING_VALUE = -0.6180339887


def compute_row_ids(table: Table, attributes: Sequence[int], group_ids: np.ndarray | None) -> np.ndarray:
    """Number the distinct rows from 0, in the order of their hashes. Rows of different groups are distinct."""
    hash_rows = _hash_sparse_rows if is_sparse(table._matrix.values) else _hash_dense_rows
    keys = hash_rows(table, np.asarray(attributes), np.random.default_rng(0).uniform(1, 2, len(attributes)))[::-1]
    if group_ids is not None:
        keys = np.vstack([group_ids, keys])
    order = np.lexsort(keys)
    row_ids = np.empty(len(table), np.int64)
    row_ids[order] = np.cumulative_sum(np.diff(keys[:, order]).any(axis=0), include_initial=True)
    return row_ids


def _hash_dense_rows(table: Table, attributes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Compute two hashes per row, as sums over the varying attributes with one of ``factors`` each.

    The first divides values by their range, so it is independent of units. An extreme outlier rounds the other values
    of its attribute to one number there, so the second compresses the values logarithmically.
    """
    template = table._get_template()
    xp, varying_count = get_namespace(template), 0
    hashes = xp.zeros((2, len(table)), dtype=xp.float64, device=template.device)
    for chunk in split_rows(len(attributes), len(table), template, 4 * CACHE_TILE_CELLS):
        columns = xp.astype(table._get_columns(attributes[chunk]), xp.float64, copy=False)
        is_missing = xp.isnan(columns)
        has_missing = bool(xp.any(is_missing))
        minima = xp.min(xp.where(is_missing, xp.inf, columns) if has_missing else columns, axis=1, keepdims=True)
        maxima = xp.max(xp.where(is_missing, -xp.inf, columns) if has_missing else columns, axis=1, keepdims=True)
        scaled = (columns - minima) / xp.where(maxima > minima, maxima - minima, 1.0)
        varies = to_host(maxima > minima)[:, 0]
        if has_missing:
            varies = varies | to_host(xp.any(is_missing, axis=1) & ~xp.all(is_missing, axis=1))
            scaled, columns = xp.where(is_missing, _MISSING_VALUE, scaled), xp.where(is_missing, 0.0, columns)
        chunk_factors = np.where(varies, factors[varying_count + np.cumsum(varies) - 1], 0)
        varying_count += int(varies.sum())
        # A matrix product would round equal rows differently.
        multipliers = convert_like(chunk_factors[:, None], columns)
        hashes += xp.stack([xp.sum(terms * multipliers, axis=0) for terms in (scaled, xp.asinh(columns))])
    return to_host(hashes)


def _hash_sparse_rows(table: Table, attributes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Compute the hashes of `_hash_dense_rows`, up to a constant, from the stored cells alone."""
    matrix = csr_array(table._matrix.select(attributes), dtype=np.float64)
    cell_attributes = np.repeat(np.arange(len(attributes)), np.diff(matrix.indptr))
    is_missing = np.isnan(matrix.data)
    minima = np.where(np.diff(matrix.indptr) < len(table), 0, np.inf)
    maxima = -minima
    np.fmin.at(minima, cell_attributes, matrix.data)
    np.fmax.at(maxima, cell_attributes, matrix.data)
    ranges = np.where(maxima > minima, maxima - minima, 1)
    varies = (maxima > minima) | (np.bincount(cell_attributes, is_missing, len(attributes)) % len(table) > 0)
    multipliers = np.where(varies, factors[np.cumsum(varies) - 1], 0)[cell_attributes]
    missing_values = np.where(varies, minima / ranges, 0) + _MISSING_VALUE
    scaled = np.where(is_missing, missing_values[cell_attributes], matrix.data / ranges[cell_attributes])
    compressed = np.asinh(np.where(is_missing, 0, matrix.data))
    return np.stack([np.bincount(matrix.indices, terms * multipliers, len(table)) for terms in (scaled, compressed)])
