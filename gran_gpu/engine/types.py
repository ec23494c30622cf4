"""The engine's data types: objects as columns of numbers, and plans that turn columns into distances."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple, Self, override

import numpy as np

from gran_gpu.utils.arrays import concatenate_ranges, convert_like, get_dtype_name, get_namespace, make_contiguous
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ColumnType(IntEnum):
    """How a column contributes to a distance.

    An attribute of several columns is a run of ``GROUP_MEMBER`` columns, and then one that ends the group.
    """

    NUMERIC = 0
    """The difference of two values."""
    NOMINAL = 1
    """0 if two integer codes are equal, and 1 otherwise."""
    GROUP_MEMBER = 2
    GROUP_END_NORM = 3
    """The Euclidean norm of the group's differences."""
    GROUP_END_DIVERGENCE = 4
    """The divergence between two distributions."""
    SPARSE_ROW = 5
    """The distance between two rows of a sparse table. The column holds each object's row index."""
    COORDINATE = 6
    """A coordinate of a vector under the cosine metric, which `engine.cosine` normalizes for each subset."""


NUMERIC, NOMINAL, GROUP_MEMBER, GROUP_END_NORM, GROUP_END_DIVERGENCE, SPARSE_ROW, COORDINATE = map(int, ColumnType)
"""The same values as plain integers, which the kernel compilers treat as constants."""


class SparseNumbers(NamedTuple):
    """Scaled numeric attributes that share one ``SPARSE_ROW`` column."""

    rows: csr_array
    """Shape (distinct objects, attributes), with sorted indices. Under the cosine metric they are unit vectors.

    If any value is missing, the dtype is complex and the imaginary part is the indicator. Either way, an attribute's
    distance is the magnitude of a difference.
    """

    def compute_totals(self, metric: str) -> np.ndarray:
        """Compute the running total of ``metric`` between each row and a row of zeros."""
        cells, offsets = self.rows.data, self.rows.indptr
        terms = np.abs(cells) if metric in ("manhattan", "chebyshev") else (cells * cells.conj()).real
        totals, has_cells = np.zeros(len(offsets) - 1), np.diff(offsets) > 0
        totals[has_cells] = (np.maximum if metric == "chebyshev" else np.add).reduceat(terms, offsets[:-1][has_cells])
        return totals


class KernelSignature(NamedTuple):
    """The properties of a `FeatureMatrix` that a compiled kernel is specialized for."""

    dtype: str
    metric: str
    max_column_type: int
    """The code for later column types is omitted."""
    divergence: str


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Encoded objects, and the metric that compares them."""

    values: Array
    """Finite, scaled values, with shape (columns, objects)."""
    column_types: np.ndarray
    """The `ColumnType` of each column."""
    attribute_offsets: np.ndarray
    """Attribute ``a`` has the columns from ``attribute_offsets[a]`` to ``attribute_offsets[a + 1]``, maybe none."""
    metric: str = "euclidean"
    divergence: str = "bhattacharyya"
    sparse_tables: Mapping[int, csr_array | SparseNumbers] = field(default_factory=dict)
    """By column index, the host table of each ``SPARSE_ROW`` column.

    A plain array has shape (distinct distributions, outcomes). It holds the square roots of the probabilities, or under
    ``"inner_product"`` the probabilities themselves.
    """

    @override
    def __sizeof__(self) -> int:
        """Dask accounts for memory and schedules transfers by this size."""
        return math.prod(self.values.shape) * np.dtype(get_dtype_name(self.values)).itemsize

    @property
    def object_count(self) -> int:
        return self.values.shape[1]

    @property
    def attributes(self) -> range:
        return range(len(self.attribute_offsets) - 1)

    @property
    def signature(self) -> KernelSignature:
        max_column_type = int(self.column_types.max(initial=NUMERIC))
        has_distributions = max_column_type >= GROUP_END_DIVERGENCE and (
            GROUP_END_DIVERGENCE in self.column_types
            or not all(isinstance(table, SparseNumbers) for table in self.sparse_tables.values())
        )
        divergence = self.divergence if has_distributions else "bhattacharyya"
        return KernelSignature(get_dtype_name(self.values), self.metric, max_column_type, divergence)

    @property
    def has_zero_self_distance(self) -> bool:
        """Whether two equal objects are at distance 0."""
        return self.signature.divergence != "inner_product"

    @property
    def has_coordinates(self) -> bool:
        return COORDINATE in self.column_types

    def take(self, object_indices: Array) -> Self:
        """Copy the objects at ``object_indices``."""
        values = get_namespace(self.values).take(self.values, object_indices, axis=1)
        return replace(self, values=make_contiguous(values))

    def get_column_indices(self, attributes: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns of ``attributes``, in that order, and each attribute's offset among those columns."""
        indices = np.asarray(attributes, np.intp)
        starts = self.attribute_offsets[indices]
        column_counts = self.attribute_offsets[indices + 1] - starts
        return concatenate_ranges(starts, column_counts), np.cumulative_sum(column_counts, include_initial=True)

    def select_attributes(self, attributes: Sequence[int]) -> Self:
        """Copy the columns of ``attributes``."""
        column_indices, offsets = self.get_column_indices(attributes)
        values = get_namespace(self.values).take(self.values, convert_like(column_indices, self.values), axis=0)
        column_types = self.column_types[column_indices]
        sparse_columns = np.flatnonzero(column_types == SPARSE_ROW).tolist()
        tables = {column: self.sparse_tables[column_indices[column]] for column in sparse_columns}
        return replace(self, values=values, column_types=column_types, attribute_offsets=offsets, sparse_tables=tables)


