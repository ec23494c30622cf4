"""The max-T product of matrices, and the transitive closure built from it."""

from __future__ import annotations

import math

from gran_gpu.engine.dispatch import plan_job, select_engine
from gran_gpu.engine.placement import WorkEstimate, is_device_trusted
from gran_gpu.engine.verification import Check
from gran_gpu.progress import track_progress
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array


def compose_into(result: Array, left: Array, right: Array, tnorm: str) -> None:
    """Raise each ``result[i, j]`` to ``max_k T(left[i, k], right[k, j])``.

    All three share a float dtype and hold values in [0, 1]. ``result`` is C-contiguous and overlaps neither factor.

    They may also be C-contiguous stacks of small matrices, with shape (matrices, rows, columns). Passing one stack as
    all three replaces each matrix by its transitive closure, because with k ascending that is Floyd–Warshall.
    """
    if 0 in (*left.shape, *right.shape):
        return
    estimate = WorkEstimate(math.prod(result.shape), 2 * left.shape[-1])
    engine = select_engine(result, estimate)
    if is_device_trusted(
        result, Check.for_composition(engine, tnorm, get_dtype_name(result), is_stack=result.ndim == 3)
    ):
        engine.compose_into(result, left, right, tnorm)
        return
    host_result = to_host(result)
    left, right = (host_result if factor is result else to_host(factor) for factor in (left, right))
    compose_into(host_result, left, right, tnorm)
    result[...] = convert_like(host_result, result)


def close_in_place(matrix: Array, tnorm: str) -> None:
    """Replace a C-contiguous square matrix by its transitive closure, by blocked Floyd–Warshall."""
    size = matrix.shape[0]
    pivot_blocks = split_range(0, size, 16 if size <= 256 else 96 if size <= 4096 else 512)
    with (
        plan_job(WorkEstimate(size * size, 2 * size)),
        track_progress("Closing the relation", len(pivot_blocks)) as advance,
    ):
        for pivots in pivot_blocks:
            closed_block = _copy_contiguous(matrix[pivots, pivots])
            for _ in range((pivots.stop - pivots.start - 1).bit_length()):
                factor = _copy_contiguous(closed_block)
                compose_into(closed_block, factor, factor, tnorm)
            pivot_rows = _copy_contiguous(matrix[pivots, :])
            compose_into(pivot_rows, closed_block, matrix[pivots, :], tnorm)
            compose_into(matrix, _copy_contiguous(matrix[:, pivots]), pivot_rows, tnorm)
            advance(1)


def _copy_contiguous(array: Array) -> Array:
    copy = get_namespace(array).empty(array.shape, dtype=array.dtype, device=array.device)
    copy[...] = array
    return copy
