"""Composition, closure and the transitivity check of each matrix in a stack.

Small matrices are processed together. Large ones go one by one to a function on a single matrix.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gran_gpu.closure.matrices import get_matrix
from gran_gpu.engine.devices import check_memory, split_rows
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.semiring import compose_into
from gran_gpu.engine.stacks import is_batched, map_stacks
from gran_gpu.errors import InputError
from gran_gpu.relations.graph import is_sparse_graph
from gran_gpu.relations.matrices import get_size_bytes
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.relation import Relation, RelationLike, use_relations
from gran_gpu.relations.stacks import load_stack
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, make_contiguous, take_rows
from gran_gpu.utils.tolerances import resolve_atol
from gran_gpu.utils.types import Array, TNormName


def compose_stacks(R: RelationLike, S: RelationLike, tnorm: TNormName) -> Array:
    """Compose two stacks whose leading axes broadcast. One of them may be a single matrix or relation."""
    placement = select_placement(R, S)
    with placement.activate():
        left = _load_factor(R, "R", placement)
        right, xp = left if S is R else _load_factor(S, "S", placement), get_namespace(left)
        if left.shape[-1] != right.shape[-2]:
            raise InputError(
                f"R has {left.shape[-1]} columns and S has {right.shape[-2]} rows, but the two must be equal."
            )
        try:
            leading_shape = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        except ValueError:
            raise InputError(
                f"R has shape {tuple(left.shape)} and S has shape {tuple(right.shape)}, "
                "but all axes before the last two must broadcast."
            ) from None
        dtype, shape = xp.result_type(left, right), (*leading_shape, left.shape[-2], right.shape[-1])
        left, right = (xp.astype(factor, dtype, copy=False) for factor in (left, right))
        _check_result_fits(shape, left, placement)
        matrix_count, function = math.prod(leading_shape), partial(_compose_matrices, tnorm=tnorm)
        estimate = _estimate_work(shape, left.shape[-1], left)
        if left.shape[:-2] == right.shape[:-2]:
            products = map_stacks(function, [_flatten_stack(left), _flatten_stack(right)], estimate)
        else:  # repeating a whole factor could take far more memory than the result
            products = xp.empty((matrix_count, *shape[-2:]), dtype=dtype, device=left.device)
            factors = [(_flatten_stack(each), _broadcast_indices(each, leading_shape)) for each in (left, right)]
            for chunk in split_rows(matrix_count, max(shape[-2:]) * left.shape[-1], left):
                stacks = [take_rows(stack, indices[chunk]) for stack, indices in factors]
                products[chunk, ...] = map_stacks(function, stacks, estimate)
        return placement.convert_result(xp.reshape(products, shape))


def close_stack(values: RelationLike, tnorm: TNormName, close_matrix: Callable[..., Array]) -> Array:
    """Compute each matrix's transitive closure. ``close_matrix(matrix, tnorm)`` does so for a large one."""
    placement = select_placement(values)
    with placement.activate():
        stack = load_stack(values, "relation", placement, is_square=True)
        _check_result_fits(stack.shape, stack, placement)
        function = partial(_close_matrices, tnorm=tnorm, close_matrix=close_matrix)
        closures = map_stacks(function, [_flatten_stack(stack)], _estimate_work(stack.shape, stack.shape[-1], stack))
        return placement.convert_result(get_namespace(stack).reshape(closures, stack.shape))


def check_stack_transitivity(
    values: RelationLike, tnorm: TNormName, atol: float | None, check_matrix: Callable[..., bool]
) -> Array:
    """Return whether each matrix is transitive. ``check_matrix(matrix, tnorm, atol)`` decides for a large one."""
    placement = select_placement(values)
    with placement.activate():
        stack = load_stack(values, "relation", placement, is_square=True)
        atol = resolve_atol(atol, stack, has_infinite_slope=tnorm == "cos")
        function = partial(_check_matrices, tnorm=tnorm, atol=atol, check_matrix=check_matrix)
        results = map_stacks(function, [_flatten_stack(stack)], _estimate_work(stack.shape, stack.shape[-1], stack))
        return placement.convert_result(get_namespace(stack).reshape(results, stack.shape[:-2]))


def _load_factor(operand: RelationLike, name: str, placement: Placement) -> Array:
    if not (isinstance(operand, Relation) or is_sparse_graph(operand)):
        return load_stack(operand, name, placement, is_square=False)
    with use_relations({name: operand}) as (relation,):
        return convert_like(get_matrix(relation), placement.compute_template)


def _flatten_stack(stack: Array) -> Array:
    return get_namespace(stack).reshape(stack, (-1, *stack.shape[-2:]))


def _broadcast_indices(stack: Array, leading_shape: tuple[int, ...]) -> Array:
    """Return the index in the flattened ``stack`` of each matrix of a flattened result."""
    xp = get_namespace(stack)
    indices = xp.reshape(xp.arange(math.prod(stack.shape[:-2]), device=stack.device), stack.shape[:-2])
    return xp.reshape(xp.broadcast_to(indices, leading_shape), (-1,))


def _estimate_work(shape: tuple[int, ...], inner_count: int, stack: Array) -> WorkEstimate:
    size_bytes = get_size_bytes(stack) + math.prod(shape) * np.dtype(get_dtype_name(stack)).itemsize
    return WorkEstimate(math.prod(shape), 2 * inner_count, device_bytes=size_bytes, transfer_bytes=size_bytes)


def _check_result_fits(shape: tuple[int, ...], stack: Array, placement: Placement) -> None:
    size_bytes = math.prod(shape) * np.dtype(get_dtype_name(stack)).itemsize
    for template in (placement.compute_template, placement.output_template):
        check_memory(size_bytes, f"A result of shape {tuple(shape)}", "Split the stack.", template)


def _compose_matrices(left: Array, right: Array, tnorm: TNormName) -> Array:
    xp = get_namespace(left)
    products = xp.zeros((*left.shape[:2], right.shape[2]), dtype=left.dtype, device=left.device)
    if is_batched(left, right.shape[2]):
        compose_into(products, left, right, tnorm)
    else:
        for index in range(left.shape[0]):
            compose_into(products[index, ...], left[index, ...], right[index, ...], tnorm)
    return products


def _close_matrices(stack: Array, tnorm: TNormName, close_matrix: Callable[..., Array]) -> Array:
    closures = make_contiguous(get_namespace(stack).asarray(stack, copy=True))
    if is_batched(stack):
        compose_into(closures, closures, closures, tnorm)
    else:
        for index in range(stack.shape[0]):
            closures[index, ...] = close_matrix(stack[index, ...], tnorm)
    return closures


def _check_matrices(stack: Array, tnorm: TNormName, atol: float, check_matrix: Callable[..., bool]) -> Array:
    xp = get_namespace(stack)
    if not is_batched(stack):
        return convert_like([check_matrix(stack[index, ...], tnorm, atol) for index in range(stack.shape[0])], stack)
    chunks = (stack[chunk, ...] for chunk in split_rows(stack.shape[0], stack.shape[1] ** 2, stack))
    return xp.concat([xp.max(_compose_matrices(chunk, chunk, tnorm) - chunk, axis=(1, 2)) <= atol for chunk in chunks])
