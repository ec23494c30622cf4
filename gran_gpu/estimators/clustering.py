"""Clustering by a cut through the hierarchy of a relation."""

from __future__ import annotations

from dataclasses import fields
from typing import Literal, Self, override

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gran_gpu.closure.clustering import ClusteringOptions, cluster_objects
from gran_gpu.closure.matrix_search import find_smallest_cells, load_distances
from gran_gpu.closure.neighbor_relation import NeighborCount
from gran_gpu.closure.neighbor_search import TableSearch
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.estimators.validation import add_table_tags, build_training_table, validate_input
from gran_gpu.relations.placement import select_placement
from gran_gpu.settings import config
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array, BackendName, DivergenceName, KernelName, MetricName, ScaleName


class QuotientClustering(ClusterMixin, BaseEstimator):
    """Hierarchical clustering by shared nearest neighbors, in O(n) memory. See `build_neighbor_relation`.

    It takes NumPy, CuPy and SciPy sparse arrays, and frames with text and missing values.

    Parameters
    ----------
    n_clusters : int or "auto", default 2
        The number of clusters. If no layer has that many, the result has fewer, and a warning says so. ``"auto"``
        makes only the splits that noise would not produce, so it may find one cluster.
    n_neighbors : int, "auto" or None, default "auto"
        As in `build_neighbor_relation`. None selects single linkage on the `kernel_relation`, and so does passing
        ``threshold``, ``kernel`` or ``width``.
    threshold : float, optional
        Cut the kernel relation at this similarity, and ignore ``n_clusters``.
    min_size : float or "auto", default "auto"
        The minimum size of a cluster, as a count or as a fraction below 1. A smaller block joins a cluster. ``"auto"``
        tries 2% to 50% of the mean cluster size, and keeps the most compact clusters. With ``threshold`` it is 0.05.
    kernel, width, scale, divergence
        As in `kernel_relation`. The first two determine the similarities that ``threshold`` is compared with.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}, default "euclidean"
        With ``"precomputed"``, ``X`` holds distances to the fitted samples. An absent cell of a sparse one is infinite.
    nominal : sequence of str or int, optional
        The numeric columns that hold category codes.
    backend : {"auto", "numpy", "cupy"}, optional
        As in `config`, whose ``with`` block does not reach joblib's workers.

    Attributes
    ----------
    labels_ : int array of shape (n_samples,)
        Each sample's cluster.
    n_clusters_ : int
        The number of clusters that were found.
    n_neighbors_ : int or None
        The number of neighbors. None for the kernel relation.
    min_size_ : float
        The minimum size that was applied.
    width_ : float or None
        The kernel's width. None for the neighbor relation.
    hierarchy_ : Hierarchy
        The whole hierarchy, which gives other cuts without refitting.

    Examples
    --------
    >>> QuotientClustering().fit_predict([[0], [1], [10], [11], [13]])
    array([0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = 2,
        *,
        n_neighbors: NeighborCount | None = "auto",
        threshold: float | None = None,
        min_size: float | Literal["auto"] = "auto",
        kernel: KernelName = "gaussian",
        width: float | Literal["auto"] = "auto",
        metric: MetricName | Literal["precomputed"] = "euclidean",
        scale: ScaleName = "minmax",
        divergence: DivergenceName = "bhattacharyya",
        nominal: Columns | None = None,
        backend: BackendName | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.threshold = threshold
        self.min_size = min_size
        self.kernel = kernel
        self.width = width
        self.metric = metric
        self.scale = scale
        self.divergence = divergence
        self.nominal = nominal
        self.backend = backend

    @override
    def __setstate__(self, state: dict[str, object]) -> None:
        if "n_neighbors" not in state:  # release 0.1.0 had only the kernel relation
            fitted_state = {"n_neighbors_": None, "min_size_": state["min_size"]} if "labels_" in state else {}
            state = {"n_neighbors": None, **fitted_state, **state}
        super().__setstate__(state)

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Build the hierarchy of the rows of ``X``, and cut it.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The samples.
        y : object, optional
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> QuotientClustering().fit([[0], [1], [10], [11]]).n_clusters_
        2
        """
        options = ClusteringOptions(**{field.name: getattr(self, field.name) for field in fields(ClusteringOptions)})
        with config(backend=self.backend):
            is_table = self.metric != "precomputed"
            data = (
                build_training_table(self, X, nominal=self.nominal) if is_table else validate_input(self, X, reset=True)
            )
            clustering = cluster_objects(data, options)
        self.labels_, self.hierarchy_, self.min_size_ = clustering.labels, clustering.hierarchy, clustering.min_size
        self.n_neighbors_, self.width_ = clustering.n_neighbors, clustering.width
        self.n_clusters_ = int(to_host(self.labels_).max()) + 1
        self._rows = clustering.search.rows if isinstance(clustering.search, TableSearch) else None
        return self

    def predict(self, X: TableLike) -> Array:
        """Assign each row of ``X`` to the cluster of its nearest fitted sample.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features)
            The new rows. One that is infinitely far from every sample gets the largest cluster.

        Returns
        -------
        int array of shape (n_queries,)

        Examples
        --------
        >>> QuotientClustering().fit([[0], [1], [10], [11]]).predict([[9], [2]])
        array([1, 0])
        """
        check_is_fitted(self)
        if not hasattr(self, "_rows"):
            raise NotFittedError("Release 0.1.0 fitted this model, and stored no samples. Call fit before predict.")
        with config(backend=self.backend):
            X, labels = validate_input(self, X, reset=False), to_host(self.labels_)
            if self._rows is None:
                nearest_rows = find_smallest_cells(load_distances(X), 1)[1][:, 0]
            else:
                nearest_rows = self._rows.find_nearest_rows(X)
            return select_placement(X).convert_result(np.append(labels, np.bincount(labels).argmax())[nearest_rows])

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags if tags.input_tags.pairwise else add_table_tags(tags)
