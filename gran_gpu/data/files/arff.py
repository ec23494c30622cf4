"""Weka's ARFF format and KEEL's variant of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gran_gpu.data.files.grid import Grid, Rows
from gran_gpu.data.files.source import check_cell_count
from gran_gpu.data.files.syntax import normalize_cell
from gran_gpu.errors import InputError
from gran_gpu.messages import Message

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_NAME = rf"({_QUOTED}|[^\s{{]+)"
_ATTRIBUTE = re.compile(rf"(?i){_NAME}\s*(?:\{{(.*)\}}|(numeric|real|integer|string|date)\b\s*(.*))")
_CELL = re.compile(rf"(?:^|,)\s*((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,]+)")
_WEIGHT = re.compile(r"(?<=[\s,}])\{\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*\}$")
_COMMENT = re.compile(rf"(?m)((?:^|(?<=[,\s{{]))(?:{_QUOTED}))|%.*")
# The fields of Java's SimpleDateFormat, as strptime directives.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "E": "%a", "M": "%m", "d": "%d"}
_DATE_FIELDS |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "z": "%Z"}


def is_arff(text: str) -> bool:
    """Return whether the first line that is no comment is an ARFF declaration."""
    return bool(re.match(r"(?i)(\s*+%.*+)*+\s*@(relation|attribute)", text))


def read_arff(text: str) -> Grid:
    """Read dense or sparse ARFF, with its declared types, instance weights, and KEEL's inputs and outputs."""
    text = _COMMENT.sub(r"\1", text) if "%" in text else text
    if not (data := re.search(r"(?im)^[ \t]*@data\b", text)):
        raise InputError("The file has no @data line. It may be truncated.")
    names, types, levels, roles = list[str](), dict[int, str](), dict[int, list[str]](), dict[str, list[str]]()
    for statement in re.finditer(r"(?m)^[ \t]*@(\w+)(.*(?:\n(?![ \t]*@).*)*)", text[: data.start()]):
        keyword, arguments = statement[1].lower().removesuffix("s"), statement[2].replace("\n", " ").strip()
        if keyword in ("input", "output"):
            roles[keyword] = _split_cells(arguments)
        elif keyword == "attribute":
            if not (attribute := _ATTRIBUTE.match(arguments)):
                raise InputError(
                    f"Line {text.count('\n', 0, statement.start()) + 1} is '@attribute {arguments[:60]}', but needs a "
                    "name and one of numeric, real, integer, string, date or {values}."
                )
            name, values, type_name, date_format = attribute.groups()
            if values is not None:
                levels[len(names)] = [normalize_cell(level) for level in _split_cells(values) if level not in ("?", "")]
            if (type_name := (type_name or "nominal").lower()) != "date":
                types[len(names)] = type_name if type_name in ("nominal", "string") else "numeric"
            elif date_format:
                types[len(names)] = re.sub(r"'([^']*)'|([A-Za-z])\2*", _translate_date_field, _unquote(date_format))
            names.append(_unquote(name))
    if not names:
        raise InputError("The file has no @attribute lines before @data.")
    indices = {name.casefold(): index for index, name in enumerate(names)}
    if unknown := [name for listed in roles.values() for name in listed if name.casefold() not in indices]:
        raise InputError(f"@inputs or @outputs lists {unknown[0]!r}, but no @attribute has that name.")
    inputs, outputs = ([indices[name.casefold()] for name in roles.get(role, [])] for role in ("input", "output"))
    lines, weights = text[data.end() :].split("\n"), dict[int, float]()
    check_cell_count(sum(map(bool, lines)) * len(names), len(names))
    defaults = [(levels.get(index) or "?0"[types.get(index) == "numeric"])[0] for index in range(len(names))]
    rows = Rows.from_records(_split_instances(lines, text.count("\n", 0, data.end()) + 1, defaults, weights))
    return replace(
        rows.to_grid(slice(0, None), names, range(len(names))),
        format_name="KEEL" if roles else "ARFF",
        notes=(Message("Read the instance weights as the objects' weights."),) * bool(weights),
        declared_types=types,
        levels=levels,
        excluded=tuple(sorted({*outputs, *set(range(len(names))).difference(inputs or range(len(names)))})),
        target=outputs[0] if outputs else None,
        decimal_marks=frozenset("."),
        weights=np.array([weights.get(line_number, 1) for line_number in rows.line_numbers]) if weights else None,
    )


def _split_instances(
    lines: list[str], first_line: int, defaults: list[str], weights: dict[int, float]
) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells), and fill ``weights``. A sparse instance has ``defaults`` in the omitted columns."""
    for line_number, line in enumerate(map(str.strip, lines), first_line):
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            weights[line_number], line = float(weight[1]), line[: weight.start()].rstrip(", \t")
        if not line.startswith("{"):
            is_spaced = len(defaults) > 1 and "," not in (re.sub(_QUOTED, "", line) if "'" in line else line)
            yield line_number, [*map(_unquote, re.findall(_NAME, line))] if is_spaced else _split_cells(line)
            continue
        entries = {int(index): _unquote(cell.strip()) for index, cell in _SPARSE_CELL.findall(line[1:-1])}
        if line[-1] != "}" or _SPARSE_CELL.sub("", line).strip("{}, \t") or max(entries, default=0) >= len(defaults):
            raise InputError(f"Line {line_number} must have the form {{index value, ...}}, for declared attributes.")
        cells = defaults.copy()
        for index, cell in entries.items():
            cells[index] = cell
        yield line_number, cells


def _split_cells(line: str) -> list[str]:
    return [_unquote(cell.strip()) for cell in (_CELL.findall(line) if re.search("['\"]", line) else line.split(","))]


def _unquote(token: str) -> str:
    if not (token.endswith(("'", '"')) and re.fullmatch(_QUOTED, token)):
        return token
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t", "r": "\r"}.get(escape[1], escape[1]), token[1:-1])


def _translate_date_field(field: re.Match[str]) -> str:
    return field[1] if field[1] is not None else _DATE_FIELDS.get(field[0]) or _DATE_FIELDS.get(field[2], field[0])
