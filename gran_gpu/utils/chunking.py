"""Splitting index ranges into chunks."""

from __future__ import annotations


def split_range(start: int, stop: int, chunk_size: int) -> list[slice]:
    """Split ``range(start, stop)`` into consecutive slices of at most ``chunk_size`` indices.

    >>> split_range(0, 5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(index, min(index + chunk_size, stop)) for index in range(start, stop, chunk_size)]
