"""Double-granule conditional entropies: the class uncertainty of each pair of granules, and its sums.

Let ``s`` be a granule's size, ``c`` its class counts, and ``m`` the entropy of mixing. Pooling granules ``p`` and ``q``
adds ``(m(s_p, s_q) - sum_k m(c_pk, c_qk)) / (s_p + s_q)`` to their double-granule entropy. Every sum over granules
therefore needs only the distinct sizes, and each class's distinct pairs of size and count.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import check_memory, get_max_tile_cells, split_rows, use_input_device
from gran_gpu.engine.grouping import (
    ContingencyTable,
    Granules,
    build_contingency_table,
    compute_information,
    find_first_members,
    group_by_key,
    group_by_value,
    intersect_granules,
    refine_granules,
    renumber_by_first_appearance,
)
from gran_gpu.engine.threads import map_parallel
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.codes import BinsOption, DecisionTable, encode_decision_table
from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values, segment_sum, to_host
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_choice

type LevelName = Literal["macro", "meso", "micro"]
type MeasureName = Literal["entropy", "lower", "upper", "pooled"]
type _PairTerm = Callable[[slice, slice], Array]
"""Computes one term for each pair of items in a tile of rows and columns."""

_PROGRESS_LABEL = "Pairing granules"
_MAX_HOST_CELLS = 1 << 18
_MAX_EXACT_INTEGER = 1 << 53


class _GranuleStatistics(NamedTuple):
    cells: ContingencyTable
    class_count: int
    sizes: Array
    """Each granule's weight."""
    weighted_entropies: Array
    """Each granule's weight times its class entropy."""


@use_input_device
def double_granule_entropy(
    data: TableLike,
    y: TargetLike | None = None,
    *,
    attributes: Columns | None = None,
    bins: BinsOption = None,
    level: LevelName = "macro",
    measure: MeasureName = "entropy",
) -> Array | float:
    """Measure the uncertainty of the target within pairs of granules.

    Parameters
    ----------
    data, y, attributes, bins
        As in `conditional_entropy`.
    level : {"macro", "meso", "micro"}, default "macro"
        ``"micro"`` is the matrix of all pairs, with granules in order of first appearance. ``"meso"`` is its row sums
        and ``"macro"`` its total. Neither builds the matrix.
    measure : {"entropy", "lower", "upper", "pooled"}, default "entropy"
        For granules of sizes ``s`` and class entropies ``H``, among ``n`` objects:

        - ``"entropy"``: ``(s_p H_p + s_q H_q) / (s_p + s_q)``
        - ``"lower"``: ``(s_p H_p + s_q H_q) / 2n``
        - ``"upper"``: ``H_p + H_q``
        - ``"pooled"``: the class entropy of the union of the two granules

    Returns
    -------
    float or array
        In bits: a float for ``"macro"``, and otherwise an array on the device of ``data``.

    Examples
    --------
    >>> double_granule_entropy([[0], [0], [1], [1]], ["a", "b", "a", "a"], level="micro")
    array([[1. , 0.5],
           [0.5, 0. ]])
    """
    validate_choice("level", level, get_args(LevelName.__value__))
    validate_choice("measure", measure, get_args(MeasureName.__value__))
    table = as_table(data, y)
    decision_table = encode_decision_table(table, attributes, bins)
    granules = refine_granules(decision_table.codes)
    if level != "macro":
        granules = renumber_by_first_appearance(granules)
    statistics, output_template = _compute_statistics(granules, decision_table), table._get_template()
    if level == "micro":
        subject = f"The matrix of {granules.size:,} × {granules.size:,} granules"
        hint = Parameter("level", "meso"), " and ", Parameter("level", "macro"), " need no matrix."
        for template in (statistics.sizes, output_template):
            check_memory(8 * granules.size**2, subject, hint, template)
        return convert_like(_compute_matrix(statistics, measure), output_template)
    row_sums = _compute_row_sums(statistics, measure)
    return convert_like(row_sums, output_template) if level == "meso" else float(get_namespace(row_sums).sum(row_sums))


