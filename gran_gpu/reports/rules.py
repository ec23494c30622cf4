"""Rules as sentences, and a rule set as a table."""

from __future__ import annotations

import datetime
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gran_gpu.reports.layout import Grid, Report
from gran_gpu.utils.text import escape_control_characters, format_count, format_list

if TYPE_CHECKING:
    import pandas as pd

    from gran_gpu.prediction.rules.conditions import Condition, Rule
    from gran_gpu.prediction.rules.results import RuleSet

MAX_RULES = 50
_MAX_PREDICTIONS = 10
_WRAP_WIDTH = 56
_SYMBOLS = {"<=": "≤", "==": "=", "!=": "≠"}
_DESCRIPTIONS = {
    "pruned": "The first rule that matches decides.",
    "certain": "They cover each class's lower approximation. The rules that match vote.",
    "possible": "They cover each class's upper approximation. The rules that match vote.",
}


def format_value(value: object) -> str:
    """Format a threshold or a label with all its digits. Text that could be misread is quoted."""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:z}".removesuffix(".0")
    if isinstance(value, str) and (not value or value != value.strip() or " and " in value):
        return repr(value)
    return escape_control_characters(str(value))


def format_conditions(conditions: Sequence[Condition]) -> str:
    """Join ``conditions`` with "and". The two bounds on one attribute form one interval."""
    bounds = {(condition.attribute, condition.operator): condition.value for condition in conditions}
    condition_counts = Counter(condition.attribute for condition in conditions)

    def format_condition(condition: Condition) -> str:
        name = escape_control_characters(condition.attribute)
        lower, upper = (bounds.get((condition.attribute, operator)) for operator in (">", "<="))
        if lower is not None and upper is not None and condition_counts[condition.attribute] == 2:
            return f"{format_value(lower)} < {name} ≤ {format_value(upper)}"
        operator = _SYMBOLS.get(condition.operator, condition.operator)
        return f"{name} {operator}" if condition.value is None else f"{name} {operator} {format_value(condition.value)}"

    return " and ".join(dict.fromkeys(map(format_condition, conditions))) or "always"


def format_rule(rule: Rule) -> str:
    """Format a rule as one sentence."""
    premise = f"if {format_conditions(rule.conditions)} then" if rule.conditions else "otherwise"
    statistics = f"support {_format_weight(rule.support)}, confidence {_format_percent(rule.confidence)}"
    return f"{premise} {format_value(rule.label)} ({statistics})"


def _format_weight(weight: float) -> str:
    return f"{weight:,.0f}" if 100 <= weight < 1e15 else f"{weight:.3g}"


def _format_percent(fraction: float) -> str:
    """Only a rule with no error shows 100%."""
    if math.isnan(fraction):
        return "n/a"
    return "100%" if fraction == 1 else f"{min(fraction, 0.999):.1%}"


def build_rule_report(rule_set: RuleSet, max_count: int | None = MAX_RULES) -> Report:
    """Tabulate up to ``max_count`` rules and the default rule. Of unordered rules, those of most support are shown."""
    indices = list(range(len(rule_set)))
    if rule_set.kind != "pruned":
        indices.sort(key=lambda index: -rule_set.rules[index].support)
    indices = sorted(indices[:max_count])
    is_integral = all(rule.support % 1 == 0 for rule in rule_set._all_rules)
    rows = []
    for index in [*indices, len(rule_set)]:
        rule = rule_set._all_rules[index]
        premise = format_conditions(rule.conditions) if index < len(rule_set) else "otherwise"
        support = int(rule.support) if is_integral else rule.support
        rows.append((index + 1, premise, format_value(rule.label), support, _format_percent(rule.confidence)))
    subject = "" if rule_set.target is None else f" for {rule_set.target}"
    total_weight = rule_set._class_weights.sum()
    report: Report = [
        f"{format_count(len(rule_set), f'{rule_set.kind} rule')}{subject}. {_DESCRIPTIONS[rule_set.kind]}",
        Grid(("rule", "if", "then", "support", "confidence"), rows, wrap_width=_WRAP_WIDTH),
    ]
    if omitted_count := len(rule_set) - len(indices):
        selection = "at the end of the list" if rule_set.kind == "pruned" else "of least support"
        report.append(f"Not shown: {format_count(omitted_count, 'rule')} {selection}.")
    if rule_set.kind == "pruned":
        accuracy = _format_percent(min(1, sum(rule.support for rule in rule_set._all_rules) / total_weight))
        report.append(f"Accuracy on the training rows: {accuracy}. It is usually lower on new rows.")
    report.append("Support counts the training rows for which a rule is right. Confidence is their share of its rows.")
    return report


def build_prediction_report(decisions: pd.DataFrame, expected: pd.Series | None, names: Sequence[str]) -> Report:
    """Summarize the result of `RuleSet.explain`, and show the columns ``names`` of its first rows.

    ``expected`` holds the true classes, if they are known.
    """
    predictions = decisions["prediction"]
    class_counts = predictions.value_counts()
    first_rows = decisions.head(_MAX_PREDICTIONS)[list(names)]
    first_rows["prediction"] = first_rows["prediction"].map(format_value)
    if "confidence" in names:
        first_rows["confidence"] = first_rows["confidence"].map(_format_percent)
    counts = format_list([f"{count:,} {format_value(label)}" for label, count in class_counts.items()])
    report: Report = [f"Predicted {format_count(len(decisions), 'row')}: {counts}."]
    if expected is not None and (known_count := int(expected.notna().sum())):
        accuracy = _format_percent((predictions.astype(object) == expected).sum() / known_count)
        report.append(f"Accuracy on the {format_count(known_count, 'row')} with a known class: {accuracy}.")
    rows = [(index + 1, *cells) for index, cells in enumerate(first_rows.itertuples(index=False))]
    report.append(Grid(("row", *names), rows, wrap_width=_WRAP_WIDTH))
    if omitted_count := len(decisions) - len(rows):
        report.append(f"Not shown: {format_count(omitted_count, 'more row')}.")
    return report
