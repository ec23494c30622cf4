"""Distributions from a frame with one row per object, attribute and outcome."""

from __future__ import annotations

__lazy_modules__ = ["pandas", "scipy.sparse"]

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gran_gpu.data.distributions import EncodedDistributions, encode_counts
from gran_gpu.data.inputs import validate_names
from gran_gpu.data.naming import Column, Columns, get_column_index, get_column_indices
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.utils.arrays import find_first_true


def encode_long_format(
    frame: pd.DataFrame, objects: Columns, attributes: Columns, values: Column, counts: Column | None
) -> tuple[list[Hashable], dict[str, EncodedDistributions]]:
    """Return the sorted object labels, and the distributions of each attribute in sorted order."""
    if not len(frame):
        raise InputError("The data has no rows.")
    object_ids, object_labels = _group_rows(frame, objects, "objects")
    attribute_ids, attribute_labels = _group_rows(frame, attributes, "attributes")
    outcome_ids, outcome_labels = _group_rows(frame, values, "values", allow_missing=True)
    row_counts = np.ones(len(frame)) if counts is None else _get_counts(frame, counts)
    if (is_invalid := ~(np.isfinite(row_counts) & (row_counts >= 0))).any():
        (row_index,) = find_first_true(is_invalid)
        raise InputError(
            f"Object {object_labels[object_ids[row_index]]!r} of attribute "
            f"{attribute_labels[attribute_ids[row_index]]!r} has the count {row_counts[row_index]:g} in ",
            Row(row_index),
            ", but counts must be finite and not negative.",
        )
    names = validate_names(
        (" ".join(map(str, label)) if isinstance(label, tuple) else label for label in attribute_labels),
        len(attribute_labels),
    )
    rows_by_attribute = np.split(np.argsort(attribute_ids, stable=True), np.cumsum(np.bincount(attribute_ids))[:-1])
    encoded = {}
    for name, row_indices in zip(names, rows_by_attribute, strict=True):
        present_ids, column_indices = np.unique_inverse(outcome_ids[row_indices])
        shape = len(object_labels), len(present_ids)
        totals = csr_array((row_counts[row_indices], (object_ids[row_indices], column_indices)), shape=shape)
        codes, attribute_type = encode_counts(totals, name, [outcome_labels[index] for index in present_ids])
        encoded[name] = codes, replace(attribute_type, has_fixed_outcomes=False)
    return object_labels, encoded


def _group_rows(
    frame: pd.DataFrame, columns: Columns, parameter: str, *, allow_missing: bool = False
) -> tuple[np.ndarray, list[Hashable]]:
    """Return each row's group by the values in ``columns``, and the sorted labels of the groups."""
    keys = frame.iloc[:, list(get_column_indices(columns, list(map(str, frame.columns)), parameter))]
    if not allow_missing and (is_missing := keys.isna().to_numpy()).any():
        row_index, column_index = find_first_true(is_missing)
        raise InputError(
            f"Column {keys.columns[column_index]!r} is empty in ",
            Row(row_index),
            ", but ",
            Parameter(parameter),
            " needs it in every row.",
        )
    groups = keys.groupby(list(keys.columns), sort=True, dropna=False, observed=True)
    return groups.ngroup().to_numpy(), [None if pd.isna(label) else label for label in groups.size().index.tolist()]


def _get_counts(frame: pd.DataFrame, counts: Column) -> np.ndarray:
    column = frame.iloc[:, get_column_index(counts, list(map(str, frame.columns)), "counts")]
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            Parameter("counts"), f" names {column.name!r}, which does not hold numbers ({error})."
        ) from None
