"""Compiled refinement of objects that are sorted by granule and then by class. See `engine.impurity`.

Indices are cast to ``uintp``, which removes Numba's check for negative indices.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled, inlined
from gran_gpu.engine.grouping import CategoricalCodes, SortedGranules

_XLOGX_TABLE = np.arange(1024) * np.log2(np.maximum(np.arange(1024), 1))


class _Workspace(NamedTuple):
    """The buffers of `_score_columns`. The first three have one element per code, and start as zeros."""

    code_weights: np.ndarray
    """The weight of the code in the current granule."""
    class_weights: np.ndarray
    """The part of that weight that belongs to the code's last class."""
    last_classes: np.ndarray
    """The class of the last object with the code."""
    xlogx_table: np.ndarray
    """``x * log2(x)`` for small counts ``x``. It is empty if the objects have weights."""


@compiled
def split_granules(
    codes: CategoricalCodes, column_indices: np.ndarray, key_count: int, members: SortedGranules
) -> SortedGranules:
    """Split each granule by a stable counting sort on the joint code of some columns, and discard the pure results.

    ``column_indices`` selects rows of ``codes.values``, whose codes have ``key_count`` combinations.
    """
    row_indices, class_ids, bounds = members
    object_count = len(row_indices)
    keys = np.zeros(object_count, np.uint32)
    for column_index in column_indices:
        column, code_count = codes.values[column_index], codes.sizes[column_index]
        for index in range(object_count):
            keys[index] = keys[index] * code_count + column[np.uintp(row_indices[index])]

    # For each key in the current granule: its objects, its next output index, and its first and last class.
    counts, output_indices = np.zeros(key_count, np.int64), np.empty(key_count, np.int64)
    first_classes, last_classes = np.empty(key_count, class_ids.dtype), np.empty(key_count, class_ids.dtype)
    seen_keys = np.empty(key_count + 1, np.uint32)
    # Discarded objects are written to an extra last element, which avoids an unpredictable branch.
    output_rows = np.empty(object_count + 1, row_indices.dtype)
    output_classes = np.empty(object_count + 1, class_ids.dtype)
    output_bounds = np.zeros(object_count // 2 + 2, np.int64)
    kept_count = granule_count = 0
    for granule in range(len(bounds) - 1):
        start, stop, seen_count = np.uintp(bounds[granule]), np.uintp(bounds[granule + 1]), 0
        for index in range(start, stop):
            key = keys[index]
            is_new = counts[key] == 0
            seen_keys[np.uintp(seen_count)] = key
            seen_count += is_new
            first_classes[key] = class_ids[index] if is_new else first_classes[key]
            last_classes[key] = class_ids[index]
            counts[key] += 1
        for seen_index in range(seen_count):
            key = seen_keys[seen_index]
            is_impure = first_classes[key] != last_classes[key]
            output_indices[key] = kept_count if is_impure else object_count
            kept_count += counts[key] * is_impure
            granule_count += is_impure
            output_bounds[np.uintp(granule_count)] = kept_count
            counts[key] = 0
        for index in range(start, stop):
            output_index = np.uintp(min(output_indices[keys[index]], object_count))
            output_rows[output_index], output_classes[output_index] = row_indices[index], class_ids[index]
            output_indices[keys[index]] += 1
    return SortedGranules(output_rows[:kept_count], output_classes[:kept_count], output_bounds[: granule_count + 1])


@inlined
def _compute_xlogx(weight: float, xlogx_table: np.ndarray) -> float:
    """Compute ``weight * log2(weight)``. ``xlogx_table`` holds the result for the integers below its length."""
    if weight < len(xlogx_table):
        return xlogx_table[np.uintp(weight)]
    return weight * math.log2(weight) if weight > 0 else 0.0


@compiled
def _score_columns(
    codes: CategoricalCodes,
    members: SortedGranules,
    weights: np.ndarray | None,
    column_indices: np.ndarray,
    workspace: _Workspace,
) -> np.ndarray:
    """The kernel of `score_columns`.

    The classes of a granule are consecutive, so one running weight per code replaces a code × class table.
    """
    row_indices, class_ids, bounds = members
    code_weights, class_weights, last_classes, xlogx_table = workspace
    scores = np.empty((2, len(column_indices)))
    for output_index, column_index in enumerate(column_indices):
        column, code_count = codes.values[column_index], codes.sizes[column_index]
        weighted_entropy = impure_weight = 0.0
        for granule in range(len(bounds) - 1):
            start, stop = np.uintp(bounds[granule]), np.uintp(bounds[granule + 1])
            granule_entropy = 0.0
            for index in range(start, stop):
                row_index = np.uintp(row_indices[index])
                code, weight = np.uintp(column[row_index]), 1 if weights is None else weights[row_index]
                completed_weight = class_weights[code] * (last_classes[code] != class_ids[index])
                granule_entropy -= _compute_xlogx(completed_weight, xlogx_table)
                class_weights[code] = class_weights[code] - completed_weight + weight
                code_weights[code] += weight
                last_classes[code] = class_ids[index]
            # Visit all codes, or each object's code if that is shorter. A repeated code is already reset, and adds 0.
            visits_all_codes = code_count <= 4 * (stop - start)
            for step in range(code_count if visits_all_codes else np.int64(stop - start)):
                if visits_all_codes:
                    code = np.uintp(step)
                else:
                    code = np.uintp(column[np.uintp(row_indices[start + np.uintp(step)])])
                code_weight, class_weight = code_weights[code], class_weights[code]
                granule_entropy += _compute_xlogx(code_weight, xlogx_table) - _compute_xlogx(class_weight, xlogx_table)
                impure_weight += code_weight * (code_weight != class_weight)
                code_weights[code] = class_weights[code] = 0
            weighted_entropy += granule_entropy
        scores[0, output_index], scores[1, output_index] = weighted_entropy, impure_weight
    return scores


def score_columns(
    codes: CategoricalCodes, members: SortedGranules, weights: np.ndarray | None, column_indices: np.ndarray
) -> np.ndarray:
    """Return the weighted entropy and the impure weight after a split by each column, with shape (2, columns).

    ``weights`` has one element per row of the table, and ``column_indices`` selects rows of ``codes.values``.
    """
    code_count, weight_dtype = codes.sizes[column_indices].max(), np.int64 if weights is None else np.float64
    workspace = _Workspace(
        code_weights=np.zeros(code_count, weight_dtype),
        class_weights=np.zeros(code_count, weight_dtype),
        last_classes=np.zeros(code_count, members.class_ids.dtype),
        xlogx_table=_XLOGX_TABLE[: None if weights is None else 0],
    )
    return _score_columns(codes, members, weights, column_indices, workspace)
