"""Formatting of names and counts. Text from the input is always escaped."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Container, Sequence

_MAX_NAME_LENGTH = 40


def escape_control_characters(text: str) -> str:
    """Replace control characters by their escape sequences, so that ``text`` cannot move the cursor."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or unicodedata.category(character) == "Zs" else ascii(character)[1:-1]
        for character in text
    )


def shorten_text(value: object, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Escape ``value`` and truncate it in the middle, because long names often differ only at the end."""
    text = escape_control_characters(str(value))
    tail_length = max_length // 3
    return text if len(text) <= max_length else f"{text[: max_length - 1 - tail_length]}…{text[-tail_length:]}"


def format_list(names: Sequence[object], max_count: int = 12, max_length: int = 180) -> str:
    """Join up to ``max_count`` names within ``max_length`` characters, and count the omitted ones."""
    texts = [shorten_text(name) for name in names[:max_count]]
    while len(texts) > 1 and len(", ".join(texts)) > max_length:
        texts.pop()
    suffix = f" and {len(names) - len(texts):,} more" if len(names) > len(texts) else ""
    return ", ".join(texts) + suffix if texts else "none"


def format_count(count: int, noun: str) -> str:
    """Format ``count`` with the singular or the regular plural of ``noun``."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def make_unique_name(name: str, existing_names: Container[str]) -> str:
    """Return ``name``, with a numeric suffix if it is in ``existing_names``."""
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in existing_names)
