import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gran_gpu as gg
from gran_gpu.measures.granulation import MEASURES
from tests import naive

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (40, 3)).astype(float)
WEIGHTS = RNG.integers(0, 4, 40)


def compute_expected(R, weights=None):
    p = np.ones(len(R)) / len(R) if weights is None else weights / weights.sum()
    c = R @ p
    entropy = -sum(p_i * np.log2(c_i) for p_i, c_i in zip(p, c, strict=True) if p_i)
    return [p @ c, entropy, np.log2(len(R) if weights is None else weights.sum()) - entropy, 1 - p @ c]


def get_measures(result):
    return np.array([getattr(result, name) for name in MEASURES])


def test_weighted_matrix_matches_naive_reference(backend):
    R = np.random.default_rng(1).random((40, 40))
    with gg.config(memory=20_000):
        assert_allclose(get_measures(gg.uncertainty(backend.array(R), weights=WEIGHTS)), compute_expected(R, WEIGHTS))


def test_extreme_relations_reach_the_bounds():
    assert get_measures(gg.uncertainty(np.eye(8))).tolist() == [1 / 8, 3, 0, 7 / 8]
    assert get_measures(gg.uncertainty(gg.kernel_relation(X[:8], attributes=[]))).tolist() == [1, 0, 3, 0]
    assert gg.uncertainty(np.diag([1, 0])).entropy == np.inf
    assert gg.uncertainty(np.diag([1, 0]), weights=[1, 0]).entropy == 0


@pytest.mark.parametrize(
    ("weights", "expected"),
    [([1, 1, 0], 0), ([2, 2, 0], 1), ([4, 4, 4], 2), ([0.5, 0.5, 0], 0), ([1.5, 1.5, 1.5], 0)],
)
def test_rough_entropy_counts_integer_weights_as_copies_and_drops_zero_weights(weights, expected):
    assert gg.uncertainty(np.eye(3), weights=weights).rough_entropy == pytest.approx(expected, abs=1e-12)
    profile = gg.uncertainty_profile([[0], [1], [2]], weights=weights, widths=1e-3)
    assert profile.rough_entropy[0, 0] == pytest.approx(expected, abs=1e-12)


def test_merged_duplicates_do_not_turn_fractional_weights_into_copies():
    data, weights = [[0], [0], [1], [1]], [0.5] * 4
    assert gg.uncertainty_profile(data, weights=weights, widths=1e-3).rough_entropy[0, 0] == pytest.approx(1)


def test_table_and_relation_in_the_wrong_function_name_the_right_one():
    for table in (gg.Table(X), pd.DataFrame({"a": ["u", "v"], "b": [1, 2]}), X):
        with pytest.raises(gg.InputError, match=r"use kernel_relation\(\)"):
            gg.uncertainty(table)
    with pytest.raises(gg.InputError, match=r"use uncertainty\(\)"):
        gg.uncertainty_profile(gg.kernel_relation(X))
    with pytest.raises(gg.InputError, match=r"use approximations\(\)"):
        gg.approximation_profile(gg.kernel_relation(X), X[:, 0])


def test_profile_reads_a_square_array_as_a_table():
    assert gg.uncertainty_profile(np.eye(3)).subsets == ((0,), (0, 1), (0, 1, 2))


@pytest.mark.parametrize("subsets", [None, [[2], [], [0, 2], [1]], [[0, 1], [0, 2]], [[]]])
@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_profile_matches_the_measures_of_each_relation(subsets, kernel):
    with gg.config(engine="portable", memory=50_000):
        profile = gg.uncertainty_profile(X, subsets=subsets, kernel=kernel)
    assert profile.subsets == tuple(map(tuple, subsets or [[0], [0, 1], [0, 1, 2]]))
    assert_allclose(profile.widths, gg.kernel_relation(X).width * np.sqrt(2) ** np.arange(-4, 5))
    for row, subset in enumerate(profile.subsets):
        for column, width in enumerate(profile.widths):
            expected = compute_expected(naive.KERNELS[kernel](naive.distances(X[:, list(subset)]), width))
            assert_allclose(get_measures(profile)[:, row, column], expected, atol=1e-12)


