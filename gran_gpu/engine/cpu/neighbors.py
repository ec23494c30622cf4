"""The k-smallest reduction. Each query keeps a sorted list, and SIMD comparisons reject nearly every pair."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.distances import Strip, StripTotals, build_distance_loader
from gran_gpu.engine.cpu.kd_neighbors import find_neighbors_in_trees
from gran_gpu.engine.cpu.neighbor_lists import NeighborLists, insert_neighbor
from gran_gpu.engine.cpu.panels import STEPS_PER_CALL, compute_band_height
from gran_gpu.engine.cpu.simd import blocks
from gran_gpu.engine.cpu.simd.blocks import apply, broadcast_columns, broadcast_rows, prevent_unrolling, store
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.cpu.traversal import StripReduction, TileBounds, Traversal
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.threads import run_parallel
from gran_gpu.engine.tile_plan import Tile, plan_bands, plan_rounds
from gran_gpu.engine.types import FeatureMatrix, KernelSignature
from gran_gpu.progress import track_progress
from gran_gpu.settings import get_settings

_TILES_PER_THREAD_AND_ROUND = 3


class NeighborState(NamedTuple):
    """The inputs and the outputs of the reduction."""

    lists: NeighborLists
    query_offset: int
    """The query whose list is the first."""
    reference_ids: np.ndarray
    class_ids: np.ndarray
    class_offsets: np.ndarray
    scratch: np.ndarray
    """Room for one block."""


def find_neighbors(
    references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the results of a `NeighborReduction`, which are equal for k-d trees and for a scan of the pairs."""
    is_symmetric = (
        job.is_full_self_join
        and query_range == slice(0, job.query_count)
        and job.labels is job.classes is job.tile_filter is None
        and job.plan.subset_count == 1
    )
    results = find_neighbors_in_trees(references, job, reduction, query_range, 0.5 if is_symmetric else 1)
    squared_distances, nearest_ids = results or _scan_pairs(references, job, reduction, query_range, is_symmetric)
    np.copyto(squared_distances, np.inf, where=nearest_ids < 0)
    return squared_distances, nearest_ids


