"""Recognizing columns that are probably not attributes as they stand: saved indices, and text that looks mistyped."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import re
from collections.abc import Sequence

import pandas as pd
from pandas.api.types import infer_dtype

from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.text import shorten_text

_SAMPLE_ROWS, _MAX_COLUMNS = 10_000, 200
_MIN_DISTINCT_VALUES = 20
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* [^\d\s]{1,6}|[A-Z]{3} \d[\d.,]*[.,]\d\d")


def is_saved_index(heading: str, column: pd.Series) -> bool:
    """Return whether a leading column is the row index that pandas or R saved with a frame.

    Parameters
    ----------
    heading : str
        The column's name in the file, which may be empty.
    column : pandas.Series

    Returns
    -------
    bool
        True for distinct text, or for row numbers: integers that count from 0 or 1, even if rows were dropped,
        shuffled or concatenated since. Years and measurements are not row numbers.

    Examples
    --------
    >>> is_saved_index("", pd.Series([3, 0, 2])), is_saved_index("", pd.Series([2001, 2002, 2003]))
    (True, False)
    """
    if not re.fullmatch(r"|Unnamed: 0(\.\d+)?", heading):
        return heading.startswith("__index_level_")
    if column.dtype.kind != "i":
        return column.dtype.kind == "O" and column.astype(str).is_unique
    # The smallest of a random sample of row numbers is within a few mean gaps of 0.
    max_start = 5 * (column.max() / len(column)) if len(column) >= _MIN_DISTINCT_VALUES else 1
    counts_rows = bool(heading) or 0 <= column.min() <= max_start
    return bool(counts_rows and (column.is_unique or (column.diff() == 1).mean() > 0.8))


def diagnose_columns(frame: pd.DataFrame, indices: Sequence[int], target_index: int | None) -> dict[int, Message]:
    """Describe the columns of text that look mistyped. No finding is certain enough to change the data.

    Parameters
    ----------
    frame : pandas.DataFrame
    indices : sequence of int
        The columns to examine.
    target_index : int or None
        The target's column, which should hold classes if it is text.

    Returns
    -------
    dict
        One note for each suspect column, by index.

    Examples
    --------
    >>> diagnose_columns(pd.DataFrame({"paid": ["no", "no", "no", "No"]}), [0], None)
    {0: "Column 'paid' has both 'no' and 'No', which count as different. If they are not, spell them alike."}
    """
    dtypes, notes = frame.dtypes.tolist(), {}
    for index in [index for index in indices if dtypes[index].kind == "O"][:_MAX_COLUMNS]:
        cells = frame.iloc[:_SAMPLE_ROWS, index].dropna()
        if infer_dtype(cells) == "string" and (note := _diagnose_labels(cells, is_target=index == target_index)):
            notes[index] = note
    return notes


def _diagnose_labels(cells: pd.Series, *, is_target: bool) -> Message | None:
    name, counts = repr(shorten_text(cells.name)), cells.value_counts()
    has_repeats, has_many_labels = len(counts) <= len(cells) / 2, len(counts) > _MIN_DISTINCT_VALUES
    if is_target and has_many_labels and not has_repeats:
        reason = f"The target {name} is text that seldom repeats, so there is little to predict. Check "
        return Message(reason, Parameter("target"), ".")
    words = [label for label in counts.index if not _NUMBER.fullmatch(label)]
    if len(words) == 1 and len(counts) > 2 and counts[words[0]] < len(cells) / 2:
        reason = f"Column {name} is read as labels, because it has {shorten_text(words[0])!r} among its numbers. "
        return Message(reason, "If that means no value, give it as ", Parameter("missing"), ".")
    if has_many_labels and all(map(_NUMBER_WITH_UNIT.fullmatch, counts.index)):
        return Message(
            f"Column {name} is read as text, as in {counts.index[0]!r}. To use its numbers, delete the unit."
        )
    spellings: dict[str, str] = {}
    for label in counts.index if has_repeats else ():
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            pair = f"{shorten_text(other)!r} and {shorten_text(label)!r}"
            return Message(
                f"Column {name} has both {pair}, which count as different. If they are not, spell them alike."
            )
    return None
