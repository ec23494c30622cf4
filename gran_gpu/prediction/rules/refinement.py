"""A last pass over a decision list on all rows, which adjusts its thresholds and removes what does not pay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from gran_gpu.prediction.rules.matching import find_first_matches
from gran_gpu.prediction.rules.predicates import THRESHOLD_OPERATORS, EncodedRule, Predicate, select_rows
from gran_gpu.prediction.rules.samples import TrainingRows

MIN_RULE_COST = 1.0
"""No rule is kept for the sake of one row, however low the penalty."""
_RELATIVE_TOLERANCE = 1e-10


def refine_rules(
    rows: TrainingRows,
    rules: Sequence[EncodedRule],
    default_class: int,
    penalty: float,
    get_thresholds: Callable[[int], np.ndarray],
) -> list[EncodedRule]:
    """Optimize each rule, from the last, while the others are fixed. ``get_thresholds`` gives a column's bin edges."""
    first_matches = find_first_matches(rows.columns, rules)
    is_correct = rows.class_ids == default_class  # under the rules after the present one
    refined = []
    for index, (conjunction, class_id) in reversed(list(enumerate(rules))):
        # The rule matters only to the rows whose result it would change, if it covered them.
        changed_rows = np.flatnonzero((rows.class_ids == class_id) != is_correct)
        reached_rows = changed_rows[first_matches.take(changed_rows) >= index]
        gains = rows.weights.take(reached_rows) * (1 - 2 * is_correct.take(reached_rows).view(np.int8))
        predicates = list(conjunction)
        columns = {predicate.column: rows.columns[predicate.column].take(reached_rows) for predicate in predicates}
        masks = [predicate.evaluate(columns[predicate.column]) for predicate in predicates]
        for position in reversed(range(len(predicates))):
            predicate, other_masks = predicates[position], masks[:position] + masks[position + 1 :]
            affected = np.flatnonzero(reduce(np.logical_and, other_masks, np.ones(len(reached_rows), bool)))
            if other_masks and -gains[affected[~masks[position][affected]]].sum() < penalty:
                del predicates[position], masks[position]
            elif predicate.operator in THRESHOLD_OPERATORS:
                values = columns[predicate.column]
                thresholds = get_thresholds(predicate.column)
                predicates[position] = _adjust_threshold(predicate, values[affected], gains[affected], thresholds)
                masks[position] = predicates[position].evaluate(values)
        if gains[reduce(np.logical_and, masks)].sum() > max(MIN_RULE_COST, penalty * len(predicates)):
            is_correct[select_rows(rows.columns, predicates, changed_rows)] ^= True
            refined.append(EncodedRule(tuple(predicates), class_id))
    return refined[::-1]


def _adjust_threshold(predicate: Predicate, values: np.ndarray, gains: np.ndarray, edges: np.ndarray) -> Predicate:
    """Move the threshold within the adjacent bins, if that raises the sum of the ``gains`` of the covered rows."""
    index = int(edges.searchsorted(predicate.value))
    lower = edges[index - 1] if index else -np.inf
    is_near = (values > lower) & (values <= edges[min(index + 1, len(edges) - 1)])
    is_near &= values < edges[-1]  # a threshold needs a value on each side
    if not is_near.any():
        return predicate
    candidates = np.append(values[is_near], [lower if index else predicate.value, predicate.value])
    thresholds, value_ids = np.unique(candidates, return_inverse=True)
    totals = np.bincount(value_ids[:-2], gains[is_near], len(thresholds)).cumsum()
    totals *= 1 if predicate.operator == "<=" else -1
    best = np.flatnonzero(totals >= totals.max() - _RELATIVE_TOLERANCE * np.abs(totals).max())
    return predicate._replace(value=float(thresholds[best[np.abs(best - value_ids[-1]).argmin()]]))
