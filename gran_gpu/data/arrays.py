"""Encoding of dense and sparse arrays of numbers."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.data.attribute_types import (
    BOOLEANS,
    MAX_EXACT_INTEGER,
    PLAIN_NUMBERS,
    AttributeType,
    CategoryType,
    NumberType,
)
from gran_gpu.data.factorization import factorize_values, mark_missing
from gran_gpu.data.storage import overwrite_attributes
from gran_gpu.data.types import Matrix, is_sparse
from gran_gpu.engine.devices import CACHE_TILE_CELLS
from gran_gpu.errors import InputError
from gran_gpu.messages import Row
from gran_gpu.utils.arrays import find_first_true, get_namespace, make_contiguous, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_MIN_TRANSPOSED_ROWS = 64


class EncodedColumns(NamedTuple):
    """The columns of an input as numbers."""

    values: Matrix
    """A new array with shape (columns, objects). NaN is missing."""
    types: list[AttributeType]
    identifier_indices: Sequence[int] = ()
    """The columns that were inferred to be identifiers."""


def encode_array(data: Matrix, names: Sequence[str], nominal_indices: Collection[int]) -> EncodedColumns:
    """Encode an (objects, columns) array. Sparse arrays stay sparse, and dtypes of up to 32 bits are not widened."""
    xp = np if is_sparse(data) else get_namespace(data)
    data = data.tocsc() if is_sparse(data) else data
    max_integer = _find_max_wide_integer(data)
    values = _transpose(data, max_integer)
    if data.dtype == xp.bool:
        return EncodedColumns(values, [BOOLEANS] * len(names))
    reject_infinity(values, names)
    types: list[AttributeType] = [PLAIN_NUMBERS] * len(names)

    long_indices = set(_find_long_integer_columns(data) if (max_integer or 0) >= MAX_EXACT_INTEGER else ())

    def get_column(index: int) -> Array:
        if is_sparse(data):
            return data[:, [index]].toarray()[:, 0]
        # A row of `values` is contiguous, and so faster to read than a column of `data`.
        return data[:, index] if index in long_indices else xp.astype(values[index, :], data.dtype, copy=False)

    def encode_special_columns() -> Iterator[tuple[int, Array]]:
        for index in sorted(long_indices.difference(nominal_indices)):
            column = get_column(index)
            types[index] = number_type = NumberType.from_range(int(xp.min(column)), int(xp.max(column)))
            yield index, column - number_type.offset
        shared_types: dict[CategoryType, CategoryType] = {}
        for index in nominal_indices:
            codes, labels = factorize_values(get_column(index))
            category_type = CategoryType(tuple(to_host(labels).tolist()))
            types[index] = shared_types.setdefault(category_type, category_type)
            yield index, mark_missing(codes)

    return EncodedColumns(overwrite_attributes(values, encode_special_columns()), types)


def reject_infinity(values: Matrix, names: Sequence[str]) -> None:
    """Raise `InputError` if a (columns, objects) array has an infinite value."""
    cells = values.data if is_sparse(values) else values
    xp = get_namespace(cells)
    if not xp.isdtype(cells.dtype, "real floating") or not xp.any(is_infinite := xp.isinf(cells)):
        return
    position = find_first_true(is_infinite)
    column_index, row_index = (int(axis[position]) for axis in values.tocoo().coords) if is_sparse(values) else position
    raise InputError(
        f"Attribute {names[column_index]!r} is infinite in ",
        Row(row_index),
        ".",
        hint="Replace it with a number or a missing value.",
    )


def _find_max_wide_integer(data: Matrix) -> int | None:
    """Return the largest magnitude among 64-bit integers, and None for any other dtype."""
    cells = data.data if is_sparse(data) else data
    xp = get_namespace(cells)
    if cells.dtype not in (xp.int64, xp.uint64) or not cells.shape[0]:
        return None
    return max(-int(xp.min(cells)), int(xp.max(cells)))


def _transpose(data: Matrix, max_integer: int | None) -> Matrix:
    """Copy ``data`` to shape (columns, objects). A dtype of more than 32 bits becomes int8 if it can, or float64."""
    xp = np if is_sparse(data) else get_namespace(data)
    narrow_dtypes = xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16, xp.int32, xp.uint32, xp.float32
    dtype = data.dtype if data.dtype in (*narrow_dtypes, getattr(xp, "float16", xp.float32)) else xp.float64
    if is_sparse(data):  # repeated cells add up, so max_integer does not bound the values
        values = csr_array(data.T, dtype=dtype, copy=True)
        values.sum_duplicates()
        return values
    if max_integer is not None and max_integer <= np.iinfo(np.int8).max:
        dtype = xp.int8
    if not isinstance(data, np.ndarray):
        return make_contiguous(xp.astype(data.T, dtype, copy=True))
    values = np.empty(data.shape[::-1], dtype)
    # Chunks that stay in the CPU cache transpose several times faster.
    for chunk in split_range(0, len(data), max(_MIN_TRANSPOSED_ROWS, CACHE_TILE_CELLS // 2 // data.shape[1])):
        values[:, chunk] = data[chunk].T
    return values


def _find_long_integer_columns(data: Matrix) -> list[int]:
    """Return the columns with integers that float64 would round."""
    magnitudes = abs(data.astype(float)).max(axis=0).toarray() if is_sparse(data) else _get_max_magnitudes(data)
    return np.flatnonzero(magnitudes >= MAX_EXACT_INTEGER).tolist()


def _get_max_magnitudes(data: Array) -> np.ndarray:
    xp = get_namespace(data)
    return np.maximum(-to_host(xp.min(data, axis=0)).astype(float), to_host(xp.max(data, axis=0)).astype(float))
