"""References that apply rules row by row, through their public attributes alone."""

import math
import operator
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

COMPARISONS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


def is_satisfied(condition, row):
    value = row[condition.attribute]
    if pd.isna(value):
        return condition.operator == "is missing"
    if condition.value is None:
        return condition.operator == "is not missing"
    return COMPARISONS[condition.operator](value, condition.value)


def find_covered_rows(conditions, rows):
    return {index for index, row in enumerate(rows) if all(is_satisfied(condition, row) for condition in conditions)}


def find_approximation(rows, labels, label, kind):
    keys = [tuple(None if pd.isna(value) else value for value in row.values()) for row in rows]
    granule_labels = defaultdict(set)
    for key, row_label in zip(keys, labels, strict=True):
        granule_labels[key].add(row_label)
    is_included = (lambda found: found == {label}) if kind == "certain" else (lambda found: label in found)
    return {index for index, key in enumerate(keys) if is_included(granule_labels[key])}


def predict_row(rule_set, row):
    matches = [rule for rule in rule_set if find_covered_rows(rule.conditions, [row])]
    if rule_set.kind == "pruned":
        return [*matches, rule_set.default][0].label
    votes = Counter()
    for rule in matches or rule_set:
        votes[rule.label] += rule.support * sum(is_satisfied(condition, row) for condition in rule.conditions)
    return max(rule_set.classes, key=votes.__getitem__) if votes.total() else rule_set.default.label


def compute_split_entropy(is_covered, is_member, weights):
    entropy = 0
    for side in (is_covered, ~is_covered):
        parts = weights[side & is_member].sum(), weights[side & ~is_member].sum()
        entropy -= sum(part * math.log(part / sum(parts)) for part in parts if part)
    return entropy


def create_mixed_frame(seed, row_count=60):
    """Return a frame with missing values and duplicate rows, and three noisy classes."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.integers(5, size=row_count) / 10,
            "color": rng.choice(["red", "green", "blue"], row_count),
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(3, size=row_count), "D"),
            "is_new": rng.random(row_count) < 0.5,
        }
    )
    labels = np.where(frame["size"] > 0.25, "large", np.where(frame["color"] == "red", "hot", "cold"))
    labels = np.where(rng.random(row_count) < 0.15, rng.permutation(labels), labels)
    for name in ("size", "color", "day"):
        frame[name] = frame[name].mask(rng.random(row_count) < 0.12)
    return frame, labels
