"""A table of objects and attributes, in the one form that the rest of the package reads."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.data.long_format"]

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from gran_gpu.data.attributes import (
    EncodedAttributes,
    apply_schema,
    build_distribution_attributes,
    convert_to_schema,
    infer_attributes,
)
from gran_gpu.data.distributions import encode_probabilities
from gran_gpu.data.inputs import convert_to_array, convert_to_pandas, reject_masked, validate_data, validate_names
from gran_gpu.data.long_format import encode_long_format
from gran_gpu.data.naming import Column, Columns, get_column_indices
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.schema import Schema
from gran_gpu.data.storage import AttributeMatrix, Indices, take_indices
from gran_gpu.data.target import TargetColumn, validate_targets
from gran_gpu.data.types import AttributeKind, FrameLike, RawData, SparseLike, TargetLike, is_sparse
from gran_gpu.data.weights import validate_weights
from gran_gpu.engine.devices import use_device_of, use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, to_host
from gran_gpu.utils.text import format_list
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type TableLike = Table | RawData


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """Objects (rows) described by attributes (columns), with optional targets and weights.

    A table is immutable and holds copies of its inputs.

    Parameters
    ----------
    X : array, sparse array or frame
        A 2-D NumPy, CuPy or SciPy sparse array, a pandas or Polars frame, or a pyarrow table. Each column's dtype
        decides its kind. With ``schema``, also a `Table`, of which only the attributes are used.
    y : array-like or frame, optional
        The target of each object, or one column per target.
    weights : array-like, optional
        A non-negative weight for each object. An integer weight acts as that many copies of the row.
    nominal : column or list of columns, optional
        The names or indices of columns whose values are only codes.
    names : sequence of str, optional
        The column names. The default is the frame's own names, or ``x0``, ``x1``, ...
    identifiers : column or list of columns, optional
        Columns to treat as identifiers, in addition to the inferred ones.
    histograms : mapping of str to list of columns, optional
        Columns of counts to join into one distribution attribute each, at the position of the first column.
    notes : sequence of str, optional
        Remarks on how the data was read.
    schema : Schema, optional
        The schema of another table, with which to encode ``X``. Columns are matched by name if both sides have names,
        and otherwise by position.

    Attributes
    ----------
    names : tuple of str
        The name of each attribute.
    kinds : tuple of str
        The kind of each attribute: ``"numeric"``, ``"nominal"``, ``"set"``, ``"distribution"`` or ``"identifier"``.
    schema : Schema
        The categories, date origins and outcomes that the stored values refer to.
    y, weights : array or None
        The targets and weights.
    notes : tuple of str
        What was excluded or reinterpreted while the table was built.
    objects : tuple or None
        The label of each object, in a table from `from_long`.

    Examples
    --------
    >>> Table([[1.5, 0], [2.5, 1]], ["no", "yes"], nominal=[1])
    Table(2 objects × 2 attributes: 1 numeric, 1 nominal; with a target)
    """

    schema: Schema
    weights: Array | None
    notes: tuple[Message, ...]
    objects: tuple[Hashable, ...] | None
    _matrix: AttributeMatrix
    _target_columns: tuple[TargetColumn, ...]
    _unreported_identifiers: list[str]
    """The inferred identifiers, until the warning about them. Derived tables share the list, so they warn once."""

    @use_input_device
    def __init__(
        self,
        X: TableLike,
        y: TargetLike | None = None,
        *,
        weights: ArrayLike | None = None,
        nominal: Columns | None = None,
        names: Sequence[str] | None = None,
        identifiers: Columns | None = None,
        histograms: Mapping[str, Columns] | None = None,
        notes: Sequence[str] = (),
        schema: Schema | None = None,
    ) -> None:
        if schema is None:
            if isinstance(X, Table):
                raise InputError(
                    "The data is already a Table.", hint=("Use it as it is, or pass ", Parameter("schema"), ".")
                )
            attributes = infer_attributes(validate_data(X, names), nominal, identifiers, histograms or {})
        else:
            for name, value in {"nominal": nominal, "identifiers": identifiers, "histograms": histograms}.items():
                if value is not None:
                    raise InputError(Parameter(name), " cannot be combined with ", Parameter("schema"), ".")
            if isinstance(X, Table):
                attributes = convert_to_schema(X.schema, X._matrix, schema)
            else:
                attributes = apply_schema(validate_data(X, names), schema)
        self._initialize(attributes, y, weights, [notes] if isinstance(notes, str) else notes)

    def _initialize(
        self,
        attributes: EncodedAttributes,
        y: TargetLike | None = None,
        weights: ArrayLike | None = None,
        notes: Sequence[str] = (),
        objects: tuple[Hashable, ...] | None = None,
    ) -> None:
        schema, matrix, identifiers = attributes
        row_count = matrix.values.shape[1]
        if identifiers:
            notes = [*notes, f"Treated as identifiers: {format_list([repr(name) for name in identifiers])}."]
        vars(self).update(
            schema=schema,
            weights=None if weights is None else validate_weights(weights, row_count, matrix.template),
            notes=tuple(map(Message, notes)),
            objects=objects,
            _matrix=matrix,
            _target_columns=() if y is None else validate_targets(y, row_count),
            _unreported_identifiers=list(identifiers),
        )

    def _replace(self, **changes: object) -> Self:
        """Return a table with some fields replaced. `dataclasses.replace` would encode the data again."""
        table = object.__new__(type(self))
        vars(table).update({name: getattr(self, name) for name in self.__dataclass_fields__} | changes)
        return table

    @classmethod
    def from_distributions(
        cls,
        distributions: Mapping[str, ArrayLike | SparseLike],
        y: TargetLike | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Build a table from one array of probabilities per attribute.

        Parameters
        ----------
        distributions : mapping of str to array
            Each attribute's dense or sparse (objects, outcomes) probabilities. A row of NaN is missing.
        y, weights
            As in `Table`.

        Returns
        -------
        Table

        Examples
        --------
        >>> Table.from_distributions({"vote": [[0.4, 0.6], [0.5, 0.5]]}).kinds
        ('distribution',)
        """
        if not isinstance(distributions, Mapping) or not distributions:
            raise InputError(
                Parameter("distributions"), " must map each attribute's name to its (objects, outcomes) array."
            )
        names = validate_names(distributions, len(distributions))
        arrays = [
            values if is_sparse(values) else convert_to_array(values, repr(name))
            for name, values in zip(names, distributions.values(), strict=True)
        ]
        template = next((array for array in arrays if not is_sparse(array)), np.empty(0))
        encoded = {}
        with use_device_of(template):
            for name, array in zip(names, arrays, strict=True):
                if array.shape[:1] == (0,):
                    raise InputError("The data has no rows.")
                reject_masked(array, f"Attribute {name!r}")
                codes, attribute_type = encode_probabilities(
                    array if is_sparse(array) else convert_like(array, template), name
                )
                if array.shape[0] != arrays[0].shape[0]:
                    raise InputError(
                        f"{name!r} has {array.shape[0]} objects, but {names[0]!r} has {arrays[0].shape[0]}."
                    )
                encoded[name] = convert_like(codes, template), attribute_type
            is_float32 = all(get_dtype_name(array) == "float32" for array in arrays)
            table = object.__new__(cls)
            table._initialize(build_distribution_attributes(encoded, is_float32), y, weights)
        return table

    @classmethod
    def from_long(
        cls, frame: FrameLike, *, objects: Columns, attributes: Columns, values: Column, counts: Column | None = None
    ) -> Self:
        """Build a table of distributions from a frame with one row per object, attribute and outcome.

        Parameters
        ----------
        frame : frame
            A pandas or Polars frame, or a pyarrow table.
        objects, attributes : column or list of columns
            The columns that identify the object and the attribute of each row.
        values : column
            The column of outcomes.
        counts : column, optional
            The column that says how often each row counts. The default is once.

        Returns
        -------
        Table
            Its objects and attributes are sorted, and ``objects`` holds the objects' labels.

        Examples
        --------
        >>> import pandas as pd
        >>> answers = pd.DataFrame({"town": ["B", "A", "A"], "question": "q1", "answer": ["no", "yes", "no"]})
        >>> Table.from_long(answers, objects="town", attributes="question", values="answer").objects
        ('A', 'B')
        """
        object_labels, encoded = encode_long_format(convert_to_pandas(frame), objects, attributes, values, counts)
        table = object.__new__(cls)
        table._initialize(build_distribution_attributes(encoded), objects=tuple(object_labels))
        return table

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each attribute."""
        return self.schema.names

    @property
    def kinds(self) -> tuple[AttributeKind, ...]:
        """The kind of each attribute."""
        return self.schema.kinds

    @property
    def shape(self) -> tuple[int, int]:
        """The number of objects and the number of attributes."""
        attribute_count, object_count = self._matrix.values.shape
        return object_count, attribute_count

    @property
    def device(self) -> object:
        """The device that holds the values."""
        return "cpu" if is_sparse(self._matrix.values) else self._matrix.values.device

    @property
    def identifiers(self) -> tuple[int, ...]:
        """The indices of the identifier attributes."""
        return tuple(index for index, kind in enumerate(self.kinds) if kind == "identifier")

    @cached_property
    def y(self) -> Array | None:
        """The target, with shape (objects,), or (objects, targets) if there are several."""
        columns = [column.values for column in self._target_columns]
        if len(columns) < 2:
            return columns[0] if columns else None
        if any(column.dtype != columns[0].dtype for column in columns):
            columns = [column.astype(object) for column in columns]
        with use_device_of(columns[0]):
            return get_namespace(columns[0]).stack(columns, axis=1)

    @property
    def target_names(self) -> tuple[str | None, ...]:
        """The name of each target, or None for a single one that has no name."""
        return tuple(column.name for column in self._target_columns)

    @property
    def _is_target_categorical(self) -> bool:
        return any(column.is_categorical for column in self._target_columns)

    @property
    @use_input_device
    def _values(self) -> Array:
        """All the values as dense (attributes, objects) floats. Prefer `_get_columns`, which widens only a chunk."""
        return self._matrix.dense_values

    @use_input_device
    def _get_template(self) -> Array:
        """Return an empty array with the library, device and dtype of the results of `_get_columns`."""
        return self._matrix.template

    @use_input_device
    def _get_columns(self, attribute_indices: Indices, row_indices: Indices | None = None) -> Array:
        """Copy values to a dense (attributes, rows) float array. Non-numeric ones are codes, and NaN is missing."""
        return self._matrix.get_columns(attribute_indices, row_indices)

    @use_input_device
    def _view_columns(self, attribute_indices: np.ndarray) -> Array:
        """Like `_get_columns`, but without a copy where possible. The caller must not modify the result."""
        return self._matrix.view_columns(attribute_indices)

    def _get_attribute_indices(
        self, attributes: Columns | None = None, parameter: str = "attributes", *, warn: bool = False
    ) -> tuple[int, ...]:
        """Return the indices of ``attributes``; by default all but the identifiers, unless nothing else remains.

        An analysis whose result does not list the identifiers passes ``warn=True``. The first such call that excludes
        inferred identifiers issues a `DataWarning`.
        """
        if attributes is not None:
            return get_column_indices(attributes, self.names, parameter)
        if not (indices := tuple(index for index, kind in enumerate(self.kinds) if kind != "identifier")):
            return self.identifiers
        if warn and self._unreported_identifiers:
            names = format_list([repr(name) for name in self._unreported_identifiers])
            self._unreported_identifiers.clear()
            warn_about_data(
                f"Excluded as identifiers: {names}.",
                hint=("To use a column, name it in ", Parameter("attributes"), "."),
            )
        return indices

    @use_input_device
    def take(self, rows: ArrayLike) -> Self:
        """Select objects by index.

        Parameters
        ----------
        rows : array-like of int
            The row indices, which may repeat.

        Returns
        -------
        Table
            It has the same schema and notes.

        Examples
        --------
        >>> Table([[1], [2], [3]], ["a", "b", "c"]).take([2, 0]).y.tolist()
        ['c', 'a']
        """
        indices = convert_to_array(rows, "rows")
        xp = get_namespace(indices)
        if indices.ndim != 1 or (indices.shape[0] and not xp.isdtype(indices.dtype, "integral")):
            raise InputError(Parameter("rows"), " must be a 1d array of integer indices.")
        # CuPy would wrap an index that is out of range.
        if indices.shape[0] and not -len(self) <= int(xp.min(indices)) <= int(xp.max(indices)) < len(self):
            raise InputError(Parameter("rows"), f" has an index outside the table's {len(self):,} rows.")
        indices = xp.astype(indices, xp.int64, copy=False)
        return self._replace(
            _matrix=AttributeMatrix(take_indices(self._matrix.values, indices, 1)),
            _target_columns=tuple(
                column._replace(values=take_indices(column.values, indices, 0)) for column in self._target_columns
            ),
            weights=None if self.weights is None else take_indices(self.weights, indices, 0),
            objects=None if self.objects is None else tuple(self.objects[index] for index in to_host(indices)),
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        target_count = len(self._target_columns)
        components = [f"{target_count:,} targets" if target_count > 1 else "a target"] if target_count else []
        components += [] if self.weights is None else ["weights"]
        suffix = f"; with {' and '.join(components)}" if components else ""
        summary = f"Table({len(self):,} objects × {self.schema._describe()}{suffix})"
        return "\n".join([summary, *(f"Note: {note}" for note in self.notes)])


@use_input_device
def as_table(data: TableLike, y: TargetLike | None = None, *, weights: ArrayLike | None = None) -> Table:
    """Convert ``data`` to a `Table`. A ``y`` or ``weights`` that is given replaces the table's own."""
    if not isinstance(data, Table):
        return Table(data, y, weights=weights)
    if y is not None:
        data = data._replace(_target_columns=validate_targets(y, len(data)))
    if weights is not None:
        data = data._replace(weights=validate_weights(weights, len(data), data._get_template()))
    return data
