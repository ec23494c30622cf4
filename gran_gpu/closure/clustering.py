"""Clustering as `QuotientClustering` and ``gran cluster`` do it: choose a relation, and cut its hierarchy."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gran_gpu.closure.cluster_count import estimate_cluster_count
from gran_gpu.closure.cuts import count_clusters, resolve_min_weight
from gran_gpu.closure.hierarchies import Hierarchy, hierarchy
from gran_gpu.closure.matrix_search import MatrixSearch
from gran_gpu.closure.neighbor_relation import (
    NeighborCount,
    relate_neighbors,
    resolve_neighbor_count,
    validate_neighbor_count,
)
from gran_gpu.closure.neighbor_search import (
    NeighborSearch,
    TableSearch,
    sample_squared_distances,
)
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.formulas import KERNELS, METRICS, RADIAL_FUNCTIONS, compute_kernel_parameters
from gran_gpu.engine.operations import bind_formula
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.relations.kernel import kernel_relation
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_count, validate_number

_SIZE_FACTORS = (0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.02)
"""The candidates for ``min_size="auto"``, as fractions of the mean cluster size."""
_MIN_SIZE_AT_THRESHOLD = 0.05
_MIN_AUTO_FRACTION, _MIN_AUTO_WEIGHT = 0.01, 5


@dataclass(frozen=True)
class ClusteringOptions:
    """The validated parameters of `QuotientClustering`."""

    n_clusters: int | Literal["auto"] = 2
    n_neighbors: NeighborCount | None = "auto"
    threshold: float | None = None
    min_size: float | Literal["auto"] = "auto"
    kernel: KernelName = "gaussian"
    width: float | Literal["auto"] = "auto"
    metric: MetricName | Literal["precomputed"] = "euclidean"
    scale: ScaleName = "minmax"
    divergence: DivergenceName = "bhattacharyya"

    def __post_init__(self) -> None:
        validate_choice("kernel", self.kernel, KERNELS)
        validate_choice("metric", self.metric, [*METRICS, "precomputed"])
        if self.n_neighbors is not None:
            validate_neighbor_count(self.n_neighbors)
        if self.threshold is not None:
            validate_number("threshold", self.threshold, 0, 1)
        elif self.n_clusters != "auto":
            validate_count("n_clusters", self.n_clusters, minimum=1)
        elif self.uses_kernel:
            raise InputError(
                Parameter("n_clusters", "auto"),
                " needs the neighbor relation, but ",
                *self._describe_kernel_choice(),
            )
        for name in ("min_size", "width"):
            if getattr(self, name) != "auto":
                validate_number(name, getattr(self, name), exclude_minimum=True)
        if self._kernel_option and self.n_neighbors not in (None, "auto"):
            raise InputError(Parameter("n_neighbors"), f" is {self.n_neighbors}, but ", *self._describe_kernel_choice())

    @property
    def uses_kernel(self) -> bool:
        """Whether the kernel relation is used, rather than the neighbor relation."""
        return self.n_neighbors is None or self._kernel_option is not None

    @property
    def _kernel_option(self) -> str | None:
        """The first option that only the kernel relation has, among those that differ from their default."""
        changed = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return next((name for name in changed if name in ("threshold", "kernel", "width")), None)

    def _describe_kernel_choice(self) -> tuple[Parameter, str]:
        name = self._kernel_option or "n_neighbors"
        return Parameter(name, getattr(self, name)), " selects the kernel relation."


class Clustering(NamedTuple):
    """The clusters, and the values that the automatic options took."""

    labels: Array
    hierarchy: Hierarchy
    search: NeighborSearch
    min_size: float
    n_neighbors: int | None
    width: float | None


@use_input_device
def cluster_objects(data: TableLike, options: ClusteringOptions, attributes: Columns | None = None) -> Clustering:
    """Cluster the rows of a table, or of a matrix of distances."""
    search: NeighborSearch
    if options.metric == "precomputed":
        search = MatrixSearch.from_distances(data)
    else:
        distance_options = DistanceOptions(options.scale, options.metric, options.divergence)
        search = TableSearch.from_data(data, attributes, distance_options, is_balanced=not options.uses_kernel)
    neighbor_count = width = None
    if not options.uses_kernel:
        neighbor_count = resolve_neighbor_count(options.n_neighbors or "auto", len(search.groups.first_indices))
        layers = hierarchy(relate_neighbors(search, neighbor_count, is_tree=True))
    elif isinstance(search, MatrixSearch):
        layers, width = _build_matrix_hierarchy(search, options)
    else:
        relation = kernel_relation(
            data, attributes=attributes, kernel=options.kernel, width=options.width, **vars(distance_options)
        )
        layers, width = hierarchy(relation), relation.width
    labels, min_size = _cut_hierarchy(layers, search, options)
    return Clustering(labels, layers, search, min_size, neighbor_count, width)


def _build_matrix_hierarchy(search: MatrixSearch, options: ClusteringOptions) -> tuple[Hierarchy, float]:
    """Compute the hierarchy of the kernel of precomputed distances, and the kernel's width."""
    matrix = search.matrix.astype(np.float64)
    distances = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if (width := options.width) == "auto":
        positive_distances = distances[(distances > 0) & (distances < np.inf)]
        width = float(np.median(positive_distances)) / 2 if positive_distances.size else 1.0
    (parameter,) = compute_kernel_parameters(options.kernel, [width], "float64")
    distances[...] = bind_formula(RADIAL_FUNCTIONS[options.kernel].formula, distances)(distances**2, parameter)
    return hierarchy(matrix if isinstance(matrix, np.ndarray) else matrix.maximum(matrix.T)), width


