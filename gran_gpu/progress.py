"""Progress reporting for long computations."""

from __future__ import annotations

__lazy_modules__ = ["rich.console", "rich.progress"]

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress, TaskID

from gran_gpu.settings import get_settings

_DISPLAY_DELAY_SECONDS = 1.0


class _ProgressBars:
    """Nested progress bars on standard error. Nothing is drawn or imported for work that ends quickly."""

    def __init__(self) -> None:
        self.start_time = time.monotonic()
        self.display: Progress | None = None
        self.task_ids: dict[str, TaskID] = {}

    def __call__(self, label: str, completed: int, total: int) -> None:
        if self.display is None:
            if time.monotonic() - self.start_time < _DISPLAY_DELAY_SECONDS:
                return
            console = Console(stderr=True)
            self.display = Progress(console=console, transient=True, disable=not console.is_terminal)
            self.display.start()
        if label not in self.task_ids:
            self.task_ids[label] = self.display.add_task(label)
        self.display.update(self.task_ids[label], completed=completed, total=total)

    def remove_bar(self, label: str) -> None:
        if self.display is not None and label in self.task_ids:
            self.display.remove_task(self.task_ids.pop(label))

    def close(self) -> None:
        if self.display is not None:
            self.display.stop()


_active_bars: ContextVar[_ProgressBars | None] = ContextVar("gran_gpu.progress_bars", default=None)


@contextmanager
def track_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each completed amount of work, out of ``total``."""
    callback, completed = get_settings().progress, 0

    def advance(amount: int) -> None:
        nonlocal completed
        completed += amount
        if callable(callback):
            callback(label, completed, total)

    with ExitStack() as stack:
        if callback is True:
            if (bars := _active_bars.get()) is None:
                bars = _ProgressBars()
                stack.callback(_active_bars.reset, _active_bars.set(bars))
                stack.callback(bars.close)
            stack.callback(bars.remove_bar, label)
            callback = bars
        yield advance
