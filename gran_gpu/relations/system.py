"""Several relations on the same weighted objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from gran_gpu.data.naming import Columns, get_column_indices
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.weights import validate_positive_weights
from gran_gpu.errors import InputError
from gran_gpu.relations.matrices import copy_array
from gran_gpu.relations.members import AttributeMembers, Members, RelationMembers
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.relation import Relation, RelationLike, use_relations
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False, init=False)
class RelationSystem:
    """Fuzzy relations on the same objects, which need be neither reflexive nor symmetric.

    `reduct` and the exact reduct functions take a system instead of a table. Like a `Relation`, a system is immutable
    and stores the `config` settings that it was created under.

    Parameters
    ----------
    relations : sequence, mapping, array of shape (relations, n, n), or table
        Square matrices or lazy relations. In a table, a nominal attribute gives its partition, and any other its
        Gaussian kernel relation.
    weights : array-like of shape (n,), optional
        Positive object weights. The default is those of the table or of the first relation that has any.

    Attributes
    ----------
    names : tuple of str
        The keys of a mapping, the attribute names of a table, or else ``"R0"``, ``"R1"`` and so on.
    object_count : int
        The number of objects, n.
    shape : tuple of int
        The numbers of objects and of relations.
    weights : array of shape (n,) or None
        A copy of the objects' weights.
    device : object
        The device that holds the data.

    Examples
    --------
    >>> RelationSystem({"near": [[1, 0.8], [0.8, 1]], "alike": [[1, 0.3], [0.9, 1]]})
    RelationSystem(2 relations on 2 objects)
    """

    names: tuple[str, ...]
    _stored_members: Members

    def __init__(
        self,
        relations: Sequence[RelationLike] | Mapping[str, RelationLike] | TableLike,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        members: Members
        if (keyed_relations := _get_keyed_relations(relations)) is None:
            table = as_table(cast("TableLike", relations))
            placement = select_placement(table._get_template(), weights)
            universe = _attach_weights(Universe.from_table(table, relations), weights, placement)
            names, members = (
                table.names,
                AttributeMembers(universe, placement, as_table(table, weights=universe.weights)),
            )
        else:
            operands = {f"relations[{key!r}]": relation for key, relation in keyed_relations.items()}
            with use_relations(operands, weights, is_stored=True) as converted:
                placement, universe = converted[0]._placement, Universe.from_merged([r._universe for r in converted])
            names = tuple(str(key) if isinstance(relations, Mapping) else f"R{key}" for key in keyed_relations)
            members = RelationMembers(_attach_weights(universe, weights, placement), placement, converted)
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "_stored_members", members)

    @property
    def object_count(self) -> int:
        return self._stored_members.universe.object_count

    @property
    def shape(self) -> tuple[int, int]:
        return self.object_count, len(self.names)

    @property
    def weights(self) -> Array | None:
        weights = self._stored_members.universe.weights
        return None if weights is None else copy_array(weights)

    @property
    def device(self) -> object:
        return self._placement.device

    def _get_members(self) -> Members:
        """Return the criteria's interface to the relations, under the settings that are in effect now."""
        stored, placement = self._stored_members, select_placement(self)
        if placement.settings == stored.placement.settings and placement.holds(stored.placement.compute_template):
            return stored
        return replace(stored, placement=placement)

    @property
    def _placement(self) -> Placement:
        return self._stored_members.placement

    @property
    def _output_template(self) -> Array:
        return self._placement.output_template

    def _get_attribute_indices(self, attributes: Columns | None = None) -> tuple[int, ...]:
        """Return the indices of the named relations. The default is all except those of a table's identifiers."""
        if isinstance(self._stored_members, AttributeMembers):
            return self._stored_members.table._get_attribute_indices(attributes, warn=True)
        columns = range(len(self.names)) if attributes is None else attributes
        return get_column_indices(columns, self.names, "attributes")

    def intersection(self, attributes: Columns | None = None) -> Relation:
        """Create the lazy elementwise minimum of some of the relations.

        Parameters
        ----------
        attributes : sequence of str or int, optional
            The relations, by name or index. The default is all. The intersection of none is 1 everywhere.

        Returns
        -------
        Relation
            It has the system's weights.

        Examples
        --------
        >>> RelationSystem({"near": [[1, 0.8], [0.8, 1]], "alike": [[1, 0.3], [0.9, 1]]}).intersection().to_dense()
        array([[1. , 0.3],
               [0.8, 1. ]])
        """
        members, placement = self._get_members(), select_placement(self)
        with placement.activate():
            relation = members.intersect(self._get_attribute_indices(attributes))._convert(placement)
        return replace(relation, _universe=members.universe)

    def __repr__(self) -> str:
        suffix = "" if self._stored_members.universe.weights is None else "; with weights"
        return f"RelationSystem({len(self.names):,} relations on {self.object_count:,} objects{suffix})"


def _get_keyed_relations(relations: object) -> Mapping[object, RelationLike] | None:
    """Return each relation by its key or index, or None if ``relations`` is a table."""
    keyed_relations: Mapping[object, RelationLike]
    if isinstance(relations, Relation):
        raise InputError("relations is a single relation, but must be several.", hint="Pass a list of relations.")
    if isinstance(relations, Mapping):
        keyed_relations = relations
    elif isinstance(relations, Sequence) and not isinstance(relations, str):
        if relations and not _is_matrix(relations[0]):
            return None
        keyed_relations = dict(enumerate(relations))
    elif getattr(relations, "ndim", 2) == 3:
        stack = cast("Array", relations)
        keyed_relations = {index: stack[index, ...] for index in range(stack.shape[0])}
    else:
        return None
    if not keyed_relations:
        raise InputError("relations is empty, but a system needs at least one relation.")
    return keyed_relations


def _is_matrix(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return len(getattr(value, "shape", ())) == 2


def _attach_weights(universe: Universe, weights: ArrayLike | None, placement: Placement) -> Universe:
    """Give ``universe`` a validated copy of ``weights``, or of its own."""
    weights = universe.weights if weights is None else universe.align_rows(weights, "weights")
    if weights is None:
        return universe
    reason = "a relation system's weights must be positive. Remove that object."
    with placement.activate():
        weights = validate_positive_weights(weights, universe.object_count, placement.output_template, reason)
    return replace(universe, weights=weights)