def _compute_statistics(granules: Granules, table: DecisionTable) -> _GranuleStatistics:
    cells = build_contingency_table(granules, table.classes, table.weights)
    sizes = segment_sum(cells.weights, cells.granule_ids, granules.size)
    information = compute_information(cells.weights, get_namespace(sizes).take(sizes, cells.granule_ids))
    weighted_entropies = segment_sum(information, cells.granule_ids, granules.size)
    return _GranuleStatistics(cells, table.classes.size, sizes, weighted_entropies)


def _compute_mixing_entropy(left_weights: Array, right_weights: Array) -> Array:
    """Compute the weighted entropy that results from pooling two positive weights."""
    totals = left_weights + right_weights
    return compute_information(left_weights, totals) + compute_information(right_weights, totals)


def _compute_additive_terms(statistics: _GranuleStatistics, measure: MeasureName) -> Array:
    """Compute each granule's term under ``"lower"`` and ``"upper"``, where a pair's value is the sum of two terms."""
    sizes = statistics.sizes
    return statistics.weighted_entropies / (sizes if measure == "upper" else 2 * get_namespace(sizes).sum(sizes))


def _compute_row_sums(statistics: _GranuleStatistics, measure: MeasureName) -> Array:
    xp = get_namespace(statistics.sizes)
    if measure in ("lower", "upper"):
        terms = _compute_additive_terms(statistics, measure)
        return terms * terms.shape[0] + xp.sum(terms)
    size_groups = _group_equal_weights(statistics.sizes)
    sizes = xp.take(statistics.sizes, find_first_members(size_groups))
    granule_counts = segment_sum(None, size_groups.ids, size_groups.size)
    entropy_sums = segment_sum(statistics.weighted_entropies, size_groups.ids, size_groups.size)

    def sum_over_sizes(compute_numerators: _PairTerm) -> Array:
        sums = _sum_within_groups(
            lambda rows, columns: compute_numerators(rows, columns) / (sizes[rows, None] + sizes[None, columns]),
            xp.zeros(size_groups.size, dtype=xp.int64, device=sizes.device),
        )
        return xp.take(sums, size_groups.ids)

    row_sums = statistics.weighted_entropies * sum_over_sizes(lambda _, columns: granule_counts[None, columns])
    row_sums += sum_over_sizes(lambda _, columns: entropy_sums[None, columns])
    if measure == "entropy":
        return row_sums
    row_sums += sum_over_sizes(
        lambda rows, columns: (
            _compute_mixing_entropy(sizes[rows, None], sizes[None, columns]) * granule_counts[None, columns]
        )
    )
    return xp.clip(row_sums - _sum_class_mixing(statistics, size_groups), min=0.0)


def _sum_class_mixing(statistics: _GranuleStatistics, size_groups: Granules) -> Array:
    """Compute ``sum_q sum_k m(c_pk, c_qk) / (s_p + s_q)`` for each granule ``p``."""
    xp, cells = get_namespace(statistics.sizes), statistics.cells
    # Cells that have the same class, granule size and weight contribute the same terms.
    equal_cells = intersect_granules(
        Granules(cells.class_ids, statistics.class_count),
        Granules(xp.take(size_groups.ids, cells.granule_ids), size_groups.size),
    )
    equal_cells = intersect_granules(equal_cells, _group_equal_weights(cells.weights))
    first_cells = find_first_members(equal_cells)
    multiplicities = segment_sum(None, equal_cells.ids, equal_cells.size)
    weights = xp.take(cells.weights, first_cells)
    sizes = xp.take(statistics.sizes, xp.take(cells.granule_ids, first_cells))

    def compute_terms(rows: slice, columns: slice) -> Array:
        mixing_entropies = _compute_mixing_entropy(weights[rows, None], weights[None, columns])
        return mixing_entropies * multiplicities[None, columns] / (sizes[rows, None] + sizes[None, columns])

    sums = _sum_within_groups(compute_terms, xp.take(cells.class_ids, first_cells))
    return segment_sum(xp.take(sums, equal_cells.ids), cells.granule_ids, statistics.sizes.shape[0])


