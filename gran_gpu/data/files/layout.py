"""Locating the table among a file's rows: its title, header, units, margins, summary rows and footnotes."""

from __future__ import annotations

__lazy_modules__ = ["pyarrow.compute"]

import re
from dataclasses import replace
from functools import cache
from statistics import mode

import numpy as np
import pyarrow.compute as pc

from gran_gpu.data.files.grid import Grid, MinorNote, Rows
from gran_gpu.data.files.source import Header, ReadOptions
from gran_gpu.data.files.syntax import DASH, get_value_type, normalize_cell, parse_numbers
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter

_MAX_TITLE_ROWS, _SAMPLE_ROWS, _SAMPLE_COLUMNS = 50, 300, 100
_YEAR = re.compile(r"(1[89]|20)\d\d")
_FOOTNOTE = re.compile(r"(?i)(#(?!\d)|\*) ?\w+ |(sources?|notes?|quelle):")
_NO_VALUE = re.compile(r"(?i)[.*/_x]+|n[./]? ?[ad]\.?|k\.? ?a\.?|none|nil|missing|unknown|tbd")
SUMMARY_LABEL = re.compile(
    r"(?i)(?:(?P<sum>(\w+ )?totals?\b.*|sum|summe|somme|(ins)?gesamt\w*)"
    r"|(?P<mean>mean|average|avg|mittelwert|durchschnitt|moyenne)|(?P<std>sd|std|st(d|andard)?\.? ?dev(iation)?)"
    r"|(?P<sem>sem?)|(?P<cv>cv)|(?P<median>median)|(?P<min>min(imum)?)|(?P<max>max(imum)?)|(?P<count>count|n))\.?:?"
)


def locate_table(rows: Rows, options: ReadOptions, *, allow_row_names: bool = True) -> Grid:
    """Find the rectangle of data in ``rows``, with a note for each group of rows that is left out."""
    layout = _Layout(rows, options.markers, allow_row_names)
    top, has_header = layout.find_first_row(options.header)
    if (start := top + has_header) == len(rows):
        hint = ("If that row is data, pass ", Parameter("header", False), ".")
        raise InputError("The file has column names, but no rows of data.", hint=hint)
    start += has_header and layout.is_units_row(start)
    footnote_start = layout.find_footnotes(start)
    body = slice(start, layout.find_summary_rows(start, footnote_start))
    notes = [
        note_type(f"Left out the {subject} {'in' if stop == first + 1 else 'from'} {rows.describe_row(first)}.")
        for note_type, subject, first, stop in (
            (MinorNote, "title", 0, top),
            (Message, "units", top + has_header, start),
            (Message, "summary statistics", body.stop, footnote_start),
            (MinorNote, "footnotes", footnote_start, len(rows)),
        )
        if first < stop
    ]
    if (label := layout.match_summary_label(start, body.stop - 1)) and label.lastgroup in ("sum", "mean"):
        location = f"{rows.describe_row(body.stop - 1)} ({label[0][:40]!r})"
        notes.append(Message(f"Kept {location} as data: its numbers are not the {label.lastgroup} of the rows above."))
    headings = rows.get_row(top) if has_header else [""] * _get_mode(rows.lengths[start:])
    if has_header:
        layout.check_header_is_unique(top)
        headings = [""] * layout.has_row_names(body, len(headings)) + headings
    lengths = rows.trimmed_lengths[top : body.stop]
    grid = rows.to_grid(body, headings, range(lengths.max(where=lengths <= len(headings), initial=1)))
    margin = 0
    while not headings[margin].strip() and not any(cell.as_py().strip() for cell in grid.get_cells(margin)):
        margin += 1
    grid = replace(grid, headings=grid.headings[margin:], column_offsets=grid.column_offsets[margin:])
    return replace(grid, has_header=has_header, notes=tuple(notes))