def test_crisp_profile_matches_thresholded_relation():
    profile = gg.uncertainty_profile(X, widths=[0.3, 0.9], threshold=0.5, attributes=[2, 0])
    assert profile.subsets == ((2,), (2, 0))
    crisp = naive.KERNELS["gaussian"](naive.distances(X[:, [2, 0]]), 0.9) >= 0.5
    assert_allclose(get_measures(profile)[:, 1, 1], compute_expected(crisp))


def test_integer_weights_equal_repeated_rows():
    weighted, repeated = gg.uncertainty_profile(X, weights=WEIGHTS), gg.uncertainty_profile(X.repeat(WEIGHTS, axis=0))
    for name in ("widths", *MEASURES):
        assert_allclose(getattr(weighted, name), getattr(repeated, name))


def test_long_chain_of_subsets_is_indexable():
    with gg.config(engine="portable"):
        profile = gg.uncertainty_profile(np.eye(2, 1001), widths=1)
    assert len(profile.subsets) == len(profile.entropy) == 1001
    assert (profile.subsets[-1], profile.subsets[:2]) == (tuple(range(1001)), [(0,), (0, 1)])


def test_profile_builds_no_matrix():
    data = np.random.default_rng(2).random((2500, 2))
    with gg.config(engine="portable", threads=1):
        tracemalloc.start()
        gg.uncertainty_profile(data, widths=[0.1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2500**2 * 8 / 5


def test_disjoint_supports_are_not_similar():
    data = gg.Table.from_distributions({"a": np.eye(4)})
    assert_allclose(gg.uncertainty_profile(data).entropy, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"widths": [1, 0]}, r"widths\[1\] is 0"),
        ({"widths": []}, "widths is empty"),
        ({"widths": "wide"}, r"widths\[0\] is 'wide'"),
        ({"subsets": []}, "must list sets"),
        ({"subsets": [[7]]}, "subsets names column 7"),
        ({"subsets": [[0]], "attributes": [0]}, "only one"),
        ({"attributes": []}, "attributes is empty"),
        ({"kernel": "within"}, "kernel is 'within'"),
        ({"threshold": 2}, "threshold is 2"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.uncertainty_profile(X, **options)


def test_effectiveness_of_measures_that_do_not_vary():
    result = gg.effectiveness(gg.uncertainty_profile(X, subsets=[[]]))
    assert not result.variation.any()
    assert np.isnan(result.correlation).all()
    assert result.anova is result.tukey is None
    with pytest.raises(gg.InputError, match="one width"):
        gg.effectiveness(gg.uncertainty_profile(X, widths=[1]))


def assert_informative(profile):
    middle = profile.granulation[:, 4]
    assert np.all(np.diff(middle) < -0.005)
    assert 0.05 < middle[-1] < 0.7


def test_defaults_distinguish_states_by_election(data_dir):
    votes = pd.read_csv(data_dir / "1976-2020-president.csv.gz")
    states = gg.Table.from_long(
        votes, objects="state", attributes="year", values="party_simplified", counts="candidatevotes"
    )
    assert states.shape == (51, 12)
    assert_informative(gg.uncertainty_profile(states))


def test_defaults_distinguish_books(data_dir):
    books = pd.read_csv(data_dir / "goodbooks-books.csv.gz")[::5]
    counts = books[[f"ratings_{stars}" for stars in range(1, 6)]].to_numpy()
    frame = books[["original_publication_year", "books_count", "ratings_count"]].copy()
    frame.insert(0, "ratings", list(counts / counts.sum(axis=1, keepdims=True)))
    assert_informative(gg.uncertainty_profile(frame))