def _group_equal_weights(weights: Array) -> Granules:
    xp = get_namespace(weights)
    if (max_weight := float(xp.max(weights))) > _MAX_EXACT_INTEGER or xp.any(xp.floor(weights) != weights):
        return group_by_value(weights)
    return group_by_key(xp.astype(weights, xp.int64), int(max_weight) + 1)


def _sum_within_groups(compute_terms: _PairTerm, group_ids: Array) -> Array:
    """For each item, sum the terms of its pairs with the items of its group. ``group_ids`` is sorted."""
    xp = get_namespace(group_ids)
    group_sizes = to_host(segment_sum(None, group_ids, int(group_ids[-1]) + 1)).astype(np.int64)
    bounds = np.cumulative_sum(group_sizes, include_initial=True)

    def sum_chunk(rows: slice) -> Array:
        first_group, last_group = np.searchsorted(bounds, [rows.start, rows.stop - 1], side="right") - 1
        columns = slice(int(bounds[first_group]), int(bounds[last_group + 1]))
        is_same_group = group_ids[rows, None] == group_ids[None, columns]
        return xp.sum(xp.where(is_same_group, compute_terms(rows, columns), 0.0), axis=1)

    # A chunk can span many small groups, so its tile is at least as wide as it is tall.
    tile_width = max(int(group_sizes.max()), 2 * math.isqrt(get_max_tile_cells(group_ids, _MAX_HOST_CELLS)))
    chunks = split_rows(group_ids.shape[0], tile_width, group_ids, _MAX_HOST_CELLS)
    return xp.concat([*map_parallel(sum_chunk, chunks, group_ids, _PROGRESS_LABEL)])


def _compute_matrix(statistics: _GranuleStatistics, measure: MeasureName) -> Array:
    sizes, weighted_entropies = statistics.sizes, statistics.weighted_entropies
    xp, granule_count = get_namespace(sizes), sizes.shape[0]

    def compute_chunk(rows: slice) -> Array:
        if measure in ("lower", "upper"):
            terms = _compute_additive_terms(statistics, measure)
            return terms[rows, None] + terms[None, :]
        numerators = weighted_entropies[rows, None] + weighted_entropies[None, :]
        if measure == "pooled":
            numerators += _compute_mixing_entropy(sizes[rows, None], sizes[None, :])
            numerators = xp.clip(numerators - _compute_class_mixing(statistics, rows), min=0.0)
        return numerators / (sizes[rows, None] + sizes[None, :])

    matrix = xp.empty((granule_count, granule_count), dtype=xp.float64, device=sizes.device)
    chunks = split_rows(granule_count, statistics.cells.weights.shape[0], sizes, _MAX_HOST_CELLS)
    for values, rows in zip(map_parallel(compute_chunk, chunks, sizes, _PROGRESS_LABEL), chunks, strict=True):
        matrix[rows, :] = values
    return matrix


def _compute_class_mixing(statistics: _GranuleStatistics, rows: slice) -> Array:
    """Compute ``sum_k m(c_pk, c_qk)`` for the granules ``p`` in ``rows`` and all granules ``q``."""
    xp, (granule_ids, class_ids, weights) = get_namespace(statistics.sizes), statistics.cells
    row_count, granule_count = rows.stop - rows.start, statistics.sizes.shape[0]
    is_in_chunk = (granule_ids >= rows.start) & (granule_ids < rows.stop)
    dense_counts = scatter_values(
        xp.zeros(row_count * statistics.class_count, dtype=xp.float64, device=weights.device),
        ((granule_ids - rows.start) * statistics.class_count + class_ids)[is_in_chunk],
        weights[is_in_chunk],
    )
    row_weights = xp.take(xp.reshape(dense_counts, (row_count, -1)), class_ids, axis=1)
    has_class = row_weights > 0
    terms = xp.where(has_class, _compute_mixing_entropy(xp.where(has_class, row_weights, 1.0), weights[None, :]), 0.0)
    pair_ids = xp.arange(row_count, device=weights.device)[:, None] * granule_count + granule_ids
    sums = segment_sum(xp.reshape(terms, (-1,)), xp.reshape(pair_ids, (-1,)), row_count * granule_count)
    return xp.reshape(sums, (row_count, granule_count))
