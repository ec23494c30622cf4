"""The rough-set measures of crisp neighborhoods, for many attribute subsets and radii in one pass over the pairs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from gran_gpu.engine.devices import get_max_tile_cells, split_rows
from gran_gpu.engine.pairwise import compute_kernel_sums
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.preprocessing.duplicates import find_duplicates, merge_duplicates
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import Array

# A tile cell's budget includes room for temporaries. The engine batches the subsets to leave that room here.
_SUMS_PER_TILE_CELL = 8
# Many small classes share slots, because the engine's cost per slot would exceed that of the slot's pairs.
_MIN_PACKED_CLASS_COUNT = 16
_MAX_PACKED_MEAN_CLASS_SIZE = 200


class RoughMeasures(NamedTuple):
    """The five rough-set measures, as host arrays of one shape."""

    granulation: np.ndarray
    dependency: np.ndarray
    precision: np.ndarray
    roughness: np.ndarray
    combination: np.ndarray

    @classmethod
    def from_sizes(cls, granulation: Array, dependency: Array, lower_size: Array, upper_size: Array) -> Self:
        """Derive the other measures from the total sizes of the lower and the upper approximations."""
        precision = np.where(upper_size > 0, lower_size / np.where(upper_size > 0, upper_size, 1), 1.0)
        return cls(granulation, dependency, precision, 1 - precision, (1 - precision) * granulation)


def sort_by_class(features: FeatureMatrix, weights: Array | None, classes: Array) -> tuple[FeatureMatrix, Array, Array]:
    """Merge the duplicates within each class, and return the features, weights and classes sorted by class."""
    xp, classes = get_namespace(features.values), convert_like(classes, features.values)
    weights = xp.ones_like(classes, dtype=xp.float64) if weights is None else convert_like(weights, features.values)
    if (groups := find_duplicates(features, classes=classes)) is not None:
        features, weights = merge_duplicates(features, weights, groups)
        classes = xp.take(classes, groups.first_indices)
    order = xp.argsort(classes, stable=True)
    return features.take(order), xp.take(weights, order), xp.take(classes, order)


def normalize_weights(weights: Array) -> Array:
    """Divide by a power of two, which brings the weights into the range of float32 without rounding them."""
    return weights / 2.0 ** math.frexp(float(get_namespace(weights).max(weights)))[1]


def reaches_precision(class_weights: Array, granule_weights: Array, precision: float, template: Array) -> Array:
    """Return where a class has the fraction ``precision`` of a granule, up to rounding in the dtype of ``template``."""
    return class_weights >= granule_weights * (precision * (1 - get_rounding_tolerance(template)))


class _ClassPacking(NamedTuple):
    """The assignment of classes to the slots of the engine's sums.

    If several classes share a slot, the weight of each is one digit of an exact integer. The digits of a slot add up
    to less than the largest digit, so their sum carries nothing, and the highest bit of each stays clear.
    """

    classes_per_slot: int = 1
    digit_bits: int = 0

    @classmethod
    def from_classes(cls, classes: np.ndarray, weights: Array, dtype: str) -> Self:
        """Pack as many classes as the mantissa of ``dtype`` holds, if they are small and ``weights`` are integers."""
        class_count = int(classes[-1]) + 1
        if class_count < max(_MIN_PACKED_CLASS_COUNT, len(classes) / _MAX_PACKED_MEAN_CLASS_SIZE):
            return cls()
        if np.any((host_weights := to_host(weights)) % 1):
            return cls()
        mantissa_bits, max_class_weight = np.finfo(dtype).nmant + 1, int(np.bincount(classes, host_weights).max())
        candidates = (cls(count, (count * max_class_weight + 1).bit_length()) for count in range(mantissa_bits, 1, -1))
        return next((each for each in candidates if each.classes_per_slot * each.digit_bits <= mantissa_bits), cls())

    def compute_digit_units(self, classes: Array) -> Array:
        """Return the integer that adds 1 to the digit of each of ``classes``."""
        return get_namespace(classes).ones_like(classes) << (classes % self.classes_per_slot * self.digit_bits)

    def reduce_slots(self, sums: Array, classes: Array, first_slot: int) -> tuple[Array, Array]:
        """Reduce (..., slots, objects) ``sums`` to the neighbors' weight, and the other classes among them."""
        xp = get_namespace(sums)
        slots = xp.arange(first_slot, first_slot + sums.shape[-2], device=classes.device)[:, None]
        is_own_slot = slots == classes // self.classes_per_slot
        if self.classes_per_slot == 1:
            return xp.sum(sums, axis=-2), xp.count_nonzero((sums > 0) & ~is_own_slot, axis=-2)
        digits, max_digit = xp.astype(sums, xp.int64), (1 << self.digit_bits) - 1
        all_units = sum(1 << (index * self.digit_bits) for index in range(self.classes_per_slot))

        def sum_digits(numbers: Array) -> Array:
            # The product has the sum in the last digit. It may wrap around above that.
            products = numbers * all_units
            products >>= (self.classes_per_slot - 1) * self.digit_bits
            products &= max_digit
            return xp.sum(products, axis=-2)

        neighbor_weights = sum_digits(digits)
        # The addition carries into the highest bit of each nonzero digit, which then becomes the whole digit.
        digits += all_units * (max_digit >> 1)
        digits >>= self.digit_bits - 1
        digits &= xp.where(is_own_slot, all_units - self.compute_digit_units(classes), all_units)
        return neighbor_weights, sum_digits(digits)


