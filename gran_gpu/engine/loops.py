"""Serial loops that run as plain Python for a small job, and compiled for a large one."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np

from gran_gpu.engine.cpu.compiler import compiled
from gran_gpu.engine.dispatch import should_compile
from gran_gpu.engine.placement import WorkEstimate

_compile_once = cache(compiled)


def select_loop[Loop: Callable[..., Any]](loop: Loop, array: np.ndarray, estimate: WorkEstimate) -> Loop:
    """Return ``loop``, compiled if a job of size ``estimate`` on ``array`` justifies it."""
    return cast("Loop", _compile_once(loop)) if should_compile(array, estimate) else loop
