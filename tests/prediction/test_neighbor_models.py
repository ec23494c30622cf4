import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import gran_gpu as gg
from gran_gpu.estimators.fuzzy_rough import FuzzyRoughClassifier, FuzzyRoughRegressor
from gran_gpu.estimators.instance_selector import InstanceSelector
from gran_gpu.prediction.instances import select_instances
from gran_gpu.prediction.labels import score_labels
from tests.prediction import naive

ESTIMATORS = [FuzzyRoughClassifier(), FuzzyRoughRegressor(), InstanceSelector()]
RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(60, 3)), RNG.normal(size=(12, 3))
VALUES = X[:, 0] + 0.4 * RNG.normal(size=60)
Y = np.digitize(VALUES, [-0.5, 0.5])
WEIGHTS = RNG.integers(0, 4, 60)
FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(60) % 9, X[:, 0], np.nan),
        "color": RNG.choice(["red", "blue", None], 60),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(300, size=60), "D"),
        "tags": [{"a", "b"} if value > 0 else {"c"} for value in X[:, 1]],
    }
)
NEW_FRAME = pd.DataFrame(
    {
        "size": [-3, 3, np.nan],
        "color": ["green", None, "red"],
        "date": pd.to_datetime(["2020-03-01", None, "2031-01-01"]),
        "tags": [{"z"}, {"a"}, None],
    }
)


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks_pass(estimator, check):
    with gg.config(engine="portable"):
        check(estimator)


def test_classifier_matches_naive_reference(backend):
    count, sharpness, _ = naive.tune_classifier(naive.compute_distances(X, X, [2, 1, 0.5]), Y)
    expected = softmax(sharpness * naive.compute_margins(naive.compute_distances(QUERIES, X, [2, 1, 0.5]), Y, count), 1)
    classifier = FuzzyRoughClassifier(attribute_weights=[2, 1, 0.5]).fit(backend.array(X), backend.array(Y))
    assert classifier.n_neighbors_ == count
    assert_allclose(backend.host(classifier.predict_proba(backend.array(QUERIES))), expected, atol=1e-10)
    assert_array_equal(backend.host(classifier.predict(backend.array(QUERIES))), expected.argmax(axis=1))
    assert_allclose(classifier.predict_proba(QUERIES), expected, atol=1e-10)


def test_regressor_matches_naive_reference(backend):
    distances = naive.compute_distances(X, X) + np.diag(np.full(60, np.inf))
    count = min(
        (1, 2, 3, 5, 8, 13, 20, 32, 50),
        key=lambda count: np.sum(([naive.predict_value(row, VALUES, count) for row in distances] - VALUES) ** 2),
    )
    regressor = FuzzyRoughRegressor(attribute_weights=None).fit(backend.array(X), backend.array(VALUES))
    expected = [naive.predict_value(row, VALUES, count) for row in naive.compute_distances(QUERIES, X)]
    assert regressor.n_neighbors_ == count
    assert_allclose(backend.host(regressor.predict(backend.array(QUERIES))), expected)


def test_label_scores_match_naive_reference(backend):
    attribute_weights = FuzzyRoughClassifier().fit(X, Y).attribute_weights_
    distances = naive.compute_distances(X, X, attribute_weights + attribute_weights.mean())
    probabilities = naive.tune_classifier(distances, Y)[2]
    result = score_labels(backend.array(X), backend.array(Y))
    assert_allclose(backend.host(result.scores), probabilities[np.arange(60), Y], atol=1e-8)
    assert_array_equal(backend.host(result.suggested_labels), probabilities.argmax(axis=1))


def test_instance_selection_matches_naive_reference(backend):
    indices, qualities = naive.select_instances(X, Y, 20)
    result = select_instances(backend.array(X), backend.array(Y))
    assert len(result) < len(X)
    assert_array_equal(backend.host(result.indices), indices)
    assert_allclose(backend.host(result.qualities), qualities)


@pytest.mark.parametrize("owa", naive.OWA_WEIGHTS)
def test_memberships_match_naive_reference_with_copies(owa):
    classifier = FuzzyRoughClassifier(30, attribute_weights=None, scale="minmax", owa=owa).fit(X, Y, WEIGHTS)
    rows, queries = np.repeat(np.arange(60), WEIGHTS), 2 * QUERIES
    complements = np.minimum(1, (np.abs(queries[:, None] - X[rows]) / np.ptp(X[rows], axis=0)).mean(axis=2))
    assert_allclose(
        classifier.predict_memberships(queries), (1 + naive.compute_margins(complements, Y[rows], 30, owa)) / 2
    )


