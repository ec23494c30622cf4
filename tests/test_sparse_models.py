"""Neighbor models and clustering keep sparse numbers sparse, and give the results of the dense array."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gran_gpu as gg


@pytest.fixture(autouse=True)
def _use_portable_engine():
    with gg.config(engine="portable"):
        yield


def create_table(row_count=90, column_count=140):
    """Return values with one informative attribute, one binary attribute and a duplicate row, and their classes."""
    rng = np.random.default_rng(0)
    values = sparse.random_array((row_count, column_count), density=0.04, rng=rng).toarray()
    classes = np.arange(row_count) % 3
    values[:, 5], values[:, 9] = classes * rng.uniform(0.8, 1.2, row_count), rng.random(row_count) < 0.3
    values[3] = values[0]
    return values, classes


@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "scale": None}], ids=str)
def test_classifier_equals_its_dense_form(options):
    values, classes = create_table()
    values[:, 50] = np.linspace(0.1, 0.5, len(values))  # or else rounding would order the orthogonal rows
    dense, stored = (
        gg.FuzzyRoughClassifier(**options).fit(convert(values[:70]), classes[:70])
        for convert in (np.asarray, sparse.csr_array)
    )
    assert_allclose(stored.attribute_weights_, dense.attribute_weights_, rtol=1e-3)
    values[75, 2] = np.nan
    for queries in (values[70:], sparse.csr_array(values[70:])):
        assert_allclose(stored.predict_proba(queries), dense.predict_proba(values[70:]), atol=1e-3)


def test_weights_are_learned_for_nominal_attributes_beside_sparse_numbers():
    values, classes = create_table()
    dense, stored = (
        gg.FuzzyRoughRegressor(nominal=[9]).fit(convert(values), classes * 1.5).attribute_weights_
        for convert in (np.asarray, sparse.csr_array)
    )
    assert_allclose(stored, dense, rtol=1e-3)
    assert stored.argmax() == 5


@pytest.mark.parametrize("has_missing", [False, True])
def test_clustering_equals_its_dense_form(has_missing):
    values, _ = create_table()
    values[7, 5] = np.nan if has_missing else 0
    dense, stored = (gg.QuotientClustering(4).fit(convert(values)) for convert in (np.asarray, sparse.csr_array))
    assert_array_equal(stored.labels_, dense.labels_)
    assert_array_equal(stored.predict(sparse.csr_array(values[:20] * 1.1)), dense.predict(values[:20] * 1.1))


def test_rounding_errors_do_not_break_cosine_ties():
    words = (np.random.default_rng(0).random((150, 140)) < 0.03).astype(float)
    dense, stored = (
        gg.QuotientClustering(3, metric="cosine").fit_predict(convert(words))
        for convert in (np.asarray, sparse.csr_array)
    )
    assert_array_equal(stored, dense)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_cosine_models_ignore_the_length_of_a_row(convert):
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    values = np.zeros((90, 150))
    for row, class_id in zip(values, classes, strict=True):
        row[50 * class_id + rng.choice(12, 8, replace=False)] = rng.uniform(1, 2, 8) * 10 ** rng.uniform(-3, 3)
    options = {"metric": "cosine", "scale": None}
    assert_array_equal(gg.QuotientClustering(3, **options).fit_predict(convert(values)), classes)
    classifier = gg.FuzzyRoughClassifier(**options).fit(convert(values[:60]), classes[:60])
    assert_array_equal(classifier.predict(convert(values[60:])), classes[60:])
    assert_array_equal(classifier.predict_memberships(convert(values[60:])).argmax(axis=1), classes[60:])
    assert set(classes[gg.select_instances(convert(values), classes, **options).indices]) == {0, 1, 2}


@pytest.mark.parametrize("estimator", [gg.FuzzyRoughClassifier, gg.FuzzyRoughRegressor, gg.QuotientClustering])
def test_a_fitted_model_stores_only_the_non_zero_cells(estimator):
    data = sparse.random_array((300, 1000), density=0.005, format="csr", rng=0)
    assert len(pickle.dumps(estimator().fit(data, np.arange(300) % 2))) < 300 * 1000