class DistancePlan(NamedTuple):
    """The columns to accumulate for each of several attribute subsets."""

    steps: np.ndarray
    """One (column index, column type) per row."""
    bounds: np.ndarray
    """The steps before ``bounds[0]`` are shared. Subset ``k`` adds those from ``bounds[k]`` to ``bounds[k + 1]``."""
    is_chained: bool
    """Whether each subset also includes the steps of the subsets before it."""

    @property
    def subset_count(self) -> int:
        return len(self.bounds) - 1

    def select_subsets(self, start: int, stop: int) -> DistancePlan:
        """Return the plan for the subsets from ``start`` to ``stop``."""
        bounds = self.bounds[start : stop + 1]
        if self.is_chained:
            return DistancePlan(self.steps[: bounds[-1]], bounds, True)
        steps = np.concatenate([self.steps[: self.bounds[0]], self.steps[bounds[0] : bounds[-1]]])
        return DistancePlan(steps, bounds - (bounds[0] - self.bounds[0]), False)


@dataclass(frozen=True)
class SubsetBatch:
    """Attribute subsets in a form that lets the engine compute their shared part once."""

    shared: Sequence[int]
    extensions: Sequence[Sequence[int]] = ((),)
    """What each subset adds to ``shared``."""
    is_chained: bool = False
    """Whether each subset also includes the extensions before its own."""

    @classmethod
    def from_candidates(cls, shared: Sequence[int], candidates: Iterable[int]) -> Self:
        """Build the subsets that add one of ``candidates`` to ``shared``."""
        return cls(shared, [(candidate,) for candidate in candidates])

    @classmethod
    def from_chain(cls, attributes: Iterable[int]) -> Self:
        """Build the non-empty prefixes of ``attributes``."""
        return cls((), [(attribute,) for attribute in attributes], is_chained=True)

    @classmethod
    def from_subsets(cls, subsets: Sequence[Sequence[int]]) -> Self:
        """Build a chain if ``subsets`` are nested, and otherwise share their intersection."""
        sets = [set(subset) for subset in subsets]
        if all(smaller <= larger for smaller, larger in pairwise(sets)):
            return cls((), [sorted(larger - smaller) for smaller, larger in pairwise([set(), *sets])], is_chained=True)
        shared = set.intersection(*sets)
        return cls(sorted(shared), [sorted(subset - shared) for subset in sets])

    def build_plan(self, features: FeatureMatrix) -> DistancePlan:
        """Translate the attributes to the columns of ``features``."""
        sections = [self.shared, *self.extensions]
        columns, offsets = features.get_column_indices(np.fromiter(chain.from_iterable(sections), np.intp))
        bounds = offsets[np.cumsum([len(section) for section in sections])]
        # Sort each section by column type, because each change of type starts a new loop on the CPU.
        section_ids = np.searchsorted(bounds, np.arange(len(columns)), side="right")
        columns = columns[np.lexsort((np.minimum(features.column_types[columns], GROUP_MEMBER), section_ids))]
        steps = np.stack([columns, features.column_types[columns]], axis=1)
        return DistancePlan(steps.astype(np.int32), bounds.astype(np.int32), self.is_chained)


class SpanningTree(NamedTuple):
    """The n - 1 edges of a spanning tree, in no particular order."""

    left: Array
    right: Array
    lengths: Array


class MatrixCheck(NamedTuple):
    """The result of checking a square matrix of similarities."""

    in_range: bool
    """Whether every cell is in [0, 1]. If not, ``asymmetry`` is undefined."""
    asymmetry: float
    """The largest difference between a cell and its transposed cell."""


class LeafOrder(NamedTuple):
    """A symmetric max-min closure in O(n) host memory. Two objects' similarity is the minimum link between them."""

    leaf_positions: np.ndarray
    """Each object's position in the order."""
    links: np.ndarray
    """The similarity of the object at each position to the next."""