class _Layout:
    """Classifies rows by comparing a sample of their cells with the rows around them."""

    def __init__(self, rows: Rows, markers: frozenset[str], allow_row_names: bool) -> None:
        self.rows, self.markers, self.allow_row_names = rows, markers, allow_row_names
        self._sample_row = cache(self._normalize_row)

    def _normalize_row(self, index: int) -> list[str]:
        cells = map(normalize_cell, self.rows.get_row(index, _SAMPLE_COLUMNS))
        return ["" if cell in self.markers else cell for cell in cells]

    def _sample_columns(self, index: int, column_count: int) -> list[list[str]]:
        """Return the filled cells below row ``index``, by column."""
        rows = [self._sample_row(row) for row in range(index + 1, len(self.rows))[:_SAMPLE_ROWS]]
        return [[row[column] for row in rows if column < len(row) and row[column]] for column in range(column_count)]

    def _follows_blank_row(self, index: int) -> bool:
        line_count = 1 + "".join(self.rows.get_row(index - 1)).count("\n") * (self.rows.row_noun == "line")
        return self.rows.line_numbers[index] > self.rows.line_numbers[index - 1] + line_count

    def find_first_row(self, header: Header) -> tuple[int, bool]:
        """Return the index of the table's first row, and whether it is a header."""
        rows = self.rows
        width = _get_mode(rows.trimmed_lengths[min(len(rows) // 2, _MAX_TITLE_ROWS) :])
        top = max_filled_index = next(
            (row for row in range(len(rows) - 1) if not self._is_title(row, width)), len(rows) - 1
        )
        if header is False:
            return top, False
        for index in range(top, len(rows) - 1)[:_MAX_TITLE_ROWS]:
            count = rows.filled_counts[index]
            max_filled_index = index if count > rows.filled_counts[max_filled_index] else max_filled_index
            has_unnamed_index = count == width - 1 and (rows.lengths[index] < width or not self._sample_row(index)[0])
            if count >= width or (has_unnamed_index and not self._follows_blank_row(index + 1)):
                break
        max_length = max(width, _get_mode(rows.lengths[max_filled_index:]))
        if (
            max_filled_index > top
            and rows.trimmed_lengths[max_filled_index] <= max_length
            and self._is_header(max_filled_index)
        ):
            return max_filled_index, True
        if (has_header := header is True or self._is_header(top)) is None:
            raise InputError(
                f"{rows.describe_row(top).capitalize()} starts with {rows.get_row(top, 4)}: names or data?",
                hint=("Pass ", Parameter("header", True), " or ", Parameter("header", False), "."),
            )
        return top, has_header

    def _is_title(self, index: int, width: int) -> bool:
        rows = self.rows
        text = next(filter(str.strip, rows.get_row(index)))
        if text.startswith("#") and rows.lengths[index] not in (width, rows.lengths[index + 1]):
            return True
        if rows.filled_counts[index] > 1 or width == 1 or get_value_type(normalize_cell(text)):
            return False
        if rows.lengths[index] < width:
            return width > 2 or self._follows_blank_row(index + 1) or bool(self._is_header(index + 1))
        # A title that is padded with separators resembles an object with one known value.
        next_row = index + 1 + int(np.argmax(rows.filled_counts[index + 1 :][:_MAX_TITLE_ROWS] > 1))
        return (width > 2 and self._follows_blank_row(next_row)) or bool(self._is_header(next_row))

    def _is_header(self, index: int) -> bool | None:
        """Return whether a row differs from the rows below it as names do, or None if the evidence conflicts."""
        cells = self._sample_row(index)
        shift = self.has_row_names(slice(index + 1, None), int(self.rows.lengths[index]))
        columns = self._sample_columns(index, len(cells) + shift)[shift:]
        entries = [(cell, column, _get_column_type(column)) for cell, column in zip(cells, columns, strict=True)]
        if not (entries := [entry for entry in entries if entry[0] and entry[1]]):
            return not any(map(get_value_type, cells))
        values, repeats, name_count = [], [], 0
        for cell, column, column_type in entries:
            if column_type and get_value_type(cell) != column_type:
                name_count += cell not in column and not re.fullmatch(DASH, cell)
            elif get_value_type(cell):
                values.append((cell, column))
            if not column_type and (cell in column or len(set(column)) < len(column)):
                repeats.append(cell in column)
        if values:
            return _are_numeric_names(values, name_count, has_new_label=bool(repeats) and not any(repeats))
        if name_count or sum(bool(entry[2]) for entry in entries) > 1 or sum(repeats) <= 0.25 * len(repeats):
            return True
        return False if sum(repeats) >= 0.75 * len(repeats) or len(set(cells)) < len(cells) else None

    def has_row_names(self, body: slice, heading_count: int) -> bool:
        """Return whether each row starts with a distinct name that has no heading, as R's write.table writes."""
        rows = self.rows
        if np.any(rows.lengths[body] != heading_count + 1) or np.all(rows.trimmed_lengths[body] <= heading_count):
            return False
        is_measurement = re.fullmatch(r"-?\d*[.,]\d+|-\d+", rows.get_row(body.start, 1)[0].strip())
        names = rows.cells.take(rows.offsets[body])
        return self.allow_row_names and not is_measurement and len(names.unique()) == len(names) > 1

    def check_header_is_unique(self, top: int) -> None:
        """Raise `InputError` if a later row repeats the header."""
        rows, names = self.rows, self._sample_row(top)
        if len(names) > 1 and not any(map(get_value_type, names)):
            matches = np.flatnonzero(pc.equal(rows.cells.take(rows.offsets[top + 1 :]), rows.get_row(top, 1)[0]))
            for index in top + 1 + matches[:_SAMPLE_ROWS]:
                if self._sample_row(index) == names:
                    raise InputError(f"{rows.describe_row(index).capitalize()} repeats the header. Delete it.")

    def is_units_row(self, index: int) -> bool:
        """Return whether a row has text above all numbers, and no label. Raise if it may be a second header."""
        cells, units, labels, has_placeholder = self._sample_row(index), [], [], False
        text_count = 0
        columns = self._sample_columns(index, len(cells))
        for name, cell, column in zip(self._sample_row(index - 1), cells, columns, strict=False):
            is_placeholder = bool(re.fullmatch(r"\W*|[\[(].*[\])]", cell))
            has_placeholder |= is_placeholder and bool(name)
            if not (len(column) > 2 and _get_column_type(column)):
                labels += [cell] * (not is_placeholder)
            elif cell in column or (get_value_type(cell) and cell[0] not in "[{"):
                return False
            elif cell:
                text_count += 1
                units += [cell] * (not re.fullmatch(DASH, cell))
        if text_count < 2 or not units:
            return False
        is_unit_like = not all(map(_NO_VALUE.fullmatch, units))
        if has_placeholder and is_unit_like and (not labels or all(unit[0] in "[(" for unit in units)):
            return True
        raise InputError(
            f"{self.rows.describe_row(index).capitalize()} has {units[0]!r} above numbers, like a second header.",
            hint=("Delete it if it holds names or units. If it is data, list that text in ", Parameter("missing"), "."),
        )

    def find_footnotes(self, start: int) -> int:
        """Return where the trailing single texts start. They must stand apart, unlike a truncated row."""
        rows, footnote_start = self.rows, len(self.rows)
        for index in range(len(rows) - 1, start, -1)[: _MAX_TITLE_ROWS * (_get_mode(rows.filled_counts[start:]) > 1)]:
            text = normalize_cell(rows.get_row(index, rows.trimmed_lengths[index])[-1])
            if rows.filled_counts[index] > 1 or get_value_type(text):
                break
            if self._follows_blank_row(index) or _FOOTNOTE.match(text):
                footnote_start = index
        return footnote_start

    def match_summary_label(self, start: int, index: int) -> re.Match[str] | None:
        """Match a label that names a statistic in a row of numbers, unless a row above has it."""
        cells = self._sample_row(index)
        match = next(filter(None, map(SUMMARY_LABEL.fullmatch, cells)), None)
        if not match or not any(map(get_value_type, cells)):
            return None
        labels_above = self._get_column(slice(start, index), cells.index(match[0]))
        return None if match[0] in map(str.strip, labels_above) else match

    def _get_column(self, body: slice, column: int) -> list[str]:
        return self.rows.cells.take(self.rows.offsets[body][self.rows.lengths[body] > column] + column).to_pylist()

    def find_summary_rows(self, start: int, stop: int) -> int:
        """Return where the trailing rows start whose numbers are the labelled statistics of the rows above."""
        statistics: list[str] = []
        while (index := stop - len(statistics) - 1) > start + 1 and (label := self.match_summary_label(start, index)):
            statistics.insert(0, str(label.lastgroup))
        for first in range(stop - len(statistics), stop):
            summaries = list(enumerate(statistics[first - stop :], first))
            # An ordinary row can equal a maximum or a count by chance, so one of those alone is no evidence.
            is_ambiguous = first == stop - 1 and statistics[-1] not in ("sum", "mean")
            if not is_ambiguous and all(self._is_summary(slice(start, first), *summary) for summary in summaries):
                return first
        return stop

    def _is_summary(self, body: slice, index: int, statistic: str) -> bool:
        """Return whether most of a row's numbers equal ``statistic``. Means do not count: totals average a rate."""
        match_count = mismatch_count = 0
        for column, cell in enumerate(self._sample_row(index)):
            if get_value_type(cell) == "number":
                cells = [*map(normalize_cell, self._get_column(body, column))]
                cells = [text for text in cells if text not in self.markers]
                if any(_equals_statistic(cell, cells, mark, statistic) for mark in ".,"):
                    match_count += 1
                else:
                    mismatch_count += not any(_equals_statistic(cell, cells, mark, "mean") for mark in ".,")
        return match_count > mismatch_count


def _equals_statistic(cell: str, column: list[str], decimal: str, statistic: str) -> bool:
    """Return whether ``cell`` is the ``statistic`` of ``column``, to the precision that it is written in."""
    values = parse_numbers(column, decimal)
    if len(values := values[np.isfinite(values)]) < 2 or (statistic == "sum" and not values.any()):
        return False
    digit_count = len(match[1]) if (match := re.search(rf"[{decimal}](\d+)", cell)) else 0
    # The addends of a sum may be rounded too.
    tolerance = 0.51 * 10.0**-digit_count * (len(values) ** 0.5 if statistic == "sum" and digit_count else 1)
    with np.errstate(all="ignore"):
        deviations = np.array([values.std(), values.std(ddof=1)])
        derived = {"std": deviations, "sem": deviations / len(values) ** 0.5, "count": len(values)}
        derived["cv"] = np.outer([1, 100], deviations / values.mean())
        expected = derived[statistic] if statistic in derived else getattr(np, statistic)(values)
        return bool(np.isclose(parse_numbers([cell], decimal)[0], expected, rtol=1e-9, atol=tolerance).any())


def _get_mode(counts: np.ndarray) -> int:
    return mode(counts[:_SAMPLE_ROWS].tolist())


def _get_column_type(column: list[str]) -> str | None:
    types = [get_value_type(cell) for cell in column[:50] if not re.fullmatch(DASH, cell)]
    return mode(types) if types and types.count(mode(types)) > 0.8 * len(types) else None


def _are_numeric_names(values: list[tuple[str, list[str]]], name_count: int, *, has_new_label: bool) -> bool | None:
    """Return whether the numbers in (cell, column below) pairs are names: years, wavelengths, or pandas' 0, 1, 2."""
    steps = np.diff(np.nan_to_num(parse_numbers([cell for cell, _ in values], "."), posinf=0, neginf=0))
    is_new = any(cell not in column for cell, column in values)
    is_increasing = is_new and bool(np.all(steps > 0))
    if is_new and all(_YEAR.fullmatch(cell) for cell, _ in values) and (is_increasing or np.all(steps < 0)):
        below = [cell for _, column in values for cell in column]
        year_count = sum(bool(_YEAR.fullmatch(cell)) for cell in below)
        is_series = len(steps) > 0 and np.all(np.abs(steps) <= 10)
        has_other_scale = len(steps) > 0 and not any(re.fullmatch(r"[12]\d{3}", cell) for cell in below)
        if year_count < len(below) and (name_count or is_series or has_other_scale):
            return True
        # Above years, evenly spaced years are data only if the next row is spaced alike.
        next_steps = np.diff(parse_numbers([column[0] for _, column in values], "."))
        is_unusual = is_series and not np.ptp(steps) and np.any(next_steps != steps)
        if not name_count and (2 * year_count <= len(below) or is_unusual):
            return None
    if name_count:
        return True if name_count >= len(values) or is_increasing else None
    if not is_increasing or len(steps) < 2:
        return False
    has_evidence = any(len(column) > 20 or any("." in cell for cell in column) for _, column in values)
    is_even = np.ptp(steps) == 0 and (steps[0] == 1 or len(steps) > 4)
    return bool(has_evidence and (is_even or (has_new_label and len(steps) > 4)))
