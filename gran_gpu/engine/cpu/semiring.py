"""The max-T product."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.cpu.panels import (
    STRIP_SIZE,
    allocate_aligned,
    compute_band_height,
    contains_block,
    copy_overlap,
    pack_panels,
    store_clipped,
)
from gran_gpu.engine.cpu.simd.blocks import apply, broadcast_columns, broadcast_rows, load, store
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width
from gran_gpu.engine.threads import run_parallel
from gran_gpu.utils.chunking import split_range

_DEPTH_IN_CACHE = 128
# Packing this much of the inner dimension at a time bounds the working memory.
_PACKED_DEPTH = 8 * _DEPTH_IN_CACHE


def compose_into(result: np.ndarray, left: np.ndarray, right: np.ndarray, tnorm: str) -> None:
    """Raise each ``result[i, j]`` to ``max_k T(left[i, k], right[k, j])``, in a matrix or a stack."""
    if result.ndim == 3:
        _compose_stacks(result, left, right, tnorm)
        return
    kernel = _build_kernel(result.dtype.name, tnorm)

    def compose_band(left_panels: np.ndarray, right_panels: np.ndarray, rows: slice) -> None:
        scratch = np.zeros((ROWS, right_panels.shape[2]), result.dtype)
        kernel(left_panels, right_panels, rows.start, rows.stop, scratch, result)

    for inner in split_range(0, left.shape[1], _PACKED_DEPTH):
        height = compute_band_height(len(result), result.shape[1] * (inner.stop - inner.start))
        panels = pack_panels(left[:, inner].T), pack_panels(right[inner])
        run_parallel(partial(compose_band, *panels), split_range(0, len(result), height))


@cache
def _build_kernel(dtype: str, tnorm_name: str) -> Callable[..., None]:
    width, tnorm = get_block_width(dtype), f"tnorm_{tnorm_name}"

    def compose_rows(
        left_panels: np.ndarray,
        right_panels: np.ndarray,
        row_start: int,
        row_stop: int,
        scratch: np.ndarray,
        result: np.ndarray,
    ) -> None:
        """Update some rows of ``result``. The panels hold the left factor's rows and the right factor's columns."""
        depth, column_count = right_panels.shape[1], result.shape[1]
        for inner_start in range(0, depth, _DEPTH_IN_CACHE):
            for strip_start in range(0, column_count, STRIP_SIZE):
                for row in range(row_start, row_stop, ROWS):
                    for column in range(strip_start, min(strip_start + STRIP_SIZE, column_count), width):
                        if contains_block(result, row, column, width):
                            maxima = load(result, (row, column))
                        else:
                            copy_overlap(result, (row, column), scratch, (0, 0))
                            maxima = load(scratch, (0, 0))
                        for inner in range(inner_start, min(inner_start + _DEPTH_IN_CACHE, depth)):
                            left = broadcast_rows(left_panels, (row // width, inner, row % width))
                            right = broadcast_columns(right_panels, (column // width, inner, 0))
                            maxima = apply("maximum", (maxima, apply(tnorm, (left, right))))
                        store_clipped(result, row, column, maxima, scratch)

    return compiled(compose_rows, dtype, tnorm_name, allocates=False)


def _compose_stacks(result: np.ndarray, left: np.ndarray, right: np.ndarray, tnorm: str) -> None:
    kernel, width = _build_stack_kernel(result.dtype.name, tnorm), get_block_width(result.dtype)
    is_closure = left is result

    def allocate_lanes(stack: np.ndarray) -> np.ndarray:
        return allocate_aligned((stack.shape[1], stack.shape[2] + -stack.shape[2] % ROWS, width), stack.dtype)

    def compose_chunk(chunk: slice) -> None:
        result_lanes = allocate_lanes(result)
        factor_lanes = [result_lanes if is_closure else allocate_lanes(factor) for factor in (left, right)]
        kernel(result[chunk], left[chunk], right[chunk], result_lanes, *factor_lanes, is_closure)

    chunk_size = compute_band_height(len(result), 2 * result[0].size * left.shape[2])
    run_parallel(compose_chunk, split_range(0, len(result), chunk_size))


@inlined
def _pack_lanes(stack: np.ndarray, start: int, stop: int, lanes: np.ndarray) -> None:
    for row in range(stack.shape[1]):
        for column in range(stack.shape[2]):
            for lane in range(stop - start):
                lanes[row, column, lane] = stack[np.uint64(start + lane), row, column]


@cache
def _build_stack_kernel(dtype: str, tnorm_name: str) -> Callable[..., None]:
    width, tnorm = get_block_width(dtype), f"tnorm_{tnorm_name}"

    def compose_lanes(
        result: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        result_lanes: np.ndarray,
        left_lanes: np.ndarray,
        right_lanes: np.ndarray,
        is_closure: bool,
    ) -> None:
        """Update a stack, with one matrix in each vector lane. The buffers have shape (rows, padded columns, lanes)."""
        matrix_count, row_count, column_count = result.shape
        for start in range(0, matrix_count, width):
            stop = min(start + width, matrix_count)
            _pack_lanes(result, start, stop, result_lanes)
            if not is_closure:
                _pack_lanes(left, start, stop, left_lanes)
                _pack_lanes(right, start, stop, right_lanes)
            for inner in range(left.shape[2]):
                for row in range(row_count):
                    left_values = broadcast_columns(left_lanes, (row, inner, 0))
                    for column in range(0, column_count, ROWS):
                        values = apply(tnorm, (left_values, load(right_lanes, (inner, column, 0))))
                        cell = (row, column, 0)
                        store(result_lanes, cell, apply("maximum", (load(result_lanes, cell), values)))
            for lane in range(stop - start):
                for row in range(row_count):
                    for column in range(column_count):
                        result[np.uint64(start + lane), row, column] = result_lanes[row, column, lane]

    return compiled(compose_lanes, dtype, tnorm_name, allocates=False)