def _cut_hierarchy(layers: Hierarchy, search: NeighborSearch, options: ClusteringOptions) -> tuple[Array, float]:
    """Return the labels and the ``min_size`` that gives them."""
    n_clusters, min_size, tree = options.n_clusters, options.min_size, layers._tree
    if options.threshold is not None:
        min_size = _MIN_SIZE_AT_THRESHOLD if min_size == "auto" else min_size
        return layers.partition(threshold=options.threshold, min_size=min_size), min_size
    if n_clusters == "auto":
        if min_size == "auto":
            total_weight = max(float(tree.node_weights[-1]), tree.object_count)
            min_size = float(np.clip(_MIN_AUTO_WEIGHT / total_weight, _MIN_AUTO_FRACTION, 0.5))
        n_clusters = estimate_cluster_count(layers, search, resolve_min_weight(min_size, tree))
    elif min_size == "auto":
        min_size = _select_min_size(layers, search, n_clusters)
    return layers.partition(n_clusters=n_clusters, min_size=min_size), min_size


def _select_min_size(layers: Hierarchy, search: NeighborSearch, n_clusters: int) -> float:
    """Select the size whose ``n_clusters`` clusters have the lowest within-cluster sum of squares.

    A large size would absorb a small, distant cluster, and a small one would make a cluster of a few outliers.
    """
    tree, merge_counts = layers._tree, layers._merge_counts
    sizes = [factor / n_clusters for factor in _SIZE_FACTORS]
    sizes = [size for size in sizes if n_clusters in count_clusters(tree, merge_counts, resolve_min_weight(size, tree))]
    if len(sizes) < 2 or n_clusters == 1:
        return sizes[0] if sizes else 1
    sample, squared_distances = sample_squared_distances(search, np.arange(len(search.groups.first_indices)))
    weights, rows = search.compute_weights()[sample], search.groups.first_indices[sample]

    def compute_sum_of_squares(min_size: float) -> float:
        labels = to_host(layers.partition(n_clusters=n_clusters, min_size=min_size))[rows]
        memberships = csr_array((weights, (np.arange(len(sample)), labels)))
        sums = (squared_distances @ memberships)[np.arange(len(sample)), labels]
        return float(np.sum(weights * sums / np.bincount(labels, weights)[labels]))

    return min(sizes, key=compute_sum_of_squares)
