"""Application of rules to rows, on any array library: by first match in an ordered list, or by vote."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gran_gpu.prediction.rules.predicates import EncodedRule
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array


class Votes(NamedTuple):
    """The outcome of a vote on each row."""

    probabilities: Array
    """Each class's share of the votes, with shape (rows, classes)."""
    rule_indices: Array
    """The strongest rule of the winning class, or the number of rules if no rule voted."""
    is_partial: Array
    """Whether no rule matched in full."""


def find_first_matches(columns: Array, rules: Sequence[EncodedRule]) -> Array:
    """Return the first rule that covers each row of float64 (columns, rows) values, or ``len(rules)`` if none does."""
    xp = get_namespace(columns)
    indices = xp.zeros(columns.shape[1], dtype=xp.int32, device=columns.device)
    is_open = xp.ones(columns.shape[1], dtype=xp.bool, device=columns.device)
    for rule in rules:
        is_open &= ~reduce(operator.and_, _evaluate_predicates(columns, rule))
        indices += xp.astype(is_open, xp.int32)
    return xp.astype(indices, xp.int64)


def count_votes(columns: Array, rules: Sequence[EncodedRule], supports: Sequence[float], priors: np.ndarray) -> Votes:
    """Let each rule that covers a row vote with its support times its number of conditions.

    Where no rule covers a row, each vote is scaled by the rule's share of satisfied conditions. Where no condition is
    satisfied, the probabilities are ``priors``.
    """
    xp = get_namespace(columns)
    # Axis 0 separates the full matches from the partial ones.
    shape, device = (2, len(priors), columns.shape[1]), columns.device
    totals, max_votes = (xp.zeros(shape, dtype=xp.float64, device=device) for _ in range(2))
    strongest = xp.full(shape, len(rules), dtype=xp.int64, device=device)
    for index, (rule, support) in enumerate(zip(rules, supports, strict=True)):
        counts = reduce(operator.add, (xp.astype(mask, xp.float64) for mask in _evaluate_predicates(columns, rule)))
        votes = support * xp.stack([xp.where(counts >= len(rule.predicates), counts, 0.0), counts])
        is_stronger = votes > max_votes[:, rule.class_id, :]
        totals[:, rule.class_id, :] += votes
        max_votes[:, rule.class_id, :] = xp.maximum(votes, max_votes[:, rule.class_id, :])
        strongest[:, rule.class_id, :] = xp.where(is_stronger, index, strongest[:, rule.class_id, :])
    is_partial = xp.all(totals[0, ...] == 0, axis=0)
    totals, strongest = (xp.where(is_partial, array[1, ...], array[0, ...]) for array in (totals, strongest))
    totals = xp.where(xp.any(totals > 0, axis=0), totals, convert_like(priors[:, None], columns))
    probabilities = (totals / xp.sum(totals, axis=0)).T
    rule_indices = xp.take_along_axis(strongest, xp.argmax(probabilities, axis=1)[None, :], axis=0)[0, :]
    return Votes(probabilities, rule_indices, is_partial)


def _evaluate_predicates(columns: Array, rule: EncodedRule) -> list[Array]:
    """Return one mask of rows per predicate. A rule with none has one mask, of all rows."""
    masks = [predicate.evaluate(columns[predicate.column, :]) for predicate in rule.predicates]
    xp = get_namespace(columns)
    return masks or [xp.ones(columns.shape[1], dtype=xp.bool, device=columns.device)]
