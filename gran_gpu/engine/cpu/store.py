"""The reduction that stores every pair's similarity."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.distances import Strip, StripTotals, build_distance_loader
from gran_gpu.engine.cpu.panels import compute_band_height, store_clipped
from gran_gpu.engine.cpu.simd.blocks import apply
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.cpu.traversal import StripReduction, TileBounds, Traversal
from gran_gpu.engine.jobs import PairwiseJob, StoreReduction
from gran_gpu.engine.threads import run_parallel
from gran_gpu.engine.tile_plan import Tile, plan_bands
from gran_gpu.engine.types import FeatureMatrix, KernelSignature


class StoreState(NamedTuple):
    """The inputs and the output of the reduction."""

    parameters: np.ndarray
    result: np.ndarray
    """Shape (subsets, widths, queries, references)."""
    query_offset: int
    """The query in the first row of ``result``."""
    scratch: np.ndarray
    """Room for one block."""


def store_similarities(
    references: FeatureMatrix, job: PairwiseJob, reduction: StoreReduction, query_range: slice
) -> np.ndarray:
    """Compute the result of a `StoreReduction`."""
    dtype = references.values.dtype
    result = np.empty(job.get_result_shape(query_range), dtype)
    traversal = Traversal(
        references, job, _build_store_reduction, (reduction.kernel,), allows_product=reduction.kernel != "within"
    )

    def fill_band(band: Tile) -> None:
        scratch = np.empty((ROWS, get_block_width(dtype)), dtype)
        traversal.run(band, StoreState(reduction.parameters, result, query_range.start, scratch))

    height = compute_band_height(result.shape[2], result.shape[3] * job.steps_per_pair)
    run_parallel(fill_band, plan_bands(job, query_range, height))
    return result


def _build_store_reduction(signature: KernelSignature, kernel_name: str) -> StripReduction:
    width, load_distances, kernel = (
        get_block_width(signature.dtype),
        build_distance_loader(signature),
        f"kernel_{kernel_name}",
    )

    @inlined
    def get_limit(state: StoreState, first_query: int, first_subset: int, subset_stop: int) -> float:
        return np.inf

    @inlined
    def reduce_strip(state: StoreState, bounds: TileBounds, strip: Strip, totals: StripTotals, subset: int) -> None:
        for width_index in range(len(state.parameters)):
            matrix, parameter = state.result[subset, width_index], state.parameters[width_index]
            for block in range(strip.block_count):
                similarities = apply(kernel, (load_distances(totals, strip, block), parameter))
                column = strip.panel_indices[block] * width - bounds.reference_start
                store_clipped(matrix, strip.first_query - state.query_offset, column, similarities, state.scratch)

    return StripReduction(get_limit, reduce_strip)
