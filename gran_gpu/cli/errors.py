"""Notes and errors on standard error, with the library's parameters rendered as the command's flags."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import typer

from gran_gpu.cli.options import format_flag
from gran_gpu.errors import BackendError, InputError, StructuredError
from gran_gpu.messages import Function, Message, Parameter, Reference, Row
from gran_gpu.utils.text import escape_control_characters

# The parameters whose flag has another name.
_FLAGS = {
    "y": "--target",
    "rng": "--seed",
    "n_clusters": "--clusters",
    "thresholds": "--threshold",
    "histograms": "--histogram",
    "executor": "--scheduler",
    "dtype": "--float32",
    "required": "--require",
}
_FUNCTION_EQUIVALENTS = {
    "kernel_relation": "gran cluster",
    "hierarchy": "gran cluster",
    "reduct": "the search without --all and --smallest",
    "all_reducts": "--all",
    "minimum_reduct": "--smallest",
    "Table.from_long": "--histogram or --counts",
}
_MISSING_GLYPH_NOTE = "The plot's font lacks some characters. Save it as .svg, which uses the viewer's fonts."


class _CommandState(NamedTuple):
    flags: frozenset[str]
    printed_notes: set[str]


_command_state: ContextVar[_CommandState] = ContextVar("gran_gpu.command_state")


def format_reference(reference: Reference) -> str:
    """Render a parameter as its flag, a row as its number from 1, and a function as its equivalent in the command."""
    match reference:
        case Row(index):
            return f"data row {index + 1}"
        case Function(name):
            return _FUNCTION_EQUIVALENTS.get(name, str(reference))
        case Parameter("dtype", "float32"):
            return _FLAGS["dtype"]
        case Parameter("bins", None):
            return "--bins 0"
        case Parameter(name, value, index):
            flag = _get_flag(name)
            if isinstance(value, bool):
                return flag if value else flag.replace("--", "--no-", 1)
            if value is not ...:
                return f"{flag} {'none' if value is None else value}"
            return f"value {index + 1} of {flag}" if index else flag


def format_message(message: object) -> str:
    """Render an error, a warning or a `Message` for the command. A hint that needs Python is omitted.

    >>> format_message(Message("reached ", Parameter("max_attributes", 2)))
    'reached --max-attributes 2'
    >>> format_message(InputError(Row(0), " is empty."))
    'Data row 1 is empty.'
    """
    if isinstance(message, StructuredError):
        if message.hint is None or any(map(_needs_python, message.hint.parts)):
            return format_message(message.reason)
        return format_message(Message(message.reason, " ", message.hint))
    if isinstance(message, Warning) and len(message.args) == 1:
        return format_message(message.args[0])
    if not isinstance(message, Message):
        return str(message)
    text = ""
    for part in message.parts:
        if isinstance(part, str):
            text += part
        else:
            reference = format_reference(part)
            starts_sentence = (not text or text.endswith((". ", "? "))) and not reference.startswith("gran ")
            text += reference[0].upper() + reference[1:] if starts_sentence else reference
    return text


def _needs_python(part: object) -> bool:
    """Return whether ``part`` refers to a function or a parameter that the running command lacks."""
    if isinstance(part, Parameter) and (state := _command_state.get(None)) is not None:
        return _get_flag(part.name) not in state.flags
    return isinstance(part, Function) and part.name not in _FUNCTION_EQUIVALENTS


def _get_flag(parameter_name: str) -> str:
    return _FLAGS.get(parameter_name) or format_flag(parameter_name)


def print_notice(message: str) -> None:
    """Print one line on standard error."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_note(note: str | Warning) -> None:
    """Print a note or a warning, unless the running command has already printed the same text."""
    text = format_message(note)
    if text.startswith("Glyph "):  # matplotlib warns once per character
        text = _MISSING_GLYPH_NOTE
    if text not in (printed_notes := _command_state.get().printed_notes):
        printed_notes.add(text)
        print_notice(f"Note: {text}")


@contextmanager
def handle_errors(option_names: Iterable[str]) -> Iterator[None]:
    """Print warnings as notes. Turn an error that the user can correct into one line and exit status 1.

    ``option_names`` are the parameters of the command. A hint that refers to another parameter is omitted.
    """
    token = _command_state.set(_CommandState(frozenset(map(format_flag, option_names)), set()))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_note(message)  # type: ignore[assignment]
            yield
    except KeyboardInterrupt:
        print_notice("Interrupted.")
        raise typer.Exit(130) from None
    except BrokenPipeError:
        raise  # typer exits without a message
    except (InputError, BackendError, MemoryError, OSError) as error:
        print_notice(f"Error: {_format_error(error)}")
        raise typer.Exit(1) from None
    finally:
        _command_state.reset(token)


def _format_error(error: Exception) -> str:
    if isinstance(error, StructuredError):
        return format_message(error)
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}."
    return f"Out of memory{f' ({error})' if str(error) else ''}. Use fewer rows or columns, or --float32."
