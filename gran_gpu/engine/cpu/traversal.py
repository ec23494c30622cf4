"""The CPU's tile loop, into which a distance tile and a reduction plug."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.cpu.distances import Operand, Strip, StripTotals, build_column_distances, build_product_distances
from gran_gpu.engine.cpu.panels import (
    STRIP_SIZE,
    allocate_aligned,
    get_panels,
    pack_panels,
    pad_integers,
    pad_to_panels,
)
from gran_gpu.engine.cpu.simd.blocks import any_at_most, apply, broadcast_columns, broadcast_rows, load, store
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.cpu.sparse_rows import get_sparse_rows
from gran_gpu.engine.jobs import PairwiseJob
from gran_gpu.engine.products import CenteredFeatures, center_features
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.tile_plan import Tile
from gran_gpu.engine.types import NOMINAL, NUMERIC, DistancePlan, FeatureMatrix, KernelSignature

# Centering and packing the references costs about as much as comparing them with some hundred queries.
_MIN_QUERIES_FOR_PRODUCT = 1024
_MAX_STRIP_BYTES = 256 << 10


class TileBounds(NamedTuple):
    """The pairs that one call of the kernel visits."""

    query_start: int
    query_stop: int
    reference_start: int
    reference_stop: int
    excludes_diagonal: bool
    is_triangular: bool
    """Whether to visit only the pairs whose query precedes the reference."""
    box_mask: np.ndarray
    """The result of `TileFilter.compute_mask` for the tile, or an empty array."""
    indices: np.ndarray
    """0, 1, 2 and so on, as integers of the size of the floats."""
    subsets_per_pass: int


class Buffers(NamedTuple):
    """A thread's strips of running totals, and the panel behind each block."""

    zeros: np.ndarray
    shared: np.ndarray
    extended: np.ndarray
    panel_indices: np.ndarray
    scratch: np.ndarray


class StripReduction(NamedTuple):
    """A reduction, as two inlined functions of its own state."""

    get_limit: Callable[..., float]
    """From (state, first query, first subset, subset stop) to the largest squared distance that matters."""
    reduce_strip: Callable[..., None]
    """Consumes (state, bounds, strip, totals, subset)."""


