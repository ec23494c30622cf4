import numpy as np
import pytest
from numpy.testing import assert_allclose

import gran_gpu as gg
from gran_gpu.criteria import ConditionalEntropy, Dependency
from gran_gpu.reduction.problem import prepare_problem
from tests.crisp import naive

DEFINITIONS = {"conditional_entropy": naive.compute_conditional_entropy, "dependency": naive.compute_dependency}


@pytest.mark.parametrize("criterion", DEFINITIONS)
@pytest.mark.parametrize("seed", range(3))
def test_scores_match_the_definition(backend, criterion, seed):
    X, y, weights = naive.make_random_table(seed, row_count=80, column_count=6, class_count=4)
    X[:, 3], X[:, 4] = 1, np.arange(80) % 50
    attributes = (5, 0, 1, 3, 4)
    table = gg.Table(backend.array(X), backend.array(y), weights=weights, nominal=[4])
    setup = prepare_problem(table, attributes=attributes, criterion=criterion)
    objective = setup.criterion.bind(setup.problem)

    def assert_scores(scores, subsets):
        assert_allclose(scores, [DEFINITIONS[criterion](X[:, [*subset]], y, weights) for subset in subsets], atol=1e-12)

    with gg.config(memory=30_000):
        for selected in [(), (1,), (1, 5), (0,), (4, 0)]:
            candidates = [index for index in attributes if index not in selected]
            assert_scores(objective.with_each(selected, candidates), [(*selected, index) for index in candidates])
            assert_scores(objective.scores([selected]), [selected])
        assert_scores(objective.without_each(attributes), [set(attributes) - {index} for index in attributes])


@pytest.mark.parametrize("criterion", DEFINITIONS)
def test_engines_agree_on_large_granules_and_wide_codes(criterion):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(3, size=(6000, 14)), rng.integers(300, size=6000)]
    table = gg.Table(X, (X[:, :3].sum(axis=1) + (rng.random(6000) < 0.1)) % 3, nominal=[14])
    with gg.config(engine="portable", threads=1):
        expected = gg.reduct(table, criterion=criterion)
    with gg.config(engine="fused", threads=2):
        result = gg.reduct(table, criterion=criterion)
    assert result.attributes == expected.attributes
    assert_allclose(result.scores, expected.scores, atol=1e-12)
    assert_allclose(result.importances, expected.importances, atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([10**9, 10**9, 10**9, 10**9 + 1], (0,)),
        ([10**9, 10**9 + 1, 10**9 + 1, 10**9 + 2], (0,)),
        ([10**9, 10**9 + 1, 3 * 10**9, 3 * 10**9 + 3], ()),
        ([0.1, 0.3, 0.7, 2.1], ()),
    ],
    ids=["equal entropies", "equal rounded fractions", "equal large fractions", "equal but for rounding"],
)
def test_class_distributions_are_compared_exactly(backend, weights, expected):
    table = gg.Table(backend.array([[0], [0], [1], [1]]), backend.array([0, 1, 0, 1]), weights=weights)
    assert gg.reduct(table, criterion="conditional_entropy").attributes == expected


def test_binning_is_reported_and_can_be_disabled():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(200), rng.integers(2, size=200)]
    assert gg.reduct(X, X[:, 0], criterion="dependency").notes == ("Cut into 5 bins: the target, x0.",)
    assert gg.reduct(X, X[:, 1], criterion=Dependency(bins=None)).attributes == (0,)
    assert gg.reduct(X, X[:, 1], criterion=Dependency()).attributes == (1,)
    with pytest.raises(gg.InputError, match="bins is 0"):
        ConditionalEntropy(bins=0)
