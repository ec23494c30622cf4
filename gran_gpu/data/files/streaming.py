"""Reading a large, regular delimited file in parallel blocks, without keeping the text of its numeric columns."""

from __future__ import annotations

__lazy_modules__ = ["pyarrow", "pyarrow.compute", "pyarrow.csv"]

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BufferedIOBase
from itertools import batched, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from gran_gpu.data.files.columns import infer_decimal_marks, narrow_numbers, parse_plain_columns
from gran_gpu.data.files.delimited import build_cell_pattern, unescape_formulas
from gran_gpu.data.files.grid import Grid, build_grid
from gran_gpu.data.files.layout import SUMMARY_LABEL
from gran_gpu.data.files.source import ReadOptions, check_cell_count
from gran_gpu.data.files.syntax import match_cells
from gran_gpu.engine.threads import map_parallel
from gran_gpu.progress import track_progress

HEAD_LINES, _MAX_COLUMNS = 1000, 1000
_BLOCK_BYTES, _BATCH_BLOCKS = 2 << 20, 8


def read_body(stream: BufferedIOBase, size_bytes: int, head: Grid, options: ReadOptions) -> Grid | None:
    """Read all rows in the layout of ``head``, the table in the first lines. Return None if any row departs from it."""
    width = len(head.headings)
    if head.line_numbers[-1] != HEAD_LINES or head.column_offsets[0] or head.separator == " " or width > _MAX_COLUMNS:
        return None
    head = replace(head, decimal_marks=infer_decimal_marks(head, options))
    head = replace(head, parsed=parse_plain_columns(head, np.arange(width), head.decimal_marks, options))
    if not head.parsed:
        return None
    buffers, row_count = dict.fromkeys(head.parsed, np.empty(0)), 0
    chunks = {index: list[pa.Array]() for index in range(width) if index not in buffers}
    for table in _parse_blocks(stream, size_bytes, head, options):
        if table is None:
            return None
        start, row_count = row_count, row_count + len(table)
        check_cell_count(row_count * width)
        for index, buffer in buffers.items():
            if row_count > len(buffer):  # Extrapolate the row count. Pages that stay unused cost no memory.
                buffers[index] = np.empty(len(table) * (2 + int(1.1 * size_bytes / _BLOCK_BYTES)) + row_count)
                buffers[index][:start] = buffer[:start]
            buffers[index][start:row_count] = table.column(index).to_numpy()
        for index, arrays in chunks.items():
            arrays += table.column(index).chunks
    numbers = narrow_numbers(((index, buffers.pop(index)[:row_count]) for index in head.parsed), options)
    texts = {index: pa.chunked_array(arrays) for index, arrays in chunks.items()}
    if len(numbers) < len(head.parsed) or _has_non_data_rows(list(numbers.values()), list(texts.values())):
        return None
    body = build_grid(head.headings, texts, head.line_numbers[0] + np.arange(row_count))
    indices = {name: getattr(body, name) for name in ("row_offsets", "column_offsets", "line_numbers")}
    return replace(head, cells=unescape_formulas(body.cells), parsed=numbers, **indices)


def _parse_blocks(
    stream: BufferedIOBase, size_bytes: int, head: Grid, options: ReadOptions
) -> Iterator[pa.Table | None]:
    """Yield the table in each block of lines, or None for a block that `split_text` might read differently."""
    types = {str(index): pa.float64() if index in head.parsed else pa.string() for index in range(len(head.headings))}
    decimal = "," if head.decimal_marks == {","} else "."
    arrow_options = (
        arrow_csv.ReadOptions(use_threads=False, column_names=list(types), encoding=head.encoding),
        arrow_csv.ParseOptions(delimiter=head.separator, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=types, null_values=list(options.markers), decimal_point=decimal),
    )
    valid_pattern = rf"({build_cell_pattern(head.separator, padding='')}({re.escape(head.separator)}|\r?\n))*"

    def parse_block(block: bytes) -> pa.Table | None:
        has_quotes = b'"' in block
        if not has_quotes or match_cells(pa.array([block]), valid_pattern).all():
            with suppress(ValueError):
                table = arrow_csv.read_csv(pa.BufferReader(block), *arrow_options)
                return None if has_quotes and block.count(b"\n") != len(table) else table
        return None

    def read_block() -> bytes:
        block = stream.read(_BLOCK_BYTES) + stream.readline()
        advance(len(block))
        return block.rstrip(b"\r\n") + b"\n" if block and stream.tell() == size_bytes else block

    stream.seek(0)
    with track_progress("Reading", size_bytes) as advance:
        advance(sum(map(len, islice(stream, head.line_numbers[0] - 1))))
        for blocks in batched(iter(read_block, b""), _BATCH_BLOCKS):
            yield from map_parallel(parse_block, blocks, label="Parsing")


def _has_non_data_rows(numbers: list[np.ndarray], texts: list[pa.ChunkedArray]) -> bool:
    """Return whether a row is blank, or the last row may be a footnote or a summary."""
    empty_rows = np.flatnonzero(np.isnan(numbers[0]))
    for column in numbers:
        empty_rows = empty_rows[np.isnan(column[empty_rows])]
    if len(empty_rows):
        is_blank = np.all([match_cells(cells.take(empty_rows), r"\s*") for cells in texts], axis=0)
        if is_blank.any() or empty_rows[-1] == len(numbers[0]) - 1:
            return True
    labeled = [cells for cells in texts if SUMMARY_LABEL.fullmatch(cells[-1].as_py().strip())]
    return any(pc.index(cells, cells[-1]).as_py() == len(cells) - 1 for cells in labeled)
