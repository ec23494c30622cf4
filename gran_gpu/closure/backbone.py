"""The edges of a graph that no path exceeds. They alone determine its transitive closure."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.closure.graphs import is_symmetric
from gran_gpu.closure.matrices import get_matrix
from gran_gpu.closure.transitive import transitive_closure
from gran_gpu.engine.dense import compute_leaf_order
from gran_gpu.engine.formulas import TNORMS
from gran_gpu.engine.graph_search import iterate_row_blocks
from gran_gpu.relations.graph import GraphRelation
from gran_gpu.relations.relation import Relation, RelationLike, use_relations
from gran_gpu.utils.arrays import get_namespace, to_host
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import TNormName
from gran_gpu.utils.validation import validate_choice


def extract_backbone(relation: RelationLike, /, *, tnorm: TNormName = "min") -> GraphRelation:
    """Keep each edge that is at least as strong as every path between its ends, up to rounding.

    The backbone has the same transitive closure as ``relation``. Under ``"min"``, that of a symmetric relation is the
    union of its maximum spanning trees. The diagonal is kept. The closure of a sparse graph is never stored.

    Parameters
    ----------
    relation : Relation, square matrix or SciPy sparse array
        Similarities in [0, 1], which may be directed.
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default "min"
        The t-norm that combines the edges of a path.

    Returns
    -------
    Relation
        A sparse relation, with ``to_sparse()`` in addition to ``to_dense()``.

    Examples
    --------
    >>> extract_backbone([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]]).to_dense()[0]
    array([1. , 0.9, 0. ])
    """
    validate_choice("tnorm", tnorm, TNORMS)
    with use_relations({"relation": relation}) as (operand,):
        if isinstance(operand, GraphRelation):
            return replace(operand, _graph=_filter_graph(operand, tnorm))
        return GraphRelation(operand._universe, operand._placement, _filter_matrix(operand, tnorm))


def _filter_matrix(relation: Relation, tnorm: TNormName) -> csr_array:
    matrix = get_matrix(relation)
    xp, closure, indices = get_namespace(matrix), transitive_closure(matrix, tnorm=tnorm), relation._get_all_indices()
    is_kept = (matrix >= closure * (1 - get_rounding_tolerance(matrix))) | (indices[:, None] == indices[None, :])
    is_kept &= matrix > 0
    rows, columns = map(to_host, xp.nonzero(is_kept))
    return csr_array((to_host(matrix[is_kept]), (rows, columns)), shape=relation.shape)


def _filter_graph(relation: GraphRelation, tnorm: TNormName) -> csr_array:
    graph, edges = relation._graph, relation._graph.tocoo()
    if tnorm == "min" and is_symmetric(graph):
        closure_values = compute_pair_closures(relation, *edges.coords)
    else:
        # A path that is weaker than every edge of its first node cannot exceed any of them.
        weakest_edges, closure_values = np.ones(relation.object_count), np.zeros(graph.nnz)
        np.minimum.at(weakest_edges, edges.row, edges.data)
        for rows, block in iterate_row_blocks(graph, graph, tnorm, is_closure=True, lower_bounds=weakest_edges):
            if block.nnz:
                cells = slice(graph.indptr[rows.start], graph.indptr[rows.stop])
                closure_values[cells] = block[edges.row[cells] - rows.start, edges.col[cells]]
    tolerance = get_rounding_tolerance(relation._compute_template)
    is_kept = (edges.data >= closure_values * (1 - tolerance)) | (edges.row == edges.col)
    return csr_array((edges.data[is_kept], (edges.row[is_kept], edges.col[is_kept])), shape=graph.shape)


def compute_pair_closures(relation: GraphRelation, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Compute the max-min closure of a symmetric graph at the given cells, but 0 on the diagonal.

    It is the minimum link between two leaves, which two overlapping ranges of a power-of-two length cover.
    """
    leaf_order = compute_leaf_order(relation._compute_spanning_tree())
    starts, stops = np.sort(leaf_order.leaf_positions[np.stack([rows, columns])], axis=0)
    exponents = (np.frexp(stops - starts)[1] - 1).astype(np.int8)
    minima, range_minima = np.zeros(len(rows)), leaf_order.links
    for exponent in range(exponents.max(initial=-1) + 1):
        length, pairs = 1 << exponent, np.flatnonzero(exponents == exponent)
        minima[pairs] = np.minimum(range_minima[starts[pairs]], range_minima[stops[pairs] - length])
        range_minima = np.minimum(range_minima[:-length], range_minima[length:])
    return minima
