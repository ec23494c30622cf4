"""`ReductSelector` as a scikit-learn transformer."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import gran_gpu as gg
from tests.reduction.tables import draw_repeated_measures


@parametrize_with_checks([gg.ReductSelector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def orders():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "order": [f"no. {index}" for index in range(200)],
            "color": rng.choice(["red", "green", "blue"], 200),
            "noise": np.where(rng.random(200) < 0.2, np.nan, rng.normal(size=200)),
            "price": rng.normal(size=200),
        }
    )
    frame.loc[:9, "color"] = None
    return frame, np.where((frame["color"] == "red") | (frame["price"] > 0.5), "kept", "returned")


def test_a_raw_frame_keeps_its_cells(orders):
    frame, y = orders
    selector = gg.ReductSelector().fit(frame, y)
    assert selector.support_.tolist() == [False, True, False, True]
    assert selector.get_feature_names_out().tolist() == ["color", "price"] == sorted(selector.reduct_.names)
    pd.testing.assert_frame_equal(selector.transform(frame), frame[["color", "price"]])
    pd.testing.assert_frame_equal(selector.set_output(transform="pandas").transform(frame), frame[["color", "price"]])


def test_polars_frame_stays_a_polars_frame(orders):
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(orders[0])
    assert gg.ReductSelector().fit_transform(frame, orders[1]).equals(frame.select("color", "price"))


def test_set_output_names_the_columns_of_an_array():
    X = np.random.default_rng(0).normal(size=(100, 3))
    reduced = gg.ReductSelector().set_output(transform="pandas").fit_transform(X, X[:, 1] > 0)
    pd.testing.assert_frame_equal(reduced, pd.DataFrame({"x1": X[:, 1]}), check_column_type=False)


def test_arrays_stay_on_their_device(backend):
    X = np.random.default_rng(0).normal(size=(100, 4))
    reduced = gg.ReductSelector().fit_transform(backend.array(X), backend.array(X[:, 2] > 0))
    np.testing.assert_array_equal(backend.host(reduced), X[:, [2]])


def test_sample_weight_decides_which_rows_count():
    X, first_half = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) < 100
    y = np.where(first_half, X[:, 0], X[:, 3]) > 0
    assert gg.ReductSelector().fit(X, y, sample_weight=first_half).reduct_.attributes == (0,)
    assert gg.ReductSelector().fit(X, y, sample_weight=~first_half).reduct_.attributes == (3,)


def test_noise_still_leaves_a_feature_for_the_next_step():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)), rng.integers(2, size=100)
    assert gg.ReductSelector().fit_transform(X, y).shape == (100, 1)
    assert gg.ReductSelector(min_features=0).fit_transform(X, y).shape == (100, 0)


def test_criterion_without_a_target_fits_without_y():
    X = [["a", "p", "u"], ["a", "p", "v"], ["b", "q", "u"], ["b", "q", "v"]]
    assert gg.ReductSelector("relation_entropy").fit(X).support_.tolist() == [True, False, True]
    with pytest.raises(gg.InputError, match="requires y"):
        gg.ReductSelector().fit(X)


def test_sparse_input_stays_sparse():
    X = sparse.random_array((200, 6), density=0.5, rng=0, format="coo")
    reduced = gg.ReductSelector(required=[0]).fit_transform(X, X.toarray()[:, 4] > 0)
    assert sparse.issparse(reduced)
    np.testing.assert_array_equal(reduced.toarray(), X.toarray()[:, [0, 4]])


def test_groups_arrive_through_metadata_routing():
    X, y, subjects = draw_repeated_measures(jitter=0.02)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(gg.ReductSelector().set_fit_request(groups=True), DecisionTreeClassifier())
        results = cross_validate(pipeline, X, y, cv=GroupKFold(2), params={"groups": subjects}, return_estimator=True)
    assert [fitted[0].reduct_.attributes for fitted in results["estimator"]] == [(5,), (5,)]


@pytest.mark.xdist_group("joblib")
def test_parallel_grid_search_tunes_max_features(orders):
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    pipeline = make_pipeline(gg.ReductSelector(), encoder, DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"reductselector__max_features": [1, 2]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(orders[0][10:], orders[1][10:]).best_params_ == {"reductselector__max_features": 2}
    assert search.best_score_ > 0.95


def test_table_input_raises_input_error():
    with pytest.raises(gg.InputError, match="X is a Table"):
        gg.ReductSelector().fit(gg.Table([[0], [1]]), [0, 1])
