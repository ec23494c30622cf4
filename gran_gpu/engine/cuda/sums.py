"""The sum reduction. Each thread sums its pairs in registers, and flushes them to float64 after each segment."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.cuda.distances import count_values_per_pair
from gran_gpu.engine.cuda.functions import WHOLE_WARP, build_index_functions, int32, transpile_formula
from gran_gpu.engine.cuda.runtime import CudaRuntime
from gran_gpu.engine.cuda.tiling import select_tiling
from gran_gpu.engine.cuda.traversal import KernelVariant, TileReduction, Traversal
from gran_gpu.engine.jobs import PairwiseJob, SumReduction
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

MAX_SUMS_IN_REGISTERS = 12
_MAX_BATCH_SIZE = 6
# So few terms per thread lose little precision in float32.
_MAX_SEGMENT_LENGTH = 16384


def compute_sums(references: FeatureMatrix, job: PairwiseJob, reduction: SumReduction, query_range: slice) -> Array:
    """Compute the result of a `SumReduction`, in as many passes as its widths need to fit in registers."""
    width_count = len(reduction.parameters)
    pass_count = -(-width_count // max(1, MAX_SUMS_IN_REGISTERS // reduction.values.shape[0]))
    passes = [
        reduction._replace(parameters=reduction.parameters[chunk])
        for chunk in split_range(0, width_count, -(-width_count // pass_count))
    ]
    results = [_compute_pass(references, replace(job, reduction=each), each, query_range) for each in passes]
    return results[0] if len(results) == 1 else get_namespace(references.values).concat(results, axis=1)


def _compute_pass(references: FeatureMatrix, job: PairwiseJob, reduction: SumReduction, query_range: slice) -> Array:
    xp, signature, shape = get_namespace(references.values), references.signature, job.get_result_shape(query_range)
    subset_count, width_count, row_count, slot_count, _ = shape
    sums_per_subset = width_count * row_count
    batch_size = 1 if subset_count == 1 else max(1, min(_MAX_BATCH_SIZE, MAX_SUMS_IN_REGISTERS // sums_per_subset))
    # A query's sums take as many registers as this many more values for each of its pairs.
    values_per_pair = count_values_per_pair(signature, batch_size) + batch_size * sums_per_subset // 4
    options = reduction.kernel, reduction.use_repeated_squaring, width_count, row_count
    variant = KernelVariant(signature, select_tiling(signature.dtype, values_per_pair), batch_size, options)
    traversal, parameters = (
        Traversal(references, job, _build_sum_reduction, variant),
        convert_like(reduction.parameters, references.values),
    )
    totals, offset = xp.zeros(shape, dtype=xp.float64), 0 if job.is_symmetric else query_range.start
    rectangles = [(query_range, job.reference_range)]
    if job.is_symmetric:  # the pairs whose lower index is in the range, from either end
        rectangles = [
            (query_range, slice(query_range.start, job.reference_count)),
            (slice(query_range.stop, job.reference_count), query_range),
        ]
    for queries, columns in rectangles:
        sums_shape = traversal.padded_subset_count * sums_per_subset, slot_count
        for launch in traversal.plan_launches(queries, columns, 8 * math.prod(sums_shape)):
            share_sums = xp.zeros((launch.grid[2], *sums_shape, launch.rows.stop - launch.rows.start), dtype=xp.float64)
            traversal.launch(launch, columns, parameters, reduction.values, share_sums)
            sums = xp.reshape(xp.sum(share_sums, axis=0), (-1, *shape[1:4], share_sums.shape[-1]))
            totals[..., launch.rows.start - offset : launch.rows.stop - offset] += sums[:subset_count]
    return totals


def _build_sum_reduction(runtime: CudaRuntime, variant: KernelVariant) -> TileReduction:
    """The inputs are the (value rows, references) values. The output has shape (shares, sums, slots, queries)."""
    signature, tiling, batch_size, (kernel_name, use_repeated_squaring, width_count, row_count) = variant
    jit, local_array, real = runtime.jit, runtime.local_array, np.dtype(signature.dtype).type
    side, _, rows, columns, _ = tiling
    height, thread_count, shuffle_count = tiling.height, tiling.thread_count, side.bit_length() - 1
    sum_count = batch_size * width_count * row_count
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    finalize, kernel, square_similarity = (
        transpile_formula(runtime, factory, signature.dtype)
        for factory in (
            formulas.METRICS[signature.metric].finalize,
            formulas.RADIAL_FUNCTIONS[kernel_name].formula,
            formulas.square_similarity,
        )
    )

    def begin_segment(sums: Array, output: Array) -> None:
        for index in jit.range(sum_count * rows, unroll=True):
            sums[index] = 0

    def reduce_tile(
        sums: Array, totals: Array, subset: int, slot: int, left: int, stop: int, reference_start: int,
        parameters: Array, values: Array, output: Array, output_ids: Array,
    ) -> None:  # fmt: skip
        column_values = local_array(real, row_count)
        for column in jit.range(columns, unroll=True):
            reference = left + get_tile_column(column)
            for value_row in jit.range(row_count, unroll=True):
                column_values[value_row] = values[value_row, reference] if reference < stop else real(0)
            for row in jit.range(rows, unroll=True):
                squared_distance = finalize(totals[row * columns + column])
                similarity = kernel(squared_distance, parameters[0])
                for width_index in jit.range(width_count, unroll=True):
                    if width_index > 0:
                        if use_repeated_squaring:
                            similarity = square_similarity(similarity, real(0))  # subnormals cost a GPU nothing
                        else:
                            similarity = kernel(squared_distance, parameters[width_index])
                    for value_row in jit.range(row_count, unroll=True):
                        index = ((subset * width_count + width_index) * row_count + value_row) * rows + row
                        sums[index] += similarity * column_values[value_row]

    def end_segment(
        sums: Array, slot: int, separates_own_class: bool, class_ids: Array, query_start: int, output: Array
    ) -> None:
        block_sums = jit.shared_memory(real, sum_count * height)
        thread = int32(jit.threadIdx.x)
        for index in jit.range(sum_count * rows, unroll=True):
            total = sums[index]
            for shuffle in jit.range(shuffle_count, unroll=True):
                total += jit.shfl_xor_sync(WHOLE_WARP, total, 1 << shuffle, width=side)
            if thread % side == 0:
                block_sums[index // rows * height + get_tile_row(index % rows)] = total
        jit.syncthreads()
        # A loop that is not unrolled keeps the addresses of the output out of registers.
        for cell in range(thread, sum_count * height, thread_count):
            row = int32(jit.blockIdx.y) * height + cell % height
            if row < output.shape[3]:
                row_slot = int32(slot != class_ids[query_start + row]) if separates_own_class else slot
                sum_index = int32(jit.blockIdx.x) * sum_count + cell // height
                output[int32(jit.blockIdx.z), sum_index, row_slot, row] += block_sums[cell]
        jit.syncthreads()

    hooks = runtime.transpile(begin_segment), runtime.transpile(reduce_tile), runtime.transpile(end_segment)
    return TileReduction(sum_count * rows, _MAX_SEGMENT_LENGTH, *hooks)
