"""Estimators that release 0.1.0 fitted on scikit-learn's wine frame load whole, and work."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine

import gran_gpu as gg

X, Y = load_wine(return_X_y=True, as_frame=True)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_estimator(name):
    estimator = pickle.loads((Path(__file__).with_name("pickles") / f"{name}-d514a35.pickle").read_bytes())
    return pickle.loads(pickle.dumps(estimator))  # it can also be stored again


@pytest.mark.parametrize(
    ("name", "expected_names"),
    [
        ("selector", ("flavanoids", "color_intensity", "proline", "od280/od315_of_diluted_wines")),
        ("fuzzy_selector", ("proline", "color_intensity", "hue")),
    ],
)
def test_selector_transforms_reports_and_refits(name, expected_names):
    selector = load_estimator(name)
    assert selector.reduct_.names == expected_names
    assert selector.transform(X).equals(X[[column for column in X if column in expected_names]])
    assert expected_names[0] in repr(selector.reduct_)
    assert expected_names[0] in selector.reduct_._repr_html_()
    assert selector.reduct_.plot().axes
    assert repr(selector).startswith("ReductSelector(")
    assert clone(selector).fit(X, Y).get_support().any()


def test_clustering_keeps_its_hierarchy_and_its_meaning():
    model = load_estimator("clustering")
    expected = gg.hierarchy(gg.kernel_relation(X))
    np.testing.assert_allclose(model.hierarchy_.to_linkage(), expected.to_linkage(), rtol=1e-12)
    labels = model.hierarchy_.partition(n_clusters=model.n_clusters, min_size=model.min_size)
    np.testing.assert_array_equal(labels, model.labels_)
    assert model.hierarchy_.plot().axes
    np.testing.assert_array_equal(clone(model).fit_predict(X), model.labels_)
