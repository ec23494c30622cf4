"""The options, size limits and decoding that all readers share."""

from __future__ import annotations

__lazy_modules__ = ["bs4"]

import gzip
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

from bs4 import UnicodeDammit

from gran_gpu.data.files.syntax import MISSING_MARKERS
from gran_gpu.engine.devices import check_memory
from gran_gpu.errors import InputError, TooLargeError
from gran_gpu.messages import Parameter
from gran_gpu.utils.validation import validate_choice

type PathLike = str | os.PathLike[str]
type Header = bool | Literal["auto"]
type DecimalMark = Literal[".", ","]
type Missing = str | float | Iterable[str | float]

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 2 << 30, 200_000_000, 1_000_000
# Real tables compress about tenfold. The ratio is not checked below UNCHECKED_BYTES.
MAX_COMPRESSION_RATIO, UNCHECKED_BYTES = 200, 128 << 20
_SIZE_HINT = "Use fewer rows or columns, or load the data yourself and pass the array."

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # It would log a failure that decode_text raises.


class ReadOptions:
    """The validated format parameters of `read_table`. ``markers`` are all spellings of a missing value."""

    def __init__(
        self,
        header: Header,
        encoding: str | None,
        separator: str | None,
        decimal: DecimalMark | None,
        sheet: str | int | None,
        missing: Missing | None = None,
        default_missing: bool = True,
    ) -> None:
        validate_choice("header", header, ("auto", True, False))
        validate_choice("decimal", "." if decimal is None else decimal, (".", ","))
        self.header, self.encoding, self.sheet = header, encoding, sheet
        self.separator, self.decimal = separator, decimal
        spellings = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
        self.missing = frozenset(str(spelling).strip() for spelling in spellings if spelling is not None)
        self.markers = self.missing.union([""], MISSING_MARKERS if default_missing else ())


def expand_path(path: PathLike) -> Path:
    """Expand a leading ``~``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on Excel's "~$book.xlsx")


@contextmanager
def open_input(path: PathLike) -> Iterator[tuple[Path, BufferedIOBase, int]]:
    """Yield the expanded path, the decompressed content and its size in bytes. Errors are prefixed by ``path``."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}, but must be the name of a file.")
    file = expand_path(path)
    try:
        if not file.is_file():
            raise InputError("This is not a regular file." if file.exists() else "There is no such file.")
        with file.open("rb") as raw_stream:
            stream = gzip.GzipFile(fileobj=raw_stream) if raw_stream.peek(2)[:2] == b"\x1f\x8b" else raw_stream
            while stream is not raw_stream and stream.read(1 << 20):
                check_byte_count(stream.tell(), file.stat().st_size)
            if not (size_bytes := stream.seek(0, os.SEEK_END)):
                raise InputError("The file is empty.")
            if file.suffix.lower() != ".npy":  # An array needs no parsing, so only the free memory limits it.
                check_byte_count(size_bytes)
            stream.seek(0)
            yield file, stream, size_bytes
    except InputError as error:
        raise type(error)(f"{path}: ", error.reason, hint=error.hint) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: The gzip file is truncated or corrupt ({error}).") from None
    except OSError as error:
        raise InputError(f"{path}: The file cannot be read ({error.strerror or error}).") from None


def check_byte_count(size_bytes: int, compressed_bytes: int | None = None) -> None:
    """Raise `TooLargeError` if content of ``size_bytes`` exceeds the limits or the free memory."""
    limit = min(MAX_BYTES, max(UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * (compressed_bytes or size_bytes)))
    if size_bytes > limit:
        raise TooLargeError(f"The content has {size_bytes:,} or more bytes, but the limit is {limit:,}. {_SIZE_HINT}")
    check_memory(4 * size_bytes, "Reading the file", _SIZE_HINT)


def check_cell_count(cell_count: int, column_count: int = 0, *, max_cells: int | None = None) -> None:
    """Raise `TooLargeError` if a table exceeds the limits or the free memory."""
    for count, limit, noun in ((column_count, MAX_COLUMNS, "columns"), (cell_count, max_cells or MAX_CELLS, "cells")):
        if count > limit:
            raise TooLargeError(f"The file spans about {count:,} {noun}, but the limit is {limit:,}. {_SIZE_HINT}")
    check_memory(40 * cell_count, "Reading the file", _SIZE_HINT)


def decode_text(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text, with ``\\n`` line endings, and the name of its encoding."""
    hint = ("Pass the file's ", Parameter("encoding"), ", such as 'utf-16-le' or 'cp1250'.")
    try:
        if encoding is None:
            decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
            text, encoding = decoded.unicode_markup or "", str(decoded.original_encoding)
            is_binary = decoded.contains_replacement_characters
        else:
            text, is_binary = data.decode(encoding).removeprefix("\ufeff"), False
    except LookupError:
        raise InputError(Parameter("encoding"), f" is {encoding!r}, which is unknown.", hint=hint) from None
    except UnicodeError as error:
        line_number = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"Line {line_number} is not {encoding} text.", hint=hint) from None
    if is_binary or len(re.findall(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]", text[:4096])) > 1 + len(text[:4096]) / 20:
        raise InputError("The file holds binary data, not delimited text, ARFF, KEEL, Excel or Parquet.", hint=hint)
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding
