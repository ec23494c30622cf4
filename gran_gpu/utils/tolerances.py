"""Every tolerance that absorbs floating-point rounding."""

from __future__ import annotations

import numpy as np

from gran_gpu.utils.arrays import get_dtype_name
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_number

ROUNDING_TOLERANCES = {"float32": 1e-6, "float64": 1e-12}
"""The relative error of a computed similarity or score, by dtype."""
FLOAT64_TOLERANCE = ROUNDING_TOLERANCES["float64"]
RADIUS_TOLERANCES = {"float32": 1e-5, "float64": 1e-10}
"""The relative margin on a squared radius, which keeps pairs that are exactly on the radius inside it."""
RANGE_TOLERANCES = {"float32": 1e-6, "float64": 1e-9}
"""How far outside [0, 1] an input similarity may be and still be clipped."""
SYMMETRY_TOLERANCE = 2e-6
"""The accepted error in symmetry and reflexivity. It covers a matrix computed in float32 and then converted."""
TIE_TOLERANCE = 1e-11
"""The offset that keeps rounding from deciding a quantile that falls exactly between two cumulative weights."""
EPSILON = 1e-12
"""Added to a denominator, or to the argument of a logarithm, that may be 0."""


def get_rounding_tolerance(array: Array) -> float:
    """Return the relative rounding error of a similarity that has the dtype of ``array``."""
    return ROUNDING_TOLERANCES["float64" if get_dtype_name(array) == "float64" else "float32"]


def resolve_atol(atol: float | None, *arrays: Array, has_infinite_slope: bool = False) -> float:
    """Validate ``atol``, or default it to 16 machine epsilons of the least precise of ``arrays``.

    ``has_infinite_slope`` marks a formula whose slope at 1 is infinite. Its default is the square root of that.
    """
    if atol is not None:
        validate_number("atol", atol)
        return float(atol)
    tolerance = 16 * max(float(np.finfo(get_dtype_name(array)).eps) for array in arrays)
    return tolerance**0.5 if has_infinite_slope else tolerance
