"""How a transitive closure differs from its relation."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from dataclasses import asdict, dataclass

import pandas as pd

from gran_gpu.engine.devices import split_rows, use_input_device
from gran_gpu.engine.formulas import TNORMS
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.arrays import convert_like, find_first_true, get_namespace, to_host
from gran_gpu.utils.tolerances import resolve_atol
from gran_gpu.utils.types import Array, TNormName
from gran_gpu.utils.validation import validate_choice


@dataclass(frozen=True)
class ClosureChanges:
    """The cells that a closure raised by more than the rounding error.

    Attributes
    ----------
    n_raised : int
        The number of raised cells, which is 0 for a transitive relation.
    max_increase : float
        The largest increase of a cell, or 0 if none was raised.
    max_increase_index : tuple of int, or None
        The row and column of the first cell with that increase.
    """

    n_raised: int
    max_increase: float
    max_increase_index: tuple[int, int] | None

    def to_frame(self) -> pd.DataFrame:
        """Return the three fields as a frame with one row."""
        return pd.DataFrame([asdict(self)])


@use_input_device
def summarize_closure(relation: Array, closure: Array, /, *, tnorm: TNormName = "min") -> ClosureChanges:
    """Count the cells that a transitive closure raised, and find the largest increase, without a third matrix.

    Parameters
    ----------
    relation : array of shape (objects, objects)
        The similarities.
    closure : array of shape (objects, objects)
        The result of `transitive_closure` for ``relation``.
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default="min"
        The t-norm of the closure, which determines its rounding error.

    Returns
    -------
    ClosureChanges

    Examples
    --------
    >>> import numpy as np
    >>> import gran_gpu as gg
    >>> relation = np.array([[1, 0.75, 0], [0.75, 1, 0.5], [0, 0.5, 1]])
    >>> summarize_closure(relation, gg.transitive_closure(relation))
    ClosureChanges(n_raised=2, max_increase=0.5, max_increase_index=(0, 2))
    """
    validate_choice("tnorm", tnorm, TNORMS)
    relation, closure = (matrix if hasattr(matrix, "device") else to_host(matrix) for matrix in (relation, closure))
    if closure.ndim != 2 or closure.shape != relation.shape:
        raise InputError(
            Parameter("closure"),
            f" has shape {closure.shape}, but must be a matrix of the relation's {relation.shape}.",
        )
    xp = get_namespace(closure)
    closure = closure if xp.isdtype(closure.dtype, "real floating") else xp.astype(closure, xp.float64)
    atol = resolve_atol(None, closure, has_infinite_slope=tnorm == "cos")
    raised_count, max_increase, max_increase_index = 0, 0.0, None
    for rows in split_rows(closure.shape[0], closure.shape[1], closure):
        increases = closure[rows, :] - xp.astype(convert_like(relation[rows, :], closure), closure.dtype, copy=False)
        raised_count += int(xp.count_nonzero(increases > atol))
        if (chunk_maximum := float(xp.max(increases))) > max(max_increase, atol):
            row, column = find_first_true(increases == chunk_maximum)
            max_increase, max_increase_index = chunk_maximum, (rows.start + row, column)
    return ClosureChanges(raised_count, max_increase, max_increase_index)
