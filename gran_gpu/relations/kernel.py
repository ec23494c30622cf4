"""Relations that apply a kernel to the distances between objects. They store the table, never the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, override

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.engine.devices import split_rows, use_input_device
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.formulas import KERNELS, RADIAL_FUNCTIONS, compute_kernel_parameters
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.pairwise import compute_kernel_sums, compute_tile, compute_tiles, find_nearest_neighbors
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.spanning_tree import compute_spanning_tree
from gran_gpu.engine.types import FeatureMatrix, SpanningTree, SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.duplicates import find_duplicates, merge_duplicates
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions
from gran_gpu.relations.features import FeatureSource, place_features
from gran_gpu.relations.matrices import get_size_bytes
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.ranking import ClassNeighbors, ClassOrder, complete_lists
from gran_gpu.relations.relation import Relation
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import get_namespace, scatter_values
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_number

_STEPS_PER_KERNEL_VALUE = 8
# A search of its own spares a class the pairs among its members, which are many only if the classes are few.
_MAX_CLASSES_SEARCHED_APART = 8


@dataclass(frozen=True, eq=False, repr=False)
class KernelRelation(Relation):
    """A kernel of the distance between objects, or the crisp relation ``distance <= radius``.

    Attributes
    ----------
    width : float
        The kernel's width.

    Examples
    --------
    >>> kernel_relation([[0.0], [1.0], [4.0]])
    Relation(3 objects, euclidean distance, gaussian kernel, width 0.375)
    """

    _source: FeatureSource
    _features: FeatureMatrix
    _kernel: KernelName
    width: float
    _radius: float | None = None

    _has_native_reductions: ClassVar[bool] = True

    @property
    @override
    def _compute_template(self) -> Array:
        return self._features.values

    @property
    @override
    def _stored_bytes(self) -> int:
        return get_size_bytes(self._features.values)

    @property
    @override
    def _is_similarity(self) -> bool:
        return True

    @property
    @override
    def _steps_per_cell(self) -> int:
        return len(self._features.column_types) + _STEPS_PER_KERNEL_VALUE

    @property
    def _radial_function(self) -> tuple[str, float]:
        """The engine's name for the function of the distance, and its width or radius."""
        return (self._kernel, self.width) if self._radius is None else ("within", self._radius)

    @override
    def _convert(self, placement: Placement) -> Self:
        if self._source.resolve_dtype(placement) != self._dtype:
            return replace(self, _placement=placement, _features=self._source.encode(placement))
        return replace(self, _placement=placement, _features=place_features(self._features, placement))

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        return compute_tile(self._features, *self._radial_function, rows, columns)

    @override
    def _compute_rows(self, rows: Array) -> Array:
        return self._compute_tile(rows, slice(0, self.object_count))

    @override
    def _compute_row_sums(self, weights: Array) -> Array:
        kernel, width = self._radial_function
        subsets = SubsetBatch(self._features.attributes)
        (sizes,) = compute_granule_sizes(self._features, subsets, kernel, [width], weights)
        return sizes[0, 0, :]

    @override
    def _compute_class_maxima(self, classes: Array, class_count: int) -> Array:
        xp, values = get_namespace(classes), self._features.values
        if (groups := find_duplicates(self._features, classes=classes)) is not None:
            distinct = self._select_objects(groups.first_indices)
            maxima = distinct._compute_class_maxima(xp.take(classes, groups.first_indices), class_count)
            return xp.take(maxima, groups.group_ids, axis=0)
        if class_count <= _MAX_CLASSES_SEARCHED_APART:
            return xp.stack([self._compute_maxima_to_set(classes == index) for index in range(class_count)], axis=1)
        order = ClassOrder.from_classes(classes, class_count)
        maxima = xp.zeros((class_count, self.object_count), dtype=values.dtype, device=values.device)
        for slots, chunk, squared_distances, _ in self._search_classes(classes, order, 1):
            maxima[slots, chunk] = self._apply_kernel(squared_distances[:, :, 0])
        return maxima.T

    def _compute_maxima_to_set(self, is_member: Array) -> Array:
        """Compute each object's largest similarity to a member. A member's is 1, and needs no search."""
        xp, features = get_namespace(is_member), self._features
        (members,), (others,) = xp.nonzero(is_member), xp.nonzero(~is_member)
        maxima = xp.astype(is_member, features.values.dtype)
        if not (members.shape[0] and others.shape[0]):
            return maxima
        ((squared_distances, _),) = find_nearest_neighbors(
            features.take(members), SubsetBatch(features.attributes), queries=features.take(others)
        )
        return scatter_values(maxima, others, self._apply_kernel(squared_distances[0, :, 0]))

    @override
    def _find_class_neighbors(self, classes: Array, class_count: int, neighbor_count: int) -> ClassNeighbors:
        xp, values = get_namespace(classes), self._features.values
        order, shape = ClassOrder.from_classes(classes, class_count), (class_count, self.object_count, neighbor_count)
        similarities = xp.full(shape, -1, dtype=values.dtype, device=values.device)
        indices = xp.full(shape, -1, dtype=xp.int64, device=values.device)
        first_positions = order.get_first_positions(neighbor_count)[:, None, :]
        for slots, chunk, squared_distances, positions in self._search_classes(classes, order, neighbor_count):
            if xp.any((positions < 0) & (first_positions[slots, ...] >= 0)):
                positions = complete_lists(positions, first_positions[slots, ...])
            similarities[slots, chunk, :] = xp.where(positions >= 0, self._apply_kernel(squared_distances), -1.0)
            indices[slots, chunk, :] = order.get_indices(positions)
        return ClassNeighbors(xp.permute_dims(similarities, (1, 0, 2)), xp.permute_dims(indices, (1, 0, 2)))

    def _search_classes(
        self, classes: Array, order: ClassOrder, neighbor_count: int
    ) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Search all classes at once, for each chunk of objects that fits the memory budget.

        Yields the range of classes, the chunk, and the neighbors' squared distances and positions in ``order``, both
        with shape (classes, objects, neighbors). Where too few are at a finite distance, they hold infinity and -1.
        """
        features, member_classes = self._features, order.member_classes
        if not len(member_classes):
            return
        references, subsets = features.take(order.members), SubsetBatch(features.attributes)
        slots = slice(int(member_classes[0]), int(member_classes[-1]) + 1)
        chunks = split_rows(self.object_count, order.class_count * neighbor_count, features.values)
        with plan_job(WorkEstimate(self.object_count * len(member_classes), self._steps_per_cell, len(chunks))):
            for chunk in chunks:
                queries = replace(features, values=features.values[:, chunk])
                ((squared_distances, positions),) = find_nearest_neighbors(
                    references, subsets, neighbor_count, queries=queries, classes=member_classes
                )
                lists = squared_distances[0, ...], positions[0, ...]
                if not features.has_zero_self_distance:
                    lists = _move_self_first(*lists, classes[chunk] - slots.start, order.get_positions(classes)[chunk])
                yield slots, chunk, *lists

    @override
    def _compute_spanning_tree(self) -> SpanningTree:
        left, right, distances = self._compute_distance_tree()
        return SpanningTree(left, right, -self._compute_similarity(distances))

    @override
    def _cut(self, threshold: float) -> Self:
        if threshold == 0:
            # No radius reaches objects that are infinitely far apart, but with no attribute every distance is 0.
            source = replace(self._source, selected_attributes=())
            return replace(self, _source=source, _features=self._features.select_attributes(()))
        if self._radius is not None:
            return self
        return replace(self, _radius=compute_radius(self._kernel, self.width, threshold))

    def _compute_similarity(self, distances: Array) -> Array:
        """Apply the radial function to ``distances``."""
        with np.errstate(over="ignore"):
            return self._apply_kernel(distances * distances)

    def _apply_kernel(self, squared_distances: Array) -> Array:
        kernel, width = self._radial_function
        parameter = float(compute_kernel_parameters(kernel, [width], self._dtype)[0])
        with np.errstate(over="ignore"):
            return bind_formula(RADIAL_FUNCTIONS[kernel].formula, squared_distances)(squared_distances, parameter)

    def _select_objects(self, indices: Array) -> Self:
        """Return the relation between the objects at ``indices``, for the current call only: it keeps its dtype."""
        return replace(self, _universe=Universe(indices.shape[0]), _features=self._features.take(indices))

    def _compute_distance_tree(self) -> SpanningTree:
        """Compute the minimum spanning tree of the distances, which unlike kernel values never underflow into ties."""
        if (groups := find_duplicates(self._features)) is None:
            return compute_spanning_tree(self._features)
        xp = get_namespace(groups.group_ids)
        left, right, lengths = compute_spanning_tree(self._features.take(groups.first_indices))
        representatives = xp.take(groups.first_indices, groups.group_ids)
        duplicates = xp.nonzero(representatives != self._get_all_indices())[0]
        return SpanningTree(
            xp.concat([xp.take(representatives, duplicates), xp.take(groups.first_indices, left)]),
            xp.concat([duplicates, xp.take(groups.first_indices, right)]),
            xp.concat([xp.zeros_like(duplicates, dtype=lengths.dtype), lengths]),
        )

    def __repr__(self) -> str:
        function = f"{self._kernel} kernel, width {self.width:.4g}"
        rule = function if self._radius is None else f"radius {self._radius:.4g}"
        return f"Relation({self.object_count:,} objects, {self._features.metric} distance, {rule})"


def _move_self_first(
    squared_distances: Array, positions: Array, own_slots: Array, own_positions: Array
) -> tuple[Array, Array]:
    """Put each object first in the list of its own class, at distance 0. See `KernelRelation._search_classes`."""
    xp, device = get_namespace(positions), positions.device
    is_own_list = (xp.arange(positions.shape[0], device=device)[:, None] == own_slots)[:, :, None]
    is_self = xp.astype(positions == own_positions[:, None], xp.int64)
    is_shifted = is_own_list & (xp.cumulative_sum(is_self, axis=2) == is_self)
    is_first = is_own_list & (xp.arange(positions.shape[2], device=device) == 0)

    def insert_first(lists: Array, first: Array | float) -> Array:
        return xp.where(is_first, first, xp.where(is_shifted, xp.roll(lists, 1, axis=2), lists))

    return insert_first(squared_distances, 0.0), insert_first(positions, own_positions[:, None])


def validate_kernel_options(kernel: str, threshold: float | None, radius: float | None) -> None:
    """Raise `InputError` unless these arguments of `kernel_relation` are valid."""
    validate_choice("kernel", kernel, KERNELS)
    if radius is not None and threshold is not None:
        raise InputError(Parameter("threshold"), " and ", Parameter("radius"), " are alternatives. Pass only one.")
    if radius is not None:
        validate_number("radius", radius)
    if threshold is not None:
        validate_number("threshold", threshold, 0, 1)


def compute_radius(kernel: str, width: float, threshold: float) -> float:
    """Compute the distance up to which ``kernel`` is at least ``threshold``, which must be above 0."""
    return abs(width * KERNELS[kernel].reach(threshold))


def compute_granule_sizes(
    features: FeatureMatrix, subsets: SubsetBatch, kernel: str, widths: Sequence[float], weights: Array
) -> Iterator[Array]:
    """Yield batches of ``R @ weights``, with shape (subsets, widths, objects). Duplicates are compared once."""
    xp, groups = get_namespace(features.values), find_duplicates(features)
    cells_per_subset = len(widths) * features.object_count
    features, weights = merge_duplicates(features, weights, groups)
    max_weight = xp.max(weights)  # dividing by it keeps the weights within the range of float32
    for sums in compute_kernel_sums(features, subsets, kernel, widths, (weights / max_weight)[None, :]):
        for chunk in split_rows(sums.shape[0], cells_per_subset, sums):
            sizes = sums[chunk, :, 0, 0, :] * max_weight + weights
            yield sizes if groups is None else xp.take(sizes, groups.group_ids, axis=2)


@use_input_device
def kernel_relation(
    data: TableLike,
    *,
    attributes: Columns | None = None,
    attribute_weights: AttributeWeights | None = None,
    kernel: KernelName = "gaussian",
    width: float | Literal["auto"] = "auto",
    threshold: float | None = None,
    radius: float | None = None,
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> KernelRelation:
    """Relate objects by a kernel of their distance. The relation is lazy, and takes O(n) memory.

    Parameters
    ----------
    data : Table, array or frame
        The objects. The relation inherits the weights and the target of a `Table`.
    attributes : sequence of str or int, optional
        The attributes to compare. The default is all except identifiers.
    attribute_weights : array-like or mapping, optional
        Non-negative factors on the attributes' distances: one for each of ``attributes``, or a mapping from names or
        indices, in which the default is 1.
    kernel : {"gaussian", "exponential", "rational_quadratic", "linear"}, default "gaussian"
        The function of the distance.
    width : float or "auto", default "auto"
        The kernel's width. ``"auto"`` is half the median distance over all the table's attributes.
    threshold : float, optional
        Create the crisp relation ``kernel >= threshold``.
    radius : float, optional
        Create the crisp relation ``distance <= radius``.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
        How the attributes' distances combine. ``"cosine"`` is 1 minus the cosine between two rows of numbers.
    scale : {"minmax", "standard", None}, default "minmax"
        The scaling of numeric attributes. Under the cosine metric, ``"minmax"`` leaves them as they are.
    divergence : {"bhattacharyya", "hellinger", "inner_product"}, default "bhattacharyya"
        The distance between two distributions or sets.

    Returns
    -------
    Relation
        It also has the attribute ``width``.

    Examples
    --------
    >>> kernel_relation([[0.0], [1.0], [4.0]], kernel="linear", width=0.5).to_dense()[0]
    array([1. , 0.5, 0. ])
    """
    validate_kernel_options(kernel, threshold, radius)
    table, options = as_table(data), DistanceOptions(scale, metric, divergence)
    source = FeatureSource.from_arguments(table, attributes, options, attribute_weights)
    placement = select_placement(table._get_template())
    features = source.encode(placement)
    width = source.resolve_width(width, features)
    relation = KernelRelation(Universe.from_table(table, data), placement, source, features, kernel, width, radius)
    return relation if threshold is None else relation._cut(threshold)


@use_input_device
def distances(
    data: TableLike,
    *,
    queries: TableLike | None = None,
    attributes: Columns | None = None,
    attribute_weights: AttributeWeights | None = None,
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> Array:
    """Compute the distances that `kernel_relation` applies its kernel to.

    Parameters
    ----------
    data : Table, array or frame
        The objects.
    queries : Table, array or frame, optional
        Rows with the columns of ``data``, which supplies the scaling and the categories. The default is the objects
        themselves.
    attributes, attribute_weights, metric, scale, divergence
        As in `kernel_relation`.

    Returns
    -------
    array of shape (queries, objects)
        If it cannot fit, `TooLargeError` is raised before it is allocated.

    Examples
    --------
    >>> distances([[0.0], [1.0], [4.0]])[0]
    array([0.  , 0.25, 1.  ])
    """
    table, options = as_table(data), DistanceOptions(scale, metric, divergence)
    source = FeatureSource.from_arguments(table, attributes, options, attribute_weights)
    query_table, placement = source.read_queries(queries)
    shape = len(table if query_table is None else query_table), len(table)
    placement.check_matrix_fits(shape, source.resolve_dtype(placement), "kernel_relation")
    with placement.activate():
        features, query_features = source.encode_with_queries(query_table, placement)
        tiles = compute_tiles(features, SubsetBatch(features.attributes), "distance", [1], queries=query_features)
        return placement.convert_result(tiles[0, 0, ...])
