import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gran_gpu as gg
from gran_gpu.criteria import Dependency, FuzzyDependency
from gran_gpu.criteria.neighborhood import NeighborhoodDependency
from gran_gpu.reduction.problem import prepare_problem
from tests import naive
from tests.prediction.naive import OWA_WEIGHTS, average_smallest

MEASURES = ("granulation", "dependency", "precision", "roughness", "combination")
RNG = np.random.default_rng(0)
X = RNG.integers(0, 5, (45, 3)).astype(float)
Y = (X[:, 0] + RNG.integers(0, 2, 45)).astype(int) // 2
WEIGHTS = RNG.integers(0, 4, 45)


def compute_expected(R, y):
    lower = np.stack([(1 - R[:, y != k]).min(axis=1, initial=1) for k in np.unique(y)], axis=1)
    upper = np.stack([R[:, y == k].max(axis=1) for k in np.unique(y)], axis=1)
    positive, precision = lower[y[:, None] == np.unique(y)], lower.sum() / upper.sum()
    return lower, upper, positive, [R.mean(), positive.mean(), precision, 1 - precision, (1 - precision) * R.mean()]


def get_measures(result):
    return np.array([getattr(result, name) for name in MEASURES])


@pytest.mark.parametrize("lazy", [True, False])
def test_classes_match_naive_reference(backend, lazy):
    R = naive.KERNELS["gaussian"](naive.distances(X), 0.3) if lazy else np.random.default_rng(1).random((45, 45))
    relation = gg.kernel_relation(backend.array(X), width=0.3) if lazy else backend.array(R)
    result = gg.approximations(relation, backend.array(Y))
    lower, upper, positive, expected = compute_expected(R, Y)
    expected_arrays = {
        "lower": lower,
        "upper": upper,
        "positive": positive,
        "boundary": upper - lower,
        "negative": 1 - upper,
    }
    for name, values in expected_arrays.items():
        assert_allclose(backend.host(getattr(result, name)), values, atol=1e-12)
    assert_allclose(get_measures(result), expected)


def check_fuzzy_sets(tnorm, array=np.asarray, host=np.asarray):
    rng = np.random.default_rng(2)
    R, sets = rng.random((20, 20)), rng.random((20, 3))
    with gg.config(memory=8000):
        result = gg.approximations(array(R), memberships=array(sets), tnorm=tnorm)
    assert_allclose(host(result.upper), naive.compose(R, sets, tnorm), atol=1e-12)
    assert_allclose(host(result.lower), 1 - naive.compose(R, 1 - sets, tnorm), atol=1e-12)


def test_fuzzy_sets_match_naive_reference(backend):
    check_fuzzy_sets("product", backend.array, backend.host)


@pytest.mark.parametrize("tnorm", naive.TNORMS)
def test_crisp_sets_equal_classes(tnorm):
    check_fuzzy_sets(tnorm)
    R = gg.kernel_relation(gg.Table(X, Y, weights=WEIGHTS))
    assert_allclose(
        get_measures(gg.approximations(R, memberships=np.eye(3)[Y], tnorm=tnorm)), get_measures(gg.approximations(R))
    )


def test_integer_weights_equal_repeated_rows():
    weighted, repeated = gg.Table(X, Y, weights=WEIGHTS), gg.Table(X.repeat(WEIGHTS, axis=0), Y.repeat(WEIGHTS))
    for measure in (gg.approximation_profile, lambda table: gg.approximations(gg.kernel_relation(table))):
        assert_allclose(get_measures(measure(weighted)), get_measures(measure(repeated)), atol=1e-12)


def test_objects_with_no_target_are_excluded_and_counted():
    labels = [None if row < 4 else "cba"[k] for row, k in enumerate(Y)]
    R = gg.kernel_relation(X).to_dense()
    result = gg.approximations(R, labels)
    lower, _, _, expected = compute_expected(R[4:, 4:], Y[4:])
    assert (result.n_missing, result.classes.tolist()) == (4, ["a", "b", "c"])
    assert_allclose(result.lower[4:], lower[:, ::-1])
    assert_allclose(get_measures(result), expected)
    profile = gg.approximation_profile(X, labels)
    assert profile.n_missing == 4
    assert_array_equal(get_measures(profile), get_measures(gg.approximation_profile(X[4:], labels[4:])))


