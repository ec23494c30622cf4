"""The interface of all relations, the relation that stores a matrix, and the lazy operations on relations.

A public function passes its operands to `use_relations`, which enters one placement and converts them all to it. The
private methods of a relation assume that this has been done.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast, override

import numpy as np

from gran_gpu.data.inputs import reject_masked
from gran_gpu.data.types import SparseLike
from gran_gpu.data.weights import validate_weights
from gran_gpu.engine.boruvka import run_boruvka
from gran_gpu.engine.devices import get_max_tile_cells, split_rows
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.types import SpanningTree
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.progress import track_progress
from gran_gpu.relations.labels import Labels, match_labels
from gran_gpu.relations.matrices import (
    convert_matrix,
    copy_array,
    get_size_bytes,
    load_similarities,
    place_matrix,
    should_copy,
)
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.ranking import ClassNeighbors, ClassOrder
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, take_rows, to_host
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type RelationLike = Relation | ArrayLike | SparseLike
type Converter = Callable[[Any, str, Placement], Relation]
"""Creates a relation from an operand, its name in error messages, and the placement of the call."""

_converters: dict[Callable[[object], bool], Converter] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Relation(ABC):
    """Similarities in [0, 1] between n objects. Only `to_dense` builds the whole matrix.

    `kernel_relation`, `partition` and `RelationSystem.intersection` create relations. A relation is immutable, and
    stores the `config` settings that it was created under. An option that is named when it is used overrides the
    stored value.

    Attributes
    ----------
    object_count : int
        The number of objects, n.
    shape : tuple of int
        ``(n, n)``.
    weights : array of shape (n,) or None
        A copy of the objects' weights.
    device : object
        The device that holds the data.

    Examples
    --------
    >>> from gran_gpu import kernel_relation
    >>> relation = kernel_relation([[0.0], [1.0], [4.0]], kernel="linear", width=0.5)
    >>> relation.shape, relation.cardinalities()
    ((3, 3), array([1.5, 1.5, 1. ]))
    """

    _universe: Universe
    _placement: Placement

    _has_native_reductions: ClassVar[bool] = False
    """Whether it overrides the row sums, the class maxima and the spanning tree, which otherwise read tiles."""
    # These make NumPy and pandas leave `matrix & relation` to __rand__.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    @property
    def object_count(self) -> int:
        return self._universe.object_count

    @property
    def shape(self) -> tuple[int, int]:
        return self.object_count, self.object_count

    @property
    def weights(self) -> Array | None:
        return None if self._universe.weights is None else copy_array(self._universe.weights)

    @property
    def device(self) -> object:
        return self._placement.device

    def to_dense(self) -> Array:
        """Compute the whole matrix.

        Returns
        -------
        array of shape (n, n)
            A new array. If it cannot fit, `TooLargeError` is raised before it is allocated.

        Examples
        --------
        >>> from gran_gpu import partition
        >>> partition([["a"], ["b"]]).to_dense()
        array([[1., 0.],
               [0., 1.]])
        """
        return self.granules(np.arange(self.object_count))

    def granules(self, objects: ArrayLike) -> Array:
        """Compute the fuzzy neighborhoods of some objects, which are their rows of the matrix.

        Parameters
        ----------
        objects : int or sequence of int
            Object indices. A negative index counts from the end.

        Returns
        -------
        array of shape (len(objects), n), or (n,) for one index

        Examples
        --------
        >>> from gran_gpu import partition
        >>> partition([["a"], ["b"], ["a"]]).granules(0)
        array([1., 0., 1.])
        """
        indices = _validate_object_indices(objects, self.object_count)
        with use_relations({"relation": self}) as (relation,):
            placement, shape = relation._placement, (indices.size, self.object_count)
            placement.check_matrix_fits(shape, relation._dtype, "kernel_relation")
            granules = relation._compute_rows(convert_like(indices.reshape(-1), placement.compute_template))
            return placement.convert_result(granules if indices.ndim else granules[0, :])

    def cardinalities(self, weights: ArrayLike | None = None) -> Array:
        """Compute the size of each object's granule, ``R @ weights``.

        Parameters
        ----------
        weights : array-like of shape (n,), optional
            Non-negative object weights. The default is the relation's own weights, or else 1.

        Returns
        -------
        float64 array of shape (n,)

        Examples
        --------
        >>> from gran_gpu import partition
        >>> partition([["a"], ["b"], ["a"]]).cardinalities([1, 2, 4])
        array([5., 2., 5.])
        """
        with use_relations({"relation": self}, weights) as (operand,), plan_reductions(operand) as relation:
            return relation._placement.convert_result(relation._compute_row_sums(relation._resolve_weights(weights)))

    def cut(self, threshold: float) -> Relation:
        """Create the lazy crisp relation ``R >= threshold``.

        Parameters
        ----------
        threshold : float
            A similarity from 0 to 1.

        Returns
        -------
        Relation

        Examples
        --------
        >>> from gran_gpu import kernel_relation
        >>> kernel_relation([[0.0], [1.0], [4.0]], kernel="linear", width=0.5).cut(0.4).granules(0)
        array([1., 1., 0.])
        """
        validate_number("threshold", threshold, 0, 1)
        with use_relations({"relation": self}) as (relation,):
            return relation._cut(threshold)

    def __and__(self, other: RelationLike) -> Relation:
        """Create the lazy intersection, which is the elementwise minimum."""
        with use_relations({"the relation": self, "the other relation": other}, is_stored=True) as (first, second):
            return first._intersect(second)

    def __rand__(self, other: RelationLike) -> Relation:
        with use_relations({"the other relation": other, "the relation": self}, is_stored=True) as (first, second):
            return first._intersect(second)

    @property
    @abstractmethod
    def _compute_template(self) -> Array:
        """An array with the device and the dtype of the tiles."""

    @property
    @abstractmethod
    def _stored_bytes(self) -> int:
        """The bytes that `_convert` moves to another device."""

    @abstractmethod
    def _convert(self, placement: Placement) -> Self:
        """Return the same relation on the device and in the dtype of ``placement``, which must be active."""

    @abstractmethod
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        """Compute a new array of the similarities of the objects at the indices ``rows`` to those in ``columns``."""

    @property
    def _dtype(self) -> str:
        return get_dtype_name(self._compute_template)

    @property
    def _is_similarity(self) -> bool:
        """Whether it is reflexive and symmetric by construction."""
        return False

    @property
    def _cell_tolerance(self) -> float:
        """The relative rounding error of a cell."""
        return get_rounding_tolerance(self._compute_template)

    @property
    def _steps_per_cell(self) -> int:
        """The arithmetic operations that one cell of a tile takes."""
        return 1

    def _cut(self, threshold: float) -> Relation:
        return CutRelation(self._universe, self._placement, self, threshold)

    def _intersect(self, other: Relation) -> Relation:
        # A flat tuple of operands keeps a long chain of `&` from recursing.
        operands = [
            operand
            for relation in (self, other)
            for operand in (relation._operands if isinstance(relation, IntersectionRelation) else [relation])
        ]
        universe = Universe.from_merged([self._universe, other._universe])
        return IntersectionRelation(universe, self._placement, tuple(operands))

    def _reorder(self, order: np.ndarray, labels: Labels | None) -> Relation:
        """Return the relation between the objects at the indices ``order``, which have ``labels``."""
        universe = self._universe.reorder(order, labels)
        return ReorderedRelation(universe, self._placement, self, convert_like(order, self._compute_template))

    def _resolve_weights(self, weights: ArrayLike | None = None) -> Array:
        """Return validated ``weights``, or else the relation's own, or else ones, on the device of the tiles."""
        template, xp = self._compute_template, get_namespace(self._compute_template)
        if weights is not None:
            return validate_weights(self._universe.align_rows(weights, "weights"), self.object_count, template)
        if self._universe.weights is not None:
            return convert_like(self._universe.weights, template)
        return xp.ones(self.object_count, dtype=xp.float64, device=template.device)

    def _get_all_indices(self) -> Array:
        return get_namespace(self._compute_template).arange(self.object_count, device=self._compute_template.device)

    def _iterate_tiles(
        self, rows: Array | None = None, label: str = "Reading the relation"
    ) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of ``rows`` that fits the memory budget, with its tile. By default, use all rows."""
        rows = self._get_all_indices() if rows is None else rows
        chunks = split_rows(rows.shape[0], self.object_count, self._compute_template)
        with track_progress(label, len(chunks)) as advance:
            for chunk in chunks:
                yield chunk, self._compute_tile(rows[chunk], slice(0, self.object_count))
                advance(1)

    def _compute_rows(self, rows: Array) -> Array:
        """Compute a new array of the whole rows at the indices ``rows``."""
        template = self._compute_template
        shape = rows.shape[0], self.object_count
        matrix = get_namespace(template).empty(shape, dtype=template.dtype, device=template.device)
        for chunk, tile in self._iterate_tiles(rows):
            matrix[chunk, :] = tile
        return matrix

    def _compute_row_sums(self, weights: Array) -> Array:
        """Compute ``R @ weights`` in float64."""
        xp = get_namespace(weights)
        return xp.concat([xp.astype(tile, xp.float64, copy=False) @ weights for _, tile in self._iterate_tiles()])

    def _compute_class_maxima(self, classes: Array, class_count: int) -> Array:
        """Compute each object's largest similarity to each class. In ``classes``, -1 is no class.

        The shape is (objects, classes), and an empty class gives 0.
        """
        template, xp = self._compute_template, get_namespace(classes)
        order = ClassOrder.from_classes(classes, class_count)
        maxima = xp.zeros((self.object_count, class_count), dtype=template.dtype, device=template.device)
        for chunk, tile in self._iterate_tiles():
            sorted_tile = xp.take(tile, order.members, axis=1)
            for class_index, (start, stop) in enumerate(pairwise(order.offsets.tolist())):
                if start < stop:
                    maxima[chunk, class_index] = xp.max(sorted_tile[:, start:stop], axis=1)
        return maxima

    def _find_class_neighbors(self, classes: Array, class_count: int, neighbor_count: int) -> ClassNeighbors:
        """Find each object's most similar members of each class. In ``classes``, -1 is no class."""
        template, xp = self._compute_template, get_namespace(classes)
        order, shape = ClassOrder.from_classes(classes, class_count), (self.object_count, class_count, neighbor_count)
        similarities = xp.full(shape, -1, dtype=template.dtype, device=template.device)
        indices = xp.full(shape, -1, dtype=xp.int64, device=template.device)
        for chunk, tile in self._iterate_tiles():
            for class_index, (start, stop) in enumerate(pairwise(order.offsets.tolist())):
                if length := min(neighbor_count, stop - start):
                    members = order.members[start:stop]
                    block = xp.take(tile, members, axis=1)
                    ranking = xp.argsort(-block, axis=1, stable=True)[:, :length]
                    similarities[chunk, class_index, :length] = xp.take_along_axis(block, ranking, axis=1)
                    indices[chunk, class_index, :length] = order.get_indices(start + ranking)
        return ClassNeighbors(similarities, indices)

    def _compute_spanning_tree(self) -> SpanningTree:
        """Compute a maximum spanning tree of a symmetric relation. Its lengths are the negated similarities."""
        xp = get_namespace(self._compute_template)

        def find_nearest(components: Array, rows: Array, limits: Array) -> tuple[Array, Array]:
            lengths, neighbor_indices = [], []
            for chunk, tile in self._iterate_tiles(rows):
                external = xp.where(xp.take(components, rows[chunk])[:, None] == components[None, :], -1.0, tile)
                lengths.append(-xp.max(external, axis=1))
                neighbor_indices.append(xp.argmax(external, axis=1))
            return xp.concat(lengths), xp.concat(neighbor_indices)

        return run_boruvka(find_nearest, self.object_count, self._compute_template)


