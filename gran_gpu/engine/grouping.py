"""Partitions of objects by integer codes, their sparse tables of class weights, and runs of equal keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gran_gpu.utils.arrays import get_namespace, scatter_values, segment_min, segment_sum
from gran_gpu.utils.types import Array

MAX_KEY = 1 << 62
# Up to this many possible keys per object, a lookup table is faster than sorting.
_MAX_LOOKUP_KEYS_PER_OBJECT = 16


class CategoricalCodes(NamedTuple):
    """Columns of narrow integers, which are equal where objects are indiscernible."""

    values: Array
    """Shape (columns, objects)."""
    sizes: np.ndarray
    """For each column, an exclusive upper bound on its codes."""

    def batch_columns(self, column_indices: Sequence[int], max_key_count: int) -> Iterator[tuple[list[int], int]]:
        """Yield batches of the non-constant columns, each with its number of code combinations.

        That number exceeds ``max_key_count`` only in a batch of one column.
        """
        batch: list[int] = []
        key_count = 1
        for column_index in column_indices:
            size = int(self.sizes[column_index])
            if batch and key_count * size > max_key_count:
                yield batch, key_count
                batch, key_count = [], 1
            if size > 1:
                batch.append(column_index)
                key_count *= size
        if batch:
            yield batch, key_count

    def extend_keys(self, prefixes: Array, column_indices: Sequence[int], row_indices: Array | None = None) -> Array:
        """Return int64 keys that append one mixed-radix digit per column to ``prefixes``."""
        xp = get_namespace(self.values)
        keys = xp.astype(prefixes, xp.int64, copy=True)
        for column_index in column_indices:
            column = self.values[column_index, :]
            keys *= int(self.sizes[column_index])
            keys += column if row_indices is None else xp.take(column, row_indices)
        return keys


class Granules(NamedTuple):
    """A partition of the objects."""

    ids: Array
    """Each object's granule, as int64."""
    size: int
    """The number of granules. Every id below it occurs."""


class SortedGranules(NamedTuple):
    """Objects sorted by granule and then by class."""

    row_indices: Array
    """Each object's row in the table."""
    class_ids: Array
    """Each object's class."""
    bounds: Array
    """Granule ``g`` consists of the objects ``bounds[g]:bounds[g + 1]``."""


class ConflictPairs(NamedTuple):
    """An index of the pairs of objects in a `SortedGranules` that have the same granule and different classes."""

    first_partners: Array
    """The first later object that each object is paired with. Its other partners follow consecutively."""
    offsets: Array
    """The index of each object's first pair, followed by the number of pairs."""

    def count_pairs(self) -> int:
        return int(self.offsets[-1])

    def get_objects(self, pair_indices: Array) -> tuple[Array, Array]:
        """Return the earlier and the later object of each pair."""
        xp = get_namespace(pair_indices)
        earlier = xp.searchsorted(self.offsets, pair_indices, side="right") - 1
        return earlier, xp.take(self.first_partners, earlier) + pair_indices - xp.take(self.offsets, earlier)


class ContingencyTable(NamedTuple):
    """The nonzero cells of a granule × class table, sorted by granule and then by class."""

    granule_ids: Array
    class_ids: Array
    weights: Array

    def compute_granule_totals(self, granule_count: int) -> Array:
        """Return, for each cell, the weight of its granule."""
        granule_weights = segment_sum(self.weights, self.granule_ids, granule_count)
        return get_namespace(granule_weights).take(granule_weights, self.granule_ids)


def factorize_keys(keys: Array, key_count: int) -> tuple[Array, Array]:
    """Return the sorted distinct values of int64 ``keys`` below ``key_count``, and each key's index among them."""
    xp, device = get_namespace(keys), keys.device
    if key_count > _MAX_LOOKUP_KEYS_PER_OBJECT * keys.shape[0]:
        unique_keys, inverse_indices = xp.unique_inverse(keys)
        return unique_keys, inverse_indices
    unique_keys = xp.nonzero(build_mask(keys, key_count))[0]
    lookup_table = xp.empty(key_count, dtype=get_index_dtype(keys), device=device)
    lookup_table = scatter_values(lookup_table, unique_keys, xp.arange(unique_keys.shape[0], device=device))
    return unique_keys, xp.astype(xp.take(lookup_table, keys), xp.int64, copy=False)


def build_mask(indices: Array, length: int) -> Array:
    """Return a Boolean array of ``length`` elements that is true at ``indices``."""
    xp, device = get_namespace(indices), indices.device
    mask = xp.zeros(length, dtype=xp.bool, device=device)
    return scatter_values(mask, indices, xp.ones(1, dtype=xp.bool, device=device))


def get_index_dtype(array: Array) -> DTypeLike:
    """Return int32 if it can index the last axis of ``array``, and otherwise int64."""
    xp = get_namespace(array)
    return xp.int32 if array.shape[-1] < 1 << 31 else xp.int64


def group_by_key(keys: Array, key_count: int) -> Granules:
    """Group equal int64 ``keys`` below ``key_count``. Ids are in the order of the keys."""
    unique_keys, ids = factorize_keys(keys, key_count)
    return Granules(ids, unique_keys.shape[0])


