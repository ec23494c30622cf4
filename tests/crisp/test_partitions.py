import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from tests.crisp import naive


@pytest.mark.parametrize("seed", range(3))
def test_partition_and_entropies_match_their_definitions(backend, seed):
    X, y, weights = naive.make_random_table(seed, column_count=2)
    table = gg.Table(backend.array(X), backend.array(y), weights=weights)
    counts = naive.build_contingency_table(X, y, weights)
    conditional_entropy = naive.compute_conditional_entropy(X, y, weights)
    assert_array_equal(backend.host(gg.partition(table).labels), naive.compute_granule_ids(X))
    assert gg.entropy(table) == pytest.approx(naive.compute_entropy(counts.sum(axis=1)))
    assert gg.conditional_entropy(table) == pytest.approx(conditional_entropy)
    assert gg.mutual_information(table) == pytest.approx(
        naive.compute_entropy(counts.sum(axis=0)) - conditional_entropy
    )


def test_distinct_values_of_every_range_are_in_distinct_granules(backend):
    rng = np.random.default_rng(0)
    domains = [[-3, 0, 9], [0.5, 1.5, 2], [0, 255], [0, 256], [-1, 1e-20, 0], [-1e308, 1e308], [7], rng.random(400)]
    X = np.stack([rng.choice(domain, 900) for domain in domains], axis=1)
    for attributes in [*([index] for index in range(len(domains))), list(range(len(domains))), []]:
        labels = gg.partition(backend.array(X), attributes=attributes).labels
        assert_array_equal(backend.host(labels), naive.compute_granule_ids(X[:, attributes]))


def test_keys_do_not_overflow_on_many_columns():
    X = np.zeros((202, 200), int)
    X[:200] = np.eye(200)
    assert_array_equal(gg.partition(X).labels, [*range(201), 200])


def test_partition_operations_match_the_dense_matrix(backend):
    X, y, weights = naive.make_random_table(2, column_count=2)
    labels = naive.compute_granule_ids(X)
    matrix, relation = (labels[:, None] == labels).astype(float), gg.partition(backend.array(X))
    assert_array_equal(backend.host(relation.to_dense()), matrix)
    assert_allclose(backend.host(relation.cardinalities(weights)), matrix @ weights)
    maxima = backend.host(relation._compute_class_maxima(backend.array(y - 1), 2))
    assert_array_equal(maxima, np.stack([matrix[:, y == label].max(axis=1) for label in (1, 2)], axis=1))
    left, right, lengths = map(backend.host, relation._compute_spanning_tree())
    assert np.all(left < right)
    assert_array_equal(right, np.arange(1, len(X)))
    assert_array_equal(-lengths, matrix[left, right])
    assert -lengths.sum() == len(X) - labels.max() - 1
    first, second = (gg.partition(backend.array(X), attributes=index) for index in (0, 1))
    assert_array_equal(backend.host((first & second).labels), labels)
    assert_array_equal(backend.host((relation & backend.array(np.full_like(matrix, 0.5))).to_dense()), matrix / 2)
    assert_array_equal(backend.host(relation.cut(0.5).to_dense()), matrix)
    assert backend.host(relation.cut(0).to_dense()).all()


@pytest.mark.parametrize("seed", range(5))
def test_weights_act_as_copies(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(60, 2)).round(1), rng.normal(size=60), rng.integers(0, 4, 60)
    weights[0] = 40
    for function in (gg.conditional_entropy, gg.double_granule_entropy, gg.entropy):
        expected = function(gg.Table(X.repeat(weights, axis=0), y.repeat(weights)), bins=3)
        assert function(gg.Table(X, y, weights=weights), bins=3) == pytest.approx(expected)
        assert function(gg.Table(X, y, weights=weights / 7), bins=3) == pytest.approx(expected)


def test_a_continuous_target_is_binned_only_on_request():
    X, y = np.zeros((64, 1)), np.arange(64) / 3
    assert gg.conditional_entropy(X, y) == pytest.approx(6)
    assert gg.conditional_entropy(X, y, bins=4) == pytest.approx(2)


def test_objects_with_a_missing_target_are_excluded():
    assert gg.conditional_entropy([[0], [0], [0], [1]], [0, 1, np.nan, np.nan]) == 1
    with pytest.raises(gg.InputError, match="needs a target"):
        gg.conditional_entropy([[0], [1]])


@pytest.mark.parametrize("function", [gg.conditional_entropy, gg.double_granule_entropy, gg.core, gg.discernibility])
def test_an_excluded_identifier_is_reported(function):
    frame = pd.DataFrame({"id": [f"row{index}" for index in range(30)], "a": ["x", "y"] * 15})
    with pytest.warns(gg.DataWarning, match="identifiers: 'id'"):
        function(frame, np.arange(30) % 2)
