"""Inferring each column's type from its text."""

from __future__ import annotations

__lazy_modules__ = ["pandas", "pyarrow", "pyarrow.compute"]

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gran_gpu.data.files import syntax
from gran_gpu.data.files.grid import Grid
from gran_gpu.data.files.source import ReadOptions
from gran_gpu.data.files.syntax import match_cells, normalize_cell, parse_numbers
from gran_gpu.data.files.values import TYPED_CELL, CellError, parse_values
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter
from gran_gpu.progress import track_progress
from gran_gpu.utils.chunking import split_range

_BATCH_CELLS, _SAMPLE_CELLS, _MAX_STACKED_ROWS = 1 << 20, 1 << 12, 100_000


class ParsedColumns:
    """The typed ``frame`` of a grid. A column that fails to parse stays text, with the cause in ``errors``."""

    def __init__(self, grid: Grid, names: tuple[str, ...], options: ReadOptions) -> None:
        self.grid, self.names, self.options = grid, names, options
        self.marks = grid.decimal_marks or infer_decimal_marks(grid, options)
        self.errors: dict[int, Message] = {}
        self.notes: dict[int, Message] = {}
        columns = {**grid.parsed, **{index: self._parse_levels(index) for index in grid.levels}}
        indices = np.setdiff1d(np.arange(len(names)), list(columns)).astype(int)
        with track_progress("Parsing columns", len(indices)) as advance:
            # Each call to Arrow takes many columns, so that a wide file is as fast as a tall one.
            for batch in split_range(0, len(indices), max(1, _BATCH_CELLS // len(grid.line_numbers))):
                columns |= (numbers := parse_plain_columns(grid, indices[batch], self.marks, options))
                columns |= self._parse_text_columns(np.setdiff1d(indices[batch], list(numbers)))
                advance(len(indices[batch]))
        self.frame = _build_frame(columns).set_axis(list(names), axis=1)
        self.grid = replace(grid, parsed=dict.fromkeys(grid.parsed, np.empty(0)))  # The frame holds the values.

    def _parse_text_columns(self, indices: np.ndarray) -> dict[int, np.ndarray | pd.Series]:
        codes, words = encode_cells(self.grid, indices, self.options)
        columns = dict(zip(indices.tolist(), words.to_numpy(zero_copy_only=False)[codes], strict=True))
        is_typed = 2 * match_cells(words, TYPED_CELL)[codes].sum(axis=1) > (codes >= 0).sum(axis=1)
        is_marker, is_formula = (match_cells(words, word)[codes] for word in ("NAN?", syntax.UNSAVED_FORMULA))
        for position, (index, texts) in enumerate(columns.items()):
            declared_type = self.grid.declared_types.get(index)
            if is_formula[position].any():
                hint = "Open and save the workbook in a spreadsheet program"
                self.record_error(index, int(is_formula[position].argmax()), "has a formula with no saved result", hint)
            elif declared_type == "string":
                columns[index] = pd.Series(texts, dtype="category")
            elif declared_type != "nominal" and (is_typed[position] or declared_type):
                columns[index] = self._parse_values(index, texts, declared_type)
            elif is_marker[position].any() and (marker := texts[is_marker[position].argmax()]):
                text = f"Column {self.names[index]!r} has {marker!r} among similar codes, so it is a label. Pass "
                self.notes[index] = Message(text, Parameter("missing", marker), " if it means no value.")
        return columns

    def _parse_values(self, index: int, texts: np.ndarray, declared_type: str | None) -> np.ndarray | pd.Series:
        codes, words = pd.factorize(texts)
        is_dash, dash_note = match_cells(pa.array(words, pa.large_string()), syntax.DASH), ""
        if is_dash.any() and not is_dash.all():
            is_missing = (codes >= 0) & is_dash[codes]
            dash_note = f"has {words[is_dash][0]!r} in {is_missing.sum():,} of its cells, read as missing"
            codes, words = pd.factorize(np.where(is_missing, np.nan, texts))
        try:
            values, note = parse_values(words, codes, declared_type, self.marks, self.options.decimal)
        except CellError as error:
            self.record_error(index, int(np.argmax(codes == error.word_index)), error.cause, error.hint)
            return texts
        if values is not None and (note := ", and ".join(filter(None, (note, dash_note)))):
            self.notes[index] = Message(f"Column {self.names[index]!r} {note}.")
        return texts if values is None else values.reindex(codes).reset_index(drop=True)

    def _parse_levels(self, index: int) -> pd.Categorical:
        encoded, levels = self.grid.get_cells(index).dictionary_encode(), pd.Index(self.grid.levels[index]).unique()
        words = pd.Index([normalize_cell(word) for word in encoded.dictionary.to_pylist()])
        codes = np.where(words.isin(self.options.missing), -1, levels.get_indexer(words))
        is_unknown = ((codes < 0) & ~words.isin(self.options.markers | {"?"}))[encoded.indices]
        if is_unknown.any():
            self.record_error(index, int(is_unknown.argmax()), "lists its values", "Correct that cell or the list.")
            raise InputError(self.errors[index])
        return pd.Categorical.from_codes(codes[encoded.indices], levels)

    def record_error(self, index: int, row: int, cause: str, hint: str) -> None:
        """Record why column ``index`` cannot be parsed, citing its cell in ``row``."""
        grid = self.grid
        cell = grid.cells[grid.row_offsets[row] + grid.column_offsets[index]].as_py().strip()[:60]
        location = f"{grid.row_noun} {grid.line_numbers[row]}"
        self.errors[index] = Message(f"Column {self.names[index]!r} {cause}: {location} has {cell!r}. ", hint)


def _build_frame(columns: dict[int, np.ndarray | pd.Series]) -> pd.DataFrame:
    """Join columns in the order of their indices. Short arrays are stacked, because pandas is slow per column."""
    groups = defaultdict[np.dtype, list[int]](list)
    for index, column in columns.items():
        if isinstance(column, np.ndarray) and (len(column) <= _MAX_STACKED_ROWS or column.dtype == object):
            groups[column.dtype].append(index)
    frames = [
        pd.DataFrame(np.array([columns.pop(index) for index in group]).T, columns=group, dtype=dtype, copy=False)
        for dtype, group in groups.items()
    ]
    return pd.concat([*frames, pd.DataFrame(columns, copy=False)], axis=1).sort_index(axis=1)


def infer_decimal_marks(grid: Grid, options: ReadOptions) -> frozenset[str]:
    """Return the decimal marks for which a sample has evidence: a column that is numeric under only that mark."""
    if options.decimal or not (columns := [*set(range(len(grid.headings))).difference(grid.parsed)][:200]):
        return frozenset(options.decimal or "")
    rows = grid.row_offsets[:: 1 + len(grid.row_offsets) * len(columns) // _SAMPLE_CELLS]
    cells = pc.utf8_trim_whitespace(grid.cells.take(np.add.outer(grid.column_offsets[columns], rows).ravel()))
    is_neutral = ~match_cells(cells, syntax.NUMBER) | match_cells(cells, syntax.IP_ADDRESS)
    is_numeric = (~is_neutral | _is_marker(cells, options.markers)).reshape(len(columns), -1).mean(axis=1) > 0.5
    is_point, is_comma = (
        (is_neutral | ~np.isnan(parse_numbers(cells, mark))).reshape(len(columns), -1).all(axis=1) for mark in ".,"
    )
    return frozenset(np.where(is_point, ".", ",")[is_numeric & (is_point != is_comma)].tolist())


def parse_plain_columns(
    grid: Grid, indices: np.ndarray, marks: frozenset[str], options: ReadOptions
) -> dict[int, np.ndarray]:
    """Parse those of the columns whose cells are all bare numbers or missing."""
    first_cells = pc.ascii_trim_whitespace(grid.cells.take(grid.row_offsets[0] + grid.column_offsets[indices]))
    is_candidate = match_cells(first_cells, syntax.NUMBER) | _is_marker(first_cells, options.markers)
    is_candidate &= [grid.declared_types.get(index, "numeric") == "numeric" for index in indices]
    cells, row_count = pc.ascii_trim_whitespace(grid.get_cells(indices := indices[is_candidate])), len(grid.row_offsets)
    cells = pc.if_else(is_missing := _is_marker(cells, options.markers), None, cells)
    if marks == {","}:
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "point"), ",", ".")
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        is_plain = (is_missing | match_cells(cells, syntax.PLAIN_NUMBER)).reshape(-1, row_count).all(axis=1)
        indices, numbers = indices[is_plain], cells.filter(np.repeat(is_plain, row_count)).cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False).reshape(-1, row_count)
    return narrow_numbers(zip(indices.tolist(), values, strict=True), options)


