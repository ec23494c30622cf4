"""Conversion and validation of stacks of matrices, which have shape (..., rows, columns)."""

from __future__ import annotations

from gran_gpu.data.types import is_sparse
from gran_gpu.errors import InputError
from gran_gpu.relations.matrices import convert_matrix, convert_real_array, load_similarities
from gran_gpu.relations.placement import Placement
from gran_gpu.utils.types import Array


def is_stack(value: object) -> bool:
    """Whether ``value`` is a dense array, or a nested list, with more than two axes."""
    depth = 0
    while isinstance(value, list | tuple) and value:
        value, depth = value[0], depth + 1
    return depth + getattr(value, "ndim", 0) > 2 and not is_sparse(value)


def load_stack(values: object, name: str, placement: Placement, *, is_square: bool) -> Array:
    """Place and validate a matrix or a stack. The result may be ``values`` itself."""
    if isinstance(values, list | tuple) and values and all(hasattr(frame, "columns") for frame in values):
        values = [convert_matrix(frame, name, is_square=is_square).values for frame in values]
    stack = convert_real_array(values, name)
    if stack.ndim < 2 or 0 in stack.shape:
        raise InputError(f"{name} has shape {tuple(stack.shape)}, but must hold matrices with at least one cell.")
    if is_square and stack.shape[-1] != stack.shape[-2]:
        raise InputError(f"{name} has shape {tuple(stack.shape)}, but its last two axes must have equal lengths.")
    return load_similarities(stack, name, placement)
