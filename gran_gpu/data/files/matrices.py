"""Reading and writing square matrices, with or without labels."""

from __future__ import annotations

__lazy_modules__ = ["pyarrow"]

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gran_gpu.data.files.columns import ParsedColumns
from gran_gpu.data.files.delimited import split_text
from gran_gpu.data.files.grid import Grid, Rows
from gran_gpu.data.files.layout import locate_table
from gran_gpu.data.files.output import MATRIX_SUFFIXES, validate_output_path, write_atomically
from gran_gpu.data.files.source import DecimalMark, Header, PathLike, ReadOptions, decode_text, open_input
from gran_gpu.data.files.syntax import get_value_type, normalize_cell, parse_numbers
from gran_gpu.data.files.workbooks import WORKBOOK_SIGNATURES, convert_records, load_sheet
from gran_gpu.data.files.writing import write_arrays
from gran_gpu.engine.devices import check_memory
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.arrays import find_first_true, to_host
from gran_gpu.utils.types import Array


def read_matrix(
    path: PathLike,
    *,
    header: Header = "auto",
    encoding: str | None = None,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | int | None = None,
) -> tuple[np.ndarray, list[str] | None]:
    """Read a square matrix from ``.npy``, delimited text or a workbook.

    Parameters
    ----------
    path, header, encoding, separator, decimal, sheet
        As in `read_table`. ``header`` says whether the first row holds labels.

    Returns
    -------
    matrix : numpy.ndarray
        Its columns are in the order of the rows' labels.
    labels : list of str or None
        The labels of the rows, or else of the columns.

    Examples
    --------
    >>> matrix, labels = read_matrix("similarities.csv")  # doctest: +SKIP
    """
    options = ReadOptions(header, encoding, separator, decimal, sheet)
    with open_input(path) as (file, stream, _):
        if file.suffix.lower() == ".npy":
            return _read_npy(file), None
        if (data := stream.read()).startswith(WORKBOOK_SIGNATURES):
            rows = convert_records(load_sheet(data, options)[0], options)
        else:
            rows = split_text(decode_text(data, encoding)[0], options)[0]
        options.header = _has_header(rows) if header == "auto" else header
        return _parse_matrix(locate_table(rows, options), options)


def _read_npy(path: PathLike) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")  # Reads only the header.
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"This is not a .npy file of numbers, or is truncated ({error}).") from None
    if mapped.ndim != 2 or mapped.shape[0] != mapped.shape[1] or not mapped.size or mapped.dtype.kind not in "biuf":
        raise InputError(f"The array is {mapped.dtype} with shape {mapped.shape}, but must be a square of numbers.")
    check_memory(8 * mapped.size, "The matrix", "Use fewer objects.")
    return np.array(mapped, dtype=np.float32 if mapped.dtype == np.float32 else np.float64)


def _has_header(rows: Rows) -> bool:
    """Labels may be numbers, but above a square they add a row or leave the corner empty."""
    top = int(np.argmax(rows.filled_counts > 1))
    corner, *others = map(normalize_cell, rows.get_row(top, rows.trimmed_lengths[top]))
    first_column = [normalize_cell(rows.get_row(index, 1)[0]) for index in range(top + 1, len(rows))]
    has_names = bool(others) and not any(map(get_value_type, others))
    has_equal_labels = not get_value_type(corner) and first_column == others
    return has_names or has_equal_labels or not corner or len(first_column) > len(others)


