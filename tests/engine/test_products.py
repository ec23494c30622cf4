"""Distances from a matrix product are as exact as those from differences."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gran_gpu.engine import execution, pairwise
from gran_gpu.engine.cpu import traversal
from gran_gpu.engine.products import is_product_faster
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.utils.arrays import to_host
from tests.engine.cases import make_numeric_features

COLUMN_COUNT, OBJECT_COUNT = 140, 200
ALL_COLUMNS = SubsetBatch(range(COLUMN_COUNT))


@pytest.fixture(autouse=True)
def _use_products_on_small_tables(monkeypatch):
    monkeypatch.setattr(traversal, "_MIN_QUERIES_FOR_PRODUCT", 0)
    monkeypatch.setattr(execution, "_MIN_COLUMNS_FOR_CUBLAS", 0)


def build_features(X, backend):
    features = make_numeric_features(X, backend.array)
    assert is_product_faster(features, features, ALL_COLUMNS.build_plan(features))
    return features, cdist(X, X)


def make_difficult_table(dtype):
    """A large offset, duplicate rows, and rows that differ in their last bits."""
    X = (1000 + np.random.default_rng(0).normal(size=(OBJECT_COUNT, COLUMN_COUNT))).astype(dtype)
    X[50], X[120], X[121] = X[3], np.nextafter(X[7], np.inf), X[7] + 0.01
    return X


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-14)])
def test_distances_keep_their_relative_precision(backend, dtype, rtol):
    features, expected = build_features(make_difficult_table(dtype), backend)
    distances = pairwise.compute_tiles(features, ALL_COLUMNS, "distance", [1])
    np.testing.assert_allclose(to_host(distances)[0, 0], expected, rtol=rtol, atol=0)


def test_sums_at_a_narrow_width_count_near_duplicates(backend):
    features, distances = build_features(make_difficult_table("float32"), backend)
    (sums,) = pairwise.compute_kernel_sums(features, ALL_COLUMNS, "gaussian", [0.1, 10], np.ones((1, OBJECT_COUNT)))
    expected = [np.exp(-0.5 * (distances / width) ** 2).sum(axis=1) - 1 for width in (0.1, 10)]
    np.testing.assert_allclose(to_host(sums)[0, :, 0, 0], expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ties_and_pairs_on_the_radius_are_exact(backend, dtype):
    X = (1000 + np.random.default_rng(0).integers(3, size=(OBJECT_COUNT, COLUMN_COUNT))).astype(dtype)
    features, distances = build_features(X, backend)
    np.fill_diagonal(distances, np.inf)
    assert np.any(distances == 13)
    (counts,) = pairwise.compute_kernel_sums(features, ALL_COLUMNS, "within", [13], np.ones((1, OBJECT_COUNT)))
    np.testing.assert_array_equal(to_host(counts).ravel(), np.sum(distances <= 13, axis=1))
    ((_, indices),) = pairwise.find_nearest_neighbors(features, ALL_COLUMNS, 5)
    np.testing.assert_array_equal(to_host(indices)[0], np.argsort(distances, axis=1, stable=True)[:, :5])


def test_tight_clusters_and_narrow_tables_use_differences():
    rng = np.random.default_rng(0)
    clustered = (
        rng.normal(size=(2, COLUMN_COUNT))[rng.integers(2, size=500)] + rng.normal(size=(500, COLUMN_COUNT)) / 1e3
    )
    for X in (clustered, rng.normal(size=(500, 8))):
        features = make_numeric_features(X, np.asarray)
        assert not is_product_faster(features, features, SubsetBatch(features.attributes).build_plan(features))
