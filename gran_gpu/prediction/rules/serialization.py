"""The JSON form of a rule set. Loading validates every field that it uses, and executes nothing."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.data.files.output", "gran_gpu.data.files.source", "pandas"]

import datetime
import json
import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, cast, get_args

import numpy as np
import pandas as pd

from gran_gpu.data.attribute_types import AttributeType, CategoryType, NumberType, TimeType, TimeUnit
from gran_gpu.data.files.output import validate_output_path, write_atomically
from gran_gpu.data.files.source import PathLike, open_input
from gran_gpu.data.schema import Schema
from gran_gpu.errors import InputError
from gran_gpu.prediction.rules.conditions import Condition, Rule
from gran_gpu.prediction.rules.json_values import format_value, parse_value
from gran_gpu.prediction.rules.predicates import MISSING_OPERATORS, THRESHOLD_OPERATORS, Operator, RuleKind
from gran_gpu.prediction.rules.values import encode_value
from gran_gpu.utils.text import format_list, shorten_text

if TYPE_CHECKING:
    from gran_gpu.prediction.rules.results import RuleSet

type RuleSetFields = tuple[RuleKind, tuple[Rule, ...], Rule, np.ndarray, str | None, np.ndarray, Schema]

FORMAT_NAME, FORMAT_VERSION = "gran-rules", 1
_MAX_WEIGHT = 1e300
_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer", bool: "true or false"}


def build_record(rule_set: RuleSet) -> dict[str, object]:
    """Convert ``rule_set`` to JSON's types."""
    schema = rule_set._schema
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "kind": rule_set.kind,
        "target": rule_set.target,
        "classes": [format_value(label) for label in rule_set.classes],
        "class_weights": rule_set._class_weights.tolist(),
        "columns": schema.column_names,
        "has_names": schema.has_names,
        "attributes": [
            {"name": name, **_format_type(attribute_type)}
            for name, attribute_type in zip(schema.names, schema.types, strict=True)
        ],
        "rules": [_format_rule(rule) for rule in rule_set.rules],
        "default": _format_rule(rule_set.default),
    }


def _format_type(attribute_type: AttributeType) -> dict[str, object]:
    match attribute_type:
        case CategoryType(labels, is_ordered):
            return {"type": "ordinal" if is_ordered else "nominal", "labels": [format_value(label) for label in labels]}
        case TimeType(unit, origin, timezone):
            return {"type": unit, "origin": format_value(origin), "has_timezone": timezone is not None}
    return {"type": "number", "offset": cast("NumberType", attribute_type).offset}


def _format_rule(rule: Rule) -> dict[str, object]:
    conditions = [
        {"attribute": condition.attribute, "operator": condition.operator}
        | ({} if condition.operator in MISSING_OPERATORS else {"value": format_value(condition.value)})
        for condition in rule.conditions
    ]
    return {
        "conditions": conditions,
        "label": format_value(rule.label),
        "support": rule.support,
        "confidence": None if math.isnan(rule.confidence) else rule.confidence,
        "class_weights": rule._class_weights,
    }


