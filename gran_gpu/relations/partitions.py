"""The indiscernibility relation: a partition, stored as one granule index per object."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self, override

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.grouping import (
    Granules,
    find_first_members,
    intersect_granules,
    refine_granules,
    renumber_by_first_appearance,
)
from gran_gpu.engine.types import SpanningTree
from gran_gpu.preprocessing.codes import BinsOption, encode_codes
from gran_gpu.relations.labels import Labels
from gran_gpu.relations.matrices import copy_array, get_size_bytes
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.ranking import ClassNeighbors, ClassOrder, complete_lists
from gran_gpu.relations.relation import Relation
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, scatter_values, segment_sum
from gran_gpu.utils.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Partition(Relation):
    """The relation that is 1 within a granule and 0 between granules. Its measures take O(n) time.

    Attributes
    ----------
    labels : int array of shape (n,)
        Each object's granule. Granules are numbered in order of first appearance.
    n_granules : int
        The number of granules.

    Examples
    --------
    >>> partition([["a"], ["b"], ["a"]])
    Relation(3 objects, partition into 2 granules)
    """

    _granules: Granules
    _input_dtype: str
    """The dtype of the tiles if the ``dtype`` setting is None."""

    _has_native_reductions: ClassVar[bool] = True

    @classmethod
    def from_one_granule(cls, universe: Universe, placement: Placement, input_dtype: str) -> Self:
        """Create the relation that is 1 everywhere."""
        template, xp = placement.compute_template, get_namespace(placement.compute_template)
        granule_ids = xp.zeros(universe.object_count, dtype=xp.int64, device=template.device)
        return cls(universe, placement, Granules(granule_ids, 1), input_dtype)

    @property
    def labels(self) -> Array:
        return self._placement.convert_result(copy_array(self._granules.ids))

    @property
    def n_granules(self) -> int:
        return self._granules.size

    @property
    @override
    def _compute_template(self) -> Array:
        xp, dtype = get_namespace(self._granules.ids), self._placement.settings.dtype or self._input_dtype
        return xp.empty(0, dtype=getattr(xp, dtype), device=self._granules.ids.device)

    @property
    @override
    def _stored_bytes(self) -> int:
        return get_size_bytes(self._granules.ids)

    @property
    @override
    def _is_similarity(self) -> bool:
        return True

    @override
    def _convert(self, placement: Placement) -> Self:
        granules = Granules(convert_like(self._granules.ids, placement.compute_template), self.n_granules)
        return replace(self, _placement=placement, _granules=granules)

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        xp, ids = get_namespace(rows), self._granules.ids
        return xp.astype(xp.take(ids, rows)[:, None] == ids[columns][None, :], self._compute_template.dtype)

    @override
    def _compute_row_sums(self, weights: Array) -> Array:
        ids = self._granules.ids
        return get_namespace(ids).take(segment_sum(weights, ids, self.n_granules), ids)

    @override
    def _compute_class_maxima(self, classes: Array, class_count: int) -> Array:
        xp, ids, dtype = get_namespace(classes), self._granules.ids, self._compute_template.dtype
        has_class = scatter_values(
            xp.zeros(self.n_granules * class_count, dtype=dtype, device=ids.device),
            (ids * class_count + classes)[classes >= 0],
            xp.ones(1, dtype=dtype, device=ids.device),
        )
        return xp.take(xp.reshape(has_class, (self.n_granules, class_count)), ids, axis=0)

    @override
    def _find_class_neighbors(self, classes: Array, class_count: int, neighbor_count: int) -> ClassNeighbors:
        xp, ids, dtype = get_namespace(classes), self._granules.ids, self._compute_template.dtype
        order = ClassOrder.from_classes(classes, class_count)
        # Group the positions in `order` by granule and class. They are the neighbors at similarity 1.
        keys = xp.take(ids * class_count + classes, order.members)
        groups = ClassOrder.from_classes(keys, self.n_granules * class_count)
        positions = groups.get_indices(groups.get_first_positions(neighbor_count))
        positions = xp.reshape(positions, (self.n_granules, class_count, neighbor_count))
        indices = order.get_indices(complete_lists(positions, order.get_first_positions(neighbor_count)))
        similarities = xp.where(indices >= 0, xp.astype(positions >= 0, dtype), -1.0)
        return ClassNeighbors(xp.take(similarities, ids, axis=0), xp.take(indices, ids, axis=0))

    @override
    def _compute_spanning_tree(self) -> SpanningTree:
        # Each object links to the first member of its granule, and each first member to object 0.
        xp, objects = get_namespace(self._granules.ids), self._get_all_indices()[1:]
        first_members = xp.take(find_first_members(self._granules), self._granules.ids[1:])
        is_internal = first_members != objects
        lengths = -xp.astype(is_internal, self._compute_template.dtype)
        return SpanningTree(xp.where(is_internal, first_members, 0), objects, lengths)

    @override
    def _cut(self, threshold: float) -> Relation:
        return self if threshold else self.from_one_granule(self._universe, self._placement, self._input_dtype)

    @override
    def _intersect(self, other: Relation) -> Relation:
        if not isinstance(other, Partition):
            return super()._intersect(other)
        granules = renumber_by_first_appearance(intersect_granules(self._granules, other._granules))
        return replace(self, _universe=Universe.from_merged([self._universe, other._universe]), _granules=granules)

    @override
    def _reorder(self, order: np.ndarray, labels: Labels | None) -> Relation:
        ids = self._granules.ids
        granules = Granules(get_namespace(ids).take(ids, convert_like(order, ids)), self.n_granules)
        universe = self._universe.reorder(order, labels)
        return replace(self, _universe=universe, _granules=renumber_by_first_appearance(granules))

    def __repr__(self) -> str:
        return f"Relation({self.object_count:,} objects, partition into {self.n_granules:,} granules)"


@use_input_device
def partition(data: TableLike, *, attributes: Columns | None = None, bins: BinsOption = None) -> Partition:
    """Group the objects that are equal in all ``attributes``. A missing value equals only another missing value.

    Parameters
    ----------
    data : Table, array or frame
        The objects.
    attributes : sequence of str or int, optional
        The attributes to compare. The default is all except identifiers.
    bins : int or "mdlp", optional
        Discretize numeric attributes first, as in `entropy`.

    Returns
    -------
    Relation
        The indiscernibility relation. Its ``labels`` number the granules, and ``n_granules`` counts them.

    Examples
    --------
    >>> partition([[7, 1], [3, 1], [7, 1], [7, 2]]).labels
    array([0, 1, 0, 2])
    """
    table = as_table(data)
    codes, _ = encode_codes(table, table._get_attribute_indices(attributes, warn=True), bins)
    granules = renumber_by_first_appearance(refine_granules(codes))
    universe, placement = Universe.from_table(table, data), select_placement(table._get_template())
    return Partition(universe, placement, granules, get_dtype_name(table._get_template()))._convert(placement)
