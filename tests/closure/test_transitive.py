import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from gran_gpu.engine import dense, devices
from tests import naive


def create_directed_matrix(object_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((object_count, object_count)) * (rng.random((object_count, object_count)) < 0.15)


def create_symmetric_matrix(object_count, seed=0):
    R = create_directed_matrix(object_count, seed)
    return np.maximum(R, R.T)


@pytest.mark.parametrize("tnorm", naive.TNORMS)
def test_composition_and_closure_match_naive_reference(backend, tnorm):
    R = create_directed_matrix(37)
    left, right = R[:5], R[:, :11]
    composed = gg.compose(backend.array(left), backend.array(right), tnorm=tnorm)
    assert_allclose(backend.host(composed), naive.compose(left, right, tnorm), atol=1e-12)
    operand = backend.array(R.copy())
    closed = gg.transitive_closure(operand, tnorm=tnorm)
    assert_allclose(backend.host(closed), naive.closure(R, tnorm), atol=1e-12)
    assert_array_equal(backend.host(operand), R)
    assert gg.is_transitive(closed, tnorm=tnorm)
    assert not gg.is_transitive(operand, tnorm=tnorm)


@pytest.mark.parametrize("object_count", [1, 2, 3, 16, 17, 41])
@pytest.mark.parametrize("digits", [1, 9])
def test_symmetric_closure_with_any_diagonal(backend, object_count, digits):
    R = create_symmetric_matrix(object_count, object_count).round(digits)
    operand = backend.array(R.copy())
    with gg.config(memory=8000):
        closed = gg.transitive_closure(operand)
        assert gg.is_transitive(closed)
    assert_array_equal(backend.host(closed), naive.closure(R))
    assert_array_equal(backend.host(operand), R)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_fused_closure_matches_portable_across_tiles_and_threads(dtype):
    R = create_symmetric_matrix(1600).astype(dtype)
    with gg.config(engine="portable"):
        expected = gg.transitive_closure(R)
    with gg.config(engine="fused", threads=2):
        closed = gg.transitive_closure(R)
        assert dense.find_verified_leaf_order(R) is not None
        R[R == 0] = -0.0
        assert_array_equal(gg.transitive_closure(R), expected)
        assert dense.check_matrix(R) == (True, 0)
        R[1599, 700] = 1.5
        assert not dense.check_matrix(R).in_range
    assert closed.dtype == dtype
    assert_array_equal(closed, expected)


def test_verified_leaf_order_gives_the_true_closure():
    rng, verified_count = np.random.default_rng(0), 0
    with gg.config(engine="fused"):
        for _ in range(400):
            R = rng.integers(0, 5, (5, 5)) / 4
            R = np.minimum(R, R.T)
            R[tuple(rng.integers(0, 5, (2, 2)))] = rng.integers(0, 5, 2) / 4
            if (leaf_order := dense.find_verified_leaf_order(R)) is not None:
                verified_count += 1
                dense.fill_closure(closed := np.empty((5, 5)), leaf_order, R.diagonal())
                assert_array_equal(closed, naive.closure(R))
    assert 50 < verified_count < 350


@pytest.mark.parametrize("tnorm", naive.TNORMS)
@pytest.mark.parametrize("seed", range(4))
def test_closure_is_extensive_transitive_and_idempotent(tnorm, seed):
    R = (create_symmetric_matrix if seed % 2 else create_directed_matrix)(25, seed) ** 0.2
    with gg.config(engine="portable", memory=10_000):
        closed = gg.transitive_closure(R, tnorm=tnorm)
        assert np.all(closed >= R)
        assert gg.is_transitive(closed, tnorm=tnorm)
        assert_allclose(gg.transitive_closure(closed, tnorm=tnorm), closed, atol=1e-12)
        assert_allclose(closed, naive.closure(R, tnorm), atol=1e-12)


def test_rounding_errors_are_tolerated(backend):
    R = np.abs(np.corrcoef(np.random.default_rng(0).normal(size=(30, 6))))
    R[3, 3] = 1 + 1e-15
    assert np.any(R != R.T)
    closed = backend.host(gg.transitive_closure(backend.array(R)))
    assert np.all(closed >= np.minimum(R, 1))
    assert_allclose(closed, naive.closure(R), atol=1e-14)


def test_tolerance_applies_to_each_triple():
    R = 1 - 0.01 * np.abs(np.subtract.outer(np.arange(9), np.arange(9)))
    assert gg.is_transitive(R, atol=0.041)
    assert not gg.is_transitive(R, atol=0.039)


def test_lazy_relations_match_their_matrices(backend):
    X = np.random.default_rng(0).random((20, 2))
    R, matrix = gg.kernel_relation(backend.array(X), width=0.3), naive.KERNELS["gaussian"](naive.distances(X), 0.3)
    assert_allclose(backend.host(gg.transitive_closure(R)), naive.closure(matrix))
    assert_allclose(backend.host(gg.compose(R, matrix)), naive.compose(matrix, matrix))
    assert not gg.is_transitive(R)
    assert gg.is_transitive(R, tnorm="cos")


def test_checking_a_lazy_relation_builds_no_matrix():
    with gg.config(engine="portable", memory=1 << 20):
        R = gg.kernel_relation(gg.Table(np.arange(1200)[:, None] % 7, nominal=[0]), width=1)
        tracemalloc.start()
        assert gg.is_transitive(R)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1200**2 * 8 / 3


@pytest.mark.parametrize("value", [np.nan, 1.4, -0.2, np.inf])
@pytest.mark.parametrize("cells", [[(3, 7)], [(7, 3)], [(3, 7), (7, 3)], [(4, 4)]])
def test_invalid_cell_is_named_in_error(backend, value, cells):
    R = np.full((9, 9), 0.5)
    R[tuple(np.transpose(cells))] = value
    for function in (gg.transitive_closure, gg.is_transitive, gg.hierarchy):
        with pytest.raises(gg.InputError, match=rf"relation\[{cells[0][0]}, {cells[0][1]}\] is {value}"):
            function(backend.array(R))


def test_invalid_arguments_raise_input_error():
    with pytest.raises(gg.InputError, match="must be square"):
        gg.transitive_closure(np.ones((2, 3)))
    with pytest.raises(gg.InputError, match="R has 3 columns"):
        gg.compose(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(gg.InputError, match="tnorm is 'max'"):
        gg.is_transitive(np.eye(2), tnorm="max")


def test_result_that_cannot_fit_raises_too_large_error(monkeypatch):
    monkeypatch.setattr(devices, "_get_host_memory", lambda: 2 << 20)
    column = np.linspace(0, 1, 600)[:, None]
    for call in (
        lambda: gg.compose(column, column.T),
        lambda: gg.transitive_closure(np.eye(600)),
        lambda: gg.transitive_closure(gg.kernel_relation(column)),
        gg.hierarchy(gg.kernel_relation(column % 0.5 > 0.2)).to_dense,
    ):
        with pytest.raises(gg.TooLargeError, match=r"600 × 600.*hierarchy\(\) needs no matrix"):
            call()
    with pytest.raises(gg.TooLargeError, match="as floating-point numbers"):
        gg.transitive_closure(np.eye(600, dtype=bool))
