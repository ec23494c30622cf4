"""Encoding of pandas frames, in which each column's dtype decides its kind."""

from __future__ import annotations

__lazy_modules__ = ["pandas", "pandas.api.types"]

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gran_gpu.data.arrays import EncodedColumns, reject_infinity
from gran_gpu.data.attribute_types import (
    MAX_EXACT_INTEGER,
    PLAIN_NUMBERS,
    AttributeType,
    CategoryType,
    DistributionType,
    NumberType,
    TimeType,
    TimeUnit,
)
from gran_gpu.data.distributions import COLLECTIONS, encode_cells
from gran_gpu.data.factorization import factorize_values, mark_missing
from gran_gpu.data.inference import (
    MIN_IDENTIFIER_ROWS,
    is_numeric_identifier,
    is_text_identifier,
    reject_invalid_numbers,
)
from gran_gpu.data.storage import overwrite_attributes
from gran_gpu.engine.threads import map_parallel
from gran_gpu.errors import InputError

# The keys are results of `infer_dtype`.
_TIME_UNITS: dict[str, TimeUnit] = {
    "datetime64": "datetime",
    "datetime": "datetime",
    "period": "datetime",
    "date": "date",
    "timedelta64": "duration",
    "timedelta": "duration",
    "time": "time",
}
_MAX_FLOAT32_CODE = 1 << 24
_NUMBER = re.compile(r" *-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)? *")


class _EncodedColumn(NamedTuple):
    values: np.ndarray
    attribute_type: AttributeType
    is_identifier: bool = False


def encode_frame(
    frame: pd.DataFrame,
    names: Sequence[str],
    nominal_indices: Collection[int],
    expected_types: Mapping[int, AttributeType],
) -> EncodedColumns:
    """Encode every column of ``frame``. Columns in ``expected_types`` are never inferred to be identifiers."""
    dtypes = frame.dtypes.tolist()
    dtype_kinds = [dtype.kind if isinstance(dtype, np.dtype) else "extension" for dtype in dtypes]
    plain_indices = [
        index for index, kind in enumerate(dtype_kinds) if kind in ("i", "u", "f") and index not in nominal_indices
    ]
    values = _encode_plain_columns(frame, plain_indices, {dtypes[index] for index in plain_indices})
    types: list[AttributeType] = [PLAIN_NUMBERS] * len(names)
    identifier_indices = []
    long_indices = {index for index in plain_indices if dtype_kinds[index] != "f"}
    if long_indices:
        is_long = (values.max(axis=1) >= MAX_EXACT_INTEGER) | (values.min(axis=1) <= -MAX_EXACT_INTEGER)
        long_indices.intersection_update(np.flatnonzero(is_long).tolist())
    # Creating a Series costs more than encoding a short column of text.
    object_indices = [index for index, kind in enumerate(dtype_kinds) if kind == "O"]
    object_columns = dict(zip(object_indices, frame.iloc[:, object_indices].to_numpy(object).T, strict=True))
    for index in sorted(set(range(len(names))).difference(plain_indices) | long_indices):
        is_nominal = index in nominal_indices
        if index in object_columns and infer_dtype(object_columns[index], skipna=True) == "string":
            column = _encode_categories(object_columns[index], names[index], "string", is_nominal)
        else:
            column = _encode_column(frame.iloc[:, index], names[index], is_nominal, expected_types.get(index))
        is_inferred_identifier = column.is_identifier and index not in expected_types
        if dtypes[index] != "category" and (is_inferred_identifier or expected_types.get(index) == PLAIN_NUMBERS):
            column = _convert_numeric_labels(column)
        if column.attribute_type.kind == "numeric":
            values = values.astype(np.float64, copy=False)
        values[index], types[index] = column.values, column.attribute_type
        if column.is_identifier and index not in expected_types:
            identifier_indices.append(index)
    reject_infinity(values, names)
    for index in _find_numeric_identifiers(values, types, names):
        if index not in expected_types:
            column = _encode_categories(frame.iloc[:, index], names[index], "integer", is_nominal=True)
            values, types[index] = overwrite_attributes(values, [(index, column.values)]), column.attribute_type
            identifier_indices.append(index)
    return EncodedColumns(values, types, sorted(identifier_indices))


def _encode_plain_columns(frame: pd.DataFrame, plain_indices: list[int], dtypes: set[np.dtype]) -> np.ndarray:
    """Allocate the (columns, objects) result and copy the NumPy-typed numbers into it, as one block for speed."""
    dtype: np.dtype = np.dtype(np.float64)
    is_all_plain = len(plain_indices) == frame.shape[1]
    if dtypes == {np.dtype(np.float32)} and len(frame) < _MAX_FLOAT32_CODE:
        dtype = np.dtype(np.float32)
    elif is_all_plain and (common_dtype := np.result_type(*dtypes)).kind in "iu" and common_dtype.itemsize <= 4:
        dtype = common_dtype
    values = np.empty(frame.shape[::-1], dtype)
    if len(frame) > 100_000:  # to_numpy would make a temporary copy of all columns.
        pairs = [(values[index], frame.iloc[:, index].to_numpy()) for index in plain_indices]
        list(map_parallel(lambda pair: np.copyto(*pair, casting="unsafe"), pairs, label="Copying columns"))
    elif is_all_plain and len(dtypes) == 1:
        values[:] = frame.to_numpy().T
    else:
        values[plain_indices] = frame.iloc[:, plain_indices].to_numpy(dtype).T
    return values


