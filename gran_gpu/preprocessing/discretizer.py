"""Supervised discretization of a table's numeric attributes."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args, override

import numpy as np
import pandas as pd

from gran_gpu.data.attribute_types import PLAIN_NUMBERS
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.threads import map_parallel
from gran_gpu.preprocessing.binning import count_cut_points
from gran_gpu.preprocessing.codes import LabeledRows, get_template, read_columns, split_columns
from gran_gpu.preprocessing.supervised_binning import find_discernibility_cut_points, find_mdlp_cut_points
from gran_gpu.utils.text import format_count, format_list, shorten_text
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_choice

type CutMethod = Literal["mdlp", "discernibility"]

_MAX_ATTRIBUTES_SHOWN = 20


@dataclass(frozen=True, eq=False)
class CutPoints(Mapping[str, np.ndarray]):
    """The result of `find_cut_points`: a mapping from each numeric attribute's name to its sorted cut points.

    A value that equals a cut point belongs to the lower bin. The cut points of dates, durations, ordered levels and
    integers beyond 2⁵³ are object arrays of such values.

    Attributes
    ----------
    method : str
        The method that selected the cut points.
    attributes : tuple of int
        The indices of the numeric attributes in the input.
    names : tuple of str
        Their names.

    Examples
    --------
    >>> cut_points = find_cut_points([[1], [2], [5], [6]], ["a", "a", "b", "b"])
    >>> cut_points["x0"]
    array([3.5])
    """

    method: CutMethod
    attributes: tuple[int, ...]
    names: tuple[str, ...]
    _arrays: tuple[np.ndarray, ...]

    # The comparison of Mapping is ambiguous for arrays.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @override
    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[self._indices_by_name[name]].copy()

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    @override
    def __len__(self) -> int:
        return len(self.names)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per cut point.

        Returns
        -------
        pandas.DataFrame
            With the columns ``attribute`` and ``cut_point``.

        Examples
        --------
        >>> find_cut_points([[1], [2], [5], [6]], ["a", "a", "b", "b"]).to_frame()
          attribute  cut_point
        0        x0        3.5
        """
        rows = [(name, value) for name, values in zip(self.names, self._arrays, strict=True) for value in values]
        return pd.DataFrame(rows, columns=["attribute", "cut_point"])

    def __repr__(self) -> str:
        cut_count = format_count(sum(map(len, self._arrays)), "cut point")
        lines = [f"CutPoints: {cut_count} in {format_count(len(self), 'numeric attribute')} ({self.method})"]
        for name in self.names[:_MAX_ATTRIBUTES_SHOWN]:
            lines.append(f"  {shorten_text(name)}: {format_list([_format_value(value) for value in self[name]])}")
        if len(self) > _MAX_ATTRIBUTES_SHOWN:
            lines.append(f"  and {len(self) - _MAX_ATTRIBUTES_SHOWN:,} more")
        return "\n".join(lines)


def _format_value(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@use_input_device
def find_cut_points(
    data: TableLike, y: TargetLike | None = None, *, method: CutMethod = "mdlp", attributes: Columns | None = None
) -> CutPoints:
    """Find the values at which to cut each numeric attribute into bins that separate the classes.

    Parameters
    ----------
    data : Table, frame or 2-D array
        The objects. Missing values form a separate bin. An integer weight acts as that many copies of an object.
    y : 1-D array, optional
        The target, by default that of ``data``. Objects with a missing target are excluded. A continuous target is
        first cut into 5 bins of about equal weight.
    method : {"mdlp", "discernibility"}, default "mdlp"
        ``"mdlp"`` (Fayyad and Irani, 1993) splits each attribute by least class entropy, while the information gain
        exceeds the description length of the cut. ``"discernibility"`` (Nguyen and Skowron, 1995) adds cuts over all
        numeric attributes until they separate every pair of objects of different classes that can be separated.
    attributes : column or list of columns, optional
        The attributes to consider, by name or index. The default is all but the identifiers. Those that are not
        numeric are ignored.

    Returns
    -------
    CutPoints
        A mapping from attribute names to NumPy arrays.

    Examples
    --------
    >>> find_cut_points([[1, 7], [2, 3], [5, 4], [6, 6]], ["a", "a", "b", "b"])
    CutPoints: 1 cut point in 2 numeric attributes (mdlp)
      x0: 3.5
      x1: none
    """
    table = as_table(data, y)
    attribute_indices = table._get_attribute_indices(attributes, warn=True)
    return build_cut_points(table, method, fit_cut_points(table, attribute_indices, method))


def fit_cut_points(table: Table, attribute_indices: tuple[int, ...], method: CutMethod) -> dict[int, np.ndarray]:
    """Return the cut points of the numeric attributes by index, on the scale of the table's stored columns."""
    validate_choice("method", method, get_args(CutMethod.__value__))
    template, kinds = get_template(table), table.kinds
    labeled_rows = LabeledRows.from_table(table, template)
    classes, weights = labeled_rows.classes, labeled_rows.weights
    indices = np.array([index for index in attribute_indices if kinds[index] == "numeric"], np.int64)
    chunks = split_columns(table, len(indices))

    def read_chunk(chunk: slice) -> Array:
        return labeled_rows.select_objects(read_columns(table, indices[chunk]))

    def fit_chunk(chunk: slice) -> np.ndarray:
        return find_mdlp_cut_points(read_chunk(chunk), classes, weights)

    if method == "mdlp":
        matrices = list(map_parallel(fit_chunk, chunks, template, "Finding cut points"))
    else:
        matrices = find_discernibility_cut_points(map(read_chunk, chunks), classes, weights)
    rows = (row[:count] for matrix in matrices for row, count in zip(matrix, count_cut_points(matrix), strict=True))
    return dict(zip(indices.tolist(), rows, strict=True))


def build_cut_points(table: Table, method: CutMethod, cut_points: dict[int, np.ndarray]) -> CutPoints:
    """Convert the result of `fit_cut_points` to the names and units of the input."""
    schema = table.schema

    def decode_values(index: int, values: np.ndarray) -> np.ndarray:
        if schema.types[index] == PLAIN_NUMBERS:
            return values
        return np.fromiter((schema.decode(index, value) for value in values), object)

    arrays = tuple(decode_values(index, values) for index, values in cut_points.items())
    return CutPoints(method, tuple(cut_points), tuple(schema.names[index] for index in cut_points), arrays)
