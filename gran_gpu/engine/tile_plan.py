"""The division of a pairwise job into tiles for the thread pool, which the portable and CPU engines share."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gran_gpu.engine.jobs import PairwiseJob, SumReduction
from gran_gpu.engine.threads import map_parallel
from gran_gpu.engine.types import DistancePlan
from gran_gpu.utils.arrays import get_namespace
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_MIN_TILE_COUNT = 8
_MIN_STEPS_TO_SPLIT_SUBSETS = 1e7


class Tile(NamedTuple):
    """One work item: some subsets, between a range of queries and a range of references."""

    plan: DistancePlan
    subsets: slice
    queries: slice
    references: slice


class TileSums(NamedTuple):
    """A tile's sums, with shape (subsets, widths, values, the other side's slots, objects)."""

    query_sums: Array
    reference_sums: Array | None
    """None unless the job is symmetric."""


def plan_bands(job: PairwiseJob, query_range: slice, height: int) -> list[Tile]:
    """Split the queries into bands that each visit all references, so that one thread owns each query's result."""
    subsets = slice(0, job.plan.subset_count)
    bands = split_range(query_range.start, query_range.stop, height)
    return [Tile(job.plan, subsets, queries, job.reference_range) for queries in bands]


def plan_rounds(job: PairwiseJob, side: int) -> list[list[Tile]]:
    """Cover each unordered pair of a self-join once, in rounds whose tiles share no object and so need no locks."""
    subsets, chunks = slice(0, job.plan.subset_count), split_range(0, job.reference_count, side)
    return [
        [
            Tile(job.plan, subsets, chunks[first], chunks[second])
            for first in range(len(chunks))
            if first <= (second := (round_index - first) % len(chunks))
        ]
        for round_index in range(len(chunks))
    ]


def sum_over_tiles(
    compute_sums: Callable[[Tile], TileSums | None], job: PairwiseJob, query_range: slice, side: int
) -> Array:
    """Add up ``compute_sums`` of square tiles in a fixed order. It returns None for a tile that was pruned."""
    assert isinstance(job.reduction, SumReduction)
    values = job.reduction.values
    xp = get_namespace(values)
    totals = xp.zeros(job.get_result_shape(query_range), dtype=xp.float64, device=values.device)
    offset = 0 if job.is_symmetric else query_range.start
    tiles = _plan_squares(job, query_range, side)
    for sums, (_, subsets, queries, references) in zip(map_parallel(compute_sums, tiles, values), tiles, strict=True):
        if sums is None:
            continue
        result_rows = slice(queries.start - offset, queries.stop - offset)
        totals[subsets, :, :, job.get_slots(references), result_rows] += sums.query_sums
        if sums.reference_sums is not None:
            totals[subsets, :, :, job.get_slots(queries), references] += sums.reference_sums
    return totals


def _plan_squares(job: PairwiseJob, query_range: slice, side: int) -> list[Tile]:
    first_reference, reference_stop = job.reference_range.start, job.reference_range.stop
    squares = [
        (queries, references)
        for queries in split_range(query_range.start, query_range.stop, side)
        for references in split_range(queries.start if job.is_symmetric else first_reference, reference_stop, side)
    ]
    # With few objects and many subsets, it is the subsets that keep the threads busy.
    splits_subsets = (
        len(squares) < _MIN_TILE_COUNT and job.pair_count * job.steps_per_pair > _MIN_STEPS_TO_SPLIT_SUBSETS
    )
    subset_count = job.plan.subset_count
    subset_chunks = split_range(0, subset_count, -(-subset_count // (_MIN_TILE_COUNT if splits_subsets else 1)))
    plans = [job.plan.select_subsets(subsets.start, subsets.stop) for subsets in subset_chunks]
    return [
        Tile(plan, subsets, *square) for plan, subsets in zip(plans, subset_chunks, strict=True) for square in squares
    ]
