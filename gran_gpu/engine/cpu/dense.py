"""Fused passes over a square matrix of similarities. Each reads or writes it once.

Non-negative floats have the same order as their bits, and LLVM vectorizes the extremes of integers but not of floats.
So these kernels compare integer views.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import Context
from numba.extending import intrinsic

from gran_gpu.engine.cpu.compiler import compiled
from gran_gpu.engine.cpu.simd.blocks import Definition
from gran_gpu.engine.cpu.simd.emitter import Block, Emitter, make_lowering
from gran_gpu.engine.threads import map_parallel, run_parallel
from gran_gpu.engine.types import LeafOrder, MatrixCheck, SpanningTree
from gran_gpu.progress import track_progress
from gran_gpu.utils.arrays import invert_permutation
from gran_gpu.utils.chunking import split_range

_TILE_SIDE = 256
_SEGMENT_LENGTH = 128
_PREFETCH_BYTES = 3072
_CACHE_LINE_BYTES = 64
_CELLS_PER_WORK_ITEM = 1 << 21
_CELLS_PER_PROGRESS_STEP = 1 << 26

_compiled_without_allocation = partial(compiled, allocates=False)


@intrinsic
def _prefetch(context: Context, address: types.Integer) -> Definition:
    """Start loading the cache line at ``address``. It is only a hint, so any address is safe."""

    def emit(emitter: Emitter) -> None:
        builder, pointer_type, flag = emitter.builder, ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, flag, flag, flag])
        is_write, locality, is_data = flag(0), flag(3), flag(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        builder.call(function, [builder.inttoptr(emitter.arguments[0], pointer_type), is_write, locality, is_data])

    return types.void(address), make_lowering(Block(types.float64), emit)


def _view_bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"i{array.itemsize}")


def _make_rows_contiguous(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix with contiguous rows, or its transpose, which is equivalent here."""
    return matrix.T if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)


def check_matrix(matrix: np.ndarray) -> MatrixCheck:
    """Check the range and the symmetry of a square matrix."""
    matrix = _make_rows_contiguous(matrix)

    def check_band(rows: slice) -> tuple[bool, float]:
        # Without the padding, the cells of a column would compete for the same few cache sets.
        return _check_band(matrix, rows.start, rows.stop, np.empty((_TILE_SIDE, _TILE_SIDE + 8), matrix.dtype))

    in_range, asymmetries = zip(*map_parallel(check_band, split_range(0, len(matrix), _TILE_SIDE)), strict=True)
    return MatrixCheck(all(in_range), float(max(asymmetries)))


@_compiled_without_allocation
def _check_band(matrix: np.ndarray, start: int, stop: int, lower_tile: np.ndarray) -> tuple[bool, float]:
    """Compare some rows, from the diagonal on, with the same columns. ``lower_tile`` is room for a copy of those."""
    in_range, asymmetry = True, 0.0
    for tile_start in range(start, len(matrix), _TILE_SIDE):
        tile_stop = min(tile_start + _TILE_SIDE, len(matrix))
        for row in range(tile_start, tile_stop):
            source, target = matrix[row, start:stop], lower_tile[row - tile_start]
            for index in range(len(source)):
                target[index] = source[index]
        for row in range(start, stop):
            upper, lower = matrix[row, tile_start:tile_stop], lower_tile[:, row - start]
            is_valid = True
            for index in range(len(upper)):
                is_valid &= (upper[index] == lower[index]) & (upper[index] >= 0) & (upper[index] <= 1)
            if not is_valid:
                for index in range(len(upper)):
                    in_range &= (upper[index] >= 0) & (upper[index] <= 1) & (lower[index] >= 0) & (lower[index] <= 1)
                    asymmetry = max(asymmetry, abs(upper[index] - lower[index]))
    return in_range, asymmetry


class PrimState(NamedTuple):
    """The state of Prim's algorithm. Similarities are held as their bits."""

    keys: np.ndarray
    """For an object outside the tree, its largest similarity to it. Inside, minus its closure with the newest."""
    order: np.ndarray
    """The object that each step adds."""
    parents: np.ndarray
    """The object that each step's edge leads to."""
    similarities: np.ndarray
    """That of each step's edge. The first is 1."""
    sign_bit: np.ndarray
    """One element, with the integer type of the others."""


