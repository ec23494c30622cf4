import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

import gran_gpu as gg
from gran_gpu.engine import boruvka
from gran_gpu.engine.spanning_tree import compute_spanning_tree
from gran_gpu.utils.arrays import segment_min, to_host
from tests.engine.cases import CASES, make_numeric_features


@pytest.mark.parametrize("case", [CASES[0], CASES[2], CASES[4]], ids=str)
@pytest.mark.parametrize("object_count", [2, 3, 200])
def test_tree_equals_single_linkage(backend, case, object_count):
    features, compute_distances = case.build(object_count, backend.array)
    left, right, lengths = map(to_host, compute_spanning_tree(features))
    distances = compute_distances(range(6))
    assert connected_components(coo_array((np.ones(object_count - 1), (left, right)), distances.shape))[0] == 1
    np.testing.assert_allclose(lengths, distances[left, right], atol=1e-9)
    heights = linkage(squareform(np.minimum(distances, 1e9), checks=False), "single")[:, 2]
    np.testing.assert_allclose(np.minimum(np.sort(lengths), 1e9), heights, atol=1e-9)


@pytest.mark.parametrize("column_count", [1, 2, 12])
def test_ties_close_no_cycle(backend, column_count):
    X = np.random.default_rng(0).integers(0, 40 // column_count, (700, column_count)).astype(float)
    lengths = to_host(compute_spanning_tree(make_numeric_features(X, backend.array)).lengths)
    np.testing.assert_allclose(np.sort(lengths), linkage(X, "single")[:, 2], atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_groups_that_hold_all_their_own_neighbors_are_joined(backend, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(20, 11))[rng.integers(20, size=351)] * 9 + rng.normal(size=(351, 11))).astype(dtype)
    lengths = to_host(compute_spanning_tree(make_numeric_features(X, backend.array)).lengths)
    np.testing.assert_allclose(np.sort(lengths), linkage(X, "single")[:, 2], rtol=1e-5 if dtype == "float32" else 1e-12)


def test_a_rounded_minimum_raises_instead_of_separating_components(monkeypatch):
    def compute_rounded_minima(values, *arguments):
        minima = segment_min(values, *arguments)
        return minima.astype(np.float32).astype(float) if minima.dtype == float else minima

    monkeypatch.setattr(boruvka, "segment_min", compute_rounded_minima)
    with pytest.raises(gg.BackendError, match="has a finite edge"):
        compute_spanning_tree(make_numeric_features(np.random.default_rng(0).random((50, 2)), np.asarray))
