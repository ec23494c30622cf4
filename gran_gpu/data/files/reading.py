"""The entry points: a `Sheet` of all of a file's columns, or a `Table` that is ready for analysis."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

from gran_gpu.data.files.arff import is_arff, read_arff
from gran_gpu.data.files.delimited import read_delimited
from gran_gpu.data.files.grid import Grid, MinorNote
from gran_gpu.data.files.parquet import read_parquet
from gran_gpu.data.files.sheet import Sheet, build_sample_sheet, build_sheet
from gran_gpu.data.files.source import DecimalMark, Header, Missing, PathLike, ReadOptions, decode_text, open_input
from gran_gpu.data.files.streaming import HEAD_LINES, read_body
from gran_gpu.data.files.workbooks import WORKBOOK_SIGNATURES, read_workbook
from gran_gpu.data.naming import Column, Columns
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.table import Table
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter

_MIN_STREAMED_BYTES = 1 << 20


def read_table(
    path: PathLike,
    *,
    target: Column | None = None,
    nominal: Columns | None = None,
    ignore: Columns | None = None,
    header: Header = "auto",
    encoding: str | None = None,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | int | None = None,
    missing: Missing | None = None,
    default_missing: bool = True,
) -> Table:
    """Read delimited text, ARFF, KEEL, Excel or Parquet, gzipped or not, or a sample such as ``"sample:wine"``.

    Parameters
    ----------
    path : str or path-like
    target, nominal, ignore : optional
        The column that becomes ``y``, the columns that are only codes, and those to leave out, by name or index.
    header, encoding, separator, decimal, sheet : optional
        Override what is inferred about the format.
    missing : str or iterable of str, optional
        More spellings of a missing value, such as ``"-999"``.
    default_missing : bool
        If False, ``missing`` replaces the default spellings (``NA``, ``?`` and so on). Empty cells stay missing.

    Returns
    -------
    Table
        Its ``notes`` say what was left out or reinterpreted. One `DataWarning` repeats those that affect results.

    Examples
    --------
    >>> read_table("sample:wine", ignore="ash").shape
    (178, 12)
    >>> read_table("sample:wine", ignore="cultivar").y is None
    True
    """
    columns = _read_sheet(path, ReadOptions(header, encoding, separator, decimal, sheet, missing, default_missing))
    if (
        target is None
        and columns.path is None
        and len(columns.names) - 1 in columns.get_attribute_columns(ignore=ignore)
    ):
        target = columns.default_target  # A sample's target is its last column.
    table = columns.table(target=target, nominal=nominal, ignore=ignore)
    minor_notes = [note for note in columns.notes if isinstance(note, MinorNote)]
    if parts := [part for note in table.notes if note not in minor_notes for part in (" ", note)]:
        warn_about_data(f"{path}:", *parts)
    return table._replace(_unreported_identifiers=[])  # The warning has named them.


def read_sheet(
    path: PathLike,
    *,
    header: Header = "auto",
    encoding: str | None = None,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | int | None = None,
    missing: Missing | None = None,
    default_missing: bool = True,
) -> Sheet:
    """Read every column of a file, with no warning.

    Parameters
    ----------
    path, header, encoding, separator, decimal, sheet, missing, default_missing
        As in `read_table`.

    Returns
    -------
    Sheet

    Examples
    --------
    >>> read_sheet("sample:wine").description
    'sample:wine: 178 rows × 14 columns (bundled with scikit-learn)'
    """
    return _read_sheet(path, ReadOptions(header, encoding, separator, decimal, sheet, missing, default_missing))


def _read_sheet(path: PathLike, options: ReadOptions) -> Sheet:
    if isinstance(path, str) and path.startswith("sample:"):
        return build_sample_sheet(path)
    with open_input(path) as (file, stream, size_bytes):
        if size_bytes >= _MIN_STREAMED_BYTES and (grid := _stream_grid(stream, size_bytes, file.suffix, options)):
            reread = partial(_reread_grid, file.absolute(), file.stat().st_mtime_ns, options)
            return build_sheet(file, grid, options, reread)
        return build_sheet(file, _read_grid(stream, file.suffix, options), options)


def _stream_grid(stream: BufferedIOBase, size_bytes: int, suffix: str, options: ReadOptions) -> Grid | None:
    head = b"".join(islice(stream, HEAD_LINES))
    if 2 * len(head) < size_bytes and b"\0" not in head and options.sheet is None:
        with suppress(InputError):  # Reading the whole file reports any fault that is not due to the cut.
            if (grid := _read_text(head, suffix, options)).separator:
                return read_body(stream, size_bytes, grid, options)
    return None


def _reread_grid(path: Path, modified_ns: int, options: ReadOptions) -> Grid:
    with open_input(path) as (_, stream, _):
        if path.stat().st_mtime_ns != modified_ns:
            raise InputError("The file was modified after it was read. Read it again.")
        return _read_grid(stream, path.suffix, options)


def _read_grid(stream: BufferedIOBase, suffix: str, options: ReadOptions) -> Grid:
    stream.seek(0)
    if (data := stream.read()).startswith(WORKBOOK_SIGNATURES):
        return read_workbook(data, options)
    if options.sheet is not None:
        raise InputError(Parameter("sheet"), f" is {options.sheet!r}, but only workbooks have sheets.")
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:64]):
        if options.missing:
            raise InputError(Parameter("missing"), f" lists {min(options.missing)!r}, but Parquet marks its own.")
        return read_parquet(data)
    return _read_text(data, suffix, options)


def _read_text(data: bytes, suffix: str, options: ReadOptions) -> Grid:
    text, encoding = decode_text(data, options.encoding)
    is_json = ".json" in suffix.lower() and text.startswith(("[", "{"))
    if is_json or re.match(r"(?i)\s*<(!doctype|html|table|\?xml)\b", text):
        raise InputError("This is a web page, XML or JSON, which is not read.", hint="Save the table as CSV or .xlsx.")
    grid = read_arff(text) if is_arff(text) else read_delimited(text, options)
    note = Message(f"The file is not UTF-8, so it was read as {encoding}. Pass ", Parameter("encoding"), " otherwise.")
    is_fallback = options.encoding is None and not encoding.startswith(("utf", "ascii"))
    return replace(grid, encoding=encoding, notes=(*[note] * is_fallback, *grid.notes))
