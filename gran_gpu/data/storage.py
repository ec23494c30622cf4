"""The stored values of a table: dense floats, a narrow dtype, or a sparse array."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from gran_gpu.data.types import Matrix, is_sparse
from gran_gpu.engine.devices import check_memory
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array

type Indices = Sequence[int] | Array | slice


@dataclass(frozen=True, eq=False)
class AttributeMatrix:
    """The values of every attribute, which are converted to dense floats one chunk at a time."""

    values: Matrix
    """Shape (attributes, objects), in any real dtype. NaN is missing."""

    @cached_property
    def template(self) -> Array:
        """An empty array with the library, device and float dtype of the chunks."""
        if is_sparse(self.values):
            return np.empty((0, 0), np.float32 if self.values.dtype == np.float32 else np.float64)
        xp = get_namespace(self.values)
        dtype = xp.float32 if self.values.dtype == xp.float32 else xp.float64
        return xp.empty((0, 0), dtype=dtype, device=self.values.device)

    @cached_property
    def dense_values(self) -> Array:
        """All the values as dense floats. Sparse or narrow values are converted on the first access."""
        if is_sparse(self.values) or self.values.dtype != self.template.dtype:
            return self._convert_to_floats(self.values)
        return self.values

    def get_columns(self, attribute_indices: Indices, row_indices: Indices | None = None) -> Array:
        """Return a new dense float array with shape (attributes, rows)."""
        return self._convert_to_floats(self.select(attribute_indices, row_indices))

    def view_columns(self, attribute_indices: np.ndarray) -> Array:
        """Like `get_columns`, but consecutive attributes may be a view, which the caller must not modify."""
        if not len(attribute_indices) or np.any(np.diff(attribute_indices) != 1):
            return self.get_columns(attribute_indices)
        return self._convert_to_floats(self.values[int(attribute_indices[0]) : int(attribute_indices[-1]) + 1, :])

    def _convert_to_floats(self, chunk: Matrix) -> Array:
        xp = get_namespace(self.template)
        if is_sparse(chunk) or chunk.dtype != self.template.dtype:
            _check_dense_size(chunk.shape, xp.finfo(self.template.dtype).bits // 8, self.template)
        if is_sparse(chunk):
            return chunk.astype(self.template.dtype).toarray()
        return xp.astype(chunk, self.template.dtype, copy=False)

    def select(self, attribute_indices: Indices, row_indices: Indices | None = None) -> Matrix:
        """Copy some attributes and rows, in the stored format."""
        attributes = self._convert_indices(attribute_indices, 0)
        if row_indices is None:
            return take_indices(self.values, attributes, 0)
        rows = self._convert_indices(row_indices, 1)
        if isinstance(self.values, np.ndarray) and 4 * len(rows) < self.values.shape[1]:
            return self.values[np.ix_(attributes, rows)]  # copying whole attributes first would cost more
        return take_indices(take_indices(self.values, attributes, 0), rows, 1)

    def _convert_indices(self, indices: Indices, axis: int) -> Array:
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(self.values.shape[axis]))
        return convert_like(indices, self.template, get_namespace(self.template).int64)


def take_indices(matrix: Matrix, indices: Sequence[int] | Array, axis: int) -> Matrix:
    """Copy the rows (``axis=0``) or columns (``axis=1``) of a dense or CSR matrix."""
    if is_sparse(matrix):
        return matrix[:, to_host(indices)] if axis else matrix[to_host(indices)]
    xp = get_namespace(matrix)
    return xp.take(matrix, convert_like(indices, matrix, xp.int64), axis=axis)


def overwrite_attributes(values: Matrix, replacements: Iterable[tuple[int, Array]]) -> Matrix:
    """Replace rows of ``values`` by dense ones. Dense ``values`` are modified in place unless they must be widened."""
    if is_sparse(values):
        rows = {index: csr_array(_narrow_dtype(to_host(row), values.dtype)[None, :]) for index, row in replacements}
        order = np.arange(values.shape[0])
        order[list(rows)] = values.shape[0] + np.arange(len(rows))
        return vstack([values, *rows.values()], format="csr")[order] if rows else values
    xp = get_namespace(values)
    for index, replacement in replacements:
        row = _narrow_dtype(convert_like(replacement, values), values.dtype)
        if row.dtype != values.dtype:
            _check_dense_size(values.shape, 4 if row.dtype == xp.int32 else 8, values)
            values = xp.astype(values, row.dtype)
        values[index, :] = row
    return values


def _narrow_dtype(row: Array, dtype: object) -> Array:
    """Convert ``row`` to ``dtype`` if that is exact, and otherwise to a wider dtype that also holds ``dtype``."""
    xp = get_namespace(row)
    row = xp.astype(row, xp.float64, copy=False)
    if dtype == xp.float64:
        return row
    for candidate in (dtype, xp.int32) if dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16) else (dtype,):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = xp.astype(row, candidate)
        restored = xp.astype(converted, xp.float64)
        if xp.all((restored == row) | (xp.isnan(restored) & xp.isnan(row))):
            return converted
    return row


def _check_dense_size(shape: tuple[int, ...], cell_bytes: int, template: Array) -> None:
    subject = f"A dense copy of {shape[1]:,} objects × {shape[0]:,} attributes"
    check_memory(shape[0] * shape[1] * cell_bytes, subject, "Use fewer attributes or rows.", template)