@dataclass(frozen=True, eq=False, repr=False)
class DenseRelation(Relation):
    """A relation that stores its matrix."""

    _name: str
    """The argument that error messages name."""
    _source: Array
    """The input, in its own dtype and on its own device, from which any other placement is derived."""
    _matrix: Array

    @property
    @override
    def _compute_template(self) -> Array:
        return self._matrix

    @property
    @override
    def _stored_bytes(self) -> int:
        return get_size_bytes(self._matrix)

    @property
    @override
    def _cell_tolerance(self) -> float:
        return 0.0

    @override
    def _convert(self, placement: Placement) -> Self:
        if placement.resolve_dtype(self._source) != self._dtype or (
            placement.holds(self._source) and not placement.holds(self._matrix)
        ):
            return replace(self, _placement=placement, _matrix=load_similarities(self._source, self._name, placement))
        return replace(self, _placement=placement, _matrix=place_matrix(self._matrix, self._name, placement))

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        return take_rows(self._matrix[:, columns], rows)

    def __repr__(self) -> str:
        return f"Relation({self.object_count:,} objects, dense)"


@dataclass(frozen=True, eq=False, repr=False)
class _UnaryRelation(Relation):
    """A lazy function of one relation, which preserves reflexivity and symmetry."""

    _operand: Relation

    @property
    @override
    def _compute_template(self) -> Array:
        return self._operand._compute_template

    @property
    @override
    def _stored_bytes(self) -> int:
        return self._operand._stored_bytes

    @property
    @override
    def _is_similarity(self) -> bool:
        return self._operand._is_similarity

    @property
    @override
    def _cell_tolerance(self) -> float:
        return self._operand._cell_tolerance

    @property
    @override
    def _steps_per_cell(self) -> int:
        return self._operand._steps_per_cell + 1

    @override
    def _convert(self, placement: Placement) -> Self:
        return replace(self, _placement=placement, _operand=self._operand._convert(placement))


