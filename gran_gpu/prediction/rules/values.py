"""Conversion between the stored values in predicates and the user's numbers, dates and labels in conditions."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import datetime
import math
from numbers import Real

import pandas as pd

from gran_gpu.data.attribute_types import AttributeType, CategoryType, NumberType, TimeType

_MAX_EXTRA_DIGITS = 3
_TIME_RESOLUTIONS = ("D", "h", "min", "s", "ms", "us")
_TIME_CLASSES = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "duration": datetime.timedelta,
    "time": datetime.time,
}


def choose_threshold(attribute_type: AttributeType, lower: float, upper: float) -> object:
    """Return a short value in the user's units that separates the stored values ``lower`` and ``upper``.

    The rule then uses exactly the value that it prints.
    """
    middle = lower / 2 + upper / 2
    if isinstance(attribute_type, TimeType):
        return _round_time(attribute_type, lower, middle)
    if not isinstance(attribute_type, NumberType) or attribute_type.offset:
        return attribute_type.decode(middle if middle < upper else lower)
    if margin := upper / 4 - lower / 4:
        digit_count = -math.floor(math.log10(margin))
        for extra_digits in range(-2, _MAX_EXTRA_DIGITS):
            threshold = float(f"{middle:.{max(0, _get_exponent(middle) + digit_count + extra_digits)}e}")
            if abs(threshold - middle) <= margin and lower <= threshold < upper:
                return threshold
    return lower


def _get_exponent(number: float) -> int:
    return math.floor(math.log10(abs(number))) if number else 0


def _round_time(time_type: TimeType, lower: float, middle: float) -> object:
    """Round ``middle`` down to the coarsest resolution that keeps it at or above ``lower``."""
    if time_type.unit == "date":
        return time_type.decode(middle)
    moment = time_type.origin + datetime.timedelta(seconds=middle)
    options = {}
    if time_type.unit == "datetime":
        moment, options = moment.tz_convert(time_type.timezone), {"ambiguous": True, "nonexistent": "shift_backward"}
    for resolution in _TIME_RESOLUTIONS:
        threshold = moment.floor(resolution, **options)
        if lower <= (seconds := _count_seconds(time_type, threshold)) <= middle:
            return time_type.decode(seconds) if time_type.unit == "time" else threshold
    threshold = time_type.origin + pd.Timedelta(nanoseconds=round(lower * 1e9))
    return threshold.tz_convert(time_type.timezone) if time_type.unit == "datetime" else threshold


def encode_value(attribute_type: AttributeType, value: object) -> float:
    """Return the stored value of a threshold or a label. Raise `ValueError` if the attribute cannot have it."""
    match attribute_type:
        case CategoryType(labels) if value in labels:
            return float(labels.index(value))
        case NumberType(offset) if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value - offset)  # type: ignore[arg-type]
        case TimeType(unit) if isinstance(value, _TIME_CLASSES[unit]):
            if unit == "duration" or (getattr(value, "tzinfo", None) is None) == (attribute_type.timezone is None):
                return _count_seconds(attribute_type, pd.Timedelta(str(value)) if unit == "time" else value)
    raise ValueError(f"{value!r} is not a value of this attribute")


def _count_seconds(time_type: TimeType, value: object) -> float:
    moment = pd.to_datetime(value, utc=True) if isinstance(value, datetime.date) else value
    return (moment - time_type.origin) / pd.Timedelta(seconds=1)
