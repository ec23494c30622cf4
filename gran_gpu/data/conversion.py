"""Conversion of an attribute's stored values from the type that its own rows gave it to the type in a schema."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real

import numpy as np
from scipy.sparse import csr_array, vstack

from gran_gpu.data.attribute_types import (
    AttributeType,
    CategoryType,
    DistributionType,
    NumberType,
    SpecialOutcome,
    TimeType,
)
from gran_gpu.data.distributions import encode_cells, group_distributions
from gran_gpu.data.factorization import factorize_values
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.types import is_sparse
from gran_gpu.errors import InputError
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.text import format_list


def convert_attribute(
    values: np.ndarray, source: AttributeType, target: AttributeType, name: str
) -> tuple[np.ndarray, AttributeType]:
    """Convert float64 ``values`` from ``source`` to ``target``, and return ``target`` extended by unseen labels."""
    match source, target:
        case NumberType(), NumberType():
            return values + float(source.offset - target.offset), target
        case TimeType(), TimeType() if source.description == target.description:
            return values + (source.origin - target.origin).total_seconds(), target
        case DistributionType(), DistributionType():
            return _convert_distributions(values.astype(np.intp), source, target, name)
    codes, stored_values = factorize_values(values)
    labels = [source.decode(value) for value in stored_values.tolist()]
    if isinstance(target, DistributionType) and not (labels and target.has_fixed_outcomes):
        cells = [*labels, None]
        cell_codes, cell_type = encode_cells([cells[code] for code in codes], codes < 0, name, target)
        return _convert_distributions(cell_codes, cell_type, target, name)
    converted: Sequence[float] = []
    if (
        isinstance(target, CategoryType)
        and not isinstance(source, DistributionType)
        and _are_comparable(labels, target)
    ):
        converted, target = _convert_labels(labels, target, name)
    elif isinstance(target, NumberType) and all(isinstance(label, Real | Decimal) for label in labels):
        converted = [float(label - target.offset) for label in labels]  # type: ignore[operator]
    elif labels:
        example = max(labels, key=_rank_example)
        raise InputError(
            f"Column {name!r} holds {example!r}, but held {_describe_type(target)} in the original data.",
            hint="Convert the column to the original type.",
        )
    return np.append(converted, np.nan)[codes], target


def _are_comparable(labels: Sequence[object], target: CategoryType) -> bool:
    """Whether ``labels`` could equal those of ``target``. The number 1 would silently differ from the text "1"."""
    source_forms, target_forms = ({isinstance(label, str) for label in side} for side in (labels, target.labels))
    return not target_forms or not source_forms.isdisjoint(target_forms)


def _describe_type(attribute_type: AttributeType) -> str:
    match attribute_type:
        case NumberType():
            return "numbers"
        case TimeType():
            return attribute_type.description
        case CategoryType():
            return f"categories ({format_list([repr(label) for label in attribute_type.labels[:3]])})"
    return f"{attribute_type.kind}s"


def _extend_labels(known: tuple[Hashable, ...], labels: Sequence[Hashable]) -> tuple[list[int], tuple[Hashable, ...]]:
    """Append the unseen ``labels`` to ``known``. Return the index of each of ``labels``, and all labels."""
    indices = {label: index for index, label in enumerate(known)}
    return [indices.setdefault(label, len(indices)) for label in labels], tuple(indices)


def _convert_labels(
    labels: Sequence[Hashable], target: CategoryType, name: str
) -> tuple[Sequence[float], CategoryType]:
    codes, all_labels = _extend_labels(target.labels, labels)
    if not (unseen_labels := all_labels[target.code_count :]):
        return codes, target
    if not target.is_ordered:
        return codes, CategoryType(all_labels)
    warn_about_data(
        f"Column {name!r} has levels with no rank in the original order, which count as missing: "
        f"{format_list([repr(label) for label in unseen_labels])}."
    )
    return [code if code < target.code_count else np.nan for code in codes], target


def _convert_distributions(
    codes: np.ndarray, source: DistributionType, target: DistributionType, name: str
) -> tuple[np.ndarray, DistributionType]:
    """Match outcomes by label, and append unseen outcomes and distributions to those of ``target``."""
    source_outcomes, target_outcomes = (set(side.outcomes) - {SpecialOutcome.MISSING} for side in (source, target))
    if target.has_fixed_outcomes and source_outcomes and source_outcomes != target_outcomes:
        raise InputError(
            f"Attribute {name!r} has the outcomes {format_list(sorted(map(repr, source_outcomes)))}, "
            f"but had {format_list(sorted(map(repr, target_outcomes)))} in the original data."
        )
    outcome_indices, outcomes = _extend_labels(target.outcomes, source.outcomes)
    stacked = vstack(
        [
            _move_outcomes(target, np.arange(len(target.outcomes)), len(outcomes)),
            _move_outcomes(source, np.array(outcome_indices), len(outcomes)),
        ],
        format="csr",
    )
    stacked.sort_indices()
    is_dense = not is_sparse(target.probabilities) and not is_sparse(source.probabilities)
    probabilities = stacked.toarray() if is_dense else stacked
    groups = group_distributions(probabilities)
    known_ids = groups.group_ids[: target.code_count]
    ordered_ids = np.concat([known_ids, np.setdiff1d(groups.group_ids, known_ids)])
    probabilities = probabilities[groups.first_indices[ordered_ids]]
    if is_dense:
        probabilities = convert_like(probabilities, source.probabilities)
    new_codes = np.argsort(ordered_ids)[groups.group_ids[target.code_count :]]
    return new_codes[codes], replace(target, outcomes=outcomes, probabilities=probabilities)


def _move_outcomes(distributions: DistributionType, new_indices: np.ndarray, outcome_count: int) -> csr_array:
    probabilities = distributions.probabilities
    matrix = probabilities if is_sparse(probabilities) else csr_array(to_host(probabilities))
    return csr_array((matrix.data, new_indices[matrix.indices], matrix.indptr), shape=(matrix.shape[0], outcome_count))


def _rank_example(label: object) -> tuple[bool, ...]:
    """Rank the cells that an error may quote. Text that does not spell a number is the likeliest cause."""
    is_text = isinstance(label, str)
    return is_text and not re.fullmatch(r"[-+\d.e ]+", str(label)), is_text, label is not None