@dataclass(frozen=True, eq=False, repr=False)
class CutRelation(_UnaryRelation):
    """The crisp relation ``operand >= threshold``, up to rounding."""

    _threshold: float

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        tile = self._operand._compute_tile(rows, columns)
        return get_namespace(tile).astype(tile >= self._threshold * (1 - get_rounding_tolerance(tile)), tile.dtype)

    def __repr__(self) -> str:
        return f"Relation(cut at {self._threshold:g} of {self._operand!r})"


@dataclass(frozen=True, eq=False, repr=False)
class ReorderedRelation(_UnaryRelation):
    """A relation whose object ``i`` is the operand's object ``order[i]``."""

    _order: Array

    @override
    def _convert(self, placement: Placement) -> Self:
        order = convert_like(self._order, placement.compute_template)
        return replace(self, _placement=placement, _operand=self._operand._convert(placement), _order=order)

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        xp, all_columns = get_namespace(rows), slice(0, self.object_count)
        # A narrow tile may have more rows than fit the memory budget at full width.
        tiles = (
            self._operand._compute_tile(xp.take(self._order, rows[chunk]), all_columns)
            for chunk in split_rows(rows.shape[0], self.object_count, rows)
        )
        return xp.concat([xp.take(tile, self._order[columns], axis=1) for tile in tiles])

    def __repr__(self) -> str:
        return repr(self._operand)


