"""The memory layout of the CPU kernels: objects packed in panels that are as wide as a block."""

from __future__ import annotations

import math
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from gran_gpu.engine.cpu.compiler import inlined
from gran_gpu.engine.cpu.simd.blocks import store
from gran_gpu.engine.cpu.simd.emitter import ROWS, VECTOR_BYTES, Block, get_block_width
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.types import FeatureMatrix

STRIP_SIZE = 256
"""The number of references that a kernel keeps in cache while it passes queries over them."""
STEPS_PER_CALL = 5e8
"""The work between returns to Python, which takes some tens of milliseconds."""

_panel_cache: WeakKeyDictionary[FeatureMatrix, np.ndarray] = WeakKeyDictionary()


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array of zeros whose vectors never straddle two cache lines."""
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % VECTOR_BYTES)


def round_up_to_panels(object_count: int, dtype: DTypeLike) -> int:
    return object_count + -object_count % get_block_width(dtype)


def pad_to_panels(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Copy ``values``, with the last axis padded with zeros to whole panels."""
    object_count = values.shape[-1]
    result = allocate_aligned((*values.shape[:-1], round_up_to_panels(object_count, dtype)), dtype)
    result[..., :object_count] = values
    return result


def pad_integers(values: np.ndarray, float_dtype: DTypeLike) -> np.ndarray:
    """Pad ``values`` as integers of the size of ``float_dtype``, so that their blocks line up with its blocks."""
    return pad_to_panels(values, f"i{np.dtype(float_dtype).itemsize}")


def pack_panels(values: np.ndarray) -> np.ndarray:
    """Rearrange (columns, objects) as (panels, columns, objects in a panel), so that blocks read contiguous memory."""
    (column_count, object_count), width = values.shape, get_block_width(values.dtype)
    full_count = object_count // width
    panels = allocate_aligned((-(-object_count // width), column_count, width), values.dtype)
    panels[:full_count] = values[:, : full_count * width].reshape(column_count, full_count, width).transpose(1, 0, 2)
    panels[full_count:, :, : object_count % width] = values[:, full_count * width :]
    return panels


def get_panels(features: FeatureMatrix) -> np.ndarray:
    """Return the packed panels of ``features``, which are cached for as long as it exists."""
    if (panels := _panel_cache.get(features)) is None:
        panels = _panel_cache[features] = pack_panels(features.values)
    return panels


def compute_band_height(row_count: int, steps_per_row: float) -> int:
    """Return the rows per kernel call: few enough to interrupt and to share out, and enough to be worth a call."""
    max_height = STEPS_PER_CALL / max(1, steps_per_row)
    return max(1, int(min(max_height, max(row_count / 16, max_height / 100))) // BOX_SIZE) * BOX_SIZE


@inlined
def copy_overlap(
    source: np.ndarray, source_cell: tuple[int, int], target: np.ndarray, target_cell: tuple[int, int]
) -> None:
    """Copy a rectangle from one matrix's cell on to another's, as far as both matrices extend."""
    (source_row, source_column), (target_row, target_column) = source_cell, target_cell
    row_stop = min(source.shape[0] - source_row, target.shape[0] - target_row)
    column_stop = min(source.shape[1] - source_column, target.shape[1] - target_column)
    for row in range(max(0, -source_row, -target_row), row_stop):
        for column in range(max(0, -source_column, -target_column), column_stop):
            target[target_row + row, target_column + column] = source[source_row + row, source_column + column]


@inlined
def contains_block(matrix: np.ndarray, row: int, column: int, width: int) -> bool:
    return column >= 0 and row + ROWS <= matrix.shape[0] and column + width <= matrix.shape[1]


@inlined
def store_clipped(matrix: np.ndarray, row: int, column: int, block: Block, scratch: np.ndarray) -> None:
    """Store the part of ``block`` that is inside ``matrix``. ``scratch`` has the shape of a block."""
    if contains_block(matrix, row, column, scratch.shape[1]):
        store(matrix, (row, column), block)
    else:
        store(scratch, (0, 0), block)
        copy_overlap(scratch, (0, 0), matrix, (row, column))
