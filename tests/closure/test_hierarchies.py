import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from scipy.stats import entropy

import gran_gpu as gg
from tests import naive

X = np.random.default_rng(0).random((50, 3))


def build_line_hierarchy(*points, **options):
    return gg.hierarchy(gg.kernel_relation(np.array(points, float)[:, None], scale=None, **options))


def create_similarity(object_count, seed, levels=10):
    R = np.random.default_rng(seed).integers(0, levels + 1, (object_count, object_count)) / levels
    return np.maximum(np.minimum(R, R.T) ** 3, np.eye(object_count))


def test_hierarchy_matches_scipy_single_linkage(backend):
    result = gg.hierarchy(gg.kernel_relation(backend.array(X), scale=None, width=0.2))
    expected = linkage(X, "single")
    assert_allclose(result.to_linkage(), expected)
    assert_allclose(backend.host(result.distances), [*expected[::-1, 2], 0])
    assert_allclose(backend.host(result.to_dense()), naive.KERNELS["gaussian"](squareform(cophenet(expected)), 0.2))


@pytest.mark.parametrize("seed", range(3))
def test_layers_are_the_components_of_each_cut(backend, seed):
    R = create_similarity(24, seed)
    result = gg.hierarchy(backend.array(R))
    assert_array_equal(backend.host(result.thresholds), np.unique(naive.closure(R)))
    coarser = np.zeros(24)
    for layer, threshold in enumerate(backend.host(result.thresholds)):
        labels = backend.host(result.partition(layer))
        assert_array_equal(labels, connected_components(threshold <= R)[1])
        assert float(result.entropies[layer]) == pytest.approx(entropy(np.bincount(labels)))
        assert len(set(zip(labels, coarser, strict=True))) == int(result.block_counts[layer])
        coarser = labels
    assert is_valid_linkage(result.to_linkage())
    assert_allclose(squareform(cophenet(result.to_linkage())), 1 - naive.closure(R))


def test_fused_hierarchy_of_multi_tile_matrix_matches_scipy():
    points = np.random.default_rng(1).random((1100, 2))
    with gg.config(engine="portable"):
        R = 1 - gg.distances(points, scale=None) / 2
    with gg.config(engine="fused"):
        assert_allclose(gg.hierarchy(R).to_linkage(), linkage(points / 2, "single"), atol=1e-12)


def test_hierarchy_of_composite_relations_matches_naive_closure():
    R, S = gg.kernel_relation(X, attributes=[0]), gg.kernel_relation(X, attributes=[1])
    for lazy in (R & S, R & S.to_dense(), (R & S).cut(0.9), gg.partition(X > 0.5)):
        assert_allclose(gg.hierarchy(lazy).to_dense(), naive.closure(lazy.to_dense()))


def test_ties_up_to_rounding_make_one_layer(backend):
    R = np.abs(np.corrcoef(np.random.default_rng(0).normal(size=(8, 5)).repeat(4, axis=0) * np.arange(1, 33)[:, None]))
    result = gg.hierarchy(backend.array(R))
    assert backend.host(result.block_counts).tolist() == list(range(1, 9))
    assert backend.host(result.thresholds)[-1] == 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_even_spacing_is_one_layer(dtype):
    with gg.config(engine="portable"):
        assert gg.hierarchy(gg.kernel_relation(np.arange(300, dtype=dtype)[:, None])).block_counts.tolist() == [1, 300]


def test_long_run_of_near_ties_is_split_into_layers():
    R = np.eye(60)
    R[np.arange(59), np.arange(1, 60)] = 0.5 + 9e-13 * np.arange(59)
    result = gg.hierarchy(np.maximum(R, R.T))
    assert 5 < len(result) < 30


def test_layers_stay_distinct_where_thresholds_underflow():
    result = build_line_hierarchy(0, 100, 300, 700, width=1)
    assert (result.thresholds.tolist(), result.distances.tolist()) == ([0, 0, 0, 1], [400, 200, 100, 0])
    assert result.partition(threshold=0).tolist() == [0, 0, 0, 0]


def test_layers_merge_where_the_kernel_is_constant():
    assert build_line_hierarchy(0, 1, 3, 7, 15, kernel="linear", width=4).thresholds.tolist() == [0, 0.5, 0.75, 1]
    crisp = build_line_hierarchy(0, 1, 3, 7, 15, radius=2)
    assert (crisp.thresholds.tolist(), crisp.block_counts.tolist()) == ([0, 1], [1, 3])
    assert build_line_hierarchy(0, 1, radius=2).thresholds.tolist() == [1]


