"""A file's columns, before the target and the attributes are chosen."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.data.diagnostics", "pandas"]

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from gran_gpu.data.datasets import load_sample
from gran_gpu.data.diagnostics import diagnose_columns, is_saved_index
from gran_gpu.data.files.columns import ParsedColumns, get_texts
from gran_gpu.data.files.grid import Grid
from gran_gpu.data.files.source import ReadOptions
from gran_gpu.data.files.syntax import normalize_cell
from gran_gpu.data.naming import Column, Columns, get_column_index, get_column_indices
from gran_gpu.data.table import Table
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.text import format_count, format_list, make_unique_name

_DECLARED_FORMATS = ("ARFF", "KEEL", "Orange", "Parquet")


@dataclass(frozen=True, eq=False, repr=False)
class Sheet:
    """Every column of a file: typed for analysis, and as written for `write_columns`. `read_sheet` creates it.

    Attributes
    ----------
    path : pathlib.Path or None
        None for a sample.
    names : tuple of str
    description : str
        One line with the file's name, shape and format.
    frame : pandas.DataFrame
        All columns, typed.
    default_target : str or None
        The target that the file declares.
    notes : tuple of str
        What was left out or reinterpreted in the file as a whole.
    ambiguities : mapping of int to str
        Why a column could not be parsed, by index. It stays text, and `table` needs it ignored or nominal.
    declared_nominal : tuple of int
        The indices of the columns that the file declares nominal.
    """

    path: Path | None
    names: tuple[str, ...]
    description: str
    _values: tuple[np.ndarray, np.ndarray] | pd.DataFrame  # With `pd` first, `dataclass` would import pandas.
    default_target: str | None = None
    notes: tuple[Message, ...] = ()
    ambiguities: Mapping[int, Message] = field(default_factory=dict)
    declared_nominal: tuple[int, ...] = ()
    _parser: ParsedColumns | None = None
    _index_count: int = 0  # The number of leading columns that are a saved index.
    _reread: Callable[[], Grid] | None = None  # A streamed file is read again if its numbers are needed as text.

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All columns, typed."""
        if not isinstance(self._values, tuple):
            return self._values
        return pd.DataFrame(self._values[0], columns=self.names[:-1]).assign(**{self.names[-1]: self._values[1]})

    @cached_property
    def _grid(self) -> Grid | None:
        return self._reread() if self._reread else self._parser.grid if self._parser else None

    def _get_texts(self, index: int) -> pd.Series | None:
        if self._parser is None:
            return None
        grid = self._grid if index in self._parser.grid.parsed else self._parser.grid
        return None if grid is None or index in grid.parsed else get_texts(grid, index, self._parser.options)

    def get_column_index(self, column: Column, argument: str = "target") -> int:
        """Return the index of ``column`` in ``names``. ``"first"`` skips a saved index."""
        try:
            index = get_column_index(column, self.names, argument)
        except InputError:
            if self.path and self.frame.iloc[:, 0].astype(str).str.casefold().eq(str(column).casefold()).any():
                reason = f" names {column!r}, which is a cell of the first column, not a column's name."
                hint = "If the file has one column per object, transpose it."
                raise InputError(Parameter(argument), reason, hint=hint) from None
            raise
        return self._index_count if str(column).strip().lower() == "first" != self.names[index].lower() else index

    def get_target_name(self, target: Column | None) -> str | None:
        """Return the name of the column ``target``."""
        return None if target is None else self.names[self.get_column_index(target)]

    def get_attribute_columns(self, target: Column | None = None, ignore: Columns | None = None) -> tuple[int, ...]:
        """Return the sheet's column index for each attribute of ``table(target=target, ignore=ignore)``."""
        excluded = set(() if ignore is None else get_column_indices(ignore, self.names, "ignore"))
        excluded.update(() if target is None else [self.get_column_index(target)])
        return tuple(index for index in range(len(self.names)) if index not in excluded)

    def table(
        self,
        *,
        target: Column | None = None,
        nominal: Columns | None = None,
        ignore: Columns | None = None,
        histograms: Mapping[str, Columns] | None = None,
    ) -> Table:
        """Build a `Table` from the columns, with no warning.

        Parameters
        ----------
        target, nominal, ignore : optional
            As in `read_table`.
        histograms : mapping of str to column names, optional
            As in `Table`.

        Returns
        -------
        Table
            Its ``notes`` are the sheet's, and those on the columns that it uses.

        Examples
        --------
        >>> from gran_gpu.data.files import read_sheet
        >>> read_sheet("sample:wine").table(target="cultivar").shape
        (178, 13)
        """
        if not (kept := list(self.get_attribute_columns(target, ignore))):
            hint = ("If the file has more columns, pass its ", Parameter("separator"), ".")
            raise InputError("No attribute is left besides the target and the ignored columns.", hint=hint)
        target_index = None if target is None else self.get_column_index(target)
        listed = set(() if nominal is None else get_column_indices(nominal, self.names, "nominal"))
        inferred = [index for index in (target_index, *kept) if index is not None and index not in listed]
        for index in sorted(self.ambiguities.keys() & inferred):
            alternative = (", or list the column in ", Parameter("nominal"), " or ", Parameter("ignore"), ".")
            raise InputError(f"{self.path}: ", self.ambiguities[index], *alternative)
        last = len(self.names) - 1
        if isinstance(self._values, tuple) and last not in {*kept, *listed} and target_index in (None, last):
            X, y = self._values[0][:, kept], None if target is None else self._values[1]
        else:
            X, y = self._select_columns(kept, target_index, listed)
        nominal_indices, notes, identifiers = listed.union(self.declared_nominal), list(self.notes), []
        if parser := self._parser:
            identifiers = sorted({*range(self._index_count), *parser.grid.excluded}.intersection(kept) - listed)
            undeclared = [index for index in inferred if index not in parser.grid.declared_types]
            column_notes = diagnose_columns(self.frame, undeclared, target_index) | parser.notes
            notes += [column_notes[index] for index in inferred if index in column_notes][:5]
            if identifiers:
                names = format_list([repr(self.names[index]) for index in identifiers])
                notes.append(Message(f"Treated as identifiers, as the file does not make them attributes: {names}."))
        return Table(
            X,
            y,
            weights=parser.grid.weights if parser else None,
            names=[self.names[index] for index in kept],
            nominal=[self.names[index] for index in kept if index in nominal_indices],
            identifiers=[self.names[index] for index in identifiers],
            histograms=histograms,
            notes=notes,
        )

    def _select_columns(
        self, kept: list[int], target: int | None, nominal: set[int]
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        frame = self.frame.copy(deep=False)
        text_indices = nominal.intersection([*kept, target])
        if target is not None and any(isinstance(cell, set | dict | list) for cell in frame.iloc[:100, target]):
            text_indices.add(target)  # Sets cannot be sorted into classes, but their text can.
        for index in text_indices:
            texts, column = self._get_texts(index), frame.iloc[:, index]
            # Parsing must not merge codes such as 1.1 and 1.10, or drop one such as a dash.
            if texts is not None and (column.dtype.kind not in "iuf" or texts.nunique() > column.nunique()):
                frame.isetitem(index, texts)
        if target in nominal.union(self.declared_nominal):
            return frame.iloc[:, kept], frame.iloc[:, target].astype("category")
        return frame.iloc[:, kept], None if target is None else frame.iloc[:, target]

    def __repr__(self) -> str:
        return f"Sheet({self.description})"


def build_sample_sheet(path: str) -> Sheet:
    """Load the sample that ``path`` names after ``sample:``."""
    X, y, names, target = load_sample(path.removeprefix("sample:"))
    description = f"{path}: {len(y):,} rows × {len(names) + 1} columns (bundled with scikit-learn)"
    return Sheet(None, (*names, target), description, (X, y), target)


def build_sheet(path: Path, grid: Grid, options: ReadOptions, reread: Callable[[], Grid] | None = None) -> Sheet:
    """Name and parse the columns of ``grid``."""
    headings = [normalize_cell(heading) for heading in grid.headings]
    for name, count in Counter(filter(None, headings)).most_common(1):
        if count > 1:
            first, second, *_ = (index for index, heading in enumerate(headings) if heading == name)
            hint = ("Rename one, or pass ", Parameter("header", False), " if that row is data.")
            raise InputError(f"Columns {first} and {second} (counting from 0) are both named {name!r}.", hint=hint)
    existing_names = set(headings)
    names = tuple(heading or make_unique_name(f"x{index}", existing_names) for index, heading in enumerate(headings))
    parser = ParsedColumns(grid, names, options)
    is_index = (is_saved_index(headings[index], parser.frame.iloc[:, index]) for index in range(len(names) - 1))
    index_count = sum(takewhile(bool, is_index)) if grid.has_header else 0
    details = [*filter(None, (grid.format_name, grid.encoding))]
    if grid.format_name not in _DECLARED_FORMATS:
        details.append("with a header" if grid.has_header else "no header")
    details += ["decimal commas"] * (parser.marks == {","}) + ["a saved index"] * bool(index_count)
    shape = f"{format_count(len(parser.frame), 'row')} × {format_count(len(names), 'column')}"
    description = f"{path.name}: {shape} ({', '.join(details)})"
    target = None if grid.target is None else names[grid.target]
    nominal = tuple(index for index, name in grid.declared_types.items() if name == "nominal")
    return Sheet(
        path, names, description, parser.frame, target, grid.notes, parser.errors, nominal, parser, index_count, reread
    )
