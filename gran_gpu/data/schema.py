"""The description of a table's attributes, which outlives its rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from gran_gpu.data.attribute_types import AttributeType
from gran_gpu.data.naming import Column, get_column_index
from gran_gpu.data.types import AttributeKind


@dataclass(frozen=True, repr=False)
class Schema:
    """How a `Table` encoded its input. ``Table(new_rows, schema=schema)`` encodes other rows in the same way.

    Attributes
    ----------
    names : tuple of str
        The name of each attribute.
    kinds : tuple of str
        The kind of each attribute, as in `Table`.
    types : tuple
        For each attribute, the ``labels`` of its categories, the ``origin`` and ``unit`` of its dates, the ``offset``
        of its long integers, or the ``outcomes`` of its distributions.
    source_indices : tuple of tuple of int
        The input columns of each attribute: one, or several for a histogram.
    column_names : tuple of str
        The name of each input column.
    has_names : bool
        Whether ``column_names`` came from the input. If not, columns are matched by position.

    Examples
    --------
    >>> from gran_gpu import Table
    >>> schema = Table([["red"], ["blue"]], names=["color"]).schema
    >>> schema.decode("color", 1)
    'red'
    >>> Table([["green"]], schema=schema).schema.types[0].labels
    ('blue', 'red', 'green')
    """

    names: tuple[str, ...]
    kinds: tuple[AttributeKind, ...]
    types: tuple[AttributeType, ...]
    source_indices: tuple[tuple[int, ...], ...]
    column_names: tuple[str, ...]
    has_names: bool

    def decode(self, attribute: Column, value: float) -> object:
        """Convert a stored value, or a threshold between stored values, to the input's own terms.

        Parameters
        ----------
        attribute : int or str
            The attribute's index or name.
        value : float
            A code or a number. A threshold on ordered levels, calendar dates or long integers is rounded down, so
            that ``stored <= value`` selects the same rows as ``original <= decoded``.

        Returns
        -------
        object
            A label, number, date, duration, set or dict of probabilities. None stands for a missing value.
        """
        attribute_type = self.types[get_column_index(attribute, self.names, "attribute")]
        return None if math.isnan(value) else attribute_type.decode(float(value))

    def select_attributes(self, attribute_indices: Sequence[int]) -> Self:
        """Return the schema of some attributes. New rows with named columns then need only their columns.

        Parameters
        ----------
        attribute_indices : sequence of int
            The attributes to keep, in their new order.

        Returns
        -------
        Schema
        """

        def select[Item](items: tuple[Item, ...]) -> tuple[Item, ...]:
            return tuple(items[index] for index in attribute_indices)

        return replace(
            self,
            names=select(self.names),
            kinds=select(self.kinds),
            types=select(self.types),
            source_indices=select(self.source_indices),
        )

    def _describe(self) -> str:
        kind_counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(self.kinds).items())
        return f"{len(self.names):,} attributes: {kind_counts}"

    def __repr__(self) -> str:
        return f"Schema({self._describe()})"
