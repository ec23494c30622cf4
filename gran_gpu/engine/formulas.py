"""Every distance term, kernel and t-norm, written once for all three engines.

Each is a function of ``xp``, which supplies the `Operations` for whole tiles, SIMD registers or CUDA scalars. The
inner functions are also transpiled to CUDA, so they contain nothing but arithmetic on their arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gran_gpu.utils.tolerances import RADIUS_TOLERANCES

type Value = Any
"""An array, a SIMD register or a CUDA scalar. Python has no static type for the last two."""
type Formula = Callable[..., Value]
type FormulaFactory = Callable[[Operations], Formula]


class Operations(NamedTuple):
    """The elementwise functions that an engine supplies to the formulas."""

    abs: Formula
    at_most: Formula
    """1 where the first operand is at most the second, and 0 elsewhere."""
    exp: Formula
    log: Formula
    maximum: Formula
    minimum: Formula
    sqrt: Formula
    where: Formula


def mismatch(xp: Operations) -> Formula:
    """The distance between two nominal values, from the difference of their integer codes."""

    def formula(code_difference: Value) -> Value:
        return xp.minimum(xp.abs(code_difference), 1.0)

    return formula


def add_product(xp: Operations) -> Formula:
    def formula(total: Value, left: Value, right: Value) -> Value:
        return total + left * right

    return formula


def square_root(xp: Operations) -> Formula:
    def formula(sum_of_squares: Value) -> Value:
        return xp.sqrt(sum_of_squares)

    return formula


def expand_square(xp: Operations) -> Formula:
    """The squared Euclidean distance, from the sum of two squared norms and the inner product."""

    def formula(norm_sum: Value, product: Value) -> Value:
        return norm_sum - 2.0 * product

    return formula


def _bhattacharyya(xp: Operations) -> Formula:
    """From the sums of (√p − √q)² and of √p √q. The first is exact for equal rows, the second for disjoint ones."""

    def formula(sum_of_squares: Value, sum_of_products: Value) -> Value:
        complement = 0.5 * sum_of_squares
        is_near = complement < 0.5
        overlap = xp.where(is_near, 1.0 - complement, sum_of_products)
        # This is -log1p(-complement), from a single logarithm.
        return xp.where(is_near, complement - (1.0 - overlap), 0.0) - xp.log(overlap)

    return formula


def _hellinger(xp: Operations) -> Formula:
    def formula(sum_of_squares: Value, sum_of_products: Value) -> Value:
        return xp.sqrt(0.5 * sum_of_squares)

    return formula


def _inner_product(xp: Operations) -> Formula:
    def formula(sum_of_squares: Value, sum_of_products: Value) -> Value:
        return -0.5 * xp.log(sum_of_products)

    return formula


DIVERGENCES: dict[str, FormulaFactory] = {
    "bhattacharyya": _bhattacharyya,
    "hellinger": _hellinger,
    "inner_product": _inner_product,
}


def _add_square(xp: Operations) -> Formula:
    def formula(total: Value, distance: Value) -> Value:
        return total + distance * distance

    return formula


def _add_magnitude(xp: Operations) -> Formula:
    def formula(total: Value, distance: Value) -> Value:
        return total + xp.abs(distance)

    return formula


def _keep_max_magnitude(xp: Operations) -> Formula:
    def formula(total: Value, distance: Value) -> Value:
        return xp.maximum(total, xp.abs(distance))

    return formula


def _identity(xp: Operations) -> Formula:
    def formula(total: Value) -> Value:
        return total

    return formula


def _square(xp: Operations) -> Formula:
    def formula(total: Value) -> Value:
        return total * total

    return formula


def _square_half(xp: Operations) -> Formula:
    def formula(total: Value) -> Value:
        return 0.25 * total * total

    return formula


@dataclass(frozen=True)
class Metric:
    """A way to combine the distances of several attributes."""

    accumulate: FormulaFactory
    """Adds one attribute's signed distance to a running total."""
    finalize: FormulaFactory
    """Converts the total to the squared distance."""


METRICS = {
    "euclidean": Metric(_add_square, _identity),
    "manhattan": Metric(_add_magnitude, _square),
    "chebyshev": Metric(_keep_max_magnitude, _square),
    "cosine": Metric(_add_square, _square_half),  # on unit vectors
}


