import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import gran_gpu as gg
from gran_gpu.criteria import ConditionalEntropy
from gran_gpu.preprocessing.discretizer import find_cut_points
from tests.crisp import naive

METHODS = ["mdlp", "discernibility"]


def make_numeric_table(seed, row_count=90):
    """Return X, y and weights. Three columns depend on the class, one is noise, one is constant and one is empty."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2 + seed % 4, size=row_count)
    X = (rng.normal(size=(row_count, 6)) + y[:, None] * [4, 1.5, -2, 0, 0, 0]).round(seed % 3)
    X[:, 4], X[:, 5] = 7, np.nan
    if seed % 2:
        X[:, :3][rng.random((row_count, 3)) < 0.1] = np.nan
    return X, y, [np.ones(row_count), rng.integers(1, 5, row_count), rng.uniform(0.5, 3, row_count)][seed // 2 % 3]


def find_expected_cuts(X, y, weights, method):
    if method == "mdlp":
        return [naive.find_mdlp_cuts(column, y, weights) for column in X.T]
    return naive.find_discernibility_cuts(X, y, weights)


def assert_same_cuts(cut_points, expected):
    for actual_cuts, expected_cuts in zip(cut_points.values(), expected, strict=True):
        assert_allclose(actual_cuts, expected_cuts, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(12))
def test_cut_points_match_the_reference(method, seed):
    X, y, weights = make_numeric_table(seed)
    expected = find_expected_cuts(X, y, weights, method)
    assert any(expected)
    assert_same_cuts(find_cut_points(gg.Table(X, y, weights=weights), method=method), expected)


@pytest.mark.parametrize("method", METHODS)
def test_cut_points_match_the_reference_in_small_chunks_on_every_backend(backend, method):
    X, y, weights = make_numeric_table(5, row_count=50)
    with gg.config(memory=8000):
        cut_points = find_cut_points(gg.Table(backend.array(X), backend.array(y), weights=weights), method=method)
    assert_same_cuts(cut_points, find_expected_cuts(X, y, weights, method))


def test_mdlp_cut_points_of_iris():
    cut_points = find_cut_points(*load_iris(return_X_y=True))
    assert_same_cuts(cut_points, [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]])


@pytest.mark.parametrize("method", METHODS)
def test_weights_act_as_copies_and_missing_targets_are_excluded(method):
    X, y, _ = make_numeric_table(1)
    weights, has_target = np.random.default_rng(0).integers(4, size=len(y)), np.arange(len(y)) % 7 > 0
    copy_counts = weights * has_target
    expected = find_cut_points(X.repeat(copy_counts, axis=0), y.repeat(copy_counts), method=method)
    table = gg.Table(X, np.where(has_target, y, np.nan), weights=weights)
    assert_same_cuts(find_cut_points(table, method=method), expected.values())


@pytest.mark.parametrize("method", METHODS)
def test_weights_that_sum_to_one_give_the_unweighted_cut_points(method):
    X, y, weights = make_numeric_table(0)
    cut_points = find_cut_points(gg.Table(X, y, weights=weights / len(y)), method=method)
    assert_same_cuts(cut_points, find_cut_points(X, y, method=method).values())


def test_discernibility_cuts_separate_objects_of_negligible_weight():
    table = gg.Table([[0], [1], [2], [3]], [0, 1, 0, 1], weights=[1e200, 1e200, 1e-100, 1e-100])
    assert_array_equal(find_cut_points(table, method="discernibility")["x0"], [0.5, 1.5, 2.5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cut_point_separates_adjacent_floats(dtype):
    lower = np.nextafter(dtype(1), dtype(2))
    upper = np.nextafter(lower, dtype(2))
    (cut,) = find_cut_points(np.repeat([lower, upper], 10)[:, None], np.repeat([0, 1], 10))["x0"]
    assert lower <= cut < upper


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("X", [[[np.nan], [np.nan]], [[1], [1]], [[1], [np.nan]], [["a"], ["b"]]])
def test_a_table_with_no_candidate_has_no_cut_points(method, X):
    assert find_cut_points(X, [0, 1], method=method).to_frame().empty


def test_a_continuous_target_is_cut_into_five_classes():
    column = np.arange(200) + 0.25
    assert_allclose(find_cut_points(column[:, None], column)["x0"], [39.75, 79.75, 119.75, 159.75])


def test_the_result_lists_numeric_attributes_by_name():
    frame = pd.DataFrame({"color": ["red", "blue"] * 10, "size": np.arange(20) / 2, "noise": [1.0, 2.0] * 10})
    cut_points = pickle.loads(pickle.dumps(find_cut_points(frame, np.arange(20) >= 8)))
    assert (list(cut_points), cut_points.attributes) == (["size", "noise"], (1, 2))
    assert cut_points.to_frame().to_dict("records") == [{"attribute": "size", "cut_point": 3.75}]
    assert repr(cut_points).splitlines()[1:] == ["  size: 3.75", "  noise: none"]
    assert list(find_cut_points(frame, np.arange(20) >= 8, attributes="noise")) == ["noise"]


def test_cut_points_are_in_the_units_of_the_input():
    frame = pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=20),
            "level": pd.Categorical(["low"] * 10 + ["high"] * 10, ["low", "high"], ordered=True),
            "serial": 2**60 + np.arange(20) // 2,
        }
    )
    cut_points = find_cut_points(frame, np.arange(20) >= 10)
    assert {name: values.tolist() for name, values in cut_points.items()} == {
        "date": [pd.Timestamp("2020-01-10 12:00")],
        "level": ["low"],
        "serial": [2**60 + 4],
    }


def test_bins_mdlp_uses_the_same_cut_points(backend):
    X, y, weights = make_numeric_table(5)
    X = X[:, :4]
    codes = [np.searchsorted(naive.find_mdlp_cuts(column, y, weights), column) for column in X.T]
    codes = np.where(np.isnan(X), -1, np.transpose(codes))
    table = gg.Table(backend.array(X), backend.array(y), weights=weights)
    assert_array_equal(backend.host(gg.partition(table, bins="mdlp").labels), naive.compute_granule_ids(codes))
    expected = naive.compute_conditional_entropy(codes, y, weights)
    assert gg.conditional_entropy(table, bins="mdlp") == pytest.approx(expected)
    result = gg.reduct(table, criterion=ConditionalEntropy("mdlp"))
    assert result.full_score == pytest.approx(expected)
    assert result.notes == ("Cut into bins by MDLP: x0, x1, x2, x3.",)


def test_invalid_arguments_raise_input_error():
    X = np.arange(30)[:, None]
    with pytest.raises(gg.InputError, match="method is 'chi2'"):
        find_cut_points(X, X[:, 0] % 2, method="chi2")
    with pytest.raises(gg.InputError, match="needs a target"):
        find_cut_points(X)
    with pytest.raises(gg.InputError, match="bins='mdlp' needs a target"):
        gg.entropy(X, bins="mdlp")
    with pytest.raises(gg.InputError, match="bins is 'auto'"):
        gg.entropy(X, bins="auto")