def format_json(rule_set: RuleSet) -> str:
    """Return the JSON text, with one line per attribute and per rule."""

    def format_field(key: str, value: object) -> str:
        if key in ("attributes", "rules") and isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    lines = (f'  "{key}": {format_field(key, value)}' for key, value in build_record(rule_set).items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_json(path: PathLike, text: str) -> None:
    """Write ``text`` to a ``.json`` file atomically."""
    validate_output_path(path, None, (".json",))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")


def read_json(path: PathLike) -> RuleSetFields:
    """Parse a file. Errors start with its path."""
    with open_input(path) as (_, stream, _):
        return parse_json(stream.read())


@dataclass(frozen=True)
class _Node:
    """A parsed JSON value, and its location for error messages."""

    value: object
    path: str

    def reject(self, reason: str) -> NoReturn:
        raise InputError(f"The rules are damaged: {self.path} {reason}.") from None

    def reject_value(self, requirement: str) -> NoReturn:
        self.reject(f"is {shorten_text(json.dumps(self.value), 60)}, but must be {requirement}")

    @contextmanager
    def expect(self, requirement: str) -> Iterator[None]:
        """Report a failed conversion inside the ``with`` block as this node's damage."""
        try:
            yield
        except (ValueError, TypeError, ArithmeticError):
            self.reject_value(requirement)

    def __getitem__(self, key: str) -> _Node:
        fields = self.get_typed(dict)
        node = _Node(fields.get(key), f"{self.path}.{key}".lstrip("."))
        return node if key in fields else node.reject("is absent")

    def __iter__(self) -> Iterator[_Node]:
        return (_Node(item, f"{self.path}[{index}]") for index, item in enumerate(self.get_typed(list)))

    def get_typed[Value](self, expected: type[Value]) -> Value:
        if type(self.value) is not expected:
            self.reject_value(_TYPE_NAMES[expected])
        return self.value

    def get_choice[Choice: str](self, choices: Collection[Choice]) -> Choice:
        if self.get_typed(str) not in choices:
            self.reject_value(f"one of {format_list([json.dumps(choice) for choice in choices])}")
        return cast("Choice", self.value)

    def get_value(self) -> Hashable:
        with self.expect("a label, a number, a date or a duration"):
            return parse_value(self.value)

    def get_distinct[Item: Hashable](self, items: list[Item]) -> tuple[Item, ...]:
        return tuple(items) if len(set(items)) == len(items) else self.reject("has a repeated entry")

    def get_weights(self, class_count: int) -> np.ndarray:
        for node in self:
            if type(node.value) not in (int, float) or not 0 <= cast("float", node.value) <= _MAX_WEIGHT:
                node.reject_value("a finite number of at least 0")
        if len(self.get_typed(list)) != class_count:
            self.reject_value(f"{class_count} weights, one per class")
        return np.array(self.value, np.float64)


def parse_json(text: str | bytes) -> RuleSetFields:
    """Validate JSON text, and return the fields of its `RuleSet`."""
    try:
        root = _Node(json.loads(text), "")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The rules are not valid JSON ({error}).") from None
    if not isinstance(root.value, dict) or root.value.get("format") != FORMAT_NAME:
        raise InputError(f'This JSON holds no rules: it lacks "format": "{FORMAT_NAME}".')
    if (version := root["version"].get_typed(int)) != FORMAT_VERSION:
        raise InputError(
            f"The rules have format version {version}, but this release reads only version {FORMAT_VERSION}.",
            hint="Upgrade gran-gpu, or induce the rules again.",
        )
    kind = root["kind"].get_choice(get_args(RuleKind.__value__))
    target = None if root["target"].value is None else root["target"].get_typed(str)
    labels = root["classes"].get_distinct([node.get_value() for node in root["classes"]])
    total_weights = root["class_weights"].get_weights(len(labels))
    if not labels or not total_weights.all():
        root["class_weights"].reject_value("one or more positive weights")
    schema = _parse_schema(root)
    types = dict(zip(schema.names, schema.types, strict=True))
    class_ids = {label: index for index, label in enumerate(labels)}

    def parse_rule(node: _Node) -> Rule:
        conditions = [_parse_condition(condition, types) for condition in node["conditions"]]
        if (class_id := class_ids.get(node["label"].get_value())) is None:
            node["label"].reject_value("one of the classes")
        class_weights = node["class_weights"].get_weights(len(labels))
        return Rule._from_weights(conditions, labels, class_id, class_weights, total_weights)

    rules, default = tuple(map(parse_rule, root["rules"])), parse_rule(root["default"])
    if default.conditions:
        root["default"]["conditions"].reject_value("empty")
    return kind, rules, default, _build_label_array(labels), target, total_weights, schema


def _parse_schema(root: _Node) -> Schema:
    columns = root["columns"].get_distinct([node.get_typed(str) for node in root["columns"]])
    indices = {name: index for index, name in enumerate(columns)}
    names = root["attributes"].get_distinct([node["name"].get_choice(indices) for node in root["attributes"]])
    types = tuple(map(_parse_type, root["attributes"]))
    kinds = tuple(attribute_type.kind for attribute_type in types)
    source_indices = tuple((indices[name],) for name in names)
    return Schema(names, kinds, types, source_indices, columns, root["has_names"].get_typed(bool))


def _parse_type(node: _Node) -> AttributeType:
    match name := node["type"].get_choice(("number", "nominal", "ordinal", *get_args(TimeUnit.__value__))):
        case "number":
            offset = node["offset"].get_typed(int)
            with node["offset"].expect("within the range of float64"):
                float(offset)
            return NumberType(offset)
        case "nominal" | "ordinal":
            labels = node["labels"].get_distinct([label.get_value() for label in node["labels"]])
            return CategoryType(labels, is_ordered=name == "ordinal")
    origin = node["origin"].get_value()
    if name in ("duration", "time") and not isinstance(origin, pd.Timedelta):
        node["origin"].reject_value("a duration")
    if name in ("datetime", "date") and not (isinstance(origin, pd.Timestamp) and origin.tzinfo is not None):
        node["origin"].reject_value("a datetime with a UTC offset")
    return TimeType(cast("TimeUnit", name), origin, datetime.UTC if node["has_timezone"].get_typed(bool) else None)


def _parse_condition(node: _Node, types: dict[str, AttributeType]) -> Condition:
    name = node["attribute"].get_choice(types)
    comparisons: tuple[Operator, ...] = THRESHOLD_OPERATORS if types[name].kind == "numeric" else ("==", "!=")
    if (operator := node["operator"].get_choice((*comparisons, *MISSING_OPERATORS))) in MISSING_OPERATORS:
        return Condition(name, operator)
    value = node["value"].get_value()
    with node["value"].expect(f"a value of the attribute {name!r}"):
        encode_value(types[name], value)
    return Condition(name, operator, value)


def _build_label_array(labels: Sequence[Hashable]) -> np.ndarray:
    """Return an array of a native dtype if all labels are numbers of one type, and otherwise of objects."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}) and np.array(labels).tolist() == list(labels):
        return np.array(labels)
    return np.fromiter(labels, object)
