"""What only `KernelRelevance` does: its model, held-out scores, groups, several targets and sparse input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import gran_gpu as gg
from gran_gpu.criteria import KernelRelevance
from gran_gpu.criteria.relevance.ridge import LandmarkKernel, Rows
from gran_gpu.reduction.problem import prepare_problem
from tests.reduction import naive
from tests.reduction.tables import draw_graded_table, draw_normal_table, draw_repeated_measures, select_attributes


def test_ridge_predictions_and_gradients_match_least_squares(backend):
    rng = np.random.default_rng(0)
    points, targets, weights, queries = rng.random((50, 3)), rng.random((50, 2)), rng.random(50), rng.random((7, 3))
    kernel, penalties = LandmarkKernel(backend.array(points[:20])), np.array([0.01, 1.0])
    with gg.config(memory=20_000):
        model = kernel.fit(kernel.compute_moments(Rows(*map(backend.array, (points, targets, weights)))), penalties)
        predictions = backend.host(model.predict(backend.array(queries)))
    for index, penalty in enumerate(penalties):
        predict = naive.fit_kernel_ridge(points, targets, weights, points[:20], penalty)
        np.testing.assert_allclose(predictions[index], predict(queries), rtol=1e-7)
        differences = np.stack([predict(queries + step) - predict(queries - step) for step in 1e-6 * np.eye(3)], axis=2)
        gradients = backend.host(model.compute_gradients(index, backend.array(queries)))
        np.testing.assert_allclose(gradients, differences.reshape(-1, 3) / 2e-6, atol=1e-6)


def test_weak_attributes_add_to_a_strong_one():
    X, rng = draw_normal_table(0, 1200, 30)
    assert select_attributes(X, 4 * X[:, 0] + X[:, 1:10].sum(axis=1) + rng.normal(size=1200)) == set(range(10))


def test_scores_approach_the_irreducible_error():
    X, rng = draw_normal_table(0, 1500, 8)
    result = gg.reduct(X, 2 * X[:, 0] + X[:, 1] + rng.normal(size=1500))
    np.testing.assert_allclose([*result.scores, result.full_score], np.sqrt([2 / 6, 1 / 6, 1 / 6]), atol=0.03)
    sizes, errors, standard_errors = result.curve
    assert (sizes[0], sizes[-1], errors[0], errors[-1]) == (0, 8, 1, result.full_score)
    np.testing.assert_array_equal(errors[1:3], result.scores)
    assert 0.003 < standard_errors[2] < 0.02


def test_scores_of_forced_noise_include_the_cost_of_selection():
    X, rng = draw_normal_table(0, 60, 800)
    assert gg.reduct(X, rng.normal(size=60), min_attributes=5).scores[-1] > 0.93


def test_max_attributes_prefers_one_summary_to_one_of_its_parts():
    X, rng = draw_normal_table(0, 600, 6)
    y = X[:, :5].sum(axis=1)
    X[:, 5] = y + rng.normal(size=600)
    assert select_attributes(X, y, max_attributes=1) == {5}


def test_min_attributes_adds_nearly_constant_attributes_last():
    X, rng = draw_normal_table(0, 500, 8)
    X[:, :3] = rng.random((500, 3)) < 0.004
    assert select_attributes(X, X[:, 3] + 0.5 * rng.normal(size=500), min_attributes=5) == {3, 4, 5, 6, 7}


def test_seed_affects_only_a_sampled_table():
    X, y = draw_graded_table(600)
    np.testing.assert_array_equal(gg.reduct(X, y, rng=1).scores, gg.reduct(X, y, rng=2).scores)
    first, second = (gg.reduct(X, y, criterion=KernelRelevance(sample_size=300), rng=seed) for seed in (1, 2))
    assert first.full_score != second.full_score


def test_blas_thread_count_does_not_change_the_result():
    X, y = draw_graded_table(1200)
    results = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            results.append(gg.reduct(X, y))
    assert results[0].attributes == results[1].attributes
    np.testing.assert_allclose(results[0].scores, results[1].scores, rtol=1e-7)


def test_groups_keep_subject_identifiers_out():
    X, y, subjects = draw_repeated_measures(jitter=0.02)
    assert select_attributes(X, y) & {0, 1, 2, 3}
    assert select_attributes(X, y, groups=subjects) == {5}
    frame = pd.DataFrame(X).assign(site=[f"s{59 - subject}" for subject in subjects])
    assert select_attributes(frame, y, groups="site") == {5}
    X, y, subjects = draw_repeated_measures(jitter=0.02, signal=0)
    assert select_attributes(X, y, groups=subjects) == set()


def test_repeated_measures_are_detected_without_groups():
    X, y, _ = draw_repeated_measures()
    result = gg.reduct(X, y)
    assert result.attributes == (5,)
    assert "'x0' splits the rows into 60 groups" in result.notes[0]
    X, y, subjects = draw_repeated_measures(jitter=0.02)
    result = gg.reduct(gg.Table(np.c_[X, subjects], y, identifiers=[6]))
    assert result.attributes == (5,)
    assert "'x6' splits" in result.notes[0]


def test_integer_code_that_determines_the_target_is_a_predictor():
    X, rng = draw_normal_table(0, 400, 3)
    X[:, 1] = rng.integers(12, size=400)
    result = gg.reduct(X, X[:, 1] % 3 == 0)
    assert result.attributes == (1,)
    assert not any("groups of repeated" in note for note in result.notes)


def test_several_targets_select_the_union_of_their_inputs():
    X, _ = draw_normal_table(0, 300, 8)
    y = pd.DataFrame({"size": 1e6 * X[:, 2], "label": np.where(X[:, 5] > 0, "yes", "no")})
    y.loc[:4, "size"], y.loc[3:6, "label"] = np.nan, None
    result = gg.reduct(X, y)
    assert (set(result.attributes), result.target_names, result.n_missing_target) == ({2, 5}, ("size", "label"), 7)
    assert result.task == "classification and regression"


def test_missingness_sets_and_many_categories_are_informative():
    rng = np.random.default_rng(0)
    is_missing, has_tag, towns = rng.random(900) < 0.5, rng.random(900) < 0.5, rng.integers(45, size=900)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=900),
            "income": np.where(is_missing, np.nan, rng.normal(size=900)),
            "tags": [{"a", rng.choice(["b", "c"])} if flag else {"d"} for flag in has_tag],
            "town": pd.Categorical(towns),
            "color": rng.choice(["red", "green", "blue"], 900),
        }
    )
    y = 2.0 * is_missing + 2 * has_tag + rng.normal(size=45)[towns] + 0.3 * rng.normal(size=900)
    assert set(gg.reduct(frame, y).names) == {"income", "tags", "town"}


def test_sparse_and_narrow_storage_give_the_dense_result():
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(300, 12)) * (rng.random((300, 12)) < 0.4)
    X[:, 0], y = 0, X[:, 3] - X[:, 7] + 0.5 * rng.normal(size=300)
    with_missing = np.where(rng.random(X.shape) < 0.02, np.nan, X)
    for dense, stored in ((X.astype(float), X.astype(np.int8)), (with_missing, sparse.csr_array(with_missing))):
        expected, result = gg.reduct(dense, y), gg.reduct(stored, y)
        assert set(result.attributes) == {3, 7}
        np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-7)


def test_wide_sparse_table_is_never_dense():
    rng = np.random.default_rng(0)
    signal = rng.random((1200, 1)) < 0.3
    X = sparse.hstack([sparse.random_array((1200, 25_000), density=0.001, rng=rng), sparse.csr_array(signal)])
    problem = prepare_problem(X, signal[:, 0]).problem
    tracemalloc.start()
    try:
        objective = KernelRelevance(n_landmarks=30).bind(problem)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert objective.get_ranking()[0] == 25_000
    assert peak_bytes < 4 * 1200 * 25_000


def test_objective_scores_attributes_that_entered_no_model():
    X, y = draw_graded_table()
    problem = prepare_problem(np.c_[X, 3 * X[:, 4], np.ones(len(y))], y).problem
    empty, original, copy, constant = KernelRelevance().bind(problem).scores([(), (4,), (8,), (9,)])
    assert (empty, constant, copy) == pytest.approx((1, 1, original))
    assert original < 0.95