def group_by_value(values: Array) -> Granules:
    """Group equal ``values``. Ids are in the order of the values."""
    unique_values, ids = get_namespace(values).unique_inverse(values)
    return Granules(ids, unique_values.shape[0])


def refine_granules(
    codes: CategoricalCodes, column_indices: Sequence[int] | None = None, granules: Granules | None = None
) -> Granules:
    """Split ``granules`` (by default one) by the given columns (by default all). Ids are in the order of the codes."""
    xp, (column_count, object_count) = get_namespace(codes.values), codes.values.shape
    granules = granules or Granules(xp.zeros(object_count, dtype=xp.int64, device=codes.values.device), 1)
    column_indices = range(column_count) if column_indices is None else column_indices
    for batch, key_count in codes.batch_columns(column_indices, MAX_KEY // object_count):
        if granules.size == object_count:
            break
        granules = group_by_key(codes.extend_keys(granules.ids, batch), granules.size * key_count)
    return granules


def intersect_granules(left: Granules, right: Granules) -> Granules:
    """Return the coarsest partition that refines both ``left`` and ``right``."""
    return group_by_key(left.ids * right.size + right.ids, left.size * right.size)


def find_first_members(granules: Granules) -> Array:
    """Return the index of each granule's first object."""
    xp, object_count = get_namespace(granules.ids), granules.ids.shape[0]
    row_indices = xp.arange(object_count, dtype=get_index_dtype(granules.ids), device=granules.ids.device)
    return xp.astype(segment_min(row_indices, granules.ids, granules.size, object_count), xp.int64)


def renumber_by_first_appearance(granules: Granules) -> Granules:
    """Return the same partition, with ids in the order of each granule's first object."""
    _, ranks = factorize_keys(find_first_members(granules), granules.ids.shape[0])
    return Granules(get_namespace(ranks).take(ranks, granules.ids), granules.size)


def sum_weights_by_key(keys: Array, key_count: int, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct ``keys``, and the float64 sum of the positive ``weights`` (by default 1) of each."""
    xp = get_namespace(keys)
    if key_count <= 2 * keys.shape[0]:
        sums = segment_sum(weights, keys, key_count)
        unique_keys = xp.nonzero(sums)[0]
        return unique_keys, xp.take(sums, unique_keys)
    if weights is None:
        unique_keys, counts = xp.unique_counts(keys)
        return unique_keys, xp.astype(counts, xp.float64)
    unique_keys, inverse_indices = factorize_keys(keys, key_count)
    return unique_keys, segment_sum(weights, inverse_indices, unique_keys.shape[0])


def build_contingency_table(granules: Granules, classes: Granules, weights: Array | None) -> ContingencyTable:
    """Sum the object ``weights`` by granule and class."""
    keys = granules.ids * classes.size + classes.ids
    cell_keys, cell_weights = sum_weights_by_key(keys, granules.size * classes.size, weights)
    granule_ids = cell_keys // classes.size
    return ContingencyTable(granule_ids, cell_keys - granule_ids * classes.size, cell_weights)


def compute_information(weights: Array, totals: Array | float) -> Array:
    """Compute ``weights * log2(totals / weights)``, the terms of a weighted entropy. ``weights`` must be positive."""
    return weights * get_namespace(weights).log2(totals / weights)


def find_run_starts(*keys: Array) -> Array:
    """Return whether each element starts a run, in which all of ``keys`` are constant."""
    xp = get_namespace(keys[0])
    is_start = xp.ones(keys[0].shape[0], dtype=xp.bool, device=keys[0].device)
    if is_start.shape[0]:
        is_start[1:] = keys[0][1:] != keys[0][:-1]
        for key in keys[1:]:
            is_start[1:] |= key[1:] != key[:-1]
    return is_start


def compute_run_ids(is_start: Array) -> Array:
    """Return the index of each element's run."""
    xp = get_namespace(is_start)
    return xp.cumulative_sum(xp.astype(is_start, xp.int64)) - 1


def compute_run_bounds(is_start: Array) -> Array:
    """Return the start of each run, followed by the number of elements."""
    xp = get_namespace(is_start)
    return xp.nonzero(xp.concat([is_start, xp.ones(1, dtype=xp.bool, device=is_start.device)]))[0]


def group_equal_sequences(sequence_ids: Array, items: Granules) -> Granules:
    """Group the sequences that consist of equal ``items``. ``sequence_ids`` is sorted, with one id per item.

    Each iteration replaces every two adjacent items of a sequence by one, until a single item represents it.
    """
    xp = get_namespace(sequence_ids)
    while not xp.all(is_start := find_run_starts(sequence_ids)):
        sequence_starts = xp.take(compute_run_bounds(is_start), compute_run_ids(is_start))
        offsets = xp.arange(sequence_ids.shape[0], device=sequence_ids.device) - sequence_starts
        even_indices = xp.nonzero(offsets % 2 == 0)[0]
        next_items = xp.roll(xp.where(is_start, 0, items.ids + 1), -1)  # 0 marks the end of a sequence
        items = intersect_granules(
            Granules(xp.take(items.ids, even_indices), items.size),
            Granules(xp.take(next_items, even_indices), items.size + 1),
        )
        sequence_ids = xp.take(sequence_ids, even_indices)
    return items
