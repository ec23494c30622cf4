"""Excel and OpenDocument workbooks. calamine allocates a sheet's whole rectangle, so sizes are checked first."""

from __future__ import annotations

__lazy_modules__ = ["openpyxl", "openpyxl.utils", "python_calamine"]

import io
import re
import struct
import zlib
from dataclasses import replace
from datetime import timedelta
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
from openpyxl import load_workbook
from openpyxl.utils import column_index_from_string, range_boundaries
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gran_gpu.data.files.grid import Grid, Rows
from gran_gpu.data.files.layout import locate_table
from gran_gpu.data.files.source import ReadOptions, check_byte_count, check_cell_count
from gran_gpu.data.files.syntax import UNSAVED_FORMULA
from gran_gpu.errors import InputError
from gran_gpu.messages import Message, Parameter

type Records = dict[int, list[object]]  # The values of each row, by its number from 1.
type Range = tuple[int, int, int, int]  # First column, first row, last column and last row, from 1.

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_CELLS = 20_000_000
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_CELL_START = rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,10})["'][^>]*(?<!/)>"""


def read_workbook(data: bytes, options: ReadOptions) -> Grid:
    """Read the sheet that ``options`` names, or else the largest visible one."""
    records, merged_ranges, name, notes = load_sheet(data, options)
    # A merged title or group heading must stay a single cell, so only rows of data are filled to the right.
    for left, top, _, bottom in merged_ranges:
        _fill_range(records, (left, top, left, bottom))
    grid = locate_table(convert_records(records, options), options)
    if ranges := [area for area in merged_ranges if area[0] < area[2] and area[1] in grid.line_numbers]:
        for area in ranges:
            _fill_range(records, area)
        grid = locate_table(convert_records(records, options), options)
    values = np.fromiter((value for row in records.values() for value in row), object)
    return replace(grid, format_name=f"Excel sheet {name!r}", notes=(*notes, *grid.notes), stored_cells=values)


def convert_records(records: Records, options: ReadOptions) -> Rows:
    """Format the values as text, with numbers in the decimal mark of ``options``."""

    def format_value(value: object) -> str:
        value = value.total_seconds() if isinstance(value, timedelta) else "" if value is None else value
        return str(value).replace(".", options.decimal or ".") if isinstance(value, float) else str(value)

    return Rows.from_records(((number, [*map(format_value, row)]) for number, row in records.items()), "row")


def load_sheet(data: bytes, options: ReadOptions) -> tuple[Records, list[Range], str, list[Message]]:
    """Return a sheet's values, merged ranges and name, and a note if other sheets are left out."""
    try:
        members = _read_archive(data) if data.startswith(b"PK") else {}
        ods_ranges = _scan_ods(members["content.xml"], len(data)) if "content.xml" in members else None
        book, sheet_xml = CalamineWorkbook.from_filelike(io.BytesIO(data)), _get_sheet_xml(members)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sizes = {sheet.name: 0 for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible}
        if options.sheet is not None:
            sizes = {_get_sheet_name(options.sheet, [sheet.name for sheet in sheets]): 0}
        for name in sizes if len(sizes) > 1 else ():
            sheet = None if sheet_xml else book.get_sheet_by_name(name, load_merged_cells=False)
            sizes[name] = sheet.height * sheet.width if sheet else len(re.findall(_CELL_START, sheet_xml[name]))
        name = max(sizes, key=sizes.__getitem__)
        if sheet_xml:
            records, merged_ranges = _load_xlsx(data, book, name, sheet_xml[name], members)
        else:
            sheet = book.get_sheet_by_name(name, load_merged_cells=ods_ranges is None)
            records = dict(enumerate(map(list, sheet.to_python(skip_empty_area=False)), 1))
            ranges = sheet.merged_cell_ranges if ods_ranges is None else []
            merged_ranges = [(left + 1, top + 1, right + 1, bottom + 1) for (top, left), (bottom, right) in ranges]
            merged_ranges += ods_ranges[book.sheet_names.index(name)] if ods_ranges else []
    except InputError:
        raise
    except (*_ARCHIVE_ERRORS, CalamineError, LookupError, SyntaxError, ValueError) as error:
        raise InputError(f"This is not an Excel workbook, or is truncated, corrupt or encrypted ({error}).") from None
    for row in records.values():
        row[:] = map(_normalize_value, row)
    count = sum(map(bool, sizes.values()))
    note = Message(f"Read the sheet {name!r}, the largest of {count}. Pass ", Parameter("sheet"), " to choose one.")
    return records, merged_ranges, name, [note] * (count > 1)


def _normalize_value(value: object) -> object:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)  # A workbook stores every number as a float.
    return None if value == "" else value


def _read_archive(data: bytes) -> dict[str, bytes]:
    with ZipFile(io.BytesIO(data)) as archive:
        check_byte_count(sum(member.file_size for member in archive.infolist()), len(data))
        members = {name: archive.read(name) for name in archive.namelist()}
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.bin").fullmatch, members):
        if record := re.search(rb"(?s)\x94\x01\x10(.{16})", members[name]):  # BrtWsDim: an .xlsb sheet's rectangle.
            _, last_row, _, last_column = struct.unpack("<4I", record[1])
            check_cell_count((last_row + 1) * (last_column + 1), max_cells=MAX_CELLS)
    return members


