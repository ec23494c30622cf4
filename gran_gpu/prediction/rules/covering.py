"""Certain and possible rules: a minimal covering of each class's lower or upper approximation, as in MODLEM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from gran_gpu.errors import TooLargeError
from gran_gpu.messages import Parameter
from gran_gpu.prediction.rules.growth import RuleGrower
from gran_gpu.prediction.rules.predicates import Conjunction, EncodedRule, append_predicate, select_rows
from gran_gpu.prediction.rules.samples import TrainingRows, group_equal_rows
from gran_gpu.progress import track_progress

MAX_RULE_CELLS = 4_000_000_000
"""The limit on rules × distinct rows × attributes, to which the time is proportional."""
_RULES_PER_ESTIMATE = 10
# On noise, each of thousands of steps would read all rows to exclude a few.
_MAX_STEP_ROWS = 1024


def cover_approximations(rows: TrainingRows, kind: Literal["certain", "possible"]) -> list[EncodedRule]:
    """Cover each class's lower (``"certain"``) or upper (``"possible"``) approximation exactly.

    The approximations do not depend on the weights, so the search counts each granule once.
    """
    granules = group_equal_rows(rows.columns)
    is_consistent = np.bincount(granules.group_ids) == 1
    grower = RuleGrower(rows.columns.take(granules.first_indices, axis=1), rows.is_numeric)
    rules: list[EncodedRule] = []
    with track_progress("Inducing rules", rows.class_count) as advance:
        for class_id in range(rows.class_count):
            is_member = np.zeros(len(is_consistent), bool)
            is_member[granules.group_ids[rows.class_ids == class_id]] = True
            if kind == "certain":
                is_member &= is_consistent
            covering = list(_cover_members(grower, is_member, len(rules), kind))
            rules += [EncodedRule(predicates, class_id) for predicates in _drop_redundant_rules(covering, is_member)]
            advance(1)
    return rules


def _cover_members(
    grower: RuleGrower, is_member: np.ndarray, rule_count: int, kind: str
) -> Iterator[tuple[Conjunction, np.ndarray]]:
    """Yield conjunctions that cover only members, with the rows of each, until all members are covered."""
    is_uncovered, outsiders, uncovered_counts = is_member.copy(), np.flatnonzero(~is_member), []
    while len(members := np.flatnonzero(is_uncovered)):
        uncovered_counts.append(len(members))
        if len(uncovered_counts) > _RULES_PER_ESTIMATE:
            rows_per_rule = (uncovered_counts[-1 - _RULES_PER_ESTIMATE] - len(members)) / _RULES_PER_ESTIMATE
            _check_rule_count(rule_count + len(uncovered_counts) + len(members) / rows_per_rule, grower, kind)
        predicates: Conjunction = ()
        for step in grower.grow_rule(members, outsiders, _MAX_STEP_ROWS):
            predicates = append_predicate(predicates, step.predicate)
        predicates = _drop_redundant_predicates(grower.columns, predicates, outsiders)
        covered = select_rows(grower.columns, predicates)
        is_uncovered[covered] = False
        yield predicates, covered


def _check_rule_count(rule_count: float, grower: RuleGrower, kind: str) -> None:
    row_count, column_count = grower.bins.shape
    if rule_count * row_count * column_count > MAX_RULE_CELLS:
        raise TooLargeError(
            Parameter("kind", kind),
            f" needs an estimated {rule_count:,.0f} or more rules for {row_count:,} distinct rows × {column_count:,} "
            f"attributes, but the limit at this size is {MAX_RULE_CELLS // (row_count * column_count):,} rules.",
            hint=("Use ", Parameter("kind", "pruned"), ", or fewer rows or attributes."),
        )


def _drop_redundant_predicates(columns: np.ndarray, predicates: Conjunction, outsiders: np.ndarray) -> Conjunction:
    """In order, drop each predicate without which the others still exclude all ``outsiders``."""
    if not predicates:
        return ()
    is_excluded = ~np.array([predicate.evaluate(columns[predicate.column]) for predicate in predicates])
    is_excluded = is_excluded.take(outsiders, axis=1)
    exclusion_counts, kept = is_excluded.sum(axis=0), []
    for predicate, mask in zip(predicates, is_excluded, strict=True):
        if (remaining_counts := exclusion_counts - mask).all():
            exclusion_counts = remaining_counts
        else:
            kept.append(predicate)
    return tuple(kept)


def _drop_redundant_rules(covering: list[tuple[Conjunction, np.ndarray]], is_member: np.ndarray) -> list[Conjunction]:
    """From the last, drop each conjunction whose rows the others cover."""
    cover_counts, kept = np.zeros(len(is_member), int), []
    for _, covered in covering:
        cover_counts[covered] += 1
    for predicates, covered in reversed(covering):
        if cover_counts[covered].min() > 1:
            cover_counts[covered] -= 1
        else:
            kept.append(predicates)
    return kept[::-1]
