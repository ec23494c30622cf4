"""A file's cells as text: `Rows` as tokenized, and the rectangular `Grid` that every reader returns."""

from __future__ import annotations

__lazy_modules__ = ["pandas", "pyarrow", "pyarrow.compute"]

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gran_gpu.data.files.source import check_cell_count
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.text import format_count

type Cells = pa.Array  # `dataclass` would resolve the lazy import in a field's annotation, but not in an alias


class MinorNote(Message):
    """A note that does not affect the result, and so raises no warning."""


class Rows:
    """The rows that are not blank, of any lengths, in one flat array. A wide file costs no more than a tall one."""

    def __init__(self, rows: pa.Array, line_numbers: np.ndarray, row_noun: str = "line") -> None:
        self.cells, self.row_noun, offsets = rows.values, row_noun, rows.offsets.to_numpy()
        is_blank = pc.or_(pc.utf8_is_space(self.cells), pc.equal(pc.binary_length(self.cells), 0))
        filled_indices = np.flatnonzero(~is_blank.to_numpy(zero_copy_only=False))
        filled_offsets = np.searchsorted(filled_indices, offsets)
        if not len(kept := np.flatnonzero(np.diff(filled_offsets))):
            raise InputError("The file has no rows of data.")
        self.offsets, self.lengths, self.line_numbers = offsets[kept], np.diff(offsets)[kept], line_numbers[kept]
        self.filled_counts = np.diff(filled_offsets)[kept]
        self.trimmed_lengths = filled_indices[filled_offsets[kept + 1] - 1] - self.offsets + 1
        check_cell_count(len(self.cells), int(self.trimmed_lengths.max()))

    @classmethod
    def from_records(cls, records: Iterable[tuple[int, Sequence[str]]], row_noun: str = "line") -> Rows:
        """Collect (line number, cells) pairs."""
        row_type = pa.large_list(pa.large_string())
        arrays, line_numbers = [pa.array([], row_type)], list[int]()
        for batch in batched(records, 256):
            arrays.append(pa.array([cells for _, cells in batch], row_type))
            line_numbers += [line_number for line_number, _ in batch]
        return cls(pa.concat_arrays(arrays), np.array(line_numbers), row_noun)

    def __len__(self) -> int:
        return len(self.offsets)

    def get_row(self, index: int, max_count: int = 1 << 62) -> list[str]:
        """Return the first ``max_count`` cells of a row."""
        return self.cells.slice(self.offsets[index], min(self.lengths[index], max_count)).to_pylist()

    def describe_row(self, index: int) -> str:
        """Name a row by its number in the file, such as "line 4"."""
        return f"{self.row_noun} {self.line_numbers[index]}"

    def to_grid(self, body: slice, headings: list[str], columns: range) -> Grid:
        """Select a rectangle. Its rows must reach the last of ``columns``, and be blank beyond ``headings``."""
        if (is_ragged := (self.lengths[body] < columns.stop) | (self.trimmed_lengths[body] > len(headings))).any():
            index = body.start + int(is_ragged.argmax())
            is_truncated = index == len(self) - 1 and self.lengths[index] < columns.stop
            raise InputError(
                f"{self.describe_row(index).capitalize()} has {format_count(self.lengths[index], 'cell')}, but the "
                f"table has {format_count(columns.stop, 'column')}.{' The file may be truncated.' * int(is_truncated)}",
                hint=("Correct its separators and quotes, or pass ", Parameter("separator"), "."),
            )
        names = [headings[index] for index in columns]
        return Grid(names, self.cells, self.offsets[body], np.array(columns), self.line_numbers[body], self.row_noun)


@dataclass(frozen=True)
class Grid:
    """A table whose cell (i, j) is ``cells[row_offsets[i] + column_offsets[j]]``, and what its file declares."""

    headings: list[str]
    cells: Cells
    row_offsets: np.ndarray
    column_offsets: np.ndarray
    line_numbers: np.ndarray
    row_noun: str = "line"
    has_header: bool = True
    format_name: str = ""
    separator: str = ""
    encoding: str = ""
    notes: tuple[Message, ...] = ()
    parsed: Mapping[int, np.ndarray | pd.Series] = field(default_factory=dict)  # Typed columns, with no text cells.
    stored_cells: np.ndarray | pa.Table | None = None  # A workbook's values in the order of `cells`, or Parquet's.
    declared_types: Mapping[int, str] = field(default_factory=dict)  # "numeric", "nominal", "string" or a date format.
    levels: Mapping[int, list[str]] = field(default_factory=dict)
    excluded: tuple[int, ...] = ()  # Columns that the file declares not to be attributes.
    target: int | None = None
    weights: np.ndarray | None = None
    decimal_marks: frozenset[str] = frozenset()  # Empty if they are to be inferred from `cells`.

    def get_cell_indices(self, columns: np.ndarray | int) -> np.ndarray:
        """Return the indices in ``cells`` of ``columns``, in column-major order."""
        return np.add.outer(self.column_offsets[columns], self.row_offsets).ravel()

    def get_cells(self, columns: np.ndarray | int) -> pa.Array:
        """Return the cells of ``columns``, in column-major order."""
        return self.cells.take(self.get_cell_indices(columns))


def build_grid(headings: list[str], texts: Mapping[int, pa.ChunkedArray], line_numbers: np.ndarray) -> Grid:
    """Build a grid in which only the columns in ``texts`` have text cells."""
    chunks = [chunk for column in texts.values() for chunk in column.cast(pa.large_string()).fill_null("").chunks]
    column_offsets = np.zeros(len(headings), np.int64)
    column_offsets[list(texts)] = np.arange(len(texts)) * len(line_numbers)
    cells = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
    return Grid(headings, cells, np.arange(len(line_numbers)), column_offsets, line_numbers)
