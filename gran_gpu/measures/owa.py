"""Ordered weighted averages (OWA) of nearest neighbors.

A rank list holds ascending values along its last axis, one for each copy of a neighbor. Infinity marks an absent rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_choice, validate_count, validate_number

type OwaName = Literal["linear", "inverse", "exponential"]

OWA_NAMES = get_args(OwaName.__value__)


def validate_precision(precision: float) -> None:
    """Raise `InputError` unless at most one class can have the fraction ``precision`` of a granule."""
    validate_number("precision", precision, 0.5, 1, exclude_minimum=True)


def validate_approximation_options(neighbor_count: int, owa: OwaName, precision: float) -> None:
    """Raise `InputError` unless the options describe one kind of approximation."""
    validate_count("n_neighbors", neighbor_count, minimum=1)
    validate_choice("owa", owa, OWA_NAMES)
    validate_precision(precision)
    if neighbor_count > 1 and precision < 1:
        raise InputError(
            Parameter("n_neighbors", neighbor_count),
            " and ",
            Parameter("precision", precision),
            " define different approximations. Leave one of them at 1.",
        )


def compute_ordered_averages(rank_lists: Array, lengths: Sequence[int], owa: OwaName) -> Array:
    """Average the first ranks of each list, in float64, with one result on the last axis for each of ``lengths``.

    A shorter list gets the OWA weights of its own length. The average of an empty list is infinite.
    """
    xp, ranks = get_namespace(rank_lists), np.arange(1.0, rank_lists.shape[-1] + 1)
    is_present = rank_lists < xp.inf
    values = xp.astype(xp.where(is_present, rank_lists, 0.0), xp.float64, copy=False)
    if owa == "linear":  # summing the prefix sums gives rank i of k the weight k + 1 - i
        values, totals = xp.cumulative_sum(values, axis=-1), np.cumsum(ranks)
    else:
        coefficients = 1 / ranks if owa == "inverse" else 0.5**ranks
        values, totals = values * convert_like(coefficients, values), np.cumsum(coefficients)
    averages = xp.cumulative_sum(values, axis=-1) / convert_like(totals, values)
    counts = xp.astype(xp.count_nonzero(is_present, axis=-1), xp.int64, copy=False)[..., None]
    last_indices = xp.maximum(xp.minimum(counts, convert_like(np.array(lengths, np.int64), values)) - 1, 0)
    return xp.where(counts > 0, xp.take_along_axis(averages, last_indices, axis=-1), xp.inf)


def merge_other_classes(rank_lists: Array) -> Array:
    """From each class's rank list, with shape (objects, classes, ranks), build the list of all other classes."""
    xp, (object_count, class_count, rank_count) = get_namespace(rank_lists), rank_lists.shape
    if class_count == 2:
        return xp.flip(rank_lists, axis=1)
    # One class supplies at most half of twice the ranks, so the rest fill its list.
    values = xp.reshape(rank_lists, (object_count, class_count * rank_count))
    order = xp.argsort(values, axis=1, stable=False)[:, : min(2, class_count) * rank_count]
    is_own_class = (order // rank_count)[:, None, :] == xp.arange(class_count, device=order.device)[:, None]
    others = xp.where(is_own_class, xp.inf, xp.take_along_axis(values, order, axis=1)[:, None, :])
    return xp.sort(others, axis=2, stable=False)[..., :rank_count]


def assign_ranks(copy_counts: Array, rank_count: int) -> Array:
    """Return the index of the neighbor that holds each rank, given each neighbor's copies along the last axis.

    With fractional counts, that is the neighbor at the middle of the rank. Ranks beyond the copies get the last index.
    """
    xp, device, neighbor_count = get_namespace(copy_counts), copy_counts.device, copy_counts.shape[-1]
    stops = xp.minimum(xp.cumulative_sum(xp.reshape(copy_counts, (-1, neighbor_count)), axis=1), float(rank_count))
    # Give each list its own range of keys, so that one binary search serves all lists.
    list_indices = xp.arange(stops.shape[0], device=device)[:, None]
    offsets = xp.astype(list_indices, xp.float64) * rank_count
    midpoints = offsets + (xp.arange(rank_count, dtype=xp.float64, device=device) + 0.5)
    indices = xp.searchsorted(xp.reshape(stops + offsets, (-1,)), xp.reshape(midpoints, (-1,)))
    indices = xp.minimum(xp.reshape(indices, midpoints.shape) - list_indices * neighbor_count, neighbor_count - 1)
    return xp.reshape(indices, (*copy_counts.shape[:-1], rank_count))


def gather_neighbor_values(values: Array, neighbor_indices: Array) -> Array:
    """Look up the 1-D ``values`` of neighbors, whose indices have any shape. The index -1 gives the first value."""
    xp = get_namespace(values)
    return xp.reshape(xp.take(values, xp.reshape(xp.maximum(neighbor_indices, 0), (-1,))), neighbor_indices.shape)
