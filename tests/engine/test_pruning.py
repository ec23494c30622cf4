"""Pruned jobs give the results of the definition."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gran_gpu as gg
from gran_gpu.engine import pairwise, spatial_jobs
from gran_gpu.engine.pruning import TileFilter, sort_spatially
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.utils.arrays import to_host
from tests.engine.cases import CASES, check_sums, make_numeric_features

OBJECT_COUNT = 700
# Integer coordinates give duplicates, ties, and pairs exactly on the radius.
GRID = 1e6 + np.random.default_rng(0).integers(0, [200, 6], (OBJECT_COUNT, 2))
BOTH_COLUMNS = SubsetBatch([0, 1])


@pytest.fixture(autouse=True)
def masks(monkeypatch):
    """Prune small jobs too, in small tiles, and record each mask."""
    monkeypatch.setattr(spatial_jobs, "MIN_OBJECT_COUNT", 0)
    monkeypatch.setattr(spatial_jobs, "_MIN_REFERENCES_FOR_NEIGHBORS", 0)
    recorded, compute_mask = [], TileFilter.compute_mask

    def record_mask(*arguments):
        recorded.append(to_host(mask := compute_mask(*arguments)).ravel())
        return mask

    monkeypatch.setattr(TileFilter, "compute_mask", record_mask)
    with gg.config(memory=64 * 100**2):
        yield recorded


def assert_most_tiles_were_pruned(masks):
    assert np.concatenate(masks).mean() < 0.55


def test_pairs_on_the_radius_are_counted(backend, masks):
    features, values = make_numeric_features(GRID, backend.array), np.arange(1.0, OBJECT_COUNT + 1)
    (sums,) = pairwise.compute_kernel_sums(features, BOTH_COLUMNS, "within", [5], values[None, :])
    np.testing.assert_array_equal(to_host(sums).ravel(), (cdist(GRID, GRID) <= 5) @ values - values)
    assert_most_tiles_were_pruned(masks)


@pytest.mark.parametrize("case", [CASES[2], CASES[5]], ids=str)
@pytest.mark.parametrize(("subsets", "slots", "query_count"), [("candidates", "own", 0), ("candidates", "classes", 90)])
def test_sums_by_class_and_over_queries(backend, masks, case, subsets, slots, query_count):
    check_sums(case, backend.array, 200, subsets, "geometric", slots, query_count=query_count)
    assert masks


@pytest.mark.parametrize(("neighbor_count", "has_labels"), [(1, True), (6, False)])
def test_neighbors_tie_to_the_lowest_original_index(backend, masks, neighbor_count, has_labels):
    labels = (GRID[:, 0] // 40).astype(int) if has_labels else np.arange(OBJECT_COUNT)
    distances = np.where(labels[:, None] == labels, np.inf, cdist(GRID, GRID))
    ((_, indices),) = pairwise.find_nearest_neighbors(
        make_numeric_features(GRID, backend.array),
        BOTH_COLUMNS,
        neighbor_count,
        labels=backend.array(labels) if has_labels else None,
    )
    np.testing.assert_array_equal(to_host(indices)[0], np.argsort(distances, axis=1, stable=True)[:, :neighbor_count])
    assert_most_tiles_were_pruned(masks)


def test_spatial_order_keeps_classes_apart_and_survives_constant_columns(backend):
    classes = np.repeat([0, 1, 2], [1, 500, 199])
    for coordinates in (GRID.T, np.zeros((2, OBJECT_COUNT))):
        order = to_host(sort_spatially(backend.array(coordinates), backend.array(classes)))
        np.testing.assert_array_equal(np.sort(order), np.arange(OBJECT_COUNT))
        np.testing.assert_array_equal(classes[order], classes)
