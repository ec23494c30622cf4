"""The tile loop, and the distance tiles that plug into it: column by column, or by a matrix product."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.devices import CACHE_TILE_CELLS, get_max_tile_cells, split_rows
from gran_gpu.engine.jobs import PairwiseJob
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.portable.sparse_numbers import compute_sparse_totals
from gran_gpu.engine.products import MIN_DISTANCE_RATIOS, center_features
from gran_gpu.engine.tile_plan import Tile, plan_bands
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SparseNumbers
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, scatter_values, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

# A sum of products of square roots of probabilities is this close to 1 for two equal distributions.
_OVERLAP_TOLERANCE = 16 * float(np.finfo(np.float64).eps)

ignore_float_errors = np.errstate(divide="ignore", over="ignore", under="ignore")
"""Disjoint distributions take the logarithm of 0, and distant objects overflow on the way to a similarity of 0."""


def shift_range(objects: slice, origin: int) -> slice:
    return slice(objects.start - origin, objects.stop - origin)


class DistanceTile(NamedTuple):
    """The distances of one subset between two ranges of objects."""

    subset: int
    queries: slice
    references: slice
    squared_distances: Array
    """Shape (queries, references). An excluded pair is infinitely far apart."""
    max_errors: Array | None
    """After a matrix product, a bound on each query's absolute error. Otherwise None."""


