"""The nested partitions that a similarity relation induces at all thresholds."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.plots.hierarchies",
    "gran_gpu.plots.statistics",
    "gran_gpu.reports.hierarchies",
    "gran_gpu.reports.layout",
]

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.closure.cuts import compute_block_labels, compute_cluster_labels, find_layer, resolve_min_weight
from gran_gpu.closure.layers import compute_layers
from gran_gpu.closure.matrices import allocate_result
from gran_gpu.closure.nesting import NestedLabels, build_nested_tree
from gran_gpu.data.weights import validate_positive_weights
from gran_gpu.engine.dense import fill_closure
from gran_gpu.engine.merging import Dendrogram, build_dendrogram
from gran_gpu.engine.types import LeafOrder
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.plots.hierarchies import plot_hierarchy
from gran_gpu.plots.statistics import plot_entropy_sequence
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.relations.relation import Relation, RelationLike, use_relations
from gran_gpu.reports.hierarchies import build_hierarchy_report
from gran_gpu.reports.layout import render_html
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.tolerances import get_rounding_tolerance
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_count, validate_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Layers of nested partitions, from coarse to fine, stored as one tree. `hierarchy` creates one.

    Attributes
    ----------
    thresholds : array of shape (layers,) or None
        A layer's blocks are the connected components of ``R >= threshold``. None if made from partitions.
    distances : array of shape (layers,) or None
        The length of each layer's longest edge; for a matrix, ``1 - thresholds``. None if made from partitions.
    block_counts : int array of shape (layers,)
        The number of blocks in each layer.
    entropies : array of shape (layers,)
        The Shannon entropy of each layer's block sizes, in nats.
    n_objects : int
        The number of objects.

    Examples
    --------
    >>> hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]])
    Hierarchy(3 objects, 3 layers of 1 to 3 blocks, thresholds 0.4 to 1)
    """

    thresholds: Array | None
    distances: Array | None
    block_counts: Array
    entropies: Array
    _tree: Dendrogram
    """The merges, on the host."""

    def __setstate__(self, state: dict[str, object]) -> None:
        # Version 1 of the pickle format calls the dendrogram "tree".
        vars(self).update({"_tree" if name == "tree" else name: value for name, value in state.items()})

    @classmethod
    def from_partitions(cls, labels: NestedLabels) -> Hierarchy:
        """Create the hierarchy with exactly the given layers.

        Parameters
        ----------
        labels : array-like of shape (layers, n)
            One vector of labels, or one `partition`, per layer, from coarse to fine. The layers must be nested.

        Returns
        -------
        Hierarchy
            It has no thresholds or distances.

        Examples
        --------
        >>> Hierarchy.from_partitions([[0, 0, 1, 1], [0, 1, 2, 2]]).block_counts
        array([2, 3])
        """
        left, right, merge_counts = build_nested_tree(labels)
        placement = select_placement(*(labels if isinstance(labels, list | tuple) else [labels]))
        return _assemble_hierarchy(build_dendrogram(left, right), merge_counts, placement)

    @property
    def n_objects(self) -> int:
        return self._tree.object_count

    @property
    def _merge_counts(self) -> np.ndarray:
        """The number of merges in each layer, on the host."""
        return self.n_objects - to_host(self.block_counts)

    def __len__(self) -> int:
        return self.block_counts.shape[0]

    def block_sizes(self, layer: int) -> Array:
        """Compute the sizes of the blocks of one layer.

        Parameters
        ----------
        layer : int
            The layer's index. 0 is the coarsest, and -1 the finest.

        Returns
        -------
        array of shape (blocks,)
            The sizes in ascending order. With weights, a block's size is its total weight.

        Examples
        --------
        >>> Hierarchy.from_partitions([[0, 0, 1, 0]]).block_sizes(0)
        array([1, 3])
        """
        weights = self._tree.node_weights[: self.n_objects]
        labels = compute_block_labels(self._merge_counts[self._validate_layer(layer)], self._tree)
        return convert_like(np.sort(np.bincount(labels, None if np.all(weights == 1) else weights)), self.block_counts)

    def partition(
        self,
        layer: int | None = None,
        threshold: float | None = None,
        n_clusters: int | None = None,
        min_size: float = 1,
    ) -> Array:
        """Cut the hierarchy into clusters. Pass exactly one of ``layer``, ``threshold`` and ``n_clusters``.

        Parameters
        ----------
        layer : int, optional
            Cut at this layer.
        threshold : float, optional
            Cut at this similarity.
        n_clusters : int, optional
            Cut at the coarsest layer with this many clusters. If there is none, the result has fewer, and a warning
            lists the counts that exist.
        min_size : float, default 1
            The minimum size of a cluster, as a count or as a fraction below 1. A smaller block joins the cluster that
            it reaches first along the tree.

        Returns
        -------
        int array of shape (n,)
            Each object's cluster, numbered by first appearance.

        Examples
        --------
        >>> hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]]).partition(threshold=0.5)
        array([0, 0, 1])
        """
        if sum(argument is not None for argument in (layer, threshold, n_clusters)) != 1:
            raise InputError(
                "Pass exactly one of layer, ", Parameter("threshold"), " and ", Parameter("n_clusters"), "."
            )
        min_weight, merge_counts = resolve_min_weight(min_size, self._tree), self._merge_counts
        if n_clusters is not None:
            validate_count("n_clusters", n_clusters, minimum=1)
            layer = find_layer(n_clusters, self._tree, merge_counts, min_weight)
        elif threshold is not None:
            layer = self._find_threshold_layer(threshold)
        labels = compute_cluster_labels(merge_counts[self._validate_layer(layer)], self._tree, min_weight)
        return convert_like(labels, self.block_counts)

    def to_linkage(self) -> np.ndarray:
        """Convert the hierarchy to SciPy's linkage matrix.

        Returns
        -------
        NumPy array of shape (n - 1, 4)
            The heights are ``distances``. Without those, a height is the number of layers above the finest.

        Examples
        --------
        >>> hierarchy([[1, 0.75], [0.75, 1]]).to_linkage()
        array([[0.  , 1.  , 0.25, 2.  ]])
        """
        levels = np.arange(len(self), dtype=float)[::-1] if self.distances is None else to_host(self.distances)
        heights = self._expand_to_merges(levels, default=len(self))
        children, sizes = self._tree.children.T, self._tree.sizes[self.n_objects :]
        return np.column_stack([np.minimum(*children), np.maximum(*children), heights, sizes])

    def to_dense(self) -> Array:
        """Compute the max-min closure: the highest threshold at which each two objects share a block.

        Returns
        -------
        array of shape (n, n)
            If it cannot fit, `TooLargeError` is raised before it is allocated.

        Examples
        --------
        >>> hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]]).to_dense()[0]
        array([1. , 0.9, 0.4])
        """
        thresholds, placement = self._get_host_thresholds(), select_placement(self.thresholds)
        links = self._expand_to_merges(thresholds, default=0)[self._tree.adjacent_merges]
        with placement.activate():
            template = convert_like(np.empty(0, placement.resolve_dtype(thresholds)), placement.compute_template)
            closure = allocate_result((self.n_objects, self.n_objects), template, placement)
            fill_closure(closure, LeafOrder(self._tree.leaf_positions, links), np.ones(self.n_objects))
            return placement.convert_result(closure)

    def plot(self, *, clusters: Array | None = None, names: Sequence[object] | None = None) -> Figure:
        """Plot the merges: as a dendrogram for up to 60 objects, and as an icicle plot for more.

        Parameters
        ----------
        clusters : array of shape (n,), optional
            A result of `partition`, which colors the plot.
        names : sequence of length n, optional
            The objects' labels.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = hierarchy([[1, 0.75], [0.75, 1]]).plot(names=["a", "b"])
        """
        return plot_hierarchy(self, clusters, names)

    def plot_entropies(self) -> Figure:
        """Plot the entropy sequence: each layer's entropy against its threshold.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = hierarchy([[1, 0.75], [0.75, 1]]).plot_entropies()
        """
        return plot_entropy_sequence(self)

    def _expand_to_merges(self, layer_values: np.ndarray, default: float) -> np.ndarray:
        """Give each merge the value of the finest layer that has it, or ``default`` if it is in no layer."""
        counts = np.diff(np.concatenate([[0], self._merge_counts[::-1], [self.n_objects - 1]]))
        return np.repeat(np.append(layer_values[::-1], default), counts)

    def _get_host_thresholds(self) -> np.ndarray:
        if self.thresholds is None:
            raise InputError("A hierarchy made from partitions has no thresholds.", hint="Select a layer by its index.")
        return to_host(self.thresholds)

    def _find_threshold_layer(self, threshold: float) -> int:
        validate_number("threshold", threshold, 0, 1)
        thresholds = self._get_host_thresholds()
        if threshold == 1:  # the similarity at a short distance may also round to 1
            return len(self) - 1
        tolerance = 0 if threshold in thresholds else get_rounding_tolerance(thresholds)
        return int(np.argmax(thresholds >= threshold * (1 - tolerance)))

    def _validate_layer(self, layer: object) -> int:
        if (
            isinstance(layer, bool)
            or not hasattr(layer, "__index__")
            or not -len(self) <= operator.index(layer) < len(self)
        ):
            raise InputError(f"layer is {layer!r}, but the layers run from 0 (coarsest) to {len(self) - 1}.")
        return operator.index(layer)

    def _repr_html_(self) -> str:
        return render_html(build_hierarchy_report(self))

    def __repr__(self) -> str:
        min_count, max_count = to_host(self.block_counts)[[0, -1]]
        suffix = "" if self.thresholds is None else f", thresholds {self._get_host_thresholds()[0]:.4g} to 1"
        layers = f"{len(self):,} layers of {min_count:,} to {max_count:,} blocks"
        return f"Hierarchy({self.n_objects:,} objects, {layers}{suffix})"


