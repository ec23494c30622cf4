"""Distances, kernel matrices and neighbors, between a table and itself or new rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gran_gpu as gg
from gran_gpu.engine import portable
from gran_gpu.measures.kernel_matrices import compute_kernel_matrices
from gran_gpu.relations.nearest import find_neighbors
from tests import naive

RNG = np.random.default_rng(0)
# Multiples of a power of two have exact distances, so ties and pairs on the radius are exact too.
GRID = RNG.integers(0, 5, (40, 3)) / 4
POINTS = RNG.normal(size=(30, 4))
FRAME = pd.DataFrame({"size": [1.0, 3.0, None, 5.0], "color": ["red", "red", "blue", "blue"]})
SUBSETS, WIDTHS = [[0, 2], [1], [], [0, 1, 2]], [0.5, 2]


@pytest.fixture(autouse=True)
def _use_portable_engine(request):
    with gg.config(
        engine=request.getfixturevalue("backend").engine if "backend" in request.fixturenames else "portable"
    ):
        yield


def rank_neighbors(distances, neighbor_count, excludes_self=False):
    indices = np.argsort(distances, axis=1, stable=True)
    if excludes_self:
        indices = indices[indices != np.arange(len(indices))[:, None]].reshape(len(indices), -1)
    return np.take_along_axis(distances, indices[:, :neighbor_count], axis=1), indices[:, :neighbor_count]


def create_sparse_numbers(row_count=60, column_count=150):
    """Include duplicates, near-duplicates, zero rows, missing values, and a column with a large offset."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(row_count, column_count)) * (rng.random((row_count, column_count)) < 0.04)
    values[[3, 50]], values[[7, 8]] = values[1], 0
    values[4] = values[1] * (1 + 1e-9)
    values[[10, 11, 55], [5, 5, 9]] = np.nan
    values[:, -1] = 1e9 + (np.arange(row_count) > 52) + 2 * (np.arange(row_count) == 20)
    return values


@pytest.mark.parametrize("offset", [0, 2.0**30])
def test_batch_and_neighbors_match_naive_reference(backend, offset):
    data, queries = backend.array(GRID[:30] + offset), backend.array(GRID[30:] + offset)
    distances = np.array([naive.distances(GRID[:, subset], scale=None) for subset in SUBSETS])
    for rows, arguments in ((slice(30), {}), (slice(30, None), {"queries": queries})):
        arguments["scale"], block = None, distances[:, rows, :30]
        batch = compute_kernel_matrices(data, subsets=SUBSETS, widths=WIDTHS, **arguments)
        expected = np.stack([naive.KERNELS["gaussian"](block, width) for width in WIDTHS], axis=1)
        assert_allclose(backend.host(batch), expected, atol=1e-14)
        assert_allclose(backend.host(gg.distances(data, **arguments)), block[-1], atol=1e-14)
        assert_array_equal(backend.host(compute_kernel_matrices(data, radius=0.75, **arguments)), block[-1] <= 0.75)
        nearest, indices = map(backend.host, find_neighbors(data, 4, **arguments))
        expected_nearest, expected_indices = rank_neighbors(block[-1], 4, "queries" not in arguments)
        assert_allclose(nearest, expected_nearest, atol=1e-14)
        assert_array_equal(indices, expected_indices)


def test_near_duplicates_in_wide_float32_data_keep_their_distances(backend):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(70, 40)) + 100).astype(np.float32)
    queries = data.copy()
    queries[1::2, 0] = np.nextafter(queries[1::2, 0], np.float32(0))
    arguments = {"queries": backend.array(queries), "scale": None}
    nearest, indices = map(backend.host, find_neighbors(backend.array(data), 2, **arguments))
    expected_nearest, expected_indices = rank_neighbors(cdist(queries, data), 2)
    assert nearest.dtype == np.float32
    assert_allclose(nearest, expected_nearest, rtol=1e-5)
    assert_array_equal(indices, expected_indices)


