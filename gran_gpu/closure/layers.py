"""Grouping the edges of a relation's spanning tree into layers. Merges that tie up to rounding share a layer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gran_gpu.closure.matrices import get_matrix, validate_matrix
from gran_gpu.engine.dense import compute_maximum_spanning_tree, find_max_asymmetry, get_diagonal
from gran_gpu.engine.formulas import KERNELS
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SpanningTree
from gran_gpu.errors import InputError
from gran_gpu.relations.graph import GraphRelation
from gran_gpu.relations.kernel import KernelRelation
from gran_gpu.relations.relation import Relation, plan_reductions
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import SYMMETRY_TOLERANCE, get_rounding_tolerance
from gran_gpu.utils.types import Array

_MAX_TOLERANCES_PER_LAYER = 4


class Layers(NamedTuple):
    """A spanning tree's edges in merge order, and its layers from coarse to fine. All arrays are on the host."""

    left: np.ndarray
    right: np.ndarray
    merge_counts: np.ndarray
    """The number of edges in each layer."""
    thresholds: np.ndarray
    distances: np.ndarray


def compute_layers(relation: Relation) -> Layers:
    """Compute the layers of ``relation``. Raise `InputError` unless it is symmetric and, if dense, reflexive."""
    if isinstance(relation, KernelRelation):
        return _compute_distance_layers(relation)
    if isinstance(relation, GraphRelation):
        _validate_graph_symmetry(relation)
    if relation._is_similarity or isinstance(relation, GraphRelation):
        with plan_reductions(relation) as planned:
            left, right, lengths = _sort_edges(planned._compute_spanning_tree())
    else:
        left, right, lengths = _sort_edges(_compute_validated_tree(relation))
    distances = 1 + lengths.astype(np.float64)
    merge_counts = _count_merges(distances, np.full(len(distances), get_rounding_tolerance(lengths)))
    thresholds = np.append(np.abs(lengths[merge_counts[:-1] - 1]), lengths.dtype.type(1))
    return Layers(left, right, merge_counts, thresholds, 1 - thresholds.astype(np.float64))


def _compute_validated_tree(relation: Relation) -> SpanningTree:
    matrix, asymmetry = validate_matrix(get_matrix(relation), relation)
    if (diagonal := get_diagonal(matrix)).min() < 1 - SYMMETRY_TOLERANCE:
        index = int(np.argmax(diagonal < 1 - SYMMETRY_TOLERANCE))
        raise InputError(
            f"relation[{index}, {index}] is {diagonal[index]:.7g}, but a hierarchy needs a reflexive relation.",
            hint="Set the diagonal to 1. If the cells are distances, convert them to similarities first.",
        )
    if asymmetry > SYMMETRY_TOLERANCE:
        row, column = find_max_asymmetry(matrix)
        raise _create_asymmetry_error(matrix, row, column)
    return compute_maximum_spanning_tree(matrix, exact=not asymmetry)


def _validate_graph_symmetry(relation: GraphRelation) -> None:
    differences = abs(relation._graph - relation._graph.T).tocoo()
    if differences.nnz and differences.data[index := differences.data.argmax()] > SYMMETRY_TOLERANCE:
        raise _create_asymmetry_error(relation._graph, int(differences.row[index]), int(differences.col[index]))


def _create_asymmetry_error(matrix: Array, row: int, column: int) -> InputError:
    return InputError(
        f"relation[{row}, {column}] is {float(matrix[row, column]):.7g} and relation[{column}, {row}] is "
        f"{float(matrix[column, row]):.7g}, but a hierarchy needs a symmetric relation.",
        hint="Take the minimum or the maximum of the matrix and its transpose.",
    )


def _compute_distance_layers(relation: KernelRelation) -> Layers:
    """Kernel values underflow, so the layers follow the distances, except where the kernel is exactly constant."""
    left, right, lengths = _sort_edges(relation._compute_distance_tree())
    if relation._radius is not None:
        merge_counts = np.unique([len(lengths), np.count_nonzero(relation._compute_similarity(lengths))])[::-1]
    else:
        clipped_lengths = np.minimum(lengths, relation.width * KERNELS[relation._kernel].support)
        errors = _estimate_coordinate_errors(relation._features)
        tolerances = get_rounding_tolerance(relation._compute_template) * clipped_lengths + errors[left] + errors[right]
        merge_counts = _count_merges(clipped_lengths, tolerances)
    distances = np.append(0.0, lengths)[merge_counts]
    thresholds = np.append(relation._compute_similarity(distances[:-1]), 1.0)
    if relation._radius is None:
        distances[-1] = 0
    return Layers(left, right, merge_counts, thresholds, distances)


def _estimate_coordinate_errors(features: FeatureMatrix) -> np.ndarray:
    """Estimate each object's rounding error from scaling, which limits the precision of a short distance."""
    xp = get_namespace(features.values)
    is_exact = np.isin(features.column_types, [ColumnType.NOMINAL, ColumnType.SPARSE_ROW])
    if is_exact.all():
        return np.zeros(features.object_count)
    columns = xp.take(features.values, convert_like(np.flatnonzero(~is_exact), features.values), axis=0)
    return to_host(xp.max(xp.abs(columns), axis=0)).astype(np.float64) * float(np.finfo(features.signature.dtype).eps)


def _sort_edges(tree: SpanningTree) -> SpanningTree:
    """Sort the edges by length and then by their endpoints, on the host."""
    left, right, lengths = map(to_host, tree)
    lower_ends, upper_ends = np.minimum(left, right), np.maximum(left, right)
    order = np.argsort(lengths)
    if np.any(lengths[order[1:]] == lengths[order[:-1]]):  # only ties need the slower sort
        order = np.lexsort((lower_ends * (len(lengths) + 1) + upper_ends, lengths))
    return SpanningTree(lower_ends[order], upper_ends[order], lengths[order])


def _count_merges(lengths: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Count the sorted ``lengths`` in each layer, from coarse to fine. The finest layer has those that tie with 0."""
    finite_count = int(np.searchsorted(lengths, np.inf))
    values = np.append(0.0, lengths[:finite_count])
    tolerances = np.append(tolerances[:1] if finite_count else 0.0, tolerances[:finite_count])
    is_distinct = np.diff(values) > np.maximum(tolerances[1:], tolerances[:-1])
    # A tie is not transitive, so a long run of lengths that each tie with the next is split into short segments.
    run_starts = np.maximum.accumulate(np.where(np.append(True, is_distinct), np.arange(finite_count + 1), 0))
    run_tolerances = np.maximum(tolerances[run_starts], tolerances[np.minimum(run_starts + 1, finite_count)])
    segment_lengths = np.maximum(_MAX_TOLERANCES_PER_LAYER * run_tolerances, 1e-300)
    segment_ids = np.floor((values - values[run_starts]) / segment_lengths)
    layer_ends = np.flatnonzero(is_distinct | (np.diff(segment_ids) != 0))
    return np.concatenate([layer_ends, np.unique([finite_count, len(lengths)])])[::-1]
