"""The reduction that stores every pair's similarity."""

from __future__ import annotations

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.cuda.distances import count_values_per_pair
from gran_gpu.engine.cuda.functions import build_index_functions, int32, transpile_formula
from gran_gpu.engine.cuda.runtime import CudaRuntime
from gran_gpu.engine.cuda.tiling import select_tiling
from gran_gpu.engine.cuda.traversal import KernelVariant, TileReduction, Traversal, build_no_op_hooks
from gran_gpu.engine.jobs import PairwiseJob, StoreReduction
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array


def store_similarities(
    references: FeatureMatrix, job: PairwiseJob, reduction: StoreReduction, query_range: slice
) -> Array:
    """Compute the result of a `StoreReduction`."""
    xp, signature = get_namespace(references.values), references.signature
    # Adjacent threads write adjacent cells. The writes limit the speed, so subsets gain nothing from sharing a block.
    tiling = select_tiling(signature.dtype, count_values_per_pair(signature, 1) + 1)._replace(run_length=1)
    traversal = Traversal(
        references, job, _build_store_reduction, KernelVariant(signature, tiling, 1, (reduction.kernel,))
    )
    result = xp.empty(job.get_result_shape(query_range), dtype=references.values.dtype)
    parameters = convert_like(reduction.parameters, references.values)
    for launch in traversal.plan_launches(query_range, job.reference_range):
        rows = slice(launch.rows.start - query_range.start, launch.rows.stop - query_range.start)
        traversal.launch(launch, job.reference_range, parameters, None, result[:, :, rows])
    return result


def _build_store_reduction(runtime: CudaRuntime, variant: KernelVariant) -> TileReduction:
    """The output has shape (subsets, widths, the launch's queries, references)."""
    signature, tiling, _, (kernel_name,) = variant
    jit, rows, columns, height = runtime.jit, tiling.rows, tiling.columns, tiling.height
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    finalize = transpile_formula(runtime, formulas.METRICS[signature.metric].finalize, signature.dtype)
    kernel = transpile_formula(runtime, formulas.RADIAL_FUNCTIONS[kernel_name].formula, signature.dtype)

    def reduce_tile(
        accumulators: Array, totals: Array, subset: int, slot: int, left: int, stop: int, reference_start: int,
        parameters: Array, inputs: Array, output: Array, output_ids: Array,
    ) -> None:  # fmt: skip
        for width_index in range(int32(parameters.size)):
            parameter = parameters[width_index]
            for row in jit.range(rows, unroll=True):
                query = int32(jit.blockIdx.y) * height + get_tile_row(row)
                if query < output.shape[2]:
                    for column in jit.range(columns, unroll=True):
                        reference = left + get_tile_column(column)
                        if reference < stop:
                            similarity = kernel(finalize(totals[row * columns + column]), parameter)
                            output[int32(jit.blockIdx.x), width_index, query, reference - reference_start] = similarity

    begin_segment, end_segment = build_no_op_hooks(runtime)
    return TileReduction(1, np.iinfo(np.int32).max, begin_segment, runtime.transpile(reduce_tile), end_segment)
