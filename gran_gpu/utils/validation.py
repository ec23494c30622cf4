"""Validation of scalar arguments."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter


def validate_choice(parameter: str | Parameter, value: object, choices: Collection[object]) -> None:
    """Raise `InputError` unless ``value`` is one of ``choices``."""
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise _build_error(parameter, value, f"one of {', '.join(map(repr, choices))}")


def validate_count(parameter: str | Parameter, value: object, *, minimum: int = 0) -> None:
    """Raise `InputError` unless ``value`` is an integer of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise _build_error(parameter, value, f"an integer of at least {minimum}")


def validate_number(
    parameter: str | Parameter,
    value: object,
    minimum: float = 0,
    maximum: float = math.inf,
    *,
    exclude_minimum: bool = False,
) -> None:
    """Raise `InputError` unless ``value`` is a finite number from ``minimum`` to ``maximum``."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and minimum <= number <= maximum) or (exclude_minimum and number == minimum):
        lower_bound = f"{'above' if exclude_minimum else 'of at least'} {minimum:g}"
        upper_bound = f" and at most {maximum:g}" if maximum < math.inf else ""
        raise _build_error(parameter, value, f"a number {lower_bound}{upper_bound}")


def _build_error(parameter: str | Parameter, value: object, requirement: str) -> InputError:
    subject = Parameter(parameter) if isinstance(parameter, str) else parameter
    return InputError(subject, f" is {value!r}, but must be {requirement}.")
