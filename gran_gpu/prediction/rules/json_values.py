"""Labels and thresholds in JSON. A type that JSON lacks is an object with one key, which names the type."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import datetime
import math
from collections.abc import Hashable
from decimal import Decimal

import numpy as np
import pandas as pd

from gran_gpu.errors import InputError


def format_value(value: object) -> object:
    """Convert a label or a threshold to JSON's types, without loss."""
    match value:
        case np.datetime64() | datetime.datetime():
            return {"datetime": pd.Timestamp(value).isoformat()}
        case np.timedelta64() | datetime.timedelta():
            return {"duration": str(pd.Timedelta(value))}
        case np.generic():
            return format_value(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case str() | int() | float():
            return value
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.time():
            return {"time": value.isoformat()}
        case Decimal():
            return {"decimal": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case pd.Interval():
            return {"interval": [format_value(value.left), format_value(value.right), value.closed]}
    raise InputError(
        f"The label {value!r} has the type {type(value).__name__}, which has no JSON form.",
        hint="Convert its column to text before inducing the rules.",
    )


def parse_value(record: object) -> Hashable:
    """Invert `format_value`. Raise `ValueError`, `TypeError` or `ArithmeticError` if ``record`` is invalid."""
    value: Hashable = None
    match record:
        case str() | int() | float():
            value = record
        case {"datetime": str(text)}:
            value = pd.to_datetime(text, format="ISO8601")
        case {"duration": str(text)}:
            value = pd.Timedelta(text)
        case {"date": str(text)}:
            value = datetime.date.fromisoformat(text)
        case {"time": str(text)}:
            value = datetime.time.fromisoformat(text)
        case {"float": str(text)}:
            value = float(text)
        case {"decimal": str(text)}:
            value = Decimal(text)
        case {"bytes": str(text)}:
            value = bytes.fromhex(text)
        case {"interval": [left, right, str(closed)]}:
            value = pd.Interval(parse_value(left), parse_value(right), closed)
    if pd.isna(value):
        raise ValueError(f"{record!r} is not a label or a threshold")
    return value