def _scan_pairs(
    references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice, is_symmetric: bool
) -> tuple[np.ndarray, np.ndarray]:
    dtype, query_count = references.values.dtype, query_range.stop - query_range.start
    lists = NeighborLists.allocate(job.get_result_shape(query_range), dtype)
    visits_ids_in_order = not is_symmetric and reduction.reference_ids is None
    variant = is_symmetric, visits_ids_in_order, job.by_class
    # Exact ranks would need so many pairs recomputed that a matrix product saves nothing here.
    traversal = Traversal(
        references, job, _build_neighbor_reduction, variant, allows_product=False, is_triangular=is_symmetric
    )
    ids = np.arange(job.reference_count) if reduction.reference_ids is None else reduction.reference_ids
    inputs = lists, query_range.start, ids.astype(np.int32), job.class_ids, job.class_offsets

    def search_tile(tile: Tile) -> None:
        traversal.run(tile, NeighborState(*inputs, np.empty((ROWS, get_block_width(dtype)), dtype)))

    if is_symmetric:
        chunk_count = 2 * _TILES_PER_THREAD_AND_ROUND * get_settings().thread_count
        side = min(math.sqrt(STEPS_PER_CALL / job.steps_per_pair), query_count / chunk_count)
        rounds = plan_rounds(job, max(1, int(side) // BOX_SIZE) * BOX_SIZE)
        with track_progress("Listing neighbors", len(rounds)) as advance:
            for tiles in rounds:
                run_parallel(search_tile, tiles)
                advance(1)
    else:
        height = compute_band_height(query_count, job.pair_count / job.query_count * job.steps_per_pair)
        run_parallel(search_tile, plan_bands(job, query_range, height))
    return lists.squared_distances[:, :, :query_count], lists.ids[:, :, :query_count]


@inlined
def _keep_nearest(
    state: NeighborState, subset: int, slot: int, first_row: int, first_reference: int, start: int, stop: int
) -> None:
    """Update lists of one entry from the scratch block, without branches: in small classes they are unpredictable."""
    distances, ids = state.lists.limits[subset, slot], state.lists.ids[subset, slot]
    for row in range(ROWS):
        index = np.uint64(first_row + row)
        min_distance, nearest_id = distances[index], ids[index, 0]
        for reference in range(start, stop):
            prevent_unrolling()
            distance = state.scratch[row, np.uint64(reference - first_reference)]
            nearest_id += (reference - nearest_id) * (distance < min_distance)
            min_distance = min(min_distance, distance)
        distances[index], ids[index, 0] = min_distance, nearest_id


def _build_neighbor_reduction(
    signature: KernelSignature, is_symmetric: bool, visits_ids_in_order: bool, by_class: bool
) -> StripReduction:
    width, load_distances = get_block_width(signature.dtype), build_distance_loader(signature)
    # In order of id, a later reference loses every tie. That matters for nominal data, where most pairs tie.
    has_candidate = blocks.any_below if visits_ids_in_order else blocks.any_at_most
    find_candidates = blocks.find_lanes_below if visits_ids_in_order else blocks.find_lanes_at_most

    @inlined
    def get_limit(state: NeighborState, first_query: int, first_subset: int, subset_stop: int) -> float:
        if by_class or subset_stop - first_subset == 1:
            return np.inf
        limit = 0.0
        for subset in range(first_subset, subset_stop):
            for row in range(ROWS):
                limit = max(limit, state.lists.limits[subset, 0, first_query - state.query_offset + row])
        return limit

    @inlined
    def reduce_strip(state: NeighborState, bounds: TileBounds, strip: Strip, totals: StripTotals, subset: int) -> None:
        lists, first_row = state.lists, strip.first_query - state.query_offset
        for block in range(strip.block_count):
            first_reference = strip.panel_indices[block] * width
            start, block_stop = first_reference, min(first_reference + width, bounds.reference_stop)
            if by_class:
                start = max(start, bounds.reference_start)
            # The references from `start` to `stop` share a slot.
            while start < block_stop:
                slot, stop = 0, block_stop
                if by_class:
                    slot = state.class_ids[start] - state.class_ids[bounds.reference_start]
                    stop = min(stop, state.class_offsets[state.class_ids[start] + 1])
                squared_distances = load_distances(totals, strip, block)
                limits = broadcast_rows(lists.limits, (subset, slot, first_row))
                if is_symmetric:
                    limits = apply(
                        "maximum", (limits, broadcast_columns(lists.limits, (subset, slot, first_reference)))
                    )
                is_improved = has_candidate(squared_distances, limits)
                if by_class and visits_ids_in_order and is_improved and lists.ids.shape[3] == 1:
                    store(state.scratch, (0, 0), squared_distances)
                    _keep_nearest(state, subset, slot, first_row, first_reference, start, stop)
                elif is_improved:
                    store(state.scratch, (0, 0), squared_distances)
                    lane_masks = find_candidates(squared_distances, limits)
                    for row in range(ROWS):
                        lanes = lane_masks[row] & ((1 << (stop - first_reference)) - (1 << (start - first_reference)))
                        while lanes:
                            lane = trailing_zeros(lanes)
                            lanes &= lanes - 1
                            squared_distance, reference = state.scratch[row, lane], first_reference + lane
                            if squared_distance <= lists.limits[subset, slot, first_row + row]:
                                insert_neighbor(
                                    lists,
                                    subset,
                                    slot,
                                    first_row + row,
                                    squared_distance,
                                    state.reference_ids[reference],
                                )
                            if is_symmetric and squared_distance <= lists.limits[subset, slot, reference]:
                                insert_neighbor(
                                    lists,
                                    subset,
                                    slot,
                                    reference,
                                    squared_distance,
                                    state.reference_ids[first_row + row],
                                )
                start = stop

    return StripReduction(get_limit, reduce_strip)
