"""The objects that a relation is defined on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gran_gpu.data.storage import take_indices
from gran_gpu.data.table import Table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.relations.labels import Labels, get_axis_labels, is_default_index, match_labels
from gran_gpu.relations.matrices import copy_array
from gran_gpu.utils.types import Array


@dataclass(frozen=True, eq=False)
class Universe:
    """The number of objects, and their optional weights, target and labels. No caller can modify the arrays."""

    object_count: int
    weights: Array | None = None
    y: Array | None = None
    labels: Labels | None = None

    @classmethod
    def from_table(cls, table: Table, data: object = None) -> Self:
        """Copy the weights and the target of ``table``. ``data`` is the input that it was built from."""
        weights, y = (None if array is None else copy_array(array) for array in (table.weights, table.y))
        labels = get_axis_labels(data, 0) if table.objects is None else table.objects
        # The integer index of a frame usually records earlier filtering or shuffling, not the objects' identity.
        has_names = labels is not None and not isinstance(labels[0], int | np.integer)
        return cls(len(table), weights, y, labels if has_names or table.objects is not None else None)

    @classmethod
    def from_merged(cls, universes: Sequence[Universe]) -> Self:
        """Take the first weights, target and labels that any of ``universes`` has."""
        return cls(
            universes[0].object_count,
            next((universe.weights for universe in universes if universe.weights is not None), None),
            next((universe.y for universe in universes if universe.y is not None), None),
            next((universe.labels for universe in universes if universe.labels is not None), None),
        )

    def reorder(self, order: np.ndarray, labels: Labels | None) -> Universe:
        """Return the objects at the indices ``order``, under ``labels``."""
        take = use_input_device(take_indices)
        weights, y = (None if array is None else take(array, order, 0) for array in (self.weights, self.y))
        return Universe(self.object_count, weights, y, labels)

    def align_rows[Values](self, values: Values, name: str) -> Values:
        """Reorder a pandas series or frame whose index labels these objects. Any other input pairs by position."""
        labels = get_axis_labels(values, 0)
        if labels is None or self.labels is None or is_default_index(labels) or is_default_index(self.labels):
            return values
        order = match_labels(self.labels, labels, f"The relation and {name}")
        return values if order is None else values.iloc[order]  # type: ignore[attr-defined]
