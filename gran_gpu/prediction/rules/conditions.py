"""One rule and its conditions, in the user's names, units and labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gran_gpu.prediction.rules.predicates import Operator
from gran_gpu.reports.rules import format_conditions, format_rule


@dataclass(frozen=True)
class Condition:
    """A comparison of one attribute with a value. A missing value satisfies only ``"is missing"``.

    Attributes
    ----------
    attribute : str
        The attribute's name.
    operator : {"<=", ">", "==", "!=", "is missing", "is not missing"}
        The comparison.
    value : object
        A number, date, duration or label. It is None for the last two operators.

    Examples
    --------
    >>> print(Condition("age", "<=", 41.5))
    age ≤ 41.5
    """

    attribute: str
    operator: Operator
    value: object = None

    def __str__(self) -> str:
        return format_conditions([self])


@dataclass(frozen=True, repr=False)
class Rule:
    """A conjunction of conditions and the class that it predicts.

    The statistics refer to the training rows that the rule covers. In an ordered list, a rule covers only the rows
    that no earlier rule does.

    Attributes
    ----------
    conditions : tuple of Condition
        The conditions, all of which must hold.
    label : object
        The predicted class.
    support : float
        The weight of the covered rows that have this class.
    confidence : float
        ``support`` as a fraction of all covered rows, or NaN if there are none.
    coverage : float
        ``support`` as a fraction of the class.
    lift : float
        ``confidence`` divided by the class's share of all rows.

    Examples
    --------
    >>> from gran_gpu.prediction.rules.induction import induce_rules
    >>> induce_rules([[1], [2], [5], [6]], ["a", "a", "b", "b"], kind="certain").rules[0]
    if x0 ≤ 4 then a (support 2, confidence 100%)
    """

    conditions: tuple[Condition, ...]
    label: object
    support: float
    confidence: float
    coverage: float
    lift: float
    _class_id: int
    _class_weights: tuple[float, ...] = field(repr=False)

    @classmethod
    def _from_weights(
        cls,
        conditions: Sequence[Condition],
        labels: Sequence[object],
        class_id: int,
        class_weights: np.ndarray,
        total_weights: np.ndarray,
    ) -> Self:
        """Compute the statistics from the weight of each class in the covered rows, and in all rows."""
        support, covered, class_total = map(
            float, (class_weights[class_id], class_weights.sum(), total_weights[class_id])
        )
        confidence = support / covered if covered else np.nan
        lift = confidence * float(total_weights.sum()) / class_total
        statistics = support, confidence, support / class_total, lift
        return cls(tuple(conditions), labels[class_id], *statistics, class_id, tuple(class_weights.tolist()))

    def __repr__(self) -> str:
        return format_rule(self)
