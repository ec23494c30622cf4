"""`induce_rules`: from a table to encoded rows, and from encoded rules to a `RuleSet` in the user's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, get_args

import numpy as np

from gran_gpu.data.attribute_types import DistributionType
from gran_gpu.data.naming import Columns
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.schema import Schema
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.data.target import Target, encode_target
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import check_memory, use_input_device
from gran_gpu.errors import InputError, TooLargeError
from gran_gpu.messages import Parameter
from gran_gpu.prediction.rules.conditions import Condition, Rule
from gran_gpu.prediction.rules.covering import cover_approximations
from gran_gpu.prediction.rules.decision_list import build_decision_list
from gran_gpu.prediction.rules.matching import find_first_matches
from gran_gpu.prediction.rules.predicates import (
    MISSING_OPERATORS,
    THRESHOLD_OPERATORS,
    EncodedRule,
    Predicate,
    RuleKind,
    select_rows,
)
from gran_gpu.prediction.rules.results import RuleSet, estimate_probabilities
from gran_gpu.prediction.rules.samples import TrainingRows
from gran_gpu.prediction.rules.values import choose_threshold
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_list
from gran_gpu.utils.types import TaskName
from gran_gpu.utils.validation import validate_choice, validate_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_CLASSES = 1000
_BYTES_PER_CELL = 32


@use_input_device
def induce_rules(
    data: TableLike,
    y: TargetLike | None = None,
    *,
    kind: RuleKind = "pruned",
    penalty: float | None = None,
    attributes: Columns | None = None,
    weights: ArrayLike | None = None,
) -> RuleSet:
    """Induce if-then rules that predict a class.

    Parameters
    ----------
    data : Table, frame or 2-D array
        The objects, with numbers, dates, categories and missing values. The order of the rows has no effect.
    y : 1-D array, optional
        The classes, by default the target of ``data``. Objects with a missing class are excluded.
    kind : {"pruned", "certain", "possible"}, default "pruned"
        ``"pruned"`` is a short ordered list for prediction. ``"certain"`` rules cover exactly the lower approximation
        of each class, and ``"possible"`` rules its upper approximation.
    penalty : float, optional
        The weight of training errors that one condition of a pruned rule must prevent. A larger value gives fewer
        rules. The default grows with the number of errors, and falls with the number of classes.
    attributes : column or list of columns, optional
        The attributes that rules may use. The default is all but identifiers, sets and distributions.
    weights : 1-D array, optional
        An integer weight acts as that many copies of an object. The default is the weights of ``data``.

    Returns
    -------
    RuleSet

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"sky": ["sun", "sun", "sun", "rain", "rain"], "wind": [5, 10, 40, 5, 30]})
    >>> for rule in induce_rules(days, ["sail", "sail", "stay", "stay", "stay"], kind="certain"):
    ...     print(rule)
    if sky = sun and wind ≤ 20 then sail (support 2, confidence 100%)
    if sky = rain then stay (support 2, confidence 100%)
    if wind > 20 then stay (support 2, confidence 100%)
    """
    return fit_rules(as_table(data, y, weights=weights), kind, penalty, attributes)


def fit_rules(
    table: Table, kind: RuleKind, penalty: float | None, attributes: Columns | None = None, task: TaskName = "auto"
) -> RuleSet:
    """Induce rules from ``table``. With ``task="classification"``, many distinct integers are classes too."""
    validate_choice("kind", kind, get_args(RuleKind.__value__))
    if penalty is not None:
        validate_number("penalty", penalty, exclude_minimum=True)
        if kind != "pruned":
            raise InputError(Parameter("penalty"), " has no effect with ", Parameter("kind", kind), ".")
    target, indices = _encode_classes(table, task), _select_attributes(table, attributes)
    rows = _build_rows(table, indices, target)
    if kind == "pruned":
        rules = build_decision_list(rows, None if penalty is None else float(penalty))
    else:
        rules = cover_approximations(rows, kind)
    return _build_rule_set(kind, rules, rows, table.schema.select_attributes(indices), target)


def _encode_classes(table: Table, task: TaskName) -> Target:
    name = table.target_names[0] if table.target_names else None
    target = encode_target(
        None if table.y is None else to_host(table.y),
        np.empty(0),
        weights=table.weights,
        task=task,
        categorical=table._is_target_categorical,
        name=name,
    )
    if target.task == "regression":
        raise InputError(
            Parameter("y"),
            f" is continuous, with {len(target.classes):,} distinct numbers, but rules predict classes.",
            hint="Cut it into intervals, or predict the numbers with FuzzyRoughRegressor in Python. "
            "If they are class codes, declare the column nominal (categorical).",
        )
    if len(target.classes) > MAX_CLASSES:
        raise TooLargeError(
            Parameter("y"), f" has {len(target.classes):,} classes, but the limit for rules is {MAX_CLASSES:,}."
        )
    return target


def _select_attributes(table: Table, attributes: Columns | None) -> list[int]:
    indices, types = table._get_attribute_indices(attributes, warn=True), table.schema.types
    supported = [index for index in indices if not isinstance(types[index], DistributionType)]
    if names := [repr(table.names[index]) for index in sorted(set(indices).difference(supported))]:
        reason = f"Rules have no conditions on sets or distributions: {format_list(names)}."
        if attributes is not None or not supported:
            raise InputError(reason, hint="Convert each to one column per outcome.")
        warn_about_data(reason, " They are excluded.")
    if not supported:
        raise InputError(Parameter("attributes"), " is empty, but rules need at least one attribute.")
    return supported


def _build_rows(table: Table, indices: list[int], target: Target) -> TrainingRows:
    """Copy the labeled rows to the host. The search is a long sequence of small steps, which a GPU would slow."""
    row_count = len(target.codes)
    subject = f"Inducing rules from {row_count:,} objects × {len(indices):,} attributes"
    check_memory(_BYTES_PER_CELL * row_count * len(indices), subject, "Use fewer attributes or rows.")
    columns = to_host(table._view_columns(np.array(indices))).astype(np.float64, copy=False)
    weights = np.ones(len(table)) if table.weights is None else to_host(table.weights)
    if target.row_indices is not None:
        columns, weights = columns.take(target.row_indices, axis=1), weights[target.row_indices]
    is_numeric = np.array([table.kinds[index] == "numeric" for index in indices])
    rows = TrainingRows(columns, is_numeric, target.codes, weights, len(target.classes)).merge_duplicates()
    # Weights whose mean is below 1 are relative, but the penalty and the smoothing need counts.
    return replace(rows, weights=rows.weights / min(1, rows.weights.sum() / row_count))


def _build_rule_set(
    kind: RuleKind, rules: Sequence[EncodedRule], rows: TrainingRows, schema: Schema, target: Target
) -> RuleSet:
    total_weights = rows.sum_class_weights()
    if kind == "pruned":
        keys = find_first_matches(rows.columns, rules) * rows.class_count + rows.class_ids
        weights = np.bincount(keys, rows.weights, (len(rules) + 1) * rows.class_count).reshape(-1, rows.class_count)
        class_ids = estimate_probabilities(weights, total_weights).argmax(axis=1).tolist()
    else:
        covered_weights = (rows.sum_class_weights(select_rows(rows.columns, rule.predicates)) for rule in rules)
        weights = np.array([*covered_weights, total_weights])
        class_ids = [*(rule.class_id for rule in rules), int(total_weights.argmax())]

    @cache
    def sort_column(column: int) -> np.ndarray:
        return np.sort(rows.columns[column])

    @cache
    def decode_predicate(predicate: Predicate) -> Condition:
        column, operator, value = predicate
        name, attribute_type = schema.names[column], schema.types[column]
        if operator in MISSING_OPERATORS:
            return Condition(name, operator)
        if operator not in THRESHOLD_OPERATORS:
            return Condition(name, operator, attribute_type.decode(value))
        next_value = float(sort_column(column)[sort_column(column).searchsorted(value, side="right")])
        return Condition(name, operator, choose_threshold(attribute_type, value, next_value))

    labels = list(target.classes) if target.classes.dtype.kind in "mM" else target.classes.tolist()
    conjunctions = [*(rule.predicates for rule in rules), ()]
    *decoded, default = (
        Rule._from_weights(list(map(decode_predicate, predicates)), labels, class_id, class_weights, total_weights)
        for predicates, class_id, class_weights in zip(conjunctions, class_ids, weights, strict=True)
    )
    if kind != "pruned":
        decoded.sort(key=lambda rule: (rule._class_id, -rule.support))
    used_columns = sorted({predicate.column for predicates in conjunctions for predicate in predicates})
    return RuleSet(
        kind,
        tuple(decoded),
        default,
        target.classes,
        target.name,
        total_weights,
        schema.select_attributes(used_columns),
    )
