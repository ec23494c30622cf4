"""Lookup of columns by name or index."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterable, Sequence

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.text import format_list

type Column = int | str
type Columns = Column | Iterable[Column]


def get_column_index(column: Column, names: Sequence[str], parameter: str) -> int:
    """Find a column by name, ignoring case; otherwise as ``first``, ``last`` or an index. Errors name ``parameter``."""
    if isinstance(column, str):
        if column in names:
            return names.index(column)
        folded_name = column.strip().casefold()
        matches = [index for index, name in enumerate(names) if name.strip().casefold() == folded_name]
        if len(matches) > 1:
            candidates = _format_names([names[index] for index in matches])
            raise InputError(Parameter(parameter), f" {column!r} could mean {candidates}.")
        if matches:
            return matches[0]
        try:
            column = int({"first": "0", "last": "-1"}.get(folded_name, folded_name))
        except ValueError:
            similar = difflib.get_close_matches(folded_name, names, n=1)
            hint = f"Did you mean {similar[0]!r}?" if similar else f"The columns are {_format_names(names)}."
            raise InputError(
                Parameter(parameter), f" names {column!r}, but there is no such column.", hint=hint
            ) from None
    if isinstance(column, bool) or not hasattr(column, "__index__"):
        raise InputError(Parameter(parameter), f" holds {column!r}, but columns are given by name or position.")
    index = operator.index(column)
    if not -len(names) <= index < len(names):
        raise InputError(
            Parameter(parameter), f" names column {index}, but the positions run from 0 to {len(names) - 1}."
        )
    return index % len(names)


def get_column_indices(columns: Columns, names: Sequence[str], parameter: str) -> tuple[int, ...]:
    """Return the distinct indices of one column or several, in the given order."""
    if hasattr(columns, "tolist"):
        columns = columns.tolist()
    requested = [columns] if isinstance(columns, str) or not isinstance(columns, Iterable) else columns
    indices_by_name = {name: index for index, name in enumerate(names)}
    indices = (
        indices_by_name[column]
        if isinstance(column, str) and column in indices_by_name
        else get_column_index(column, names, parameter)
        for column in requested
    )
    return tuple(dict.fromkeys(indices))


def _format_names(names: Sequence[str]) -> str:
    return format_list([repr(name) for name in names])