def run_prim(matrix: np.ndarray, *, verifies: bool = False) -> SpanningTree | None:
    """Grow a maximum spanning tree from object 0, reading each row once.

    With ``verifies`` the matrix is unchecked, and the result is None unless its cells are in [0, 1] and the tree gives
    its closure. That holds when no cell exceeds the tree's closure and each edge is symmetric, which, unlike the
    symmetry of the whole matrix, can be checked without reading columns.
    """
    object_count, bits = len(matrix), _view_bits(_make_rows_contiguous(matrix))
    order, parents = np.zeros(object_count + 1, np.int64), np.zeros(object_count, np.int64)
    similarities = np.zeros(object_count + 1, matrix.dtype)
    similarities[0] = 1
    sign_bit = _view_bits(-np.zeros(1, matrix.dtype))
    state = PrimState(np.zeros(object_count, bits.dtype), order, parents, _view_bits(similarities), sign_bit)
    step_chunks = split_range(0, object_count, max(1, _CELLS_PER_PROGRESS_STEP // object_count))
    with track_progress("Joining objects", len(step_chunks)) as advance:
        for steps in step_chunks:
            if not _run_prim_steps(bits, state, steps.start, steps.stop, verifies):
                return None
            advance(1)
    return SpanningTree(parents[1:], order[1:object_count], -similarities[1:object_count])


@_compiled_without_allocation
def _run_prim_steps(matrix: np.ndarray, state: PrimState, start: int, stop: int, verifies: bool) -> bool:
    """Run some steps on the bits of a matrix. Return False if the verification fails.

    ``violations`` collects sign bits: those of the cells, and of each margin that a cell leaves below its bound.
    """
    keys, order, parents, similarities, sign_bit = state
    object_count, sign, one = len(keys), sign_bit[0], similarities[0]
    for step in range(start, stop):
        newest, similarity = order[step], similarities[step]
        violations = matrix[newest, newest] | (one - matrix[newest, newest]) | (one - similarity)
        max_inside_key, max_key, next_object, max_parent_cell, parent, first = similarity | sign, sign, 0, sign, 0, 0
        while first < object_count:
            last = min(first + _SEGMENT_LENGTH, newest if first <= newest else object_count)
            cells, segment_keys = matrix[newest, first:last], keys[first:last]
            # Rows are read in no order, and without a hint each load would wait for the arithmetic before it.
            prefetch_stop = _PREFETCH_BYTES + _SEGMENT_LENGTH * cells.itemsize
            for offset in range(_PREFETCH_BYTES if first else 0, prefetch_stop, _CACHE_LINE_BYTES):
                _prefetch(np.int64(cells.ctypes.data) + offset)
            segment_max_key, segment_max_cell = max_key, max_parent_cell
            for index in range(len(segment_keys)):
                cell, old_key = cells[index], segment_keys[index]
                is_inside, inside_key = old_key >> 63, min(old_key, max_inside_key)  # branches would not vectorize
                new_key = (inside_key & is_inside) | (max(old_key, cell) & ~is_inside)
                segment_keys[index] = new_key
                segment_max_key = max(segment_max_key, new_key)
                segment_max_cell = max(segment_max_cell, cell | ~is_inside)
                violations |= cell | (((inside_key ^ sign) - cell) & is_inside)
            if segment_max_key > max_key:
                max_key, next_object = segment_max_key, first
            if segment_max_cell > max_parent_cell:
                max_parent_cell, parent = segment_max_cell, first
            first = last + (last == newest)
        if verifies and (violations < 0 or (step > 0 and max_parent_cell != similarity)):
            return False
        # So far only the segments that hold the two maxima are known.
        while step > 0 and max(matrix[newest, parent], 0) | ~(keys[parent] >> 63) != max(max_parent_cell, 0):
            parent += 1
        keys[newest] = one | sign
        while step < object_count - 1 and keys[next_object] != max_key:
            next_object += 1
        parents[step], order[step + 1], similarities[step + 1] = parent, next_object, max_key
    return True


def fill_closure(result: np.ndarray, leaf_order: LeafOrder, diagonal: np.ndarray, first_row: int) -> None:
    """Write the rows of a closure from ``first_row`` on. The links and ``diagonal`` have the dtype of ``result``."""
    leaf_positions, links = leaf_order
    object_count, leaves = len(leaf_positions), invert_permutation(leaf_positions)
    positions = np.sort(leaf_positions[first_row : first_row + len(result)])

    def fill_chunk(chunk: slice) -> None:
        buffer = np.empty(object_count, _view_bits(result).dtype)
        _fill_rows(
            _view_bits(result), buffer, _view_bits(links), _view_bits(diagonal), leaves, positions[chunk], first_row
        )

    run_parallel(fill_chunk, split_range(0, len(result), max(1, _CELLS_PER_WORK_ITEM // object_count)))


@_compiled_without_allocation
def _fill_rows(
    result: np.ndarray,
    row: np.ndarray,
    links: np.ndarray,
    diagonal: np.ndarray,
    leaves: np.ndarray,
    positions: np.ndarray,
    first_row: int,
) -> None:
    """Write the rows of the objects at the ascending ``positions`` of the leaf order. ``leaves`` is that order.

    In leaf order a row is a running minimum of the links, in both directions from the diagonal. It soon equals the
    previous row, which the buffer ``row`` still holds.
    """
    previous_position = -1
    for position in positions:
        row[leaves[position]] = minimum = diagonal[leaves[position]]
        for later in range(position + 1, len(row)):
            minimum = min(minimum, links[later - 1])
            if previous_position >= 0 and row[leaves[later]] == minimum:
                break
            row[leaves[later]] = minimum
        minimum = diagonal[leaves[position]]
        for earlier in range(position - 1, -1, -1):
            minimum = min(minimum, links[earlier])
            if earlier < previous_position and row[leaves[earlier]] == minimum:
                break
            row[leaves[earlier]] = minimum
        cells, previous_position = result[leaves[position] - first_row], position
        for index in range(len(cells)):
            cells[index] = row[index]
