"""The cost model that decides where the CPU engine tries k-d trees instead of a scan of all pairs.

Its unit is a step: one column of one pair in a scan.
"""

from __future__ import annotations

import numpy as np

from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.types import NOMINAL, DistancePlan

MIN_SCAN_STEPS = 3e8
"""A shorter scan ends before the trees' kernels are loaded."""

_MAX_COLUMN_COUNT = 32
_BUILD_STEPS_PER_OBJECT, _BUILD_STEPS_PER_CELL, _BUILD_STEPS_PER_TREE = 1000, 150, 5e6


def estimate_visited_count(column_count: int) -> float:
    """Estimate the objects that one query visits in uniform data. Real data usually has fewer effective dimensions."""
    return 50 * 3.0 ** min(column_count, _MAX_COLUMN_COUNT)  # about threefold with each column


def count_columns(plan: DistancePlan) -> np.ndarray:
    """Return the number of columns of each subset."""
    return plan.bounds[1:] if plan.is_chained else plan.bounds[0] + np.diff(plan.bounds)


def estimate_build_steps(job: PairwiseJob, query_count: int) -> float:
    """Estimate the steps to build one tree for each subset and slot, and to sort the queries for each subset."""
    references = job.reference_range
    object_count = references.stop - references.start + query_count
    subset_steps = object_count * (_BUILD_STEPS_PER_OBJECT + _BUILD_STEPS_PER_CELL * count_columns(job.plan))
    return float(np.sum(subset_steps + job.get_slots(references).stop * _BUILD_STEPS_PER_TREE))


def estimate_scan_steps(job: PairwiseJob, query_count: int) -> float:
    return job.pair_count * job.steps_per_pair * query_count / job.query_count


def should_try_trees(job: PairwiseJob, query_count: int) -> bool:
    """Whether k-d trees can run ``job`` for ``query_count`` of its queries, and building them risks little."""
    if not (isinstance(job.reduction, NeighborReduction) and query_count):
        return False
    column_counts, scan_steps = count_columns(job.plan), estimate_scan_steps(job, query_count)
    return (
        scan_steps >= MIN_SCAN_STEPS
        and 0 < column_counts.min() <= column_counts.max() <= _MAX_COLUMN_COUNT
        and job.plan.steps[:, 1].max() <= NOMINAL
        # The more columns, the more likely it is that a trial search rejects the trees.
        and scan_steps > estimate_build_steps(job, query_count) * (1 + column_counts.max() / 2)
    )


def estimate_tree_speedup(job: PairwiseJob) -> float:
    """Estimate the factor by which k-d trees shorten ``job`` on the CPU."""
    if not should_try_trees(job, job.query_count):
        return 1
    references = job.reference_range
    objects_per_slot = (references.stop - references.start) / job.get_slots(references).stop
    return max(1, objects_per_slot / estimate_visited_count(int(count_columns(job.plan).max())))
