"""The steps of a backward search, and the reduct test under the kernel criteria."""

from itertools import combinations

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.reduction.elimination import trace_elimination


@pytest.fixture(autouse=True)
def _avoid_compiling():
    with gg.config(engine="portable"):
        yield


@pytest.mark.parametrize("search", ["backward", "scan"])
@pytest.mark.parametrize(("criterion", "tol"), [("conditional_entropy", 0), ("fuzzy_dependency", 0.2)])
def test_elimination_ends_at_the_subset_of_reduct(search, criterion, tol):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (14, 7)), rng.integers(0, 2, 14)
    result = trace_elimination(X, y, criterion=criterion, search=search, tol=tol)
    expected = gg.reduct(X, y, criterion=criterion, search=search, tol=tol)
    assert result.names == expected.names
    assert result.steps[-1].score == pytest.approx(expected.scores[-1])
    assert sorted(result.removed + result.names) == [f"x{index}" for index in range(7)]
    assert result.n_iterations == (7 if search == "scan" else len(result.removed) + 1)
    frame = result.to_frame()
    assert frame["size"].tolist() == (7 - frame["is_removed"].cumsum()).tolist()
    assert f"in {result.n_iterations} iterations" in repr(result)


@pytest.mark.parametrize("options", [{"search": "forward"}, {"tol": 2}, {"criterion": "kernel_loss"}])
def test_invalid_elimination_option_is_named_in_error(options):
    with pytest.raises(gg.InputError, match=next(iter(options))):
        trace_elimination(np.eye(4), [0, 0, 1, 1], **options)


@pytest.mark.parametrize("criterion", [gg.criteria.KernelCombination(), gg.criteria.FuzzyDependency(kernel="linear")])
def test_kernel_reduct_test_follows_the_definition(criterion):
    X, y = np.array([[0, 0, 0, 0], [0, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1]]), [0, 1, 2, 3]
    subsets = [subset for size in range(1, 5) for subset in combinations(range(4), size)]
    # Two rows are related unless an attribute separates them, and any two unequal attributes separate all rows.
    expected = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]
    assert [subset for subset in subsets if gg.is_reduct(X, y, attributes=subset, criterion=criterion)] == expected


def test_only_monotone_kernel_criteria_are_accepted():
    with pytest.raises(gg.InputError, match="precision"):
        gg.is_reduct(np.eye(2), [0, 1], attributes=[0], criterion=gg.criteria.FuzzyDependency(precision=0.8))
