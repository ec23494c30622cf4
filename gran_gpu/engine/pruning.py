"""Tile pruning. Objects are sorted spatially, and two runs whose bounding boxes are far apart are never compared."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gran_gpu.engine import formulas
from gran_gpu.engine.operations import bind_formula
from gran_gpu.engine.types import NOMINAL, FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import RADIUS_TOLERANCES
from gran_gpu.utils.types import Array

BOX_SIZE = 64
"""The number of consecutive objects in one bounding box."""
_CELL_SIZE = 32
# Engines round a distance differently from its bound, so a limit is widened by more than any such difference.
_LIMIT_FACTOR = 1 + 10 * RADIUS_TOLERANCES["float32"]


def sort_spatially(coordinates: Array, class_ids: Array | None = None) -> Array:
    """Return an order of the objects that keeps near ones together, within each run of the sorted ``class_ids``.

    This is sort-tile-recursive packing of (columns, objects) ``coordinates``: each column in turn cuts every cell
    into slabs of equal size. Adjacent cells run in opposite directions, so a box that spans two stays compact.
    """
    xp, object_count = get_namespace(coordinates), coordinates.shape[1]
    positions = xp.arange(object_count, device=coordinates.device)
    order, cell_ids = positions, xp.zeros_like(positions) if class_ids is None else class_ids
    minima = xp.min(coordinates, axis=1)
    extents = to_host(xp.max(coordinates, axis=1) - minima).astype(np.float64)
    level_counts = _allocate_levels(to_host(xp.std(coordinates, axis=1)), object_count / (int(cell_ids[-1]) + 1))
    for column in np.argsort(-level_counts, stable=True)[: np.count_nonzero(level_counts)].tolist():
        offsets = xp.astype(xp.take(coordinates[column, :], order) - minima[column], xp.float64)
        fractions = offsets / (2 * float(extents[column]))
        keys = xp.astype(cell_ids, xp.float64) + xp.where(cell_ids % 2 == 0, fractions, 0.5 - fractions)
        order = xp.take(order, xp.argsort(keys, stable=True))
        cell_offsets = xp.searchsorted(cell_ids, xp.arange(int(cell_ids[-1]) + 2, device=cell_ids.device))
        starts, stops = xp.take(cell_offsets, cell_ids), xp.take(cell_offsets, cell_ids + 1)
        slab_count = 1 << int(level_counts[column])
        cell_ids = cell_ids * slab_count + (positions - starts) * slab_count // (stops - starts)
    return order


def _allocate_levels(deviations: np.ndarray, object_count: float) -> np.ndarray:
    """Return how often to halve each column. Each halving goes to the column whose cells are widest."""
    level_counts = np.zeros(len(deviations), np.int64)
    for _ in range(math.ceil(math.log2(max(2, object_count / _CELL_SIZE))) if deviations.any() else 0):
        level_counts[np.argmax(deviations / 2.0**level_counts)] += 1
    return level_counts


class BoundingBoxes(NamedTuple):
    """The extremes of each run of `BOX_SIZE` objects, with shape (columns, boxes)."""

    minima: Array
    maxima: Array

    @classmethod
    def from_values(cls, values: Array) -> BoundingBoxes:
        """Bound an array with shape (columns, objects)."""
        xp, (column_count, object_count) = get_namespace(values), values.shape
        padding = xp.broadcast_to(values[:, -1:], (column_count, -object_count % BOX_SIZE))
        runs = xp.reshape(xp.concat([values, padding], axis=1), (column_count, -1, BOX_SIZE))
        return cls(xp.min(runs, axis=2), xp.max(runs, axis=2))


@dataclass(frozen=True, eq=False)
class TileFilter:
    """Finds the pairs of bounding boxes that may hold a pair of objects within a distance limit."""

    query_boxes: BoundingBoxes
    reference_boxes: BoundingBoxes
    column_types: np.ndarray
    metric: str
    limits: Array
    """For each query box, the largest squared distance that can affect the result."""

    @classmethod
    def from_features(
        cls, queries: FeatureMatrix, references: FeatureMatrix, columns: np.ndarray, max_squared_distance: float
    ) -> TileFilter:
        """Build the filter for the distance over the numeric and nominal ``columns``."""
        xp, column_indices = get_namespace(references.values), convert_like(columns, references.values)
        query_boxes, reference_boxes = (
            BoundingBoxes.from_values(xp.take(side.values, column_indices, axis=0)) for side in (queries, references)
        )
        limit = min(max_squared_distance, float(xp.finfo(references.values.dtype).max) / 2)
        limits = xp.full_like(query_boxes.minima[0, :], limit)
        return cls(query_boxes, reference_boxes, references.column_types[columns], references.metric, limits)

    def compute_mask(self, queries: slice, references: slice) -> Array:
        """Return whether each box that overlaps ``queries`` must be compared with each that overlaps ``references``."""
        xp, query_boxes = get_namespace(self.limits), get_box_range(queries)

        def compute_gap(below: Array, above: Array) -> Array:
            return xp.maximum(xp.maximum(below, above), 0.0)

        lower_bounds = self._bound_distances(query_boxes, get_box_range(references), compute_gap)
        return lower_bounds <= self.limits[query_boxes][:, None] * _LIMIT_FACTOR

    def compute_upper_bounds(self, query_boxes: slice) -> Array:
        """Return the largest possible squared distance from each of ``query_boxes`` to each reference box."""
        xp = get_namespace(self.limits)

        def compute_span(below: Array, above: Array) -> Array:
            return -xp.minimum(below, above)

        return self._bound_distances(query_boxes, slice(None), compute_span)

    def _bound_distances(self, queries: slice, references: slice, combine: Callable[..., Array]) -> Array:
        """Accumulate, over the columns, ``combine`` of the signed gaps on both sides of each query box."""
        metric = formulas.METRICS[self.metric]
        accumulate, finalize, mismatch = (
            bind_formula(factory, self.limits) for factory in (metric.accumulate, metric.finalize, formulas.mismatch)
        )
        total = get_namespace(self.limits).zeros_like(self.limits[:1])
        with np.errstate(over="ignore"):
            for column, column_type in enumerate(self.column_types.tolist()):
                query_min, query_max = (side[column, queries][:, None] for side in self.query_boxes)
                reference_min, reference_max = (side[column, references][None, :] for side in self.reference_boxes)
                distance = combine(query_min - reference_max, reference_min - query_max)
                total = accumulate(total, mismatch(distance) if column_type == NOMINAL else distance)
            return finalize(total)

    def convert_like(self, template: Array) -> TileFilter:
        """Convert the filter's arrays to the array library and device of ``template``."""
        query_boxes, reference_boxes = (
            BoundingBoxes(*(convert_like(side, template) for side in boxes))
            for boxes in (self.query_boxes, self.reference_boxes)
        )
        limits = convert_like(self.limits, template)
        return replace(self, query_boxes=query_boxes, reference_boxes=reference_boxes, limits=limits)


def get_box_range(objects: slice) -> slice:
    """Return the boxes that overlap a range of objects."""
    return slice(objects.start // BOX_SIZE, -(-objects.stop // BOX_SIZE))