def hierarchy(relation: RelationLike, /, *, weights: ArrayLike | None = None) -> Hierarchy:
    """Compute the partitions that a relation induces at each value of its max-min closure.

    This is single linkage. It takes O(n) memory in addition to the input, except that it builds the matrix of a lazy
    relation that has a matrix as an operand.

    Parameters
    ----------
    relation : Relation, square matrix or SciPy sparse array
        Reflexive and symmetric similarities in [0, 1]. In a sparse array, an absent edge is 0 and the diagonal is
        ignored.
    weights : array-like of shape (n,), optional
        Positive object weights, which count in block sizes, entropies and ``min_size``. The default is the relation's.

    Returns
    -------
    Hierarchy

    Examples
    --------
    >>> hierarchy([[1, 0.9, 0.2], [0.9, 1, 0.4], [0.2, 0.4, 1]]).thresholds
    array([0.4, 0.9, 1. ])
    """
    with use_relations({"relation": relation}, weights, check_range=False) as (operand,):
        return build_hierarchy(operand, weights)


def build_hierarchy(relation: Relation, weights: ArrayLike | None = None) -> Hierarchy:
    """Compute the `hierarchy` of a relation whose placement is active."""
    universe, host_weights = relation._universe, None
    if (weights := universe.weights if weights is None else universe.align_rows(weights, "weights")) is not None:
        reason = "a hierarchy assigns every object to a block. Remove the objects of weight 0 first."
        host_weights = validate_positive_weights(weights, relation.object_count, np.empty(0), reason)
    left, right, merge_counts, thresholds, distances = compute_layers(relation)
    tree = build_dendrogram(left, right, host_weights)
    return _assemble_hierarchy(tree, merge_counts, relation._placement, thresholds, distances)


def _assemble_hierarchy(
    tree: Dendrogram,
    merge_counts: np.ndarray,
    placement: Placement,
    thresholds: np.ndarray | None = None,
    distances: np.ndarray | None = None,
) -> Hierarchy:
    child_weights, parent_weights = tree.node_weights.take(tree.children.T), tree.node_weights[tree.object_count :]
    # Undoing a merge increases the entropy by this much.
    entropy_gains = np.sum(child_weights * np.log(parent_weights / child_weights), axis=0) / tree.node_weights[-1]
    entropies = np.append(0.0, np.cumsum(entropy_gains[::-1]))[tree.object_count - 1 - merge_counts]
    return Hierarchy(
        None if thresholds is None else placement.convert_result(thresholds),
        None if distances is None else placement.convert_result(distances),
        placement.convert_result(tree.object_count - merge_counts),
        placement.convert_result(entropies),
        tree,
    )
