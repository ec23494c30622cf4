"""Composition of relations under a t-norm, and transitive closure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gran_gpu.closure.graphs import close_graph, compose_graphs, is_graph_transitive
from gran_gpu.closure.matrices import allocate_result, get_matrix, validate_matrix
from gran_gpu.closure.stacks import check_stack_transitivity, close_stack, compose_stacks
from gran_gpu.engine.dense import (
    compute_leaf_order,
    compute_maximum_spanning_tree,
    fill_closure,
    find_verified_leaf_order,
    get_diagonal,
    symmetrize_matrix,
)
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.formulas import TNORMS
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.semiring import close_in_place, compose_into
from gran_gpu.engine.types import LeafOrder
from gran_gpu.errors import InputError
from gran_gpu.relations.graph import is_sparse_graph, load_graph
from gran_gpu.relations.labels import Labels, match_labels
from gran_gpu.relations.matrices import convert_matrix, load_similarities
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.relation import DenseRelation, Relation, RelationLike, plan_tiles, use_relations
from gran_gpu.relations.stacks import is_stack
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous
from gran_gpu.utils.tolerances import resolve_atol
from gran_gpu.utils.types import Array, TNormName
from gran_gpu.utils.validation import validate_choice, validate_number

_STEPS_PER_CLOSURE_CELL = 12


class _Factor(NamedTuple):
    """An operand of `compose`, whose matrix is not computed or moved until the job has a device."""

    values: Relation | Array
    row_labels: Labels | None
    column_labels: Labels | None
    dtype: str
    uploaded_bytes: int

    @classmethod
    def from_operand(cls, operand: RelationLike, name: str, placement: Placement) -> _Factor:
        if isinstance(operand, Relation):
            relation, labels = operand._convert(placement), operand._universe.labels
            return cls(relation, labels, labels, relation._dtype, relation._stored_bytes)
        if is_sparse_graph(operand):  # the other factor is dense, and so is the product
            graph = load_graph(operand, name, is_square=False)
            placement.check_matrix_fits(graph.shape, graph.dtype.name, "hierarchy")
            operand = graph.toarray()
        values, row_labels, column_labels = convert_matrix(operand, name, is_square=False)
        dtype = placement.resolve_dtype(values)
        return cls(values, row_labels, column_labels, dtype, _count_bytes(values.shape, dtype))

    def load(self, name: str, placement: Placement) -> Array:
        """Return the validated matrix on the device of ``placement``."""
        if isinstance(self.values, Relation):
            return get_matrix(self.values._convert(placement))
        return load_similarities(self.values, name, placement)


def _count_bytes(shape: tuple[int, ...], dtype: str) -> int:
    return shape[0] * shape[1] * np.dtype(dtype).itemsize


def compose(R: RelationLike, S: RelationLike, /, *, tnorm: TNormName = "min") -> Array:
    """Compute the max-T product, whose cell ``[i, j]`` is the maximum over k of ``T(R[i, k], S[k, j])``.

    Parameters
    ----------
    R : Relation or array of shape (..., m, k)
    S : Relation or array of shape (..., k, n)
        Similarities in [0, 1]. If both have labels, the rows of ``S`` are matched to the columns of ``R``. If the
        columns of ``S`` have the labels of the rows of ``R``, they take that order too. The leading axes of stacks
        broadcast.
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default "min"
        The t-norm T.

    Returns
    -------
    array of shape (..., m, n)
        It is sparse if both factors are.

    Examples
    --------
    >>> compose([[0.9, 0.5]], [[0.2], [1.0]])
    array([[0.5]])
    """
    validate_choice("tnorm", tnorm, TNORMS)
    if is_stack(R) or is_stack(S):
        return compose_stacks(R, S, tnorm)
    if is_sparse_graph(R) and is_sparse_graph(S):
        return compose_graphs(R, S, tnorm)
    placement = select_placement(R, S)
    with placement.activate():
        first = _Factor.from_operand(R, "R", placement)
        second = first if S is R else _Factor.from_operand(S, "S", placement)
    (row_count, inner_count), (second_row_count, column_count) = first.values.shape, second.values.shape
    if inner_count != second_row_count:
        raise InputError(f"R has {inner_count} columns and S has {second_row_count} rows, but the two must be equal.")
    orders = [
        match_labels(first.column_labels, second.row_labels, "The columns of R and the rows of S"),
        match_labels(first.row_labels, second.column_labels, None),
    ]
    shape, dtype = (row_count, column_count), np.result_type(first.dtype, second.dtype).name
    factors = [first] if second is first else [first, second]
    estimate = WorkEstimate(
        row_count * column_count,
        2 * inner_count,
        device_bytes=_count_bytes(shape, dtype) + sum(_count_bytes(factor.values.shape, dtype) for factor in factors),
        transfer_bytes=_count_bytes(shape, dtype) + sum(factor.uploaded_bytes for factor in factors),
    )
    with placement.activate():
        placement = placement.select_device(estimate, dtype)
    with placement.activate(), plan_job(estimate):
        placement.check_matrix_fits(shape, dtype, "hierarchy")
        left = first.load("R", placement)
        right, xp = left if second is first else second.load("S", placement), get_namespace(left)
        for axis, order in enumerate(orders):
            right = right if order is None else xp.take(right, convert_like(order, right), axis=axis)
        left, right = (make_contiguous(xp.astype(each, getattr(xp, dtype), copy=False)) for each in (left, right))
        product = allocate_result(shape, left, placement)
        product[...] = 0
        compose_into(product, left, right, tnorm)
        return placement.convert_result(product)


def transitive_closure(relation: RelationLike, /, *, tnorm: TNormName = "min") -> Array:
    """Compute the smallest T-transitive relation that contains ``relation``. It adds no reflexivity.

    A symmetric relation under ``"min"`` takes O(n²) time, and any other O(n³). `hierarchy` represents the closure of
    the first kind without a matrix.

    Parameters
    ----------
    relation : Relation or array of shape (..., n, n)
        Similarities in [0, 1]. They are not modified.
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default "min"
        The t-norm T.

    Returns
    -------
    array of shape (..., n, n)
        It is sparse if ``relation`` is.

    Examples
    --------
    >>> transitive_closure([[0, 0.8, 0], [0, 0, 0.5], [0, 0, 0]], tnorm="product")[0]
    array([0. , 0.8, 0.4])
    """
    validate_choice("tnorm", tnorm, TNORMS)
    if is_stack(relation):
        return close_stack(relation, tnorm, _close_relation)
    return close_graph(relation, tnorm) if is_sparse_graph(relation) else _close_relation(relation, tnorm)


def _close_relation(relation: RelationLike, tnorm: TNormName) -> Array:
    with use_relations({"relation": relation}, check_range=False) as (operand,):
        placement, is_lazy = operand._placement, not isinstance(operand, DenseRelation)
        placement.check_matrix_fits(operand.shape, operand._dtype, "hierarchy")
        if tnorm == "min" or not is_lazy:
            operand, leaf_order = _analyze_matrix(operand, tnorm)
            if leaf_order is not None:
                matrix = operand._matrix
                closure = make_contiguous(matrix) if is_lazy else allocate_result(matrix.shape, matrix, placement)
                fill_closure(closure, leaf_order, get_diagonal(matrix))
                return placement.convert_result(closure)
        # The device is chosen before a lazy relation's matrix exists, so that only the result is transferred.
        result_bytes = _count_bytes(operand.shape, operand._dtype)
        with plan_tiles([operand], 2 * operand.object_count, result_bytes) as (planned,):
            matrix = get_matrix(planned)
            if is_lazy:
                closure = make_contiguous(matrix)
            else:
                closure = allocate_result(matrix.shape, matrix, planned._placement)
                closure[...] = matrix
            close_in_place(closure, tnorm)
            return placement.convert_result(closure)


def is_transitive(relation: RelationLike, /, *, tnorm: TNormName = "min", atol: float | None = None) -> bool | Array:
    """Check whether ``T(R[i, k], R[k, j]) <= R[i, j] + atol`` for all objects i, j and k.

    The check stops at the first violation, and never builds the matrix of a lazy relation.

    Parameters
    ----------
    relation : Relation or array of shape (..., n, n)
        Similarities in [0, 1].
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default "min"
        The t-norm T.
    atol : float, optional
        The absolute tolerance. The default covers only rounding errors.

    Returns
    -------
    bool, or for a stack a Boolean array of shape (...)

    Examples
    --------
    >>> is_transitive([[1, 0.8, 0.7], [0.8, 1, 0.8], [0.7, 0.8, 1]], tnorm="product")
    True
    """
    validate_choice("tnorm", tnorm, TNORMS)
    if atol is not None:
        validate_number("atol", atol)
    if is_stack(relation):
        return check_stack_transitivity(relation, tnorm, atol, _is_relation_transitive)
    return (is_graph_transitive if is_sparse_graph(relation) else _is_relation_transitive)(relation, tnorm, atol)


def _is_relation_transitive(relation: RelationLike, tnorm: TNormName, atol: float | None) -> bool:
    with use_relations({"relation": relation}, check_range=False) as (operand,):
        leaf_order = None
        if isinstance(operand, DenseRelation):
            operand, leaf_order = _analyze_matrix(operand, tnorm)
        is_quadratic = leaf_order is not None or (tnorm == "min" and operand._is_similarity)
        if is_quadratic and leaf_order is None:
            leaf_order = compute_leaf_order(operand._compute_spanning_tree())
        atol = resolve_atol(atol, operand._compute_template, has_infinite_slope=tnorm == "cos")
        # One row takes O(n²) time, and usually has a violation if any row has. That avoids starting a GPU.
        if not is_quadratic and not _contains_own_square(operand, operand._get_all_indices()[:1], tnorm, atol):
            return False
        steps_per_cell = _STEPS_PER_CLOSURE_CELL if is_quadratic else 2 * operand.object_count
        with plan_tiles([operand], steps_per_cell) as (planned,):
            row_groups = [None] if leaf_order is None else _find_rows_below_closure(planned, leaf_order, atol)
            return all(_contains_own_square(planned, rows, tnorm, atol) for rows in row_groups)


def _analyze_matrix(relation: Relation, tnorm: TNormName) -> tuple[DenseRelation, LeafOrder | None]:
    """Return ``relation`` with a validated matrix, and its closure if a spanning tree determines that."""
    matrix = get_matrix(relation)
    leaf_order = find_verified_leaf_order(matrix) if tnorm == "min" else None
    if leaf_order is None:
        matrix, asymmetry = validate_matrix(matrix, relation)
        if tnorm == "min" and asymmetry <= resolve_atol(None, matrix):
            symmetric_matrix = symmetrize_matrix(matrix) if asymmetry else matrix
            leaf_order = compute_leaf_order(compute_maximum_spanning_tree(symmetric_matrix, exact=True))
    return DenseRelation(relation._universe, relation._placement, "relation", matrix, matrix), leaf_order


def _find_rows_below_closure(relation: Relation, leaf_order: LeafOrder, atol: float) -> Iterator[Array]:
    """Yield the only rows that can violate transitivity. They may not, since differences add up along a path."""
    xp = get_namespace(relation._compute_template)
    for chunk, tile in relation._iterate_tiles(label="Comparing with the closure"):
        closure_tile = xp.empty(tile.shape, dtype=tile.dtype, device=tile.device)
        fill_closure(closure_tile, leaf_order, np.zeros(relation.object_count), chunk.start)
        rows = xp.nonzero(xp.max(closure_tile - tile, axis=1) > atol)[0] + chunk.start
        if rows.shape[0]:
            yield rows[:1]  # one row nearly always has a violation
            yield rows


def _contains_own_square(relation: Relation, rows: Array | None, tnorm: TNormName, atol: float) -> bool:
    """Whether ``rows`` of the relation, by default all, contain those of its composition with itself."""
    xp = get_namespace(relation._compute_template)
    for _, tile in relation._iterate_tiles(rows, "Checking transitivity"):
        product = xp.zeros(tile.shape, dtype=tile.dtype, device=tile.device)
        for inner_chunk, inner_tile in relation._iterate_tiles():
            compose_into(product, make_contiguous(tile[:, inner_chunk]), inner_tile, tnorm)
            if xp.max(product - tile) > atol:
                return False
    return True
