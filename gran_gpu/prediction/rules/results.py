"""A set of rules: its predictions, its explanations and its printed forms."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.prediction.rules.serialization", "pandas"]

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from array_api_compat import is_array_api_obj

from gran_gpu.data.inputs import validate_data
from gran_gpu.data.schema import Schema
from gran_gpu.data.table import Table, TableLike
from gran_gpu.engine.devices import split_rows, use_input_device
from gran_gpu.prediction.rules.conditions import Rule
from gran_gpu.prediction.rules.matching import Votes, count_votes, find_first_matches
from gran_gpu.prediction.rules.predicates import MISSING_OPERATORS, EncodedRule, Predicate, RuleKind
from gran_gpu.prediction.rules.serialization import format_json, parse_json, read_json, write_json
from gran_gpu.prediction.rules.values import encode_value
from gran_gpu.reports.layout import render_html, render_text
from gran_gpu.reports.rules import build_rule_report, format_conditions
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from gran_gpu.data.files.source import PathLike

_MAX_HOST_CELLS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """The result of `induce_rules`. ``len`` and iteration cover ``rules``, without the default rule.

    Printed rules are numbered from 1, and the default rule has the last number.

    Attributes
    ----------
    kind : {"pruned", "certain", "possible"}
        Pruned rules are an ordered list, in which the first match decides. The others vote.
    rules : tuple of Rule
        The rules.
    default : Rule
        The rule with no conditions, which decides the remaining rows.
    classes : ndarray
        The sorted class labels.
    target : str or None
        The target's name.
    names : tuple of str
        The attributes that the rules use.

    Examples
    --------
    >>> from gran_gpu.prediction.rules.induction import induce_rules
    >>> rules = induce_rules([[1], [2], [3], [6], [7]], ["a", "a", "a", "b", "b"])
    >>> list(rules)
    [if x0 > 4 then b (support 2, confidence 100%)]
    """

    kind: RuleKind
    rules: tuple[Rule, ...]
    default: Rule
    classes: np.ndarray
    target: str | None
    _class_weights: np.ndarray
    _schema: Schema

    @property
    def names(self) -> tuple[str, ...]:
        """The attributes that the rules use."""
        return self._schema.names

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    @use_input_device
    def predict(self, data: TableLike) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        data : Table, frame or 2-D array
            New rows. Named columns are matched by name, and only those in ``names`` are required.

        Returns
        -------
        array
            One label per row. Numeric labels are on the device of ``data``, and others in a NumPy array.

        Examples
        --------
        >>> from gran_gpu.prediction.rules.induction import induce_rules
        >>> induce_rules([[1], [2], [3], [6], [7]], [0, 0, 0, 1, 1]).predict([[0], [9]]).tolist()
        [0, 1]
        """
        rule_indices, _ = self._find_deciding_rules(data)
        if self.classes.dtype.kind not in "biuf":
            return self._rule_labels[to_host(rule_indices)]
        return get_namespace(rule_indices).take(convert_like(self._rule_labels, rule_indices), rule_indices)

    @use_input_device
    def predict_proba(self, data: TableLike) -> Array:
        """Estimate the class probabilities of each row.

        Parameters
        ----------
        data : Table, frame or 2-D array
            As in `predict`.

        Returns
        -------
        array of float64
            With shape (rows, classes). For pruned rules, the classes of the deciding rule's training rows, plus one row
            that is divided by the class priors. For the others, the shares of the votes.

        Examples
        --------
        >>> from gran_gpu.prediction.rules.induction import induce_rules
        >>> induce_rules([[1], [2], [3], [6], [7]], [0, 0, 0, 1, 1]).predict_proba([[9]]).round(2).tolist()
        [[0.2, 0.8]]
        """
        if self.kind != "pruned":
            chunks = [votes.probabilities for votes in self._iterate_votes(data)]
            return get_namespace(chunks[0]).concat(chunks)
        rule_indices, _ = self._find_deciding_rules(data)
        class_weights = np.array([rule._class_weights for rule in self._all_rules])
        probabilities = convert_like(estimate_probabilities(class_weights, self._class_weights), rule_indices)
        return get_namespace(rule_indices).take(probabilities, rule_indices, axis=0)

    @use_input_device
    def explain(self, data: TableLike) -> pd.DataFrame:
        """Name the rule that decides each row. In a vote, that is the strongest rule of the winning class.

        Parameters
        ----------
        data : Table, frame or 2-D array
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
            One row per row of ``data``, with its index if it is a pandas frame. The columns are ``prediction``,
            ``rule`` (the printed number), ``conditions``, ``support``, ``confidence`` and ``match``, which is
            ``"full"``, ``"partial"`` or ``"default"``.

        Examples
        --------
        >>> from gran_gpu.prediction.rules.induction import induce_rules
        >>> induce_rules([[1], [2], [3], [6], [7]], [0, 0, 0, 1, 1]).explain([[9], [0]])
           prediction  rule conditions  support  confidence    match
        0           1     1     x0 > 4      2.0         1.0     full
        1           0     2  otherwise      3.0         1.0  default
        """
        rule_indices, is_partial = map(to_host, self._find_deciding_rules(data))
        frame = self.to_frame().reset_index().rename(columns={"label": "prediction"})
        frame = frame[["prediction", "rule", "conditions", "support", "confidence"]].take(rule_indices)
        frame["match"] = np.array(["full", "partial", "default"], object)[
            np.where(rule_indices == len(self), 2, is_partial)
        ]
        return frame.set_axis(data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(frame)))

    def to_frame(self) -> pd.DataFrame:
        """Return one row per rule, with the default rule last.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rule's number, with the columns ``conditions``, ``label``, ``support``, ``confidence``,
            ``coverage`` and ``lift``.

        Examples
        --------
        >>> from gran_gpu.prediction.rules.induction import induce_rules
        >>> induce_rules([[1], [2], [3], [6], [7]], [0, 0, 0, 1, 1]).to_frame().loc[1, "lift"].item()
        2.5
        """
        columns = {
            "conditions": [*(format_conditions(rule.conditions) for rule in self.rules), "otherwise"],
            "label": self._rule_labels,
            **{
                name: [getattr(rule, name) for rule in self._all_rules]
                for name in ("support", "confidence", "coverage", "lift")
            },
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self) + 2, name="rule"))

    def to_json(self, path: PathLike | None = None) -> str:
        """Convert the rules to JSON text.

        Parameters
        ----------
        path : str or path-like, optional
            A ``.json`` file to write the text to.

        Returns
        -------
        str
            The text, which `from_json` loads.

        Examples
        --------
        >>> from gran_gpu.prediction.rules.induction import induce_rules
        >>> text = induce_rules([[1], [2], [3], [6], [7]], [0, 0, 0, 1, 1]).to_json()
        >>> RuleSet.from_json(text).predict([[9]]).tolist()
        [1]
        """
        text = format_json(self)
        if path is not None:
            write_json(path, text)
        return text

    @classmethod
    def from_json(cls, source: PathLike) -> Self:
        """Load the rules that `to_json` saved. Loading executes nothing from the source.

        Parameters
        ----------
        source : str or path-like
            JSON text, which starts with ``{``, or the path of a file.

        Returns
        -------
        RuleSet

        Raises
        ------
        InputError
            If the source is damaged or has an unknown version. The message names the file and the invalid field.

        Examples
        --------
        >>> RuleSet.from_json('{"format": "gran-rules", "version": 1}')
        Traceback (most recent call last):
        gran_gpu.errors.InputError: The rules are damaged: kind is absent.
        """
        is_text = isinstance(source, str) and source.lstrip().startswith("{")
        return cls(*(parse_json(str(source)) if is_text else read_json(source)))

    @property
    def _all_rules(self) -> tuple[Rule, ...]:
        return *self.rules, self.default

    @cached_property
    def _rule_labels(self) -> np.ndarray:
        return self.classes[[rule._class_id for rule in self._all_rules]]

    @cached_property
    def _encoded_rules(self) -> list[EncodedRule]:
        indices, types = {name: index for index, name in enumerate(self.names)}, self._schema.types

        def encode_rule(rule: Rule) -> EncodedRule:
            predicates = []
            for condition in rule.conditions:
                index = indices[condition.attribute]
                value = 0 if condition.operator in MISSING_OPERATORS else encode_value(types[index], condition.value)
                predicates.append(Predicate(index, condition.operator, value))
            return EncodedRule(tuple(predicates), rule._class_id)

        return [encode_rule(rule) for rule in self.rules]

    def _iterate_chunks(self, data: TableLike, extra_cells_per_row: int = 0) -> Iterator[Array]:
        """Yield the float64 (attributes, rows) values of consecutive chunks of rows."""
        if not self.names:
            yield _build_empty_columns(data)
            return
        table = Table(data, schema=self._schema)
        template = table._get_template()
        xp = get_namespace(template)
        for chunk in split_rows(len(table), len(self.names) + extra_cells_per_row, template, _MAX_HOST_CELLS):
            yield xp.astype(table._get_columns(slice(None), chunk), xp.float64, copy=False)

    def _iterate_votes(self, data: TableLike) -> Iterator[Votes]:
        supports, priors = [rule.support for rule in self.rules], self._class_weights / self._class_weights.sum()
        for columns in self._iterate_chunks(data, 2 * len(self.classes)):
            yield count_votes(columns, self._encoded_rules, supports, priors)

    def _find_deciding_rules(self, data: TableLike) -> tuple[Array, Array]:
        """Return each row's index into `_all_rules`, and whether that rule matched only in part."""
        if self.kind == "pruned":
            chunks = [find_first_matches(columns, self._encoded_rules) for columns in self._iterate_chunks(data)]
            rule_indices = get_namespace(chunks[0]).concat(chunks)
            return rule_indices, rule_indices < 0
        indices, masks = zip(*(votes[1:] for votes in self._iterate_votes(data)), strict=True)
        xp = get_namespace(indices[0])
        return xp.concat(indices), xp.concat(masks)

    def __repr__(self) -> str:
        return render_text(build_rule_report(self))

    def _repr_html_(self) -> str:
        return render_html(build_rule_report(self))


def _build_empty_columns(data: TableLike) -> Array:
    """Return an array of shape (0, rows) on the device of ``data``. A `Table` needs at least one attribute."""
    values = data if isinstance(data, Table) else validate_data(data).values
    template = values._get_template() if isinstance(values, Table) else values
    columns = np.empty((0, values.shape[0]))
    return convert_like(columns, template) if is_array_api_obj(template) else columns


def estimate_probabilities(class_weights: np.ndarray, total_weights: np.ndarray) -> np.ndarray:
    """Normalize (rules, classes) weights, after adding one row that is divided among the classes by their priors."""
    smoothed = class_weights + total_weights / total_weights.sum()
    return smoothed / smoothed.sum(axis=-1, keepdims=True)
