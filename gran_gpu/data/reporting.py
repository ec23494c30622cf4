"""Warnings about the data, attributed to the user's call."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from gran_gpu.errors import DataWarning
from gran_gpu.messages import MessagePart

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


def warn_about_data(*parts: MessagePart, hint: str | tuple[MessagePart, ...] | None = None) -> None:
    """Issue a `DataWarning` from the first stack frame outside this package."""
    warnings.warn(DataWarning(*parts, hint=hint), stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))
