"""Writing columns as CSV, TSV, Excel or Parquet, without changing the user's cells."""

from __future__ import annotations

__lazy_modules__ = ["openpyxl", "openpyxl.cell", "pandas", "pyarrow", "pyarrow.compute", "pyarrow.parquet"]

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from gran_gpu.data.files.output import TABLE_SUFFIXES, validate_output_path, write_atomically
from gran_gpu.data.files.sheet import Sheet
from gran_gpu.data.files.source import PathLike
from gran_gpu.data.files.syntax import FORMULA, NUMBER, match_cells
from gran_gpu.data.naming import Columns, get_column_indices
from gran_gpu.errors import InputError
from gran_gpu.progress import track_progress
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import make_unique_name
from gran_gpu.utils.types import Array

type Cells = pa.Array | pa.ChunkedArray | list[object]

_MAX_EXCEL_ROWS, _MAX_EXCEL_COLUMNS, _MAX_EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_NEEDS_XML_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\da-fA-F]{4}_)")


def write_columns(
    path: PathLike,
    sheet: Sheet,
    columns: Columns,
    *,
    added: Mapping[str, Array] | None = None,
    nominal: Columns = (),
) -> None:
    """Write some of a sheet's columns, as the user wrote them, followed by new ones.

    Parameters
    ----------
    path : str or path-like
        Its suffix selects the format.
    sheet : Sheet
    columns, nominal : names or indices
        The columns to write, and those whose text is never converted to numbers or dates.
    added : mapping of str to array, optional
        The new columns. A name that is already in use gets a numeric suffix.

    Examples
    --------
    >>> write_columns("ash.csv", read_sheet("sample:wine"), ["ash"])  # doctest: +SKIP
    """
    suffix, grid = validate_output_path(path, sheet.path, TABLE_SUFFIXES), sheet._grid
    indices = get_column_indices(columns, sheet.names, "columns")
    nominal_indices = {*get_column_indices(nominal, sheet.names, "nominal"), *sheet.declared_nominal}
    decimal = "," if sheet._parser and sheet._parser.marks == {","} else "."
    headings, arrays = [], []
    for index in indices:
        heading = grid.headings[index] if grid and grid.has_header else sheet.names[index]
        headings.append(heading or sheet.names[index] * (suffix == ".parquet"))
        if grid is None:
            arrays.append(pa.array(sheet.frame.iloc[:, index]))
        elif isinstance(stored := grid.stored_cells, np.ndarray):
            arrays.append(stored[grid.get_cell_indices(index)].tolist())
        else:
            arrays.append(grid.get_cells(index) if stored is None else stored.column(index))
            if stored is None and suffix in (".xlsx", ".parquet") and index not in nominal_indices:
                arrays[-1] = _convert_if_lossless(arrays[-1], sheet.frame.iloc[:, index], decimal)
    for name, values in (added or {}).items():
        if (values := to_host(values)).shape != (len(sheet.frame),):
            raise InputError(f"added[{name!r}] has shape {values.shape}, but the sheet has {len(sheet.frame)} rows.")
        headings.append(make_unique_name(name, {heading.strip() for heading in headings}))
        arrays.append(pa.array(values, from_pandas=True))
    if not arrays:
        raise InputError("There are no columns to write.")
    write_arrays(path, suffix, headings, arrays, separator=";" if decimal == "," else ",")


def _convert_if_lossless(cells: pa.Array, column: pd.Series, decimal: str) -> pa.Array:
    """Return the typed ``column``, unless its ``cells`` may be codes (007, 12E4, 1.10 beside 1.2) or say more."""
    texts = pc.utf8_trim_whitespace(cells.filter(column.notna().to_numpy()))
    if column.dtype.kind == "M":  # A date needs a full year, a day, and no time zone.
        zoned_or_dayless = r".*:.*(Z|[-+][\d:]+|[CT])|\w+\W+\w+|\d+M\d+|.*Q.*"
        is_lossless = bool(np.all(match_cells(texts, r".*\d{4}.*") & ~match_cells(texts, zoned_or_dayless)))
    elif is_lossless := column.dtype.kind in "if" and len(texts.unique()) == column.nunique():
        integer = rf"-?(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{'.,'[decimal == '.']}]\d{{3}})+)"
        digit_count = len(texts[0].as_py().partition(decimal)[2]) if len(texts) else 0
        shortest_form = rf"{integer}([{decimal}](0|\d{{0,19}}[1-9]))?([eE][-+]\d+)?"
        fixed_form = rf"{integer}[{decimal}]\d{{{min(digit_count, 20)}}}([eE][-+]\d+)?"
        is_lossless = any(match_cells(texts, form).all() for form in (shortest_form, fixed_form))
    return pa.array(column) if is_lossless else pc.if_else(pc.equal(cells, ""), None, cells)


