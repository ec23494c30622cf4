"""Integer codes for equal values and for equal rows. The codes do not depend on the order of the rows."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from array_api_compat import is_array_api_obj
from pandas import factorize

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.utils.arrays import get_namespace, hash_rows, invert_permutation
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from pandas import Series

# Below this bound, counting integers is several times faster than sorting them.
_MAX_COUNTED_INTEGER = 1 << 16


def factorize_values(values: Array | Series) -> tuple[Array, Array]:
    """Return each value's rank among the distinct values (-1 if it is missing), and the sorted distinct values."""
    is_numpy = isinstance(values, np.ndarray)
    if not is_array_api_obj(values) or (is_numpy and values.dtype.kind not in "biufU"):
        return _factorize_objects(values)
    if is_numpy and values.dtype.kind in "iu" and values.min() >= 0 and values.max() < _MAX_COUNTED_INTEGER:
        is_present = np.bincount(values.astype(np.intp, copy=False)) > 0
        return (np.cumsum(is_present) - 1)[values], np.flatnonzero(is_present).astype(values.dtype)
    xp = get_namespace(values)
    if not xp.isdtype(values.dtype, "real floating") or not xp.any(is_missing := xp.isnan(values)):
        labels, codes = xp.unique_inverse(values)
        return codes, labels
    labels = xp.sort(xp.unique_values(values[~is_missing]), stable=False)
    return xp.where(is_missing, -1, xp.searchsorted(labels, values)), labels


def _factorize_objects(values: Array | Series) -> tuple[np.ndarray, np.ndarray]:
    codes, labels = factorize(values)
    labels = np.asarray(labels)
    try:
        order = np.argsort(labels, stable=True)
    except TypeError:  # numbers and text have no common order
        order = np.argsort([repr(label) for label in labels])
    return np.append(np.argsort(order), -1)[codes], labels[order]


def mark_missing(codes: Array) -> Array:
    """Convert integer ``codes`` to float64, with NaN in place of -1."""
    xp = get_namespace(codes)
    return xp.where(codes < 0, xp.nan, xp.astype(codes, xp.float64))


@dataclass(frozen=True)
class UniqueRows:
    """Objects grouped by equal values. The order of the groups depends on those values alone."""

    first_indices: Array
    """The index of one object of each group."""
    group_ids: Array
    """The index of each object's group."""


def find_unique_rows(columns: Array, hashes: Array | None = None) -> UniqueRows:
    """Group the objects of a finite (columns, objects) array that are equal in every column.

    ``hashes`` is the result of `hash_rows` for ``columns``, if the caller already has it.
    """
    xp = get_namespace(columns)
    hashes = hash_rows(columns) if hashes is None else hashes
    order = xp.argsort(hashes, stable=False)
    hashes = xp.take(hashes, order)
    is_different = hashes[1:] != hashes[:-1]
    if xp.any(~is_different):
        ties = xp.nonzero(~is_different)[0]
        if xp.any(_compare_objects(columns, xp.take(order, ties), xp.take(order, ties + 1))):
            # Unequal objects have the same hash, so sort lexicographically.
            for column_index in range(columns.shape[0]):
                order = xp.take(order, xp.argsort(xp.take(columns[column_index, :], order), stable=True))
            is_different = _compare_objects(columns, order[:-1], order[1:])
    is_group_start = xp.concat([xp.ones(1, dtype=xp.bool, device=columns.device), is_different])
    group_ids = xp.cumulative_sum(xp.astype(is_group_start, xp.int64)) - 1
    return UniqueRows(order[is_group_start], xp.take(group_ids, invert_permutation(order)))


def _compare_objects(columns: Array, left_indices: Array, right_indices: Array) -> Array:
    """Return whether each pair of objects differs in any column."""
    xp = get_namespace(columns)
    is_different = xp.zeros(left_indices.shape[0], dtype=xp.bool, device=columns.device)
    for chunk in split_rows(columns.shape[0], left_indices.shape[0], columns, 4 * CACHE_TILE_CELLS):
        block = columns[chunk, :]
        is_different |= xp.any(xp.take(block, left_indices, axis=1) != xp.take(block, right_indices, axis=1), axis=0)
    return is_different
