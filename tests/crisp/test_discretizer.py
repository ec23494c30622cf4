import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from gran_gpu.errors import DataWarning
from gran_gpu.estimators.discretizer import Discretizer

FRAME = pd.DataFrame(
    {"color": ["red", "blue"] * 10, "size": np.arange(20) / 2, "date": pd.date_range("2020-01-01", periods=20)}
)
NEW_FRAME = pd.DataFrame(
    {
        "color": ["red", "green", None],
        "size": [-100, 100, np.nan],
        "date": pd.to_datetime(["2031-01-01", "2020-01-03", None]),
    }
)
CLASSES = np.arange(20) >= 10
NEW_CODES = [[1, 0, 1], [2, 1, 0], [2, 2, 2]]


@parametrize_with_checks([Discretizer(), Discretizer("discernibility")])
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["mdlp", "discernibility"])
def test_transform_returns_the_bin_of_each_value(backend, method):
    X, y = load_iris(return_X_y=True)
    discretizer = Discretizer(method).fit(backend.array(X[::2]), backend.array(y[::2]))
    expected = [
        np.searchsorted(cuts, column) for cuts, column in zip(discretizer.cut_points_.values(), X.T, strict=True)
    ]
    assert_array_equal(backend.host(discretizer.transform(backend.array(X))), np.transpose(expected))


def test_new_rows_may_have_unseen_missing_and_out_of_range_values():
    codes = Discretizer().set_output(transform="pandas").fit(FRAME, CLASSES).transform(NEW_FRAME)
    assert (list(codes.columns), codes.to_numpy().tolist()) == (["color", "size", "date"], NEW_CODES)


def test_an_identifier_column_is_reported():
    frame = pd.DataFrame({"id": np.arange(20)})
    with pytest.warns(DataWarning, match="identifiers: 'id'"):
        assert not Discretizer().fit(frame, CLASSES).cut_points_
    assert Discretizer().fit(frame.to_numpy(), CLASSES).cut_points_["x0"].tolist() == [9.5]


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="size"):
        Discretizer().fit(FRAME, CLASSES).transform(NEW_FRAME.drop(columns="size"))


def test_a_pickle_works_in_a_new_process():
    script = "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); print(model.transform(X).tolist())"
    payload = pickle.dumps((Discretizer().fit(FRAME, CLASSES), NEW_FRAME))
    result = subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True, check=True)
    assert result.stdout.decode().strip() == str(NEW_CODES)


@pytest.mark.xdist_group("joblib")
def test_grid_search_runs_in_worker_processes():
    pipeline = make_pipeline(Discretizer(), DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"discretizer__method": ["mdlp", "discernibility"]}, cv=3, n_jobs=2)
    assert search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"].min() > 0.9
