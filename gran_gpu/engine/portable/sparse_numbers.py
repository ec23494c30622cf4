"""Distances between the rows of two sparse tables of numbers, from sparse products on the host."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.engine.devices import CACHE_TILE_CELLS
from gran_gpu.engine.products import MIN_DISTANCE_RATIOS
from gran_gpu.engine.types import SparseNumbers
from gran_gpu.utils.chunking import split_range

_RECOMPUTED_CELLS = 4 * CACHE_TILE_CELLS


def compute_sparse_totals(left: csr_array, right: csr_array, metric: str) -> np.ndarray:
    """Compute the running total of ``metric`` between each row of ``left`` and each of ``right``, in float64.

    The rows' own totals and one product settle most pairs. The others are recomputed from their differences.
    """
    left_totals, right_totals = (SparseNumbers(side).compute_totals(metric) for side in (left, right))
    totals = (np.maximum if metric == "chebyshev" else np.add).outer(left_totals, right_totals)
    if metric in ("manhattan", "chebyshev"):
        rows, columns = (left.astype(bool) @ right.astype(bool).T).tocoo().coords
    else:
        products = (left @ right.conj(copy=False).T).tocoo()
        norm_sums = totals[products.coords]
        totals[products.coords] = squared_distances = norm_sums - 2 * products.data.real
        is_imprecise = squared_distances < MIN_DISTANCE_RATIOS["float64"] * norm_sums
        rows, columns = (indices[is_imprecise] for indices in products.coords)
    max_pair_cells = int(np.diff(left.indptr).max() + np.diff(right.indptr).max())
    for chunk in split_range(0, len(rows), max(1, _RECOMPUTED_CELLS // max(1, max_pair_cells))):
        differences = SparseNumbers(left[rows[chunk]] - right[columns[chunk]])
        totals[rows[chunk], columns[chunk]] = differences.compute_totals(metric)
    return totals
