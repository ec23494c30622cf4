"""Rewriting a pairwise job over spatially sorted objects, where that lets the engines prune tiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob, SumReduction
from gran_gpu.engine.kd_costs import should_try_trees
from gran_gpu.engine.pruning import BOX_SIZE, BoundingBoxes, TileFilter, sort_spatially
from gran_gpu.engine.types import NOMINAL, FeatureMatrix
from gran_gpu.settings import get_settings
from gran_gpu.utils.arrays import convert_like, get_namespace, invert_permutation, make_contiguous
from gran_gpu.utils.types import Array

MIN_OBJECT_COUNT = 4096
"""With fewer queries or references, sorting costs more than pruning saves."""
_MAX_COLUMNS_FOR_SUMS = 16
# A neighbor search knows only the limits that the boxes themselves imply, which are loose in more dimensions.
_MAX_COLUMNS_FOR_NEIGHBORS = 4
_MIN_REFERENCES_FOR_NEIGHBORS = 8 * MIN_OBJECT_COUNT


def sort_job(
    references: FeatureMatrix, job: PairwiseJob
) -> tuple[FeatureMatrix, PairwiseJob, Callable[[Array], Array]]:
    """Return equivalent references and a job with a tile filter, and a function that restores a result's order.

    A job that pruning cannot speed up is returned unchanged.
    """
    if _will_try_kd_trees(references, job) or not len(columns := _select_columns(job)):
        return references, job, lambda result: result
    xp, values, reduction = get_namespace(references.values), references.values, job.reduction

    def sort_objects(features: FeatureMatrix, class_ids: Array | None) -> Array:
        return sort_spatially(xp.take(features.values, convert_like(columns, values), axis=0), class_ids)

    order = sort_objects(references, None if job.classes is None else convert_like(job.classes, values))
    query_order = order if job.queries is None else sort_objects(job.queries, None)
    references, queries = references.take(order), job.queries and job.queries.take(query_order)
    labels = job.labels and (xp.take(job.labels[0], query_order), xp.take(job.labels[1], order))
    if isinstance(reduction, SumReduction):
        reduction = reduction._replace(values=make_contiguous(xp.take(reduction.values, order, axis=1)))
        tile_filter = TileFilter.from_features(
            queries or references, references, columns, reduction.max_squared_distance
        )
    else:
        assert isinstance(reduction, NeighborReduction)
        reduction = reduction._replace(reference_ids=order)
        tile_filter = TileFilter.from_features(queries or references, references, columns, math.inf)
        tile_filter = _limit_to_neighbors(tile_filter, reduction.neighbor_count, references.object_count, labels)
    job = replace(job, reduction=reduction, queries=queries, labels=labels, tile_filter=tile_filter)
    positions = invert_permutation(query_order)
    return references, job, lambda result: xp.take(result, positions, axis=result.ndim + job.query_axis)


def _will_try_kd_trees(references: FeatureMatrix, job: PairwiseJob) -> bool:
    """Whether the CPU engine will try k-d trees, which prune better. A Dask worker may have a GPU instead."""
    settings = get_settings()
    is_local_host = (
        isinstance(references.values, np.ndarray) and settings.backend != "cupy" and settings.executor is None
    )
    return is_local_host and settings.engine != "portable" and should_try_trees(job, job.query_count)


def _select_columns(job: PairwiseJob) -> np.ndarray:
    """Return the columns to sort and bound the objects by. They are empty if the job should not be pruned."""
    plan, reduction = job.plan, job.reduction
    shared_steps = plan.steps[: plan.bounds[1 if plan.is_chained or plan.subset_count == 1 else 0]]
    columns = shared_steps[shared_steps[:, 1] <= NOMINAL, 0].astype(np.int64)
    if min(job.query_count, job.reference_count) < MIN_OBJECT_COUNT or job.reference_range != slice(
        0, job.reference_count
    ):
        return columns[:0]
    if isinstance(reduction, SumReduction):
        is_prunable = reduction.max_squared_distance < math.inf and len(columns) <= _MAX_COLUMNS_FOR_SUMS
    else:
        # The limits are upper bounds, so they need every step. With labels, only one neighbor is certain per box.
        is_prunable = (
            isinstance(reduction, NeighborReduction)
            and reduction.neighbor_count <= (BOX_SIZE - 1 if job.labels is None else 1)
            and len(columns) == len(plan.steps) <= _MAX_COLUMNS_FOR_NEIGHBORS
            and job.reference_count >= _MIN_REFERENCES_FOR_NEIGHBORS
            and job.classes is None
        )
    return columns if is_prunable else columns[:0]


def _limit_to_neighbors(
    tile_filter: TileFilter, neighbor_count: int, reference_count: int, labels: tuple[Array, Array] | None
) -> TileFilter:
    """Limit each query box by the nearest reference box that is certain to hold ``neighbor_count`` neighbors."""
    xp, limits = get_namespace(tile_filter.limits), []
    box_starts = xp.arange(0, reference_count, BOX_SIZE, device=tile_filter.limits.device)
    is_large_enough = box_starts + neighbor_count < reference_count
    if labels is not None:
        query_labels, reference_labels = (BoundingBoxes.from_values(side[None, :]) for side in labels)
    for chunk in split_rows(tile_filter.limits.shape[0], box_starts.shape[0], tile_filter.limits, CACHE_TILE_CELLS):
        is_eligible = is_large_enough
        if labels is not None:
            minima, maxima = (side[0, chunk][:, None] for side in query_labels)
            has_several_labels = reference_labels.minima != reference_labels.maxima
            is_eligible = has_several_labels | (reference_labels.maxima < minima) | (reference_labels.minima > maxima)
        limits.append(xp.min(xp.where(is_eligible, tile_filter.compute_upper_bounds(chunk), xp.inf), axis=1))
    return replace(tile_filter, limits=xp.minimum(xp.concat(limits), tile_filter.limits))
