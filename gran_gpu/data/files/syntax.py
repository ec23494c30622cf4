"""The syntax of missing values, numbers and dates in cells. The patterns are valid in both ``re`` and Arrow."""

from __future__ import annotations

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_MARKERS = frozenset(
    {"?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "<null>", "NaT"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
UNSAVED_FORMULA = "#UNSAVED_FORMULA!"  # Replaces a workbook's formula that has no stored result.
DASH = "[-–—]{1,3}"
UNIT = (
    r"%|[A-Z]{0,3}\$|[£¤¥֏؋৳฿៛₠-⃀﷼￥]|Rs\.?|Rp|kr\.?|zł|Kč|Ft|RM|S/|[円元]"
    "|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|SGD|HKD"
    "|THB|IDR|MYR|PHP|VND|TWD|PKR|BDT|AED|SAR|ILS|EGP|NGN|KES|ARS|CLP|COP|PEN|RON|UAH|ISK"
)
PLAIN_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
NUMBER = rf"[-+−(]?({UNIT})? ?[-−]?[.,]?\d[\d.,' ’]*([eE][-+−]?\d+)? ?({UNIT})?[-)]?|[-+]?(?i:inf|infinity)"
BOUND = rf"([<>]=?|[≤≥]) ?({NUMBER}|LO[DQ])"
IP_ADDRESS = r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
TIME = r"\d\d?:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[AaPp][Mm])?"
TIME_ZONE = " (?:UTC|[A-Z]{2,3}T)"
ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d[\d:.]* ?(Z|[-+][\d:]+)?)?|(1[6-9]|2[01])\d\d[-/](0[1-9]|1[0-2])"
QUARTER = r"\d{4}[- ]?Q[1-4]|Q[1-4][- /]\d{4}"
WEEKDAY = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
MONTH_PREFIX = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = rf"{MONTH_PREFIX}(?i:[a-z]{{0,3}}(ary|ber)|ch|il|[ety]|ust)?\.?"
_DAY_NUMBER = r"\d\d?(st|nd|rd|th|\.)?"
_DAY = (
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d|\d\d?[- ][A-Za-z]{3}[- ]\d{4}"
    r"|(0[1-9]|1[0-2])/(19|20)\d\d|(19|20)\d\d(M[01]\d|[-/.][01]\d[-/.][0-3]\d)"
    rf"|{_DAY_NUMBER}[- /]?{_MONTH}[- /]?(\d\d)?\d\d|{_MONTH}(( {_DAY_NUMBER},? |-)(\d\d)?\d\d|,? \d{{4}})"
    rf"|\d{{4}}[- ]{_MONTH}([- ]\d\d?)?"
)
DATE = rf"({ISO_DATE}|{QUARTER}|({WEEKDAY})?({_DAY})(,? {TIME})?)({TIME_ZONE})?"
COLLECTION = r"""(?s:\{.*\}|\[\s*(["'].*|[-+.\d][-+.,\deE\s]*)?\])"""
FORMULA = r"'*\s*(=|[-+@]-*[^-])"
"""The start of a cell that a spreadsheet evaluates, after any apostrophes that escape it."""

_VALUE = re.compile(f"(?P<date>{DATE})|(?P<number>{NUMBER}|{BOUND})|(?P<collection>{COLLECTION})")


def normalize_cell(cell: str) -> str:
    """Remove the invisible differences: surrounding whitespace, non-breaking spaces and decomposed accents."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u202f", " ").replace("\0", "").strip()


def get_value_type(cell: str) -> str | None:
    """Return "date", "number" or "collection" for a normalized cell, or None for other text."""
    return match.lastgroup if (match := _VALUE.fullmatch(cell)) else None


def match_cells(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the cells that match ``pattern`` in full."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False).to_numpy(zero_copy_only=False)


def parse_numbers(cells: pa.Array | Sequence[str], decimal: str) -> np.ndarray:
    """Parse normalized cells such as ``1 234,5``, ``$12`` or ``(5)``. Other text gives NaN."""
    separator = f"[{'.' if decimal == ',' else ','}' ’]"
    texts = pc.replace_substring_regex(pa.array(cells, pa.large_string()), f" ?({UNIT}) ?", "")
    texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    indian_groups = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    integer = rf"[1-9]\d{{0,2}}({separator}\d{{3}})+|\d+{indian_groups}"
    pattern = rf"[-+]?((({integer})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
    digits = pc.replace_substring(pc.replace_substring_regex(texts, separator, ""), ",", ".")
    return pc.if_else(match_cells(texts, pattern), digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
