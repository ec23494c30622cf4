import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gran_gpu as gg
from tests.crisp import naive

PAPER = json.loads((Path(__file__).parents[1] / "papers/double_granule.json").read_text())
MEASURES, TOLERANCE = PAPER["conventions"]["measures"], PAPER["conventions"]["absolute_tolerance"]
X, Y = np.array(PAPER["table_6"]["conditions"]), np.array(PAPER["table_6"]["decision"])
FILES = {"voting": ("house-votes-84.csv", 0), "spect": ("SPECT.test", 0), "tic_tac_toe": ("tic-tac-toe.csv", -1)}


def compute_levels(data, y=None, **options):
    return [gg.double_granule_entropy(data, y, level=level, **options) for level in ("micro", "meso", "macro")]


def append_margins(micro, meso, macro):
    return np.block([[micro, meso[:, None]], [meso[None, :], np.array([[macro]])]])


def find_mismatches(actual, printed):
    return np.argwhere(np.abs(np.subtract(actual, printed)) > TOLERANCE).tolist()


def build_table_from_counts(counts):
    granules, classes = np.nonzero(counts)
    return gg.Table(granules[:, None], classes, weights=np.array(counts)[granules, classes])


@pytest.mark.parametrize("name", ["table_7", "table_10"])
def test_tables_7_and_10_match_the_paper(backend, name):
    micro, meso, macro = compute_levels(
        backend.array(X), backend.array(Y), attributes=range(PAPER[name]["first_k_attributes"])
    )
    assert_allclose(
        append_margins(backend.host(micro), backend.host(meso), macro), PAPER[name]["printed"], atol=TOLERANCE
    )


@pytest.mark.parametrize("measure", MEASURES[1:])
def test_table_8_matches_the_paper(measure):
    table = PAPER["table_8"]
    actual = append_margins(*compute_levels(X, Y, attributes=range(5), measure=measure))
    assert_allclose(actual, (table["printed"] | table["recomputed"])[measure], atol=TOLERANCE)
    assert find_mismatches(actual, table["printed"][measure]) == ([[6, 6]] if measure == "pooled" else [])


def test_table_9_matches_the_paper():
    table, actual = PAPER["table_9"], {"micro": [], "meso": [], "macro": []}
    for attribute_count in range(1, 12):
        micro, meso, _ = compute_levels(X[:, :attribute_count], Y)
        actual["micro"].append([micro[p - 1, q - 1] for p, q in table["micro_columns"]])
        actual["meso"].append([meso[p - 1] for p in table["meso_columns"]])
        actual["macro"].append(
            [
                gg.double_granule_entropy(X[:, :attribute_count], Y, measure=measure)
                for measure in table["macro_columns"]
            ]
        )
    for level, values in actual.items():
        assert_allclose(values, table["recomputed"][level], atol=1e-6)
        assert find_mismatches(values, table["printed"][level]) == [
            cell["index"] for cell in table["mismatches"][level]
        ]


@pytest.mark.parametrize("name", FILES)
def test_uci_tables_match_the_paper(data_dir, name):
    table, paper = gg.read_table(data_dir / FILES[name][0], target=FILES[name][1]), PAPER["tables_11_to_17"][name]
    dimensions, first_attribute, all_attributes = paper["table_11"], paper["first_attribute"], paper["all_attributes"]
    labels = gg.partition(table).labels
    assert (*table.shape, labels.max() + 1) == (dimensions["objects"], dimensions["attributes"], dimensions["granules"])
    counts = naive.build_contingency_table(labels[:, None], table.y.astype(str))
    for measure in MEASURES:
        actual = append_margins(*compute_levels(table, attributes=[0], measure=measure))
        assert_allclose(actual, first_attribute["recomputed"][measure], atol=1e-6)
        known_mismatches = first_attribute["mismatches"].get(measure, [])
        assert find_mismatches(actual, first_attribute["printed"][measure]) == [
            cell["index"] for cell in known_mismatches
        ]
        _, meso, macro = compute_levels(table, measure=measure)
        assert macro == pytest.approx(all_attributes["recomputed"]["macro"][measure], abs=1e-6)
        for granule in ("meso_first_granule", "meso_last_granule"):
            expected = all_attributes["recomputed"][granule]
            matching_granules = np.flatnonzero((counts == expected["class_counts"]).all(axis=1))
            assert meso[matching_granules[0]] == pytest.approx(expected[measure], abs=1e-6)


def test_macro_pooled_can_fall_under_refinement():
    example = PAPER["counterexample_pooled_monotonicity"]
    tables = [build_table_from_counts(example[f"class_counts_{resolution}"]) for resolution in ("coarse", "fine")]
    coarse, fine = (gg.double_granule_entropy(table, measure="pooled") for table in tables)
    assert_allclose([coarse, fine], example["macro_pooled"], atol=1e-6)
    assert fine < coarse


def test_macro_entropy_rises_and_falls_under_refinement():
    changes = np.diff([gg.double_granule_entropy(X[:, :attribute_count], Y) for attribute_count in range(1, 12)])
    assert changes.min() < -1 < 1 < changes.max()


@pytest.mark.parametrize("seed", range(3))
def test_all_levels_agree_with_the_definition(backend, seed):
    X, y, weights = naive.make_random_table(seed, column_count=2)
    table = gg.Table(backend.array(X), backend.array(y), weights=weights)
    for measure in MEASURES:
        expected = naive.compute_double_granule_matrix(naive.build_contingency_table(X, y, weights), measure)
        with gg.config(memory=8000):
            micro, meso, macro = compute_levels(table, measure=measure)
        assert_allclose(backend.host(micro), expected, atol=1e-12)
        assert_allclose(backend.host(meso), expected.sum(axis=1), atol=1e-12)
        assert macro == pytest.approx(expected.sum())


@pytest.mark.parametrize("seed", range(10))
def test_bounds_and_identities_hold(seed):
    X, y, weights = naive.make_random_table(seed, column_count=3, class_count=2 + seed)
    table = gg.Table(X, y, weights=weights)
    entropy, lower, upper, pooled = (compute_levels(table, measure=measure) for measure in MEASURES)
    for level in range(3):
        assert np.all(lower[level] <= entropy[level] + 1e-12)
        assert np.all(entropy[level] <= np.minimum(upper[level], pooled[level]) + 1e-12)
    assert_allclose(entropy[0], entropy[0].T)
    assert_allclose(np.diag(entropy[0]), np.diag(pooled[0]), atol=1e-12)
    assert lower[2] == pytest.approx(len(lower[1]) * gg.conditional_entropy(table))


def test_many_granules_need_no_matrix():
    row_count = 300_000
    X, y = np.arange(row_count)[:, None], np.arange(row_count) % 3 == 0
    assert gg.double_granule_entropy(X, y, measure="pooled") == pytest.approx(2 * (row_count / 3) * (2 * row_count / 3))
    with pytest.raises(gg.TooLargeError, match="need no matrix"):
        gg.double_granule_entropy(X, y, level="micro")


@pytest.mark.parametrize("option", [{"level": "mega"}, {"measure": "mean"}, {"bins": 1}])
def test_invalid_options_raise_input_error(option):
    with pytest.raises(gg.InputError, match=next(iter(option))):
        gg.double_granule_entropy(X, Y, **option)
