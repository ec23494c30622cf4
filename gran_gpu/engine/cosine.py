"""The cosine distance, which is half the squared Euclidean distance between unit vectors.

An object's unit vector depends on the attribute subset. So a job on ``COORDINATE`` columns becomes one job on numeric
columns for each subset.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob
from gran_gpu.engine.products import is_product_faster
from gran_gpu.engine.types import NUMERIC, FeatureMatrix, SubsetBatch
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array

_unit_vectors: WeakKeyDictionary[FeatureMatrix, FeatureMatrix] = WeakKeyDictionary()
"""The unit vectors over all columns, so that repeated jobs compute them once."""


def divide_by_max_magnitude(values: Array) -> Array:
    """Scale each object of a (columns, objects) array into [-1, 1], where its squares neither overflow nor vanish."""
    if not values.shape[0]:
        return values
    xp = get_namespace(values)
    magnitudes = xp.max(xp.abs(values), axis=0)
    return values / xp.where(magnitudes > 0, magnitudes, 1.0)


def compute_unit_vectors(features: FeatureMatrix, columns: np.ndarray | None = None) -> FeatureMatrix:
    """Normalize ``columns``, by default all, to numeric columns that form one attribute.

    One more column is 1 for a zero vector, which is thus orthogonal to every other vector.
    """
    xp, values = get_namespace(features.values), features.values
    column_indices = convert_like(np.arange(values.shape[0]) if columns is None else columns, values)
    column_count = column_indices.shape[0]
    unit_vectors = xp.ones((column_count + 1, features.object_count), dtype=values.dtype, device=values.device)
    for chunk in split_rows(features.object_count if column_count else 0, column_count, values, 4 * CACHE_TILE_CELLS):
        vectors = divide_by_max_magnitude(xp.astype(xp.take(values[:, chunk], column_indices, axis=0), xp.float64))
        # Unlike a sum, a scan adds in the same order for any number of objects, so equal objects stay equal.
        norms = xp.sqrt(xp.cumulative_sum(vectors * vectors, axis=0)[-1, :])
        unit_vectors[:-1, chunk] = xp.astype(vectors / xp.maximum(norms, 1.0), values.dtype, copy=False)
        unit_vectors[-1, chunk] = xp.astype(norms == 0, values.dtype)
    return FeatureMatrix(unit_vectors, np.full(column_count + 1, NUMERIC), np.array([0, column_count + 1]), "cosine")


def split_cosine_job(references: FeatureMatrix, job: PairwiseJob) -> Iterator[tuple[FeatureMatrix, PairwiseJob]]:
    """Yield the references and the job on unit vectors for each subset of ``job``."""
    # The engines' error bounds on ranks and radii hold only for Euclidean distances.
    allows_product = not isinstance(job.reduction, NeighborReduction) and job.reduction.kernel != "within"
    for subset in range(job.plan.subset_count):
        columns = np.sort(job.plan.select_subsets(subset, subset + 1).steps[:, 0])
        if len(columns) < len(references.column_types):
            unit_vectors = compute_unit_vectors(references, columns)
        elif (unit_vectors := _unit_vectors.get(references)) is None:  # type: ignore[assignment]
            unit_vectors = _unit_vectors[references] = compute_unit_vectors(references)
        queries = job.queries and compute_unit_vectors(job.queries, columns)
        plan = SubsetBatch(unit_vectors.attributes).build_plan(unit_vectors)
        uses_product = allows_product and is_product_faster(
            queries or unit_vectors, replace(unit_vectors, metric="euclidean"), plan
        )
        yield unit_vectors, replace(job, plan=plan, queries=queries, allows_product=uses_product)
