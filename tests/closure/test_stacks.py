import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gran_gpu as gg
from gran_gpu.engine import cuda
from tests import naive

RNG = np.random.default_rng(0)
STACK = RNG.random((2, 9, 5, 5)) * (RNG.random((2, 9, 5, 5)) < 0.5)


def apply_to_matrices(function, *stacks):
    return np.array(
        [[function(*matrices) for matrices in zip(*rows, strict=True)] for rows in zip(*stacks, strict=True)]
    )


def check_stack_functions(tnorm, convert=np.asarray, to_host=np.asarray):
    closures = apply_to_matrices(lambda matrix: naive.closure(matrix, tnorm), STACK)
    stack = convert(STACK.copy())
    assert_allclose(to_host(gg.transitive_closure(stack, tnorm=tnorm)), closures, atol=1e-14)
    assert_array_equal(to_host(stack), STACK)
    products = apply_to_matrices(
        lambda left, right: naive.compose(left, right, tnorm), STACK[:, :, :3], closures[..., :2]
    )
    actual = gg.compose(stack[:, :, :3, :], convert(closures)[..., :2], tnorm=tnorm)
    assert_allclose(to_host(actual), products, atol=1e-14)
    mixed = np.stack([STACK[0], closures[1]])
    expected = apply_to_matrices(lambda matrix: np.all(naive.compose(matrix, matrix, tnorm) <= matrix + 1e-9), mixed)
    assert expected.any() > expected.all()
    assert_array_equal(to_host(gg.is_transitive(convert(mixed), tnorm=tnorm)), expected)


def test_stack_matches_naive_reference_on_each_backend(backend):
    check_stack_functions("product", backend.array, backend.host)


@pytest.mark.parametrize("tnorm", naive.TNORMS)
@pytest.mark.parametrize("max_side", [4, 128])
def test_batched_and_single_matrices_match_naive_reference(tnorm, max_side, monkeypatch):
    monkeypatch.setattr("gran_gpu.engine.stacks._MAX_HOST_SIDE", max_side)
    check_stack_functions(tnorm)


def test_large_matrices_are_composed_one_by_one(backend, monkeypatch):
    monkeypatch.setattr("gran_gpu.closure.stacks.is_batched", lambda *arguments: False)
    stack = backend.array(STACK[0, :2])
    assert_array_equal(backend.host(gg.compose(stack, stack)), [naive.compose(each, each) for each in STACK[0, :2]])


def test_compose_broadcasts_leading_axes_matrices_and_relations():
    left, right = STACK[:, :1], STACK[0].astype(np.float32)
    with gg.config(memory=6000):
        assert_array_equal(gg.compose(left, right), apply_to_matrices(naive.compose, *np.broadcast_arrays(left, right)))
    relation = gg.kernel_relation(RNG.random((5, 2)))
    for operand in (relation, relation.to_dense(), sparse.csr_array(relation.to_dense())):
        assert_array_equal(gg.compose(operand, right), [naive.compose(relation.to_dense(), each) for each in right])
    assert gg.compose(right, right).dtype == np.float32


def test_uncertainty_of_a_stack_equals_that_of_each_matrix(backend):
    stack, weights = np.maximum(STACK, np.eye(5)), [1, 0, 2, 3, 1]
    result = gg.uncertainty(backend.array(stack), weights=weights)
    for name in ("granulation", "entropy", "rough_entropy", "information_amount"):
        expected = apply_to_matrices(
            lambda each, name=name: getattr(gg.uncertainty(each, weights=weights), name), stack
        )
        assert_allclose(backend.host(getattr(result, name)), expected)
        assert result.to_frame().loc[(1, 4), name] == pytest.approx(expected[1, 4])


def test_frames_in_a_list_have_their_columns_matched_to_their_rows():
    frame = pd.DataFrame(STACK[0, 0], index=list("abcde"), columns=list("abcde"))
    assert_array_equal(gg.transitive_closure([frame, frame[list("edcba")]]), [naive.closure(STACK[0, 0])] * 2)


def test_sparse_graphs_reach_the_public_functions():
    matrix = STACK[0, 0]
    graph = sparse.csr_array(matrix)
    closure = gg.transitive_closure(graph)
    assert_array_equal(closure.toarray(), naive.closure(matrix))
    assert (gg.is_transitive(graph), gg.is_transitive(closure)) == (False, True)
    assert_array_equal(gg.compose(graph, graph).toarray(), naive.compose(matrix, matrix))
    assert_array_equal(gg.compose(graph[:2], matrix), naive.compose(matrix[:2], matrix))
    assert gg.uncertainty(graph).granulation == pytest.approx(matrix.mean())


@pytest.mark.cuda_offline
def test_launch_count_does_not_depend_on_the_stack_length(cupy_double):
    def count_launches(matrix_count):
        stack = cupy_double.cupy.asarray(STACK[0, :matrix_count])
        counters = cupy_double.reset_counters()
        for function in (gg.transitive_closure, gg.is_transitive, gg.uncertainty, lambda each: gg.compose(each, each)):
            function(stack)
        return counters.launch_count

    with gg.config(engine="fused"):
        count_launches(1)  # the first call also verifies the GPU
        assert count_launches(2) == count_launches(9)


@pytest.mark.cuda_offline
def test_faulty_stack_kernel_is_replaced_by_the_cpu(cupy_double):
    cupy_double.inject_fault("kernel:compose_stack", lambda arguments: arguments[-1].fill(1))
    with gg.config(engine="fused"), pytest.warns(gg.BackendWarning, match="fused stack product float64"):
        closures = gg.transitive_closure(cupy_double.cupy.asarray(STACK), tnorm="product")
    assert_allclose(closures.get(), gg.transitive_closure(STACK, tnorm="product"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.transitive_closure(STACK[..., :4]), "last two axes must have equal lengths"),
        (lambda: gg.is_transitive(STACK[:0]), "at least one cell"),
        (lambda: gg.uncertainty(np.where(np.arange(5) == 3, np.nan, STACK)), r"relation\[0, 0, 0, 3\] is nan"),
        (lambda: gg.compose(STACK, STACK[:, :2]), "must broadcast"),
        (lambda: gg.compose(STACK, STACK[:, :, :4]), "R has 5 columns and S has 4 rows"),
        (lambda: gg.transitive_closure([[0, 3], [7, 0]]), "widest-path problem, divide them by the largest, 7"),
        (lambda: gg.compose(np.zeros((10**6, 1, 9, 1)), np.zeros((10**4, 1, 9))), "needs 6,480.0 GB"),
    ],
)
def test_invalid_stacks_raise_input_error(call, message):
    with pytest.raises(gg.InputError, match=message):
        call()


@pytest.mark.cuda_offline
def test_stack_kernel_compiles_for_a_real_gpu_without_spills(cupy_double, monkeypatch):
    from tests.cuda.emulator import _get_cuda_type
    from tests.cuda.offline_compiler import compile_kernel

    kernels, stack = [], cupy_double.cupy.asarray(STACK[0].astype(np.float32))

    def compile_launch(function, grid, block, arguments):
        kernels.append(compile_kernel(function, tuple(map(_get_cuda_type, arguments)), "sm_90"))

    monkeypatch.setattr(cupy_double.emulator, "launch", compile_launch)
    cuda.compose_into(stack, stack, stack, "cos")
    assert [(kernel.spilled_bytes, kernel.stack_bytes) for kernel in kernels] == [(0, 0)]
