"""Object weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gran_gpu.data.inputs import convert_to_array, reject_masked
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.utils.arrays import convert_like, find_first_true, get_namespace
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Sums over many objects, and divisions by them, must not overflow.
_MAX_WEIGHT = 1e280


def validate_weights(weights: ArrayLike, row_count: int, template: Array, name: str = "weights") -> Array:
    """Copy one finite, non-negative weight per object to float64 on the device of ``template``."""
    xp, parameter = get_namespace(template), Parameter(name)
    values = convert_to_array(weights, name)
    reject_masked(values, parameter)
    try:
        values = xp.asarray(convert_like(values, template, xp.float64), copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(parameter, f" must be numbers, one per object ({error}).") from None
    if values.shape != (row_count,):
        raise InputError(
            parameter, f" has shape {tuple(values.shape)}, but there are {row_count} objects: give one for each."
        )
    if xp.any(is_invalid := ~(xp.isfinite(values) & (values >= 0))):
        (row_index,) = find_first_true(is_invalid)
        raise InputError(
            parameter,
            f" is {float(values[row_index]):g} in ",
            Row(row_index),
            ", but weights must be finite and not negative.",
        )
    if not (max_weight := float(xp.max(values))):
        raise InputError("All ", parameter, " are zero, which leaves no objects. At least one weight must be positive.")
    if not 1 / _MAX_WEIGHT <= max_weight <= _MAX_WEIGHT:
        raise InputError(
            "The largest of ",
            parameter,
            f" is {max_weight:g}, too extreme to compute with.",
            hint="Divide them all by it.",
        )
    return values


def validate_positive_weights(weights: ArrayLike, row_count: int, template: Array, reason: str) -> Array:
    """Validate weights, none of which may be 0. ``reason`` ends the error message for one that is."""
    values = validate_weights(weights, row_count, template)
    if get_namespace(values).any(is_zero := values == 0):
        raise InputError(Parameter("weights"), " is 0 in ", Row(find_first_true(is_zero)[0]), f", but {reason}")
    return values


def compute_probabilities(weights: Array | None, row_count: int, template: Array) -> Array:
    """Scale validated weights to sum to 1, on the device of ``template``. None gives equal probabilities."""
    xp = get_namespace(template)
    if weights is None:
        return xp.full(row_count, 1 / row_count, dtype=xp.float64, device=template.device)
    weights = convert_like(weights, template)
    return weights / xp.sum(weights)
