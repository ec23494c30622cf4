"""The CPU engine's own ``exp`` and ``log``, over their whole range."""

import numba
import numpy as np
import pytest

from gran_gpu.engine.cpu.simd.blocks import apply, load, store
from gran_gpu.engine.cpu.simd.emitter import ROWS, get_block_width


@numba.njit
def _apply_to_blocks(inputs, exponentials, logarithms):
    for index in range(len(inputs)):
        block = load(inputs, (index, 0, 0))
        store(exponentials, (index, 0, 0), apply("kernel_gaussian", (block, 1.0)))
        store(logarithms, (index, 0, 0), apply("multiply", (apply("inner_product", (block, block)), -2.0)))


def compute_exp_and_log(values, dtype):
    blocks = np.resize(np.asarray(values, dtype), (-(-len(values) // ROWS), ROWS, get_block_width(dtype)))
    results = np.empty_like(blocks), np.empty_like(blocks)
    _apply_to_blocks(blocks, *results)
    return [result.ravel()[: len(values)] for result in results]


@pytest.fixture(params=["float32", "float64"])
def finfo(request):
    return np.finfo(request.param)


def test_exp_is_accurate_down_to_the_smallest_normal_number(finfo):
    x = -np.geomspace(finfo.eps / 4, -np.log(finfo.tiny) - 1.01, 5000).astype(finfo.dtype)
    relative_errors = np.abs(compute_exp_and_log(x, finfo.dtype)[0] / np.exp(x.astype(np.longdouble)) - 1)
    assert np.all(relative_errors < (4 + np.abs(x)) * finfo.eps)  # rounding x itself has the effect |x| eps


def test_exp_is_exact_at_its_limits(finfo):
    x = [0.0, -0.0, -finfo.tiny, np.log(finfo.tiny), 2 * np.log(finfo.tiny), -finfo.max, -np.inf]
    np.testing.assert_array_equal(compute_exp_and_log(x, finfo.dtype)[0], [1, 1, 1, 0, 0, 0, 0])


def test_log_is_accurate_over_all_normal_numbers(finfo):
    x = np.concatenate([np.geomspace(finfo.tiny, finfo.max / 2, 5000), 1 + np.arange(-9, 10) * finfo.eps]).astype(
        finfo.dtype
    )
    np.testing.assert_allclose(compute_exp_and_log(x, finfo.dtype)[1], np.log(x.astype(float)), rtol=8 * finfo.eps)


def test_log_of_zero_and_of_subnormal_numbers_is_minus_infinity(finfo):
    x = [0, finfo.smallest_subnormal, finfo.tiny / 2]
    np.testing.assert_array_equal(compute_exp_and_log(x, finfo.dtype)[1], [-np.inf] * 3)
