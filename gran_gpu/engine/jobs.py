"""A pairwise job: which distances to compute between queries and references, and how to reduce them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gran_gpu.engine.pruning import TileFilter
from gran_gpu.engine.types import DistancePlan, FeatureMatrix
from gran_gpu.utils.arrays import convert_like
from gran_gpu.utils.types import Array


class SumReduction(NamedTuple):
    """Sum ``kernel(distance) * values`` over the references.

    The result is one float64 array with shape (subsets, widths, values, slots, queries).
    """

    kernel: str
    parameters: np.ndarray
    values: Array
    """Shape (values, references)."""
    use_repeated_squaring: bool = False
    """Whether the kernel at each width after the first is the square of the one before."""
    max_squared_distance: float = math.inf
    """The kernel is 0 beyond this, at every width."""

    @property
    def similarity_floor(self) -> float:
        """The smallest similarity whose square is a normal number."""
        return float(np.sqrt(np.finfo(self.parameters.dtype).tiny))


class NeighborReduction(NamedTuple):
    """Keep the nearest references, ordered by distance and then by id.

    The results are the squared distances and the int32 ids, each with shape (subsets, slots, queries, neighbors).
    Where too few references are at a finite distance, they hold infinity and -1.
    """

    neighbor_count: int
    reference_ids: Array | None = None
    """By default a reference's id is its index."""


class StoreReduction(NamedTuple):
    """Store ``kernel(distance)``. The result is one array with shape (subsets, widths, queries, references)."""

    kernel: str
    parameters: np.ndarray


type Reduction = SumReduction | NeighborReduction | StoreReduction


@dataclass(frozen=True, eq=False)
class PairwiseJob:
    """Everything about a pairwise computation except the references, which Dask workers keep between jobs."""

    plan: DistancePlan
    reduction: Reduction
    reference_count: int
    reference_range: slice
    queries: FeatureMatrix | None = None
    """None for a self-join, in which sums and neighbor searches exclude each object's pair with itself."""
    labels: tuple[Array, Array] | None = None
    """The queries' and the references' integer labels. Pairs with equal labels are excluded."""
    classes: np.ndarray | None = None
    """Each reference's class, in ascending order, on the host. Without classes, a result has one slot."""
    by_class: bool = False
    """Whether each class in ``reference_range`` has a slot. Otherwise the query's own class and the rest have one."""
    tile_filter: TileFilter | None = None
    allows_product: bool = False
    """Whether an engine may compute the distances by a matrix product. The plan then has one numeric subset."""

    @property
    def query_count(self) -> int:
        return self.reference_count if self.queries is None else self.queries.object_count

    @property
    def pair_count(self) -> float:
        pair_count = self.query_count * (self.reference_range.stop - self.reference_range.start)
        return pair_count / 2 if self.is_symmetric else pair_count

    @property
    def is_full_self_join(self) -> bool:
        return self.queries is None and self.reference_range == slice(0, self.reference_count)

    @property
    def is_symmetric(self) -> bool:
        """Whether each unordered pair is visited once, from its lower index, and added to the sums of both objects.

        The result then covers all objects, and those of disjoint query ranges add up to the whole.
        """
        return self.is_full_self_join and isinstance(self.reduction, SumReduction)

    @property
    def excludes_diagonal(self) -> bool:
        return self.queries is None and not isinstance(self.reduction, StoreReduction)

    @property
    def separates_own_class(self) -> bool:
        return self.classes is not None and not self.by_class

    @property
    def query_axis(self) -> int:
        return -1 if isinstance(self.reduction, SumReduction) else -2

    @cached_property
    def class_ids(self) -> np.ndarray:
        """``classes``, or one class for all references."""
        return np.zeros(self.reference_count, np.int64) if self.classes is None else self.classes

    @cached_property
    def class_offsets(self) -> np.ndarray:
        """Class ``c`` has the references from ``class_offsets[c]`` to ``class_offsets[c + 1]``."""
        return np.searchsorted(self.class_ids, np.arange(self.class_ids[-1] + 2))

    @property
    def steps_per_pair(self) -> int:
        """The approximate number of arithmetic operations for one pair of objects."""
        match self.reduction:
            case SumReduction(parameters=parameters, values=values):
                reduction_steps = 4 + 2 * len(parameters) * values.shape[0]
            case StoreReduction(parameters=parameters):
                reduction_steps = 8 * len(parameters)
            case NeighborReduction():
                reduction_steps = 3
        return len(self.plan.steps) + self.plan.subset_count * reduction_steps

    def get_slots(self, references: slice) -> slice:
        """Return the slots of the result that ``references`` contribute to."""
        if self.separates_own_class:
            return slice(0, 2)
        first_class = int(self.class_ids[self.reference_range.start])
        start, last = (int(self.class_ids[index]) - first_class for index in (references.start, references.stop - 1))
        return slice(start, last + 1)

    def get_result_shape(self, query_range: slice) -> tuple[int, ...]:
        """Return the shape of each result array for the queries in ``query_range``."""
        query_count = self.query_count if self.is_symmetric else query_range.stop - query_range.start
        subset_count, references = self.plan.subset_count, self.reference_range
        match self.reduction:
            case SumReduction(parameters=parameters, values=values):
                return subset_count, len(parameters), values.shape[0], self.get_slots(references).stop, query_count
            case NeighborReduction(neighbor_count=neighbor_count):
                return subset_count, self.get_slots(references).stop, query_count, neighbor_count
            case StoreReduction(parameters=parameters):
                return subset_count, len(parameters), query_count, references.stop - references.start

    def convert_like(self, template: Array) -> PairwiseJob:
        """Convert the job's arrays to the array library and device of ``template``."""
        reduction, queries = self.reduction, self.queries
        if isinstance(reduction, SumReduction):
            reduction = reduction._replace(values=convert_like(reduction.values, template))
        elif isinstance(reduction, NeighborReduction) and reduction.reference_ids is not None:
            reduction = reduction._replace(reference_ids=convert_like(reduction.reference_ids, template))
        return replace(
            self,
            reduction=reduction,
            queries=queries and replace(queries, values=convert_like(queries.values, template)),
            labels=self.labels and (convert_like(self.labels[0], template), convert_like(self.labels[1], template)),
            tile_filter=self.tile_filter and self.tile_filter.convert_like(template),
        )


class Engine(Protocol):
    """The interface of the packages ``portable``, ``cpu`` and ``cuda``."""

    def compute_sums(
        self, references: FeatureMatrix, job: PairwiseJob, reduction: SumReduction, query_range: slice
    ) -> Array: ...

    def find_neighbors(
        self, references: FeatureMatrix, job: PairwiseJob, reduction: NeighborReduction, query_range: slice
    ) -> tuple[Array, Array]: ...

    def store_similarities(
        self, references: FeatureMatrix, job: PairwiseJob, reduction: StoreReduction, query_range: slice
    ) -> Array: ...

    def compose_into(self, result: Array, left: Array, right: Array, tnorm: str) -> None: ...


def run_job(engine: Engine, references: FeatureMatrix, job: PairwiseJob, query_range: slice) -> tuple[Array, ...]:
    """Compute the results of ``job`` for ``query_range``, which starts at a multiple of ``BOX_SIZE``."""
    match job.reduction:
        case SumReduction():
            return (engine.compute_sums(references, job, job.reduction, query_range),)
        case NeighborReduction():
            return engine.find_neighbors(references, job, job.reduction, query_range)
        case StoreReduction():
            return (engine.store_similarities(references, job, job.reduction, query_range),)
