"""Criteria that need no target. They compare the intersection of a subset's relations with that of all relations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np

from gran_gpu.criteria.crisp import CrispObjective
from gran_gpu.criteria.objective import Criterion, Objective, Problem, Subset
from gran_gpu.data.weights import compute_probabilities
from gran_gpu.engine.grouping import refine_granules
from gran_gpu.engine.impurity import Impurity
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.preprocessing.codes import DecisionTable, encode_codes
from gran_gpu.relations.members import AttributeMembers
from gran_gpu.relations.system import RelationSystem
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import Array

type Tile = tuple[Array, slice]
"""The row indices and the columns of a block of a relation."""

_STEPS_PER_PAIR = 8
# The logarithm of a sum of probabilities that rounds to nearly 1.
_MAX_ZERO_ENTROPY = 64 * np.finfo(np.float64).eps


class SystemObjective(Objective):
    """The entropy of the intersection of a subset's relations."""

    higher_is_better = True

    def __init__(self, system: RelationSystem, attributes: Subset, notes: tuple[str, ...] = ()) -> None:
        self.members, self.attributes, self.notes = system._get_members(), attributes, notes
        template = self.members._compute_template
        self.resolution = get_rounding_tolerance(template)
        self._probabilities = compute_probabilities(system.weights, system.object_count, template)
        self._compute_full_tile = self.members.get_dissimilarity_function(attributes)
        self._sufficiency_cache = {frozenset(attributes): True}

    @override
    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate:
        subset_count = call_count * subsets_per_call
        return WorkEstimate(self._probabilities.shape[0] ** 2 * subset_count, _STEPS_PER_PAIR, subset_count)

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        scores = np.zeros(len(subsets))
        if indices := [index for index, subset in enumerate(subsets) if subset]:
            scores[indices] = self._compute_entropies(SubsetBatch.from_subsets([subsets[index] for index in indices]))
        return scores

    @override
    def with_each(self, selected: Subset, candidates: Sequence[int]) -> np.ndarray:
        return self._compute_entropies(SubsetBatch.from_candidates(selected, candidates))

    def _compute_entropies(self, subsets: SubsetBatch) -> np.ndarray:
        xp, probabilities = get_namespace(self._probabilities), self._probabilities
        with np.errstate(divide="ignore"):  # an object with an empty granule makes the entropy infinite
            sums = [
                to_host(xp.log2(sizes) @ probabilities)
                for sizes in self.members.compute_granule_sizes(subsets, probabilities)
            ]
        entropies = -np.concatenate(sums)
        return np.where(entropies > _MAX_ZERO_ENTROPY, entropies, 0.0)

    @override
    def is_sufficient(self, subset: Subset, score: float, full_score: float) -> bool:
        is_close = score == full_score or abs(score - full_score) < self.resolution**0.5
        return is_close and self.is_exactly_sufficient(subset)

    def is_exactly_sufficient(self, subset: Subset) -> bool:
        """Whether the intersection of ``subset`` equals that of all attributes."""
        if (key := frozenset(subset)) not in self._sufficiency_cache:
            self._sufficiency_cache[key] = all(is_equal for _, is_equal in self.compare_tiles(subset))
        return self._sufficiency_cache[key]

    def compare_tiles(self, subset: Subset, copy_count: int = 1) -> Iterator[tuple[Tile, bool]]:
        """Yield each tile, and whether the two intersections are equal in it. ``copy_count`` tiles fit in memory."""
        xp, compute_subset_tile = get_namespace(self._probabilities), self.members.get_dissimilarity_function(subset)
        for tile in self.members.iterate_tiles(copy_count):
            subset_values, full_values = compute_subset_tile(*tile), self._compute_full_tile(*tile)
            is_equal = xp.all(subset_values == full_values) or xp.all(
                self.members.is_maximal(subset_values, full_values)
            )
            yield tile, bool(is_equal)


class _PartitionEntropyObjective(CrispObjective):
    """`SystemObjective` for nominal attributes. With the finest granules as classes, H(B) = H(all) - H(all | B)."""

    higher_is_better = True

    @cached_property
    def _full_entropy(self) -> np.ndarray:
        return self._class_splits.root.compute_impurity().weighted_entropy

    @override
    def _compute_score(self, impurity: Impurity) -> np.ndarray:
        entropy = self._full_entropy - impurity.weighted_entropy
        return np.where(entropy > self.resolution * self._full_entropy, entropy / self.total_weight, 0.0)

    @override
    def is_exactly_sufficient(self, subset: Subset) -> bool:
        return not self._class_splits.split(self._get_column_indices(subset)).object_count


class IntersectionObjective(Objective):
    """1 if the intersection of a subset equals that of all attributes, and otherwise 0."""

    higher_is_better = True

    def __init__(self, entropy_objective: SystemObjective | CrispObjective) -> None:
        self.entropy_objective = entropy_objective
        self.attributes, self.notes = entropy_objective.attributes, entropy_objective.notes

    @override
    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate:
        return self.entropy_objective.estimate_work(call_count, subsets_per_call)

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        return np.array([self.entropy_objective.is_exactly_sufficient(subset) for subset in subsets], np.float64)


def _build_entropy_objective(problem: Problem) -> SystemObjective | CrispObjective:
    system = problem.data if isinstance(problem.data, RelationSystem) else RelationSystem(problem.data)
    if not isinstance(members := system._get_members(), AttributeMembers):
        return SystemObjective(system, problem.attributes)
    if members.are_nominal(problem.attributes):
        codes, _ = encode_codes(members.table, problem.attributes)
        weights = None if system.weights is None else convert_like(system.weights, codes.values)
        return _PartitionEntropyObjective(problem.attributes, DecisionTable(codes, refine_granules(codes), weights))
    note = f"Each attribute that is not nominal gives a Gaussian kernel of width {members.width:.3g}."
    return SystemObjective(system, problem.attributes, (note,))


@dataclass(frozen=True)
class RelationEntropy(Criterion):
    """The entropy of the intersection of the attributes' relations, in bits. Higher is better. It needs no target.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([["a", "x", "p"], ["a", "y", "q"], ["b", "x", "p"], ["b", "y", "q"]], criterion=RelationEntropy()).scores
    array([1., 2.])
    """

    name = "relation_entropy"
    needs_target = False

    @override
    def bind(self, problem: Problem) -> Objective:
        return _build_entropy_objective(problem)


@dataclass(frozen=True)
class Intersection(Criterion):
    """1 if the intersection of a subset's relations equals that of all relations, and otherwise 0. It needs no target.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([["a", "x"], ["b", "y"]], criterion=Intersection(), search="scan").attributes
    (1,)
    """

    name = "intersection"
    needs_target = False

    @override
    def bind(self, problem: Problem) -> Objective:
        return IntersectionObjective(_build_entropy_objective(problem))
