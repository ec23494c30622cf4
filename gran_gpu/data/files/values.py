"""Parsing the distinct words of one column as numbers, dates, times, booleans or collections."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.data.inference", "pandas", "pyarrow", "pyarrow.compute"]

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gran_gpu.data.files import syntax
from gran_gpu.data.files.syntax import match_cells, parse_numbers
from gran_gpu.data.inference import find_first_invalid_cell
from gran_gpu.messages import Message, Parameter

type Parsed = tuple[pd.Series | None, str]  # A value per word, or None to keep the text; and a note, or "".

_BOOLEAN, _INTERVAL = "(?i:true|false)", r"[\[(].*,.*\)|\(.*,.*\]"  # R and pandas name bins as intervals.
TYPED_CELL = "|".join([syntax.NUMBER, syntax.BOUND, syntax.DASH, syntax.DATE, syntax.TIME, syntax.COLLECTION, _BOOLEAN])
_DAY_FORMATS = ("%d %m %Y", "%d %b %Y", "%b %d %Y", "%b %Y", "%m %Y", "%Y %m %d", "%Y %b %d", "%Y %m", "%Y %b")
_MIN_DISTINCT_NUMBERS, _MIN_FRACTIONS = 20, 5  # Evidence of measurements; the fractions are per invalid word.
_CELL_HINT = Message("Correct that cell, give it as ", Parameter("missing"), " if it means no value")
_DECIMAL_HINT = Message("Pass ", Parameter("decimal", "."), " or ", Parameter("decimal", ","))


class CellError(Exception):
    """A word does not fit the type of its column."""

    def __init__(self, word_index: int, cause: str, hint: str) -> None:
        self.word_index, self.cause, self.hint = word_index, cause, hint


def _reject(is_invalid: np.ndarray, cause: str, hint: str) -> None:
    if np.any(is_invalid):
        raise CellError(int(np.argmax(is_invalid)), cause, hint)


def parse_values(
    words: np.ndarray, codes: np.ndarray, declared_type: str | None, marks: frozenset[str], decimal: str | None
) -> Parsed:
    """Parse the column ``words[codes]``. ``marks`` are the file's decimal marks, and ``decimal`` is the user's."""
    cells, counts = pa.array(words, pa.large_string()), np.bincount(codes[codes >= 0], minlength=len(words))
    if declared_type not in (None, "numeric"):
        dates = pd.to_datetime(words, format=declared_type, utc=True, errors="coerce").tz_localize(None)
        _reject(dates.isna(), "is declared as dates", "Correct that cell or the date format")
        years, note = _expand_years(set(dates.year % 100) if "%y" in declared_type else set())
        dates = dates.map(lambda date: date + pd.DateOffset(year=years[date.year % 100])) if years else dates
        return pd.Series(dates), note

    def get_fraction(pattern: str) -> float:
        return counts[match_cells(cells, pattern)].sum() / max(1, counts.sum())

    if declared_type is None:
        if get_fraction(_BOOLEAN) == 1:
            return pd.Series([word.lower() == "true" for word in words]), ""
        if get_fraction(syntax.DATE) > 0.9:
            return _parse_dates(cells)
        if get_fraction(syntax.TIME) > 0.9:
            times, colon_counts = _parse_times(pd.Index(words)), pd.Index(words).str.count(":")
            # Beside 1:02:03, 59:30 could be hours or minutes.
            _reject(times.isna() | (colon_counts != colon_counts[0]), "holds times", "Write them all as 09:30:00")
            return pd.Series(times), ""
        if get_fraction(syntax.COLLECTION) > 0.5 and not get_fraction(_INTERVAL):
            collections = pd.Series([_parse_collection(word) for word in words], dtype=object)
            _reject(collections.isna(), "holds sets or distributions", 'Write {a, b} or {"a": 0.2, "b": 0.8}')
            return collections, ""
        if get_fraction(f"{syntax.NUMBER}|{syntax.BOUND}") <= 0.5 or get_fraction(syntax.IP_ADDRESS) == 1:
            return None, ""
    readings = {mark: parse_numbers(cells, mark) for mark in ".,"}
    if (is_invalid := min(map(np.isnan, readings.values()), key=np.count_nonzero)).any():
        _reject(is_invalid & bool(declared_type), "must hold numbers", "Correct that cell")
        # A few bounds beside a few integers, as in 1, 2, >2, are labels. Among measurements they are censored values.
        is_bound = match_cells(cells, syntax.BOUND)
        fraction_count = match_cells(cells, r".*\d[.,]\d.*")[~is_invalid | is_bound].sum()
        is_measured = len(words) > _MIN_DISTINCT_NUMBERS or fraction_count > 0
        _reject(is_bound & is_measured & ~is_invalid.all(), "holds numbers and bounds", _CELL_HINT)
        _reject(is_invalid & (fraction_count >= _MIN_FRACTIONS * is_invalid.sum()), "holds numbers", _CELL_HINT)
        if (row := find_first_invalid_cell(codes, words, is_invalid)) is not None:
            raise CellError(codes[row], "holds numbers", _CELL_HINT)
        return None, ""
    return _choose_numbers(cells, readings, marks, decimal), ""


def _choose_numbers(
    cells: pa.Array, readings: dict[str, np.ndarray], marks: frozenset[str], decimal: str | None
) -> pd.Series:
    """Choose between the ``readings`` under each decimal mark, given that one of them is complete."""
    valid = [mark for mark, values in readings.items() if not np.isnan(values).any()]
    _reject(np.isinf(values := readings[valid[0]]), "must hold finite numbers", "Correct or empty that cell")
    if match_cells(cells, r"[-+]?\d{1,300}").all() and np.abs(values).max(initial=0) >= 2.0**53:
        return pd.Series([int(word) for word in cells.to_pylist()], dtype=object)  # float64 would merge them.
    units = pc.extract_regex(cells, f"(?P<unit>{syntax.UNIT})").flatten()[0].fill_null("").to_numpy(False)
    # A bare number may omit the column's currency, but 0.12 beside 12% is ambiguous.
    if (has_unit := (units != "") | ((values != 0) & (units == "%").any())).any():
        _reject(has_unit & (units != units[has_unit.argmax()]), "mixes units", "Convert the cells to one unit")
    if decimal:
        _reject(np.isnan(readings[decimal]), f"is read with the decimal mark {decimal!r}", _DECIMAL_HINT)
        return pd.Series(readings[decimal])
    if len(valid) == 1:  # Beside decimal points, 1,2 is as likely a list.
        _reject(np.isnan(readings["."]) & ("." in marks), "has commas beside decimal points", _DECIMAL_HINT)
        return pd.Series(values)
    # Other columns settle 1,234. They do not settle 1.234, which programs write even beside decimal commas.
    is_unsettled = match_cells(cells, r".*\..*") if marks == {","} else len(marks) != 1
    _reject((readings["."] != readings[","]) & is_unsettled, "has no clear decimal mark", _DECIMAL_HINT)
    return pd.Series(readings["," if marks == {","} else "."])


def _parse_dates(cells: pa.Array) -> Parsed:
    words = pd.Index(cells.to_pandas()).str.replace(" (UTC|GMT)$", "", regex=True)
    if (has_zone := words.str.contains(f"(?:{syntax.TIME_ZONE})$")).any():  # One zone shifts all values equally.
        zones = words.str.replace(".* ", "", regex=True)
        _reject(~has_zone | (zones != zones[0]), "mixes time zones", "Write offsets, as in 2024-01-31T09:00-05:00")
        words = words.str.replace(f"{syntax.TIME_ZONE}$", "", regex=True)
    if re.fullmatch(syntax.QUARTER, words[0]):
        words = words.str.replace(r"(Q\d)\W?(\d{4})", r"\2\1", regex=True)
        words = words.str.replace("[- ]?Q([1-4])", lambda quarter: f"-{3 * int(quarter[1]) - 2:02}", regex=True)
    note = ""
    if re.fullmatch(syntax.ISO_DATE, words[0]):
        readings = [pd.to_datetime(words, format="ISO8601", utc=True, errors="coerce")]
    else:
        days = words.str.replace(rf"^{syntax.WEEKDAY}|,? {syntax.TIME}$", "", regex=True)
        formats = [*_DAY_FORMATS, *["%m %d %Y"] * ("." not in days[0])]
        days = days.str.findall(rf"\d+|(?<![A-Za-z]){syntax.MONTH_PREFIX}").str.join(" ")
        years, note = _expand_years({int(day[-2:]) for day in days if re.fullmatch(r"(\w{1,3} )+\d\d", day)})
        days = days.str.replace(r"^((?:\w{1,3} )+)(\d\d)$", lambda day: f"{day[1]}{years[int(day[2])]}", regex=True)
        times = _parse_times(words).fillna(pd.Timedelta(0))
        readings = [pd.to_datetime(days, format=name, utc=True, errors="coerce") + times for name in formats]
    dates, *others = sorted(readings, key=lambda reading: reading.isna().sum())
    _reject(dates.isna(), "holds dates", "Write dates as 2024-01-31")
    for other in (other for other in others if not other.hasnans):
        _reject(dates != other, "holds dates that could start with the day or the month", "Write dates as 2024-01-31")
    return pd.Series(dates.tz_localize(None)), note


def _expand_years(short_years: set[int]) -> tuple[dict[int, int], str]:
    """Map two-digit years to the shortest span that ends from 1950 to 2049. Add a note unless they are recent."""
    end = min(sorted(short_years), key=lambda end: max((end - year) % 100 for year in short_years), default=0)
    last_year = 1950 + (end - 50) % 100
    years = {year: last_year - (end - year) % 100 for year in short_years}
    is_recent = all(2000 <= year <= pd.Timestamp.now().year for year in years.values())
    return years, "" if is_recent else f"has two-digit years, read as {min(years.values())} to {last_year}"


def _parse_times(words: pd.Index) -> pd.TimedeltaIndex:
    """Parse the time that ends each word, such as 9:30, 09:30:15 or 9:30 PM. Words without one give NaT."""
    fields = words.str.extract(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([AaPp])[Mm])?$")
    hours, minutes, seconds = (fields[index].astype(float) for index in range(3))
    hours = hours.where(fields[3].isna(), hours % 12 + 12 * fields[3].isin(["P", "p"]))
    return pd.to_timedelta((3600 * hours + 60 * minutes + seconds.fillna(0)).to_numpy(), unit="s").as_unit("us")


def _parse_collection(text: str) -> object:
    """Parse JSON, a Python literal, or a bare ``{a, b}`` or ``{a: 0.2, b: 0.8}``. Return None if it is malformed."""
    if not re.fullmatch(syntax.COLLECTION, text):
        return set() if text == "set()" else None if text[0] in "{[" else text  # A bare value is a set of one.
    if not text[1:-1].strip():
        return set()
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(cell := parse(text), dict):
                return {str(outcome): probability for outcome, probability in cell.items()}
            # A list of numbers may be probabilities. Members become text, so that 1 is equal in {1} and {1, a}.
            is_numeric = isinstance(cell, list) and all(isinstance(member, int | float) for member in cell)
            return cell if is_numeric else {str(member) for member in cell}
    if re.search(r"[][{}\"]", text[1:-1]):
        return None
    members = [member.strip() for member in re.split("[,;]", text[1:-1])]
    with suppress(ValueError):
        return {outcome.strip(): float(value) for outcome, value in (member.rsplit(":", 1) for member in members)}
    return set(members)
