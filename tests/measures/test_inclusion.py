from dataclasses import asdict
from itertools import product

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.measures import inclusion
from gran_gpu.relations.nesting import MIN_WIDTH_RATIOS
from tests import naive

S = np.random.default_rng(0).uniform(0.2, 0.8, (9, 9))
PARTLY_INCLUDED = S + np.where(np.arange(9) < 3, -0.1, 0.1)[:, None]


@pytest.mark.parametrize(
    ("R", "true_fields", "degree"),
    [
        (S + 1e-16, {"equal", "dependent", "partially_dependent"}, 1),
        (S - 0.1, {"dependent", "strictly_dependent", "partially_dependent", "strictly_partially_dependent"}, 1),
        (
            PARTLY_INCLUDED,
            {"partially_dependent", "strictly_partially_dependent"},
            pytest.approx(S[:3].sum() / S.sum()),
        ),
        (np.eye(9), {"independent"}, 0),
    ],
)
def test_each_kind_of_dependence_is_detected(backend, R, true_fields, degree):
    with gg.config(memory=1500):
        result = asdict(gg.compare_relations(backend.array(R), backend.array(S)))
    assert result.pop("inclusion_degree") == degree
    assert {name for name, holds in result.items() if holds} == true_fields


def test_integer_weights_equal_repeated_rows():
    weights, R = np.array([2, 0, 1, 3, 1, 0, 1, 1, 2]), PARTLY_INCLUDED.copy()
    R[:, 1] = 1  # violates the inclusion in every row, unless weight 0 drops object 1
    repeated_cells = np.ix_(*[np.arange(9).repeat(weights)] * 2)
    assert (
        0
        < gg.inclusion_degree(R, S, weights=weights)
        == pytest.approx(gg.inclusion_degree(R[repeated_cells], S[repeated_cells]))
    )


def test_default_tolerance_follows_the_less_precise_dtype():
    assert gg.compare_relations(S.astype(np.float32), S).equal
    assert gg.compare_relations(S + 1e-9, S).independent
    assert gg.compare_relations(S + 1e-9, S, atol=1e-8).equal


def test_zero_relation_includes_only_itself():
    assert gg.inclusion_degree(np.zeros((2, 2)), np.zeros((2, 2))) == 1
    assert gg.inclusion_degree(np.eye(2), np.zeros((2, 2))) == 0


def test_invalid_arguments_raise_input_error():
    with pytest.raises(gg.InputError, match="same objects"):
        gg.inclusion_degree(S, np.eye(2))
    with pytest.raises(gg.InputError, match="atol is -1"):
        gg.inclusion_degree(S, S, atol=-1)


def test_merging_duplicates_does_not_change_the_result(backend):
    rng = np.random.default_rng(0)
    X, weights = backend.array(rng.integers(3, size=(60, 3)) / 2), backend.array(rng.integers(3, size=60))
    R, S = gg.kernel_relation(X, attributes=[0, 1], radius=0.6), gg.kernel_relation(X, attributes=[2], radius=0.6)
    lazy, dense = (asdict(gg.compare_relations(*pair, weights=weights)) for pair in ((R, S), (R.to_dense(), S)))
    assert 0 < dense["inclusion_degree"] < 1
    assert lazy == pytest.approx(dense)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_result_is_independent_of_weight_scale(unit):
    assert gg.inclusion_degree([[1, 0.5], [0, 1]], np.eye(2), weights=[unit, unit]) == 0.5


POINTS = np.random.default_rng(1).random((40, 3))
POINT_WEIGHTS = np.arange(40) % 4
KERNEL_OPTIONS = [
    {"width": 0.3},
    {"width": 0.4},
    {"width": 0.3, "attributes": [2, 0]},
    {"width": 0.3, "metric": "manhattan"},
    {"width": 0.3, "metric": "cosine"},
    {"width": 0.3, "metric": "cosine", "attributes": [2, 0]},
    {"width": 0.3, "attribute_weights": [1, 0.5, 1]},
    {"width": 0.3, "kernel": "linear"},
    {"radius": 0.3},
    {"radius": 0.33},
    {"radius": 0.3, "attributes": [0, 1]},
]


def compare_naively(first, second, weights):
    """Return the inclusion degree of two matrices, and whether they are equal."""
    excess = (first - second)[:, weights > 0]
    sizes = second @ weights * weights
    return sizes[excess.max(axis=1) < 1e-12].sum() / sizes.sum(), np.abs(excess[weights > 0]).max() < 1e-12


def test_kernel_relations_and_partitions_match_naive_reference():
    relations = [gg.kernel_relation(POINTS, **options) for options in KERNEL_OPTIONS]
    relations += [gg.partition((POINTS[:, columns] * 3).astype(int)) for columns in ([0, 1], [1, 2], [0])]
    matrices = [relation.to_dense() for relation in relations]
    for (first, first_matrix), (second, second_matrix) in product(zip(relations, matrices, strict=True), repeat=2):
        result = gg.compare_relations(first, second, weights=POINT_WEIGHTS)
        degree, is_equal = compare_naively(first_matrix, second_matrix, POINT_WEIGHTS)
        assert (result.inclusion_degree, result.equal) == (pytest.approx(degree), is_equal), (first, second)


@pytest.mark.parametrize(("first", "second"), MIN_WIDTH_RATIOS)
def test_min_width_ratio_is_sufficient_and_nearly_necessary(first, second):
    distances, ratio = np.linspace(0, 20, 20_001), MIN_WIDTH_RATIOS[first, second]
    values = naive.KERNELS[first](distances, 1)
    assert np.all(values <= naive.KERNELS[second](distances, ratio) + 1e-15)
    assert np.any(values > naive.KERNELS[second](distances, 0.99 * ratio) + 1e-15)


@pytest.fixture
def tile_sizes(monkeypatch):
    """Record the cells of each compared tile, with blocks and tiles that are small beside 40 objects."""
    sizes, compare_tiles = [], inclusion._compare_tiles

    def record_tile(operands, rows, columns):
        sizes.append(rows.shape[0] * (columns.stop - columns.start))
        return compare_tiles(operands, rows, columns)

    monkeypatch.setattr(inclusion, "_compare_tiles", record_tile)
    monkeypatch.setattr(inclusion, "_FIRST_BLOCK_CELLS", 0)
    monkeypatch.setattr(inclusion, "_MIN_BLOCK_WIDTH", 2)
    with gg.config(memory=64 * 64):
        yield sizes


@pytest.mark.parametrize(
    ("first", "second", "max_cell_count"),
    [(0, 1, 0), (0, 2, 0), (3, 0, 0), (9, 8, 0), (7, 0, 0), (1, 0, 80), (0, 6, 1040)],
)
def test_few_pairs_are_compared(tile_sizes, first, second, max_cell_count):
    gg.inclusion_degree(*(gg.kernel_relation(POINTS, **KERNEL_OPTIONS[index]) for index in (first, second)))
    assert sum(tile_sizes) <= max_cell_count


def test_symmetric_scan_marks_both_objects_of_a_pair(backend, tile_sizes):
    moved = POINTS.copy()
    moved[[20, 21]] = POINTS[[35, 7]] + 0.01
    first, second = (gg.kernel_relation(backend.array(data), radius=0.1, scale=None) for data in (moved, POINTS))
    expected, _ = compare_naively(backend.host(first.to_dense()), backend.host(second.to_dense()), POINT_WEIGHTS)
    assert 0 < gg.inclusion_degree(first, second, weights=POINT_WEIGHTS) == pytest.approx(expected)
    assert expected < 1
    assert sum(tile_sizes) == 2 * 30 + 15 * 64
