"""Parquet files."""

from __future__ import annotations

__lazy_modules__ = ["pandas", "pyarrow", "pyarrow.parquet"]

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gran_gpu.data.files.grid import Grid, build_grid
from gran_gpu.data.files.source import MAX_BYTES, check_byte_count, check_cell_count
from gran_gpu.data.files.syntax import COLLECTION, ISO_DATE, match_cells
from gran_gpu.errors import InputError

_BATCH_BYTES = 8 << 20


def read_parquet(data: bytes) -> Grid:
    """Read the columns with their stored types. Only text that spells ISO dates or collections is left to parse."""
    try:
        # In nanoseconds, the default, INT96 timestamps after 2262 overflow silently.
        file = pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
        _check_size(file, len(data))
        table = file.read()
        if 0 in table.shape:
            raise InputError("The file has no rows of data.")
        # pandas stores its index last, where the target is expected.
        names, index_names = table.column_names, (table.schema.pandas_metadata or {}).get("index_columns", [])
        table = table.select(sorted(range(len(names)), key=lambda index: names[index] not in index_names))
        texts = {index: column for index, column in enumerate(table.columns) if _needs_parsing(column)}
        parsed = {index: _convert_column(column) for index, column in enumerate(table.columns) if index not in texts}
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"The Parquet file is truncated, corrupt or has an unsupported value ({error}).") from None
    grid = build_grid(table.column_names, texts, np.arange(1, len(table) + 1))
    return replace(grid, row_noun="row", format_name="Parquet", parsed=parsed, stored_cells=table)


def _check_size(file: pq.ParquetFile, size_bytes: int) -> None:
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    check_cell_count(file.metadata.num_rows * len(file.schema), len(file.schema))
    check_byte_count(sum(group.total_byte_size for group in groups), size_bytes)
    value_count = decoded_bytes = 0
    for index in range(len(file.schema) if groups else 0):
        chunks = [group.column(index) for group in groups]
        check_cell_count(value_count := value_count + sum(chunk.num_values for chunk in chunks))
        # The metadata counts a repeated string once, so measure the decoded size in batches that are discarded.
        max_length = max(chunk.total_uncompressed_size for chunk in chunks)
        if "BYTE_ARRAY" in chunks[0].physical_type and max_length * value_count > MAX_BYTES // len(file.schema):
            for batch in file.iter_batches(max(16, _BATCH_BYTES // max_length), columns=[chunks[0].path_in_schema]):
                check_byte_count(decoded_bytes := decoded_bytes + batch.get_total_buffer_size())


def _needs_parsing(column: pa.ChunkedArray) -> bool:
    is_text = column.type in (pa.string(), pa.large_string())
    return is_text and any(match_cells(column.drop_null()[:5].combine_chunks(), f"{ISO_DATE}|{COLLECTION}"))


def _convert_column(column: pa.ChunkedArray) -> pd.Series:
    series = column.to_pandas(maps_as_pydicts="lossy")
    if pa.types.is_integer(column.type) and column.null_count and series.abs().max() >= 2.0**53:
        return column.to_pandas(integer_object_nulls=True)  # float64 would merge these integers.
    return series
