"""A search in k-d trees gives the result of the definition, and the same bits as a scan of all pairs."""

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.engine import kd_costs, pairwise
from gran_gpu.engine.cpu import kd_neighbors, kd_order, neighbors
from gran_gpu.engine.types import NOMINAL, SubsetBatch
from tests.engine.cases import CASES, check_neighbors, make_numeric_features


@pytest.fixture(autouse=True)
def _use_fused_engine():
    with gg.config(engine="fused"):
        yield


def force_trees(monkeypatch):
    monkeypatch.setattr(kd_neighbors, "should_try_trees", lambda job, query_count: True)
    monkeypatch.setattr(kd_neighbors, "estimate_scan_steps", lambda job, query_count: np.inf)
    monkeypatch.setattr(neighbors, "_scan_pairs", lambda *arguments: pytest.fail("the pairs were scanned"))


@pytest.mark.parametrize("mode", ["self", "queries", "classes", "labels"])
@pytest.mark.parametrize(
    ("case", "object_count", "subsets", "neighbor_count"),
    [(CASES[0], 2, "one", 3), (CASES[0], 301, "candidates", 1), (CASES[2], 150, "chain", 7)],
    ids=str,
)
def test_trees_equal_the_naive_reference(monkeypatch, mode, case, object_count, subsets, neighbor_count):
    force_trees(monkeypatch)
    check_neighbors(case, np.asarray, object_count, subsets, neighbor_count, mode)


@pytest.mark.parametrize("neighbor_count", [1, 9])
def test_trees_round_and_break_ties_as_a_scan_does(monkeypatch, neighbor_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 12, (1500, 2)) / 7, rng.integers(0, 3, 1500), rng.integers(0, 5, 1500) / 3])
    features = make_numeric_features(X, np.asarray)
    features.column_types[2] = NOMINAL
    subsets = SubsetBatch.from_candidates([0, 2], [1, 3])
    (expected,) = pairwise.find_nearest_neighbors(features, subsets, neighbor_count)
    force_trees(monkeypatch)
    (actual,) = pairwise.find_nearest_neighbors(features, subsets, neighbor_count)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("effective_column_count", "is_scanned"), [(2, False), (14, True)])
def test_a_trial_search_decides_between_trees_and_a_scan(monkeypatch, effective_column_count, is_scanned):
    rng, scans, scan_pairs = np.random.default_rng(0), [], neighbors._scan_pairs
    monkeypatch.setattr(neighbors, "_scan_pairs", lambda *arguments: scans.append(1) or scan_pairs(*arguments))
    X = rng.random((8000, effective_column_count)) @ np.linalg.qr(rng.normal(size=(14, 14)))[0][:effective_column_count]
    monkeypatch.setattr(kd_costs, "MIN_SCAN_STEPS", 0)
    gg.find_neighbors(X, 1, scale=None)
    assert bool(scans) == is_scanned


@pytest.mark.parametrize("level_count", [1, 3, 10**9])
def test_each_run_of_the_order_is_split_at_its_median(monkeypatch, level_count):
    monkeypatch.setattr(kd_order, "_MAX_SERIAL_RUN_LENGTH", 256)
    values = np.random.default_rng(0).integers(level_count, size=(1, 1000)).astype(float)
    order = kd_order.sort_in_kd_order(values)
    np.testing.assert_array_equal(np.sort(order), np.arange(1000))
    np.testing.assert_array_equal(np.sort(values[0, order].reshape(-1, 8)).ravel(), np.sort(values[0]))