class Traversal:
    """Runs the tile loop of one job, with the reduction that ``build_reduction(signature, *variant)`` returns."""

    def __init__(
        self,
        references: FeatureMatrix,
        job: PairwiseJob,
        build_reduction: Callable[..., StripReduction],
        variant: tuple[Hashable, ...],
        *,
        allows_product: bool,
        is_triangular: bool = False,
    ) -> None:
        self.job, self.is_triangular, self.dtype = job, is_triangular, references.values.dtype
        queries = job.queries or references
        uses_product = allows_product and job.allows_product and job.query_count >= _MIN_QUERIES_FOR_PRODUCT
        centered = (
            center_features(queries.values, references.values, job.plan.steps[:, 0]) if uses_product else (None, None)
        )
        labels = job.labels or (np.empty(0), np.empty(0))
        self.references = _prepare_operand(references, labels[1], centered[1])
        is_shared = job.queries is None and labels[0] is labels[1]
        self.queries = self.references if is_shared else _prepare_operand(queries, labels[0], centered[0])
        panel_count = max(len(self.queries.panels), len(self.references.panels))
        self.indices = np.arange(panel_count * get_block_width(self.dtype), dtype=f"i{self.dtype.itemsize}")
        # The test for nominal columns costs nothing, so one kernel serves tables with and without them.
        signature = references.signature._replace(max_column_type=max(NOMINAL, references.signature.max_column_type))
        self.kernel = _build_kernel(signature, uses_product, build_reduction, variant)

    def run(self, tile: Tile, state: tuple[object, ...], subsets_per_pass: int | None = None) -> bool:
        """Reduce the pairs of ``tile`` into ``state``. Return False if all of them were pruned."""
        job, width, plan = self.job, get_block_width(self.dtype), tile.plan
        mask = np.empty((0, 0), bool)
        if (
            job.tile_filter is not None
            and not (mask := job.tile_filter.compute_mask(tile.queries, tile.references)).any()
        ):
            return False
        if plan.subset_count == 1:
            plan = DistancePlan(plan.steps, plan.bounds[[1, 1]], False)
        bounds = TileBounds(
            tile.queries.start,
            tile.queries.stop,
            tile.references.start,
            tile.references.stop,
            job.excludes_diagonal,
            self.is_triangular,
            mask,
            self.indices,
            subsets_per_pass or plan.subset_count,
        )
        panel_bytes = max(1, int(plan.bounds[0])) * width * self.dtype.itemsize
        block_count = min(STRIP_SIZE // width, max(4, _MAX_STRIP_BYTES // panel_bytes))
        zeros, shared, extended = allocate_aligned((3, block_count, ROWS, width), self.dtype)
        buffers = Buffers(zeros, shared, extended, np.empty(block_count, np.int64), np.empty(block_count * width))
        self.kernel(self.queries, self.references, plan, bounds, buffers, state)
        return True


def _prepare_operand(features: FeatureMatrix, labels: np.ndarray, centered: CenteredFeatures | None) -> Operand:
    dtype = features.values.dtype
    values, squared_norms = centered or (np.empty((0, 0), dtype), np.empty(0, dtype))
    return Operand(
        get_panels(features),
        pad_integers(labels, dtype),
        pack_panels(values),
        pad_to_panels(squared_norms, dtype),
        get_sparse_rows(features),
    )


@cache
def _build_kernel(
    signature: KernelSignature,
    uses_product: bool,
    build_reduction: Callable[..., StripReduction],
    variant: tuple[Hashable, ...],
) -> Callable[..., None]:
    width, finalize = get_block_width(signature.dtype), f"finalize_{signature.metric}"
    add_steps = (build_product_distances if uses_product else build_column_distances)(signature)
    get_limit, reduce_strip = build_reduction(signature, *variant)

    @inlined
    def filter_blocks(
        totals: np.ndarray,
        queries: Operand,
        references: Operand,
        bounds: TileBounds,
        buffers: Buffers,
        strip: Strip,
        limit: float,
    ) -> int:
        """Copy ``totals`` to the shared strip with excluded pairs at infinity, and drop the blocks beyond ``limit``."""
        first_query, kept_count = strip.first_query, 0
        for block in range(strip.block_count):
            panel_index, total = buffers.panel_indices[block], load(totals, (block, 0, 0))
            first_reference = panel_index * width
            if len(queries.labels):
                reference_labels = broadcast_columns(references.labels, (first_reference,))
                total = apply("keep_unequal", (total, broadcast_rows(queries.labels, (first_query,)), reference_labels))
            if first_reference < bounds.reference_start or first_reference + width > bounds.reference_stop:
                columns = broadcast_columns(bounds.indices, (first_reference,))
                total = apply("keep_range", (total, columns, bounds.reference_start, bounds.reference_stop))
            if bounds.excludes_diagonal and first_reference <= first_query < first_reference + width:
                rows, columns = (
                    broadcast_rows(bounds.indices, (first_query,)),
                    broadcast_columns(bounds.indices, (first_reference,)),
                )
                if bounds.is_triangular:
                    total = apply("keep_ascending", (total, rows, columns))
                else:
                    total = apply("keep_unequal", (total, rows, columns))
            store(buffers.shared, (kept_count, 0, 0), total)
            buffers.panel_indices[kept_count] = panel_index
            kept_count += any_at_most(apply(finalize, (total,)), apply("full_like", (total, limit)))
        return kept_count

    def traverse_tile(
        queries: Operand,
        references: Operand,
        plan: DistancePlan,
        bounds: TileBounds,
        buffers: Buffers,
        state: tuple[object, ...],
    ) -> None:
        """Pass the queries, ``ROWS`` at a time, over each strip of references, and reduce each subset's totals."""
        subset_count, strip_length = len(plan.bounds) - 1, len(buffers.panel_indices)
        panel_stop = (bounds.reference_stop - 1) // width + 1
        for first_subset in range(0, subset_count, bounds.subsets_per_pass):
            subset_stop = min(first_subset + bounds.subsets_per_pass, subset_count)
            shared_stop = plan.bounds[first_subset + 1 if plan.is_chained else 0]
            for first_panel in range(bounds.reference_start // width, panel_stop, strip_length):
                strip_stop = min(first_panel + strip_length, panel_stop)
                is_edge = first_panel * width < bounds.reference_start or strip_stop * width > bounds.reference_stop
                for first_query in range(bounds.query_start, bounds.query_stop, ROWS):
                    block_count = _list_panels(
                        bounds, first_query, first_panel, strip_stop, width, buffers.panel_indices
                    )
                    shared = buffers.zeros
                    # The first iteration accumulates the steps that all subsets of the pass share.
                    for subset in range(first_subset - 1, subset_stop):
                        if block_count == 0:
                            break
                        is_first = subset < first_subset
                        start = 0 if is_first else max(plan.bounds[subset], shared_stop)
                        stop = shared_stop if is_first else plan.bounds[subset + 1]
                        target = buffers.shared if is_first or plan.is_chained else buffers.extended
                        strip = Strip(first_query, buffers.panel_indices, block_count, buffers.scratch)
                        last_column = -1
                        if not (is_first or plan.is_chained) and start < stop and plan.steps[stop - 1, 1] == NUMERIC:
                            last_column, stop = plan.steps[stop - 1, 0], stop - 1
                        totals = add_steps(shared, target, queries, references, strip, plan.steps, start, stop)
                        if is_first or plan.is_chained:
                            shared = totals
                        if not is_first:
                            strip_totals = StripTotals(totals, last_column, queries.panels, references.panels)
                            reduce_strip(state, bounds, strip, strip_totals, subset)
                            continue
                        limit = get_limit(state, first_query, first_subset, subset_stop)
                        has_diagonal = bounds.excludes_diagonal and first_panel <= first_query // width < strip_stop
                        if is_edge or has_diagonal or len(queries.labels) > 0 or (limit < np.inf and shared_stop > 0):
                            block_count = filter_blocks(totals, queries, references, bounds, buffers, strip, limit)
                            shared = buffers.shared

    return compiled(traverse_tile, *signature, uses_product, build_reduction.__name__, *variant, allocates=False)


@inlined
def _list_panels(
    bounds: TileBounds, first_query: int, start: int, stop: int, width: int, panel_indices: np.ndarray
) -> int:
    """Write the panels from ``start`` to ``stop`` that the queries must visit to ``panel_indices``, and count them."""
    if bounds.is_triangular:
        start = max(start, first_query // width)
    if bounds.box_mask.size == 0:
        for panel_index in range(start, stop):
            panel_indices[panel_index - start] = panel_index
        return max(0, stop - start)
    panel_count, is_needed = 0, bounds.box_mask[(first_query - bounds.query_start) // BOX_SIZE]
    for panel_index in range(start, stop):
        panel_indices[panel_count] = panel_index
        panel_count += is_needed[panel_index * width // BOX_SIZE - bounds.reference_start // BOX_SIZE]
    return panel_count
