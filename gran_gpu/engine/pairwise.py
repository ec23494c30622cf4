"""The pairwise primitives. Each builds a job, splits it to fit the memory budget, and executes it.

``references`` are compared with ``queries`` that the same encoder produced, or else with themselves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gran_gpu.engine.devices import check_memory, get_memory_budget
from gran_gpu.engine.execution import execute_job
from gran_gpu.engine.formulas import RADIAL_FUNCTIONS, compute_kernel_parameters
from gran_gpu.engine.jobs import NeighborReduction, PairwiseJob, StoreReduction, SumReduction
from gran_gpu.engine.products import is_product_faster
from gran_gpu.engine.spatial_jobs import sort_job
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.errors import TooLargeError
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, to_host
from gran_gpu.utils.tolerances import RADIUS_TOLERANCES
from gran_gpu.utils.types import Array

# Callers create a few temporaries as large as each batch of results.
_TEMPORARIES_PER_BATCH = 4
# Each squaring doubles the relative rounding error.
_MAX_SQUARING_COUNT = 11
_SIZE_HINT = "Use fewer objects, widths or classes."


def compute_kernel_sums(
    references: FeatureMatrix,
    subsets: SubsetBatch,
    kernel: str,
    widths: Sequence[float],
    values: Array,
    classes: Array | None = None,
    *,
    by_class: bool = False,
    queries: FeatureMatrix | None = None,
    reference_range: slice | None = None,
) -> Iterator[Array]:
    """For each query ``i``, sum ``kernel(d(i, j)) * values[v, j]`` over the references ``j``, other than itself.

    Yields float64 batches with shape (subsets, widths, value rows, slots, queries). Without ``classes`` there is one
    slot. With them, and the references sorted by them, each class in ``reference_range`` has a slot if ``by_class``.
    Otherwise, which needs a full self-join, the slots are the object's own class and the rest. For the kernel
    ``"within"``, the widths are radii.
    """
    xp, dtype = get_namespace(references.values), references.signature.dtype
    is_reversed = _allows_repeated_squaring(widths[::-1], kernel)
    max_distance = RADIAL_FUNCTIONS[kernel].support * max(widths)
    reduction = SumReduction(
        kernel,
        compute_kernel_parameters(kernel, list(widths[::-1] if is_reversed else widths), dtype),
        make_contiguous(convert_like(values, references.values, references.values.dtype)),
        is_reversed or _allows_repeated_squaring(widths, kernel),
        max_distance * max_distance * (1 + 2 * RADIUS_TOLERANCES[dtype]),
    )
    job = _build_job(references, subsets, reduction, queries, reference_range, classes, by_class)
    for (sums,) in _execute_in_batches(references, job):
        yield xp.flip(sums, axis=1) if is_reversed else sums


def _allows_repeated_squaring(widths: Sequence[float], kernel: str) -> bool:
    if not 0 < len(widths) - 1 <= _MAX_SQUARING_COUNT:
        return False
    expected = np.multiply(widths[1:], RADIAL_FUNCTIONS[kernel].squaring_ratio)
    return bool(np.all(np.abs(widths[:-1] - expected) < 64 * np.spacing(expected)))


def find_nearest_neighbors(
    references: FeatureMatrix,
    subsets: SubsetBatch,
    neighbor_count: int = 1,
    *,
    queries: FeatureMatrix | None = None,
    query_indices: Array | None = None,
    labels: Array | None = None,
    reference_range: slice | None = None,
    classes: Array | None = None,
    allows_product: bool = True,
) -> Iterator[tuple[Array, Array]]:
    """Find the nearest references of each query, nearest first, with ties to the lowest index.

    Yields batches of squared distances and of int64 indices, each with shape (subsets, queries, neighbors). Where too
    few references are at a finite distance, they hold infinity and -1. With ``classes``, and the references sorted by
    them, each class in ``reference_range`` is searched apart, and the shape is (subsets, classes, queries, neighbors).

    Without ``queries``, the queries are the references at ``query_indices``, by default all. Each then excludes itself
    and all references that share its entry in ``labels``.
    """
    xp = get_namespace(references.values)
    label_pair = None if labels is None else (labels, labels)
    if query_indices is not None:
        labels = xp.arange(references.object_count, device=references.values.device) if labels is None else labels
        queries, label_pair = references.take(query_indices), (xp.take(labels, query_indices), labels)
    job = _build_job(references, subsets, NeighborReduction(neighbor_count), queries, reference_range, classes, True)
    job = replace(job, labels=label_pair, allows_product=allows_product and job.allows_product)
    for squared_distances, ids in _execute_in_batches(references, job):
        indices = xp.astype(ids, xp.int64)
        yield (squared_distances[:, 0, ...], indices[:, 0, ...]) if classes is None else (squared_distances, indices)


def compute_tiles(
    references: FeatureMatrix,
    subsets: SubsetBatch,
    kernel: str,
    widths: Sequence[float],
    *,
    queries: FeatureMatrix | None = None,
    query_indices: Array | None = None,
    reference_range: slice | None = None,
) -> Array:
    """Compute the kernel of every pair, with shape (subsets, widths, queries, references).

    Without ``queries``, the queries are the references at ``query_indices``, by default all. The caller checks that
    the result fits.
    """
    xp, is_self_join = get_namespace(references.values), queries is None
    if query_indices is not None:
        queries = references.take(query_indices)
    reduction = StoreReduction(kernel, compute_kernel_parameters(kernel, list(widths), references.signature.dtype))
    job = _build_job(references, subsets, reduction, queries, reference_range)
    (tiles,) = _execute(references, job)
    if is_self_join and not references.has_zero_self_distance:
        # Two equal objects may be apart, but an object is at distance 0 from itself.
        rows = xp.arange(job.query_count, device=tiles.device) if query_indices is None else query_indices
        is_self = rows[:, None] == xp.arange(job.reference_range.start, job.reference_range.stop, device=tiles.device)
        tiles = xp.where(is_self, 0.0 if kernel == "distance" else 1.0, tiles)
    return tiles


def compute_tile(features: FeatureMatrix, kernel: str, width: float, row_indices: Array, columns: slice) -> Array:
    """Compute the kernel over all attributes, between the objects at ``row_indices`` and those in ``columns``."""
    all_attributes = SubsetBatch(features.attributes)
    return compute_tiles(features, all_attributes, kernel, [width], query_indices=row_indices, reference_range=columns)[
        0, 0, ...
    ]


def _build_job(
    references: FeatureMatrix,
    subsets: SubsetBatch,
    reduction: SumReduction | NeighborReduction | StoreReduction,
    queries: FeatureMatrix | None,
    reference_range: slice | None,
    classes: Array | None = None,
    by_class: bool = False,
) -> PairwiseJob:
    plan = subsets.build_plan(references)
    if queries is not None:
        queries = replace(
            queries, values=make_contiguous(convert_like(queries.values, references.values, references.values.dtype))
        )
    return PairwiseJob(
        plan,
        reduction,
        references.object_count,
        reference_range or slice(0, references.object_count),
        queries,
        classes=None if classes is None else to_host(classes).astype(np.int64),
        by_class=by_class and classes is not None,
        allows_product=is_product_faster(queries or references, references, plan),
    )


def _execute(references: FeatureMatrix, job: PairwiseJob) -> tuple[Array, ...]:
    if job.query_count:
        return execute_job(references, job)
    xp, values, shape = get_namespace(references.values), references.values, job.get_result_shape(slice(0, 0))
    dtypes = {SumReduction: [xp.float64], NeighborReduction: [values.dtype, xp.int32], StoreReduction: [values.dtype]}
    return tuple(xp.empty(shape, dtype=dtype, device=values.device) for dtype in dtypes[type(job.reduction)])


def _execute_in_batches(references: FeatureMatrix, job: PairwiseJob) -> Iterator[tuple[Array, ...]]:
    """Execute as many subsets at a time as fit the memory budget. If memory runs out even so, retry with fewer."""
    bytes_per_cell = 16 if isinstance(job.reduction, NeighborReduction) else 8
    subset_bytes = bytes_per_cell * math.prod(job.get_result_shape(slice(0, job.query_count))[1:])
    check_memory(subset_bytes, "The result for one attribute subset", _SIZE_HINT, references.values)
    references, job, restore_order = sort_job(references, job)
    start, batch_size = 0, max(1, get_memory_budget(references.values) // max(1, _TEMPORARIES_PER_BATCH * subset_bytes))
    while start < job.plan.subset_count:
        stop = min(start + batch_size, job.plan.subset_count)
        try:
            results = tuple(
                map(restore_order, _execute(references, replace(job, plan=job.plan.select_subsets(start, stop))))
            )
        except MemoryError:
            if stop - start == 1:
                required_megabytes = _TEMPORARIES_PER_BATCH * subset_bytes / 1e6
                raise TooLargeError(
                    f"Out of memory: this needs about {required_megabytes:,.1f} MB more.", hint=_SIZE_HINT
                ) from None
            batch_size = (stop - start) // 2
            continue
        yield results
        start = stop
