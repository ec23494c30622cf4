"""Running a pairwise job: on a Dask cluster or here, on the CPU or a GPU, with the engine that suits it."""

from __future__ import annotations

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from array_api_compat import is_cupy_array

from gran_gpu.engine import portable
from gran_gpu.engine.cosine import split_cosine_job
from gran_gpu.engine.dask import run_on_cluster
from gran_gpu.engine.devices import use_device_of
from gran_gpu.engine.dispatch import plan_job, select_engine
from gran_gpu.engine.jobs import Engine, NeighborReduction, PairwiseJob, run_job
from gran_gpu.engine.kd_costs import estimate_tree_speedup
from gran_gpu.engine.placement import WorkEstimate, is_device_trusted, move_to_gpu, should_use_gpu
from gran_gpu.engine.types import FeatureMatrix, SparseNumbers
from gran_gpu.engine.verification import Check
from gran_gpu.settings import get_settings
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array

# The fused engines insert into sorted lists, at a cost that grows with the square of their length.
_MAX_FUSED_NEIGHBOR_COUNT = 256
# From this width, cuBLAS and the portable reductions take fewer operations than the fused CUDA kernel.
_MIN_COLUMNS_FOR_CUBLAS = 256
# Pruning leaves an unknown share of the pairs, and the CPU prunes at a finer grain than a GPU.
_PRUNING_SPEEDUP = 8

_copies: WeakKeyDictionary[FeatureMatrix, FeatureMatrix] = WeakKeyDictionary()
"""The copy on a GPU of features on the host, or the reverse, so that repeated jobs transfer them once."""


def execute_job(references: FeatureMatrix, job: PairwiseJob) -> tuple[Array, ...]:
    """Run ``job`` where the settings say, and return its results on the device of ``references``."""
    if (client := get_settings().executor) is None:
        return _run_in_process(references, job, slice(0, job.query_count))
    host_references = _get_host_features(references)
    results = run_on_cluster(client, _run_in_process, host_references, job.convert_like(host_references.values))
    return tuple(convert_like(result, references.values) for result in results)


def _run_in_process(references: FeatureMatrix, job: PairwiseJob, query_range: slice) -> tuple[Array, ...]:
    if references.has_coordinates:
        return _run_cosine_job(references, job, query_range)
    # Dask decides from the whole job too, so that all its workers use the same engine.
    result_bytes = 8 * math.prod(job.get_result_shape(query_range))
    query_bytes = 0 if job.queries is None else 8 * math.prod(job.queries.values.shape)
    speedup = max(estimate_tree_speedup(job), 1 if job.tile_filter is None else _PRUNING_SPEEDUP)
    estimate = WorkEstimate(
        job.pair_count, job.steps_per_pair, 1, 2 * result_bytes + query_bytes, result_bytes + query_bytes, speedup
    )
    # Sparse products run on the host, so a job with them gains nothing from a GPU.
    uses_gpu = should_use_gpu(references.values, None if references.sparse_tables else estimate)
    if not uses_gpu or (results := _run_on_gpu(references, job, query_range, estimate)) is None:
        stays = get_settings().backend == "auto" and not is_cupy_array(references.values)
        placed = references if stays else _get_host_features(references)
        engine = _select_pairwise_engine(placed, job, estimate)
        results = run_job(engine, placed, job.convert_like(placed.values), query_range)
    return tuple(convert_like(result, references.values) for result in results)


def _run_cosine_job(references: FeatureMatrix, job: PairwiseJob, query_range: slice) -> tuple[Array, ...]:
    xp, device = get_namespace(references.values), references.values.device
    with plan_job(WorkEstimate(job.pair_count, job.steps_per_pair, job.plan.subset_count)):
        subset_results = (_run_in_process(*subset_job, query_range) for subset_job in split_cosine_job(references, job))
        if job.plan.subset_count == 1:
            return next(subset_results)
        results: tuple[Array, ...] = ()
        for subset, arrays in enumerate(subset_results):
            shape = job.get_result_shape(query_range)
            results = results or tuple(xp.empty(shape, dtype=array.dtype, device=device) for array in arrays)
            for result, array in zip(results, arrays, strict=True):
                result[subset, ...] = array[0, ...]
        return results


def _run_on_gpu(
    references: FeatureMatrix, job: PairwiseJob, query_range: slice, estimate: WorkEstimate
) -> tuple[Array, ...] | None:
    """Return the results, or None if ``backend="auto"`` should use the CPU after all."""
    try:
        placed = _get_gpu_features(references)
        engine = _select_pairwise_engine(placed, job, estimate)
        if not is_device_trusted(placed.values, Check.for_job(engine, placed.signature, job)):
            return None
        with use_device_of(placed.values):
            return run_job(engine, placed, job.convert_like(placed.values), query_range)
    except MemoryError:
        if is_cupy_array(references.values) or get_settings().backend == "cupy":
            raise
        _copies.pop(references, None)
        return None


def _select_pairwise_engine(references: FeatureMatrix, job: PairwiseJob, estimate: WorkEstimate) -> Engine:
    engine = select_engine(references.values, estimate)
    needs_portable = (
        not all(_has_compiled_tables(side) for side in (references, job.queries or references))
        or (isinstance(job.reduction, NeighborReduction) and job.reduction.neighbor_count > _MAX_FUSED_NEIGHBOR_COUNT)
        or (is_cupy_array(references.values) and job.allows_product and len(job.plan.steps) >= _MIN_COLUMNS_FOR_CUBLAS)
    )
    return portable if needs_portable else engine


def _has_compiled_tables(features: FeatureMatrix) -> bool:
    """Whether the fused engine of ``features`` can compare all its sparse tables. The CPU's takes complete numbers."""
    return all(
        isinstance(table, SparseNumbers)
        and table.rows.dtype == np.float64
        and features.metric != "chebyshev"
        and not is_cupy_array(features.values)
        for table in features.sparse_tables.values()
    )


def _get_gpu_features(features: FeatureMatrix) -> FeatureMatrix:
    if is_cupy_array(features.values):
        return features
    if features not in _copies:
        _copies[features] = replace(features, values=move_to_gpu(features.values))
    return _copies[features]


def _get_host_features(features: FeatureMatrix) -> FeatureMatrix:
    if not is_cupy_array(features.values):
        values = to_host(features.values)
        return features if values is features.values else replace(features, values=values)
    if features not in _copies:
        _copies[features] = replace(features, values=to_host(features.values))
    return _copies[features]
