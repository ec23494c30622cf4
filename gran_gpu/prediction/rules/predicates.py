"""Conditions on the stored values of a table, which the search and the prediction both evaluate."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from gran_gpu.utils.types import Array

type RuleKind = Literal["pruned", "certain", "possible"]
type Operator = Literal["<=", ">", "==", "!=", "is missing", "is not missing"]

THRESHOLD_OPERATORS: tuple[Operator, ...] = ("<=", ">")
MISSING_OPERATORS: tuple[Operator, ...] = ("is missing", "is not missing")


class Predicate(NamedTuple):
    """A comparison of one column with a stored number or category code. NaN satisfies only ``"is missing"``."""

    column: int
    operator: Operator
    value: float = 0.0

    def evaluate(self, values: Array) -> Array:
        """Return whether each of the float64 ``values`` of the column satisfies the predicate."""
        match self.operator:
            case "<=":
                return values <= self.value
            case ">":
                return values > self.value
            case "==":
                return values == self.value
            case "!=":
                return (values < self.value) | (values > self.value)
            case "is missing":
                return values != values
        return values == values

    def implies(self, other: Predicate) -> bool:
        """Return whether every value that satisfies this predicate satisfies ``other``."""
        if self.column != other.column:
            return False
        match self.operator, other.operator:
            case "<=", "<=":
                return self.value <= other.value
            case ">", ">":
                return self.value >= other.value
            case "==", "!=":
                return self.value != other.value
            case _, "is not missing":
                return self.operator != "is missing"
        return self == other


type Conjunction = tuple[Predicate, ...]


class EncodedRule(NamedTuple):
    """A conjunction and the index of the class that it predicts."""

    predicates: Conjunction
    class_id: int


def append_predicate(predicates: Conjunction, predicate: Predicate) -> Conjunction:
    """Append ``predicate``, and remove the predicates that it implies."""
    return (*(other for other in predicates if not predicate.implies(other)), predicate)


def select_rows(columns: np.ndarray, predicates: Iterable[Predicate], rows: np.ndarray | None = None) -> np.ndarray:
    """Return the indices among ``rows``, by default all, that satisfy ``predicates`` in (columns, rows) values."""
    for predicate in predicates:
        values = columns[predicate.column]
        rows = (
            predicate.evaluate(values).nonzero()[0]
            if rows is None
            else rows.compress(predicate.evaluate(values.take(rows)))
        )
    return np.arange(columns.shape[1]) if rows is None else rows
