"""The sum reduction. A symmetric job visits each unordered pair once, and adds it to the sums of both objects."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.distances import Strip, StripTotals, build_distance_loader
from gran_gpu.engine.cpu.panels import STEPS_PER_CALL, STRIP_SIZE, allocate_aligned, pad_to_panels, round_up_to_panels
from gran_gpu.engine.cpu.simd.blocks import (
    add_halves,
    add_to_columns,
    add_to_rows,
    apply,
    broadcast_columns,
    broadcast_rows,
    load,
    reduce_and_clear,
)
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.cpu.traversal import StripReduction, TileBounds, Traversal
from gran_gpu.engine.jobs import PairwiseJob, SumReduction
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.tile_plan import Tile, TileSums, sum_over_tiles
from gran_gpu.engine.types import FeatureMatrix, KernelSignature

_MAX_SUMS_IN_CACHE = 64


class SumState(NamedTuple):
    """The inputs and the outputs of the reduction for one tile. A sum is one (subset, width, value row)."""

    parameters: np.ndarray
    use_repeated_squaring: bool
    similarity_floor: float
    max_squared_distance: float
    values: np.ndarray
    """Shape (value rows, padded references)."""
    class_ids: np.ndarray
    class_offsets: np.ndarray
    by_class: bool
    partial_sums: np.ndarray
    """Shape (sums of one subset, ROWS, vector lanes): zeros between strips."""
    query_sums: np.ndarray
    """Shape (sums, slots, the tile's queries)."""
    reference_sums: np.ndarray
    """Shape (sums, slots, the tile's padded references). Empty unless the job is symmetric."""


class Run(NamedTuple):
    """The queries from ``top`` to ``bottom`` and the references from ``start`` to ``stop``, which share their slots."""

    top: int
    bottom: int
    start: int
    stop: int
    first_block: int
    block_stop: int
    reference_slot: int


def compute_sums(
    references: FeatureMatrix, job: PairwiseJob, reduction: SumReduction, query_range: slice
) -> np.ndarray:
    """Compute the result of a `SumReduction`."""
    dtype = references.values.dtype
    values = pad_to_panels(reduction.values, dtype)
    sums_per_subset = len(reduction.parameters) * len(values)
    variant = reduction.kernel, sums_per_subset == 1, job.is_symmetric
    traversal = Traversal(
        references,
        job,
        _build_sum_reduction,
        variant,
        allows_product=reduction.kernel != "within",
        is_triangular=job.is_symmetric,
    )

    def allocate_sums(tile: Tile, objects: slice, others: slice) -> np.ndarray:
        slots, length = job.get_slots(others), round_up_to_panels(objects.stop - objects.start, dtype)
        return allocate_aligned(
            (tile.plan.subset_count * sums_per_subset, slots.stop - slots.start, length), np.float64
        )

    def unflatten(sums: np.ndarray, objects: slice) -> np.ndarray:
        shape = (-1, len(reduction.parameters), len(values), *sums.shape[1:])
        return sums.reshape(shape)[..., : objects.stop - objects.start]

    def compute_tile_sums(tile: Tile) -> TileSums | None:
        state = SumState(
            reduction.parameters,
            reduction.use_repeated_squaring,
            reduction.similarity_floor,
            # With one subset, testing a block costs as much as reducing it.
            reduction.max_squared_distance if tile.plan.subset_count * sums_per_subset > 1 else math.inf,
            values,
            job.class_ids,
            job.class_offsets,
            not job.separates_own_class,
            allocate_aligned((sums_per_subset, ROWS, get_block_width(dtype) // 2), dtype),
            allocate_sums(tile, tile.queries, tile.references),
            allocate_sums(tile, tile.references, tile.queries) if job.is_symmetric else np.empty((0, 0, 0)),
        )
        # Each pass takes the subsets whose sums stay in cache, unless repeating the shared steps would cost more.
        shared_step_count = int(tile.plan.bounds[-2 if tile.plan.is_chained else 0])
        if not traversal.run(tile, state, max(1, max(_MAX_SUMS_IN_CACHE, shared_step_count) // sums_per_subset)):
            return None
        reference_sums = unflatten(state.reference_sums, tile.references) if job.is_symmetric else None
        return TileSums(unflatten(state.query_sums, tile.queries), reference_sums)

    side = min(math.sqrt(STEPS_PER_CALL / job.steps_per_pair), max(STRIP_SIZE, math.sqrt(job.pair_count / 18)))
    return sum_over_tiles(compute_tile_sums, job, query_range, max(1, int(side) // BOX_SIZE) * BOX_SIZE)


def _build_sum_reduction(
    signature: KernelSignature, kernel_name: str, is_single_sum: bool, is_symmetric: bool
) -> StripReduction:
    width, load_distances, kernel = (
        get_block_width(signature.dtype),
        build_distance_loader(signature),
        f"kernel_{kernel_name}",
    )

    @inlined
    def get_limit(state: SumState, first_query: int, first_subset: int, subset_stop: int) -> float:
        return state.max_squared_distance

    @inlined
    def add_run(
        state: SumState, bounds: TileBounds, strip: Strip, totals: StripTotals, run: Run, first_sum: int
    ) -> None:
        """Add the pairs of ``run`` to the partial sums of their queries, and to the sums of their references."""
        # One sum per subset is common enough to compile without the loops, and with its partial sums in registers.
        width_count, row_count = (1, 1) if is_single_sum else (len(state.parameters), len(state.values))
        similarities = row_sums = apply("full_like", (load(totals.totals, (0, 0, 0)), 0.0))
        first_query, first_parameter = strip.first_query, state.parameters[0]
        interior_length = np.uint64(max(0, run.stop - run.start - width + 1) if run.bottom - run.top == ROWS else 0)
        for block in range(run.first_block, run.block_stop):
            first_reference = strip.panel_indices[np.uint64(block)] * width
            squared_distances = load_distances(totals, strip, block)
            if np.uint64(first_reference - run.start) >= interior_length:  # unsigned, so one test covers both edges
                rows = broadcast_rows(bounds.indices, (first_query,))
                columns = broadcast_columns(bounds.indices, (first_reference,))
                squared_distances = apply("keep_range", (squared_distances, rows, run.top, run.bottom))
                squared_distances = apply("keep_range", (squared_distances, columns, run.start, run.stop))
            for width_index in range(width_count):
                if state.use_repeated_squaring and width_index > 0:
                    similarities = apply("square_similarity", (similarities, state.similarity_floor))
                else:
                    parameter = first_parameter if is_single_sum else state.parameters[width_index]
                    similarities = apply(kernel, (squared_distances, parameter))
                for row in range(row_count):
                    index = width_index * row_count + row
                    terms = apply("multiply", (similarities, broadcast_columns(state.values, (row, first_reference))))
                    if is_single_sum:
                        row_sums = add_halves(row_sums, terms)
                    else:
                        add_to_rows(state.partial_sums, (index, 0, 0), terms)
                    if is_symmetric:
                        terms = apply("multiply", (similarities, broadcast_rows(state.values, (row, first_query))))
                        cell = first_sum + index, run.reference_slot, first_reference - bounds.reference_start
                        add_to_columns(state.reference_sums, cell, terms)
        if is_single_sum:
            add_to_rows(state.partial_sums, (0, 0, 0), row_sums)

    @inlined
    def reduce_strip(state: SumState, bounds: TileBounds, strip: Strip, totals: StripTotals, subset: int) -> None:
        first_query, class_ids, sum_count = strip.first_query, state.class_ids, len(state.partial_sums)
        top, query_stop = first_query, min(first_query + ROWS, bounds.query_stop)
        while top < query_stop:
            own_class = class_ids[top] if is_symmetric else 0
            bottom = min(query_stop, state.class_offsets[own_class + 1]) if is_symmetric else query_stop
            block, start = 0, bounds.reference_start
            while block < strip.block_count and start < bounds.reference_stop:
                start = max(start, strip.panel_indices[block] * width)
                other_class = class_ids[start]
                if state.by_class:
                    stop = state.class_offsets[other_class + 1]
                    query_slot = other_class - class_ids[bounds.reference_start]
                    reference_slot = own_class - class_ids[bounds.query_start] if is_symmetric else 0
                else:
                    stop = bounds.reference_stop if other_class > own_class else state.class_offsets[other_class + 1]
                    query_slot = reference_slot = np.int64(other_class != own_class)
                block_stop = strip.block_count
                if strip.panel_indices[block_stop - 1] * width >= stop:
                    block_stop = block + 1
                    while strip.panel_indices[block_stop] * width < stop:
                        block_stop += 1
                run = Run(top, bottom, start, stop, block, block_stop, reference_slot)
                add_run(state, bounds, strip, totals, run, subset * sum_count)
                # A block that extends past the run is visited again for the next slot.
                block = block_stop - ((strip.panel_indices[block_stop - 1] + 1) * width > stop)
                for index in range(sum_count):
                    for row in range(ROWS):
                        amount = reduce_and_clear(state.partial_sums, (index, row, 0))
                        if top <= first_query + row < bottom:
                            state.query_sums[
                                subset * sum_count + index, query_slot, first_query + row - bounds.query_start
                            ] += amount
                start = stop
            top = bottom

    return StripReduction(get_limit, reduce_strip)
