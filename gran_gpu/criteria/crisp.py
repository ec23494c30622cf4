"""Criteria on the partition that a subset of attributes induces."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, override

import numpy as np

from gran_gpu.criteria.objective import Criterion, Objective, Problem, Subset
from gran_gpu.engine.grouping import (
    Granules,
    compute_run_ids,
    group_by_key,
    group_by_value,
    group_equal_sequences,
    intersect_granules,
)
from gran_gpu.engine.impurity import ImpureGranules, Impurity, estimate_refinement_work, should_compile_on_host
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.measures.neighborhoods import reaches_precision
from gran_gpu.measures.owa import validate_precision
from gran_gpu.preprocessing.codes import (
    DEFAULT_BIN_COUNT,
    BinsOption,
    DecisionTable,
    encode_classes,
    encode_codes,
    get_target_bin_count,
    get_template,
    validate_bins,
)
from gran_gpu.utils.arrays import convert_like, get_namespace, invert_permutation, scatter_values, to_host
from gran_gpu.utils.text import format_list
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE
from gran_gpu.utils.types import Array

_MAX_NAMES_SHOWN = 8
# Two different fractions whose denominators are below this bound round to different floats.
_MAX_SAFE_DENOMINATOR = 1 << 26
_MAX_EXACT_INTEGER = 1 << 53


class _SplitCache:
    """Splits of one partition by sets of columns. A search usually extends its last set, so that split is kept."""

    def __init__(self, root: ImpureGranules) -> None:
        self.root = self._last_split = root
        self._last_columns: set[int] = set()

    def split(self, column_indices: Sequence[int]) -> ImpureGranules:
        if not self._last_columns <= (requested := set(column_indices)):
            self._last_split, self._last_columns = self.root, set()
        new_columns = [index for index in column_indices if index not in self._last_columns]
        self._last_split, self._last_columns = self._last_split.split(new_columns), requested
        return self._last_split


class CrispObjective(Objective):
    """A score of the impure granules. Column ``c`` of ``table.codes`` is the attribute ``attributes[c]``."""

    def __init__(self, attributes: Subset, table: DecisionTable, notes: tuple[str, ...] = ()) -> None:
        self.attributes, self.notes = attributes, notes
        self.codes, self.classes, self._weights = table.codes, table.classes, table.weights
        weights = table.weights
        self.total_weight = self.classes.ids.shape[0] if weights is None else float(get_namespace(weights).sum(weights))
        self._column_indices = {attribute: index for index, attribute in enumerate(attributes)}

    @override
    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate:
        return estimate_refinement_work(self.classes.ids.shape[0], call_count, subsets_per_call)

    @cached_property
    def is_compiled(self) -> bool:
        """The engine of the whole search. It is selected on first use, which is inside the search's `plan_job`."""
        return should_compile_on_host(self.codes.values, self.estimate_work(1, len(self.attributes) / 2))

    @cached_property
    def _class_splits(self) -> _SplitCache:
        root = ImpureGranules.from_classes(self.codes, self.classes, self._weights, is_compiled=self.is_compiled)
        return _SplitCache(root)

    @abstractmethod
    def _compute_score(self, impurity: Impurity) -> np.ndarray:
        """Convert each impurity to a score."""

    def _score_partition(self, granules: ImpureGranules) -> np.ndarray:
        return self._compute_score(granules.compute_impurity())

    def _group_equivalent_granules(self, granules: ImpureGranules) -> Granules:
        """Group the granules that can merge without a change in the score: those with equal class distributions."""
        cells = granules.build_contingency_table()
        fractions = _group_equal_fractions(cells.weights, cells.compute_granule_totals(granules.granule_count))
        equal_cells = intersect_granules(Granules(cells.class_ids, self.classes.size), fractions)
        return group_equal_sequences(cells.granule_ids, equal_cells)

    def _get_column_indices(self, subset: Sequence[int]) -> list[int]:
        return [self._column_indices[attribute] for attribute in subset]

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        splits = (self._class_splits.split(self._get_column_indices(subset)) for subset in subsets)
        return np.array([self._score_partition(granules) for granules in splits])

    @override
    def with_each(self, selected: Subset, candidates: Sequence[int]) -> np.ndarray:
        granules = self._class_splits.split(self._get_column_indices(selected))
        return self._compute_score(granules.compute_impurity_with_each(self._get_column_indices(candidates)))

    @override
    def without_each(self, selected: Subset) -> np.ndarray:
        splits = self._class_splits.root.split_without_each(self._get_column_indices(selected))
        return np.array([self._score_partition(granules) for granules in splits])

    @override
    def is_sufficient(self, subset: Subset, score: float, full_score: float) -> bool:
        # Scores that differ by more than rounding need no exact test.
        return abs(score - full_score) < self.resolution**0.5 and self.is_exactly_sufficient(subset)

    def is_exactly_sufficient(self, subset: Subset) -> bool:
        """Whether ``subset`` has the score of all attributes, decided without rounding."""
        return not self._decision_splits.split(self._get_column_indices(subset)).object_count

    @cached_property
    def generalized_decision(self) -> Granules:
        """Classes under which the table is consistent. A subset is sufficient if and only if it determines them."""
        granules = self._class_splits.root.split(range(len(self.attributes)))
        if not granules.object_count:
            return self.classes
        xp, groups = get_namespace(self.classes.ids), self._group_equivalent_granules(granules)
        group_ids = xp.take(groups.ids, granules.compute_granule_ids())
        keys = scatter_values(self.classes.ids + groups.size, granules.members.row_indices, group_ids)
        return group_by_key(keys, self.classes.size + groups.size)

    @cached_property
    def _decision_splits(self) -> _SplitCache:
        if (decision := self.generalized_decision) is self.classes:
            return self._class_splits
        return _SplitCache(ImpureGranules.from_classes(self.codes, decision, is_compiled=self.is_compiled))


