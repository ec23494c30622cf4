"""Max-T products and closures of sparse graphs, row by row on the host. The work follows the size of the result."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.compiler", "scipy.sparse"]

import heapq
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.engine.formulas import TNORMS, Formula
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.progress import track_progress

type _CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Row pointers, column indices and values."""
type _RowSearch = Callable[[_CsrArrays, _CsrArrays, bool, np.ndarray, int, np.ndarray, _CsrArrays], int]

_CELLS_PER_BLOCK = 1 << 21
# Following one edge in plain Python takes about as long as this many elementary array operations.
_STEPS_PER_EDGE = 2000


def iterate_row_blocks(
    first: csr_array, graph: csr_array, tnorm: str, *, is_closure: bool = False, lower_bounds: np.ndarray | None = None
) -> Iterator[tuple[slice, csr_array]]:
    """Yield consecutive row ranges of the max-T product of ``first`` and ``graph``, each with its float64 block.

    With ``is_closure``, a path takes one edge of ``first`` and then any number of ``graph``. Cells below the row's
    entry in ``lower_bounds`` are omitted, which prunes the search.
    """
    row_count, column_count = first.shape[0], graph.shape[1]
    edge_visits = row_count * graph.nnz if is_closure else int(np.diff(graph.indptr)[first.indices].sum())
    is_compiled = should_compile(first.data, WorkEstimate((row_count + edge_visits) * _STEPS_PER_EDGE, 1))
    search_rows = _build_search(tnorm, is_compiled)
    factors = _get_arrays(first), _get_arrays(graph)
    lower_bounds = np.zeros(row_count) if lower_bounds is None else lower_bounds.astype(np.float64)
    capacity = min(_CELLS_PER_BLOCK, row_count * column_count) + column_count
    strengths, start = np.zeros(column_count), 0
    with track_progress("Following paths", row_count) as advance:
        while start < row_count:
            pointers, indices, values = output = (
                np.zeros(row_count - start + 1, np.int64),
                np.empty(capacity, np.int64),
                np.empty(capacity),
            )
            stop = search_rows(*factors, is_closure, lower_bounds, start, strengths, output)
            size, shape = pointers[stop - start], (stop - start, column_count)
            block = csr_array((values[:size], indices[:size], pointers[: stop - start + 1]), shape=shape)
            block.sort_indices()
            yield slice(start, stop), block
            advance(stop - start)
            start = stop


def _get_arrays(graph: csr_array) -> _CsrArrays:
    return graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data.astype(np.float64)


@cache
def _build_search(tnorm: str, is_compiled: bool) -> _RowSearch:
    formula: Formula = TNORMS[tnorm](np)  # type: ignore[arg-type]  # NumPy has every operation that a t-norm uses
    combine = inlined(formula) if is_compiled else formula

    def search_rows(
        first: _CsrArrays,
        graph: _CsrArrays,
        is_closure: bool,
        lower_bounds: np.ndarray,
        start: int,
        strengths: np.ndarray,
        output: _CsrArrays,
    ) -> int:
        """Write rows from ``start`` on to ``output`` while a full row still fits, and return the next row's index.

        ``strengths`` holds the current row, and is 0 between rows. No t-norm exceeds its operands, so Dijkstra's
        algorithm applies. Its heap holds negated strengths and nodes.
        """
        first_pointers, first_indices, first_values = first
        graph_pointers, graph_indices, graph_values = graph
        pointers, indices, values = output
        heap, row, size = [(0.0, np.int64(0))][:0], start, 0
        while row < len(lower_bounds) and size + len(strengths) <= len(indices):
            row_start = size
            for edge in range(first_pointers[row], first_pointers[row + 1]):
                node = first_indices[edge]
                heap.append((-first_values[edge], node))
                if is_closure and first_values[edge] >= lower_bounds[row]:
                    strengths[node], indices[size] = first_values[edge], node
                    size += 1
            if is_closure:
                heapq.heapify(heap)
            while heap:
                key, node = heapq.heappop(heap) if is_closure else heap.pop()
                if is_closure and -key < strengths[node]:
                    continue
                for edge in range(graph_pointers[node], graph_pointers[node + 1]):
                    target, strength = graph_indices[edge], min(combine(-key, graph_values[edge]), -key)
                    if strength > strengths[target] and strength >= lower_bounds[row]:
                        if strengths[target] == 0:
                            indices[size] = target
                            size += 1
                        strengths[target] = strength
                        if is_closure:
                            heapq.heappush(heap, (-strength, target))
            for cell in range(row_start, size):
                values[cell], strengths[indices[cell]] = strengths[indices[cell]], 0.0
            row += 1
            pointers[row - start] = size
        return row

    return compiled(search_rows, tnorm) if is_compiled else search_rows
