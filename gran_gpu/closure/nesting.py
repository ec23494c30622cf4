"""Conversion of nested partitions to a spanning tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from gran_gpu.data.inputs import reject_masked
from gran_gpu.errors import InputError
from gran_gpu.relations.partitions import Partition
from gran_gpu.utils.arrays import to_host

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gran_gpu.utils.types import Array

type NestedLabels = Sequence[ArrayLike | Partition] | ArrayLike


def build_nested_tree(labels: NestedLabels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two endpoints of each edge in merge order, and the number of edges in each layer."""
    layers = _encode_layers(labels)
    for index in range(1, len(layers)):
        coarse, fine = layers[index - 1], layers[index]
        representatives = np.empty(fine.max() + 1, np.int64)
        representatives[fine] = np.arange(len(fine))
        if (is_split := coarse != coarse[representatives[fine]]).any():
            object_index = int(np.argmax(is_split))
            raise InputError(
                f"Objects {object_index} and {representatives[fine[object_index]]} share a block in layer {index} but "
                f"not in layer {index - 1}. The layers must be nested, and run from coarse to fine."
            )
    order = np.lexsort(layers[::-1])
    shared_layer_counts = np.sum([np.diff(layer[order]) == 0 for layer in layers], axis=0)
    edges = np.argsort(-shared_layer_counts, stable=True)
    return order[edges], order[edges + 1], np.array([len(order) - 1 - layer.max() for layer in layers])


def _encode_layers(labels: NestedLabels) -> list[np.ndarray]:
    """Replace each layer's labels by their ranks."""
    for values in labels if isinstance(labels, list | tuple) else [labels]:
        reject_masked(cast("Array", values), "labels")
    rows = labels if isinstance(labels, list | tuple) else np.atleast_1d(to_host(labels))
    layers = [to_host(row.labels if isinstance(row, Partition) else row) for row in rows]
    if not layers or any(layer.ndim != 1 or not layer.size or layer.shape != layers[0].shape for layer in layers):
        raise InputError("labels must hold one vector per layer, each with one label for every object.")
    try:
        return [np.unique(layer, return_inverse=True)[1] for layer in layers]
    except TypeError as error:
        raise InputError(f"The labels of a layer must be all numbers or all text ({error}).") from None