def _group_equal_fractions(numerators: Array, denominators: Array) -> Granules:
    """Group positive fractions: exactly if they consist of integers, and otherwise within the rounding tolerance."""
    xp, max_denominator = get_namespace(numerators), float(get_namespace(numerators).max(denominators))
    if max_denominator >= _MAX_EXACT_INTEGER or not xp.all(xp.floor(numerators) == numerators):
        fractions = numerators / denominators
        order = xp.argsort(fractions, stable=False)
        fractions = xp.take(fractions, order)
        gaps = xp.diff(fractions, prepend=-xp.ones_like(fractions[:1]))
        ids = compute_run_ids(gaps > FLOAT64_TOLERANCE * fractions)
        return Granules(xp.take(ids, invert_permutation(order)), int(ids[-1]) + 1)
    if max_denominator < _MAX_SAFE_DENOMINATOR:
        return group_by_value(numerators / denominators)
    numerators, denominators = xp.astype(numerators, xp.int64), xp.astype(denominators, xp.int64)
    divisors, remainders = numerators, denominators % numerators
    while xp.any(is_unfinished := remainders > 0):  # Euclid's algorithm: the array API has no gcd
        next_divisors = xp.where(is_unfinished, remainders, divisors)
        divisors, remainders = next_divisors, divisors % next_divisors
    return intersect_granules(group_by_value(numerators // divisors), group_by_value(denominators // divisors))


class _ConditionalEntropyObjective(CrispObjective):
    @override
    def _compute_score(self, impurity: Impurity) -> np.ndarray:
        return np.maximum(impurity.weighted_entropy / self.total_weight, 0)


class _DependencyObjective(CrispObjective):
    higher_is_better = True

    @override
    def _compute_score(self, impurity: Impurity) -> np.ndarray:
        dependency = 1 - impurity.impure_weight / self.total_weight
        return np.where(dependency > self.resolution, dependency, 0)  # the two sums of weights round differently

    @override
    def _group_equivalent_granules(self, granules: ImpureGranules) -> Granules:
        return Granules(get_namespace(self.classes.ids).zeros_like(granules.members.bounds[1:]), 1)


class _VariablePrecisionObjective(_DependencyObjective):
    """A dependency to which the majority class of an impure granule contributes. It is not monotone."""

    def __init__(self, attributes: Subset, table: DecisionTable, notes: tuple[str, ...], precision: float) -> None:
        super().__init__(attributes, table, notes)
        self.precision = precision

    @override
    def _score_partition(self, granules: ImpureGranules) -> np.ndarray:
        if not granules.object_count:
            return np.ones(())
        xp, cells = get_namespace(self.classes.ids), granules.build_contingency_table()
        totals = cells.compute_granule_totals(granules.granule_count)
        is_positive = reaches_precision(cells.weights, totals, self.precision, totals)
        return self._compute_score(Impurity(np.zeros(()), to_host(xp.sum(xp.where(is_positive, 0.0, cells.weights)))))

    @override
    def with_each(self, selected: Subset, candidates: Sequence[int]) -> np.ndarray:
        granules = self._class_splits.split(self._get_column_indices(selected))
        splits = (granules.split([column_index]) for column_index in self._get_column_indices(candidates))
        return np.array([self._score_partition(split) for split in splits])

    @override
    def is_sufficient(self, subset: Subset, score: float, full_score: float) -> bool:
        return score >= full_score - self.resolution


@dataclass(frozen=True)
class BinnedCriterion(Criterion):
    """A crisp criterion that discretizes numeric attributes. The ``notes`` of its objective name the binned columns."""

    bins: BinsOption = DEFAULT_BIN_COUNT
    _objective_type: ClassVar[type[CrispObjective]]

    def __post_init__(self) -> None:
        validate_bins(self.bins)

    @override
    def bind(self, problem: Problem) -> CrispObjective:
        table, template = problem.data, get_template(problem.data)
        assert problem.target is not None
        weights = None if table.weights is None else convert_like(table.weights, template)
        classes, is_target_binned = encode_classes(problem.target, weights, self.bins, template)
        codes, binned_indices = encode_codes(table, problem.attributes, self.bins, classes=classes)
        notes = self._describe_binning([table.names[index] for index in binned_indices], is_target_binned)
        return self._build_objective(problem.attributes, DecisionTable(codes, classes, weights), notes)

    def _build_objective(self, attributes: Subset, table: DecisionTable, notes: tuple[str, ...]) -> CrispObjective:
        return self._objective_type(attributes, table, notes)

    def _describe_binning(self, names: list[str], is_target_binned: bool) -> tuple[str, ...]:
        equal_weight_names, mdlp_names = ([], names) if self.bins == "mdlp" else (names, [])
        names_by_method = {
            f"Cut into {get_target_bin_count(self.bins)} bins": ["the target"] * is_target_binned + equal_weight_names,
            "Cut into bins by MDLP": mdlp_names,
        }
        return tuple(
            f"{method}: {format_list(names, _MAX_NAMES_SHOWN)}." for method, names in names_by_method.items() if names
        )


@dataclass(frozen=True)
class ConditionalEntropy(BinnedCriterion):
    """Shannon's conditional entropy H(D | B), in bits. Lower is better.

    Parameters
    ----------
    bins : int, "mdlp" or None, default 5
        Discretize each numeric attribute of more than 20 distinct values, and a continuous target, into this many bins
        of about equal weight. ``"mdlp"`` cuts those attributes as `find_cut_points` does, and the target into 5 bins.
        With None, every distinct number is a category.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]], [0, 1, 1, 0], criterion=ConditionalEntropy()).scores
    array([1., 0.])
    """

    name = "conditional_entropy"
    _objective_type = _ConditionalEntropyObjective


@dataclass(frozen=True)
class Dependency(BinnedCriterion):
    """Pawlak's dependency degree: the fraction of objects whose granule has one class. Higher is better.

    Parameters
    ----------
    bins : int, "mdlp" or None, default 5
        As in `ConditionalEntropy`.
    precision : float, default 1
        Count each object whose class has at least this fraction of its granule, above 0.5 and at most 1. Below 1, an
        additional attribute can lower the score, so the exact-reduct functions refuse it.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], criterion=Dependency()).scores
    array([0.5, 1. ])
    """

    name = "dependency"
    _objective_type = _DependencyObjective
    precision: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_precision(self.precision)

    @override
    def _build_objective(self, attributes: Subset, table: DecisionTable, notes: tuple[str, ...]) -> CrispObjective:
        if self.precision < 1:
            return _VariablePrecisionObjective(attributes, table, notes, self.precision)
        return super()._build_objective(attributes, table, notes)
