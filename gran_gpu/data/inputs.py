"""Validation of the containers that users pass in, before their values are read."""

from __future__ import annotations

__lazy_modules__ = ["narwhals", "pandas", "pyarrow"]

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
from array_api_compat import is_array_api_obj

from gran_gpu.data.attribute_types import MAX_EXACT_INTEGER
from gran_gpu.data.types import Matrix, is_sparse
from gran_gpu.errors import InputError
from gran_gpu.messages import Function, MessagePart, Parameter, Row
from gran_gpu.utils.arrays import find_first_true, get_namespace
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame

    from gran_gpu.data.types import RawData


class InputData(NamedTuple):
    """Validated two-dimensional input."""

    values: Matrix | pd.DataFrame
    """A dense or sparse array of real numbers, or a pandas frame, with shape (objects, columns)."""
    names: tuple[str, ...]
    has_names: bool
    """Whether ``names`` came from the caller, and were not generated from the column indices."""


def validate_data(data: RawData, names: Sequence[str] | None = None) -> InputData:
    """Validate the shape and column names of ``data``, and convert it to an array of numbers or a pandas frame."""
    if isinstance(data, str | os.PathLike):
        raise InputError(
            f"The data is the path {str(data)!r}.", hint=("Read the file with ", Function("read_table"), " first.")
        )
    if hasattr(data, "collect") and not hasattr(data, "__len__"):
        raise InputError(f"The data is a lazy {type(data).__name__}.", hint="Call .collect() on it first.")
    headings = get_headings(data)
    values: Matrix = data if headings is not None or is_sparse(data) else convert_to_array(data, "the data")
    if isinstance(values, np.ma.MaskedArray):
        values = fill_masked(values)
    if len(values.shape) != 2:
        raise InputError(
            f"The data has shape {tuple(values.shape)}, but must have one row per object and one column per attribute.",
            hint="Reshape your data with .reshape(-1, 1) if it is a single attribute.",
        )
    row_count, column_count = values.shape
    if not row_count or not column_count:
        raise InputError(f"The data has no {'columns' if row_count else 'rows'} (shape {tuple(values.shape)}).")
    has_names = names is not None or (headings is not None and headings != list(range(column_count)))
    default_names = (f"x{index}" for index in range(column_count))
    column_names = validate_names(names if names is not None else headings or default_names, column_count)
    if headings is not None or not has_real_dtype(values):
        values = convert_to_pandas(values)
    return InputData(values, column_names, has_names)


def get_headings(data: object) -> list[object] | None:
    """Return the column labels of a frame, or None if ``data`` is not a frame."""
    # The `columns` of a pyarrow table are its arrays.
    headings = getattr(data, "column_names" if _is_arrow(data) else "columns", None)
    return None if headings is None else list(headings)


def _is_arrow(data: object) -> bool:
    return hasattr(type(data), "column_names")


def validate_names(headings: Iterable[object], column_count: int) -> tuple[str, ...]:
    """Convert ``headings`` to ``column_count`` distinct strings."""
    names = tuple(map(str, headings))
    if len(names) != column_count:
        raise InputError(Parameter("names"), f" has {len(names)} entries, but the data has {column_count} columns.")
    if len(set(names)) < column_count:
        ((repeated_name, _),) = Counter(names).most_common(1)
        raise InputError(f"The column name {repeated_name!r} is repeated.", hint="Rename one of the columns.")
    return names


def convert_to_array(values: object, subject: str) -> Array:
    """Convert an array-like to an array. Arrays of other libraries and masked arrays are returned as they are."""
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if is_array_api_obj(values):
        return cast(Array, values)
    has_masks = isinstance(values, list | tuple) and np.ma.MaskedArray in map(type, values)
    try:
        array = np.ma.array(values) if has_masks else np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {subject} differ in length.", hint="Give every object a full row.") from None
    # One text cell would turn the numbers and NaN beside it into text.
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" and not has_masks else array


def fill_masked(values: np.ma.MaskedArray) -> np.ndarray:
    """Return a plain array with NaN in the masked cells."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    is_exact = has_real_dtype(values) and (values.dtype.kind == "f" or not np.any(abs(values) >= MAX_EXACT_INTEGER))
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    return np.ma.filled(values.astype(float if is_exact else object), np.nan)


def reject_masked(values: Array, subject: MessagePart) -> None:
    """Raise `InputError` if ``values`` has masked cells, whose hidden values a conversion would expose."""
    if np.ma.is_masked(values):
        row_index = find_first_true(np.atleast_1d(np.ma.getmaskarray(values)))[0]
        raise InputError(subject, " is masked in ", Row(row_index), ".", hint="Choose its value with .filled().")


def has_real_dtype(values: Matrix) -> bool:
    """Whether an array holds booleans, integers or real floats."""
    if isinstance(values.dtype, np.dtype):
        return values.dtype.kind in "biuf"
    return get_namespace(values).isdtype(values.dtype, ("bool", "integral", "real floating"))


def convert_to_pandas(data: object) -> pd.DataFrame:
    """Convert a NumPy array or a frame of any library to pandas, keeping category order and long integers."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data).infer_objects()
    if is_sparse(data) or is_array_api_obj(data):
        raise InputError(f"Complex data not supported: the {type(data).__name__} must hold real numbers.")
    try:
        frame = narwhals.from_native(
            cast("IntoDataFrame", pa.table(data) if _is_arrow(data) else data), eager_only=True
        )
    except TypeError:
        raise InputError(
            f"Expected a data frame, but got {type(data).__name__}.", hint="Collect a lazy frame first."
        ) from None
    converted = frame.to_pandas()
    for name, dtype in frame.schema.items():
        if dtype == narwhals.Enum:
            converted[name] = converted[name].cat.as_ordered()
        elif dtype.is_integer() and frame[name].null_count() and converted[name].abs().max() >= MAX_EXACT_INTEGER:
            converted[name] = pd.Series(frame[name].to_list(), dtype=object)  # pandas rounded them to floats
    return converted