def test_memberships_equal_the_scores_of_fuzzy_rough_learn():
    peer = pytest.importorskip("frlearn.classifiers").FRNN()(X, Y)
    classifier = FuzzyRoughClassifier(20, attribute_weights=None, scale="minmax").fit(X, Y)
    assert_allclose(classifier.predict_memberships(3 * QUERIES), peer(3 * QUERIES), atol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("data", [X, np.sign(X)], ids=["distinct", "truth table"])
def test_weights_equal_shuffled_copies_under_a_small_memory_budget(estimator, data):
    rows, method = np.random.default_rng(1).permutation(np.repeat(np.arange(60), WEIGHTS)), "predict"
    method += "_proba" * hasattr(estimator, "predict_proba")
    expected = getattr(clone(estimator).fit(data[rows], Y[rows]), method)(QUERIES)
    with gg.config(memory=100_000):
        assert_allclose(getattr(clone(estimator).fit(data, Y, WEIGHTS), method)(QUERIES), expected, atol=1e-9)


def test_weights_and_missing_labels_work_on_every_array_library(backend):
    data, labels = np.sign(X), np.where(np.arange(60) % 10, Y, np.nan)
    arrays = backend.array(data), backend.array(labels)
    for function, field in ((score_labels, "scores"), (select_instances, "qualities")):
        expected = getattr(function(data, labels, weights=WEIGHTS), field)
        assert_array_equal(np.isnan(expected), np.isnan(labels) | (WEIGHTS == 0))
        assert_allclose(backend.host(getattr(function(*arrays, weights=backend.array(WEIGHTS)), field)), expected)


def test_fractional_weights_do_not_depend_on_their_sum():
    first, second = (FuzzyRoughClassifier().fit(X, Y, (WEIGHTS + 0.5) * factor) for factor in (1, 2.0**-20))
    assert_allclose(first.predict_proba(QUERIES), second.predict_proba(QUERIES))
    assert first.score(X, Y) > 0.7
    assert_allclose(FuzzyRoughRegressor().fit([[0], [1]], [3, 5], [1.9, 0.1]).predict([[0]]), 3)


@pytest.mark.parametrize("estimator", ESTIMATORS[:2], ids=repr)
def test_informative_attributes_get_the_largest_weights(estimator):
    rng = np.random.default_rng(0)
    data = np.c_[rng.normal(size=(300, 4)), rng.integers(3, size=(300, 2)), rng.integers(100, size=300)]
    fitted = clone(estimator).set_params(nominal=[4, 5, 6]).fit(data, 1 * ((data[:, 1] > 0) ^ (data[:, 4] == 1)))
    assert set(np.argsort(fitted.attribute_weights_)[-2:]) == {1, 4}
    assert fitted.attribute_weights_[6] in (0, 1)


def test_tied_classes_share_the_probability_by_their_counts():
    data, counts = np.repeat([[0], [1], [2]], 2, axis=0), [300, 100, 100, 300, 200, 900]
    classifier = FuzzyRoughClassifier().fit(data, [0, 1] * 3, counts)
    assert_allclose(classifier.predict_proba([[0], [1]]), [[0.75, 0.25], [0.25, 0.75]], atol=0.01)
    assert FuzzyRoughClassifier(1).fit([[0], [2], [9]], ["a", "b", "b"]).predict([[1]]) == ["b"]


def test_copies_do_not_predict_each_other():
    labels = np.random.default_rng(0).integers(2, size=60)
    assert abs(score_labels(np.tile(X, (3, 1)), np.tile(labels, 3)).scores.mean() - 0.5) < 0.1


def test_equal_rows_with_conflicting_labels_vote():
    labels = np.random.default_rng(0).integers(2, size=60)
    result = score_labels(np.r_[X, X[[0] * 20]], np.r_[labels, [1 - labels[0]] * 20])
    assert result.scores[0] < 0.1
    assert result.scores[-1] > 0.85
    assert result.suggested_labels[0] != labels[0]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_degenerate_tables_get_predictions(estimator):
    assert_allclose(clone(estimator).fit([[1.0]], [7]).predict([[1.0], [5.0]]), 7)
    assert_allclose(clone(estimator).fit(X, np.full(60, 7)).predict(QUERIES), 7)
    assert_allclose(clone(estimator).fit(np.ones((3, 2)), [1, 1, 0]).predict([[1, 1]]).round(), 1)
    assert_allclose(clone(estimator).fit(X[:5], np.arange(5)).predict(X[:5]), np.arange(5), atol=1e-9)


@pytest.mark.parametrize(("class_weight", "factors"), [("balanced", 1 / np.bincount(Y)), ({0: 5, 2: 0}, [5, 1, 0])])
def test_class_weights_multiply_the_probabilities(class_weight, factors):
    expected = FuzzyRoughClassifier().fit(X, Y).predict_proba(QUERIES) * factors
    classifier = FuzzyRoughClassifier(class_weight=class_weight).fit(X, Y)
    assert_allclose(classifier.predict_proba(QUERIES), expected / expected.sum(axis=1, keepdims=True))
    assert_array_equal(classifier.predict(QUERIES), expected.argmax(axis=1))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_new_rows_may_have_unseen_and_missing_values_but_need_all_columns(estimator):
    fitted = clone(estimator).fit(FRAME, Y)
    predictions = fitted.predict(NEW_FRAME)
    assert predictions[0] < predictions[1]
    assert 0 <= predictions[2] <= 2
    with pytest.raises(ValueError, match="- color"):
        fitted.predict(NEW_FRAME.drop(columns="color"))


@pytest.mark.xdist_group("joblib")
def test_searched_estimators_predict_alike_in_a_new_process():
    searches = [
        GridSearchCV(estimator, {"n_neighbors": [1, 9]}, n_jobs=2, cv=2, error_score="raise")
        for estimator in ESTIMATORS
    ]
    estimators = [search.fit(FRAME, Y).best_estimator_ for search in searches]
    script = "import pickle, sys; all, X = pickle.load(sys.stdin.buffer); print([e.predict(X).tolist() for e in all])"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((estimators, NEW_FRAME)))
    assert output.decode().strip() == str([estimator.predict(NEW_FRAME).tolist() for estimator in estimators])