def narrow_numbers(columns: Iterable[tuple[int, np.ndarray]], options: ReadOptions) -> dict[int, np.ndarray]:
    """Convert whole numbers to int64. Omit the columns with an infinity, or an integer too long for float64."""
    narrowed, numeric_markers = {}, parse_numbers([*options.missing], options.decimal or ".")
    for index, values in columns:
        if options.missing:  # -999 also marks -999.0.
            values = np.where(np.isin(values, numeric_markers), np.nan, values)
        has_fraction = float(values[0]) % 1 > 0 or (np.floor(values) < values).any()
        if not (np.isinf(values) if has_fraction else np.abs(values) >= 2.0**53).any():
            narrowed[index] = values if has_fraction or np.isnan(values).any() else values.astype(np.int64)
    return narrowed


def encode_cells(grid: Grid, indices: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, pa.Array]:
    """Return (columns, rows) codes into the normalized words. A missing cell has -1, and the last word is null."""
    encoded = grid.get_cells(indices).dictionary_encode()
    words = pc.ascii_trim_whitespace(encoded.dictionary)
    is_special = pc.invert(pc.ascii_is_printable(words))
    normalized = pa.array(map(normalize_cell, words.filter(is_special).to_pylist()), words.type)
    words = pa.concat_arrays([pc.replace_with_mask(words, is_special, normalized), pa.nulls(1, words.type)])
    codes = encoded.indices.to_numpy().astype(np.intp).reshape(len(indices), len(grid.row_offsets))
    is_missing = _is_marker(words, options.markers)[codes]
    for marker, similar_code in (("NA", "[A-Z]{2}|APAC|EMEA|LATAM"), ("NAN", "[A-Z]{3}")):
        if marker not in options.missing and (is_marker := match_cells(words, marker)).any():
            patterns = (r"[A-Z][A-Z\d&/_-]*", similar_code, "YES", "(?s:.*)")
            code_counts, similar_counts, yes_counts, cell_counts = (
                (match_cells(words, pattern)[codes] & ~is_missing).sum(axis=1, keepdims=True) for pattern in patterns
            )
            holds_codes = (2 * code_counts >= cell_counts) & (similar_counts > 0) & (yes_counts == 0)
            is_missing &= ~(is_marker[codes] & holds_codes)
    is_string = np.array([grid.declared_types.get(index) == "string" for index in indices], bool)
    is_missing[is_string] = _is_marker(words, options.missing | {"", "?"})[codes[is_string]]
    return np.where(is_missing, -1, codes), words


def get_texts(grid: Grid, index: int, options: ReadOptions) -> pd.Series:
    """Return the normalized text of one column, with None for missing cells."""
    codes, words = encode_cells(grid, np.array([index]), options)
    return pd.Series(words.to_numpy(zero_copy_only=False)[codes[0]], dtype=object)


def _is_marker(cells: pa.Array, markers: frozenset[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(markers, cells.type)).to_numpy(zero_copy_only=False)