class DistanceTiles:
    """Computes the distance tiles of one job."""

    def __init__(self, references: FeatureMatrix, job: PairwiseJob) -> None:
        self.references, self.queries, self.job = references, job.queries or references, job
        self.xp, self.max_cells = (
            get_namespace(references.values),
            get_max_tile_cells(references.values, CACHE_TILE_CELLS),
        )
        metric = formulas.METRICS[references.metric]
        self._accumulate, self._finalize, self._mismatch, self._add_product, self._square_root, self._divergence = (
            bind_formula(factory, references.values)
            for factory in (
                *(metric.accumulate, metric.finalize, formulas.mismatch, formulas.add_product, formulas.square_root),
                formulas.DIVERGENCES[references.divergence],
            )
        )
        if job.allows_product:
            columns = job.plan.steps[:, 0]
            self._product_columns = convert_like(columns, references.values)
            self._centered = center_features(self.queries.values, references.values, columns)

    def plan_bands(self, query_range: slice) -> list[Tile]:
        """Split the queries into bands whose tiles have about ``max_cells`` cells."""
        job, references = self.job, self.job.reference_range
        references_per_slot = max(1, (references.stop - references.start) // job.get_slots(references).stop)
        # Wide tiles are faster, but products and a tile filter need square ones.
        needs_square_tiles = job.allows_product or job.tile_filter or self.references.sparse_tables
        min_height = math.isqrt(self.max_cells) // (1 if needs_square_tiles else 4)
        return plan_bands(job, query_range, max(1, min_height, self.max_cells // references_per_slot))

    def iterate(self, tile: Tile) -> Iterator[DistanceTile]:
        """Yield the distances of ``tile`` for each chunk of its references that is not pruned, and each subset."""
        job, queries = self.job, tile.queries
        chunk_size = max(1, self.max_cells // (queries.stop - queries.start))
        for references in split_range(tile.references.start, tile.references.stop, chunk_size):
            if job.tile_filter is not None and not self.xp.any(job.tile_filter.compute_mask(queries, references)):
                continue
            if job.allows_product:
                yield self._compute_by_product(queries, references)
            else:
                yield from self._compute_by_columns(tile._replace(references=references))

    def recompute(self, tile: DistanceTile, mask: Array) -> Array:
        """Return the squared distances of a matrix product, with those in ``mask`` recomputed from differences."""
        xp, flat_distances = self.xp, self.xp.reshape(tile.squared_distances, (-1,))
        (cells,) = xp.nonzero(xp.reshape(mask, (-1,)))
        if not cells.shape[0]:
            return tile.squared_distances
        left = xp.take(self.queries.values[:, tile.queries], self._product_columns, axis=0)
        right = xp.take(self.references.values[:, tile.references], self._product_columns, axis=0)
        for chunk in split_rows(cells.shape[0], left.shape[0], left, CACHE_TILE_CELLS):
            differences = xp.take(left, cells[chunk] // mask.shape[1], axis=1)
            differences -= xp.take(right, cells[chunk] % mask.shape[1], axis=1)
            flat_distances = scatter_values(flat_distances, cells[chunk], xp.sum(differences * differences, axis=0))
        return xp.reshape(flat_distances, mask.shape)

    def _compute_by_product(self, queries: slice, references: slice) -> DistanceTile:
        xp, (left, right) = self.xp, self._centered
        left_norms, right_norms = left.squared_norms[queries], right.squared_norms[references]
        norm_sums = left_norms[:, None] + right_norms
        products = left.values[:, queries].T @ right.values[:, references]
        squared_distances = bind_formula(formulas.expand_square, products)(norm_sums, products)
        relative_error = 2 * (left.values.shape[0] + 4) * float(xp.finfo(products.dtype).eps)
        max_errors = relative_error * (left_norms + xp.max(right_norms))
        tile = DistanceTile(
            0, queries, references, self._exclude_pairs(squared_distances, queries, references), max_errors
        )
        is_imprecise = tile.squared_distances < MIN_DISTANCE_RATIOS[get_dtype_name(products)] * norm_sums
        return tile._replace(squared_distances=self._finalize(self.recompute(tile, is_imprecise)))

    def _compute_by_columns(self, tile: Tile) -> Iterator[DistanceTile]:
        (steps, bounds, is_chained), subsets, queries, references = tile
        values = self.references.values
        shape = queries.stop - queries.start, references.stop - references.start
        zeros = self.xp.zeros(shape, dtype=values.dtype, device=values.device)
        shared = self._add_steps(
            self._exclude_pairs(zeros, queries, references), steps[: bounds[0]], queries, references
        )
        for subset, (start, stop) in enumerate(pairwise(bounds), subsets.start):
            totals = self._add_steps(shared, steps[start:stop], queries, references)
            shared = totals if is_chained else shared
            yield DistanceTile(subset, queries, references, self._finalize(totals), None)

    def _exclude_pairs(self, totals: Array, queries: slice, references: slice) -> Array:
        xp, job = self.xp, self.job
        if job.labels is not None:
            totals = xp.where(job.labels[0][queries][:, None] == job.labels[1][references], xp.inf, totals)
        if job.excludes_diagonal and references.start < queries.stop and queries.start < references.stop:
            rows, columns = (xp.arange(side.start, side.stop, device=totals.device) for side in (queries, references))
            is_excluded = rows[:, None] >= columns if job.is_symmetric else rows[:, None] == columns
            totals = xp.where(is_excluded, xp.inf, totals)
        return totals

    def _add_steps(self, totals: Array, steps: np.ndarray, queries: slice, references: slice) -> Array:
        squares = products = 0.0
        for column, column_type in steps.tolist():
            left, right = self.queries.values[column, queries], self.references.values[column, references]
            if column_type == ColumnType.SPARSE_ROW:
                totals = self._add_sparse_rows(totals, column, left, right)
                continue
            difference = left[:, None] - right
            if column_type <= ColumnType.NOMINAL:
                is_numeric = column_type == ColumnType.NUMERIC
                totals = self._accumulate(totals, difference if is_numeric else self._mismatch(difference))
                continue
            squares = self._add_product(squares, difference, difference)
            products = self._add_product(products, left[:, None], right)
            if column_type != ColumnType.GROUP_MEMBER:
                is_norm = column_type == ColumnType.GROUP_END_NORM
                distance = self._square_root(squares) if is_norm else self._divergence(squares, products)
                totals, squares, products = self._accumulate(totals, distance), 0.0, 0.0
        return totals

    def _add_sparse_rows(self, totals: Array, column: int, query_rows: Array, reference_rows: Array) -> Array:
        """Add the distances between rows of two sparse tables, from their sparse product on the host."""
        tables = self.queries.sparse_tables[column], self.references.sparse_tables[column]
        left, right = (
            (table.rows if isinstance(table, SparseNumbers) else table)[to_host(rows).astype(np.int64)]
            for table, rows in zip(tables, (query_rows, reference_rows), strict=True)
        )
        if isinstance(tables[0], SparseNumbers):
            metric = self.references.metric
            sparse_totals = convert_like(compute_sparse_totals(left, right, metric), totals, totals.dtype)
            return self.xp.maximum(totals, sparse_totals) if metric == "chebyshev" else totals + sparse_totals
        # New rows may have outcomes that no reference has. Those come last, and add nothing to a product.
        products = (left[:, : right.shape[1]] @ right.T).toarray()
        squares = np.where(products > 1 - _OVERLAP_TOLERANCE, 0, 2 - 2 * products)
        divergences = self._divergence(*(convert_like(side, totals, totals.dtype) for side in (squares, products)))
        return self._accumulate(totals, divergences)
