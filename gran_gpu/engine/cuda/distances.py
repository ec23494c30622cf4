"""The distance tile that plugs into the CUDA tile loop. Wide data uses cuBLAS through the portable engine instead."""

from __future__ import annotations

from functools import cache

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.cuda.functions import build_index_functions, int32, transpile_formula
from gran_gpu.engine.cuda.runtime import CudaRuntime, DeviceFunction
from gran_gpu.engine.cuda.tiling import Tiling
from gran_gpu.engine.types import GROUP_END_NORM, GROUP_MEMBER, NOMINAL, NUMERIC, KernelSignature
from gran_gpu.utils.types import Array


def count_values_per_pair(signature: KernelSignature, batch_size: int) -> int:
    """Count a running total, one more for the steps that a batch of subsets shares, and two for column groups."""
    return 1 + (batch_size > 1) + 2 * (signature.max_column_type >= GROUP_MEMBER)


@cache
def build_column_distances(runtime: CudaRuntime, signature: KernelSignature, tiling: Tiling) -> DeviceFunction:
    """Build the device function that adds a range of steps to a thread's running totals."""
    jit, local_array, real = runtime.jit, runtime.local_array, np.dtype(signature.dtype).type
    _, depth, rows, columns, _ = tiling
    height, stride, pair_count = tiling.height, tiling.height + tiling.width, rows * columns
    is_numeric, has_groups = signature.max_column_type == NUMERIC, signature.max_column_type >= GROUP_MEMBER
    has_divergences = signature.max_column_type > GROUP_END_NORM
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    accumulate, mismatch, add_product, square_root, divergence = (
        transpile_formula(runtime, factory, signature.dtype)
        for factory in (
            *(formulas.METRICS[signature.metric].accumulate, formulas.mismatch, formulas.add_product),
            *(formulas.square_root, formulas.DIVERGENCES[signature.divergence]),
        )
    )

    def stage_columns(
        staged: Array, values: Array, source: int, steps: Array,
        start: int, slot_count: int, shared_count: int, skipped_count: int,
    ) -> None:  # fmt: skip
        """Copy one object's values for the next ``slot_count`` steps to this thread's cells of ``staged``."""
        for slot in range(slot_count):
            step = start + slot + (skipped_count if start + slot >= shared_count else 0)
            staged[slot * stride + int32(jit.threadIdx.x)] = values[steps[step, 0], source]

    stage_columns = runtime.transpile(stage_columns)

    def add_steps(
        totals: Array, start: int, stop: int, staged: Array, staged_types: Array, queries: Array, references: Array,
        source: int, steps: Array, shared_count: int, skipped_count: int, step_count: int,
    ) -> None:  # fmt: skip
        """Add the steps from ``start`` to ``stop`` to ``totals``, which has one element per pair of the thread.

        A block runs ``step_count`` steps in all: the first ``shared_count`` of ``steps``, and then those that are
        ``skipped_count`` further on. Calls must take them in order, because the next ``depth`` columns are copied to
        the shared arrays ``staged`` and ``staged_types`` whenever the previous ones are used up. ``source`` is the
        object that this thread copies: a query for the first ``height`` threads, and a reference for the next.
        """
        thread = int32(jit.threadIdx.x)
        left = local_array(real, rows)
        right = local_array(real, columns)
        if has_groups:
            squares = local_array(real, pair_count)
            products = local_array(real, pair_count)
            for pair in jit.range(pair_count, unroll=True):
                squares[pair] = 0
                products[pair] = 0
        while start < stop:
            first_slot = start & (depth - 1)
            if first_slot == 0:
                jit.syncthreads()
                slot_count = min(depth, step_count - start)
                if thread < height:
                    stage_columns(staged, queries, source, steps, start, slot_count, shared_count, skipped_count)
                elif thread < stride:
                    stage_columns(staged, references, source, steps, start, slot_count, shared_count, skipped_count)
                if not is_numeric:  # noqa: SIM102 (only a test of constants alone is compiled away)
                    if thread < slot_count:
                        step = start + thread + (skipped_count if start + thread >= shared_count else 0)
                        staged_types[thread] = steps[step, 1]
                jit.syncthreads()
            slot_stop = min(depth, first_slot + stop - start)
            for slot in range(first_slot, slot_stop):
                for row in jit.range(rows, unroll=True):
                    left[row] = staged[slot * stride + get_tile_row(row)]
                for column in jit.range(columns, unroll=True):
                    right[column] = staged[slot * stride + height + get_tile_column(column)]
                column_type = int32(NUMERIC)
                if not is_numeric:
                    column_type = staged_types[slot]
                if column_type == NUMERIC:
                    for pair in jit.range(pair_count, unroll=True):
                        totals[pair] = accumulate(totals[pair], left[pair // columns] - right[pair % columns])
                elif column_type == NOMINAL:
                    for pair in jit.range(pair_count, unroll=True):
                        totals[pair] = accumulate(totals[pair], mismatch(left[pair // columns] - right[pair % columns]))
                elif has_groups:
                    for pair in jit.range(pair_count, unroll=True):
                        difference = left[pair // columns] - right[pair % columns]
                        squares[pair] = add_product(squares[pair], difference, difference)
                        products[pair] = add_product(products[pair], left[pair // columns], right[pair % columns])
                    if column_type != GROUP_MEMBER:
                        for pair in jit.range(pair_count, unroll=True):
                            distance = square_root(squares[pair])
                            if has_divergences:  # noqa: SIM102
                                if column_type != GROUP_END_NORM:
                                    distance = divergence(squares[pair], products[pair])
                            totals[pair] = accumulate(totals[pair], distance)
                            squares[pair] = 0
                            products[pair] = 0
            start += slot_stop - first_slot

    return runtime.transpile(add_steps)