def _get_sheet_xml(members: dict[str, bytes]) -> dict[str, bytes]:
    """Return the XML of each sheet of an .xlsx file, by name."""
    if "xl/workbook.xml" not in members:
        return {}
    relations = ElementTree.fromstring(members["xl/_rels/workbook.xml.rels"])
    paths = {item.get("Id"): "xl/" + item.get("Target", "").removeprefix("/").removeprefix("xl/") for item in relations}
    sheets = [sheet.attrib for sheet in ElementTree.fromstring(members["xl/workbook.xml"]).iterfind(".//{*}sheet")]
    return {sheet["name"]: members[paths[sheet[key]]] for sheet in sheets for key in sheet if key.endswith("}id")}


def _load_xlsx(
    data: bytes, book: CalamineWorkbook, name: str, xml: bytes, members: dict[str, bytes]
) -> tuple[Records, list[Range]]:
    references = re.findall(_CELL_START, xml)
    row_numbers = {int(number) for number in {number for _, number in references}}
    width = max((column_index_from_string(letters.decode()) for letters in dict(references)), default=0)
    check_cell_count(len(references), max_cells=MAX_CELLS)
    string_lengths = [*map(len, re.split(rb"<(?:\w+:)?si\b", members.get("xl/sharedStrings.xml", b""))[1:])]
    check_byte_count(sum(string_lengths[int(index)] for index in re.findall(rb't="s"[^>]*><(?:\w+:)?v>(\d+)', xml)))
    records: Records
    if max(row_numbers, default=0) * width <= min(MAX_CELLS, max(1 << 20, 4 * len(references))):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        records = dict(enumerate(map(list, sheet.to_python(skip_empty_area=False)), 1))
    else:  # Most of the rectangle is empty. openpyxl is slower per cell, but allocates only the rows that exist.
        check_cell_count(max(row_numbers), max_cells=MAX_CELLS)
        records = _load_sparse_xlsx(data, name, row_numbers)
    # A library that writes formulas without computing them leaves no value, or 0 and a request to recompute.
    formulas = re.findall(_CELL_START + rb"\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]+))?", xml)
    is_stale = b"fullCalcOnLoad" in members["xl/workbook.xml"] and all(value == b"0" for *_, value in formulas)
    empty_texts = set(re.findall(rb'\br="([A-Z]+\d+)"[^>]*t="str"', xml)) if formulas else set()
    for letters, number, value in formulas:
        if is_stale or not (value or letters + number in empty_texts):
            row, column = records.setdefault(int(number), []), column_index_from_string(letters.decode())
            row += [None] * (column - len(row))
            row[column - 1] = UNSAVED_FORMULA
    width = max((len(row) for row in records.values() if len(row) - row.count(None) > 1), default=1)
    check_cell_count(len(records) * width, max_cells=MAX_CELLS)
    for row in records.values():
        row += [None] * (width - len(row))
    return records, [range_boundaries(area.decode()) for area in re.findall(rb'mergeCell ref="([A-Z\d:]+)"', xml)]


def _load_sparse_xlsx(data: bytes, name: str, row_numbers: set[int]) -> Records:
    sheet, records, cell_count = load_workbook(io.BytesIO(data), read_only=True, data_only=True)[name], {}, 0
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number in row_numbers:
            check_cell_count(cell_count := cell_count + len(row), max_cells=MAX_CELLS)
            records[number] = list(row)
    return records


def _scan_ods(xml: bytes, size_bytes: int) -> list[list[Range]]:
    """Check the size of all sheets with their repeats expanded, and return the merged ranges of each."""
    merged_ranges: list[list[Range]] = []
    row = column = row_repeats = height = width = cell_count = text_bytes = 0
    pattern = rb"(?s)<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*|/|)>(.*?)(?=<table:|\Z)"
    for tag, attributes, content in (match.groups() for match in re.finditer(pattern, xml)):
        counts = {key: int(value) for key, value in re.findall(rb"number-(\w+-\w+)\s*=\s*.(\d+)", attributes)}
        if tag == b"table":
            merged_ranges.append([])
            cell_count, row, row_repeats, height, width = cell_count + height * width, 1, 0, 0, 0
        elif tag == b"table-row":
            row, row_repeats, column = row + row_repeats, counts.get(b"rows-repeated", 1), 0
        else:
            column += (repeats := counts.get(b"columns-repeated", 1))
            if b"value" in attributes:
                height, width = row + row_repeats - 1, max(width, column)
                length = len(content) + sum(map(int, re.findall(rb"text:c\s*=\s*.(\d+)", content)))
                text_bytes += (length + len(attributes) * (b"string-value" in attributes)) * repeats * row_repeats
                row_span, column_span = counts.get(b"rows-spanned", 1), counts.get(b"columns-spanned", 1)
                if row_span * column_span > 1:
                    merged_ranges[-1].append((column, row, column + column_span - 1, row + row_span - 1))
    check_cell_count(cell_count + height * width, max_cells=MAX_CELLS)
    check_byte_count(text_bytes, size_bytes)
    return merged_ranges


def _fill_range(records: Records, area: Range) -> None:
    left, top, right, bottom = area
    for value in records.get(top, [])[left - 1 : left]:
        for row in filter(None, map(records.get, range(top, min(bottom, next(reversed(records))) + 1))):
            row[left - 1 : right] = [value] * len(row[left - 1 : right])


def _get_sheet_name(sheet: str | int, names: list[str]) -> str:
    aliases = {str(index): name for index, name in enumerate(names)} | {name.strip().casefold(): name for name in names}
    if (name := aliases.get(str(sheet).strip().casefold())) is None:
        raise InputError(Parameter("sheet"), f" is {sheet!r}, but the sheets are {', '.join(map(repr, names))}.")
    return name
