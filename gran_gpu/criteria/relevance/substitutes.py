"""The selected attribute that substitutes for each unselected one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gran_gpu.criteria.relevance.encoding import encode_attributes, iterate_columns
from gran_gpu.data.table import Table

_MIN_EXPLAINED_FRACTION = 0.5
# The indicators of an attribute's categories are linearly dependent.
_RANK_TOLERANCE = 1e-8


def find_substitutes(
    table: Table, selected: Sequence[int], others: Sequence[int], row_indices: np.ndarray
) -> dict[int, int]:
    """Map each of ``others`` to the ``selected`` attribute whose encoding linearly explains most of its variance."""
    columns, bases = encode_attributes(table, selected, row_indices), {}
    for attribute in selected:
        if len(values := columns.values[columns.attributes == attribute]):
            _, singular_values, directions = np.linalg.svd(values, full_matrices=False)
            bases[attribute] = directions[singular_values > _RANK_TOLERANCE * singular_values[0]]
    substitutes: dict[int, int] = {}
    for chunk in iterate_columns(table, others, row_indices, is_screening=False) if bases else ():
        attributes, attribute_ids = np.unique_inverse(chunk.attributes)
        explained = [
            np.bincount(attribute_ids, np.sum((basis @ chunk.values.T) ** 2, axis=0)) for basis in bases.values()
        ]
        fractions = np.round(explained / np.bincount(attribute_ids, np.vecdot(chunk.values, chunk.values)), 9)
        is_explained = fractions.max(axis=0) >= _MIN_EXPLAINED_FRACTION
        best = np.array([*bases])[fractions.argmax(axis=0)]
        substitutes.update(zip(attributes[is_explained].tolist(), best[is_explained].tolist(), strict=True))
    return substitutes
