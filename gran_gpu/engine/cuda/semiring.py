"""The max-T product."""

from __future__ import annotations

from functools import cache

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.cuda import runtime as cuda_runtime
from gran_gpu.engine.cuda.functions import build_index_functions, int32, transpile_formula
from gran_gpu.engine.cuda.runtime import CudaRuntime, DeviceFunction
from gran_gpu.engine.cuda.tiling import STEPS_PER_LAUNCH, Tiling, plan_launches, select_tiling
from gran_gpu.utils.arrays import get_dtype_name, make_contiguous
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

# Transposing this much of the inner dimension at a time bounds the working memory.
_PACKED_DEPTH = 2048
_WARP_SIZE, _MAX_STACK_THREAD_COUNT = 32, 256
# The kernel for stacks reads and writes memory in each step.
_STACK_STEP_COST = 16


def compose_into(result: Array, left: Array, right: Array, tnorm: str) -> None:
    """Raise each ``result[i, j]`` to ``max_k T(left[i, k], right[k, j])``, in a matrix or a stack."""
    if result.ndim == 3:
        _compose_stacks(result, left, right, tnorm)
        return
    runtime, dtype, (row_count, column_count) = cuda_runtime.get_runtime(), get_dtype_name(result), result.shape
    # The cosine t-norm keeps a square root beside each value.
    tiling = select_tiling(dtype, 2 if tnorm == "cos" else 1)
    kernel = _build_kernel(runtime, dtype, tiling, tnorm)
    for inner in split_range(0, left.shape[1], _PACKED_DEPTH):
        factors = make_contiguous(left[:, inner].T), make_contiguous(right[inner])
        for launch in plan_launches(
            runtime, tiling, dtype, slice(0, row_count), column_count, inner.stop - inner.start
        ):
            grid = -(-column_count // tiling.width), launch.grid[1]
            runtime.launch(kernel, grid, tiling.thread_count, *factors, launch.rows.start, result)


@cache
def _build_kernel(runtime: CudaRuntime, dtype: str, tiling: Tiling, tnorm_name: str) -> DeviceFunction:
    jit, local_array, real, maximum = runtime.jit, runtime.local_array, np.dtype(dtype).type, runtime.math.fmax
    _, depth, rows, columns, _ = tiling
    height, width, stride, pair_count = tiling.height, tiling.width, tiling.height + tiling.width, rows * columns
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    tnorm = transpile_formula(runtime, formulas.TNORMS[tnorm_name], dtype)

    def compose_tile(left_transposed: Array, right: Array, row_start: int, result: Array) -> None:
        """Update one tile of ``result``. The first axis of both factors is the inner dimension."""
        staged = jit.shared_memory(real, depth * stride, alignment=16)
        maxima = local_array(real, pair_count)
        left_values = local_array(real, rows)
        right_values = local_array(real, columns)
        thread = int32(jit.threadIdx.x)
        top = row_start + int32(jit.blockIdx.y) * height
        left = int32(jit.blockIdx.x) * width
        last_row = int32(result.shape[0]) - 1
        last_column = int32(result.shape[1]) - 1
        last_inner = int32(right.shape[0]) - 1
        for pair in jit.range(pair_count, unroll=True):
            maxima[pair] = 0
        for first_inner in range(0, last_inner + 1, depth):
            jit.syncthreads()
            # Repeating the last row or column past an edge cannot change a maximum.
            if thread < height:
                for slot in jit.range(depth, unroll=True):
                    inner = min(first_inner + slot, last_inner)
                    staged[slot * stride + thread] = left_transposed[inner, min(top + thread, last_row)]
            elif thread < stride:
                for slot in jit.range(depth, unroll=True):
                    inner = min(first_inner + slot, last_inner)
                    staged[slot * stride + thread] = right[inner, min(left + thread - height, last_column)]
            jit.syncthreads()
            for slot in jit.range(depth, unroll=2):
                for row in jit.range(rows, unroll=True):
                    left_values[row] = staged[slot * stride + get_tile_row(row)]
                for column in jit.range(columns, unroll=True):
                    right_values[column] = staged[slot * stride + height + get_tile_column(column)]
                for pair in jit.range(pair_count, unroll=True):
                    maxima[pair] = maximum(
                        maxima[pair], tnorm(left_values[pair // columns], right_values[pair % columns])
                    )
        for pair in jit.range(pair_count, unroll=True):
            result_row = top + get_tile_row(pair // columns)
            result_column = left + get_tile_column(pair % columns)
            if result_row <= last_row and result_column <= last_column:
                result[result_row, result_column] = maximum(result[result_row, result_column], maxima[pair])

    return runtime.transpile(compose_tile, is_kernel=True)


def _compose_stacks(result: Array, left: Array, right: Array, tnorm: str) -> None:
    runtime, dtype, cell_count = cuda_runtime.get_runtime(), get_dtype_name(result), result.shape[1] * result.shape[2]
    kernel = _build_stack_kernel(runtime, dtype, tnorm)
    thread_count = min(_MAX_STACK_THREAD_COUNT, cell_count + -cell_count % _WARP_SIZE)
    chunk_size = max(1, int(STEPS_PER_LAUNCH[dtype] / (_STACK_STEP_COST * max(cell_count, _WARP_SIZE) * left.shape[2])))
    for chunk in split_range(0, result.shape[0], chunk_size):
        arguments = left[chunk], right[chunk], left is result, result[chunk]
        runtime.launch(kernel, (chunk.stop - chunk.start,), thread_count, *arguments)


@cache
def _build_stack_kernel(runtime: CudaRuntime, dtype: str, tnorm_name: str) -> DeviceFunction:
    jit, tnorm = runtime.jit, transpile_formula(runtime, formulas.TNORMS[tnorm_name], dtype)

    def compose_stack(left: Array, right: Array, is_closure: bool, result: Array) -> None:
        """Update one matrix of ``result`` in each block. All three stacks have the axes (matrices, rows, columns)."""
        matrix = int32(jit.blockIdx.x)
        column_count = int32(result.shape[2])
        cell_count = int32(result.shape[1]) * column_count
        for inner in range(int32(left.shape[2])):
            for cell in range(int32(jit.threadIdx.x), cell_count, int32(jit.blockDim.x)):
                row = cell // column_count
                column = cell - row * column_count
                value = tnorm(left[matrix, row, inner], right[matrix, inner, column])
                # Other threads read the pivot row and column of a closure, which only rounding could raise.
                is_pivot = is_closure and (row == inner or column == inner)
                if not is_pivot and value > result[matrix, row, column]:
                    result[matrix, row, column] = value
            jit.syncthreads()

    return runtime.transpile(compose_stack, is_kernel=True)
