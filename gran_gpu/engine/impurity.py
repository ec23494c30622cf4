"""The granules that contain several classes. A pure granule stays pure when split, so a search can discard it."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.impurity"]

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gran_gpu.engine.cpu.impurity import score_columns, split_granules
from gran_gpu.engine.devices import split_rows
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.engine.grouping import (
    MAX_KEY,
    CategoricalCodes,
    ConflictPairs,
    ContingencyTable,
    Granules,
    SortedGranules,
    build_mask,
    compute_information,
    compute_run_bounds,
    compute_run_ids,
    factorize_keys,
    find_run_starts,
    get_index_dtype,
    sum_weights_by_key,
)
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.threads import map_parallel
from gran_gpu.utils.arrays import convert_like, get_namespace, segment_sum, to_host
from gran_gpu.utils.types import Array

# The compiled counting sort is fastest while its tables stay in the CPU cache.
_MAX_COMPILED_KEY_COUNT = 1 << 14
_MAX_HOST_CELLS = 1 << 19
_STEPS_PER_CELL = 30
_CALLS_PER_SEARCH_STEP = 4


class Impurity(NamedTuple):
    """Two sums over the granules of a partition: scalars, or one value per candidate column."""

    weighted_entropy: np.ndarray
    """The sum of each granule's weight times its class entropy, in bits."""
    impure_weight: np.ndarray
    """The weight of the granules that contain several classes."""


def estimate_refinement_work(object_count: int, step_count: int, columns_per_step: float) -> WorkEstimate:
    """Estimate a search over codes. Pruning and importances take about as long as the steps that select columns."""
    cell_count = 2 * object_count * step_count * columns_per_step
    return WorkEstimate(cell_count, _STEPS_PER_CELL, _CALLS_PER_SEARCH_STEP * step_count)


def should_compile_on_host(array: Array, estimate: WorkEstimate) -> bool:
    """Whether to use the compiled kernels on codes and bitsets, which exist only for NumPy arrays."""
    return isinstance(array, np.ndarray) and should_compile(array, estimate)


