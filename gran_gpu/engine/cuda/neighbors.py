"""The k-smallest reduction. Threads keep each list's last distance in registers, and the lists in global memory."""

from __future__ import annotations

import math

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.cuda.distances import count_values_per_pair
from gran_gpu.engine.cuda.functions import WHOLE_WARP, build_index_functions, int32, transpile_formula
from gran_gpu.engine.cuda.runtime import CudaRuntime
from gran_gpu.engine.cuda.tiling import select_tiling
from gran_gpu.engine.cuda.traversal import KernelVariant, TileReduction, Traversal, build_no_op_hooks
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.portable.neighbors import select_nearest
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array

_BATCH_SIZE = 2
_MAX_INT32 = np.iinfo(np.int32).max
_WARP_SIZE = 32


def find_neighbors(
    references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice
) -> tuple[Array, Array]:
    """Compute the results of a `NeighborReduction`."""
    xp, signature, shape = get_namespace(references.values), references.signature, job.get_result_shape(query_range)
    subset_count, slot_count, _, neighbor_count = shape
    batch_size = 1 if subset_count == 1 else _BATCH_SIZE
    tiling = select_tiling(signature.dtype, count_values_per_pair(signature, batch_size) + batch_size)
    traversal = Traversal(references, job, _build_neighbor_reduction, KernelVariant(signature, tiling, batch_size, ()))
    # In order of id, a later reference loses every tie. Otherwise each limit is raised to let ties through.
    finfo, is_ordered = np.finfo(signature.dtype), reduction.reference_ids is None
    parameters = convert_like(
        np.array([1, 0] if is_ordered else [1 + 2 * finfo.eps, finfo.tiny], signature.dtype), references.values
    )
    ids = xp.arange(job.reference_count, dtype=xp.int32) if is_ordered else xp.astype(reduction.reference_ids, xp.int32)
    nearest = xp.empty(shape, dtype=references.values.dtype), xp.empty(shape, dtype=xp.int32)
    list_count = traversal.padded_subset_count * slot_count
    for launch in traversal.plan_launches(query_range, job.reference_range, 48 * list_count * neighbor_count):
        query_count = launch.rows.stop - launch.rows.start
        lists_shape = traversal.padded_subset_count, slot_count, query_count, launch.grid[2] * neighbor_count
        lists = xp.full(lists_shape, math.inf, dtype=references.values.dtype), xp.full(lists_shape, -1, dtype=xp.int32)
        traversal.launch(launch, job.reference_range, parameters, ids, *lists)
        rows = slice(launch.rows.start - query_range.start, launch.rows.stop - query_range.start)
        for result, merged in zip(
            nearest, lists if launch.grid[2] == 1 else select_nearest(*lists, neighbor_count), strict=True
        ):
            result[:, :, rows] = merged[:subset_count]
    return nearest


