import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from tests import naive

OBJECT_COUNT = 23
RNG = np.random.default_rng(0)
X = np.column_stack(
    [RNG.normal(size=(OBJECT_COUNT, 2)) * [1, 3], RNG.integers(0, 3, (OBJECT_COUNT, 2)), np.full(OBJECT_COUNT, 7.0)]
)
X[[2, 5], 1] = X[[5, 9], 3] = np.nan
X[20] = X[4]
PROBABILITIES = RNG.dirichlet([1, 1, 1], OBJECT_COUNT)
PROBABILITIES[[0, 1, 20]] = [1, 0, 0], [0, 0.5, 0.5], PROBABILITIES[4]
WEIGHTS = RNG.integers(0, 4, OBJECT_COUNT)
KERNELS = ["gaussian", "exponential", "rational_quadratic", "linear"]
METRICS = ["euclidean", "manhattan", "chebyshev"]
SCALES = ["minmax", "standard", None]
DIVERGENCES = ["bhattacharyya", "hellinger", "inner_product"]


@pytest.fixture(autouse=True)
def _use_portable_engine():
    with gg.config(engine="portable"):
        yield


def create_mixed_table(rows=slice(None), **options):
    return gg.Table(pd.DataFrame(X[rows]).assign(probabilities=list(PROBABILITIES[rows])), nominal=[3], **options)


def compute_mixed_distances(metric="euclidean", scale="minmax", divergence="bhattacharyya"):
    attribute_distances = [naive.numeric_distances(X[:, column], scale) for column in (0, 1, 2, 4)]
    attribute_distances += [naive.nominal_distances(X[:, 3]), naive.distribution_distances(PROBABILITIES, divergence)]
    return naive.combined(attribute_distances, OBJECT_COUNT, metric)


@pytest.mark.parametrize(("metric", "scale", "divergence"), list(itertools.product(METRICS, SCALES, DIVERGENCES)))
def test_distances_and_kernels_match_naive_reference(metric, scale, divergence):
    options, table = {"metric": metric, "scale": scale, "divergence": divergence}, create_mixed_table()
    expected = compute_mixed_distances(**options)
    assert_allclose(gg.distances(table, **options), expected, atol=1e-12)
    for kernel in KERNELS:
        R, matrix = gg.kernel_relation(table, kernel=kernel, width=2, **options), naive.KERNELS[kernel](expected, 2)
        assert_allclose(R.to_dense(), matrix, atol=1e-12)
        assert_allclose(R.cardinalities(WEIGHTS), matrix @ WEIGHTS, atol=1e-12)


def test_relation_methods_match_dense_matrix(backend):
    data = X[:, [0, 2]]
    matrix, other = (
        naive.KERNELS["gaussian"](naive.distances(data), 0.4),
        np.random.default_rng(1).random((OBJECT_COUNT, OBJECT_COUNT)),
    )
    with gg.config(engine=backend.engine, memory=6000):
        lazy = gg.kernel_relation(backend.array(data), width=0.4)
        cases = [(lazy, matrix), (gg.RelationSystem([backend.array(other)]).intersection(), other)]
        cases += [(lazy & backend.array(other), np.minimum(matrix, other)), (cases[1][0].cut(0.5), other >= 0.5)]
    for R, expected in cases:
        assert R.shape == (OBJECT_COUNT, OBJECT_COUNT)
        assert_allclose(backend.host(R.to_dense()), expected)
        assert_allclose(backend.host(R.granules([3, -1, 3])), expected[[3, -1, 3]])
        assert_allclose(backend.host(R.granules(5)), expected[5])
        assert_allclose(backend.host(R.cardinalities()), expected.sum(axis=1))


def test_sets_are_uniform_distributions():
    actual = gg.distances(pd.DataFrame({"tags": [{"a"}, {"a", "b"}, {"c"}]}))
    assert_allclose(actual, naive.distribution_distances(np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]])))


@pytest.mark.parametrize("kernel", KERNELS)
def test_cut_equals_thresholded_matrix(kernel):
    R = gg.kernel_relation(create_mixed_table(), kernel=kernel, width=2)
    for threshold in (0, 0.3, 0.8, 1):
        crisp = gg.kernel_relation(create_mixed_table(), kernel=kernel, width=2, threshold=threshold)
        assert_array_equal(crisp.to_dense(), R.to_dense() >= threshold)
        assert_array_equal(crisp.cardinalities(), crisp.to_dense().sum(axis=1))
        assert_array_equal(crisp.cut(0.5).to_dense(), crisp.to_dense())


def test_chebyshev_is_the_intersection_of_the_attributes():
    first, second = (gg.kernel_relation(X, attributes=[column], width=0.3) for column in (0, 2))
    both = gg.kernel_relation(X, attributes=[0, 2], width=0.3, metric="chebyshev")
    assert_allclose((first & second).to_dense(), both.to_dense())
    assert_allclose((first.to_dense() & second).to_dense(), both.to_dense())


def test_automatic_width_is_half_the_median_over_all_attributes():
    distances = compute_mixed_distances()
    expected = np.median(distances[(distances > 0) & (distances < np.inf)]) / 2
    for attributes in (None, [0], []):
        assert gg.kernel_relation(create_mixed_table(), attributes=attributes).width == pytest.approx(expected)
    assert gg.kernel_relation(np.ones((3, 2))).width == 1


