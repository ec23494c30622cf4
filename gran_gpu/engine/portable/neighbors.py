"""The k-smallest reduction. Each tile contributes the few candidates that can enter a query's list."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.portable.traversal import DistanceTile, DistanceTiles, ignore_float_errors, shift_range
from gran_gpu.engine.threads import run_parallel
from gran_gpu.engine.tile_plan import Tile
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import get_namespace, scatter_values
from gran_gpu.utils.types import Array

_SAMPLES_PER_NEIGHBOR = 16
_MAX_ID = np.iinfo(np.int32).max


def find_neighbors(
    references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice
) -> tuple[Array, Array]:
    """Compute the result of a `NeighborReduction`."""
    distances = DistanceTiles(references, job)
    xp, values = distances.xp, references.values
    nearest_distances = xp.full(job.get_result_shape(query_range), xp.inf, dtype=values.dtype, device=values.device)
    nearest_ids = xp.full(nearest_distances.shape, -1, dtype=xp.int32, device=values.device)
    ids = reduction.reference_ids
    ids = xp.astype(xp.arange(job.reference_count, device=values.device) if ids is None else ids, xp.int32)

    @ignore_float_errors
    def search_band(band: Tile) -> None:
        for tile in distances.iterate(band):
            for run in _split_by_class(tile, job):
                slot, rows = job.get_slots(run.references).start, shift_range(run.queries, query_range.start)
                lists = (run.subset, slot, rows, slice(None))
                candidates, candidate_ids = _find_candidates(distances, run, ids, nearest_distances[lists])
                nearest_distances[lists], nearest_ids[lists] = select_nearest(
                    xp.concat([nearest_distances[lists], candidates], axis=1),
                    xp.concat([nearest_ids[lists], candidate_ids], axis=1),
                    reduction.neighbor_count,
                )

    run_parallel(search_band, distances.plan_bands(query_range), values)
    return nearest_distances, nearest_ids


def _split_by_class(tile: DistanceTile, job: PairwiseJob) -> Iterator[DistanceTile]:
    start = tile.references.start
    while start < tile.references.stop:
        references = slice(start, min(tile.references.stop, int(job.class_offsets[job.class_ids[start] + 1])))
        squared_distances = tile.squared_distances[:, shift_range(references, tile.references.start)]
        yield tile._replace(references=references, squared_distances=squared_distances)
        start = references.stop


def _find_candidates(distances: DistanceTiles, tile: DistanceTile, ids: Array, nearest: Array) -> tuple[Array, Array]:
    """Return the squared distances and ids of the references that may enter each query's sorted ``nearest`` list."""
    xp, squared_distances, ids = distances.xp, tile.squared_distances, ids[tile.references]
    (query_count, reference_count), neighbor_count = squared_distances.shape, nearest.shape[1]
    if neighbor_count == 1 and tile.max_errors is None:
        return select_nearest(squared_distances, ids[None, :], 1)
    limits = xp.minimum(nearest[:, -1], float(xp.finfo(nearest.dtype).max) / 2)
    if reference_count > neighbor_count:
        # The k-th distance within a sample bounds the k-th of all, at a fraction of the cost of sorting the tile.
        stride = max(1, reference_count // max(_SAMPLES_PER_NEIGHBOR * neighbor_count, math.isqrt(reference_count)))
        limits = xp.minimum(limits, xp.sort(squared_distances[:, ::stride], axis=1)[:, neighbor_count - 1])
    is_candidate = squared_distances <= (limits if tile.max_errors is None else limits + 2 * tile.max_errors)[:, None]
    if tile.max_errors is not None:
        squared_distances = distances.recompute(tile, is_candidate)
    rows, columns = xp.nonzero(is_candidate)
    ranks = xp.arange(rows.shape[0], device=rows.device) - xp.searchsorted(rows, rows)
    width = int(xp.max(ranks)) + 1 if rows.shape[0] else 0

    def pack(values: Array, fill_value: float) -> Array:
        packed = xp.full(query_count * width, fill_value, dtype=values.dtype, device=values.device)
        return xp.reshape(scatter_values(packed, rows * width + ranks, values), (query_count, width))

    return pack(squared_distances[is_candidate], xp.inf), pack(xp.take(ids, columns), -1)


def select_nearest(squared_distances: Array, ids: Array, neighbor_count: int) -> tuple[Array, Array]:
    """Keep the ``neighbor_count`` smallest (distance, id) pairs along the last axis. Infinite ones get the id -1."""
    xp = get_namespace(squared_distances)
    if neighbor_count == 1:
        nearest = xp.min(squared_distances, axis=-1, keepdims=True)
        ids = xp.min(xp.where(squared_distances == nearest, ids, _MAX_ID), axis=-1, keepdims=True)
    else:
        order = xp.argsort(ids, axis=-1, stable=True)
        by_distance = xp.argsort(xp.take_along_axis(squared_distances, order, axis=-1), axis=-1, stable=True)
        order = xp.take_along_axis(order, by_distance[..., :neighbor_count], axis=-1)
        nearest, ids = xp.take_along_axis(squared_distances, order, axis=-1), xp.take_along_axis(ids, order, axis=-1)
    return nearest, xp.where(nearest < xp.inf, ids, -1)