def compute_neighborhood_measures(
    features: FeatureMatrix, subsets: SubsetBatch, radii: Sequence[float], weights: Array, classes: Array
) -> RoughMeasures:
    """Compute the measures of each relation ``distance <= radius``, with shape (subsets, radii).

    ``features``, ``weights`` and ``classes`` come from `sort_by_class`, and the weights are positive. Integer weights
    are summed exactly, so subsets with equal neighborhoods get equal measures.
    """
    xp, host_classes = get_namespace(features.values), to_host(classes)
    packing = _ClassPacking.from_classes(host_classes, weights, features.signature.dtype)
    weights = weights if packing.digit_bits else normalize_weights(weights)
    values = (weights * xp.astype(packing.compute_digit_units(classes), xp.float64))[None, :]
    slots = host_classes // packing.classes_per_slot
    max_cell_count = _SUMS_PER_TILE_CELL * get_max_tile_cells(features.values)
    slots_per_range = min(int(slots[-1]) + 1, max(2, max_cell_count // len(slots)))
    bounds = np.searchsorted(slots, np.arange(0, slots[-1] + 1, slots_per_range)).tolist()
    first_range, *other_ranges = (slice(start, stop) for start, stop in pairwise([*bounds, len(slots)]))

    def iterate_counts(radius_chunk: Sequence[float], references: slice) -> Iterator[Array]:
        """Yield batches of each object's neighbor weight and number of other neighboring classes in ``references``."""
        for sums in compute_kernel_sums(
            features, subsets, "within", radius_chunk, values, slots, by_class=True, reference_range=references
        ):
            counts = packing.reduce_slots(sums[:, :, 0, :, :], classes, int(slots[references.start]))
            yield xp.stack([xp.astype(each, xp.float64, copy=False) for each in counts])

    def compute_totals(counts: Array) -> Array:
        """Reduce counts of shape (2, subsets, radii, objects) to the pair weight and the approximations' sizes."""
        granule_sizes, class_counts = counts[0, ...] + weights, counts[1, ...] + 1
        per_object = granule_sizes, xp.astype(class_counts == 1, xp.float64), class_counts
        return xp.stack([xp.sum(values * weights, axis=2) for values in per_object])

    totals = []
    # The sums for all radii and classes may not fit at once.
    for chunk in split_rows(len(radii), slots_per_range * len(slots) // _SUMS_PER_TILE_CELL, values):
        batches: Iterable[Array] = iterate_counts(radii[chunk], first_range)
        for references in other_ranges:
            batches = [xp.concat([*batches], axis=1) + xp.concat([*iterate_counts(radii[chunk], references)], axis=1)]
        totals.append(xp.concat([compute_totals(counts) for counts in batches], axis=1))
    pair_weight, lower_size, upper_size = to_host(xp.concat(totals, axis=2))
    total_weight = float(xp.sum(weights))
    return RoughMeasures.from_sizes(pair_weight / total_weight**2, lower_size / total_weight, lower_size, upper_size)
