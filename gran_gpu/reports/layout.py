"""A report is a list of paragraphs and grids, rendered as text or HTML. Text from the input is always escaped."""

from __future__ import annotations

__lazy_modules__ = ["rich.cells"]

import html
import math
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Integral, Real

from rich.cells import cell_len

from gran_gpu.utils.text import escape_control_characters, shorten_text

MAX_ROWS = 20
_MAX_CELL_LENGTH = 100


@dataclass(frozen=True)
class Grid:
    """Rows of text and numbers under headings. None is an empty cell."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    wrap_width: int | None = None
    """If set, text is never truncated, and continues on further lines beyond this many characters."""

    def is_numeric(self, column_index: int) -> bool:
        """Return whether the column contains a number, and is therefore aligned right."""
        return any(isinstance(row[column_index], Real) for row in self.rows)

    def format_rows(self) -> list[Sequence[str]]:
        """Return the headings and then each row, as text."""
        max_length = _MAX_CELL_LENGTH if self.wrap_width is None else sys.maxsize
        columns = zip(self.headings, *self.rows, strict=True)
        return list(zip(*(_format_column(column, max_length) for column in columns), strict=True))


type Report = list[str | Grid]


def _format_column(cells: Sequence[object], max_length: int) -> list[str]:
    """Format all floats of a column with the same number of decimals, so that they align."""
    magnitudes = [abs(float(cell)) for cell in cells if isinstance(cell, Real) and not isinstance(cell, Integral)]
    maximum = max(filter(math.isfinite, magnitudes), default=0)
    float_format = ".2e" if 0 < maximum < 1e-3 else ",.4f" if maximum < 100 else ",.1f" if maximum < 1e6 else ",.0f"

    def format_cell(cell: object) -> str:
        if isinstance(cell, Real):
            return f"{int(cell):,}" if isinstance(cell, Integral) else format(float(cell), f"z{float_format}")
        return "" if cell is None else shorten_text(cell, max_length)

    return [format_cell(cell) for cell in cells]


def sample_indices(count: int, max_count: int = MAX_ROWS) -> list[int]:
    """Return up to ``max_count`` indices below ``count``, with both ends.

    They are spaced geometrically, because a chain of subsets changes fastest at its start.
    """
    if count <= max_count:
        return list(range(count))
    indices = [0]
    for remaining_count in range(max_count - 1, 0, -1):
        next_index = indices[-1] + 1
        indices.append(max(next_index, round(next_index * (count / next_index) ** (1 / remaining_count)) - 1))
    return indices


def render_text(report: Report, width: int = 100) -> str:
    """Wrap the paragraphs to ``width`` characters, and align the grids between blank lines."""
    lines: list[str] = []
    for element in report:
        if isinstance(element, Grid):
            lines += ["", *_render_text_grid(element), ""]
        else:
            text = escape_control_characters(element)
            lines += textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]
    return "\n".join(line for index, line in enumerate(lines) if line or (index and lines[index - 1])).rstrip("\n")


def _render_text_grid(grid: Grid) -> Iterator[str]:
    rows = grid.format_rows()
    if grid.wrap_width is not None:
        wrap = textwrap.TextWrapper(grid.wrap_width, subsequent_indent="  ", break_on_hyphens=False).wrap
        rows = [line for row in rows for line in zip_longest(*map(wrap, row), fillvalue="")]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    is_numeric = [grid.is_numeric(index) for index in range(len(widths))]

    def pad_cell(column_index: int, text: str) -> str:
        padding = " " * (widths[column_index] - cell_len(text))
        return padding + text if is_numeric[column_index] else text + padding

    for row in rows:
        yield ("  " + "  ".join(pad_cell(index, text) for index, text in enumerate(row))).rstrip()


def render_html(report: Report) -> str:
    """Render the paragraphs and grids as one HTML element."""
    elements = (
        _render_html_grid(element) if isinstance(element, Grid) else f"<p>{_escape_html(element)}</p>"
        for element in report
        if element
    )
    # These classes stop a notebook from typesetting $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'


def _render_html_grid(grid: Grid) -> str:
    alignments = ["right" if grid.is_numeric(index) else "left" for index in range(len(grid.headings))]

    def render_row(tag: str, texts: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{alignment}">{_escape_html(text)}</{tag}>'
            for alignment, text in zip(alignments, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    headings, *rows = grid.format_rows()
    body = "".join(render_row("td", row) for row in rows)
    return f"<table><thead>{render_row('th', headings)}</thead><tbody>{body}</tbody></table>"


def _escape_html(text: str) -> str:
    # JupyterLab ignores the classes, but does not match a formula across elements.
    return html.escape(escape_control_characters(text)).replace("$", "<span>$</span>")