def _build_neighbor_reduction(runtime: CudaRuntime, variant: KernelVariant) -> TileReduction:
    """The inputs are the references' ids. Both outputs have shape (subsets, slots, queries, shares × neighbors).

    The parameters are a factor and an offset, which turn a list's last distance into its exclusive limit.
    """
    signature, tiling, batch_size, _ = variant
    jit, real, minimum = runtime.jit, np.dtype(signature.dtype).type, runtime.math.fmin
    side, _, rows, columns, _ = tiling
    height, infinity, warp_size = tiling.height, real(np.inf), min(_WARP_SIZE, tiling.thread_count)
    row_shuffle_count, warp_shuffle_count = side.bit_length() - 1, warp_size.bit_length() - 1
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    finalize = transpile_formula(runtime, formulas.METRICS[signature.metric].finalize, signature.dtype)

    def holds_in_warp(condition: bool) -> bool:
        flag = int32(condition)
        for shuffle in jit.range(warp_shuffle_count, unroll=True):
            flag |= jit.shfl_xor_sync(WHOLE_WARP, flag, 1 << shuffle, width=warp_size)
        return flag != 0

    def insert_neighbor(
        distances: Array, ids: Array, subset: int, slot: int, query: int, distance: float, reference_id: int
    ) -> float:
        """Insert into this share's sorted list, unless it would come last. Return the list's last distance."""
        neighbor_count = int32(distances.shape[3]) // int32(jit.gridDim.z)
        first = int32(jit.blockIdx.z) * neighbor_count
        last = first + neighbor_count - 1
        position = last + 1
        while position > first:
            previous_distance = distances[subset, slot, query, position - 1]
            previous_id = ids[subset, slot, query, position - 1]
            if previous_distance < distance or (previous_distance == distance and previous_id < reference_id):
                break
            if position <= last:
                distances[subset, slot, query, position] = previous_distance
                ids[subset, slot, query, position] = previous_id
            position -= 1
        if position <= last:
            distances[subset, slot, query, position] = distance
            ids[subset, slot, query, position] = reference_id
        return distances[subset, slot, query, last]

    holds_in_warp, insert_neighbor = runtime.transpile(holds_in_warp), runtime.transpile(insert_neighbor)

    def begin_segment(limits: Array, distances: Array) -> None:
        for index in jit.range(batch_size * rows, unroll=True):
            is_query = int32(jit.blockIdx.y) * height + get_tile_row(index % rows) < distances.shape[2]
            limits[index] = infinity if is_query else real(-1)

    def reduce_tile(
        limits: Array, totals: Array, subset: int, slot: int, left: int, stop: int, reference_start: int,
        parameters: Array, reference_ids: Array, distances: Array, ids: Array,
    ) -> None:  # fmt: skip
        for row in jit.range(rows, unroll=True):
            row_minimum = totals[row * columns]
            for column in jit.range(1, columns, unroll=True):
                row_minimum = minimum(row_minimum, totals[row * columns + column])
            has_candidate = finalize(row_minimum) < limits[subset * rows + row]
            # The threads of a row take its candidates in order, each time the first after the previous one.
            previous_distance = real(-1)
            previous_id = int32(-1)
            while holds_in_warp(has_candidate):
                distance = infinity
                reference_id = int32(_MAX_INT32)
                candidate_count = int32(0)
                for column in jit.range(columns, unroll=True):
                    reference = left + get_tile_column(column)
                    candidate = finalize(totals[row * columns + column])
                    if reference < stop and candidate < limits[subset * rows + row]:
                        candidate_id = reference_ids[reference]
                        if candidate > previous_distance or (
                            candidate == previous_distance and candidate_id > previous_id
                        ):
                            candidate_count += 1
                            if candidate < distance or (candidate == distance and candidate_id < reference_id):
                                distance = candidate
                                reference_id = candidate_id
                own_id = reference_id
                for shuffle in jit.range(row_shuffle_count, unroll=True):
                    other_distance = jit.shfl_xor_sync(WHOLE_WARP, distance, 1 << shuffle, width=side)
                    other_id = jit.shfl_xor_sync(WHOLE_WARP, reference_id, 1 << shuffle, width=side)
                    if other_distance < distance or (other_distance == distance and other_id < reference_id):
                        distance = other_distance
                        reference_id = other_id
                limit = limits[subset * rows + row]
                if distance < infinity and int32(jit.threadIdx.x) % side == 0:
                    query = int32(jit.blockIdx.y) * height + get_tile_row(row)
                    first_subset = int32(jit.blockIdx.x) * batch_size
                    last_distance = insert_neighbor(
                        distances, ids, first_subset + subset, slot, query, distance, reference_id
                    )
                    limit = last_distance * parameters[0] + parameters[1]
                for shuffle in jit.range(row_shuffle_count, unroll=True):
                    limit = minimum(limit, jit.shfl_xor_sync(WHOLE_WARP, limit, 1 << shuffle, width=side))
                limits[subset * rows + row] = limit
                previous_distance = distance
                previous_id = reference_id
                has_candidate = distance < limit and candidate_count > int32(own_id == reference_id)

    hooks = runtime.transpile(begin_segment), runtime.transpile(reduce_tile), build_no_op_hooks(runtime)[1]
    return TileReduction(batch_size * rows, _MAX_INT32, *hooks)
