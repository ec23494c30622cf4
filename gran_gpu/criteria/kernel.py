"""The criteria that approximate the classes by a kernel relation."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, override

import numpy as np

from gran_gpu.criteria.objective import Criterion, Objective, Problem, Subset, remove_attribute
from gran_gpu.engine.formulas import KERNELS, compute_kernel_parameters
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.pairwise import compute_kernel_sums, find_nearest_neighbors
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.measures.neighborhoods import (
    compute_neighborhood_measures,
    normalize_weights,
    reaches_precision,
    sort_by_class,
)
from gran_gpu.measures.owa import (
    OwaName,
    assign_ranks,
    compute_ordered_averages,
    gather_neighbor_values,
    validate_approximation_options,
)
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.encoder import encode_features
from gran_gpu.preprocessing.kernel_width import resolve_kernel_width
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.relations.kernel import compute_radius
from gran_gpu.utils.arrays import get_namespace, segment_sum, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE, get_rounding_tolerance
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_number


class PairwiseObjective(Objective):
    """An objective whose scores come from the pairwise primitives, where overlapping subsets share their work."""

    steps_per_subset: ClassVar[int] = 7
    """The arithmetic operations that one more subset takes on each pair of objects."""
    features: FeatureMatrix

    def __init__(self, attributes: Subset, features: FeatureMatrix) -> None:
        self.attributes, self.features = attributes, features
        self.resolution = get_rounding_tolerance(features.values)
        self._local_indices = {attribute: index for index, attribute in enumerate(attributes)}

    @abstractmethod
    def score_batch(self, batch: SubsetBatch) -> np.ndarray:
        """Compute the scores of subsets whose attributes are numbered as in ``features``."""

    def get_local_indices(self, subset: Sequence[int]) -> Subset:
        """Translate attribute indices from the input to ``features``."""
        return tuple(self._local_indices[attribute] for attribute in subset)

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        return self.score_batch(SubsetBatch.from_subsets([self.get_local_indices(subset) for subset in subsets]))

    @override
    def with_each(self, chosen: Subset, candidates: Sequence[int]) -> np.ndarray:
        batch = SubsetBatch.from_candidates(self.get_local_indices(chosen), self.get_local_indices(candidates))
        return self.score_batch(batch)

    @override
    def without_each(self, chosen: Subset) -> np.ndarray:
        # The attributes outside a chunk are shared, so a pair of objects takes about m√m steps instead of m².
        chunks = split_range(0, len(chosen), max(4, math.isqrt(len(chosen))))
        return np.concatenate(
            [self.scores([remove_attribute(chosen, attribute) for attribute in chosen[chunk]]) for chunk in chunks]
        )

    @override
    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate:
        pair_count = self.features.object_count**2 / 2
        return WorkEstimate(call_count * pair_count, subsets_per_call * self.steps_per_subset, call_count)


@dataclass(frozen=True)
class KernelCombination(Criterion):
    """Roughness × granulation of the crisp relation ``kernel >= threshold``. Lower is better.

    Granulation falls with almost any attribute, so on real-valued data an exact reduct keeps nearly all: set ``tol``.

    Parameters
    ----------
    kernel, width, metric, scale, divergence
        As in `kernel_relation`.
    threshold : float, default 0.8
        The minimum similarity of two related objects, above 0 and at most 1.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 1, 1], criterion=KernelCombination()).attributes
    (1,)
    """

    name = "kernel_combination"
    kernel: KernelName = "gaussian"
    width: float | Literal["auto"] = 0.4**0.5
    threshold: float = 0.8
    metric: MetricName = "euclidean"
    scale: ScaleName = "minmax"
    divergence: DivergenceName = "bhattacharyya"

    def __post_init__(self) -> None:
        _validate_kernel_options(self)
        validate_number("threshold", self.threshold, 0, 1, exclude_minimum=True)

    @override
    def bind(self, problem: Problem) -> Objective:
        return _CombinationObjective(self, problem)


@dataclass(frozen=True)
class FuzzyDependency(Criterion):
    """The mean membership of the fuzzy positive region: 1 minus each object's greatest similarity to another class.

    Higher is better. It rises with almost any attribute, so set ``tol`` or ``max_attributes``.

    Parameters
    ----------
    kernel, width, metric, scale, divergence
        As in `kernel_relation`.
    n_neighbors, owa, precision
        As in `approximations`, whose ``dependency`` is the score. With a ``precision`` below 1, an additional
        attribute can lower it.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 1, 1], criterion=FuzzyDependency()).attributes
    (1,)
    """

    name = "fuzzy_dependency"
    kernel: KernelName = "gaussian"
    width: float | Literal["auto"] = "auto"
    metric: MetricName = "euclidean"
    scale: ScaleName = "minmax"
    divergence: DivergenceName = "bhattacharyya"
    n_neighbors: int = 1
    owa: OwaName = "linear"
    precision: float = 1.0

    def __post_init__(self) -> None:
        _validate_kernel_options(self)
        validate_approximation_options(self.n_neighbors, self.owa, self.precision)

    @override
    def bind(self, problem: Problem) -> Objective:
        if self.precision < 1:
            options = _build_distance_options(self)
            return PrecisionObjective(self.name, problem, options, self.kernel, self.width, self.precision)
        return _FuzzyDependencyObjective(self, problem)


def _build_distance_options(criterion: KernelCombination | FuzzyDependency) -> DistanceOptions:
    return DistanceOptions(criterion.scale, criterion.metric, criterion.divergence)


def _validate_kernel_options(criterion: KernelCombination | FuzzyDependency) -> None:
    validate_choice("kernel", criterion.kernel, KERNELS)
    _build_distance_options(criterion)
    if criterion.width != "auto":
        validate_number("width", criterion.width, exclude_minimum=True)


class _ApproximationObjective(PairwiseObjective):
    """An objective that approximates the classes. Its objects are sorted by class."""

    empty_score: float
    """The score of the empty subset, under which all objects are fully related."""

    def __init__(self, name: str, problem: Problem, options: DistanceOptions, kernel: str, width: float | str) -> None:
        table, attributes, target = problem.data, problem.attributes, problem.target
        assert target is not None
        if target.values is not None:
            raise InputError(
                Parameter("y"),
                f" is continuous, but the criterion {name!r} needs classes.",
                hint=(
                    "Use the default criterion, bin the target, or pass ",
                    Parameter("task", "classification"),
                    " if its values are labels.",
                ),
            )
        features = encode_features(table, attributes, options)
        self.kernel = kernel
        self.width = resolve_kernel_width(width, table, features, attributes, options)
        features, self.weights, self.class_codes = self._sort_objects(features, table.weights, target.codes)
        super().__init__(attributes, features)

    def _sort_objects(
        self, features: FeatureMatrix, weights: Array | None, classes: Array
    ) -> tuple[FeatureMatrix, Array, Array]:
        """Merge duplicates and sort by class. Return the features, the summed weights and the class codes."""
        return sort_by_class(features, weights, classes)

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        return super().scores(subsets) if any(subsets) else np.full(len(subsets), self.empty_score)


class _CombinationObjective(_ApproximationObjective):
    empty_score = 1.0

    def __init__(self, criterion: KernelCombination, problem: Problem) -> None:
        super().__init__(criterion.name, problem, _build_distance_options(criterion), criterion.kernel, criterion.width)
        self.resolution = FLOAT64_TOLERANCE  # neighbors are counted, whatever the precision of the distances
        self.radius = compute_radius(self.kernel, self.width, criterion.threshold)

    @override
    def score_batch(self, batch: SubsetBatch) -> np.ndarray:
        measures = compute_neighborhood_measures(self.features, batch, [self.radius], self.weights, self.class_codes)
        return measures.combination[:, 0]


class _FuzzyDependencyObjective(_ApproximationObjective):
    higher_is_better = True
    empty_score = 0.0

    def __init__(self, criterion: FuzzyDependency, problem: Problem) -> None:
        self.neighbor_count, self.owa = criterion.n_neighbors, criterion.owa
        super().__init__(criterion.name, problem, _build_distance_options(criterion), criterion.kernel, criterion.width)

    @override
    def _sort_objects(
        self, features: FeatureMatrix, weights: Array | None, classes: Array
    ) -> tuple[FeatureMatrix, Array, Array]:
        """Also set ``copy_counts``: the number of ranks that each merged object takes in a list of neighbors."""
        sorted_objects = sort_by_class(features, weights, classes)
        self.copy_counts = sorted_objects[1]
        if self.neighbor_count > 1:
            if weights is not None:  # each weight is rounded up before duplicates are merged
                self.copy_counts = sort_by_class(features, get_namespace(weights).ceil(weights), classes)[1]
            self.neighbor_count = min(self.neighbor_count, int(get_namespace(self.copy_counts).sum(self.copy_counts)))
        return sorted_objects

    @override
    def score_batch(self, batch: SubsetBatch) -> np.ndarray:
        xp, region_weights = get_namespace(self.weights), []
        kernel = bind_formula(KERNELS[self.kernel].formula, self.weights)
        parameter = float(compute_kernel_parameters(self.kernel, [self.width], "float64")[0])
        neighbors = find_nearest_neighbors(self.features, batch, self.neighbor_count, labels=self.class_codes)
        with np.errstate(over="ignore"):
            for squared_distances, indices in neighbors:
                complements = 1 - kernel(xp.astype(squared_distances, xp.float64, copy=False), parameter)
                lower = complements[..., 0] if self.neighbor_count == 1 else self._average_ranks(complements, indices)
                region_weights.append(xp.sum(lower * self.weights, axis=1))
        return to_host(xp.concat(region_weights) / xp.sum(self.weights))

    def _average_ranks(self, complements: Array, indices: Array) -> Array:
        """Compute the OWA of ``1 - similarity`` over the copies of each object's neighbors in other classes."""
        xp = get_namespace(complements)
        # A neighbor with index -1 is infinitely far away, unless the other classes have no further copy.
        copy_counts = xp.where(indices < 0, xp.inf, gather_neighbor_values(self.copy_counts, indices))
        rank_lists = xp.take_along_axis(complements, assign_ranks(copy_counts, self.neighbor_count), axis=-1)
        class_sizes = segment_sum(self.copy_counts, self.class_codes, self.features.object_count)
        outside_counts = xp.sum(class_sizes) - xp.take(class_sizes, self.class_codes)
        is_absent = xp.arange(self.neighbor_count, dtype=xp.float64, device=indices.device) >= outside_counts[:, None]
        return compute_ordered_averages(xp.where(is_absent, xp.inf, rank_lists), [self.neighbor_count], self.owa)[
            ..., 0
        ]


