"""Composition, transitive closure and the transitivity check of sparse graphs, in which an absent edge is 0."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import connected_components

from gran_gpu.engine.devices import check_memory
from gran_gpu.engine.graph_search import iterate_row_blocks
from gran_gpu.errors import InputError
from gran_gpu.messages import Function
from gran_gpu.relations.graph import GraphRelation, compute_spanning_forest, is_sparse_graph, load_graph
from gran_gpu.relations.placement import select_placement
from gran_gpu.utils.tolerances import resolve_atol
from gran_gpu.utils.types import TNormName

if TYPE_CHECKING:
    from scipy.sparse import sparray

__all__ = ["close_graph", "compose_graphs", "is_graph_transitive", "is_sparse_graph"]

# A value and a column index, once in the row blocks and once in their concatenation.
_BYTES_PER_CELL = 32
_SIZE_HINT = (Function("hierarchy"), " and ", Function("extract_backbone"), " take memory for the edges alone.")


def compose_graphs(R: sparray | GraphRelation, S: sparray | GraphRelation, tnorm: TNormName) -> csr_array:
    """Compute the max-T product of two sparse graphs, which may be rectangular. Objects are paired by index."""
    first = load_graph(R, "R", is_square=False)
    second = first if S is R else load_graph(S, "S", is_square=False)
    if first.shape[1] != second.shape[0]:
        raise InputError(f"R has {first.shape[1]} columns and S has {second.shape[0]} rows, but the two must be equal.")
    if tnorm in ("min", "product"):  # these are positive on positive operands, so every path gives a cell
        _check_cells_fit(int((np.bincount(first.indices, minlength=first.shape[1]) * np.diff(second.indptr)).max()))
    dtype = select_placement(R, S).resolve_dtype(np.empty(0, np.result_type(first.dtype, second.dtype)))
    return _stack_blocks(iterate_row_blocks(first, second, tnorm), dtype)


def close_graph(R: sparray | GraphRelation, tnorm: TNormName) -> csr_array:
    """Compute the transitive closure of a sparse graph. It has a cell for each pair that a path connects."""
    graph = load_graph(R, "relation", is_square=True)
    if tnorm in ("min", "product"):
        component_sizes = np.bincount(connected_components(graph, connection="strong")[1])
        _check_cells_fit(int(np.sum(component_sizes**2)) - graph.shape[0])
    if tnorm == "min" and is_symmetric(graph):
        forest = compute_spanning_forest(graph)  # the same closure, with fewer edges to follow
        graph = csr_array(forest + forest.T + diags_array(graph.diagonal()))
    dtype = select_placement(R).resolve_dtype(graph.data)
    return _stack_blocks(iterate_row_blocks(graph, graph, tnorm, is_closure=True), dtype)


def is_graph_transitive(R: sparray | GraphRelation, tnorm: TNormName, atol: float | None) -> bool:
    """Check whether a sparse graph contains its composition with itself, up to ``atol``."""
    graph = load_graph(R, "relation", is_square=True)
    atol = resolve_atol(atol, graph.data, has_infinite_slope=tnorm == "cos")
    return all((block - graph[rows]).max() <= atol for rows, block in iterate_row_blocks(graph, graph, tnorm))


def is_symmetric(graph: csr_array) -> bool:
    """Whether ``graph`` equals its transpose exactly."""
    return not (graph != graph.T).nnz


def _stack_blocks(blocks: Iterable[tuple[slice, csr_array]], dtype: str) -> csr_array:
    stored_blocks, cell_count = [], 0
    for _, block in blocks:
        _check_cells_fit(cell_count := cell_count + block.nnz)
        stored_blocks.append(block.astype(dtype, copy=True))  # the copy releases the block's spare capacity
    return vstack(stored_blocks, format="csr")


def _check_cells_fit(cell_count: int) -> None:
    check_memory(cell_count * _BYTES_PER_CELL, f"A sparse result of at least {cell_count:,} cells", _SIZE_HINT)
