"""The conflict sets of a problem, as bitsets. A sufficient subset of attributes intersects every one.

An attribute's column index is its index in the objective's ``attributes``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import override

import numpy as np

from gran_gpu.criteria.crisp import CrispObjective
from gran_gpu.criteria.objective import Objective, Subset
from gran_gpu.criteria.relational import IntersectionObjective, SystemObjective, Tile
from gran_gpu.engine.bitsets import (
    compare_bit_planes,
    compute_bit_planes,
    count_members,
    count_words,
    estimate_subset_tests,
    find_difference_sets,
    make_singletons,
    pack_bitsets,
    remove_supersets,
    unpack_bitsets,
)
from gran_gpu.engine.devices import get_max_tile_cells
from gran_gpu.engine.grouping import ConflictPairs, Granules, find_first_members, refine_granules
from gran_gpu.engine.impurity import ImpureGranules, should_compile_on_host
from gran_gpu.engine.threads import PAIRWISE_LABEL, map_parallel
from gran_gpu.progress import track_progress
from gran_gpu.reduction.deadline import Deadline
from gran_gpu.reduction.family import MinimalSetFamily
from gran_gpu.settings import get_settings, use_settings
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_PROGRESS_TOTAL = 10**9
_MIN_PAIRS_TO_BRANCH = 1 << 18
_MIN_PAIRS_PER_OBJECT_TO_BRANCH = 64
# Branching must reduce the work to less than this fraction.
_MAX_BRANCH_COST = 0.8
_MAX_BRANCH_CANDIDATES = 256
_MIN_TESTS_PER_PAIR = 10
_INITIAL_PAIR_COUNT = 1 << 11
_MAX_HOST_CELLS = 1 << 20
_COMPILED_TESTS_PER_CHUNK = 1 << 29
_PORTABLE_TESTS_PER_CHUNK = 1 << 26
_MIN_SAMPLE_PAIRS = 16
_MAX_SAMPLE_PAIRS = 1 << 15
_MAX_SAMPLE_CELLS = 1 << 20


class Conflicts(ABC):
    """The conflict sets of one objective, computed on demand."""

    def __init__(self, attributes: Subset, deadline: Deadline) -> None:
        self.attributes, self.deadline = attributes, deadline

    def get_input_indices(self, column_indices: Iterable[int]) -> Subset:
        """Return the sorted indices in the input of the attributes at ``column_indices``."""
        return tuple(sorted(self.attributes[index] for index in column_indices))

    @abstractmethod
    def find_core(self) -> list[int]:
        """Return the columns that are the only member of some conflict set."""

    @abstractmethod
    def build_family(self) -> MinimalSetFamily:
        """Return the distinct minimal conflict sets."""

    @abstractmethod
    def find_uncovered_sets(self, column_indices: Sequence[int]) -> np.ndarray:
        """Return some conflict sets that contain none of the columns, or no set if the columns are sufficient."""


class TableConflicts(Conflicts):
    """One set for each pair of granules with different generalized decisions: the attributes in which they differ."""

    def __init__(self, objective: CrispObjective, deadline: Deadline) -> None:
        super().__init__(objective.attributes, deadline)
        codes, decision = objective.codes, objective.generalized_decision
        xp, first_members = get_namespace(codes.values), find_first_members(refine_granules(codes))
        self._root = ImpureGranules.from_classes(
            codes._replace(values=xp.take(codes.values, first_members, axis=1)),
            Granules(xp.take(decision.ids, first_members), decision.size),
            is_compiled=objective.is_compiled,
        )
        self._rng, self._compared_pair_count = np.random.default_rng(0), 0

    @cached_property
    def _bit_planes(self) -> Array:
        return compute_bit_planes(self._root.codes.values)

    @cached_property
    def _core(self) -> list[int]:
        splits = self._root.split_without_each(range(len(self.attributes)))
        return [index for index, granules in enumerate(splits) if granules.object_count]

    @override
    def find_core(self) -> list[int]:
        return self._core

    @override
    def build_family(self) -> MinimalSetFamily:
        # A pair that differs in every attribute of a known set adds no minimal set. The other pairs remain together
        # in the split by at least one of those attributes, so the search can branch on these splits, recursively.
        root, attribute_count = self._root.split(self._core), len(self.attributes)
        test_count = root.index_conflict_pairs().count_pairs() * max(_MIN_TESTS_PER_PAIR, attribute_count)
        if should_compile_on_host(root.codes.values, estimate_subset_tests(test_count, count_words(attribute_count))):
            root = replace(root, is_compiled=True)
        family = MinimalSetFamily(attribute_count, self.deadline, is_compiled=root.is_compiled)
        family.add_sets(make_singletons(self._core, attribute_count))
        stack = [(root, list[int](), float(_PROGRESS_TOTAL))]
        # With fixed settings, the many small steps do not read the environment variables again.
        with use_settings(get_settings()), track_progress(PAIRWISE_LABEL, _PROGRESS_TOTAL) as advance:
            while stack:
                self.deadline.check_timeout()
                parent, column_indices, progress_amount = stack.pop()
                granules = parent.split(column_indices)
                pairs = granules.index_conflict_pairs()
                if branches := self._select_branches(granules, pairs, family):
                    stack += [(granules, [index], progress_amount / len(branches)) for index in branches]
                else:
                    self._add_all_pairs(granules, pairs, family)
                    advance(int(progress_amount))
        return family

    def _select_branches(self, granules: ImpureGranules, pairs: ConflictPairs, family: MinimalSetFamily) -> list[int]:
        """Return the known set whose splits leave the fewest pairs of a sample, or no column if none saves work."""
        pair_count, attribute_count = pairs.count_pairs(), family.attribute_count
        if pair_count <= max(_MIN_PAIRS_TO_BRANCH, _MIN_PAIRS_PER_OBJECT_TO_BRANCH * granules.object_count):
            return []
        sample = unpack_bitsets(self._sample_sets(granules, pairs, _INITIAL_PAIR_COUNT), attribute_count)
        agreement_rates = 1 - sample.mean(axis=0)
        # Cheap sets are too rare for a uniform sample. Sample the pairs that differ only where few pairs agree.
        order = np.argsort(agreement_rates, stable=True)
        for cheap_count in np.searchsorted(np.cumsum(agreement_rates[order]), _MAX_BRANCH_COST * 2.0 ** np.arange(4)):
            if (similar := granules.split(order[cheap_count:].tolist())).object_count:
                family.add_sets(self._sample_sets(similar, similar.index_conflict_pairs(), _INITIAL_PAIR_COUNT))
                break
        incidence = unpack_bitsets(family.masks[:, :_MAX_BRANCH_CANDIDATES], attribute_count)
        split_cost = _MIN_PAIRS_PER_OBJECT_TO_BRANCH / 4 * granules.object_count / pair_count
        costs = incidence @ (agreement_rates + split_cost)
        if costs.min(initial=1) >= _MAX_BRANCH_COST:
            return []
        return np.flatnonzero(incidence[np.argmin(costs)]).tolist()

    def _add_all_pairs(self, granules: ImpureGranules, pairs: ConflictPairs, family: MinimalSetFamily) -> None:
        bit_planes = get_namespace(self._bit_planes).take(self._bit_planes, granules.members.row_indices, axis=2)
        word_count, thread_count = bit_planes.shape[1], get_settings().thread_count
        max_chunk_size = get_max_tile_cells(bit_planes, _MAX_HOST_CELLS) // word_count
        max_test_count = _COMPILED_TESTS_PER_CHUNK if granules.is_compiled else _PORTABLE_TESTS_PER_CHUNK
        start, pair_count = 0, pairs.count_pairs()
        with track_progress("Finding differences", pair_count) as advance:
            while start < pair_count:
                self.deadline.check_timeout()
                chunk_size = max(1, min(max_chunk_size, max_test_count // (word_count * max(1, len(family)))))
                # The first rounds are small, because the sets that they find eliminate nearly all later pairs.
                round_size = min(max(_INITIAL_PAIR_COUNT, 3 * self._compared_pair_count), 2 * chunk_size * thread_count)
                stop = min(pair_count, start + round_size)
                find_sets = partial(
                    find_difference_sets, bit_planes, pairs, sets=family.masks, is_compiled=granules.is_compiled
                )
                new_sets = map_parallel(find_sets, split_range(start, stop, chunk_size), bit_planes, "Comparing sets")
                family.add_sets(np.concatenate([*new_sets], axis=1))
                advance(stop - start)
                self._compared_pair_count += stop - start
                start = stop

    @override
    def find_uncovered_sets(self, column_indices: Sequence[int]) -> np.ndarray:
        granules = self._root.split(column_indices)
        return self._sample_sets(granules, granules.index_conflict_pairs(), _MAX_SAMPLE_PAIRS)

    def _sample_sets(self, granules: ImpureGranules, pairs: ConflictPairs, max_count: int) -> np.ndarray:
        pair_count, row_indices = pairs.count_pairs(), granules.members.row_indices
        sample_size = min(max_count, max(_MIN_SAMPLE_PAIRS, _MAX_SAMPLE_CELLS // max(1, len(self.attributes))))
        if pair_count <= sample_size:
            pair_indices = np.arange(pair_count)
        else:
            pair_indices = np.sort(self._rng.integers(pair_count, size=sample_size))
        xp, objects = get_namespace(row_indices), pairs.get_objects(convert_like(pair_indices, row_indices))
        return to_host(compare_bit_planes(self._bit_planes, *(xp.take(row_indices, indices) for indices in objects)))


class SystemConflicts(Conflicts):
    """One set for each pair of objects whose intersection is below 1: the relations that attain that minimum."""

    def __init__(self, objective: SystemObjective, deadline: Deadline) -> None:
        super().__init__(objective.attributes, deadline)
        self._objective, self._members = objective, objective.members
        subsets = [(), *((attribute,) for attribute in self.attributes)]
        self._tile_functions = [self._members.get_dissimilarity_function(subset) for subset in subsets]

    def _compute_masks(self, tile: Tile) -> Array:
        xp = get_namespace(tile[0])
        dissimilarities = xp.stack([xp.reshape(compute_tile(*tile), (-1,)) for compute_tile in self._tile_functions])
        is_minimal = self._members.is_maximal(dissimilarities, xp.max(dissimilarities, axis=0))
        # Row 0 is the empty subset, whose intersection is 1.
        return xp.take(pack_bitsets(is_minimal[1:, :]), xp.nonzero(~is_minimal[0, :])[0], axis=1)

    def _iterate_masks(self) -> Iterator[Array]:
        for tile in self._members.iterate_tiles(len(self._tile_functions)):
            self.deadline.check_timeout()
            yield self._compute_masks(tile)

    @override
    def find_core(self) -> list[int]:
        is_core = np.zeros(len(self.attributes), bool)
        for masks in map(to_host, self._iterate_masks()):
            singletons = np.bitwise_or.reduce(masks[:, count_members(masks) == 1], axis=1, keepdims=True)
            is_core |= unpack_bitsets(singletons, len(is_core))[0]
            if is_core.all():
                break
        return np.flatnonzero(is_core).tolist()

    @override
    def build_family(self) -> MinimalSetFamily:
        family = MinimalSetFamily(len(self.attributes), self.deadline)
        for masks in self._iterate_masks():
            if not isinstance(masks, np.ndarray):  # transfer only the new sets from a device
                masks = to_host(remove_supersets(masks, family.masks, is_compiled=False))
            family.add_sets(masks)
            if count_members(family.masks).sum() == len(family) == len(self.attributes):
                break  # every attribute is in the core
        return family

    @override
    def find_uncovered_sets(self, column_indices: Sequence[int]) -> np.ndarray:
        selected_mask = pack_bitsets(np.isin(np.arange(len(self.attributes)), column_indices)[:, None])
        subset = self.get_input_indices(column_indices)
        for tile, is_equal in self._objective.compare_tiles(subset, len(self._tile_functions)):
            self.deadline.check_timeout()
            if not is_equal:
                masks = to_host(self._compute_masks(tile))
                return masks[:, ~np.any(masks & selected_mask, axis=0)]
        return selected_mask[:, :0]


def create_conflicts(objective: Objective, deadline: Deadline) -> Conflicts:
    """Return the conflict sets of the objective of an exact criterion."""
    if isinstance(objective, IntersectionObjective):
        objective = objective.entropy_objective
    if isinstance(objective, CrispObjective):
        return TableConflicts(objective, deadline)
    assert isinstance(objective, SystemObjective)
    return SystemConflicts(objective, deadline)