@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}, {"threshold": 0}, {"kernel": "linear", "width": 2}])
def test_kernel_matrix_equals_dense_relation(options):
    options |= {"attribute_weights": {"size": 3}}
    expected = gg.kernel_relation(FRAME, **options).to_dense()
    assert_allclose(compute_kernel_matrices(FRAME, **options), expected)
    assert_allclose(compute_kernel_matrices(FRAME, queries=FRAME[:2], **options), expected[:2])
    by_subset = compute_kernel_matrices(FRAME, subsets=[["color"]], **options)
    assert_allclose(by_subset, [gg.kernel_relation(FRAME, attributes=["color"], **options).to_dense()])


def test_queries_use_the_scales_and_categories_of_the_data():
    queries = pd.DataFrame({"color": ["green", "red"], "size": [9.0, None]})
    assert_allclose(gg.distances(FRAME, queries=queries) ** 2, [[5, 3.25, 4.25, 2], [1.25, 1, 1, 2.25]])
    complete = FRAME.dropna()
    assert_allclose(gg.distances(complete, queries=queries[1:], metric="manhattan"), [[1.25**0.5, 1, 1.25**0.5 + 1]])


def test_attribute_weights_multiply_distances_and_the_automatic_width():
    factors = np.array([2, 0, 0.5, 1])
    weighted, scaled = (
        gg.kernel_relation(POINTS, attribute_weights=factors, scale=None),
        gg.kernel_relation(POINTS * factors, scale=None),
    )
    assert weighted.width == pytest.approx(scaled.width)
    assert_allclose(weighted.to_dense(), scaled.to_dense())


def test_infinitely_distant_neighbors_are_listed_by_index():
    table = gg.Table(pd.DataFrame({"tags": [{"a"}, {"b"}, {"c"}, {"a"}]}))
    nearest, indices = find_neighbors(table, 2)
    assert indices.tolist() == [[3, 1], [0, 2], [0, 1], [0, 1]]
    assert np.isinf(nearest).tolist() == [[False, True], [True, True], [True, True], [False, True]]
    assert find_neighbors(table, 3, queries=table.take([2]))[1].tolist() == [[2, 0, 1]]


def test_cosine_distance_matches_scipy_on_each_subset(backend):
    data, subsets = backend.array(POINTS), [[0, 1], [0, 1, 3], [0, 1, 2, 3]]
    distances = np.array([cdist(POINTS[:, subset], POINTS[:, subset], "cosine") for subset in subsets])
    options = {"metric": "cosine", "width": 0.5}
    batch = compute_kernel_matrices(data, queries=data[:7, :], subsets=subsets, **options)
    assert_allclose(backend.host(batch), naive.KERNELS["gaussian"](distances[:, :7], 0.5), atol=1e-14)
    nearest, indices = map(backend.host, find_neighbors(data, 3, metric="cosine"))
    expected_nearest, expected_indices = rank_neighbors(distances[-1], 3, excludes_self=True)
    assert_allclose(nearest, expected_nearest, atol=1e-14)
    assert_array_equal(indices, expected_indices)


def test_cosine_metric_reaches_measures_hierarchies_and_criteria():
    wide, labels = np.random.default_rng(0).normal(size=(80, 40)), np.arange(80) % 2
    wide[:, 0], wide[5] = 3, 0
    wide[6], wide[7] = wide[5], 4 * wide[8]
    distances = np.nan_to_num(cdist(wide, wide, "cosine"), nan=1)
    distances[5:7, 5:7] = 0
    matrix, options = naive.KERNELS["gaussian"](distances, 0.5), {"metric": "cosine", "width": 0.5}
    relation = gg.kernel_relation(wide, **options)
    assert_allclose(gg.distances(wide, metric="cosine"), distances, atol=1e-14)
    assert_allclose(relation.cardinalities(), matrix.sum(axis=1))
    assert_allclose(gg.hierarchy(relation).to_dense(), naive.closure(matrix))
    assert_allclose(gg.approximations(relation, labels).lower, gg.approximations(matrix, labels).lower, atol=1e-14)
    profile = gg.uncertainty_profile(wide, attributes=[0, 1, 2], widths=0.5, metric="cosine")
    expected = [gg.uncertainty(gg.kernel_relation(wide[:, :count], **options)).entropy for count in (1, 2, 3)]
    assert_allclose(profile.entropy[:, 0], expected)
    result = gg.reduct(wide[:, :4], labels, criterion=gg.criteria.FuzzyDependency(**options), max_attributes=2)
    selected = gg.kernel_relation(wide, attributes=result.attributes, **options)
    assert result.scores[-1] == pytest.approx(gg.approximations(selected, labels).positive.mean())


