"""The two forms in which a relation system holds its relations: as a list, or as the attributes of a table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import override

from gran_gpu.data.table import Table
from gran_gpu.engine.devices import get_max_tile_cells, split_rows
from gran_gpu.engine.pairwise import compute_tile
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.progress import track_progress
from gran_gpu.relations.features import NOMINAL_DISTANCE, FeatureSource, separate_categories
from gran_gpu.relations.kernel import KernelRelation, compute_granule_sizes
from gran_gpu.relations.partitions import Partition, partition
from gran_gpu.relations.placement import Placement
from gran_gpu.relations.relation import Relation
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import get_dtype_name, get_namespace
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import Array

type TileFunction = Callable[[Array, slice], Array]
"""Computes a tile from row indices and a range of columns."""

_FIRST_TILE_CELLS = 1 << 12
_MAX_HOST_COMPARISON_CELLS = 1 << 21
_MAX_HOST_SUM_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Members(ABC):
    """The relations of a system, under one placement. Each method activates it, so the criteria need not."""

    universe: Universe
    placement: Placement

    @property
    @abstractmethod
    def _compute_template(self) -> Array:
        """An array with the device and the dtype of the tiles."""

    @property
    @abstractmethod
    def is_symmetric(self) -> bool:
        """Whether every relation is symmetric by construction."""

    @abstractmethod
    def intersect(self, indices: Sequence[int]) -> Relation:
        """Create the lazy intersection of the relations at ``indices``. The placement must be active."""

    @abstractmethod
    def compute_granule_sizes(self, subsets: SubsetBatch, weights: Array) -> Iterator[Array]:
        """Yield batches of ``R @ weights`` for the intersection of each subset, with shape (subsets, objects)."""

    @abstractmethod
    def get_dissimilarity_function(self, indices: Sequence[int]) -> TileFunction:
        """Return the tiles of an intersection as dissimilarities, which increase as the similarity decreases."""

    @abstractmethod
    def is_maximal(self, dissimilarities: Array, maxima: Array) -> Array:
        """Return where ``dissimilarities`` equal ``maxima`` up to rounding."""

    def iterate_tiles(self, tile_count: int = 1) -> Iterator[tuple[Array, slice]]:
        """Yield the rows and columns of tiles that cover all pairs, such that ``tile_count`` of them fit at once.

        The first tiles are small, because many callers stop at the first difference.
        """
        template, object_count = self._compute_template, self.universe.object_count
        with self.placement.activate():
            max_cells = max(1, get_max_tile_cells(template, _MAX_HOST_COMPARISON_CELLS) // tile_count)
        start, max_rows = 0, max(1, _FIRST_TILE_CELLS // object_count)
        with track_progress("Comparing relations", object_count) as advance:
            while start < object_count:
                first_column = start if self.is_symmetric else 0
                stop = min(object_count, start + max(1, min(max_rows, max_cells // (object_count - first_column))))
                for columns in split_range(first_column, object_count, max_cells):
                    yield get_namespace(template).arange(start, stop, device=template.device), columns
                advance(stop - start)
                start, max_rows = stop, min(object_count, 2 * max_rows)


@dataclass(frozen=True, eq=False)
class RelationMembers(Members):
    """Relations that were given one by one."""

    stored_relations: Sequence[Relation]
    """The relations, under the placement that the system was created with."""

    @cached_property
    def _relations(self) -> list[Relation]:
        with self.placement.activate():
            return [relation._convert(self.placement) for relation in self.stored_relations]

    @cached_property
    @override
    def _compute_template(self) -> Array:
        xp = get_namespace(self.placement.compute_template)
        dtype = xp.float32 if all(relation._dtype == "float32" for relation in self._relations) else xp.float64
        with self.placement.activate():
            return xp.empty(0, dtype=dtype, device=self.placement.compute_template.device)

    @cached_property
    @override
    def is_symmetric(self) -> bool:
        return all(relation._is_similarity for relation in self.stored_relations)

    @cached_property
    def _tolerance(self) -> float:
        with self.placement.activate():
            return max(relation._cell_tolerance for relation in self._relations)

    @override
    def intersect(self, indices: Sequence[int]) -> Relation:
        if not indices:
            return Partition.from_one_granule(self.universe, self.placement, get_dtype_name(self._compute_template))
        return reduce(lambda first, second: first._intersect(second), (self._relations[index] for index in indices))

    def _compute_minimum(
        self, indices: Sequence[int], rows: Array, columns: slice, initial: Array | None = None
    ) -> Array:
        """Compute a tile of the minimum of ``initial``, by default 1, and the relations at ``indices``."""
        xp, dtype = get_namespace(rows), self._compute_template.dtype
        if initial is None:
            initial = xp.ones((rows.shape[0], columns.stop - columns.start), dtype=dtype, device=rows.device)
        tiles = (self._relations[index]._compute_tile(rows, columns) for index in indices)
        return reduce(xp.minimum, (xp.astype(tile, dtype, copy=False) for tile in tiles), initial)

    @override
    def compute_granule_sizes(self, subsets: SubsetBatch, weights: Array) -> Iterator[Array]:
        template, object_count = self._compute_template, self.universe.object_count
        xp, columns = get_namespace(template), slice(0, object_count)
        with self.placement.activate():
            sizes = xp.empty((len(subsets.extensions), object_count), dtype=xp.float64, device=template.device)
            chunks = split_rows(object_count, object_count, template, _MAX_HOST_SUM_CELLS)
            with track_progress("Reading the relations", len(chunks)) as advance:
                for chunk in chunks:
                    rows = xp.arange(chunk.start, chunk.stop, device=template.device)
                    shared_tile = self._compute_minimum(subsets.shared, rows, columns)
                    for subset_index, extension in enumerate(subsets.extensions):
                        tile = self._compute_minimum(extension, rows, columns, shared_tile)
                        sizes[subset_index, chunk] = xp.astype(tile, xp.float64, copy=False) @ weights
                        shared_tile = tile if subsets.is_chained else shared_tile
                    advance(1)
        yield sizes

    @override
    def get_dissimilarity_function(self, indices: Sequence[int]) -> TileFunction:
        def compute_dissimilarities(rows: Array, columns: slice) -> Array:
            with self.placement.activate():
                return -self._compute_minimum(indices, rows, columns)

        return compute_dissimilarities

    @override
    def is_maximal(self, dissimilarities: Array, maxima: Array) -> Array:
        return dissimilarities >= maxima * (1 + self._tolerance)


@dataclass(frozen=True, eq=False)
class AttributeMembers(Members):
    """A nominal attribute gives its partition, and any other a Gaussian kernel relation. All share one width."""

    table: Table

    @cached_property
    def _full_intersection(self) -> KernelRelation:
        """The minimum of the Gaussian kernels of several distances is the kernel of their maximum."""
        with self.placement.activate():
            source = FeatureSource.from_table(
                self.table, range(self.table.shape[1]), DistanceOptions(metric="chebyshev")
            )
            features = source.encode(self.placement)
            width = source.resolve_width("auto", features)
            source, features = replace(source, separates_categories=True), separate_categories(features)
        return KernelRelation(self.universe, self.placement, source, features, "gaussian", width)

    @property
    def width(self) -> float:
        """The width of the kernels."""
        return self._full_intersection.width

    @property
    @override
    def _compute_template(self) -> Array:
        return self._full_intersection._compute_template

    @property
    @override
    def is_symmetric(self) -> bool:
        return True

    def are_nominal(self, indices: Sequence[int]) -> bool:
        """Whether all attributes at ``indices`` give partitions."""
        return all(self.table.kinds[index] in ("nominal", "identifier") for index in indices)

    @override
    def intersect(self, indices: Sequence[int]) -> Relation:
        if self.are_nominal(indices):
            return partition(self.table, attributes=indices)
        relation = self._full_intersection
        source = replace(relation._source, selected_attributes=tuple(indices))
        return replace(relation, _source=source, _features=relation._features.select_attributes(indices))

    @override
    def compute_granule_sizes(self, subsets: SubsetBatch, weights: Array) -> Iterator[Array]:
        batches = compute_granule_sizes(self._full_intersection._features, subsets, "gaussian", [self.width], weights)
        while True:
            # The placement must not stay active while the caller runs.
            with self.placement.activate():
                if (batch := next(batches, None)) is None:
                    return
            yield batch[:, 0, :]

    @override
    def get_dissimilarity_function(self, indices: Sequence[int]) -> TileFunction:
        with self.placement.activate():
            features = self._full_intersection._features.select_attributes(indices)

        def compute_distances(rows: Array, columns: slice) -> Array:
            # Distances distinguish the pairs whose kernel values all underflow to 0.
            with self.placement.activate():
                return get_namespace(rows).clip(
                    compute_tile(features, "distance", 1, rows, columns), max=NOMINAL_DISTANCE
                )

        return compute_distances

    @override
    def is_maximal(self, dissimilarities: Array, maxima: Array) -> Array:
        tolerance = get_rounding_tolerance(dissimilarities)
        is_close = (dissimilarities > 0) & (dissimilarities >= maxima * (1 - tolerance) - tolerance)
        return (dissimilarities == maxima) | is_close
