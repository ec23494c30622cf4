"""What both predictive criteria select, what they reject, and what cannot change their result."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gran_gpu as gg
from gran_gpu.criteria import KernelLoss, KernelRelevance
from tests.reduction.tables import draw_graded_table, draw_normal_table, select_attributes

SEEDS = range(2)


@pytest.fixture(params=[KernelRelevance, KernelLoss], ids=lambda criterion_class: criterion_class.name)
def criterion_class(request):
    return request.param


@pytest.fixture
def reduct(criterion_class):
    return partial(gg.reduct, criterion=criterion_class())


@pytest.fixture
def select(criterion_class):
    return partial(select_attributes, criterion=criterion_class())


@pytest.mark.parametrize("seed", SEEDS)
def test_xor_is_found_among_30_attributes(select, seed):
    X, rng = draw_normal_table(seed, 400, 30)
    xor = X[:, 3] * X[:, 17] > 0
    assert select(X, xor) == select(X > 0, xor) == {3, 17}
    assert select(X, xor | (X[:, 8] > 0.7)) == {3, 8, 17}
    X[:, 8] += xor + rng.normal(size=400)
    assert select(X, xor) == {3, 17}


@pytest.mark.parametrize(("bit_count", "attribute_count"), [(3, 3), (3, 20), (5, 7)])
def test_parity_is_found(select, bit_count, attribute_count):
    X = np.random.default_rng(0).integers(2, size=(1000, attribute_count))
    assert select(X, X[:, :bit_count].sum(axis=1) % 2) == set(range(bit_count))


def test_interaction_of_two_nominal_attributes_is_found(select):
    X = np.random.default_rng(0).integers(5, size=(500, 12))
    assert select(gg.Table(X, (X[:, 2] + 2 * X[:, 9]) % 5, nominal=range(12))) == {2, 9}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_target_selects_no_attributes(select, seed):
    X, rng = draw_normal_table(seed, 200, 15)
    classes = rng.integers(3, size=200)
    mostly_zero = rng.random(200) * (rng.random(200) < 0.05)
    for y in (classes, np.exp(2 * rng.normal(size=200)), mostly_zero, np.arange(200) < 4):
        assert select(X, y) == set()
    assert select(X > 0, classes, attributes=range(4)) == set()
    for search in ("backward", "scan"):
        assert select(X, classes, search=search) == set()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_noise_is_selected_beside_one_signal(select, seed):
    X, rng = draw_normal_table(seed, 60, 5000)
    assert select(X, X[:, 4321] > 0) == {4321}
    X, rng = draw_normal_table(seed, 1000, 12)
    rare = rng.random(1000) < 0.02
    X[:, 5] += 3 * rare
    assert select(X, rare) == {5}


def test_wide_table_is_screened_against_the_residuals(select):
    """The second attribute matters only through its square, and shows only once the first is selected."""
    X, _ = draw_normal_table(0, 200, 3000)
    assert select(X, 3 * X[:, 2500] + X[:, 40] ** 2) == {40, 2500}


@pytest.mark.parametrize("seed", SEEDS)
def test_inputs_of_a_continuous_target_are_found(reduct, select, seed):
    rng = np.random.default_rng(seed)
    a, b, c, d, e, *_ = (X := rng.random((500, 15))).T
    friedman = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=500)
    assert select(X, friedman) == {0, 1, 2, 3, 4}
    prices = reduct(X, np.round(1e5 * np.exp(3 * b + 2 * e + 0.1 * rng.normal(size=500))).astype(int))
    assert (prices.attributes, prices.task) == ((1, 4), "regression")


@pytest.mark.parametrize("search", ["backward", "scan"])
def test_backward_and_scan_find_the_relevant_attributes(select, search):
    assert select(*draw_graded_table(), search=search) == {1, 4, 6}


def test_size_limits_and_tol_select_prefixes(reduct, select):
    X, y = draw_graded_table()
    full = reduct(X, y)
    assert full.attributes == (4, 1, 6)
    assert full.baseline == 1 > max(full.full_score, full.scores[-1])
    assert reduct(X, y, max_attributes=2).attributes == (4, 1)
    assert reduct(X, y, min_attributes=5).attributes[:3] == (4, 1, 6)
    assert len(select(X, y, min_attributes=5)) == 5
    fraction = (full.scores[1] - full.scores[2]) / (1 - full.scores[2])
    assert reduct(X, y, tol=fraction + 0.01).attributes == (4, 1)
    assert reduct(X, y, tol=fraction - 0.01).attributes == (4, 1, 6)


def test_degenerate_tables_select_no_attributes(select):
    assert select(np.ones((30, 3)), np.arange(30) % 2) == set()
    assert select(np.ones((30, 3)), np.arange(30) % 2, min_attributes=2) == {0, 1}
    assert select([[0.0], [1.0]], [0, 1]) == set()
    assert select(draw_normal_table(0, 40, 3)[0], [f"class {index}" for index in range(40)]) == set()


@pytest.mark.parametrize("sample_size", [2200, 250], ids=["whole", "sampled"])
def test_result_is_invariant_to_row_order_units_identifiers_and_settings(criterion_class, reduct, sample_size):
    criterion = criterion_class(sample_size=sample_size)
    X, y = draw_graded_table(600)
    expected, order = reduct(X, y, criterion=criterion), np.random.default_rng(1).permutation(600)
    frame = pd.DataFrame(X).add_prefix("x").assign(constant=3, row=np.argsort(np.argsort(y)), key=order.astype(str))
    frame["key"] = "k" + frame["key"]
    results = [
        reduct(*variant, criterion=criterion)
        for variant in [(X[order], y[order]), (X * 10.0 ** np.arange(-4, 4) + 5, y), (frame, y)]
    ]
    for settings in ({"threads": 1}, {"memory": 300_000}):
        with gg.config(**settings):
            results.append(reduct(X, y, criterion=criterion))
    assert set(expected.attributes) == {1, 4, 6}
    assert (expected.sample_size is None) == (criterion.sample_size > 600)
    for result in results:
        assert result.names == expected.names
        np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-7)


def test_every_backend_gives_the_same_result(criterion_class, reduct, backend):
    X, _ = draw_normal_table(0, 500, 6)
    y, criterion = (X[:, 1] * X[:, 3] > 0) + 2 * (X[:, 5] > 0), criterion_class(sample_size=240)
    result = reduct(backend.array(X), backend.array(y), criterion=criterion)
    with gg.config(engine="portable"):
        expected = reduct(X, y, criterion=criterion)
    assert result.attributes == expected.attributes
    assert set(result.attributes) == {1, 3, 5}
    assert result.sample_size == expected.sample_size < 250
    np.testing.assert_allclose(backend.host(result.importances), expected.importances)


def test_wide_float32_table_on_every_backend(select, backend):
    X, _ = draw_normal_table(0, 50, 1100)
    with gg.config(dtype="float32"):
        assert select(backend.array(X), backend.array(X[:, 700] + 0.5), max_attributes=1) == {700}


def test_weights_equal_repeated_rows_and_select_no_noise(reduct, select):
    X, y = draw_graded_table(200)
    rng = np.random.default_rng(4)
    assert select(X.repeat(10, axis=0), y.repeat(10)) == {1, 4, 6}
    assert select(X.repeat(10, axis=0), rng.permutation(y).repeat(10)) == set()
    row_counts = rng.integers(6, size=200)
    weighted, repeated = (
        reduct(gg.Table(X, y, weights=row_counts)),
        reduct(X.repeat(row_counts, 0), y.repeat(row_counts)),
    )
    assert weighted.attributes == repeated.attributes == (4, 1, 6)
    np.testing.assert_allclose(weighted.scores, repeated.scores)


def test_survey_weights_select_no_noise(select):
    rng = np.random.default_rng(5)
    X, y = rng.integers(3, size=(300, 12)), rng.integers(2, size=300)
    for weights in (rng.integers(10_000, 500_000, size=300), rng.lognormal(sigma=2, size=300)):
        assert select(gg.Table(X, y, weights=weights)) == set()


def test_sample_keeps_a_rare_class(criterion_class, reduct):
    X, _ = draw_normal_table(0, 20_000, 5)
    y = np.where(np.arange(20_000) < 40, 2, X[:, 0] > 0)
    X[:40, 3] += 6
    result = reduct(X, y, criterion=criterion_class(sample_size=600))
    assert result.attributes == (0, 3)
    assert 600 <= result.sample_size < 700


def test_sample_keeps_the_rare_nonzero_targets(criterion_class, select):
    X, _ = draw_normal_table(0, 30_000, 5)
    assert select(X, np.maximum(X[:, 1] - 3, 0), criterion=criterion_class(sample_size=600)) == {1}


def test_truth_table_with_copied_attributes(select):
    bits = np.random.default_rng(0).integers(2, size=(500, 2))
    assert select(np.tile(bits, 5), bits[:, 0] & bits[:, 1]) == {0, 1}


def test_redundant_attributes_are_not_selected(select):
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 500))
    assert select(np.c_[a, b, a | b], a + 2 * b, task="classification") == {0, 1}
    assert select(np.c_[a, 32 - 1.8 * a, b], a ^ (rng.random(500) < 0.02)) == {0}


def test_sample_size_grows_with_the_class_count(criterion_class, reduct):
    X = np.random.default_rng(0).random((6000, 4))
    y = (X[:, 0] * 15).astype(int) * 15 + (X[:, 2] * 15).astype(int)
    result = reduct(X, y, criterion=criterion_class(sample_size=100))
    assert set(result.attributes) == {0, 2}
    assert result.sample_size >= 6 * 225


def test_distribution_attribute_is_selected(reduct):
    rng = np.random.default_rng(0)
    distributions = {name: rng.dirichlet(np.ones(3), 150) for name in "abc"}
    with gg.config(engine="portable"):
        assert reduct(gg.Table.from_distributions(distributions, distributions["b"].argmax(axis=1))).names == ("b",)


def test_small_table_does_not_import_numba(criterion_class):
    script = (
        "import sys, gran_gpu, sklearn.datasets as datasets;"
        f"result = gran_gpu.reduct(*datasets.load_wine(return_X_y=True), criterion={criterion_class.name!r});"
        "assert result.attributes and 'numba' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_price_limits_kernel_loss():
    result = gg.reduct(*draw_graded_table(), criterion=KernelLoss(price=0.25))
    assert 0 < len(result.attributes) < 3
    assert "price=" in result.stop_reason


@pytest.mark.parametrize(("row_count", "attribute_count", "class_count"), [(200, 20, 10), (60, 500, 5), (150, 10, 50)])
def test_noise_with_many_classes_selects_no_attributes(select, row_count, attribute_count, class_count):
    for seed in SEEDS:
        X, rng = draw_normal_table(seed, row_count, attribute_count)
        assert select(X, rng.integers(class_count, size=row_count), task="classification") == set()


@pytest.mark.parametrize("outlier", [9999, -1e12])
def test_one_outlier_does_not_hide_an_attribute(select, outlier):
    X, rng = draw_normal_table(0, 300, 6)
    y = X[:, 2] + 0.3 * rng.normal(size=300) > 0
    X[7, 2] = outlier
    assert select(X, y) == {2}


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
def test_copies_of_the_dominant_attribute_are_not_selected(select, search):
    X, _ = draw_normal_table(0, 400, 4)
    y = 3 * X[:, 0] + X[:, 1]
    assert select(np.c_[X, X[:, 0], np.exp(X[:, 0]), -X[:, 0]], y, search=search) == {0, 1}


def test_rounded_copy_is_not_selected_beside_its_original(select):
    X, _ = draw_normal_table(0, 400, 4)
    selected = select(np.c_[X, np.round(18 * X[:, 0] + 32)], 3 * X[:, 0] + X[:, 1])
    assert selected in ({0, 1}, {1, 4})


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
def test_required_attributes_come_first_and_replace_their_copies(reduct, search):
    X, y = draw_graded_table()
    result = reduct(np.c_[X, 2 * X[:, 4], np.ones(len(y))], y, required=[8, 0, 9], search=search)
    assert (set(result.attributes[:3]), set(result.attributes[3:])) == ({0, 8, 9}, {1, 6})


def test_almost_perfect_predictor_gets_a_leakage_note(reduct):
    X, y = draw_graded_table()
    assert reduct(X, y).notes == ()
    (note,) = reduct(np.c_[X, 10 * y], y).notes
    assert "'x8' alone" in note
    assert "leakage" in note