@dataclass(frozen=True, eq=False, repr=False)
class IntersectionRelation(Relation):
    """The elementwise minimum of several relations, in the lowest precision among them."""

    _operands: tuple[Relation, ...]

    @property
    @override
    def _compute_template(self) -> Array:
        return min(self._operands, key=lambda operand: np.dtype(operand._dtype).itemsize)._compute_template

    @property
    @override
    def _stored_bytes(self) -> int:
        return sum(operand._stored_bytes for operand in self._operands)

    @property
    @override
    def _is_similarity(self) -> bool:
        return all(operand._is_similarity for operand in self._operands)

    @property
    @override
    def _steps_per_cell(self) -> int:
        return sum(operand._steps_per_cell + 1 for operand in self._operands)

    @override
    def _convert(self, placement: Placement) -> Self:
        operands = tuple(operand._convert(placement) for operand in self._operands)
        return replace(self, _placement=placement, _operands=operands)

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        xp, dtype = get_namespace(rows), self._compute_template.dtype
        tiles = (xp.astype(operand._compute_tile(rows, columns), dtype, copy=False) for operand in self._operands)
        return reduce(xp.minimum, tiles)

    def __repr__(self) -> str:
        return f"Relation(intersection of {' and '.join(map(repr, self._operands))})"


def register_converter(accepts: Callable[[object], bool], convert: Converter) -> None:
    """Make `use_relations` convert the operands that ``accepts`` selects, for a subclass in another module."""
    _converters[accepts] = convert


