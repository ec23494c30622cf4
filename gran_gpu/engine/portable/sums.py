"""The sum reduction, as matrix products of the values with each tile of similarities."""

from __future__ import annotations

import math

from gran_gpu.engine.jobs import PairwiseJob, SumReduction
from gran_gpu.engine.portable.similarities import iterate_similarities
from gran_gpu.engine.portable.traversal import DistanceTiles, ignore_float_errors
from gran_gpu.engine.tile_plan import Tile, TileSums, sum_over_tiles
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import convert_like
from gran_gpu.utils.types import Array


def compute_sums(references: FeatureMatrix, job: PairwiseJob, reduction: SumReduction, query_range: slice) -> Array:
    """Compute the result of a `SumReduction`."""
    distances = DistanceTiles(references, job)
    xp, values = distances.xp, reduction.values
    class_ids = convert_like(job.class_ids, values)

    def match_classes(objects: slice, others: slice) -> Array:
        """Return whether each of ``objects`` is in each class that ``others`` span, with shape (classes, objects)."""
        first_class, last_class = int(job.class_ids[others.start]), int(job.class_ids[others.stop - 1])
        return xp.arange(first_class, last_class + 1, device=values.device)[:, None] == class_ids[objects]

    def split_by_class(objects: slice) -> Array:
        """Return the values with shape (values × classes, objects), so that one matrix product sums by class."""
        indicators = xp.astype(match_classes(objects, objects), values.dtype)
        return xp.reshape(values[:, objects][:, None, :] * indicators, (-1, indicators.shape[1]))

    def arrange_slots(class_sums: list[Array], objects: slice, others: slice) -> Array:
        shape = (-1, len(reduction.parameters), values.shape[0], class_sums[0].shape[0] // values.shape[0])
        totals = xp.astype(xp.reshape(xp.stack(class_sums), (*shape, objects.stop - objects.start)), xp.float64)
        if not job.separates_own_class:
            return totals
        is_own = match_classes(objects, others)
        return xp.stack([xp.sum(xp.where(mask, totals, 0.0), axis=3) for mask in (is_own, ~is_own)], axis=3)

    @ignore_float_errors
    def compute_tile_sums(tile: Tile) -> TileSums | None:
        reference_values = split_by_class(tile.references)
        query_values = split_by_class(tile.queries) if job.is_symmetric else None
        query_sums, reference_sums = [], []
        for distance_tile in distances.iterate(tile):
            for similarities in iterate_similarities(distances, distance_tile, reduction):
                query_sums.append(reference_values @ similarities.T)
                if query_values is not None:
                    reference_sums.append(query_values @ similarities)
        if not query_sums:
            return None
        return TileSums(
            arrange_slots(query_sums, tile.queries, tile.references),
            arrange_slots(reference_sums, tile.references, tile.queries) if reference_sums else None,
        )

    return sum_over_tiles(compute_tile_sums, job, query_range, math.isqrt(distances.max_cells))
