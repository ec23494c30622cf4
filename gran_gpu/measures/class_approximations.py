"""The lower and upper approximations of classes: strict, by ordered weighted averages, and of variable precision.

Each function returns two arrays of shape (objects, classes). The class code -1 excludes an object.
"""

from __future__ import annotations

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.pairwise import compute_kernel_sums
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.measures.neighborhoods import normalize_weights, reaches_precision
from gran_gpu.measures.owa import (
    OwaName,
    assign_ranks,
    compute_ordered_averages,
    gather_neighbor_values,
    merge_other_classes,
)
from gran_gpu.relations.kernel import KernelRelation
from gran_gpu.relations.partitions import Partition
from gran_gpu.relations.relation import Relation
from gran_gpu.utils.arrays import get_namespace, invert_permutation, segment_sum, to_host
from gran_gpu.utils.types import Array


def approximate_strictly(relation: Relation, codes: Array, class_count: int) -> tuple[Array, Array]:
    """Approximate by the most similar object inside and outside each class."""
    xp, upper = get_namespace(codes), relation._compute_class_maxima(codes, class_count)
    lower, class_indices = xp.empty_like(upper), xp.arange(class_count, device=codes.device)
    for chunk in split_rows(relation.object_count, class_count, upper, CACHE_TILE_CELLS):
        # The most similar object outside a class is in the most similar class, or for that class, in the second one.
        maxima = upper[chunk, :]
        top_classes = xp.argmax(maxima, axis=1)[:, None]
        is_top = top_classes == class_indices
        second_maxima = xp.max(xp.where(is_top, 0.0, maxima), axis=1, keepdims=True)
        lower[chunk, :] = xp.where(is_top, 1 - second_maxima, 1 - xp.take_along_axis(maxima, top_classes, axis=1))
    return lower, upper


def approximate_by_owa(
    relation: Relation, codes: Array, class_count: int, weights: Array, neighbor_count: int, owa: OwaName
) -> tuple[Array, Array]:
    """Approximate by the OWA of the most similar objects inside and outside each class. Weights are rounded up."""
    xp, dtype = get_namespace(codes), relation._compute_template.dtype
    similarities, indices = relation._find_class_neighbors(codes, class_count, neighbor_count)
    copy_counts = xp.ceil(weights)
    has_copies = bool(xp.any(copy_counts > 1))
    lower, upper = (xp.empty((relation.object_count, class_count), dtype=dtype, device=codes.device) for _ in range(2))
    for chunk in split_rows(relation.object_count, 2 * class_count * neighbor_count, codes, CACHE_TILE_CELLS):
        # Rank lists ascend, so they hold the negated similarities.
        inside = xp.where(indices[chunk, ...] < 0, xp.inf, -similarities[chunk, ...])
        if has_copies:
            neighbor_indices = assign_ranks(gather_neighbor_values(copy_counts, indices[chunk, ...]), neighbor_count)
            inside = xp.take_along_axis(inside, neighbor_indices, axis=2)
        inside_averages, outside_averages = (
            xp.astype(xp.maximum(-compute_ordered_averages(rank_lists, [neighbor_count], owa)[..., 0], 0.0), dtype)
            for rank_lists in (inside, merge_other_classes(inside))
        )
        lower[chunk, :], upper[chunk, :] = xp.maximum(1 - outside_averages, 0.0), xp.minimum(inside_averages, 1.0)
    return lower, upper


def approximate_by_precision(
    relation: Relation, codes: Array, class_count: int, weights: Array, precision: float
) -> tuple[Array, Array]:
    """Approximate by each class's fraction of each granule. The results are 0 or 1."""
    xp, template = get_namespace(codes), relation._compute_template
    weights = normalize_weights(xp.where(codes >= 0, weights, 0.0))
    sums = _compute_class_sums(relation, xp.maximum(codes, 0), class_count, weights)
    totals = xp.sum(sums, axis=1, keepdims=True)
    lower = reaches_precision(sums, totals, precision, template)
    upper = ~reaches_precision(totals - sums, totals, precision, template)
    return xp.astype(lower, template.dtype), xp.astype(upper, template.dtype)


def _compute_class_sums(relation: Relation, codes: Array, class_count: int, weights: Array) -> Array:
    """Sum ``R[i, j] * weights[j]`` over the objects j of each class, in one pass. Every class must occur."""
    xp, class_indices = get_namespace(codes), get_namespace(codes).arange(class_count + 1, device=codes.device)
    if isinstance(relation, Partition):
        granule_ids = relation._granules.ids
        cells = segment_sum(weights, granule_ids * class_count + codes, relation.n_granules * class_count)
        return xp.take(xp.reshape(cells, (relation.n_granules, class_count)), granule_ids, axis=0)
    order = xp.argsort(codes, stable=True)
    sorted_codes, sorted_weights = xp.take(codes, order), xp.take(weights, order)
    if isinstance(relation, KernelRelation):
        features, (kernel, width) = relation._features.take(order), relation._radial_function
        subsets, values = SubsetBatch(features.attributes), sorted_weights[None, :]
        (sums,) = compute_kernel_sums(features, subsets, kernel, [width], values, to_host(sorted_codes), by_class=True)
        own_weights = xp.where(codes[:, None] == class_indices[:-1], weights[:, None], 0.0)
        return xp.take(sums[0, 0, 0, ...].T, invert_permutation(order), axis=0) + own_weights
    bounds, chunks = xp.searchsorted(sorted_codes, class_indices), []
    for _, tile in relation._iterate_tiles():
        terms = xp.astype(xp.take(tile, order, axis=1), xp.float64, copy=False) * sorted_weights
        chunks.append(xp.diff(xp.take(xp.cumulative_sum(terms, axis=1, include_initial=True), bounds, axis=1), axis=1))
    return xp.concat(chunks)
