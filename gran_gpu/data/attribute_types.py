"""What the stored numbers of an attribute stand for. Every attribute is stored as floats, with NaN for missing."""

from __future__ import annotations

import datetime
import math
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from gran_gpu.data.types import AttributeKind, Matrix, is_sparse
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.arrays import to_host

if TYPE_CHECKING:
    from pandas import Timedelta, Timestamp

MAX_EXACT_INTEGER = 2**53
"""Float64 represents every integer up to this magnitude."""

type TimeUnit = Literal["datetime", "date", "duration", "time"]


@dataclass(frozen=True)
class NumberType:
    """Numbers, stored as their difference from ``offset``."""

    offset: int = 0
    """Nonzero only for integers that float64 would round."""
    kind: ClassVar[AttributeKind] = "numeric"

    @classmethod
    def from_range(cls, minimum: int, maximum: int) -> NumberType:
        """Choose the offset for integers: 0 if they are exact in float64, else the point of their range nearest 0."""
        return cls(min(max(0, minimum), maximum) if max(-minimum, maximum) >= MAX_EXACT_INTEGER else 0)

    def decode(self, value: float) -> float | int:
        """Return the number that ``value`` stands for, rounded down if it is a long integer."""
        return self.offset + math.floor(value) if self.offset else value


@dataclass(frozen=True)
class TimeType:
    """Dates, durations or times of day, stored as the seconds since ``origin``."""

    unit: TimeUnit
    origin: Timestamp | Timedelta
    """A UTC timestamp for dates, and a duration otherwise."""
    timezone: datetime.tzinfo | None = None
    kind: ClassVar[AttributeKind] = "numeric"

    @property
    def description(self) -> str:
        """The same text for two types if and only if their values are comparable."""
        dates = "dates" if self.timezone is None else "dates with a time zone"
        return {"duration": "durations", "time": "times of day"}.get(self.unit, dates)

    def decode(self, value: float) -> object:
        """Return the date, duration or time that ``value`` stands for, to the microsecond."""
        decoded = self.origin + datetime.timedelta(seconds=value)
        match self.unit:
            case "datetime":
                return decoded.tz_convert(self.timezone)
            case "date":
                return decoded.date()
            case "time":
                return (datetime.datetime.min + decoded.to_pytimedelta()).time()
        return decoded


@dataclass(frozen=True)
class CategoryType:
    """Categories, stored as indices into ``labels``."""

    labels: tuple[Hashable, ...]
    is_ordered: bool = False

    @property
    def kind(self) -> AttributeKind:
        return "numeric" if self.is_ordered else "nominal"

    @property
    def code_count(self) -> int:
        return len(self.labels)

    def decode(self, value: float) -> Hashable:
        """Return the label of a code. A threshold between two ordered levels gives the lower one."""
        return self.labels[_validate_code(value, self.code_count)]


class SpecialOutcome(Enum):
    """The outcomes that stand for cells with no outcome of their own."""

    EMPTY = "empty"
    MISSING = "missing"


@dataclass(frozen=True, eq=False)
class DistributionType:
    """Probability distributions or sets, stored as row indices into ``probabilities``. Missing is an outcome."""

    outcomes: tuple[Hashable, ...]
    probabilities: Matrix
    """The distinct distributions, with shape (codes, outcomes). It is sparse if most of many outcomes are absent."""
    kind: AttributeKind = "distribution"
    has_fixed_outcomes: bool = False
    """Whether the outcomes are the columns of an array or a histogram, which new rows must match."""

    @property
    def code_count(self) -> int:
        return self.probabilities.shape[0]

    def decode(self, value: float) -> frozenset[Hashable] | dict[Hashable, float] | None:
        """Return the set, or the nonzero probabilities by outcome, that a code stands for."""
        code = _validate_code(value, self.code_count)
        block = self.probabilities[code : code + 1, :]
        row = (block.toarray() if is_sparse(block) else to_host(block))[0]
        cell = {self.outcomes[index]: float(row[index]) for index in np.flatnonzero(row)}
        if SpecialOutcome.MISSING in cell:
            return None
        cell.pop(SpecialOutcome.EMPTY, None)
        return frozenset(cell) if self.kind == "set" else cell


type AttributeType = NumberType | TimeType | CategoryType | DistributionType

PLAIN_NUMBERS = NumberType()
BOOLEANS = CategoryType((False, True))


def _validate_code(value: float, code_count: int) -> int:
    if not 0 <= value < code_count:
        raise InputError(Parameter("value"), f" is {value:g}, but the codes run from 0 to {code_count - 1}.")
    return math.floor(value)
