"""Neighbor searches in a dense or sparse matrix of precomputed distances."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse
from scipy.sparse.csgraph import connected_components

from gran_gpu.closure.neighbor_search import Neighbors, NeighborSearch
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.errors import InputError
from gran_gpu.messages import Function, Parameter
from gran_gpu.preprocessing.duplicates import UniqueRows
from gran_gpu.relations.matrices import convert_real_array
from gran_gpu.relations.placement import select_placement
from gran_gpu.relations.universe import Universe
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.tolerances import SYMMETRY_TOLERANCE


def load_distances(values: object) -> np.ndarray | csr_array:
    """Validate precomputed distances, and return them on the host. An absent cell of a sparse array is infinite."""
    matrix = csr_array(values, dtype=np.float64) if issparse(values) else to_host(convert_real_array(values, "data"))
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"The precomputed distances have shape {matrix.shape}, but must be a matrix.")
    if not (minimum := matrix.min()) >= 0:
        raise InputError(f"Negative values in data and NaN are not distances, but the matrix holds {minimum:g}.")
    return matrix


def find_smallest_cells(matrix: np.ndarray | csr_array, count: int) -> Neighbors:
    """Find the ``count`` smallest finite cells in each row of a result of `load_distances`."""
    if isinstance(matrix, np.ndarray):
        limits = np.partition(matrix, count - 1, axis=1)[:, count - 1, None]
        rows, columns = np.nonzero(matrix <= limits)
        values = matrix[rows, columns]
    else:
        (rows, columns), values = (cells := matrix.tocoo()).coords, cells.data
    order = np.lexsort((columns, values, rows))
    rows, columns, values = rows[order], columns[order], values[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    is_kept, shape = (ranks < count) & (values < np.inf), (matrix.shape[0], count)
    distances, indices = np.full(shape, np.inf), np.full(shape, -1, np.int32)
    distances[rows[is_kept], ranks[is_kept]], indices[rows[is_kept], ranks[is_kept]] = values[is_kept], columns[is_kept]
    return distances, indices


@dataclass(frozen=True, eq=False)
class MatrixSearch(NeighborSearch):
    """A search in a matrix of distances. Objects at distance 0 are duplicates."""

    matrix: np.ndarray | csr_array

    @classmethod
    def from_distances(cls, values: object) -> Self:
        """Validate a square matrix of distances."""
        matrix = load_distances(values)
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(Parameter("metric", "precomputed"), f" needs a square matrix, not shape {matrix.shape}.")
        if (diagonal := matrix.diagonal()).max() > SYMMETRY_TOLERANCE * matrix.max():
            raise InputError(
                Parameter("metric", "precomputed"),
                f" needs distances, but the diagonal holds {diagonal.max():g} instead of 0.",
                hint=("For similarities, use ", Function("hierarchy"), "."),
            )
        if isinstance(matrix, np.ndarray):
            zero_cells = csr_array(matrix == 0)
        else:
            zero_cells = coo_array((matrix.data == 0, matrix.tocoo().coords), matrix.shape).tocsr()
            zero_cells.eliminate_zeros()
        _, first_indices, group_ids, _ = np.unique_all(connected_components(zero_cells)[1])
        search = cls(Universe(len(group_ids)), select_placement(values), UniqueRows(first_indices, group_ids), matrix)
        # The distances to the nearest objects identify an object, unless the data has a symmetry.
        nearest_distances, _ = search.find_neighbors(min(len(first_indices), 16))
        farthest_distances = matrix.max(axis=1) if isinstance(matrix, np.ndarray) else np.zeros(len(group_ids))
        order = np.lexsort((farthest_distances[first_indices], *nearest_distances.T))
        return replace(search, groups=UniqueRows(first_indices[order], np.argsort(order)[group_ids]))

    @override
    def find_neighbors(self, neighbor_count: int) -> Neighbors:
        indices = np.arange(len(self.groups.first_indices))
        return self._search(indices, indices, neighbor_count)

    @override
    def find_nearest_outside(self, indices: np.ndarray, labels: np.ndarray) -> Neighbors:
        return self._search(indices, labels, 1)

    @override
    def compute_distances(self, indices: np.ndarray) -> np.ndarray:
        block = self._select_cells(indices, indices)
        if isinstance(block, np.ndarray):
            distances = block
        else:
            distances = np.full(block.shape, np.inf)
            distances[block.tocoo().coords] = block.data
        np.fill_diagonal(distances, 0)
        return np.minimum(distances, distances.T)

    def _select_cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray | csr_array:
        first_indices = self.groups.first_indices
        return self.matrix[first_indices[rows]][:, first_indices[columns]].astype(np.float64, copy=False)

    def _search(self, indices: np.ndarray, labels: np.ndarray, neighbor_count: int) -> Neighbors:
        results, cells_per_row = [], 1 + self.matrix.size // self.matrix.shape[0]
        for chunk in split_rows(len(indices), cells_per_row, labels, 16 * CACHE_TILE_CELLS):
            block, row_labels = self._select_cells(indices[chunk], np.arange(len(labels))), labels[indices[chunk]]
            if isinstance(block, np.ndarray):
                block[row_labels[:, None] == labels] = np.inf
            else:
                block.data[np.repeat(row_labels, np.diff(block.indptr)) == labels[block.indices]] = np.inf
            results.append(find_smallest_cells(block, neighbor_count))
        distances, neighbor_indices = map(np.concatenate, zip(*results, strict=True))
        return distances, neighbor_indices
