"""The steps around every analysis: validation and settings before it, and output after it."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.cli.scheduler",
    "gran_gpu.data.files",
    "gran_gpu.engine.placement",
    "gran_gpu.plots",
    "gran_gpu.settings",
    "numpy",
]

import json
import math
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

import gran_gpu.plots as plots
from gran_gpu.cli.errors import print_notice
from gran_gpu.cli.options import RunOptions, get_given_options
from gran_gpu.cli.scheduler import connect_to_scheduler
from gran_gpu.data.files import validate_output_path
from gran_gpu.engine.placement import move_to_backend
from gran_gpu.reports.layout import Report, render_text
from gran_gpu.settings import config

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MIN_TEXT_WIDTH, _MAX_TEXT_WIDTH = 40, 100


@contextmanager
def prepare_run(
    running: RunOptions, source: str, output: str | None = None, suffixes: Sequence[str] = ()
) -> Iterator[None]:
    """Validate the output paths and the backend before any work starts, and apply the settings."""
    for path, allowed_suffixes in ((output, suffixes), (running.plot, PLOT_SUFFIXES)):
        if path is not None:
            validate_output_path(path, source, allowed_suffixes)
    with ExitStack() as stack:
        settings = get_given_options(backend=running.backend, threads=running.threads)
        stack.enter_context(
            config(**settings, dtype="float32" if running.float32 else None, progress=sys.stderr.isatty())
        )
        if running.scheduler is not None:
            stack.enter_context(config(executor=stack.enter_context(connect_to_scheduler(running.scheduler))))
        move_to_backend(np.empty(0))  # raises BackendError if the backend is unavailable
        yield


def present_result(
    running: RunOptions,
    build_report: Callable[[], Report],
    build_record: Callable[[], object],
    build_figure: Callable[[ModuleType], Figure],
) -> None:
    """Save the plot if requested, then print the report or the JSON record. ``build_figure`` receives `plots`."""
    if running.plot is not None:
        save_plot(build_figure(plots), running.plot)
    print_result(build_record() if running.json else build_report(), as_json=running.json)


def save_plot(figure: Figure, path: str) -> None:
    """Write ``figure`` to ``path``, and print a notice."""
    plots.save_figure(figure, path)
    print_notice(f"Wrote {path}.")


def print_result(result: object, *, as_json: bool) -> None:
    """Print a record as JSON, or a report as text."""
    if as_json:
        text = json.dumps(_convert_to_json(result), allow_nan=False)
    else:
        terminal_width = shutil.get_terminal_size((_MAX_TEXT_WIDTH, 0)).columns
        text = render_text(cast("Report", result), min(_MAX_TEXT_WIDTH, max(_MIN_TEXT_WIDTH, terminal_width)))
    print(text, flush=True)


def _convert_to_json(value: object) -> object:
    """Convert ``value`` to JSON's types. Infinity and NaN become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str | int) else _convert_to_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
