"""The exceptions and warnings that the package raises."""

from __future__ import annotations

from gran_gpu.messages import Message, MessagePart, Parameter, Row


class StructuredError(Exception):
    """An exception whose references to parameters and rows stay separate from its text."""

    def __init__(self, *parts: MessagePart, hint: str | tuple[MessagePart, ...] | None = None) -> None:
        self.reason = Message(*parts)
        self.hint = None if hint is None else Message(*hint) if isinstance(hint, tuple) else Message(hint)
        super().__init__(f"{self.reason} {self.hint}" if self.hint else str(self.reason))

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter that ``reason`` refers to."""
        return next((part.name for part in self.reason.parts if isinstance(part, Parameter)), None)

    @property
    def row(self) -> int | None:
        """The index, from 0, of the first input row that ``reason`` refers to."""
        return next((part.index for part in self.reason.parts if isinstance(part, Row)), None)


class InputError(StructuredError, ValueError):
    """The data or an argument is invalid.

    Attributes
    ----------
    reason : str
        The cause.
    hint : str or None
        How to correct the input.
    parameter : str or None
        The invalid parameter.
    row : int or None
        The invalid row, counted from 0.

    Examples
    --------
    >>> error = InputError(Parameter("weights"), " is negative in ", Row(3), ".", hint="Use weights of 0 or more.")
    >>> error.parameter, error.row
    ('weights', 3)
    """


class TooLargeError(InputError, MemoryError):
    """The result or its working memory does not fit. The message gives the required size.

    Attributes
    ----------
    reason, hint, parameter, row
        As in `InputError`.
    """


class BackendError(StructuredError, RuntimeError):
    """The requested GPU, engine or Dask cluster is unavailable, or the GPU failed verification.

    Attributes
    ----------
    reason, hint, parameter
        As in `InputError`.
    """


class DataWarning(StructuredError, UserWarning):
    """Part of the input was excluded or reinterpreted in a way that affects the result.

    Attributes
    ----------
    reason, hint, parameter, row
        As in `InputError`.
    """


class BackendWarning(StructuredError, UserWarning):
    """The GPU failed verification, so ``backend="auto"`` computed the result on the CPU.

    Attributes
    ----------
    reason, hint
        As in `InputError`.
    """
