import json
import warnings
from functools import partial
from itertools import combinations, count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.reduction import conflicts, deadline, exact, family
from tests.exact import naive

CRITERIA = ["conditional_entropy", "dependency"]


def make_random_table(seed, row_count=24, attribute_count=6):
    """Few rows make a consistent table, and many an inconsistent one."""
    rng = np.random.default_rng(seed)
    distinct_rows = rng.choice([0, 1, 1, 2, np.nan], size=(12, attribute_count))
    return distinct_rows[rng.integers(12, size=row_count) if row_count > 12 else slice(row_count)], rng.permutation(
        np.arange(row_count) % (2 + seed % 3)
    )


def make_duplicate_column_table(pair_count):
    """Attributes 2i and 2i + 1 are equal, and a reduct needs one of them, so there are 2^pair_count reducts."""
    return np.r_[np.zeros((1, 2 * pair_count)), np.eye(pair_count).repeat(2, axis=1)], np.arange(pair_count + 1) > 0


def assert_matches_brute_force(X, y, criterion, array=np.asarray):
    expected, all_attributes = naive.find_table_reducts(X, y, criterion), set(range(X.shape[1]))
    table, options = gg.Table(array(X), array(y)), {"criterion": criterion}
    result, sets = gg.all_reducts(table, **options), [set(reduct) for reduct in expected]
    assert (result.reducts, result.complete, result.criterion) == (expected, True, criterion)
    assert set(result.core) == set(gg.core(table, **options)) == set.intersection(*sets)
    assert set(result.unnecessary) == all_attributes - set.union(*sets)
    assert set(result.relatively_necessary) == set.union(*sets) - set.intersection(*sets)
    assert result.occurrences == tuple(sum(index in reduct for reduct in sets) for index in sorted(all_attributes))
    family = naive.find_minimal_hitting_sets(expected, X.shape[1]) if expected[0] else ()
    assert gg.discernibility(table, **options) == family
    smallest = gg.minimum_reduct(table, **options)
    assert smallest.proved
    assert smallest.attributes in [reduct for reduct in expected if len(reduct) == len(expected[0])]
    for search in ("forward", "backward", "scan"):
        assert tuple(sorted(gg.reduct(table, search=search, **options).attributes)) in expected


@pytest.fixture
def mock_clock(monkeypatch):
    """Each reading of the clock advances it by one second."""
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=count().__next__))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("row_count", [10, 24])
def test_random_tables_match_brute_force_on_every_backend(backend, criterion, row_count):
    with gg.config(memory=500):
        assert_matches_brute_force(*make_random_table(row_count, row_count), criterion, backend.array)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(16))
