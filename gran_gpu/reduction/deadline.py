"""The timeout of an exact search."""

from __future__ import annotations

import math
import time
import warnings

from gran_gpu.messages import Function, Message, MessagePart, Parameter
from gran_gpu.settings import get_settings
from gran_gpu.utils.validation import validate_number

_WARNING_DELAY_SECONDS = 30.0
_TIMEOUT_HINT = "Bound it with ", Parameter("timeout"), "."
NO_TIMEOUT_HINT = "It has no timeout, unlike ", Function("all_reducts"), " and ", Function("minimum_reduct"), "."


class DeadlineExceededError(Exception):
    """The timeout has expired. The exact functions catch this, and return a partial result."""


class Deadline:
    """A timeout in seconds. With no timeout and no progress display, a long search warns once, ending with ``hint``."""

    def __init__(self, timeout: float | None, hint: tuple[MessagePart, ...] = _TIMEOUT_HINT) -> None:
        if timeout is not None:
            validate_number("timeout", timeout)
        start_time, should_warn = time.monotonic(), timeout is None and not get_settings().progress
        self._end_time = math.inf if timeout is None else start_time + timeout
        self._warning_time = start_time + _WARNING_DELAY_SECONDS if should_warn else math.inf
        self._hint = hint

    def get_remaining_seconds(self) -> float:
        """Return the time until the timeout expires, which is negative afterwards."""
        return self._end_time - time.monotonic()

    def check_timeout(self) -> None:
        """Raise `DeadlineExceededError` if the timeout has expired."""
        current_time = time.monotonic()
        if current_time >= self._end_time:
            raise DeadlineExceededError
        if current_time >= self._warning_time:
            self._warning_time = math.inf
            message = Message(f"This exact search is still running after {_WARNING_DELAY_SECONDS:g} s. ", *self._hint)
            warnings.warn(UserWarning(message), stacklevel=2)
