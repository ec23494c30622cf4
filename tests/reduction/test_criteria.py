"""The kernel criteria against their definitions, on every backend."""

from functools import partial

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.criteria import FuzzyDependency, KernelCombination, KernelLoss, KernelRelevance
from gran_gpu.reduction.problem import prepare_problem
from tests.reduction import naive

NOMINAL = (1,)
SUBSETS = [(), (0,), (1, 3), (4, 2, 0), (0, 1, 2, 3, 4, 5)]
REFERENCES = {
    "combination": (KernelCombination(), naive.compute_combination),
    "dependency": (FuzzyDependency(width=0.5), naive.compute_fuzzy_dependency),
    "loss": (KernelLoss(), naive.compute_kernel_loss),
}


def draw_mixed_table(row_count=70):
    """Three classes, a nominal column, a column with missing values and a constant one."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, 6))
    X[:, 1], X[:, 5] = rng.integers(3, size=row_count), 7
    X[rng.random(row_count) < 0.1, 2] = np.nan
    return X, (X[:, 0] > 0).astype(int) + (X[:, 1] == 2)


def bind_criterion(backend, criterion, X, y, nominal=NOMINAL, weights=None):
    setup = prepare_problem(
        gg.Table(backend.array(X), backend.array(y), nominal=nominal, weights=weights), criterion=criterion
    )
    return criterion.bind(setup.problem)


@pytest.mark.parametrize("name", REFERENCES)
def test_scores_match_the_definition(backend, name):
    (criterion, reference), (X, y) = REFERENCES[name], draw_mixed_table()
    objective, expected = bind_criterion(backend, criterion, X, y), partial(reference, X, y, nominal=NOMINAL)
    check = partial(np.testing.assert_allclose, rtol=1e-8)
    check(objective.scores(SUBSETS), [expected(subset) for subset in SUBSETS])
    check(objective.with_each((3,), [0, 1, 5]), [expected((3, extra)) for extra in (0, 1, 5)])
    check(objective.without_each((2, 0, 1)), [expected(subset) for subset in [(0, 1), (2, 1), (2, 0)]])


def test_kernel_loss_of_a_continuous_target(backend):
    X, _ = draw_mixed_table()
    y = np.round(np.exp(X[:, 0]) + X[:, 1], 1)
    expected = [naive.compute_kernel_loss(X, y, subset, NOMINAL, continuous=True) for subset in SUBSETS]
    np.testing.assert_allclose(bind_criterion(backend, KernelLoss(), X, y).scores(SUBSETS), expected, rtol=1e-8)


@pytest.mark.parametrize("continuous", [False, True])
def test_kernel_loss_leaves_out_one_copy_of_rows_that_are_equal_by_chance(backend, continuous):
    rng = np.random.default_rng(2)
    X = rng.integers(2, size=(90, 3)).astype(float)
    y = (X[:, 0] + (rng.random(90) < 0.3)) / (4 if continuous else 1)
    subsets = [(0,), (1, 2), (0, 1, 2)]
    expected = [naive.compute_kernel_loss(X, y, subset, continuous=continuous) for subset in subsets]
    np.testing.assert_allclose(bind_criterion(backend, KernelLoss(), X, y, None).scores(subsets), expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["combination", "dependency"])
def test_weights_count_as_copies(backend, name):
    (criterion, reference), (X, y) = REFERENCES[name], draw_mixed_table(40)
    row_counts = np.random.default_rng(3).integers(4, size=40)
    expected = [reference(X.repeat(row_counts, axis=0), y.repeat(row_counts), subset, NOMINAL) for subset in SUBSETS]
    np.testing.assert_allclose(bind_criterion(backend, criterion, X, y, weights=row_counts).scores(SUBSETS), expected)


@pytest.mark.parametrize("search", ["forward", "backward", "scan"])
@pytest.mark.parametrize(("name", "sign"), [("combination", 1), ("dependency", -1)])
def test_reducts_match_the_naive_search(backend, name, sign, search):
    (criterion, reference), (X, y) = REFERENCES[name], draw_mixed_table()
    table = gg.Table(backend.array(X), y, nominal=NOMINAL)
    result = gg.reduct(table, criterion=criterion, search=search, tol=0.1)
    assert result.attributes == naive.run_search(
        lambda subset: sign * reference(X, y, subset, NOMINAL), 6, search, tol=0.1
    )
    assert backend.host(result.scores)[-1] == pytest.approx(reference(X, y, result.attributes, NOMINAL))


def test_fuzzy_dependency_takes_the_options_of_a_kernel_relation():
    X, y = draw_mixed_table()
    options = {"kernel": "linear", "metric": "manhattan", "scale": "standard"}
    result = gg.reduct(X, y, criterion=FuzzyDependency(**options), max_attributes=2)
    relation = gg.kernel_relation(X, attributes=result.attributes, **options)
    assert result.scores[-1] == pytest.approx(gg.approximations(relation, y).dependency)


@pytest.mark.parametrize(
    ("criterion", "option", "value"),
    [
        (KernelRelevance, "sample_size", "all"),
        (KernelRelevance, "n_landmarks", 1),
        (KernelLoss, "price", -1),
        (KernelLoss, "sample_size", 5),
        (KernelCombination, "threshold", 0),
        (KernelCombination, "kernel", "cubic"),
        (FuzzyDependency, "width", "wide"),
    ],
)
def test_invalid_options_raise_input_error(criterion, option, value):
    with pytest.raises(gg.InputError, match=f"{option} is {value!r}"):
        criterion(**{option: value})