class PrecisionObjective(_ApproximationObjective):
    """The fraction of objects whose own class has at least the fraction ``precision`` of their granule."""

    higher_is_better = True

    def __init__(
        self, name: str, problem: Problem, options: DistanceOptions, kernel: str, width: float | str, precision: float
    ) -> None:
        super().__init__(name, problem, options, kernel, width)
        xp = get_namespace(self.weights)
        self.precision, self.weights = precision, normalize_weights(self.weights)
        self.resolution = FLOAT64_TOLERANCE  # objects are counted, whatever the dtype of the distances
        class_weights = segment_sum(self.weights, self.class_codes, self.features.object_count)
        own_weights = xp.take(class_weights, self.class_codes)
        self.empty_score = float(self._compute_dependency(own_weights, xp.sum(class_weights) - own_weights))

    @override
    def score_batch(self, batch: SubsetBatch) -> np.ndarray:
        xp, values = get_namespace(self.weights), self.weights[None, :]
        batches = compute_kernel_sums(self.features, batch, self.kernel, [self.width], values, self.class_codes)
        scores = [self._compute_dependency(sums[:, 0, 0, 0, :] + self.weights, sums[:, 0, 0, 1, :]) for sums in batches]
        return to_host(xp.concat(scores))

    def _compute_dependency(self, own_weights: Array, other_weights: Array) -> Array:
        """Reduce each object's granule weight inside and outside its class, along the last axis."""
        xp = get_namespace(own_weights)
        if self.precision == 1:
            is_positive = other_weights == 0
        else:
            is_positive = reaches_precision(
                own_weights, own_weights + other_weights, self.precision, self.features.values
            )
        return xp.sum(xp.where(is_positive, self.weights, 0.0), axis=-1) / xp.sum(self.weights)

    @override
    def is_sufficient(self, subset: Subset, score: float, full_score: float) -> bool:
        return score >= full_score * (1 - self.resolution)
