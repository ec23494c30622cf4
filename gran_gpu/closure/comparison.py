"""Comparison of two hierarchies on the same objects, in O(n log n) time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gran_gpu.closure.hierarchies import Hierarchy, build_hierarchy
from gran_gpu.engine.merging import Dendrogram
from gran_gpu.errors import InputError
from gran_gpu.relations.relation import RelationLike, use_relations
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE, get_rounding_tolerance


@dataclass(frozen=True)
class HierarchyComparison:
    """The result of `compare_hierarchies`.

    Attributes
    ----------
    equal_closure : bool
        The partitions and their thresholds are equal. It is False for a hierarchy that was made from partitions.
    same_partitions : bool
        The partitions are equal, regardless of their thresholds.
    a_contains_b : bool
        Every layer of ``b`` is a layer of ``a``.
    b_contains_a : bool
        Every layer of ``a`` is a layer of ``b``.
    same_block_sizes : bool
        Each layer has the same block sizes, regardless of the blocks' members.

    Examples
    --------
    >>> compare_hierarchies([[1, 0], [0, 1]], [[1, 1], [1, 1]]).a_contains_b
    True
    """

    equal_closure: bool
    same_partitions: bool
    a_contains_b: bool
    b_contains_a: bool
    same_block_sizes: bool


def compare_hierarchies(a: Hierarchy | RelationLike, b: Hierarchy | RelationLike, /) -> HierarchyComparison:
    """Compare two hierarchies on the same objects.

    Parameters
    ----------
    a, b : Hierarchy, Relation or square matrix
        A relation stands for its `hierarchy`. The objects of two labeled relations are matched by label.

    Returns
    -------
    HierarchyComparison

    Examples
    --------
    >>> result = compare_hierarchies([[1, 0.2], [0.2, 1]], [[1, 0.7], [0.7, 1]])
    >>> result.same_partitions, result.equal_closure
    (True, False)
    """
    operands = {"a": a, "b": b}
    hierarchies = {name: operand for name, operand in operands.items() if isinstance(operand, Hierarchy)}
    if relations := {name: operand for name, operand in operands.items() if not isinstance(operand, Hierarchy)}:
        with use_relations(relations) as converted:
            hierarchies |= zip(relations, map(build_hierarchy, converted), strict=True)
    a, b = hierarchies["a"], hierarchies["b"]
    if (object_count := a.n_objects) != b.n_objects:
        raise InputError(f"a has {object_count} objects and b has {b.n_objects}, but they must be on the same objects.")
    a_contains_b, b_contains_a = _contains_layers(a, b), _contains_layers(b, a)
    same_partitions = a_contains_b and b_contains_a
    same_weights = np.array_equal(a._tree.node_weights[:object_count], b._tree.node_weights[:object_count])
    same_block_sizes = np.array_equal(a._merge_counts, b._merge_counts) and (
        (same_partitions and same_weights) or _have_same_block_sizes(a, b)
    )
    equal_closure = same_partitions and _have_same_thresholds(a, b)
    return HierarchyComparison(equal_closure, same_partitions, a_contains_b, b_contains_a, same_block_sizes)


def _have_same_thresholds(a: Hierarchy, b: Hierarchy) -> bool:
    if a.thresholds is None or b.thresholds is None:
        return False
    first, second = to_host(a.thresholds), to_host(b.thresholds)
    return bool(np.abs(first - second).max() <= max(get_rounding_tolerance(first), get_rounding_tolerance(second)))


def _get_layer_of_merges(hierarchy: Hierarchy) -> np.ndarray:
    """For each merge that is in a layer, return the merge count of the finest such layer."""
    merge_counts = hierarchy._merge_counts[::-1]
    return np.repeat(merge_counts, np.diff(merge_counts, prepend=0))


def _contains_layers(a: Hierarchy, b: Hierarchy) -> bool:
    """A layer of ``b`` is in ``a`` if the layer of ``a`` with as many blocks joins the endpoints of all its edges."""
    if not np.isin(b._merge_counts, a._merge_counts).all():
        return False
    merge_counts = _get_layer_of_merges(b)
    return bool(np.all(_find_joining_merges(a._tree, b._tree.ends[: len(merge_counts)]) < merge_counts))


def _find_joining_merges(tree: Dendrogram, pairs: np.ndarray) -> np.ndarray:
    """Find the merge that first joins each pair: the maximum of ``adjacent_merges`` between them, by sparse table."""
    starts, stops = np.sort(tree.leaf_positions[pairs], axis=1).T
    levels = np.frexp(stops - starts)[1] - 1
    range_maxima, merges = tree.adjacent_merges, np.empty(len(pairs), np.int64)
    for level in range(levels.max(initial=-1) + 1):
        indices, range_length = np.flatnonzero(levels == level), 1 << level
        merges[indices] = np.maximum(range_maxima[starts[indices]], range_maxima[stops[indices] - range_length])
        range_maxima = np.maximum(range_maxima[:-range_length], range_maxima[range_length:])
    return merges


def _have_same_block_sizes(a: Hierarchy, b: Hierarchy) -> bool:
    """Whether equally many blocks of each size are created and removed in each layer. The layers' counts are equal."""
    merge_layers = _get_layer_of_merges(a)
    leaf_layers = np.full(a.n_objects, a._merge_counts[-1])
    # One event per created node (+1), and then one per merged child (-1). Those of b follow, with opposite signs.
    event_layers = np.tile(np.concatenate([leaf_layers, merge_layers, np.repeat(merge_layers, 2)]), 2)
    node_count = len(leaf_layers) + len(merge_layers)
    signs = np.where(np.arange(len(event_layers) // 2) < node_count, 1, -1)
    sizes = np.concatenate(
        [
            tree.node_weights[np.append(np.arange(node_count), tree.children[: len(merge_layers)])]
            for tree in (a._tree, b._tree)
        ]
    )
    order = np.lexsort((sizes, event_layers))
    sizes, balances = sizes[order], np.cumsum(np.concatenate([signs, -signs])[order])
    is_group_end = (np.diff(event_layers[order]) != 0) | (np.diff(sizes) > FLOAT64_TOLERANCE * sizes[1:])
    return not balances[:-1][is_group_end].any()
