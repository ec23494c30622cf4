import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from tests.exact import naive

SEARCHES = [
    (criterion, search)
    for criterion in ("intersection", "relation_entropy")
    for search in ("forward", "backward", "scan")
]


def make_random_relations(seed, attribute_count=6, row_count=3):
    rng = np.random.default_rng(seed)
    return rng.choice([0.2, 0.5, 1, 1], size=(attribute_count, row_count, row_count)), rng.uniform(0.1, 1, row_count)


def assert_matches_brute_force(data, relations):
    expected = naive.find_system_reducts(relations)
    assert gg.all_reducts(data).reducts == expected
    assert gg.discernibility(data) == (naive.find_minimal_hitting_sets(expected, len(relations)) if expected[0] else ())
    assert set(gg.core(data)) == set.intersection(*map(set, expected))
    smallest = gg.minimum_reduct(data)
    assert smallest.proved
    assert smallest.attributes in [reduct for reduct in expected if len(reduct) == len(expected[0])]
    for criterion, search in SEARCHES:
        assert tuple(sorted(gg.reduct(data, criterion=criterion, search=search).attributes)) in expected


@pytest.mark.parametrize("seed", range(2))
def test_random_systems_match_brute_force_on_every_backend(backend, seed):
    relations, weights = make_random_relations(seed)
    with gg.config(memory=2000):
        assert_matches_brute_force(gg.RelationSystem(backend.array(relations), weights=weights), relations)


@pytest.mark.parametrize("seed", range(2, 14))
def test_random_systems_match_brute_force(seed):
    relations, weights = make_random_relations(seed, attribute_count=7, row_count=2 + seed % 3)
    assert_matches_brute_force(gg.RelationSystem(list(relations), weights=weights), relations)


@pytest.mark.parametrize("seed", range(5))
def test_entropy_is_monotone_and_marks_the_core(seed):
    relations, weights = make_random_relations(seed)
    system = gg.RelationSystem(relations, weights=weights)
    result = gg.reduct(system, min_attributes=6)
    assert_allclose(
        result.scores, [naive.compute_entropy(relations, result.attributes[: step + 1], weights) for step in range(6)]
    )
    assert np.all(np.diff(np.r_[result.baseline, result.scores]) >= -1e-12)
    assert set(np.array(result.attributes)[result.importances > 0]) == set(gg.core(system))


def test_a_zero_row_makes_the_entropy_infinite_but_leaves_true_reducts():
    relations, _ = make_random_relations(1)
    relations[2, 0] = 0
    assert gg.reduct(gg.RelationSystem(relations)).full_score == np.inf
    assert_matches_brute_force(gg.RelationSystem(relations), relations)


def test_relations_of_all_ones_have_the_empty_reduct():
    assert_matches_brute_force(gg.RelationSystem(np.ones((2, 3, 3))), np.ones((2, 3, 3)))


def test_stored_numbers_are_compared_exactly():
    relations = np.full((2, 2, 2), 0.5)
    relations[1, 0, 1] = np.nextafter(0.5, 0)
    assert_matches_brute_force(gg.RelationSystem(relations), relations)


@pytest.mark.parametrize("nominal", [[], [0, 3], range(5)], ids=["numeric", "mixed", "nominal"])
def test_a_table_gives_one_relation_per_attribute(backend, nominal):
    X = np.random.default_rng(3).integers(3, size=(6, 5)).astype(float)
    X[:, 4], X[2, 3] = X[:, 1], np.nan
    table, host_table = (gg.Table(array, nominal=nominal) for array in (backend.array(X), X))
    with gg.config(engine="portable"):
        lazy_relations = [
            gg.partition(host_table, attributes=index)
            if index in nominal
            else gg.kernel_relation(host_table, attributes=index, metric="chebyshev")
            for index in range(5)
        ]
    relations = np.array([relation.to_dense() for relation in lazy_relations])
    for subset in ([], [0, 1], [4, 3, 2], range(5)):
        dense = backend.host(gg.RelationSystem(table).intersection(subset).to_dense())
        assert_allclose(dense, naive.intersect_relations(relations, subset), rtol=1e-12)
    assert gg.reduct(table).full_score == pytest.approx(naive.compute_entropy(relations, range(5), np.ones(6)))
    assert_matches_brute_force(table, relations.round(13))
    assert gg.all_reducts(gg.RelationSystem(lazy_relations)).reducts == gg.all_reducts(table).reducts


def test_a_rescaled_copy_of_an_attribute_is_redundant():
    celsius = np.random.default_rng(0).normal(size=50)
    assert gg.all_reducts(np.c_[celsius, 1.8 * celsius + 32]).reducts == ((0,), (1,))


def test_bitsets_hold_more_than_64_relations():
    relations = np.ones((130, 2, 2))
    relations[[3, 129], 0, 1] = relations[70, 1, 0] = 0.5
    result = gg.all_reducts(gg.RelationSystem(relations))
    assert (result.reducts, result.core) == (((3, 70), (70, 129)), (70,))


def test_identifiers_are_excluded():
    frame = pd.DataFrame({"id": [f"row{index}" for index in range(30)], "a": ["x", "y"] * 15})
    assert gg.all_reducts(frame).reducts == ((1,),)
    with pytest.warns(gg.DataWarning, match="identifiers: 'id'"):
        assert gg.all_reducts(gg.RelationSystem(frame)).reducts == ((1,),)


def test_a_system_reports_its_names_shape_and_weights():
    system = gg.RelationSystem([np.eye(3), gg.partition([[0], [0], [1]])], weights=[1, 2, 3])
    assert (system.names, system.shape) == (("R0", "R1"), (3, 2))
    assert_array_equal(system.intersection("R1").cardinalities(), [3, 3, 3])
    assert repr(system) == "RelationSystem(2 relations on 3 objects; with weights)"


@pytest.mark.parametrize(
    ("relations", "weights", "message"),
    [
        ([], None, "at least one relation"),
        ([np.eye(2), np.eye(3)], None, "same objects"),
        ({"near": [[1, 2], [0, 1]]}, None, r"relations\['near'\]\[0, 1\] is 2"),
        (np.ones((2, 2, 3)), None, "must be square"),
        ([np.eye(2)], [1, 0], r"weights is 0 in row 1"),
        ([np.eye(2)], [1, -1], r"weights is -1 in row 1"),
    ],
)
def test_invalid_systems_raise_input_error(relations, weights, message):
    with pytest.raises(gg.InputError, match=message):
        gg.RelationSystem(relations, weights=weights)
