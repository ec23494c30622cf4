"""The k-smallest reduction by one k-d tree for each subset and slot, where a trial search shows that it is faster."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from gran_gpu.engine.cpu.kd_order import sort_in_kd_order
from gran_gpu.engine.cpu.kd_tree import KDTree, Labels, Queries
from gran_gpu.engine.cpu.neighbor_lists import NeighborLists
from gran_gpu.engine.cpu.panels import pad_integers
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.kd_costs import count_columns, estimate_build_steps, estimate_scan_steps, should_try_trees
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import invert_permutation

_MIN_TRIAL_GROUPS, _MAX_TRIAL_GROUPS, _QUERIES_PER_TRIAL_GROUP = 8, 64, 1024
# A block of a tree takes this many steps of a scan for each pair and column, and this many more for each pair.
_STEPS_PER_COLUMN, _STEPS_PER_PAIR = 1.1, 10
# One insertion into a sorted list, with its mispredicted branches.
_STEPS_PER_INSERTION = 400


def find_neighbors_in_trees(
    references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice, scan_fraction: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the squared distances and the ids, or None if a scan of ``scan_fraction`` of the pairs is faster."""
    query_count, dtype = query_range.stop - query_range.start, references.values.dtype
    if not should_try_trees(job, query_count):
        return None
    trees = _TreeCache(references, job, reduction, query_range)
    tree_steps = trees.estimate_search_steps() + estimate_build_steps(job, query_count)
    shape = job.get_result_shape(query_range)
    # A scan inserts about ln(references / neighbors) times for each entry of a list, and a tree about twice.
    extra_insertions = math.prod(shape) * max(0, math.log(job.reference_count / shape[1] / shape[3]) - 2)
    if tree_steps > scan_fraction * estimate_scan_steps(job, query_count) + _STEPS_PER_INSERTION * extra_insertions:
        return None
    squared_distances, ids = np.empty(shape, dtype), np.empty(shape, np.int32)
    for subset in range(shape[0]):
        queries = trees.get_queries(subset)
        positions = invert_permutation(queries.indices)
        for slot in range(shape[1]):
            lists, _ = trees.search(subset, slot, queries)
            lists.squared_distances[0, 0].take(positions, axis=0, out=squared_distances[subset, slot], mode="clip")
            lists.ids[0, 0].take(positions, axis=0, out=ids[subset, slot], mode="clip")
    return squared_distances, ids


class _TreeCache:
    """The trees of one job. Only the latest is kept."""

    def __init__(
        self, references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice
    ) -> None:
        self.references, self.job, self.query_range = references, job, query_range
        self.neighbor_count, indices = reduction.neighbor_count, np.arange(job.reference_count)
        self.ids = indices if reduction.reference_ids is None else reduction.reference_ids
        # Without labels, an object of a self-join shares one with itself alone, and any other query with no object.
        query_labels = indices if job.excludes_diagonal else np.full(job.query_count, -1)
        self.labels: tuple[np.ndarray, np.ndarray] = job.labels or (query_labels, indices)
        span = job.reference_range
        offsets = job.class_offsets[job.class_ids[span.start] : job.class_ids[span.stop - 1] + 2]
        self.slots = [slice(*bounds) for bounds in pairwise(offsets.clip(span.start, span.stop).tolist())]
        self._latest_tree: dict[tuple[int, int], tuple[KDTree, Labels]] = {}
        self._latest_queries: dict[int, Queries] = {}

    def _get_steps(self, subset: int) -> np.ndarray:
        return self.job.plan.select_subsets(subset, subset + 1).steps

    def _get_tree(self, subset: int, slot: int) -> tuple[KDTree, Labels]:
        if (subset, slot) not in self._latest_tree:
            (columns, column_types), objects = self._get_steps(subset).T, self.slots[slot]
            values = np.ascontiguousarray(self.references.values[columns, objects])
            tree = KDTree(values, column_types, self.references.metric)
            labels = tree.build_labels(self.ids[objects][tree.order], self.labels[1][objects][tree.order])
            self._latest_tree = {(subset, slot): (tree, labels)}
        return self._latest_tree[subset, slot]

    def get_queries(self, subset: int) -> Queries:
        """Return the queries in the k-d order of the columns of ``subset``."""
        if subset not in self._latest_queries:
            values = (self.job.queries or self.references).values[self._get_steps(subset)[:, 0], self.query_range]
            values = np.ascontiguousarray(values)
            is_tree_of_queries = self.job.queries is None and self.slots == [self.query_range]
            order = self._get_tree(subset, 0)[0].order if is_tree_of_queries else sort_in_kd_order(values)
            labels = pad_integers(self.labels[0][self.query_range], values.dtype)
            self._latest_queries = {subset: Queries(values, labels, order)}
        return self._latest_queries[subset]

    def search(self, subset: int, slot: int, queries: Queries) -> tuple[NeighborLists, int]:
        """Return the lists of ``queries``, in their order, and the number of blocks computed."""
        lists = NeighborLists.allocate((1, 1, len(queries.indices), self.neighbor_count), queries.values.dtype)
        if self.slots[slot].start == self.slots[slot].stop:
            return lists, 0
        tree, labels = self._get_tree(subset, slot)
        return lists, tree.search(queries, labels, lists)

    def estimate_search_steps(self) -> float:
        """Extrapolate from a sample of the queries in the hardest tree: that of the widest subset and largest slot."""
        column_counts = count_columns(self.job.plan)
        subset, slot = int(column_counts.argmax()), int(np.argmax([slot.stop - slot.start for slot in self.slots]))
        queries = self.get_queries(subset)
        group_indices = np.arange(query_count := len(queries.indices)) // ROWS
        group_count = min(max(query_count // _QUERIES_PER_TRIAL_GROUP, _MIN_TRIAL_GROUPS), _MAX_TRIAL_GROUPS)
        stride = max(1, query_count // (ROWS * group_count))
        sample = queries.indices[group_indices % stride == stride // 2]
        _, block_count = self.search(subset, slot, queries._replace(indices=sample))
        pair_count = block_count * ROWS * get_block_width(queries.values.dtype) * query_count / len(sample)
        return pair_count * len(self.slots) * float(np.sum(_STEPS_PER_COLUMN * column_counts + _STEPS_PER_PAIR))
