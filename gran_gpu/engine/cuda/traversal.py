"""The CUDA tile loop, into which a reduction plugs.

Each query has one owner in each share of the references, so no atomic operation makes a result depend on timing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gran_gpu.engine.cuda import runtime as cuda_runtime
from gran_gpu.engine.cuda.distances import build_column_distances
from gran_gpu.engine.cuda.functions import build_index_functions, int32
from gran_gpu.engine.cuda.runtime import CudaRuntime, DeviceFunction
from gran_gpu.engine.cuda.tiling import Launch, Tiling, plan_launches
from gran_gpu.engine.devices import get_memory_budget
from gran_gpu.engine.jobs import PairwiseJob
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.types import FeatureMatrix, KernelSignature
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous
from gran_gpu.utils.types import Array


class KernelVariant(NamedTuple):
    """The compile-time constants of a kernel."""

    signature: KernelSignature
    tiling: Tiling
    batch_size: int
    """The number of subsets that one block reduces."""
    options: tuple[Any, ...]
    """The reduction's own constants."""


class TileReduction(NamedTuple):
    """A reduction, as device functions of a thread's accumulators. A segment is a run of references in one slot."""

    accumulator_count: int
    max_segment_length: int
    begin_segment: DeviceFunction
    """Takes (accumulators, output)."""
    reduce_tile: DeviceFunction
    """Takes (accumulators, totals, subset in the batch, slot, first reference, reference stop, reference offset,
    parameters, inputs, output, output ids)."""
    end_segment: DeviceFunction
    """Takes (accumulators, slot, whether the own class is separate, class ids, first query of the launch, output)."""


type ReductionBuilder = Callable[[CudaRuntime, KernelVariant], TileReduction]


