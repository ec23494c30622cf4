"""Delimited text, including Orange's tab-separated format."""

from __future__ import annotations

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gran_gpu.data.files.grid import Grid, Rows
from gran_gpu.data.files.layout import locate_table
from gran_gpu.data.files.source import ReadOptions, check_cell_count
from gran_gpu.data.files.syntax import FORMULA, get_value_type
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter

# In order of preference: commas occur inside the cells of other formats more often than the reverse.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_QUOTED_CELL = '"([^"]*(?:""[^"]*)*)"'
_ORANGE_TYPE = re.compile(r"|[cdfst]|continuous|discrete|numeric|nominal|string|text|time|\S+( \S+)+")
_ORANGE_ROLE = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S*)( |$))*")


def read_delimited(text: str, options: ReadOptions) -> Grid:
    """Return the table in ``text``."""
    rows, separator, notes = split_text(text, options)
    grid = _read_orange(rows) if separator == "\t" and options.header is not False else None
    # Rows with one cell more than the header have R's row names, or else an unquoted decimal comma.
    may_have_decimal_commas = separator == "," and re.search(r",\d+,\d+\b|^\d+,\d", text[:9999], re.MULTILINE)
    allow_row_names = not may_have_decimal_commas or bool(re.search(r'\n"|\d\.\d', text[:9999]))
    grid = grid or locate_table(rows, options, allow_row_names=allow_row_names)
    format_name = grid.format_name or f"{_SEPARATORS.get(separator, repr(separator))}-separated"
    return replace(grid, format_name=format_name, separator=separator, notes=(*notes, *grid.notes))


def split_text(text: str, options: ReadOptions) -> tuple[Rows, str, list[Message]]:
    """Return the rows, the separator (a space stands for any run of whitespace) and notes on stray quotes."""
    aliases = {name: character for character, name in _SEPARATORS.items()} | {"\\t": "\t", "spaces": " "}
    separator = aliases.get(options.separator or "", options.separator)
    if separator is not None and (not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'):
        raise InputError(Parameter("separator"), f" is {separator!r}, but must be one character, 'tab' or 'space'.")
    if excel_directive := re.match(r'"?sep=(.)"?[ \t]*(?=\n)', text):
        text, separator = text[excel_directive.end() :], separator or excel_directive[1]
    separator = separator or _infer_separator(text, options)
    separator_count = text.count(separator) - (2 * text.count("  ") - text.count("\t") if separator == " " else 0)
    check_cell_count(separator_count + text.count("\n"))
    stray_lines: list[int] = []
    if '"' in text:
        rows = Rows.from_records(_split_quoted(text, separator, stray_lines))
    else:
        lines = pc.split_pattern(pa.array([text.encode(errors="replace")], pa.large_string()), "\n").values
        lines = pc.ascii_trim_whitespace(lines) if separator == " " else lines
        lists = pc.ascii_split_whitespace(lines) if separator == " " else pc.split_pattern(lines, separator)
        rows = Rows(lists, np.arange(1, len(lines) + 1))
    rows.cells = unescape_formulas(rows.cells)
    return rows, separator, [Message(f"Read the unpaired quote in line {line} as text.") for line in stray_lines[:1]]


def unescape_formulas(cells: pa.Array) -> pa.Array:
    """Remove the apostrophe that `write_arrays` puts before a cell that resembles a formula."""
    is_escaped = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1") if is_escaped else cells


def build_cell_pattern(separator: str, padding: str = " *") -> str:
    """Return the pattern of a cell that is wholly quoted, apart from ``padding``, or does not start with a quote."""
    delimiters = f"\n{re.escape(separator)}"
    return f'(?:{padding}{_QUOTED_CELL}{padding}| *[^" {delimiters}][^{delimiters}]*| *)'


def _split_quoted(text: str, separator: str, stray_lines: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells). A line whose quote would absorb other rows is appended to ``stray_lines``."""
    text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n"))) if separator == " " else text
    cell, start, line_number, width = build_cell_pattern(separator), 0, 1, 0
    pattern = re.compile(f"(?m)(?P<valid>(?:{cell}{re.escape(separator)})*+{cell}$)|.*\n?.*")
    while start < len(text) and (match := pattern.match(text, start)):
        record, is_valid = match[0], match["valid"] is not None
        if not is_valid and record.partition("\n")[0].count('"') % 2 == 0:
            record = record.partition("\n")[0]
        elif (not is_valid or "\n" in record) and _are_rows(record, separator, width, is_valid):
            record = record.partition("\n")[0]
            stray_lines.append(line_number)
        elif not is_valid:
            hint = 'Close the quote, or write a literal one as """". The file may be truncated.'
            raise InputError(f"Line {line_number} opens a quote that is not closed.", hint=hint)
        yield line_number, (cells := _split_record(record, separator))
        width = len(cells) if record else width
        start, line_number = start + len(record) + 1, line_number + record.count("\n") + 1


def _split_record(record: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True, strict=True))
    # Keep the quotes that do not enclose a whole cell, as in "Big" Joe.
    delimiter = re.escape(separator)
    cells = re.findall(rf"(?:^|{delimiter}) *(?:{_QUOTED_CELL} *?(?={delimiter}|\Z)|([^{delimiter}]*))", record)
    return [quoted.replace('""', '"') or bare for quoted, bare in cells]


