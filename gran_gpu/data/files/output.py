"""Writing a file atomically, and never over the input."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gran_gpu.data.files.source import PathLike, expand_path
from gran_gpu.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")
MATRIX_SUFFIXES = (".npy", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx")


def validate_output_path(
    path: PathLike, source: PathLike | None, suffixes: Sequence[str] = (*TABLE_SUFFIXES, ".npy")
) -> str:
    """Return which of ``suffixes`` ends ``path``. Raise `InputError` if it is unwritable, or is the file ``source``."""
    file, directory = expand_path(path), expand_path(path).resolve().parent
    if source is not None and file.exists() and expand_path(source).exists() and file.samefile(expand_path(source)):
        raise InputError(f"Cannot write {path}: it is the input file.", hint="Choose another name.")
    if file.exists() and not file.is_file():
        raise InputError(f"Cannot write {path}: it is a directory or a device.")
    if not directory.is_dir():
        raise InputError(f"Cannot write {path}: the directory {directory} does not exist.")
    if not os.access(directory, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise InputError(f"Cannot write {path}: no write permission for the file or for its directory {directory}.")
    if not (matches := [suffix for suffix in suffixes if file.name.lower().endswith(suffix)]):
        raise InputError(f"Cannot write {path}: it has no known suffix.", hint=f"Use one of {', '.join(suffixes)}.")
    return matches[0]


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces ``path`` if the block succeeds."""
    file = expand_path(path).resolve()  # Write through a symbolic link, not over it.
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".gran-") as directory:
            yield (temporary_path := Path(directory, Path(path).name))
            if file.exists():
                shutil.copymode(file, temporary_path)
            temporary_path.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