def _gaussian(xp: Operations) -> Formula:
    def formula(squared_distance: Value, rate: Value) -> Value:
        return xp.exp(squared_distance * rate)

    return formula


def _exponential(xp: Operations) -> Formula:
    def formula(squared_distance: Value, rate: Value) -> Value:
        return xp.exp(xp.sqrt(squared_distance) * rate)

    return formula


def _rational_quadratic(xp: Operations) -> Formula:
    def formula(squared_distance: Value, rate: Value) -> Value:
        return 1.0 / (1.0 + squared_distance * rate)

    return formula


def _linear(xp: Operations) -> Formula:
    def formula(squared_distance: Value, rate: Value) -> Value:
        return xp.maximum(1.0 - xp.sqrt(squared_distance) * rate, 0.0)

    return formula


def _within(xp: Operations) -> Formula:
    def formula(squared_distance: Value, squared_radius: Value) -> Value:
        return xp.at_most(squared_distance, squared_radius)

    return formula


def _distance(xp: Operations) -> Formula:
    def formula(squared_distance: Value, unused: Value) -> Value:
        return xp.sqrt(squared_distance)

    return formula


@dataclass(frozen=True)
class Kernel:
    """A function of the distance between two objects."""

    formula: FormulaFactory
    """A function of the squared distance and the parameter. A similarity must be 0 at an infinite distance."""
    parameter: Callable[[float], float]
    """Converts a width to the formula's parameter."""
    reach: Callable[[float], float] = math.sqrt
    """The distance, in widths, at which the kernel falls to a threshold."""
    squaring_ratio: float = math.nan
    """Dividing the width by this squares the kernel, so a geometric series of such widths needs one ``exp``."""
    support: float = math.inf
    """The distance, in widths, beyond which the kernel is exactly 0."""


KERNELS = {
    "gaussian": Kernel(
        _gaussian, lambda width: -0.5 / width / width, lambda level: math.sqrt(-2 * math.log(level)), math.sqrt(2)
    ),
    "exponential": Kernel(_exponential, lambda width: -1 / width, lambda level: -math.log(level), 2.0),
    "rational_quadratic": Kernel(
        _rational_quadratic, lambda width: 1 / width / width, lambda level: math.sqrt(1 / level - 1)
    ),
    "linear": Kernel(_linear, lambda width: 1 / width, lambda level: 1 - level, support=1.0),
}
RADIAL_FUNCTIONS = {
    **KERNELS,
    "within": Kernel(_within, lambda radius: radius * radius, support=1.0),
    "distance": Kernel(_distance, float),
}
"""The kernels, the test against a radius, and the distance itself."""


def compute_kernel_parameters(kernel: str, widths: list[float], dtype: str) -> np.ndarray:
    """Convert ``widths`` to parameters that are finite and not 0, so that no product with a distance is NaN."""
    limits = np.finfo(dtype)
    parameters = np.array([RADIAL_FUNCTIONS[kernel].parameter(float(width)) for width in widths])
    if kernel == "within":
        return np.minimum(parameters * (1 + RADIUS_TOLERANCES[dtype]), limits.max).astype(dtype)
    return np.copysign(np.clip(np.abs(parameters), limits.tiny, limits.max), parameters).astype(dtype)


def square_similarity(xp: Operations) -> Formula:
    """The kernel at the next narrower width. ``floor`` prevents subnormal numbers, which are slow on a CPU."""

    def formula(similarity: Value, floor: Value) -> Value:
        return similarity * similarity + floor

    return formula


def _minimum(xp: Operations) -> Formula:
    def formula(a: Value, b: Value) -> Value:
        return xp.minimum(a, b)

    return formula


def _product(xp: Operations) -> Formula:
    def formula(a: Value, b: Value) -> Value:
        return a * b

    return formula


def _lukasiewicz(xp: Operations) -> Formula:
    def formula(a: Value, b: Value) -> Value:
        return xp.maximum((a - 1.0) + b, 0.0)

    return formula


def _cos(xp: Operations) -> Formula:
    def formula(a: Value, b: Value) -> Value:
        return xp.maximum(a * b - xp.sqrt((1.0 - a) * (1.0 + a)) * xp.sqrt((1.0 - b) * (1.0 + b)), 0.0)

    return formula


TNORMS: dict[str, FormulaFactory] = {"min": _minimum, "product": _product, "lukasiewicz": _lukasiewicz, "cos": _cos}
