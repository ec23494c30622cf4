"""The small device functions that all kernels share."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gran_gpu.engine.cuda.runtime import CudaRuntime, DeviceFunction
from gran_gpu.engine.cuda.tiling import Tiling
from gran_gpu.engine.formulas import FormulaFactory, Operations

WHOLE_WARP = 0xFFFFFFFF
int32: Callable[..., int] = np.int32  # type: ignore[assignment]
"""The cast to a C ``int``. Thread indices are unsigned, and array sizes have 64 bits."""


@cache
def transpile_formula(runtime: CudaRuntime, factory: FormulaFactory, dtype: str) -> DeviceFunction:
    """Return a formula as a device function."""
    xp, exp2f, real = runtime.math, runtime.exp2f, np.dtype(dtype).type
    log2_e = real(math.log2(math.e))

    def where(condition: bool, if_true: float, if_false: float) -> float:
        return real(if_true) if condition else real(if_false)

    def at_most(left: float, right: float) -> float:
        return real(1) if left <= right else real(0)

    def exp(x: float) -> float:
        return exp2f(x * log2_e)

    operations = Operations(
        abs=xp.abs,
        at_most=runtime.transpile(at_most),
        exp=runtime.transpile(exp) if dtype == "float32" else xp.exp,
        log=xp.log,
        maximum=xp.fmax,  # `maximum` and `minimum` test for NaN, at four times the cost
        minimum=xp.fmin,
        sqrt=xp.sqrt,
        where=runtime.transpile(where),
    )
    return runtime.transpile(factory(operations))


@cache
def build_index_functions(runtime: CudaRuntime, tiling: Tiling) -> tuple[DeviceFunction, DeviceFunction]:
    """Build the functions from the calling thread's own row and column indices to those in the block's tile."""
    jit, side, rows, run_length = runtime.jit, tiling.side, tiling.rows, tiling.run_length
    side_bits = side.bit_length() - 1  # `//` and `%` would add instructions for negative operands

    def get_tile_row(row: int) -> int:
        return (int32(jit.threadIdx.x) >> side_bits) * rows + row

    def get_tile_column(column: int) -> int:
        return (column // run_length * side + (int32(jit.threadIdx.x) & (side - 1))) * run_length + column % run_length

    return runtime.transpile(get_tile_row), runtime.transpile(get_tile_column)