def _find_numeric_identifiers(values: np.ndarray, types: Sequence[AttributeType], names: Sequence[str]) -> list[int]:
    if values.shape[1] < MIN_IDENTIFIER_ROWS:
        return []
    first_rows = np.sort(values[:, :MIN_IDENTIFIER_ROWS], axis=1)
    is_candidate = np.all(np.floor(first_rows) == first_rows, axis=1)
    is_candidate &= np.all(first_rows[:, 1:] != first_rows[:, :-1], axis=1)
    return [
        index
        for index in np.flatnonzero(is_candidate).tolist()
        if isinstance(number_type := types[index], NumberType)
        and is_numeric_identifier(values[index], number_type.offset, names[index])
    ]


def _encode_column(column: pd.Series, name: str, is_nominal: bool, expected: AttributeType | None) -> _EncodedColumn:
    content = infer_dtype(column, skipna=True)
    expected_distribution = expected if isinstance(expected, DistributionType) else None
    if expected_distribution or (
        content in ("mixed", "mixed-integer", "unknown-array") and any(isinstance(cell, COLLECTIONS) for cell in column)
    ):
        return _EncodedColumn(*encode_cells(column.tolist(), column.isna().to_numpy(), name, expected_distribution))
    if content == "complex":
        raise InputError(f"Complex data not supported: column {name!r} must hold real numbers.")
    if not is_nominal:
        if content in ("integer", "floating", "mixed-integer-float", "decimal"):
            return _encode_numbers(column, content)
        if content in _TIME_UNITS and column.notna().any():
            return _encode_times(column, content, expected)
        if content in _TIME_UNITS:
            return _EncodedColumn(np.full(len(column), np.nan), PLAIN_NUMBERS)
        if content == "categorical" and column.cat.ordered:
            levels = CategoryType(tuple(column.cat.categories.tolist()), is_ordered=True)
            return _EncodedColumn(mark_missing(column.cat.codes.to_numpy()), levels)
    return _encode_categories(column, name, content, is_nominal)


def _encode_categories(column: pd.Series | np.ndarray, name: str, content: str, is_nominal: bool) -> _EncodedColumn:
    codes, labels = factorize_values(column)
    is_inferred = not is_nominal and content != "boolean"
    if is_inferred and content != "categorical":
        reject_invalid_numbers(codes, labels, name)
    # NumPy's `tolist` would turn nanosecond dates into integers.
    category_type = CategoryType(tuple((pd.Index(labels) if labels.dtype.kind in "mM" else labels).tolist()))
    return _EncodedColumn(mark_missing(codes), category_type, is_inferred and is_text_identifier(codes, len(labels)))


def _convert_numeric_labels(column: _EncodedColumn) -> _EncodedColumn:
    """Read text labels as numbers, if each spells a different one. A code such as 007 or 12E4 keeps all as text."""
    labels = column.attribute_type.labels if isinstance(column.attribute_type, CategoryType) else ()
    if not labels or not all(isinstance(label, str) and _NUMBER.fullmatch(label) for label in labels):
        return column
    numbers = np.array([*labels, np.nan], dtype=np.float64)
    if len(np.unique(numbers)) < len(numbers):
        return column
    return _EncodedColumn(numbers[np.nan_to_num(column.values, nan=-1).astype(np.intp)], PLAIN_NUMBERS)


def _encode_numbers(column: pd.Series, content: str) -> _EncodedColumn:
    values = column.to_numpy(np.float64, na_value=np.nan)
    is_present = ~np.isnan(values)
    has_long_values = content != "floating" and np.any(np.abs(values) >= MAX_EXACT_INTEGER)
    if not has_long_values or np.isinf(values).any() or np.any(values[is_present] % 1):
        return _EncodedColumn(values, PLAIN_NUMBERS)
    exact_values = column[is_present].to_numpy(object)
    number_type = NumberType.from_range(int(exact_values.min()), int(exact_values.max()))
    differences = np.full(len(values), np.nan)
    differences[is_present] = exact_values - number_type.offset
    return _EncodedColumn(differences, number_type)


def _encode_times(column: pd.Series, content: str, expected: AttributeType | None) -> _EncodedColumn:
    unit, timezone = _TIME_UNITS[content], None
    if content == "period":
        column = column.astype(object).map(lambda period: period.start_time, na_action="ignore")
    if unit in ("duration", "time"):
        times = pd.to_timedelta(column.map(str, na_action="ignore") if unit == "time" else column)
    else:
        times = pd.to_datetime(column, utc=True)
        timezone = getattr(column.dropna().iloc[0], "tzinfo", None)
    time_type = TimeType(unit, times.min(), timezone)
    if isinstance(expected, TimeType) and expected.description == time_type.description:
        time_type = expected  # the same origin gives equal dates the same bits
    seconds = (times - time_type.origin) / pd.Timedelta(seconds=1)
    return _EncodedColumn(seconds.to_numpy(np.float64, na_value=np.nan), time_type)
