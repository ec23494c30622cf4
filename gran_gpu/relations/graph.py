"""A relation that stores only its edges, as a SciPy sparse array on the host. An absent edge is 0."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self, override

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse, triu
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from gran_gpu.engine.types import SpanningTree
from gran_gpu.errors import InputError
from gran_gpu.relations.labels import Labels
from gran_gpu.relations.matrices import TABLE_HINT
from gran_gpu.relations.placement import Placement
from gran_gpu.relations.relation import Relation
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import RANGE_TOLERANCES, get_rounding_tolerance
from gran_gpu.utils.types import Array

type Graph = csr_array  # `dataclass` would resolve the lazy import in a field's annotation, but not in an alias

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False, repr=False)
class GraphRelation(Relation):
    """A relation that stores only its non-zero similarities. Its measures and its hierarchy take O(edges) memory.

    `build_neighbor_relation` and `extract_backbone` create one.

    Examples
    --------
    >>> from gran_gpu.closure.backbone import extract_backbone
    >>> extract_backbone([[0, 0.9], [0.9, 0]])
    Relation(2 objects, sparse with 2 cells)
    """

    _graph: Graph
    """The result of `load_graph`, which must not be modified."""

    _has_native_reductions: ClassVar[bool] = True

    @classmethod
    def from_sparse(cls, graph: sparray, name: str, placement: Placement) -> Self:
        """Validate and copy a square sparse array. Error messages call it ``name``."""
        edges = load_graph(graph, name, is_square=True)
        return cls(Universe(edges.shape[0]), placement, edges)

    def to_sparse(self) -> csr_array:
        """Copy the non-zero similarities.

        Returns
        -------
        scipy.sparse.csr_array of shape (n, n)

        Examples
        --------
        >>> from gran_gpu.closure.backbone import extract_backbone
        >>> extract_backbone([[0, 0.9], [0.9, 0]]).to_sparse().nnz
        2
        """
        return self._graph.astype(self._dtype, copy=True)

    @property
    @override
    def _compute_template(self) -> Array:
        template, xp = self._placement.compute_template, get_namespace(self._placement.compute_template)
        return xp.empty(0, dtype=getattr(xp, self._placement.resolve_dtype(self._graph.data)), device=template.device)

    @property
    @override
    def _stored_bytes(self) -> int:
        return 0  # the edges stay on the host

    @property
    @override
    def _cell_tolerance(self) -> float:
        return 0.0

    @override
    def _convert(self, placement: Placement) -> Self:
        return replace(self, _placement=placement)

    @override
    def _compute_tile(self, rows: Array, columns: slice) -> Array:
        template = self._compute_template
        return convert_like(self._graph[to_host(rows)][:, columns].toarray(), template, template.dtype)

    @override
    def _compute_row_sums(self, weights: Array) -> Array:
        return convert_like(self._graph @ to_host(weights).astype(np.float64), weights)

    @override
    def _compute_class_maxima(self, classes: Array, class_count: int) -> Array:
        edges, maxima = self._graph.tocoo(), np.zeros((self.object_count, class_count + 1), self._dtype)
        np.maximum.at(maxima, (edges.row, to_host(classes)[edges.col]), edges.data)  # class -1 fills the last column
        return convert_like(np.ascontiguousarray(maxima[:, :-1]), classes)

    @override
    def _compute_spanning_tree(self) -> SpanningTree:
        forest = compute_spanning_forest(self._graph)
        roots = np.unique(connected_components(forest, directed=False)[1], return_index=True)[1]
        left, right = np.append(forest.row, roots[:-1]), np.append(forest.col, roots[1:])
        lengths = -np.append(forest.data, np.zeros(len(roots) - 1)).astype(self._dtype)
        edges = left.astype(np.int64), right.astype(np.int64), lengths
        return SpanningTree(*(convert_like(array, self._compute_template) for array in edges))

    @override
    def _cut(self, threshold: float) -> Relation:
        if threshold == 0:
            return super()._cut(threshold)
        is_edge = self._graph >= threshold * (1 - get_rounding_tolerance(self._compute_template))
        return replace(self, _graph=is_edge.astype(self._graph.dtype))

    @override
    def _intersect(self, other: Relation) -> Relation:
        if not isinstance(other, GraphRelation):
            return super()._intersect(other)
        universe = Universe.from_merged([self._universe, other._universe])
        return GraphRelation(universe, self._placement, self._graph.minimum(other._graph))

    @override
    def _reorder(self, order: np.ndarray, labels: Labels | None) -> Relation:
        graph = self._graph[order][:, order].sorted_indices()
        return GraphRelation(self._universe.reorder(order, labels), self._placement, graph)

    def __repr__(self) -> str:
        return f"Relation({self.object_count:,} objects, sparse with {self._graph.nnz:,} cells)"


def is_sparse_graph(value: object) -> bool:
    """Whether ``value`` is a SciPy sparse array or matrix, or a `GraphRelation`. It does not import SciPy."""
    return isinstance(value, GraphRelation) or ("scipy.sparse" in sys.modules and issparse(value))


def load_graph(graph: sparray | GraphRelation, name: str, *, is_square: bool) -> csr_array:
    """Return validated floating-point edges in canonical CSR form, without zeros. Repeated entries add up, as in SciPy.

    The edges of a `GraphRelation` are not copied.
    """
    if isinstance(graph, GraphRelation):
        return graph._graph
    if graph.ndim != 2 or 0 in graph.shape:
        raise InputError(f"{name} has shape {graph.shape}, but must be a matrix with at least one cell.")
    if is_square and graph.shape[0] != graph.shape[1]:
        raise InputError(f"{name} has shape {graph.shape}, but must be square.", hint=TABLE_HINT)
    if graph.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a matrix of real numbers, but has dtype {graph.dtype}.")
    edges = csr_array(graph, copy=True)
    edges.sum_duplicates()
    edges = edges.astype(np.float32 if graph.dtype == np.float32 else np.float64, copy=False)
    tolerance = RANGE_TOLERANCES[edges.dtype.name]
    if not np.all(is_valid := (edges.data >= -tolerance) & (edges.data <= 1 + tolerance)):
        index = int(np.argmin(is_valid))
        row, value = np.searchsorted(edges.indptr, index, side="right") - 1, edges.data[index]
        raise InputError(
            f"{name}[{row}, {edges.indices[index]}] is {value:.10g}, but similarities must lie in [0, 1].",
            hint=f"If the edges are capacities, divide them by the largest, {np.nanmax(edges.data):.10g}."
            if 1 < value < np.inf
            else "",
        )
    np.clip(edges.data, 0, 1, out=edges.data)
    edges.eliminate_zeros()
    return edges


def compute_spanning_forest(graph: csr_array) -> coo_array:
    """Compute a maximum spanning forest of a symmetric graph. Each edge is stored once."""
    return -minimum_spanning_tree(-triu(graph.maximum(graph.T), k=1, format="csr")).astype(graph.dtype).tocoo()