@contextmanager
def use_relations(
    operands: Mapping[str, RelationLike], *arrays: object, is_stored: bool = False, check_range: bool = True
) -> Iterator[list[Relation]]:
    """Activate one placement for a call, and yield its operands as relations with that placement and one object order.

    Parameters
    ----------
    operands : mapping
        Relations or square matrices, by the names that error messages use.
    *arrays : object
        The call's other arguments that may be on a device.
    is_stored : bool
        Whether the relations outlive the call. If so, matrices are copied unless they are too large.
    check_range : bool
        If False, the caller must validate the cells of a `DenseRelation`.
    """
    placement = select_placement(*operands.values(), *arrays)
    is_copied = is_stored and should_copy(operands.values())

    def convert_operand(name: str, operand: RelationLike) -> Relation:
        if isinstance(operand, Relation):
            return operand._convert(placement)
        for accepts, convert in _converters.items():
            if accepts(operand):
                return convert(operand, name, placement)
        source, labels, _ = convert_matrix(operand, name, is_square=True)
        source = copy_array(source) if is_copied else source
        matrix = (load_similarities if check_range else place_matrix)(source, name, placement)
        return DenseRelation(Universe(source.shape[0], labels=labels), placement, name, source, matrix)

    with placement.activate():
        yield _align_objects({name: convert_operand(name, operand) for name, operand in operands.items()})


def _align_objects(relations: Mapping[str, Relation]) -> list[Relation]:
    """Check that ``relations`` have the same objects, and put them in the order of the first that has labels."""
    first = next(iter(relations.values()))
    aligned, reference_name, reference_labels = [], "", None
    for name, relation in relations.items():
        if relation.object_count != first.object_count:
            raise InputError(
                f"The relations have {first.object_count} and {relation.object_count} objects, "
                "but must be on the same objects."
            )
        if reference_labels is None:
            reference_name, reference_labels = name, relation._universe.labels
        order = match_labels(reference_labels, relation._universe.labels, f"The objects of {reference_name} and {name}")
        aligned.append(relation if order is None else relation._reorder(order, reference_labels))
    return aligned


@contextmanager
def plan_tiles(relations: Sequence[Relation], steps_per_cell: float, result_bytes: int = 0) -> Iterator[list[Relation]]:
    """Plan one job that reads all tiles of ``relations``, and yield them on the device that it runs on.

    The job takes ``steps_per_cell`` operations on each cell, and allocates a result of ``result_bytes``. Deciding once
    keeps the tiles from moving between the host and a GPU.
    """
    first = relations[0]
    size_bytes = sum(relation._stored_bytes for relation in relations) + result_bytes
    estimate = WorkEstimate(
        first.object_count**2,
        steps_per_cell + sum(relation._steps_per_cell for relation in relations),
        call_count=1 + first.object_count**2 // get_max_tile_cells(first._compute_template),
        device_bytes=size_bytes,
        transfer_bytes=size_bytes,
    )
    placement = first._placement.select_device(estimate, first._dtype)
    with placement.activate(), plan_job(estimate):
        yield [
            relation if placement.holds(relation._compute_template) else relation._convert(placement)
            for relation in relations
        ]


@contextmanager
def plan_reductions(relation: Relation) -> Iterator[Relation]:
    """Apply `plan_tiles` to the reductions of ``relation``, unless it has native ones, which plan their own work."""
    if relation._has_native_reductions:
        yield relation
    else:
        with plan_tiles([relation], steps_per_cell=2) as (planned,):
            yield planned


def _validate_object_indices(objects: ArrayLike, object_count: int) -> np.ndarray:
    """Return ``objects`` as non-negative int64 indices on the host."""
    reject_masked(cast("Array", objects), Parameter("objects"))
    indices, valid_range = to_host(objects), f"from 0 to {object_count - 1}"
    if indices.ndim > 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(
            Parameter("objects"),
            f" has dtype {indices.dtype} and shape {indices.shape}, but must be a list of indices {valid_range}.",
        )
    if np.any(is_outside := (indices < -object_count) | (indices >= object_count)):
        raise InputError(Parameter("objects"), f" holds {indices[is_outside][0]}, but the indices run {valid_range}.")
    return np.asarray(indices.astype(np.int64) % object_count)
