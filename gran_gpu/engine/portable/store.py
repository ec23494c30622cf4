"""The reduction that stores every pair's similarity."""

from __future__ import annotations

from gran_gpu.engine.jobs import PairwiseJob, StoreReduction
from gran_gpu.engine.portable.similarities import iterate_similarities
from gran_gpu.engine.portable.traversal import DistanceTiles, ignore_float_errors, shift_range
from gran_gpu.engine.threads import run_parallel
from gran_gpu.engine.tile_plan import Tile
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.types import Array


def store_similarities(
    references: FeatureMatrix, job: PairwiseJob, reduction: StoreReduction, query_range: slice
) -> Array:
    """Compute the result of a `StoreReduction`."""
    distances = DistanceTiles(references, job)
    values = references.values
    result = distances.xp.empty(job.get_result_shape(query_range), dtype=values.dtype, device=values.device)

    @ignore_float_errors
    def fill_band(band: Tile) -> None:
        for tile in distances.iterate(band):
            rows, columns = (
                shift_range(tile.queries, query_range.start),
                shift_range(tile.references, job.reference_range.start),
            )
            for width_index, similarities in enumerate(iterate_similarities(distances, tile, reduction)):
                result[tile.subset, width_index, rows, columns] = similarities

    run_parallel(fill_band, distances.plan_bands(query_range), values)
    return result
