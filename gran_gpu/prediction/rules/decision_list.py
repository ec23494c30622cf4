"""Pruned rules: a pool of candidates from sequential covering, of which a short ordered list is selected."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gran_gpu.prediction.rules.growth import RuleGrower
from gran_gpu.prediction.rules.matching import find_first_matches
from gran_gpu.prediction.rules.predicates import Conjunction, EncodedRule, Predicate, append_predicate, select_rows
from gran_gpu.prediction.rules.refinement import MIN_RULE_COST, refine_rules
from gran_gpu.prediction.rules.samples import TrainingRows
from gran_gpu.prediction.rules.selection import ListSelector
from gran_gpu.progress import track_progress

SAMPLE_SIZE = 20_000
"""The number of distinct rows on which candidates are grown and selected."""
_MAX_BINS = 64
_BASE_PENALTY, _BASE_ERROR_WEIGHT = 1.4, 100
_INITIAL_ERROR_RATE = 0.15
# A growth step is significant if its gain, in nats, is at least this multiple of the penalty.
_MIN_RELATIVE_GAIN = 2.0
_MAX_INSIGNIFICANT_RULES = 3
# Covering reads every cell at least once per rule. This bounds its time, unless a class would have too few rules.
_MAX_COVERING_CELLS, _MIN_RULES_PER_CLASS = 400_000_000, 10
_DEFAULT_CLASS_TRIALS = 2
# Candidates are ranked by an m-estimate, which adds this many rows with the classes' priors to those that they cover.
_PRIOR_WEIGHT = 6
_EXCEPTION_COST_FACTOR = 2


def build_decision_list(rows: TrainingRows, penalty: float | None) -> list[EncodedRule]:
    """Search for the ordered rules that minimize the weight of errors plus ``penalty`` times the conditions."""
    class_weights, sample = rows.sum_class_weights(), rows.draw_sample(SAMPLE_SIZE)
    # A sampled row stands for many, but must not pay for a condition alone.
    min_penalties = _BASE_PENALTY * class_weights / np.bincount(sample.class_ids) * (sample is not rows)
    first_penalty = penalty or _compute_default_penalty(class_weights, _INITIAL_ERROR_RATE * class_weights.sum())
    pool = _CandidatePool(sample, np.maximum(first_penalty, min_penalties))
    pool.cover_classes()
    rules, default_class = pool.select_rules(np.argsort(-class_weights, stable=True)[:_DEFAULT_CLASS_TRIALS].tolist())
    class_ids = np.array([*(rule.class_id for rule in rules), default_class])
    is_correct = class_ids[find_first_matches(sample.columns, rules)] == sample.class_ids
    if penalty is None:
        penalty = _compute_default_penalty(class_weights, sample.weights[~is_correct].sum())
        previous_penalties, pool.penalties = pool.penalties, np.maximum(penalty, min_penalties)
        if np.any(pool.penalties < previous_penalties / 2):  # the first covering stopped too early
            pool.cover_classes()
    for rule in rules:
        pool.regrow_rule(rule)
    rules, _ = pool.select_rules([default_class], sample.weights * is_correct)
    return refine_rules(rows, rules, default_class, penalty, pool.grower.get_thresholds)


def _compute_default_penalty(class_weights: np.ndarray, error_weight: float) -> float:
    """Scale with the errors that a condition prevents by chance: more with more noise, and fewer with more classes."""
    total_weight = float(class_weights.sum())
    entropy_bits = max(1, np.dot(class_weights / total_weight, math.log2(total_weight) - np.log2(class_weights)))
    return float(_BASE_PENALTY * math.sqrt(max(1, error_weight / entropy_bits / _BASE_ERROR_WEIGHT)) / entropy_bits)


class _CandidatePool:
    """Distinct conjunctions, each with the rows that it covers and their weight by class.

    ``penalties`` holds the cost of one condition in a rule for each class.
    """

    def __init__(self, rows: TrainingRows, penalties: np.ndarray) -> None:
        class_weights = rows.sum_class_weights()
        self.rows, self.penalties, self.priors = rows, penalties, class_weights / class_weights.sum()
        # Half of the bins follow the rows and half the classes equally, so that a rare class has its own thresholds.
        quantile_weights = rows.weights / class_weights.sum() * rows.class_count
        quantile_weights += rows.weights / class_weights[rows.class_ids]
        weights = None if np.all(rows.weights == 1) else rows.weights
        self.grower = RuleGrower(rows.columns, rows.is_numeric, weights, _MAX_BINS, quantile_weights)
        self.candidates: dict[frozenset[Predicate], tuple[Conjunction, np.ndarray, np.ndarray]] = {}

    def cover_classes(self) -> None:
        """Add the candidates of one sequential covering of each class."""
        with track_progress("Inducing rules", self.rows.class_count) as advance:
            for class_id in range(self.rows.class_count):
                self._cover_class(class_id)
                advance(1)

    def _cover_class(self, class_id: int) -> None:
        """Grow rules for the uncovered members of a class, until the rules are no longer significant."""
        is_uncovered, all_rows = self.rows.class_ids == class_id, np.arange(len(self.rows))
        outsiders, insignificant_count = np.flatnonzero(~is_uncovered), 0
        max_rule_count = _MAX_COVERING_CELLS // (self.rows.columns.size * self.rows.class_count)
        for _ in range(max(_MIN_RULES_PER_CLASS, max_rule_count)):
            members = np.flatnonzero(is_uncovered)
            if self.grower.sum_weights(members) <= self.penalties[class_id]:
                return
            covered_members, is_significant = self._extend_rule(EncodedRule((), class_id), all_rows, members, outsiders)
            is_uncovered[covered_members] = False
            insignificant_count = 0 if is_significant else insignificant_count + 1
            if insignificant_count == _MAX_INSIGNIFICANT_RULES:
                return

    def regrow_rule(self, rule: EncodedRule) -> None:
        """Add each generalization of ``rule`` by one predicate, and the rules that grow from it."""
        for index in range(len(rule.predicates)):
            if predicates := rule.predicates[:index] + rule.predicates[index + 1 :]:
                covered = select_rows(self.rows.columns, predicates)
                self._add_candidate(predicates, covered)
                is_member = self.rows.class_ids[covered] == rule.class_id
                self._extend_rule(
                    rule._replace(predicates=predicates), covered, covered[is_member], covered[~is_member]
                )

    def select_rules(
        self, default_classes: Sequence[int], correct_weights: np.ndarray | None = None
    ) -> tuple[list[EncodedRule], int]:
        """Return the best list that the search finds, and which of ``default_classes`` ends it.

        A large rule outranks a small exception to it. ``correct_weights`` holds the weights of the rows that an earlier
        list predicts correctly. A candidate that would improve that list from its top is offered there too, at a higher
        cost.
        """
        if not self.candidates:
            return [], default_classes[0]
        conjunctions, covered_rows, class_weights = zip(*self.candidates.values(), strict=True)
        weights = np.array(class_weights)
        supports, class_ids = weights.max(axis=1), weights.argmax(axis=1)
        costs = np.maximum(MIN_RULE_COST, self.penalties[class_ids] * list(map(len, conjunctions)))
        confidences = (supports + _PRIOR_WEIGHT * self.priors[class_ids]) / (weights.sum(axis=1) + _PRIOR_WEIGHT)
        order = np.lexsort((costs, -confidences))
        order = order[(supports > costs)[order]]
        exceptions = order[:0]
        if correct_weights is not None:
            gains = supports[order] - [correct_weights[covered_rows[index]].sum() for index in order]
            exceptions = order[gains > _EXCEPTION_COST_FACTOR * costs[order]]
        order, costs = (
            np.concat([exceptions, order]),
            np.concat([_EXCEPTION_COST_FACTOR * costs[exceptions], costs[order]]),
        )
        selector = ListSelector(self.rows, [covered_rows[index] for index in order], class_ids[order], costs)
        selections = {class_id: selector.select_rules(class_id) for class_id in default_classes}
        default_class = min(selections, key=lambda class_id: selections[class_id][1])
        indices = order[selections[default_class][0]]
        return [EncodedRule(conjunctions[index], int(class_ids[index])) for index in indices], default_class

    def _extend_rule(
        self, rule: EncodedRule, covered: np.ndarray, members: np.ndarray, outsiders: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Add each step of a rule's growth. Return the members that it still covers, and whether it is significant.

        The first two predicates need no significance, because two attributes may matter only together.
        """
        predicates, penalty = rule.predicates, self.penalties[rule.class_id]
        margin, min_gain = 0.0, _MIN_RELATIVE_GAIN * penalty
        for step in self.grower.grow_rule(members, outsiders):
            if len(predicates) >= 2 and step.gain < min_gain:
                break
            predicates, members = append_predicate(predicates, step.predicate), step.members
            covered = select_rows(self.rows.columns, [step.predicate], covered)
            self._add_candidate(predicates, covered)
            margin += step.gain - min_gain
            if self.grower.sum_weights(step.outsiders) <= penalty:
                break  # no further condition can prevent enough errors
        return members, margin > 0 and self.grower.sum_weights(members) > penalty * len(predicates)

    def _add_candidate(self, predicates: Conjunction, covered: np.ndarray) -> None:
        if (key := frozenset(predicates)) not in self.candidates:
            self.candidates[key] = predicates, covered, self.rows.sum_class_weights(covered)
