"""The max-T product."""

from __future__ import annotations

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.threads import map_parallel
from gran_gpu.utils.arrays import get_namespace, make_contiguous
from gran_gpu.utils.types import Array

# With its default of 8,192 elements, NumPy copies broadcast operands to lengthen loops that are long enough.
_UFUNC_BUFFER_SIZE = 128


def compose_into(result: Array, left: Array, right: Array, tnorm: str) -> None:
    """Raise each ``result[i, j]`` to ``max_k T(left[i, k], right[k, j])``, in a matrix or a stack."""
    if result.ndim == 3:
        _compose_stacks(result, left, right, tnorm)
        return
    xp, combine = get_namespace(result), bind_formula(formulas.TNORMS[tnorm], result)
    row_chunks = split_rows(result.shape[0], result.shape[1], result, CACHE_TILE_CELLS)

    def compute_maxima(rows: slice) -> Array:
        maxima = result[rows, :]
        for inner in range(left.shape[1]):
            maxima = xp.maximum(maxima, combine(left[rows, inner][:, None], right[inner, :][None, :]))
        return maxima

    for maxima, rows in zip(map_parallel(compute_maxima, row_chunks, result), row_chunks, strict=True):
        result[rows, :] = maxima


def _compose_stacks(result: Array, left: Array, right: Array, tnorm: str) -> None:
    xp, combine = get_namespace(result), bind_formula(formulas.TNORMS[tnorm], result)
    is_closure, (matrix_count, row_count, column_count) = left is result, result.shape
    chunks = split_rows(matrix_count, row_count * column_count, result, CACHE_TILE_CELLS // 2)

    def load_chunk(stack: Array, chunk: slice) -> Array:
        """Return the axes (rows, columns, matrices). Inner loops are fastest along the longer of the last two."""
        matrices = xp.permute_dims(stack[chunk, ...], (1, 2, 0))
        return make_contiguous(matrices) if matrices.shape[2] > column_count else matrices

    @np.errstate()  # restores the buffer size
    def compute_maxima(chunk: slice) -> Array:
        np.setbufsize(_UFUNC_BUFFER_SIZE)
        maxima = load_chunk(result, chunk)
        factors = None if is_closure else (load_chunk(left, chunk), load_chunk(right, chunk))
        for inner in range(left.shape[2]):
            first, second = factors or (maxima, maxima)
            values = combine(first[:, inner : inner + 1, :], second[inner : inner + 1, :, :])
            maxima = np.maximum(maxima, values, out=maxima) if xp is np else xp.maximum(maxima, values)
        return maxima

    for maxima, chunk in zip(map_parallel(compute_maxima, chunks, result), chunks, strict=True):
        result[chunk, ...] = xp.permute_dims(maxima, (2, 0, 1))
