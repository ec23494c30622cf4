"""Rules that infer from its values what a column is: an identifier, or numbers with invalid cells."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import re

import numpy as np
import pandas as pd

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row

MIN_IDENTIFIER_ROWS = 20
"""In fewer rows, distinct values are no evidence of an identifier."""

_MAX_CATEGORY_NUMBERS = 20
_MAX_INVALID_FRACTION = 0.1
_PROBE_SIZE = 200
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|identifier)($|[\W_\d])|^(index|idx|key|no|nr|row|unnamed: \d+|#)\.?$"
    r"|^(row|record|case|serial|sample)[\W_]?(id|no|nr|num|number)\.?$)|[a-z](Id|ID)$"
)
# A measurement with a qualifier: <0.1, >= 200, ~5, <LOD, 1.2*, 90+.
_QUALIFIED_NUMBER = re.compile(
    r"\s*(([<>]=?|[≤≥~≈＜＞]|ca?\.|approx\.?)\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?|<\s*[A-Z]{2,4}|[-+]?[\d.,]*\d\s*(\*+|[+†]))\s*"
)


def is_numeric_identifier(values: np.ndarray, offset: int, name: str) -> bool:
    """Whether ``values + offset`` are distinct integers that count from 0 or 1, or have a name such as ``id``."""
    is_row_count = not offset and values.min() in (0, 1) and values.max() - values.min() == len(values) - 1
    if not is_row_count and not _IDENTIFIER_NAME.search(name.strip()):
        return False
    return bool(np.all(np.floor(values) == values)) and len(np.unique(values)) == len(values)


def is_text_identifier(codes: np.ndarray, label_count: int) -> bool:
    """Whether labels seldom repeat. Names, addresses and comments have missing cells and a few duplicates."""
    return bool(label_count >= max(MIN_IDENTIFIER_ROWS, 0.9 * np.count_nonzero(codes >= 0), 0.5 * len(codes)))


def reject_invalid_numbers(codes: np.ndarray, labels: np.ndarray, name: str) -> None:
    """Raise `InputError` if a column of text holds measurements, some of which are not plain numbers."""
    if len(labels) <= _MAX_CATEGORY_NUMBERS:
        return
    probe = labels[:: max(1, len(labels) // _PROBE_SIZE)]
    if np.mean(_find_non_numbers(probe) & ~_find_qualified_numbers(probe)) > 0.5:
        return
    if (row_index := find_first_invalid_cell(codes, labels, _find_non_numbers(labels))) is not None:
        raise InputError(
            f"Column {name!r} holds numbers, but ",
            Row(row_index),
            f" is {labels[codes[row_index]]!r}.",
            hint=("Correct or empty that cell, or list the column in ", Parameter("nominal"), "."),
        )


def find_first_invalid_cell(codes: np.ndarray, labels: np.ndarray, is_invalid: np.ndarray) -> int | None:
    """Return the first row that is not a number in a column of many numbers, or None if the column is text.

    ``codes`` index ``labels``, with -1 for missing, and ``is_invalid`` marks the labels that are not numbers. Numbers
    with a qualifier, such as ``<0.1``, are invalid, but count as evidence that the column holds measurements.
    """
    if not is_invalid.any():
        return None
    is_text = is_invalid.copy()
    is_text[is_invalid] = ~_find_qualified_numbers(labels[is_invalid])
    text_count = np.count_nonzero(is_text)
    if len(labels) - text_count <= _MAX_CATEGORY_NUMBERS:
        return None
    if text_count > _MAX_CATEGORY_NUMBERS and all(str(label).isalnum() for label in labels):
        return None  # codes, such as ISBNs, of which some have a letter
    if text_count > 2 and np.append(is_text, False)[codes].mean() > _MAX_INVALID_FRACTION:
        return None
    return int(np.argmax(np.append(is_invalid, False)[codes]))


def _find_non_numbers(labels: np.ndarray) -> np.ndarray:
    return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").isna().to_numpy()


def _find_qualified_numbers(labels: np.ndarray) -> np.ndarray:
    return np.array([_QUALIFIED_NUMBER.fullmatch(str(label)) is not None for label in labels], dtype=bool)