def test_sampled_width_is_independent_of_row_order():
    data = np.random.default_rng(2).normal(size=(900, 4))
    width = gg.kernel_relation(data).width
    assert gg.kernel_relation(data[::-1]).width == pytest.approx(width, rel=1e-12)
    assert width == pytest.approx(np.median(naive.distances(data)) / 2, rel=0.05)


@pytest.mark.parametrize("scale", SCALES)
def test_integer_weights_equal_repeated_rows(scale):
    repeated_rows = np.arange(OBJECT_COUNT).repeat(WEIGHTS)
    weighted, repeated = (
        gg.kernel_relation(table, scale=scale)
        for table in (create_mixed_table(weights=WEIGHTS), create_mixed_table(repeated_rows))
    )
    assert weighted.width == pytest.approx(repeated.width)
    assert_allclose(weighted.cardinalities()[repeated_rows], repeated.cardinalities())


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e15), ("float32", 1e7), ("int64", 2**60)])
@pytest.mark.parametrize("scale", SCALES)
def test_large_offset_does_not_change_distances(dtype, offset, scale):
    data = np.random.default_rng(3).integers(0, 4, (OBJECT_COUNT, 2)).astype(dtype)
    actual = gg.distances(data + np.array(offset, dtype), scale=scale)
    assert actual.dtype == ("float32" if dtype == "float32" else "float64")
    assert_allclose(actual, naive.distances(data, scale=scale), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_pairs_on_the_radius_are_inside(backend, dtype):
    grid = np.array(list(itertools.product(range(8), repeat=2)), dtype)
    expected = ((grid[:, None] - grid) ** 2).sum(axis=2) <= 25
    with gg.config(engine=backend.engine):
        R = gg.kernel_relation(backend.array(grid), radius=5 / 7)
    assert_array_equal(backend.host(R.cardinalities()), expected.sum(axis=1))


def test_relation_keeps_its_settings():
    reports = []
    with gg.config(dtype="float32", progress=lambda *report: reports.append(report)):
        R = gg.kernel_relation(X)
    reports.clear()
    assert R.to_dense().dtype == "float32"
    assert reports


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.kernel_relation(X, kernel="cubic"), "kernel is 'cubic'"),
        (lambda: gg.kernel_relation(X, metric="minkowski"), "metric is 'minkowski'"),
        (lambda: gg.kernel_relation(X, scale="robust"), "scale is 'robust'"),
        (lambda: gg.kernel_relation(X, divergence="kl"), "divergence is 'kl'"),
        (lambda: gg.kernel_relation(X, width=0), "width is 0"),
        (lambda: gg.kernel_relation(X, width="wide"), "width is 'wide'"),
        (lambda: gg.kernel_relation(X, threshold=1.1), "threshold is 1.1"),
        (lambda: gg.kernel_relation(X, radius=-1), "radius is -1"),
        (lambda: gg.kernel_relation(X, radius=1, threshold=0.5), "only one"),
        (lambda: gg.kernel_relation(X * 1e200, scale=None), "too much to square"),
        (lambda: gg.kernel_relation(X).granules([OBJECT_COUNT]), f"objects holds {OBJECT_COUNT}"),
        (lambda: gg.kernel_relation(X).granules([0.5]), "must be a list of indices"),
        (lambda: gg.kernel_relation(X).cardinalities([1, 2]), "weights has shape"),
        (lambda: gg.kernel_relation(X) & np.eye(2), "same objects"),
        (lambda: gg.uncertainty("text"), "must be a Relation or a matrix"),
        (lambda: gg.uncertainty([[1, 1.4], [0, 1]]), r"relation\[0, 1\] is 1.4"),
        (lambda: gg.Table.from_distributions({"a": [[1, 0], [1.2, -0.2]]}), "Attribute 'a' in row 1 has the prob"),
        (lambda: gg.Table.from_distributions({"a": [[1, 0], [3, 4]]}), "Attribute 'a' in row 1 sums to 7"),
        (lambda: gg.distances(np.zeros((2_000_000, 1))), "needs 32,000.0 GB"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(gg.InputError, match=message):
        call()


def test_long_integers_keep_their_order_and_their_identity(backend):
    values = backend.array([[-(2**62)], [2**62], [2**62 + 2**61]])
    np.testing.assert_allclose(backend.host(gg.distances(values))[0], [0, 0.8, 1])
    codes = gg.Table(backend.array([[-1], [2**60], [2**60 + 1]]), nominal=[0])
    assert backend.host(gg.partition(codes).labels).tolist() == [0, 1, 2]


@pytest.mark.parametrize("weight", [1e-320, 1e308])
def test_extreme_weights_raise_input_error(weight):
    with pytest.raises(gg.InputError, match="Divide them all"):
        gg.Table([[0], [1]], weights=[weight, weight])


def test_float32_arithmetic_keeps_the_automatic_width():
    X = np.random.default_rng(1).standard_normal((20_000, 8))
    with gg.config(dtype="float32"):
        float32_relation = gg.kernel_relation(X)
    assert float32_relation.width == gg.kernel_relation(X).width