def _are_rows(record: str, separator: str, width: int, is_valid: bool) -> bool:
    """Return whether the lines that a quote joins are rows. A record that ``is_valid`` CSV needs more evidence."""
    rows = [_split_record(line, separator) for line in record.split("\n") if line.strip()]
    if any(len(row) != (width or len(rows[0])) for row in rows):
        return False
    types = {tuple(get_value_type(cell.strip(' "')) for cell in row) for row in rows}
    has_equal_types = len(types) == 1 and (any(types.pop()) or min(len(rows), width + 1) > 2)
    return '"' in map(str.strip, rows[0]) or (len(rows) > 1 and (has_equal_types or not is_valid))


def _infer_separator(text: str, options: ReadOptions) -> str:
    """Return the separator that gives the first lines the most uniform cell count."""
    sample = text[: text.find("\n", 1 << 20) + 1 or None]
    lines = [line.strip(" ") for line in sample.split("\n", 999) if line.strip()][:60]
    if len(lines) > 1 and not re.search(r"[,;|\t]", lines[0]) and any(re.search(r"\d,\d", line) for line in lines[1:]):
        cells = [line for line in lines[1:] if line not in options.markers]
        if all(get_value_type(cell) and re.fullmatch(r"[^,]*(,\d\S*( \D+)?)?", cell) for cell in cells):
            if options.decimal:
                return ";"
            if all(cell.count(",") < 2 and not re.search(r",\d*\.", cell) for cell in cells):
                hint = ("Pass ", Parameter("decimal", ","), " for one, or ", Parameter("separator", ","), " for two.")
                raise InputError(f"Lines such as {cells[0]!r} below one heading may be one number or two.", hint=hint)
    uniformity = {}
    for separator in _SEPARATORS:
        lengths = [len(_split_record(line, separator)) if separator in line else 1 for line in lines]
        if (body := lengths[len(lengths) // 3 :]) and 2 * sum(length > 1 for length in body) >= len(body):
            uniformity[separator] = max(Counter(length for length in lengths if length > 1).values()) / len(lengths)
    if (space_uniformity := uniformity.pop(" ", 0)) >= max([0.6, *uniformity.values()]) and "\t" not in uniformity:
        words = lines[len(lines) // 2].split()
        if not uniformity or (space_uniformity and all(re.fullmatch(r"[^,;|]*|[-+]?\d+,\d+", word) for word in words)):
            return " "
    return max(uniformity, key=uniformity.__getitem__, default=",")


def _read_orange(rows: Rows) -> Grid | None:
    """Read a table whose second and third lines give each column's type and role. Return None for any other."""
    header = {rows.line_numbers[index]: rows.get_row(index) for index in range(min(3, len(rows)))}
    names, types, roles = ([cell.strip() for cell in header.get(line_number, [])] for line_number in (1, 2, 3))
    start = int(np.searchsorted(rows.line_numbers, 4))
    if start == len(rows) or not (all(map(_ORANGE_TYPE.fullmatch, types)) and all(map(_ORANGE_ROLE.fullmatch, roles))):
        return None
    # Data can resemble these lines, so require a keyword, or types that fit the first row and a column with no role.
    pairs = zip(types, rows.get_row(start), strict=False)
    has_types = any(name and (" " not in name or cell in name.split()) for name, cell in pairs)
    has_keyword = {"class", "meta", "ignore", "continuous", "discrete"}.intersection([*types, *" ".join(roles).split()])
    if not names or not (has_keyword or (has_types and len(types) == len(names) and "" in (roles or [""]))):
        return None
    flags = [{flag[0] for flag in role.split() if "=" not in flag} for role in roles[: len(names)]]
    type_names = {"d": "nominal", "discrete": "nominal", "nominal": "nominal", "s": "string", "string": "string"}
    declared_types = {index: "nominal" if " " in name else type_names.get(name, "") for index, name in enumerate(types)}
    return replace(
        rows.to_grid(slice(start, None), names, range(len(names))),
        format_name="Orange",
        declared_types={index: name for index, name in declared_types.items() if name and index < len(names)},
        excluded=tuple(index for index, column_flags in enumerate(flags) if column_flags),
        target=next((index for index, column_flags in enumerate(flags) if "c" in column_flags), None),
    )
