"""Robust encoding of sampled attributes and targets as centered real columns, on the host."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gran_gpu.criteria.columns import clip_outliers
from gran_gpu.criteria.samples import compute_normal_scores
from gran_gpu.data.table import Table
from gran_gpu.data.target import Target
from gran_gpu.data.types import is_sparse
from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.tolerances import EPSILON

# More categories, outcomes or outputs than this are randomly projected, which roughly preserves their distances.
_MAX_DIMENSIONS = 32
# The limits, in standard deviations, beyond which an attribute or a continuous target has no further influence.
_MAX_ATTRIBUTE_Z_SCORE, _MAX_TARGET_Z_SCORE = 3.0, 4.0
_SCREENING_REFERENCE_ROWS = 256
# A class's indicator is scaled by its frequency to this power: halfway between counting rows and counting classes.
_CLASS_BALANCE_POWER = -0.25


class Columns(NamedTuple):
    """The encoded columns of some attributes. Each column varies and has mean 0."""

    values: np.ndarray
    """Shape (columns, rows)."""
    attributes: np.ndarray
    """The index in the table of each column's attribute."""


def encode_attributes(table: Table, attributes: Sequence[int], row_indices: np.ndarray) -> Columns:
    """Encode ``attributes`` for the kernel. Two values of a balanced binary attribute, or two categories, are 2 apart.

    A number becomes the mean of its clipped z-score and its normal score. Ranks resolve a skewed attribute's dense
    region, and z-scores preserve linear relations between attributes.
    """
    chunks = [Columns(np.empty((0, len(row_indices))), np.empty(0, np.int64))]
    chunks += iterate_columns(table, attributes, row_indices, is_screening=False)
    return Columns(*(np.concat(arrays) for arrays in zip(*chunks, strict=True)))


def iterate_columns(
    table: Table, attributes: Sequence[int], row_indices: np.ndarray, *, is_screening: bool
) -> Iterator[Columns]:
    """Encode ``attributes`` one chunk at a time. With ``is_screening``, numbers skip the steps that sort all rows."""
    for chunk in split_rows(len(attributes), len(row_indices), row_indices, 2 * CACHE_TILE_CELLS):
        indices = np.asarray(attributes[chunk])
        values = to_host(table._get_columns(indices, row_indices)).astype(np.float64, copy=False)
        is_numeric = np.array([_is_numeric(table, attribute) for attribute in indices.tolist()])
        blocks = list(_encode_numbers(values[is_numeric], indices[is_numeric], is_screening))
        for attribute, codes in zip(indices[~is_numeric].tolist(), values[~is_numeric], strict=True):
            if table.kinds[attribute] in ("set", "distribution"):
                block = _encode_distributions(table.schema.types[attribute].probabilities, codes.astype(np.intp))
            else:
                block = _encode_categories(np.unique(codes, return_inverse=True)[1])
            blocks.append(Columns(block, np.full(len(block), attribute)))
        values, column_attributes = (np.concat(arrays) for arrays in zip(*blocks, strict=True))
        varies = np.ptp(values, axis=1) > EPSILON
        if not varies.all():
            values, column_attributes = values[varies], column_attributes[varies]
        values -= values.mean(axis=1, keepdims=True)
        yield Columns(values, column_attributes)


def _is_numeric(table: Table, attribute: int) -> bool:
    kind = table.kinds[attribute]
    return kind == "numeric" or (kind == "nominal" and getattr(table.schema.types[attribute], "code_count", 3) <= 2)


def _encode_numbers(values: np.ndarray, attributes: np.ndarray, is_screening: bool) -> Iterator[Columns]:
    """Yield a column for the values, with their mean where one is missing, and then missing-value indicators."""
    is_missing = np.isnan(values)
    clipped = clip_outliers(values, 2, _SCREENING_REFERENCE_ROWS if is_screening else None)
    scores = _standardize(clipped, is_missing, _MAX_ATTRIBUTE_Z_SCORE)
    if not is_screening:
        for column, column_scores, is_present in zip(values, scores, ~is_missing, strict=True):
            levels, ranks = np.unique_inverse(column[is_present])
            if len(levels) > 2:
                normal_scores = compute_normal_scores(ranks, np.ones(len(ranks)))
                column_scores[is_present] = (column_scores[is_present] + normal_scores) / 2
            elif len(levels) == 2:  # unscaled, so that a nearly constant indicator has little influence
                column_scores[is_present] = 2 * (ranks - ranks.mean())
    yield Columns(scores, attributes)
    has_missing = is_missing.any(axis=1)
    yield Columns(2.0 * is_missing[has_missing], attributes[has_missing])


def _standardize(values: np.ndarray, is_missing: np.ndarray, max_z_score: float) -> np.ndarray:
    """Overwrite (columns, rows) values by clipped z-scores, which are 0 where a value is missing."""
    values[is_missing] = 0
    counts = np.maximum(values.shape[1] - np.count_nonzero(is_missing, axis=1), 1)[:, None]
    ranges = np.ptp(values, axis=1, keepdims=True)
    values /= np.where(ranges > 0, ranges, 1)  # so that no square overflows
    values -= values.sum(axis=1, keepdims=True) / counts
    values[is_missing] = 0
    values /= np.sqrt(np.vecdot(values, values)[:, None] / counts) + EPSILON
    return np.clip(values, -max_z_score, max_z_score, out=values)


def _encode_categories(codes: np.ndarray) -> np.ndarray:
    if (category_count := int(codes.max()) + 1) == 2:
        return 2.0 * codes[None, :]
    return math.sqrt(2) * _get_projection(category_count)[codes].T


def _encode_distributions(probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Encode with Hellinger distances, scaled to a total variance of 1."""
    used_codes, codes = np.unique_inverse(codes)
    if is_sparse(probabilities):
        roots = probabilities[used_codes].sqrt()
    else:
        roots = np.sqrt(to_host(probabilities)[used_codes].astype(np.float64))
    values = (roots @ _get_projection(roots.shape[1]))[codes].T
    return values / (math.sqrt(values.var(axis=1).sum()) or 1) if len(used_codes) > 1 else values[:0]


def _get_projection(dimension: int) -> np.ndarray:
    """Return a matrix of unit rows that maps ``dimension`` coordinates to at most `_MAX_DIMENSIONS`."""
    if dimension <= _MAX_DIMENSIONS:
        return np.eye(dimension)
    return np.random.default_rng(0).choice([-1, 1], (dimension, _MAX_DIMENSIONS)) / math.sqrt(_MAX_DIMENSIONS)


def encode_targets(targets: Sequence[Target], row_indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Encode ``targets`` as centered (rows, outputs) values, in which every target has the same total variance."""
    blocks = []
    for target in targets:
        if target.values is None:
            codes = np.unique_inverse(to_host(target.codes)[row_indices]).inverse_indices
            frequencies = np.bincount(codes, weights)
            outputs = _get_projection(len(frequencies)) * frequencies[:, None] ** _CLASS_BALANCE_POWER
            block = outputs[codes, : 1 if len(frequencies) == 2 else None]
        else:
            values = clip_outliers(to_host(target.values)[None, row_indices], 4)
            block = _standardize(values, np.isnan(values), _MAX_TARGET_Z_SCORE).T
        block = block - np.average(block, axis=0, weights=weights)
        blocks.append(block / (math.sqrt(np.average(np.vecdot(block, block), weights=weights)) + EPSILON))
    outputs = np.hstack(blocks)
    return outputs @ _get_projection(outputs.shape[1])