def write_arrays(
    path: PathLike, suffix: str, headings: Sequence[str] | None, arrays: Sequence[Cells], separator: str = ","
) -> None:
    """Write columns of equal length in the format of ``suffix``. Only Parquet requires ``headings``."""
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            pq.write_table(pa.table([_convert_to_arrow(cells) for cells in arrays], names=headings), temporary_path)
        elif suffix == ".xlsx":
            _write_workbook(temporary_path, headings, arrays)
        else:
            frame = pd.DataFrame({index: _format_cells(cells).to_pandas() for index, cells in enumerate(arrays)})
            names = headings is not None and _format_cells([*headings]).to_pylist()
            # In a single column, a reader would take any unquoted delimiter for the separator.
            is_ambiguous = len(arrays) == 1 and frame[0].str.contains("[,;| \t]").any()
            quoting = csv.QUOTE_ALL if is_ambiguous else csv.QUOTE_MINIMAL
            sep, compression = "\t" if ".tsv" in suffix else separator, "gzip" if ".gz" in suffix else None
            frame.to_csv(temporary_path, sep=sep, header=names, index=False, quoting=quoting, compression=compression)


def _convert_to_arrow(cells: Cells) -> pa.Array | pa.ChunkedArray:
    if not isinstance(cells, list):
        return cells
    is_uniform = len(types := {type(cell) for cell in cells if cell is not None}) <= 1 or types == {int, float}
    return pa.array(cells if is_uniform else [None if cell is None else str(cell) for cell in cells])


def _convert_to_python(cells: Cells) -> list[object]:
    """Return Python values, with nested types as JSON."""
    try:
        values = cells if isinstance(cells, list) else cells.to_pylist(maps_as_pydicts="lossy")
    except OverflowError:
        raise InputError("A date is beyond the year 9999.", hint="Write .parquet.") from None
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    return [encode(value) if isinstance(value, list | dict) else value for value in values]


def _format_cells(cells: Cells) -> pa.Array:
    """Return the cells as text, with an apostrophe before those that a spreadsheet would evaluate."""
    if not isinstance(cells, list) and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return cells.cast(pa.large_string())
    if isinstance(cells, list) or cells.type != pa.large_string():
        cells = pa.array([None if cell is None else str(cell) for cell in _convert_to_python(cells)], pa.large_string())
    is_formula = match_cells(cells, f"({FORMULA})(?s:.*)")
    if match_cells(cells.filter(is_formula), NUMBER).all():
        return cells
    return pc.if_else(match_cells(cells, NUMBER), cells, pc.replace_substring_regex(cells, f"^({FORMULA})", r"'\1"))


def _write_workbook(path: Path, headings: Sequence[str] | None, arrays: Sequence[Cells]) -> None:
    if (row_count := len(arrays[0]) + (headings is not None)) > _MAX_EXCEL_ROWS or len(arrays) > _MAX_EXCEL_COLUMNS:
        raise InputError(f"{row_count:,} rows × {len(arrays):,} columns do not fit in Excel. Write .csv or .parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def build_cell(value: object) -> object:
        is_float = isinstance(value, float) and bool(np.isfinite(value))
        if not is_float and _is_native_to_excel(value):
            return value
        text = str(value).removesuffix(" 00:00:00") if isinstance(value, date) else str(value)
        if len(text) > _MAX_EXCEL_CHARACTERS:
            raise InputError(f"The cell {text[:30]!r}... is too long for Excel. Write .csv or .parquet.")
        cell = WriteOnlyCell(sheet, _NEEDS_XML_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
        cell.data_type = "n" if is_float else "s"  # openpyxl would round to 16 digits, and take =1+1 for a formula.
        return cell

    try:
        with track_progress("Writing", row_count) as advance:
            for row in chain([headings] if headings else [], zip(*map(_convert_to_python, arrays), strict=True)):
                sheet.append([build_cell(value) for value in row])
                advance(1)
        book.save(buffer := io.BytesIO())  # A ZipFile that fails to write a file also fails in its destructor.
    finally:
        with suppress(Exception):  # Finish openpyxl's generators, which would otherwise print errors when collected.
            sheet.close()
    path.write_bytes(buffer.getbuffer())


def _is_native_to_excel(value: object) -> bool:
    if isinstance(value, date):  # Excel's calendar is wrong before March 1900, and has no time zones or microseconds.
        is_precise = isinstance(value, datetime) and (value.tzinfo is not None or value.microsecond % 1000 > 0)
        return (value.year, value.month) >= (1900, 3) and not is_precise
    is_short_number = isinstance(value, int | Decimal) and len(str(value)) < 16
    return value is None or is_short_number or isinstance(value, time | timedelta)