class Traversal:
    """Launches the tile loop of one job."""

    def __init__(
        self, references: FeatureMatrix, job: PairwiseJob, build_reduction: ReductionBuilder, variant: KernelVariant
    ) -> None:
        self.runtime, self.job, self.variant, self.values = cuda_runtime.get_runtime(), job, variant, references.values
        xp, plan = get_namespace(references.values), job.plan
        self.kernel = _build_kernel(self.runtime, build_reduction, variant, job.labels is not None)
        self.batch_count = -(-plan.subset_count // variant.batch_size)
        self.padded_subset_count = self.batch_count * variant.batch_size
        bounds = np.pad(plan.bounds, (0, self.padded_subset_count - plan.subset_count), mode="edge")
        self.no_integers, self.no_mask = xp.empty(0, dtype=xp.int32), xp.empty((0, 0), dtype=xp.bool)
        labels = [xp.astype(side, xp.int32) for side in job.labels] if job.labels else [self.no_integers] * 2
        if job.classes is None:
            class_ids = class_offsets = self.no_integers
        else:
            class_ids, class_offsets = (
                convert_like(array.astype(np.int32), self.values) for array in (job.class_ids, job.class_offsets)
            )
        self.job_arguments = (
            *(make_contiguous((job.queries or references).values), make_contiguous(references.values)),
            *(convert_like(plan.steps, self.values), convert_like(bounds, self.values), plan.is_chained),
            *(*labels, class_ids, class_offsets, job.separates_own_class, job.excludes_diagonal),
        )

    def plan_launches(self, queries: slice, references: slice, bytes_per_query: int = 1) -> Iterator[Launch]:
        """Yield the launches for a rectangle of pairs. Each share of a launch writes ``bytes_per_query``."""
        plan = self.job.plan
        repeated_step_count = (self.batch_count - 1) * int(plan.bounds[-1 if plan.is_chained else 0])
        max_share_count = get_memory_budget(self.values) // max(1, 4 * bytes_per_query * (queries.stop - queries.start))
        return plan_launches(
            self.runtime,
            self.variant.tiling,
            self.variant.signature.dtype,
            queries,
            references.stop - references.start,
            self.job.steps_per_pair + repeated_step_count,
            self.batch_count,
            max_share_count,
        )

    def launch(
        self,
        launch: Launch,
        references: slice,
        parameters: Array,
        inputs: Array | None,
        output: Array,
        output_ids: Array | None = None,
    ) -> None:
        """Queue one launch. The last four arguments are the reduction's."""
        tile_filter = self.job.tile_filter
        box_mask = self.no_mask if tile_filter is None else tile_filter.compute_mask(launch.rows, references)
        first_class = int(self.job.class_ids[self.job.reference_range.start])
        self.runtime.launch(
            self.kernel, launch.grid, self.variant.tiling.thread_count, *self.job_arguments, first_class, box_mask,
            launch.rows.start, launch.rows.stop, references.start, references.stop, launch.share_size, parameters,
            self.no_integers if inputs is None else inputs, output,
            self.no_integers if output_ids is None else output_ids,
        )  # fmt: skip


@cache
def _build_kernel(
    runtime: CudaRuntime, build_reduction: ReductionBuilder, variant: KernelVariant, has_labels: bool
) -> DeviceFunction:
    signature, tiling, batch_size, _ = variant
    jit, local_array, real = runtime.jit, runtime.local_array, np.dtype(signature.dtype).type
    _, depth, rows, columns, _ = tiling
    height, width, pair_count, infinity = tiling.height, tiling.width, rows * columns, real(np.inf)
    get_tile_row, get_tile_column = build_index_functions(runtime, tiling)
    add_steps = build_column_distances(runtime, signature, tiling)
    accumulator_count, max_segment_length, begin_segment, reduce_tile, end_segment = build_reduction(runtime, variant)

    def is_tile_pruned(box_mask: Array, top: int, bottom: int, left: int, right: int) -> bool:
        """The bounds are inclusive, and relative to the first box of ``box_mask``."""
        is_pruned = True
        for query_box in range(top // BOX_SIZE, bottom // BOX_SIZE + 1):
            for reference_box in range(left // BOX_SIZE, right // BOX_SIZE + 1):
                if box_mask[query_box, reference_box]:
                    is_pruned = False
        return is_pruned

    is_tile_pruned = runtime.transpile(is_tile_pruned)

    # cupyx.jit has no structures, so the arguments cannot be grouped.
    def traverse_tiles(
        queries: Array, references: Array, steps: Array, bounds: Array, is_chained: bool,
        query_labels: Array, reference_labels: Array, class_ids: Array, class_offsets: Array,
        separates_own_class: bool, excludes_diagonal: bool, first_class: int, box_mask: Array,
        query_start: int, query_stop: int, reference_start: int, reference_stop: int, share_size: int,
        parameters: Array, inputs: Array, output: Array, output_ids: Array,
    ) -> None:  # fmt: skip
        """Reduce one batch of subsets between ``height`` queries and one share of the references.

        The arrays are those of `PairwiseJob`, and are empty where the job has none. ``queries`` and ``references``
        have shape (columns, objects).
        """
        staged = jit.shared_memory(real, depth * (height + width), alignment=16)
        staged_types = jit.shared_memory(np.int32, depth)
        shared = local_array(real, pair_count)
        totals = local_array(real, pair_count)
        accumulators = local_array(real, accumulator_count)
        thread = int32(jit.threadIdx.x)
        first_subset = int32(jit.blockIdx.x) * batch_size
        shared_count = bounds[first_subset if is_chained else 0]
        skipped_count = bounds[first_subset] - shared_count
        step_count = bounds[first_subset + batch_size] - skipped_count
        top = query_start + int32(jit.blockIdx.y) * height
        bottom = min(top + height, query_stop) - 1
        start = reference_start + int32(jit.blockIdx.z) * share_size
        share_stop = min(start + share_size, reference_stop)
        while start < share_stop:
            stop = start + min(share_stop - start, max_segment_length)
            class_id = first_class
            if class_ids.size > 0:
                class_id = class_ids[start]
                if not separates_own_class or (class_id >= class_ids[top] and class_id <= class_ids[bottom]):
                    stop = min(stop, class_offsets[class_id + 1])
                elif class_id < class_ids[top]:
                    stop = min(stop, class_offsets[class_ids[top]])
            begin_segment(accumulators, output)
            for left in range(start, stop, width):
                if box_mask.size > 0:
                    row_origin = query_start - query_start % BOX_SIZE
                    column_origin = reference_start - reference_start % BOX_SIZE
                    right = min(left + width, stop) - 1
                    if is_tile_pruned(
                        box_mask, top - row_origin, bottom - row_origin, left - column_origin, right - column_origin
                    ):
                        continue
                # Rows and columns past the end repeat the last one. The reductions ignore them.
                source = min(top + thread, bottom) if thread < height else min(left + thread - height, stop - 1)
                for pair in jit.range(pair_count, unroll=True):
                    shared[pair] = 0
                if has_labels:
                    for column in jit.range(columns, unroll=True):
                        label = reference_labels[min(left + get_tile_column(column), stop - 1)]
                        for row in jit.range(rows, unroll=True):
                            if label == query_labels[min(top + get_tile_row(row), bottom)]:
                                shared[row * columns + column] = infinity
                elif excludes_diagonal and left <= bottom and left + width > top:
                    for pair in jit.range(pair_count, unroll=True):
                        if top + get_tile_row(pair // columns) == left + get_tile_column(pair % columns):
                            shared[pair] = infinity
                if batch_size > 1:
                    add_steps(
                        shared, 0, shared_count, staged, staged_types, queries, references, source,
                        steps, shared_count, skipped_count, step_count,
                    )  # fmt: skip
                for subset in jit.range(batch_size, unroll=True):
                    if subset == 0 or not is_chained:
                        for pair in jit.range(pair_count, unroll=True):
                            totals[pair] = shared[pair]
                    first_step = int32(0)
                    if batch_size > 1:
                        first_step = bounds[first_subset + subset] - skipped_count
                    add_steps(
                        totals, first_step, bounds[first_subset + subset + 1] - skipped_count, staged, staged_types,
                        queries, references, source, steps, shared_count, skipped_count, step_count,
                    )  # fmt: skip
                    reduce_tile(
                        accumulators, totals, subset, class_id - first_class, left, stop, reference_start,
                        parameters, inputs, output, output_ids,
                    )  # fmt: skip
            end_segment(accumulators, class_id - first_class, separates_own_class, class_ids, query_start, output)
            start = stop

    return runtime.transpile(traverse_tiles, is_kernel=True)


@cache
def build_no_op_hooks(runtime: CudaRuntime) -> tuple[DeviceFunction, DeviceFunction]:
    """Build a ``begin_segment`` and an ``end_segment`` that do nothing."""

    def begin_segment(accumulators: Array, output: Array) -> None:
        pass

    def end_segment(
        accumulators: Array, slot: int, separates_own_class: bool, class_ids: Array, query_start: int, output: Array
    ) -> None:
        pass

    return runtime.transpile(begin_segment), runtime.transpile(end_segment)
