"""Messages whose references to parameters, rows and functions each interface spells in its own way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Parameter:
    """A parameter's name, optionally with a value or an element index.

    Python shows ``tol``, ``tol=0.1`` or ``weights[3]``. The command shows the corresponding flag.
    """

    name: str
    value: object = ...
    index: int | None = None

    def __str__(self) -> str:
        subscript = "" if self.index is None else f"[{self.index}]"
        return self.name + subscript + ("" if self.value is ... else f"={self.value!r}")


@dataclass(frozen=True)
class Row:
    """A row of the input. Python counts rows from 0, and the command counts data rows from 1."""

    index: int

    def __str__(self) -> str:
        return f"row {self.index}"


@dataclass(frozen=True)
class Function:
    """A public function. The command shows its own equivalent, or omits a hint that has none."""

    name: str

    def __str__(self) -> str:
        return f"{self.name}()"


type Reference = Parameter | Row | Function
type MessagePart = str | Reference


class Message(str):
    """The concatenation of ``parts``, in Python's spelling. ``render`` gives another interface's spelling.

    >>> Message("Pass ", Parameter("header", False), ".")
    'Pass header=False.'
    """

    parts: tuple[MessagePart, ...]

    def __new__(cls, *parts: MessagePart) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(leaf for part in parts for leaf in (part.parts if isinstance(part, Message) else [part]))
        return message

    def render(self, format_reference: Callable[[Reference], str]) -> str:
        """Concatenate the parts, with each reference spelled by ``format_reference``."""
        return "".join(part if isinstance(part, str) else format_reference(part) for part in self.parts)