def test_random_tables_match_brute_force(criterion, seed):
    assert_matches_brute_force(
        *make_random_table(seed, row_count=[8, 12, 20, 40][seed % 4], attribute_count=7), criterion
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("X", [[[0], [0], [0], [0]], [[0], [0], [1], [1]], [[0], [1], [0], [1]]])
def test_tables_of_one_attribute_match_brute_force(criterion, X):
    assert_matches_brute_force(np.array(X), np.array([0, 1, 0, 1]), criterion)


def test_is_reduct_matches_brute_force_on_every_subset():
    X, y = make_random_table(0, attribute_count=5)
    subsets = [subset for size in range(6) for subset in combinations(range(5), size)]
    result = tuple(subset for subset in subsets if gg.is_reduct(X, y, attributes=subset))
    assert result == naive.find_table_reducts(X, y, "conditional_entropy")


def test_minimum_reduct_is_smaller_than_the_greedy_one():
    X = np.random.default_rng(0).integers(2, size=(40, 14))
    y = X[:, 11:].sum(axis=1) % 2
    assert len(gg.reduct(X, y, criterion="conditional_entropy").attributes) > 3
    assert gg.minimum_reduct(X, y).attributes == (11, 12, 13)


def test_table_6_of_the_double_granule_paper_matches_brute_force(backend):
    table = json.loads((Path(__file__).parents[1] / "papers/double_granule.json").read_text())["table_6"]
    result = gg.all_reducts(backend.array(table["conditions"]), backend.array(table["decision"]))
    assert [[index + 1 for index in reduct] for reduct in result.reducts] == table["brute_force"]["reducts"]
    assert list(result.core) == table["brute_force"]["core"]


def test_bitsets_hold_more_than_64_attributes(backend):
    X, y = make_random_table(1, row_count=60, attribute_count=7)
    column_indices = np.array([0, 5, 63, 64, 100, 128, 139])
    wide_X = np.zeros((60, 140))
    wide_X[:, column_indices] = X
    expected = tuple(
        tuple(column_indices[list(reduct)]) for reduct in naive.find_table_reducts(X, y, "conditional_entropy")
    )
    table = gg.Table(backend.array(wide_X), backend.array(y))
    assert gg.all_reducts(table).reducts == expected
    assert len(gg.minimum_reduct(table).attributes) == len(expected[0])


@pytest.mark.parametrize("attribute_count", [16, 70])
def test_engines_find_the_same_family_over_many_rounds(attribute_count):
    rng = np.random.default_rng(attribute_count)
    X, y = rng.integers(3, size=(110, attribute_count)), rng.integers(3, size=110)
    difference_sets = {
        frozenset(np.flatnonzero(X[i] != X[j]).tolist()) for i in range(110) for j in range(i) if y[i] != y[j]
    }
    minimal_sets = []
    for difference_set in sorted(difference_sets, key=len):
        if not any(map(difference_set.issuperset, minimal_sets)):
            minimal_sets.append(difference_set)
    for engine in ("portable", "fused"):
        with gg.config(engine=engine, memory=30_000, threads=2):
            assert set(map(frozenset, gg.discernibility(X, y))) == set(minimal_sets)


@pytest.mark.parametrize("seed", range(2))
def test_branching_on_known_sets_preserves_the_family(backend, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(6, size=(70, 8))
    table = gg.Table(backend.array(X), backend.array(rng.integers(3, size=70)))
    expected, leaves, add_all_pairs = gg.discernibility(table), [], conflicts.TableConflicts._add_all_pairs
    monkeypatch.setattr(conflicts, "_MIN_PAIRS_TO_BRANCH", 100)
    monkeypatch.setattr(conflicts, "_MIN_PAIRS_PER_OBJECT_TO_BRANCH", 0)
    monkeypatch.setattr(
        conflicts.TableConflicts, "_add_all_pairs", lambda *arguments: leaves.append(add_all_pairs(*arguments))
    )
    assert gg.discernibility(table) == expected
    assert len(leaves) > 1


def test_indices_refer_to_the_input():
    result = gg.all_reducts(*make_duplicate_column_table(2), attributes=["x3", "x0", "x2"])
    assert (result.reducts, result.core, result.occurrences) == (((0, 2), (0, 3)), (0,), (2, 0, 1, 1))
    assert repr(result).splitlines()[:2] == ["Reducts: all 2 (conditional_entropy)", "  x0, x2"]


def assert_partial_result(result, X, y, reason):
    assert (result.complete, result.occurrences) == (False, None)
    assert reason in result.stop_reason
    assert len(set(result.reducts)) == len(result.reducts) > 0
    assert all(gg.is_reduct(X, y, attributes=reduct) for reduct in result.reducts[:5])


def test_limit_gives_a_partial_result():
    X, y = make_duplicate_column_table(40)
    result = gg.all_reducts(X, y, limit=50)
    assert_partial_result(result, X, y, "limit=50")
    assert (len(result.reducts), result.core, result.relatively_necessary) == (50, (), tuple(range(80)))
    assert gg.all_reducts(*make_duplicate_column_table(3), limit=8).complete


@pytest.mark.usefixtures("mock_clock")
@pytest.mark.parametrize("timeout", [0, 20])
def test_timeout_gives_a_partial_result(timeout):
    X, y = make_duplicate_column_table(40)
    result = gg.all_reducts(X, y, timeout=timeout)
    assert_partial_result(result, X, y, f"timeout={timeout}")
    assert (len(result.reducts) > 1) == (result.unnecessary is not None) == bool(timeout)


def test_the_core_of_a_system_is_unknown_after_a_timeout():
    result = gg.all_reducts(gg.RelationSystem([np.eye(2), np.eye(2)]), timeout=0)
    assert (result.reducts, result.complete, result.core) == (((1,),), False, None)


@pytest.mark.usefixtures("mock_clock")
def test_a_long_search_with_no_timeout_warns():
    with pytest.warns(UserWarning, match="still running.*Bound it with timeout"):
        gg.all_reducts(*make_duplicate_column_table(13))


@pytest.mark.parametrize("function", [gg.core, gg.discernibility, partial(gg.is_reduct, attributes=[0])])
def test_binning_issues_one_warning_at_the_call(function):
    X = np.c_[np.arange(40), np.arange(40) % 3]
    with pytest.warns(gg.DataWarning, match=r"5 bins: x0\. Pass criterion=ConditionalEntropy\(bins=None\)") as records:
        function(X, X[:, 0] % 2)
    assert [record.filename for record in records] == [__file__]
    with warnings.catch_warnings(action="error"):
        function(X, X[:, 0] % 2, criterion=gg.criteria.ConditionalEntropy(bins=None))
        function(X % 20, X[:, 0] % 2)


def test_is_reduct_accepts_a_named_identifier():
    table = gg.Table([[0, 0], [1, 0], [2, 1]], [0, 1, 1], identifiers=[0])
    assert gg.is_reduct(table, attributes=[0])
    assert gg.is_reduct(table, attributes=[1])
    assert not gg.is_reduct(table, attributes=[0, 1])


def test_memory_is_bounded(monkeypatch):
    X, y = make_duplicate_column_table(12)
    monkeypatch.setattr(exact, "_MAX_STORED_INDICES", 100)
    assert_partial_result(gg.all_reducts(X, y, limit=None), X, y, "attributes in total")
    monkeypatch.setattr(family, "_MAX_SET_COUNT", 5)
    assert_partial_result(result := gg.all_reducts(X, y, limit=4), X, y, "too large")
    assert (len(result.reducts), result.relatively_necessary) == (4, None)
    assert not gg.minimum_reduct(X, y).proved
    with pytest.raises(gg.TooLargeError, match="exceeds 5 sets"):
        gg.discernibility(X, y)


def test_minimum_reduct_is_unproved_after_a_timeout():
    X, y = make_duplicate_column_table(5)
    result = gg.minimum_reduct(X, y, timeout=0)
    assert result.proved is False
    assert "unproved" in result.stop_reason
    assert gg.is_reduct(X, y, attributes=result.attributes)


@pytest.mark.parametrize("option", [{"limit": 0}, {"timeout": -1}, {"criterion": "fuzzy_dependency"}])
def test_invalid_options_raise_input_error(option):
    with pytest.raises(gg.InputError, match=next(iter(option))):
        gg.all_reducts(*make_duplicate_column_table(2), **option)


def test_mushroom_has_292_reducts(data_dir):
    table = gg.read_table(data_dir / "agaricus-lepiota.data.gz", target=0)
    result, smallest = gg.all_reducts(table), gg.minimum_reduct(table)
    sizes = [len(reduct) for reduct in result.reducts]
    assert (len(sizes), min(sizes), sizes.count(4), result.core, result.complete) == (292, 4, 13, (), True)
    assert smallest.proved
    assert smallest.attributes in result.reducts[:13]
