"""The shared-neighbor relation, and the clusters that it gives."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gran_gpu as gg
from gran_gpu.closure import components
from gran_gpu.closure.neighbor_relation import _compute_overlaps, build_neighbor_relation
from gran_gpu.engine.average_linkage import merge_by_average_linkage

LATTICE = np.random.default_rng(0).integers(0, 4, (90, 3)) * [0.1, 0.3, 0.7]
"""Rows with many duplicates and many tied distances."""
BLOBS, BLOB_LABELS = make_blobs([60, 30, 15], centers=[[0, 0], [12, 0], [0, 25]], random_state=0)


@pytest.fixture(autouse=True)
def _avoid_compiling(request):
    with gg.config(**({} if "backend" in request.fixturenames else {"engine": "portable"})):
        yield


def compute_closure(data, *arguments, **options):
    return gg.hierarchy(build_neighbor_relation(data, *arguments, **options)).to_dense()


def test_overlaps_are_jaccard_indices():
    indices = np.argsort(cdist(BLOBS, BLOBS), axis=1)[:, :6].astype(np.int32)
    indices[::3, -2:] = -1
    neighborhoods, expected = [set(row) - {-1} for row in indices.tolist()], np.zeros((len(BLOBS),) * 2)
    for row, own in enumerate(neighborhoods):
        for column in own - {row}:
            other = neighborhoods[column]
            expected[row, column] = expected[column, row] = len(own & other) / len(own | other)
    assert_allclose(_compute_overlaps((np.ones((len(BLOBS), 5)), indices[:, 1:])).toarray(), expected, rtol=3e-3)


@pytest.mark.parametrize("seed", range(5))
def test_average_linkage_equals_scipy_on_copied_objects(seed):
    rng = np.random.default_rng(seed)
    matrix = squareform(rng.random(190) * (rng.random(190) < 0.05 * (seed + 1)))
    weights = rng.integers(1, 4, 20)
    copies = np.repeat(np.arange(20), weights)
    heights = linkage(squareform(1 - (matrix + np.eye(20))[np.ix_(copies, copies)]), "average")[:, 2]
    _, means = merge_by_average_linkage(csr_array(matrix), weights.astype(float))
    assert_allclose(means, 1 - heights[(heights > 0) & (heights < 1 - 1e-12)])


def test_ward_merges_components_as_scipy_does():
    points = np.random.default_rng(0).random((12, 3))
    pairs = components._merge_by_ward(cdist(points, points) ** 2, np.ones(12))
    labels, sizes = np.arange(12), []
    for first, second in pairs:
        labels[labels == second] = first
        sizes.append(np.sum(labels == first))
    assert_array_equal(sizes, linkage(points, "ward")[:, 3])


def test_relation_is_a_sparse_similarity_with_the_hierarchy_of_the_estimator():
    relation = build_neighbor_relation(BLOBS, 5)
    matrix = relation.to_dense()
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(matrix.diagonal(), 1)
    assert 6 * len(BLOBS) <= relation.to_sparse().nnz <= 11 * len(BLOBS)
    expected = gg.QuotientClustering(n_neighbors=5).fit(BLOBS).hierarchy_
    assert_array_equal(gg.hierarchy(relation).to_linkage(), expected.to_linkage())


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_result_depends_on_neither_row_order_nor_engine(backend, scale):
    order = np.random.default_rng(1).permutation(len(LATTICE))
    with gg.config(engine="portable"):
        expected = gg.QuotientClustering(4, scale=scale).fit(LATTICE)
    model = gg.QuotientClustering(4, scale=scale).fit(backend.array(LATTICE[order]))
    assert adjusted_rand_score(backend.host(model.labels_), expected.labels_[order]) == 1
    assert_allclose(backend.host(model.hierarchy_.thresholds), expected.hierarchy_.thresholds, rtol=1e-12)
    assert_array_equal(backend.host(model.predict(backend.array(LATTICE[order]))), backend.host(model.labels_))


def test_weights_act_as_copies():
    weights = np.random.default_rng(0).integers(1, 5, len(BLOBS))
    copies = np.repeat(np.arange(len(BLOBS)), weights)
    weighted = compute_closure(gg.Table(BLOBS, weights=weights))
    assert_allclose(weighted[np.ix_(copies, copies)], compute_closure(BLOBS[copies]))
    assert not np.allclose(weighted, compute_closure(BLOBS))


def test_outlier_does_not_merge_distinct_rows():
    values = np.append(np.random.default_rng(0).random(50), 1e12)[:, None]
    assert gg.hierarchy(build_neighbor_relation(values)).block_counts[-1] == 51


@pytest.mark.parametrize("max_ward_components", [1, 512])
def test_components_join_by_distance(max_ward_components, monkeypatch):
    monkeypatch.setattr(components, "_MAX_WARD_COMPONENTS", max_ward_components)
    points = (np.array([0, 10, 40, 52])[:, None] + np.array([0, 0.4, 1])).reshape(-1, 1)
    for data, metric in ((points, "euclidean"), (cdist(points, points), "precomputed")):
        layers = gg.hierarchy(build_neighbor_relation(data, 2, metric=metric))
        assert_array_equal(layers.partition(n_clusters=3), np.repeat([0, 0, 1, 2], 3))
        assert_array_equal(layers.partition(n_clusters=2), np.repeat([0, 0, 1, 1], 3))


@pytest.mark.parametrize(
    ("X", "y"),
    [(BLOBS, BLOB_LABELS), make_moons(200, noise=0.05, random_state=0), make_blobs(150, 20, centers=6, random_state=0)],
)
def test_distinct_clusters_are_found_and_counted(X, y):
    for n_clusters in (y.max() + 1, "auto"):
        model = gg.QuotientClustering(n_clusters).fit(X)
        assert adjusted_rand_score(model.labels_, y) == 1
        labels = model.hierarchy_.partition(n_clusters=model.n_clusters_, min_size=model.min_size_)
        assert_array_equal(labels, model.labels_)


@pytest.mark.parametrize("column_count", [1, 2, 5, 40])
def test_uniform_noise_is_one_cluster(column_count):
    assert gg.QuotientClustering("auto").fit(np.random.default_rng(0).random((150, column_count))).n_clusters_ == 1


def test_default_recovers_the_wine_cultivars_and_allows_many_clusters():
    X, y = load_wine(return_X_y=True)
    assert adjusted_rand_score(gg.QuotientClustering(3).fit_predict(X), y) > 0.8
    assert gg.QuotientClustering(32).fit(X).n_clusters_ == 32


@pytest.mark.parametrize("categories", [["f", "m"], [0, 1]])
def test_irrelevant_category_does_not_outweigh_numbers(categories):
    frame = pd.DataFrame(BLOBS, columns=["x", "y"]).assign(sex=np.resize(categories, len(BLOBS)))
    assert adjusted_rand_score(gg.QuotientClustering(3).fit_predict(frame), BLOB_LABELS) == 1


@pytest.mark.parametrize("data", [[[1.0]], [[1.0]] * 3, [["a"], ["a"]]])
def test_one_distinct_row_is_one_cluster(data):
    assert gg.QuotientClustering("auto").fit_predict(data).tolist() == [0] * len(data)


def test_pickled_model_predicts_unseen_categories_and_missing_values():
    frame = pd.DataFrame({"size": [1, 1.1, 1.3, 5, 5.2, 5.1], "color": ["red"] * 3 + ["blue"] * 3})
    model = pickle.loads(pickle.dumps(gg.QuotientClustering().fit(frame)))
    new_rows = pd.DataFrame({"size": [6, 0, None], "color": ["green", "green", "red"]})
    assert model.predict(new_rows).tolist() == [1, 0, 0]


def test_released_pickle_keeps_the_kernel_relation_and_predicts_after_a_refit():
    X = load_wine(as_frame=True).data
    model = pickle.loads((Path(__file__).parents[1] / "released/pickles/clustering-d514a35.pickle").read_bytes())
    assert model.get_params() == gg.QuotientClustering(3, n_neighbors=None, min_size=0.05).get_params()
    with pytest.raises(NotFittedError, match="Call fit"):
        model.predict(X)
    labels = model.labels_
    assert_array_equal(model.fit(X).predict(X), labels)


@pytest.mark.parametrize("n_neighbors", [8, None])
def test_precomputed_distances_give_the_clusters_of_the_table(n_neighbors):
    X = np.vstack([BLOBS, BLOBS[:5]])
    expected = gg.QuotientClustering(3, n_neighbors=n_neighbors, scale=None).fit(X)
    for distances in (cdist(X, X), kneighbors_graph(X, 70, mode="distance")):
        model = gg.QuotientClustering(3, n_neighbors=n_neighbors, metric="precomputed").fit(distances)
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.predict(cdist(X + 0.1, X)), expected.labels_)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.eye(3), "similarities"), (np.zeros((2, 3)), "square"), (-np.ones((2, 2)), "Negative"), ([[np.nan]], "NaN")],
)
def test_invalid_distances_raise_input_error(matrix, message):
    with pytest.raises(gg.InputError, match=message):
        build_neighbor_relation(matrix, metric="precomputed")