def test_cosine_standardizes_on_request_and_imputes_the_mean():
    data = POINTS + 5
    data[0, 0] = np.nan
    filled = np.where(np.isnan(data), np.nanmean(data, axis=0), data)
    standardized = (filled - filled.mean(axis=0)) / np.nanstd(data, axis=0)
    for scale, vectors in ((None, filled), ("minmax", filled), ("standard", standardized)):
        assert_allclose(gg.distances(data, metric="cosine", scale=scale), cdist(vectors, vectors, "cosine"), atol=1e-14)
    assert gg.kernel_relation(FRAME, attributes=["size"], metric="cosine").to_dense().min() == 1


@pytest.mark.parametrize("scale", ["minmax", "standard", None])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_sparse_numbers_match_their_dense_form(metric, scale):
    values = create_sparse_numbers()[:, : -1 if metric == "cosine" else None]
    values[:, 0], weights = np.arange(len(values)) % 9 == 5, np.arange(52) % 7
    table_options = {"weights": weights, "nominal": [] if metric == "cosine" else [0]}
    dense, stored = (gg.Table(convert(values[:52]), **table_options) for convert in (np.asarray, sparse.csr_array))
    options = {"metric": metric, "scale": scale, "attribute_weights": {5: 2, 6: 0}}
    relation = gg.kernel_relation(stored, **options)
    assert bool(relation._features.sparse_tables) == ((metric, scale) != ("cosine", "standard"))
    assert_allclose(relation.cardinalities(), gg.kernel_relation(dense, **options).cardinalities())
    assert_allclose(gg.distances(stored, **options), gg.distances(dense, **options), rtol=1e-12, atol=1e-14)
    expected = gg.distances(dense, queries=values[48:], **options)
    for queries in (values[48:], sparse.coo_matrix(values[48:])):
        assert_allclose(gg.distances(stored, queries=queries, **options), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_numbers_give_the_same_width_hierarchy_and_neighbors(dtype):
    values = create_sparse_numbers(450)[:, :-1]
    dense, stored = (gg.kernel_relation(convert(values)) for convert in (np.asarray, sparse.csr_array))
    assert stored.width == pytest.approx(dense.width)
    binary = (values[:100] > 0).astype(dtype)
    assert_array_equal(find_neighbors(sparse.csr_array(binary), 5)[1], find_neighbors(binary, 5)[1])
    hierarchies = [gg.hierarchy(gg.kernel_relation(convert(binary))) for convert in (np.asarray, sparse.csr_array)]
    assert_allclose(hierarchies[1].to_linkage(), hierarchies[0].to_linkage())
    rows = sparse.csr_array(np.eye(2, 200, dtype=dtype))
    assert gg.distances(rows[[0]], queries=rows[[1]], scale=None)[0, 0] == pytest.approx(2**0.5)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_compiled_sparse_distances_are_symmetric_and_match_the_dense_form(monkeypatch, metric):
    values = np.nan_to_num(create_sparse_numbers(61))
    values[:, 0] = np.arange(61) % 9 == 5
    dense, stored = (gg.Table(convert(values), nominal=[0]) for convert in (np.asarray, sparse.csr_array))
    expected = gg.distances(dense, metric=metric, scale=None)
    monkeypatch.setattr(portable, "store_similarities", lambda *arguments: pytest.fail("the portable engine ran"))
    with gg.config(engine="fused"):
        actual = gg.distances(stored, metric=metric, scale=None)
        assert_array_equal(gg.distances(stored, queries=values[48:], metric=metric, scale=None), actual[48:])
    assert_allclose(actual, expected, rtol=1e-12, atol=0)
    assert_array_equal(actual, actual.T)


@pytest.mark.gpu
def test_sparse_numbers_on_a_gpu_match_the_cpu():
    data = sparse.csr_array(create_sparse_numbers())
    with gg.config(backend="cupy"):
        actual = gg.distances(data, queries=data[:5])
    assert_allclose(actual, gg.distances(data)[:5])


def test_sparse_numbers_take_memory_for_their_non_zero_cells():
    data = sparse.random_array((600, 20_000), density=5e-4, format="csr", rng=0)
    expected = find_neighbors(data[:, :], 1, scale=None)[0]  # also imports the modules
    tracemalloc.start()
    try:
        size = gg.kernel_relation(data, attributes=range(15_000)).cardinalities()[0]
        assert_array_equal(find_neighbors(data, 1, scale=None)[0], expected)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size > 1
    assert peak_bytes < 8 * 600 * 20_000 / 4


def test_sparse_set_column_matches_naive_reference():
    rng = np.random.default_rng(0)
    memberships = rng.random((50, 300)) < 0.03
    memberships[:, 0], memberships[9] = True, memberships[0] | (np.arange(300) == 0)
    frame = pd.DataFrame({"tags": [set(np.flatnonzero(row).tolist()) for row in memberships], "size": rng.random(50)})
    expected = naive.combined(
        [
            naive.distribution_distances(memberships / memberships.sum(axis=1, keepdims=True)),
            naive.numeric_distances(frame["size"].to_numpy(), None),
        ],
        50,
    )
    relation = gg.kernel_relation(frame, width=2, scale=None)
    assert relation._features.sparse_tables
    assert_allclose(relation.cardinalities(), naive.KERNELS["gaussian"](expected, 2).sum(axis=1))
    assert_allclose(gg.hierarchy(relation).to_dense(), naive.closure(naive.KERNELS["gaussian"](expected, 2)))
    nearest, indices = find_neighbors(frame[:45], 3, queries=frame[45:], scale=None)
    expected_nearest, expected_indices = rank_neighbors(expected[45:, :45], 3)
    assert_allclose(nearest, expected_nearest)
    assert_array_equal(indices, expected_indices)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.distances(FRAME, queries=FRAME.rename(columns={"size": "area"})), "lacks 'size', and adds 'area'"),
        (lambda: gg.distances(FRAME, queries=gg.Table(FRAME.assign(age=1.5))), "queries must .* but adds 'age'"),
        (lambda: gg.distances(GRID, queries=GRID[:, :2]), "queries is invalid.* 2 columns.*'x0', 'x1'.* 'x2'"),
        (lambda: gg.distances(FRAME, metric="cosine"), "needs numeric attributes, but 'color'"),
        (lambda: gg.distances(GRID, attribute_weights=[1, 2]), "there are 3 attributes"),
        (lambda: gg.distances(sparse.eye_array(200) * 1e200, scale=None), "'x0' reaches 1e.200 in row 0"),
        (lambda: find_neighbors(GRID, 40), "only 39 other objects"),
        (lambda: find_neighbors(GRID, 0), "at least 1"),
        (lambda: compute_kernel_matrices(GRID, widths=[1], radius=1), "widths and radius are alternatives"),
        (lambda: compute_kernel_matrices(GRID, widths=[1, 0]), r"widths\[1\] is 0"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(gg.InputError, match=message):
        call()


def test_results_that_cannot_fit_are_refused():
    data = np.zeros((200_000, 1))
    with pytest.raises(gg.TooLargeError, match="1 × 100 × 200,000 × 200,000 array"):
        compute_kernel_matrices(data, subsets=[[0]], widths=np.ones(100))
    with pytest.raises(gg.TooLargeError, match="199,999 neighbors of 200,000 queries"):
        find_neighbors(data, 199_999)
