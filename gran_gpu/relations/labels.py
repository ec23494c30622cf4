"""Matching the objects of two labeled axes, such as the rows and the columns of a pandas frame."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from gran_gpu.errors import InputError
from gran_gpu.utils.text import shorten_text

type Labels = Sequence[Hashable]


def get_axis_labels(values: object, axis: int) -> Labels | None:
    """Return the labels along ``axis`` of a pandas frame or series, and None for any other input."""
    axes = getattr(values, "axes", ()) if hasattr(values, "iloc") else ()
    return axes[axis] if axis < len(axes) else None


def is_default_index(labels: Labels) -> bool:
    """Whether ``labels`` are the integers from 0, which pandas gives to an unlabeled axis."""
    return all(isinstance(label, int | np.integer) and label == index for index, label in enumerate(labels))


def match_labels(reference: Labels | None, labels: Labels | None, subject: str | None) -> np.ndarray | None:
    """Return the index in ``labels`` of each label of ``reference``, or None if the two axes pair by position.

    They pair by position if one is unlabeled, or if no label contradicts that. If the labels contradict the positions
    but have no one-to-one match, this raises `InputError` about ``subject``, unless that is None.
    """
    if reference is None or labels is None or reference is labels or len(reference) != len(labels):
        return None
    reference, labels = list(reference), list(labels)
    if reference == labels:
        return None
    # A default index is evidence only if the other axis holds the very same integers.
    has_default_index = is_default_index(reference) or is_default_index(labels)
    key_functions: list[Callable[[Hashable], Hashable]] = [lambda label: label]
    if not has_default_index:
        key_functions += [str, _normalize_label]
    for get_key in key_functions:
        indices = {get_key(label): index for index, label in enumerate(labels)}
        order = np.array([indices.get(get_key(label), -1) for label in reference])
        if order.min() >= 0 and len(np.unique(order)) == len(order):
            return None if np.all(np.diff(order) > 0) else order
    if has_default_index or subject is None:
        return None
    keys = [_normalize_label(label) for label in labels]
    for index, label in enumerate(reference):
        if order[index] >= 0 and keys[index] != _normalize_label(label):
            raise InputError(
                f"{subject} cannot be paired: the label {shorten_text(label)!r} has the indices {index} and "
                f"{order[index]}, and the labels have no one-to-one match.",
                hint="Give both the same distinct labels, or pass arrays to pair them by position.",
            )
    return None


def _normalize_label(label: Hashable) -> str:
    """Drop case and punctuation, which some programs change in headers: R writes "New York" as "New.York"."""
    return re.sub(r"[\W_]+", " ", str(label)).strip().casefold()
