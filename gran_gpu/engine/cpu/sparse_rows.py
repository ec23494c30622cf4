"""The distance tile of a sparse table of numbers.

The total of two rows is the sum of their own totals, plus a correction for each column in which both are non-zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba.extending import register_jitable

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.panels import pad_to_panels
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.products import MIN_DISTANCE_RATIOS
from gran_gpu.engine.types import FeatureMatrix, KernelSignature, SparseNumbers

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

_MIN_DISTANCE_RATIO = MIN_DISTANCE_RATIOS["float64"]


class Cells(NamedTuple):
    """A compressed sparse array. Line ``i`` has the cells from ``offsets[i]`` to ``offsets[i + 1]``, in order."""

    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def from_array(cls, array: csr_array | csc_array) -> Cells:
        return cls(array.indptr.astype(np.int64), array.indices.astype(np.uint32), array.data)


class SparseRows(NamedTuple):
    """The sparse table, with one row for each padded object."""

    by_object: Cells
    by_column: Cells
    totals: np.ndarray
    """The running total between each object and a row of zeros."""


_NO_CELLS = Cells(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0))
_rows_by_features: WeakKeyDictionary[FeatureMatrix, SparseRows] = WeakKeyDictionary()


def get_sparse_rows(features: FeatureMatrix) -> SparseRows:
    """Return the sparse table of ``features``, which is cached for as long as it exists, or else empty arrays."""
    if not features.sparse_tables:
        return SparseRows(_NO_CELLS, _NO_CELLS, _NO_CELLS.values)
    if features not in _rows_by_features:
        ((column, table),) = features.sparse_tables.items()
        assert isinstance(table, SparseNumbers)
        # The padding objects repeat row 0.
        rows = table.rows[pad_to_panels(features.values[column], features.values.dtype).astype(np.intp)]
        totals = SparseNumbers(rows).compute_totals(features.metric)
        _rows_by_features[features] = SparseRows(Cells.from_array(rows), Cells.from_array(rows.tocsc()), totals)
    return _rows_by_features[features]


@inlined
def _find_first_cell(cells: Cells, line: int, index: int) -> int:
    """Return the first cell of a line whose index is at least ``index``, by a binary search without branches."""
    start, length = cells.offsets[line], cells.offsets[line + 1] - cells.offsets[line]
    while length:
        half = length >> 1
        start += (length - half) * (cells.indices[np.uint64(start + half)] < index)
        length = half
    return start


def build_sparse_distances(signature: KernelSignature) -> Callable[..., None]:
    """Build the function that adds the sparse table's totals to a strip."""
    width, is_squared = get_block_width(signature.dtype), signature.metric != "manhattan"

    @inlined
    def compute_correction(left: float, right: float) -> float:
        """Symmetric, and exactly 0 if a value is, so that a distance is the same from both of its ends."""
        return -2 * (left * right) if is_squared else abs(left - right) - (abs(left) + abs(right))

    @inlined
    def merge_rows(queries: Cells, query: int, references: Cells, reference: int) -> float:
        """Compute a total from the differences, where the corrections would cancel."""
        left, left_stop = queries.offsets[query], queries.offsets[query + 1]
        right, right_stop, total = references.offsets[reference], references.offsets[reference + 1], 0.0
        while left < left_stop or right < right_stop:
            left_column = queries.indices[left] if left < left_stop else np.inf
            right_column = references.indices[right] if right < right_stop else np.inf
            difference = queries.values[left] if left_column <= right_column else 0.0
            difference -= references.values[right] if right_column <= left_column else 0.0
            total += difference * difference if is_squared else abs(difference)
            left, right = left + (left_column <= right_column), right + (right_column <= left_column)
        return total

    # Not inlined, so that only the kernels of sparse tables take the time to compile it.
    @register_jitable(_nrt=False, error_model="numpy")
    def add_sparse_totals(
        source: np.ndarray, target: np.ndarray, queries: SparseRows, references: SparseRows, first_query: int,
        panel_indices: np.ndarray, corrections: np.ndarray,
    ) -> None:  # fmt: skip
        """``corrections`` is a buffer with one element for each reference of a strip."""
        rows, columns = queries.by_object, references.by_column
        start, stop = panel_indices[0] * width, (panel_indices[-1] + 1) * width
        for row in range(ROWS):
            query = first_query + row
            corrections[:] = 0
            for query_cell in range(rows.offsets[query], rows.offsets[query + 1]):
                column, value = rows.indices[query_cell], rows.values[query_cell]
                for cell in range(
                    np.uint64(_find_first_cell(columns, column, start)), np.uint64(columns.offsets[column + 1])
                ):
                    if columns.indices[cell] >= stop:
                        break
                    corrections[np.uint64(columns.indices[cell] - start)] += compute_correction(
                        value, columns.values[cell]
                    )
            query_total = queries.totals[query]
            for block in range(len(panel_indices)):
                first_reference = panel_indices[block] * width
                for lane in range(width):
                    reference = first_reference + lane
                    own_totals = query_total + references.totals[np.uint64(reference)]
                    total = own_totals + corrections[np.uint64(reference - start)]
                    if total < _MIN_DISTANCE_RATIO * own_totals:
                        total = merge_rows(rows, query, references.by_object, reference)
                    target[block, row, lane] = source[block, row, lane] + total

    return add_sparse_totals