def _parse_matrix(grid: Grid, options: ReadOptions) -> tuple[np.ndarray, list[str] | None]:
    size, width = len(grid.row_offsets), len(grid.headings)
    first_column = [normalize_cell(cell) for cell in grid.get_cells(0).to_pylist()]
    row_labels = first_column if (start := width - size) else None
    column_labels = [normalize_cell(heading) for heading in grid.headings[start:]] if grid.has_header else None
    # Numbers along one side only are labels if they are increasing integers. Otherwise a row or a column is missing.
    one_side = [] if row_labels and column_labels else row_labels or column_labels or []
    numbers = parse_numbers(one_side, options.decimal or ".")
    are_increasing_integers = np.all(numbers == numbers.round()) and np.all(numbers[1:] > numbers[:-1])
    is_data = not (are_increasing_integers or np.isnan(numbers).any())
    if start not in (0, 1) or is_data or (column_labels and not start and not any(map(get_value_type, first_column))):
        shape = f"{size + grid.has_header:,} rows and {width:,} columns"
        raise InputError(f"The matrix has {shape}, but must be square apart from labels.")
    grid = replace(grid, column_offsets=grid.column_offsets[start:], headings=grid.headings[start:])
    names = tuple(map(str, range(start, width)))
    columns = ParsedColumns(replace(grid, declared_types=dict.fromkeys(range(size), "numeric")), names, options)
    for error in columns.errors.values():
        raise InputError(error, ".")
    matrix = np.array(columns.frame, np.float64, order="C")
    if np.isnan(matrix).any():
        row, column = find_first_true(np.isnan(matrix))
        location = f"{grid.row_noun.capitalize()} {grid.line_numbers[row]}"
        raise InputError(f"{location} has no value in column {start + column}.", hint="Fill in every cell.")
    if row_labels and column_labels and row_labels != column_labels:
        matrix = matrix.take(_match_labels(row_labels, column_labels, matrix), axis=1)
    return matrix, row_labels or column_labels


def _match_labels(row_labels: list[str], column_labels: list[str], matrix: np.ndarray) -> list[int]:
    """Return the column for each row. Labels match up to punctuation, or up to a prefix such as R's X and V."""
    for normalize in (str, _remove_prefix, lambda label: re.sub(r"^x(?=\d)|[\W_]", "", label.casefold())):
        row_keys = [normalize(label) for label in row_labels]
        columns = {normalize(label): index for index, label in enumerate(column_labels)}
        if len(columns) == len(row_keys) and columns.keys() == set(row_keys):
            return [columns[key] for key in row_keys]
    # Pairing by position needs evidence: numbered labels, a single differing label, or a reflexive matrix.
    sides = ([*map(_remove_prefix, labels)] for labels in (row_labels, column_labels))
    numbered_count = sum(side == [*map(str, range(first, first + len(side)))] for side in sides for first in (0, 1))
    mismatches = [index for index, key in enumerate(row_keys) if columns.get(key) != index]
    is_displaced = any(row_keys[index] in columns for index in mismatches)
    is_reflexive = np.all(matrix.diagonal() == matrix.max())
    if numbered_count == 2 or (not is_displaced and (numbered_count or len(mismatches) == 1 or is_reflexive)):
        return list(range(len(row_labels)))
    label = next((row_labels[index] for index in mismatches if row_keys[index] not in columns), row_labels[0])
    raise InputError(f"The row {label!r} has no column of its own.", hint="Give the rows and columns the same labels.")


def _remove_prefix(label: str) -> str:
    return re.sub(r"^[^\d-]{0,3}0*(?=\d+$)", "", label)


def write_matrix(
    path: PathLike, matrix: Array, labels: Sequence[str] | None = None, *, source: PathLike | None
) -> None:
    """Write a square matrix atomically, in a form that `read_matrix` reads back exactly.

    Parameters
    ----------
    path : str or path-like
        Its suffix, one of `MATRIX_SUFFIXES`, selects the format.
    matrix : array of shape (n, n)
    labels : sequence of str, optional
        The names of the rows and columns. A ``.npy`` file omits them.
    source : str, path-like or None
        The input file, which ``path`` must not be.

    Examples
    --------
    >>> write_matrix("closed.csv", np.eye(2), ["a", "b"], source=None)  # doctest: +SKIP
    """
    suffix, matrix = validate_output_path(path, source, MATRIX_SUFFIXES), to_host(matrix)
    if labels is not None and len(labels) != len(matrix):
        raise InputError(Parameter("labels"), f" has length {len(labels):,}, but the matrix has {len(matrix):,} rows.")
    if suffix == ".npy":
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            np.save(stream, matrix)
    else:
        arrays = [*([] if labels is None else [[*labels]]), *map(pa.array, matrix.T)]
        write_arrays(path, suffix, None if labels is None else ["", *labels], arrays)
