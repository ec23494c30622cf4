"""O(n²) work on square matrices of similarities: their symmetry, their spanning tree, and their max-min closure."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.cpu.dense"]

import math
from collections.abc import Iterator

import numpy as np

import gran_gpu.engine.cpu.dense as cpu_dense
from gran_gpu.engine.boruvka import run_boruvka
from gran_gpu.engine.devices import CACHE_TILE_CELLS, get_max_tile_cells, split_rows
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.engine.merging import build_dendrogram
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.threads import map_parallel, run_parallel
from gran_gpu.engine.types import LeafOrder, MatrixCheck, SpanningTree
from gran_gpu.settings import config
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, take_rows, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_STEPS_PER_CELL = 48


def _should_compile(matrix: Array) -> bool:
    # On a GPU the portable forms are already limited by memory bandwidth.
    estimate = WorkEstimate(math.prod(matrix.shape), _STEPS_PER_CELL)
    return isinstance(matrix, np.ndarray) and should_compile(matrix, estimate)


def _list_upper_tiles(matrix: Array) -> list[tuple[slice, slice]]:
    size, side = matrix.shape[0], math.isqrt(get_max_tile_cells(matrix, CACHE_TILE_CELLS))
    return [(rows, columns) for rows in split_range(0, size, side) for columns in split_range(rows.start, size, side)]


def check_matrix(matrix: Array) -> MatrixCheck:
    """Check the range and the symmetry of a square float matrix, in one read."""
    if _should_compile(matrix):
        return cpu_dense.check_matrix(matrix)
    xp = get_namespace(matrix)

    @np.errstate(invalid="ignore", over="ignore")
    def compute_extremes(tile: tuple[slice, slice]) -> Array:
        upper, lower = matrix[tile], matrix[tile[::-1]].T
        minima, maxima = xp.minimum(upper, lower), xp.maximum(upper, lower)
        return xp.stack([-xp.min(minima), xp.max(maxima), xp.max(maxima - minima)])

    extremes = xp.stack([*map_parallel(compute_extremes, _list_upper_tiles(matrix), matrix)])
    negated_minimum, maximum, asymmetry = to_host(extremes).max(axis=0)
    return MatrixCheck(bool(negated_minimum <= 0 and maximum <= 1), float(asymmetry))


def find_max_asymmetry(matrix: Array) -> tuple[int, int]:
    """Return the first cell that differs most from its transposed cell."""
    xp = get_namespace(matrix)

    def iterate_tile_maxima() -> Iterator[tuple[float, int, int]]:
        for rows, columns in _list_upper_tiles(matrix):
            differences = xp.abs(matrix[rows, columns] - matrix[columns, rows].T)
            row, column = divmod(int(xp.argmax(differences)), differences.shape[1])
            yield -float(differences[row, column]), rows.start + row, columns.start + column

    return min(iterate_tile_maxima())[1:]


def symmetrize_matrix(matrix: Array) -> Array:
    """Return the elementwise maximum of ``matrix`` and its transpose."""
    xp = get_namespace(matrix)
    result = xp.empty(matrix.shape, dtype=matrix.dtype, device=matrix.device)

    def fill_tile(tile: tuple[slice, slice]) -> None:
        maxima = xp.maximum(matrix[tile], matrix[tile[::-1]].T)
        result[tile], result[tile[::-1]] = maxima, maxima.T

    run_parallel(fill_tile, _list_upper_tiles(matrix), matrix)
    return result


def compute_maximum_spanning_tree(matrix: Array, *, exact: bool) -> SpanningTree:
    """Compute a maximum spanning tree, whose lengths are the negated similarities.

    ``matrix`` is symmetric if ``exact``, and otherwise symmetric up to rounding.
    """
    if _should_compile(matrix):
        tree = cpu_dense.run_prim(matrix)
        assert tree is not None
        return tree
    xp, object_count = get_namespace(matrix), matrix.shape[0]

    def find_nearest(components: Array, query_indices: Array, limits: Array) -> tuple[Array, Array]:
        def search_chunk(chunk: slice) -> tuple[Array, Array]:
            rows = take_rows(matrix, query_indices[chunk])
            if not exact:  # among near ties, asymmetric lengths would make Borůvka's algorithm choose a cycle
                rows = xp.maximum(rows, take_rows(matrix.T, query_indices[chunk]))
            rows = xp.where(xp.take(components, query_indices[chunk])[:, None] == components, -1.0, rows)
            return -xp.max(rows, axis=1), xp.argmax(rows, axis=1)

        chunks = split_rows(query_indices.shape[0], object_count, matrix, CACHE_TILE_CELLS)
        lengths, nearest_indices = zip(*map_parallel(search_chunk, chunks, matrix), strict=True)
        return xp.concat(lengths), xp.concat(nearest_indices)

    return run_boruvka(find_nearest, object_count, matrix)


def compute_leaf_order(tree: SpanningTree) -> LeafOrder:
    """Compute the max-min closure that a maximum spanning tree implies."""
    left, right, lengths = map(to_host, tree)
    order = np.argsort(lengths, stable=True)
    dendrogram = build_dendrogram(left[order], right[order])
    return LeafOrder(dendrogram.leaf_positions, np.abs(lengths[order][dendrogram.adjacent_merges]))


def find_verified_leaf_order(matrix: Array) -> LeafOrder | None:
    """Compute the closure of an unchecked square matrix, if one read shows that it is symmetric and in [0, 1].

    Only the fused CPU engine can do so, so None says nothing about the matrix.
    """
    if not _should_compile(matrix) or (tree := cpu_dense.run_prim(matrix, verifies=True)) is None:
        return None
    with config(engine="fused"):  # Numba is loaded by now, so the merging need not run as Python
        return compute_leaf_order(tree)


def fill_closure(result: Array, leaf_order: LeafOrder, input_diagonal: np.ndarray, first_row: int = 0) -> None:
    """Write the rows of a closure from ``first_row`` on. ``input_diagonal`` is that of the relation that was closed."""
    xp, object_count = get_namespace(result), result.shape[1]
    links = leaf_order.links.astype(get_dtype_name(result))
    # An object also reaches itself through its nearest neighbor.
    padded_links = np.pad(links, 1)
    nearest_links = np.maximum(padded_links[:-1], padded_links[1:])[leaf_order.leaf_positions]
    host_diagonal = np.maximum(input_diagonal, nearest_links).astype(links.dtype)
    if _should_compile(result):
        cpu_dense.fill_closure(result, leaf_order._replace(links=links), host_diagonal, first_row)
        return

    # A sparse table: the minimum of any range of links is that of two ranges whose length is a power of 2.
    table = [padded_links[1:]]
    for level in range((object_count - 1).bit_length() - 1):
        table.append(np.minimum(table[-1], np.roll(table[-1], -(1 << level))))
    levels = np.frexp(np.maximum(np.arange(object_count), 1))[1].astype(np.int64) - 1
    level_offsets = levels * object_count
    tail_offsets = level_offsets - np.minimum(1 << levels, np.arange(object_count))
    minima, head_offsets, tail_offsets, positions, diagonal = (
        convert_like(array, result)
        for array in (np.concatenate(table), level_offsets, tail_offsets, leaf_order.leaf_positions, host_diagonal)
    )

    def fill_chunk(chunk: slice) -> None:
        row_positions = positions[first_row + chunk.start : first_row + chunk.stop][:, None]
        starts = xp.reshape(xp.minimum(row_positions, positions), (-1,))
        stops = xp.reshape(xp.maximum(row_positions, positions), (-1,))
        lengths = stops - starts
        heads = xp.take(minima, xp.take(head_offsets, lengths) + starts)
        tails = xp.take(minima, xp.take(tail_offsets, lengths) + stops)
        is_diagonal = xp.reshape(lengths == 0, (-1, object_count))
        result[chunk, :] = xp.where(is_diagonal, diagonal, xp.reshape(xp.minimum(heads, tails), is_diagonal.shape))

    run_parallel(fill_chunk, split_rows(result.shape[0], object_count, result, CACHE_TILE_CELLS), result)


def get_diagonal(matrix: Array) -> np.ndarray:
    """Copy the diagonal of ``matrix`` to the host."""
    return to_host(get_namespace(matrix).linalg.diagonal(matrix)).copy()