def test_one_class_is_exact():
    assert gg.approximations(gg.kernel_relation(X), np.zeros(45)).dependency == 1
    assert np.all(gg.approximation_profile(X, np.zeros(45)).roughness == 0)


def check_profile(profile, host=np.asarray):
    actual = np.array([host(getattr(profile, name)) for name in MEASURES])
    for row, subset in enumerate(profile.subsets):
        R = naive.KERNELS["gaussian"](naive.distances(X[:, list(subset)]), profile.width)
        for column, threshold in enumerate(host(profile.thresholds)):
            assert_allclose(actual[:, row, column], compute_expected(1.0 * (threshold <= R), Y)[3], atol=1e-12)


def test_profile_matches_the_approximations_of_each_cut(backend):
    profile = gg.approximation_profile(backend.array(X), backend.array(Y), width=0.6)
    assert_allclose(backend.host(profile.thresholds), np.arange(0.57, 0.96, 0.02))
    check_profile(profile, backend.host)


def test_profile_is_correct_under_a_small_memory_budget():
    with gg.config(engine="portable", memory=2500):
        check_profile(gg.approximation_profile(X, Y, subsets=[[1], [], [2, 0]], thresholds=[0.3, 1, 0.8]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a target"),
        ({"y": Y[1:]}, "y has 44 values"),
        ({"y": np.arange(45) / 7}, "must hold classes"),
        ({"y": Y, "memberships": Y}, "only one"),
        ({"memberships": np.ones(3)}, "memberships has 3 rows"),
        ({"memberships": np.full((45, 2), 1.5)}, r"memberships\[0, 0\] is 1.5"),
        ({"y": Y, "tnorm": "max"}, "tnorm is 'max'"),
        ({"y": Y, "n_neighbors": 0}, "n_neighbors is 0"),
        ({"y": Y, "owa": "flat"}, "owa is 'flat'"),
        ({"y": Y, "precision": 0.5}, "precision is 0.5"),
        ({"y": Y, "precision": 0.8, "n_neighbors": 2}, "different approximations"),
        ({"memberships": Y / 2, "n_neighbors": 2}, "not to memberships"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.approximations(np.eye(45), **options)


def test_duplicates_of_different_classes_are_not_merged(backend):
    rng = np.random.default_rng(0)
    relation = gg.kernel_relation(backend.array(rng.integers(4, size=(70, 2)) / 3), width=0.3)
    y, weights = backend.array(rng.integers(3, size=70)), backend.array(rng.integers(3, size=70))
    lazy, dense = (gg.approximations(R, y, weights=weights) for R in (relation, relation.to_dense()))
    for name in ("lower", "upper", "positive"):
        np.testing.assert_allclose(backend.host(getattr(lazy, name)), backend.host(getattr(dense, name)), atol=1e-12)


COPIES = np.repeat(np.arange(45), WEIGHTS)
GAUSSIAN = naive.KERNELS["gaussian"](naive.distances(X), 0.3)


def compute_owa_approximations(R, neighbor_count, owa):
    lower, upper = (
        -np.stack(
            [average_smallest(-R[:, COPIES[(Y[COPIES] == k) == is_inside]], neighbor_count, owa) for k in range(3)], 1
        )
        for is_inside in (False, True)
    )
    return 1 - lower, upper


def compute_precision_approximations(R, precision):
    sums = R[:, COPIES] @ np.eye(3)[Y[COPIES]]
    totals = sums.sum(axis=1, keepdims=True)
    return sums >= (precision - 1e-9) * totals, sums > (1 - precision + 1e-9) * totals


def compute_dependency(lower):
    return lower[COPIES, Y[COPIES]].mean()


def check_approximations(backend, relation, expected, **options):
    result = gg.approximations(relation, backend.array(Y), weights=backend.array(WEIGHTS), **options)
    assert_allclose([backend.host(result.lower), backend.host(result.upper)], expected, atol=1e-12)
    assert_allclose(result.dependency, compute_dependency(expected[0]))


def test_owa_and_precision_match_naive_reference_on_each_kind_of_relation(backend):
    relations = [
        (gg.kernel_relation(backend.array(X), width=0.3), GAUSSIAN),
        (gg.partition(backend.array(X[:, :1])), 1.0 * (X[:, :1] == X[:, 0])),
        (backend.array(directed := np.random.default_rng(1).random((45, 45)) ** 9), directed),
    ]
    for (relation, R), owa, neighbor_count in zip(relations, OWA_WEIGHTS, [4, 30, 200], strict=True):
        expected = compute_owa_approximations(R, neighbor_count, owa)
        check_approximations(backend, relation, expected, n_neighbors=neighbor_count, owa=owa)
        check_approximations(backend, relation, compute_precision_approximations(R, 0.6), precision=0.6)


@pytest.mark.parametrize("options", [{"n_neighbors": 3}, {"precision": 0.7}])
def test_one_class_is_exact_under_each_option(options):
    assert gg.approximations(gg.kernel_relation(X), np.zeros(45), **options).dependency == 1


def test_dependency_criteria_match_naive_reference(backend):
    def compute_gaussian(distances):
        return naive.KERNELS["gaussian"](distances, 0.3)

    definitions = {
        FuzzyDependency(width=0.3, n_neighbors=5): lambda d: compute_owa_approximations(
            compute_gaussian(d), 5, "linear"
        ),
        FuzzyDependency(width=0.3, n_neighbors=99, owa="inverse"): lambda d: compute_owa_approximations(
            compute_gaussian(d), 99, "inverse"
        ),
        FuzzyDependency(width=0.3, precision=0.6): lambda d: compute_precision_approximations(compute_gaussian(d), 0.6),
        NeighborhoodDependency(0.25): lambda d: compute_precision_approximations(d <= 0.25, 1),
        NeighborhoodDependency(0.25, 0.75): lambda d: compute_precision_approximations(d <= 0.25, 0.75),
        Dependency(precision=0.6): lambda d: compute_precision_approximations(d == 0, 0.6),
    }
    table = gg.Table(backend.array(X), backend.array(Y), weights=WEIGHTS)
    for criterion, approximate in definitions.items():
        objective = criterion.bind(prepare_problem(table, criterion=criterion).problem)
        scores = [*objective.scores([()]), *objective.with_each((0,), [1, 2]), *objective.scores([(0, 1, 2)])]
        subsets = [[], [0, 1], [0, 2], [0, 1, 2]]
        expected = [compute_dependency(approximate(naive.distances(X[:, subset]))[0]) for subset in subsets]
        assert_allclose(scores, expected, atol=1e-12, err_msg=repr(criterion))


@pytest.mark.parametrize("criterion", [Dependency(precision=0.8), NeighborhoodDependency(precision=0.8)])
def test_search_stops_at_a_subset_that_scores_above_all_attributes(criterion):
    table = gg.Table([[0, 0], [0, 1], [0, 1], [1, 0]], [0, 0, 1, 1], weights=[8, 1, 1, 5])
    assert gg.reduct(table, criterion=criterion, prune=False).attributes == (0,)


@pytest.mark.parametrize("function", [gg.core, gg.all_reducts, gg.discernibility])
def test_exact_functions_refuse_variable_precision(function):
    with pytest.raises(gg.InputError, match=r"precision is 0\.9"):
        function(X, Y, criterion=Dependency(precision=0.9))


@pytest.mark.parametrize(
    ("class_count", "dtype", "memory"), [(9, "float64", 2000), (40, "float32", 2000), (40, "float64", None)]
)
def test_many_classes_match_naive_reference(backend, class_count, dtype, memory):
    if memory and backend.engine == "fused":
        pytest.skip("the engine's tests cover ranges of references, whose kernel takes long to compile")
    labels = np.maximum(np.arange(45) - 5, 0) % class_count
    with gg.config(memory=memory, dtype=dtype):
        profile = gg.approximation_profile(
            backend.array(X), backend.array(labels), subsets=[[0], [0, 1, 2]], thresholds=[0.001, 0.8], width=0.3
        )
    actual = np.array([backend.host(getattr(profile, name)) for name in MEASURES])
    for row, column in np.ndindex(2, 2):
        R = naive.KERNELS["gaussian"](naive.distances(X[:, list(profile.subsets[row])]), 0.3)
        assert_allclose(
            actual[:, row, column], compute_expected(1.0 * ([0.001, 0.8][column] <= R), labels)[3], atol=1e-12
        )
