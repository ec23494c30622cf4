"""The kernel of a distance tile at several widths."""

from __future__ import annotations

from collections.abc import Iterator

from gran_gpu.engine import formulas
from gran_gpu.engine.jobs import StoreReduction, SumReduction
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.portable.traversal import DistanceTile, DistanceTiles
from gran_gpu.utils.types import Array


def iterate_similarities(
    distances: DistanceTiles, tile: DistanceTile, reduction: SumReduction | StoreReduction
) -> Iterator[Array]:
    """Yield the kernel of ``tile`` at each width."""
    xp, squared_distances, parameters = distances.xp, tile.squared_distances, reduction.parameters.tolist()
    kernel = bind_formula(formulas.RADIAL_FUNCTIONS[reduction.kernel].formula, squared_distances)
    if reduction.kernel == "within" and tile.max_errors is not None:
        is_near_radius = xp.zeros_like(squared_distances, dtype=xp.bool)
        for squared_radius in parameters:
            is_near_radius |= xp.abs(squared_distances - squared_radius) <= tile.max_errors[:, None]
        squared_distances = distances.recompute(tile, is_near_radius)
    similarities = kernel(squared_distances, parameters[0])
    yield similarities
    for parameter in parameters[1:]:
        if isinstance(reduction, SumReduction) and reduction.use_repeated_squaring:
            square = bind_formula(formulas.square_similarity, similarities)
            similarities = square(similarities, reduction.similarity_floor)
        else:
            similarities = kernel(squared_distances, parameter)
        yield similarities
