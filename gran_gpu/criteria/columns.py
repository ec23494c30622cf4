"""Outlier clipping and copy detection for the columns of a sample, on the host."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from gran_gpu.data.table import Table
from gran_gpu.engine.devices import split_rows
from gran_gpu.utils.arrays import to_host

_DEVIATION_QUANTILE = 0.9


def clip_outliers(columns: np.ndarray, factor: float, reference_count: int | None = None) -> np.ndarray:
    """Center (columns, objects) values on their medians, and clip them at ``factor`` typical deviations.

    The typical deviation is the 90th percentile of the nonzero absolute deviations, so a mostly constant column keeps
    its variation. Both statistics come from the first ``reference_count`` objects. NaN stays NaN.
    """
    references, column_indices = np.sort(columns[:, :reference_count], axis=1), np.arange(len(columns))
    present_counts = np.count_nonzero(~np.isnan(references), axis=1)
    medians = np.nan_to_num(references[column_indices, (present_counts - 1) // 2])[:, None]
    deviations = np.sort(np.abs(references - medians), axis=1)
    nonzero_counts = np.count_nonzero(deviations > 0, axis=1)
    indices = present_counts - 1 - np.ceil((1 - _DEVIATION_QUANTILE) * np.maximum(nonzero_counts - 1, 0)).astype(int)
    limits = np.where(nonzero_counts > 0, factor * deviations[column_indices, indices], np.inf)[:, None]
    return np.clip(columns - medians, -limits, limits)


def find_copies(table: Table, attributes: Sequence[int], row_indices: np.ndarray) -> set[int]:
    """Return the ``attributes`` that, in the given rows, are a monotone function or a relabeling of an earlier one."""
    # Equal codes of two distribution attributes do not imply equal distances.
    candidates = [attribute for attribute in attributes if table.kinds[attribute] not in ("set", "distribution")]
    originals: dict[bytes, int] = {}
    for chunk in split_rows(len(candidates), len(row_indices), row_indices):
        for attribute, values in zip(
            candidates[chunk], to_host(table._get_columns(candidates[chunk], row_indices)), strict=True
        ):
            is_missing = np.isnan(values)
            _, first_indices, ranks, _ = np.unique_all(values[~is_missing])
            if table.kinds[attribute] == "numeric" and len(first_indices) > 2:
                codes = ranks if first_indices[0] < first_indices[-1] else len(first_indices) - 1 - ranks
            else:
                codes = np.argsort(np.argsort(first_indices))[ranks]
            originals.setdefault(blake2b(is_missing.tobytes() + codes.tobytes()).digest(), attribute)
    return set(candidates).difference(originals.values())
