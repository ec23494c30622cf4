"""Sparse graphs give the results of their dense matrices, and a backbone has the closure of its graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array, csr_matrix, diags_array

import gran_gpu as gg
from gran_gpu.closure.backbone import extract_backbone
from gran_gpu.closure.graphs import close_graph, compose_graphs, is_graph_transitive, is_sparse_graph
from gran_gpu.engine import graph_search
from gran_gpu.relations.graph import GraphRelation
from gran_gpu.relations.placement import select_placement

TNORMS = ["min", "product", "lukasiewicz", "cos"]


@pytest.fixture(autouse=True)
def _avoid_compiling():
    with gg.config(engine="portable"):
        yield


def generate_matrix(seed, shape=None, *, is_symmetric=False):
    """Generate a matrix with tied values and a random density."""
    rng = np.random.default_rng(seed)
    shape = shape or (int(rng.integers(1, 16)),) * 2
    matrix = rng.integers(1, 11, shape) / 10 * (rng.random(shape) < rng.uniform(0, 0.4))
    return np.maximum(matrix, matrix.T) if is_symmetric else matrix


def create_relation(matrix):
    return GraphRelation.from_sparse(csr_array(matrix), "relation", select_placement())


def create_path(node_count):
    strengths = np.random.default_rng(0).uniform(0.1, 1, node_count - 1)
    return diags_array([strengths, strengths], offsets=[-1, 1])


def test_only_sparse_values_are_graphs():
    assert all(map(is_sparse_graph, [csr_matrix(np.eye(2)), coo_array(np.eye(2)), create_relation(np.eye(2))]))
    assert not any(map(is_sparse_graph, [np.eye(2), [[1]], gg.partition([[1]])]))


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("cells_per_block", [1, 1 << 21])
def test_composition_closure_and_transitivity_equal_dense_results(tnorm, cells_per_block, monkeypatch):
    monkeypatch.setattr(graph_search, "_CELLS_PER_BLOCK", cells_per_block)
    for seed in range(10):
        matrix = generate_matrix(seed, is_symmetric=seed % 2)
        graph, other = csr_array(matrix), generate_matrix(seed + 100, (len(matrix), 5))
        product, closure = compose_graphs(graph, coo_array(other), tnorm), close_graph(graph, tnorm)
        assert_allclose(product.toarray(), gg.compose(matrix, other, tnorm=tnorm), atol=1e-12)
        assert_allclose(closure.toarray(), gg.transitive_closure(matrix, tnorm=tnorm), atol=1e-7)
        assert is_graph_transitive(graph, tnorm, None) == gg.is_transitive(matrix, tnorm=tnorm)
        assert is_graph_transitive(closure, tnorm, None)


def test_fused_search_equals_interpreted_search():
    graph = csr_array(generate_matrix(1, (30, 30)))
    expected = close_graph(graph, "product"), compose_graphs(graph, graph, "product")
    with gg.config(engine="fused"):
        assert_array_equal(close_graph(graph, "product").toarray(), expected[0].toarray())
        assert_array_equal(compose_graphs(graph, graph, "product").toarray(), expected[1].toarray())


def test_hierarchy_equals_that_of_the_reflexive_matrix():
    for seed in range(20):
        matrix = generate_matrix(seed, is_symmetric=True)
        actual, expected = gg.hierarchy(csr_array(matrix)), gg.hierarchy(np.maximum(matrix, np.eye(len(matrix))))
        assert_array_equal(actual.thresholds, expected.thresholds)
        assert_allclose(actual.entropies, expected.entropies)
        assert_array_equal(actual.to_dense(), expected.to_dense())


def test_relation_methods_equal_dense_results():
    matrix, other = (np.maximum(generate_matrix(seed, (12, 12)), np.eye(12)) for seed in (1, 4))
    relation, weights, y = create_relation(matrix), np.arange(1, 13), np.arange(12) % 3
    assert_array_equal(relation.to_dense(), matrix)
    assert_allclose(relation.cardinalities(weights), matrix @ weights)
    assert_array_equal(relation.cut(0.5).to_sparse().toarray(), matrix >= 0.5)
    assert_array_equal(relation.cut(0).to_dense(), np.ones_like(matrix))
    assert_array_equal((relation & create_relation(other)).to_sparse().toarray(), np.minimum(matrix, other))
    assert_array_equal((relation & other).to_dense(), np.minimum(matrix, other))
    assert_allclose(gg.approximations(relation, y).lower, gg.approximations(matrix, y).lower)


def test_relation_shares_no_memory_with_its_input_or_output():
    graph = csr_array(np.eye(2))
    relation = GraphRelation.from_sparse(graph, "relation", select_placement())
    graph.data[:] = relation.to_sparse().data[:] = 0.5
    assert_array_equal(relation.to_dense(), np.eye(2))


@pytest.mark.parametrize("tnorm", TNORMS)
def test_backbone_keeps_the_edges_that_equal_the_closure_and_has_the_same_closure(tnorm):
    for seed in range(12):
        matrix = generate_matrix(seed, is_symmetric=seed % 2)
        closure = gg.transitive_closure(matrix, tnorm=tnorm)
        expected = matrix * ((matrix >= closure - 1e-12) | np.eye(len(matrix), dtype=bool))
        for operand in (matrix, csr_array(matrix)):
            assert_array_equal(extract_backbone(operand, tnorm=tnorm).to_sparse().toarray(), expected)
        assert_allclose(gg.transitive_closure(expected, tnorm=tnorm), closure, atol=1e-7)


def test_backbone_stays_on_the_device_of_its_input(backend):
    with gg.config(engine="portable"):
        backbone = extract_backbone(backend.array([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]]))
        assert_array_equal(backend.host(backbone.to_dense())[0], [1, 0.9, 0])
        assert_allclose(backend.host(backbone.cardinalities()), [1.9, 2.3, 1.4])
        assert_array_equal(backend.host(gg.hierarchy(backbone).thresholds), [0.4, 0.9, 1])


def test_closure_that_cannot_fit_raises_too_large_error():
    with pytest.raises(gg.TooLargeError, match="sparse result of at least"):
        close_graph(create_path(300_000), "min")


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 40], [40, 0]], r"relation\[0, 1\] is 40.*divide them by the largest, 40"),
        ([[0, 0], [np.nan, 0]], r"relation\[1, 0\] is nan"),
        ([[0, 0.5], [0, 0]], r"relation\[0, 1\] is 0.5 and relation\[1, 0\] is 0.*symmetric"),
        ([[0, 0.5, 1]], "must be square"),
        ([[1j]], "real numbers"),
    ],
)
def test_invalid_graph_raises_input_error(matrix, message):
    with pytest.raises(gg.InputError, match=f"(?s){message}"):
        gg.hierarchy(csr_array(np.array(matrix)))