def test_flipped_labels_get_the_lowest_scores_and_are_reported():
    rng = np.random.default_rng(0)
    classes, is_flipped = np.arange(200) % 2, rng.random(200) < 0.1
    data, names = rng.normal(size=(200, 3)) + np.outer(classes, [5, 0, 0]), np.array(["<no>", "yes"])
    result = score_labels(data, names[classes ^ is_flipped])
    assert average_precision_score(is_flipped, -result.scores) > 0.9
    assert np.mean(result.suggested_labels == names[classes]) > 0.95
    assert repr(result).splitlines()[3].split()[0] == str(result.to_frame()["score"].idxmin())
    assert "&lt;no&gt;" in result._repr_html_()


def test_instance_selection_never_empties_a_class():
    labels = np.where(np.arange(60) == 7, 3, Y)
    result = select_instances(X, labels)
    assert result.qualities[7] < result.threshold
    assert result.to_frame()["selected"][7]


def test_resampling_keeps_the_input_types():
    selector = InstanceSelector()
    frame, labels = selector.fit_resample(FRAME, pd.Series(Y))
    assert frame.equals(FRAME.iloc[selector.sample_indices_])
    assert labels.equals(pd.Series(Y).iloc[selector.sample_indices_])
    array, label_list = selector.fit_resample(X, Y.tolist())
    assert_array_equal(array, X[selector.sample_indices_])
    assert label_list == Y[selector.sample_indices_].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors is 0"),
        ({"n_neighbors": "all"}, "n_neighbors is 'all'"),
        ({"owa": "flat"}, "owa is 'flat'"),
        ({"attribute_weights": "learn"}, "attribute_weights is 'learn'"),
        ({"attribute_weights": [1, 2]}, "there are 3 attributes"),
        ({"attribute_weights": [0, 0, 0]}, "at least one must be positive"),
        ({"class_weight": {"0": 2}}, "has the key '0'"),
        ({"class_weight": {0: -1}}, "class_weight is -1"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        FuzzyRoughClassifier(**options).fit(X, Y)