def test_disjoint_supports_merge_at_infinite_distance():
    probabilities = [[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    result = gg.hierarchy(gg.kernel_relation(gg.Table.from_distributions({"a": probabilities})))
    assert result.block_counts.tolist() == [1, 3, 4]
    assert (result.distances[0], result.thresholds[0]) == (np.inf, 0)
    assert result.partition(n_clusters=1, min_size=2).tolist() == [0] * 4


@pytest.mark.parametrize("object_count", [1, 3])
def test_equal_objects_give_a_single_layer(backend, object_count):
    for R in (
        backend.array(np.ones((object_count, object_count))),
        gg.kernel_relation(backend.array(np.ones((object_count, 2)))),
    ):
        result = gg.hierarchy(R)
        assert (len(result), float(result.thresholds[0]), float(result.entropies[0])) == (1, 1, 0)
        assert result.to_linkage().shape == (object_count - 1, 4)
        assert backend.host(result.to_dense()).all()
        assert not backend.host(result.partition(n_clusters=1)).any()
        assert gg.compare_hierarchies(result, result).equal_closure


def test_small_blocks_join_a_cluster():
    result = build_line_hierarchy(-40, 0, 1, 2, 7, 13, 14, 15, 16, 40)
    assert result.partition(n_clusters=2).tolist() == [0] + [1] * 9
    for min_size in (3, 0.3):
        assert result.partition(n_clusters=2, min_size=min_size).tolist() == [0] * 5 + [1] * 5
    assert result.partition(-2, min_size=4).tolist() == [0] * 10


def test_unattainable_cluster_count_warns_and_gives_fewer():
    with pytest.warns(UserWarning, match=r"counts: 1, 2, 5\). Returning 2"):
        assert build_line_hierarchy(0, 1, 2, 10, 11).partition(n_clusters=4).tolist() == [0, 0, 0, 1, 1]


def test_integer_weights_equal_repeated_rows():
    weights = np.random.default_rng(1).integers(1, 5, 50)
    weighted = gg.hierarchy(gg.kernel_relation(gg.Table(X, weights=weights)))
    repeated = gg.hierarchy(gg.kernel_relation(X.repeat(weights, axis=0)))
    assert_allclose(weighted.entropies, repeated.entropies)
    assert_array_equal(weighted.block_sizes(9), repeated.block_sizes(9))
    cut = {"n_clusters": 3, "min_size": 0.05}
    assert_array_equal(weighted.partition(**cut).repeat(weights), repeated.partition(**cut))


def test_from_partitions_keeps_the_given_layers(backend):
    labels = np.array([[5, 2, 5, 2, 5], [5, 2, 5, 2, 5], [1, 0, 7, 0, 1]])
    result = gg.Hierarchy.from_partitions(backend.array(labels))
    assert result.thresholds is result.distances is None
    assert backend.host(result.block_counts).tolist() == [2, 2, 3]
    assert backend.host(result.partition(n_clusters=3)).tolist() == [0, 1, 2, 1, 0]
    assert result.to_linkage()[:, 2].tolist() == [0, 0, 1, 3]


def test_comparisons_match_enumeration_of_layers():
    outcomes = set()
    for seed in range(150):
        a = gg.hierarchy(create_similarity(5, seed, 3))
        selected_layers = [a.partition(layer) for layer in range(seed % 2, len(a))] or [a.partition(0)]
        b = (
            gg.Hierarchy.from_partitions(np.roll(selected_layers, seed % 3, 1))
            if seed % 5
            else gg.hierarchy(create_similarity(5, seed + 1, 3))
        )
        A, B = ({tuple(operand.partition(layer)) for layer in range(len(operand))} for operand in (a, b))
        sizes = [[operand.block_sizes(layer).tolist() for layer in range(len(operand))] for operand in (a, b)]
        result = gg.compare_hierarchies(a, b)
        outcome = (result.same_partitions, result.a_contains_b, result.b_contains_a, result.same_block_sizes)
        assert outcome == (A == B, A >= B, A <= B, sizes[0] == sizes[1])
        outcomes.add(outcome)
    assert len(outcomes) >= 4


def test_memory_is_linear():
    with gg.config(engine="portable", threads=1):
        R = gg.kernel_relation(np.random.default_rng(2).random((2000, 2)))
        tracemalloc.start()
        result = gg.hierarchy(R)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2000**2 * 8 / 5
    assert len(pickle.dumps(result)) < 2000 * 150


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.hierarchy([[1, 0.2], [0.3, 1]]), r"relation\[0, 1\] is 0.2 and relation\[1, 0\] is 0.3"),
        (lambda: gg.hierarchy([[1, 0.2], [0.2, 0.9]]), r"relation\[1, 1\] is 0.9"),
        (lambda: gg.hierarchy(X), "use kernel_relation"),
        (lambda: gg.hierarchy(np.eye(2), weights=[1, 0]), r"weights is 0 in row 1"),
        (lambda: build_line_hierarchy(0, 1).partition(), "exactly one"),
        (lambda: build_line_hierarchy(0, 1).partition(2), "layer is 2"),
        (lambda: build_line_hierarchy(0, 1).partition(threshold=1.5), "threshold is 1.5"),
        (lambda: build_line_hierarchy(0, 1).partition(n_clusters=3), "n_clusters is 3"),
        (lambda: build_line_hierarchy(0, 1).partition(0, min_size=0), "min_size is 0"),
        (lambda: build_line_hierarchy(0, 1).partition(1, min_size=2), "Lower min_size"),
        (lambda: gg.Hierarchy.from_partitions([[0, 1]]).partition(n_clusters=1), "counts: 2"),
        (lambda: gg.Hierarchy.from_partitions([[0, 1]]).to_dense(), "no thresholds"),
        (lambda: gg.Hierarchy.from_partitions([[0, 1, 1], [0, 0, 1]]), "Objects 0 and 1 share a block in layer 1"),
        (lambda: gg.Hierarchy.from_partitions([0, 1]), "one vector per layer"),
        (lambda: gg.compare_hierarchies(np.eye(2), np.eye(3)), "same objects"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(gg.InputError, match=message):
        call()