@dataclass(frozen=True, eq=False)
class ImpureGranules:
    """The granules of a partition that contain several classes."""

    codes: CategoricalCodes
    weights: Array | None
    """The positive weights of all objects, including the discarded ones."""
    members: SortedGranules
    is_compiled: bool
    """Whether compiled kernels do the work. Every split inherits it, so a search uses one engine throughout."""

    @classmethod
    def from_classes(
        cls, codes: CategoricalCodes, classes: Granules, weights: Array | None = None, *, is_compiled: bool
    ) -> Self:
        """Put all objects in one granule."""
        xp, index_dtype = get_namespace(classes.ids), get_index_dtype(classes.ids)
        # NumPy sorts 16-bit integers by radix sort.
        class_ids = xp.astype(classes.ids, xp.int16 if classes.size < 1 << 15 else index_dtype)
        order = xp.argsort(class_ids, stable=True)[: None if classes.size > 1 else 0]
        members = SortedGranules(
            row_indices=xp.astype(order, index_dtype),
            class_ids=xp.astype(xp.take(class_ids, order), index_dtype),
            bounds=convert_like(np.unique([0, order.shape[0]]), order),
        )
        return cls(codes, weights, members, is_compiled)

    @property
    def object_count(self) -> int:
        return self.members.row_indices.shape[0]

    @property
    def granule_count(self) -> int:
        return self.members.bounds.shape[0] - 1

    def compute_granule_ids(self) -> Array:
        """Return each member's granule."""
        return compute_run_ids(build_mask(self.members.bounds, self.object_count + 1))[:-1]

    def split(self, column_indices: Sequence[int]) -> Self:
        """Split every granule by the given columns, and discard the pure results."""
        max_key_count = _MAX_COMPILED_KEY_COUNT if self.is_compiled else MAX_KEY // max(1, self.object_count)
        result = self
        for batch, key_count in self.codes.batch_columns(column_indices, max_key_count):
            if not result.object_count:
                break
            if self.is_compiled:
                members = split_granules(self.codes, np.array(batch), key_count, result.members)
            else:
                members = result._split_by_sorting(batch)
            result = replace(self, members=members)
        return result

    def _split_by_sorting(self, column_indices: Sequence[int]) -> SortedGranules:
        xp, row_indices = get_namespace(self.codes.values), self.members.row_indices
        keys = self.codes.extend_keys(self.compute_granule_ids(), column_indices, row_indices)
        order = xp.argsort(keys, stable=True)
        is_start, class_ids = find_run_starts(xp.take(keys, order)), xp.take(self.members.class_ids, order)
        bounds = compute_run_bounds(is_start)
        is_impure = xp.take(class_ids, bounds[:-1]) != xp.take(class_ids, bounds[1:] - 1)
        kept_indices = xp.nonzero(xp.take(is_impure, compute_run_ids(is_start)))[0]
        return SortedGranules(
            row_indices=xp.take(row_indices, xp.take(order, kept_indices)),
            class_ids=xp.take(class_ids, kept_indices),
            bounds=compute_run_bounds(xp.take(is_start, kept_indices)),
        )

    def split_without_each(self, column_indices: Sequence[int]) -> Iterator[Self]:
        """Yield the split by all columns but one, for each in order. Each half reuses the split by the other half."""
        if len(column_indices) < 2 or not self.object_count:
            yield from [self] * len(column_indices)
            return
        middle = len(column_indices) // 2
        left, right = column_indices[:middle], column_indices[middle:]
        yield from self.split(right).split_without_each(left)
        yield from self.split(left).split_without_each(right)

    def build_contingency_table(self) -> ContingencyTable:
        """Sum the weights of the members by granule and class."""
        xp, granule_ids = get_namespace(self.codes.values), self.compute_granule_ids()
        is_start = find_run_starts(granule_ids, self.members.class_ids)
        starts = xp.nonzero(is_start)[0]
        return ContingencyTable(
            granule_ids=xp.take(granule_ids, starts),
            class_ids=xp.astype(xp.take(self.members.class_ids, starts), xp.int64),
            weights=segment_sum(self._get_member_weights(), compute_run_ids(is_start), starts.shape[0]),
        )

    def index_conflict_pairs(self) -> ConflictPairs:
        """Index the pairs of members that have the same granule and different classes."""
        xp, granule_ids = get_namespace(self.codes.values), self.compute_granule_ids()
        is_start = find_run_starts(granule_ids, self.members.class_ids)
        first_partners = xp.take(compute_run_bounds(is_start), compute_run_ids(is_start) + 1)
        partner_counts = xp.take(self.members.bounds, granule_ids + 1) - first_partners
        return ConflictPairs(first_partners, xp.cumulative_sum(partner_counts, include_initial=True))

    def compute_impurity(self) -> Impurity:
        """Compute the impurity of this partition."""
        if not self.object_count:
            return Impurity(np.zeros(()), np.zeros(()))
        xp, cells = get_namespace(self.codes.values), self.build_contingency_table()
        information = compute_information(cells.weights, cells.compute_granule_totals(self.granule_count))
        return Impurity(*to_host(xp.stack([xp.sum(information), xp.sum(cells.weights)])))

    def compute_impurity_with_each(self, candidates: Sequence[int]) -> Impurity:
        """Compute the impurity that remains after a split by each candidate column alone."""
        if not self.object_count or not len(candidates):
            return Impurity(np.zeros(len(candidates)), np.zeros(len(candidates)))
        if self.is_compiled:
            score_batch: Callable[[np.ndarray], np.ndarray] = partial(
                score_columns, self.codes, self.members, self.weights
            )
        else:
            score_batch = self._make_portable_scorer()
        column_indices, template = np.asarray(candidates, np.int64), self.codes.values
        # Scoring holds about twice the temporaries of a tile for each cell.
        chunks = split_rows(len(column_indices), 2 * self.object_count, template, _MAX_HOST_CELLS)
        scores = map_parallel(score_batch, [column_indices[chunk] for chunk in chunks], template, "Scoring attributes")
        return Impurity(*np.concatenate([*scores], axis=1))

    def _make_portable_scorer(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the array-API equivalent of the compiled `score_columns`."""
        xp, granule_ids = get_namespace(self.codes.values), self.compute_granule_ids()
        is_start = find_run_starts(granule_ids, self.members.class_ids)  # a run is one class of one granule
        run_ids, run_granule_ids = compute_run_ids(is_start), granule_ids[is_start]
        run_count, member_weights = run_granule_ids.shape[0], self._get_member_weights()

        def score_batch(column_indices: np.ndarray) -> np.ndarray:
            column_count, code_count = len(column_indices), int(self.codes.sizes[column_indices].max())
            codes = xp.take(self.codes.values, convert_like(column_indices, run_ids), axis=0)
            codes = xp.take(codes, self.members.row_indices, axis=1)
            # Give each column its own range of codes, so that one pass serves all columns.
            codes = xp.arange(column_count, device=run_ids.device)[:, None] * code_count + codes
            cell_keys, cell_weights = sum_weights_by_key(
                xp.reshape(codes * run_count + run_ids, (-1,)),
                column_count * code_count * run_count,
                None if member_weights is None else xp.reshape(xp.broadcast_to(member_weights, codes.shape), (-1,)),
            )
            cell_codes = cell_keys // run_count
            unique_keys, split_ids = factorize_keys(
                cell_codes * self.granule_count + xp.take(run_granule_ids, cell_keys - cell_codes * run_count),
                column_count * code_count * self.granule_count,
            )
            totals = xp.take(segment_sum(cell_weights, split_ids, unique_keys.shape[0]), split_ids)
            terms = compute_information(cell_weights, totals), xp.where(totals > cell_weights, cell_weights, 0.0)
            return to_host(xp.stack([segment_sum(term, cell_codes // code_count, column_count) for term in terms]))

        return score_batch

    def _get_member_weights(self) -> Array | None:
        if self.weights is None:
            return None
        return get_namespace(self.weights).take(self.weights, self.members.row_indices)
