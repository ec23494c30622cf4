"""The attributes that distinguish each cluster from the other objects."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.clusters", "pandas"]

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from gran_gpu.data.attribute_types import CategoryType, TimeType
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.plots.clusters import plot_cluster_summary
from gran_gpu.reports.clusters import build_cluster_report
from gran_gpu.reports.layout import render_html, render_text
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.validation import validate_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from gran_gpu.data.schema import Schema


class ClusterFeature(NamedTuple):
    """How one attribute differs between one cluster and the other objects. See `ClusterSummary.to_frame`."""

    attribute: str
    kind: Literal["numeric", "date", "nominal"]
    category: object
    cluster_mean: object
    other_mean: object
    effect_size: float


class _Contrasts(NamedTuple):
    """Arrays whose last axis is the cluster. NaN marks a cluster, or a complement, in which every value is missing."""

    effect_sizes: np.ndarray
    cluster_means: np.ndarray
    other_means: np.ndarray
    category_codes: np.ndarray
    """For a nominal attribute, the code of the category whose proportions the means are."""


@dataclass(frozen=True, eq=False)
class ClusterSummary:
    """How each cluster differs from the other objects. It prints the most distinctive attributes.

    Attributes
    ----------
    clusters : ndarray of shape (clusters,)
        The sorted distinct labels.
    sizes : ndarray of shape (clusters,)
        The number of objects in each cluster.
    """

    clusters: np.ndarray
    sizes: np.ndarray
    _contrasts: _Contrasts
    """Each array has shape (attributes, clusters), and holds encoded values."""
    _attribute_indices: tuple[int, ...]
    _schema: Schema

    def to_frame(self, max_attributes: int | None = None) -> pd.DataFrame:
        """Return one row per cluster and attribute, with the largest absolute effect size first in each cluster.

        Parameters
        ----------
        max_attributes : int, optional
            The maximum number of rows per cluster. The default is no limit.

        Returns
        -------
        pandas.DataFrame
            The columns are ``cluster``, ``size``, ``attribute``, ``kind`` ("numeric", "date" or "nominal"),
            ``category``, ``cluster_mean``, ``other_mean`` and ``effect_size``. The means of a nominal attribute are
            the proportions of ``category``.
        """
        if max_attributes is not None:
            validate_count("max_attributes", max_attributes, minimum=1)
        rows = [
            (cluster, size, *feature)
            for index, (cluster, size) in enumerate(zip(self.clusters, self.sizes, strict=True))
            for feature in self._find_features(index, max_attributes)
        ]
        frame = pd.DataFrame(rows, columns=["cluster", "size", *ClusterFeature._fields], dtype=object)
        # Inference would convert integer categories to floats, beside the None of a numeric attribute.
        return frame.infer_objects().assign(category=frame["category"])

    def plot(self) -> Figure:
        """Plot the effect sizes of the most distinctive attributes of the largest clusters."""
        return plot_cluster_summary(self)

    def _find_features(self, cluster_index: int, max_count: int | None) -> list[ClusterFeature]:
        """Decode up to ``max_count`` attributes of one cluster, by decreasing absolute effect size."""
        magnitudes = np.abs(self._contrasts.effect_sizes[:, cluster_index])
        order = np.argsort(-magnitudes, stable=True)[: np.count_nonzero(~np.isnan(magnitudes))]
        return [self._decode_feature(index, cluster_index) for index in order[:max_count]]

    def _decode_feature(self, index: int, cluster_index: int) -> ClusterFeature:
        effect_size, cluster_mean, other_mean, code = (float(array[index, cluster_index]) for array in self._contrasts)
        attribute = self._attribute_indices[index]
        name, attribute_type = self._schema.names[attribute], self._schema.types[attribute]
        if isinstance(attribute_type, CategoryType):
            return ClusterFeature(name, "nominal", attribute_type.decode(code), cluster_mean, other_mean, effect_size)
        kind: Literal["numeric", "date"] = "date" if isinstance(attribute_type, TimeType) else "numeric"
        return ClusterFeature(
            name, kind, None, attribute_type.decode(cluster_mean), attribute_type.decode(other_mean), effect_size
        )

    def _repr_html_(self) -> str:
        return render_html(build_cluster_report(self))

    def __repr__(self) -> str:
        return render_text(build_cluster_report(self))


@use_input_device
def summarize_clusters(data: TableLike, labels: ArrayLike, *, attributes: Columns | None = None) -> ClusterSummary:
    """Compare each cluster with all other objects, attribute by attribute.

    A numeric or date attribute is compared by its mean. A categorical attribute, ordered or not, is compared by the
    proportion of the category that is most overrepresented in the cluster. The effect size is the difference between
    the cluster and the other objects, divided by the standard deviation over all objects.

    Parameters
    ----------
    data : Table, frame or array of shape (objects, attributes)
        The objects. Missing values are skipped, and the weights of a `Table` apply to the means.
    labels : array-like of shape (objects,)
        Each object's cluster, as a number or a string.
    attributes : list of columns, optional
        The attributes to compare. Identifier, set and distribution attributes are always skipped.

    Returns
    -------
    ClusterSummary

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [20, 30, 60, 70], "plan": ["basic", "basic", "basic", "plus"]})
    >>> summarize_clusters(frame, [0, 0, 1, 1]).to_frame().iloc[2:, 2:].round(2)
      attribute     kind category  cluster_mean  other_mean  effect_size
    2       age  numeric     None          65.0        25.0         1.94
    3      plan  nominal     plus           0.5         0.0         1.15
    """
    table = as_table(data)
    clusters, cluster_ids = _encode_labels(labels, len(table))
    indices = tuple(
        index for index in table._get_attribute_indices(attributes) if table.kinds[index] in ("numeric", "nominal")
    )
    contrasts = _compare_attributes(table, indices, cluster_ids, len(clusters))
    return ClusterSummary(clusters, np.bincount(cluster_ids), contrasts, indices, table.schema)


def _encode_labels(labels: ArrayLike, object_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each object's index in them."""
    values = to_host(labels)
    if values.shape != (object_count,):
        raise InputError(Parameter("labels"), f" has shape {values.shape}, but there are {object_count} objects.")
    # NumPy converts a NaN in a list of strings to the string "nan".
    if (
        values.dtype.kind not in "biu"
        and (is_missing := pd.isna(np.asarray(labels, object) if isinstance(labels, list) else values)).any()
    ):
        raise InputError(
            Parameter("labels"), " is missing in ", Row(int(is_missing.argmax())), ".", hint="Use a label such as -1."
        )
    try:
        return np.unique_inverse(values)
    except TypeError as error:
        raise InputError(Parameter("labels"), f" must hold only numbers or only strings ({error}).") from None


def _compare_attributes(
    table: Table, attribute_indices: tuple[int, ...], cluster_ids: np.ndarray, cluster_count: int
) -> _Contrasts:
    weights = np.ones(len(table)) if table.weights is None else to_host(table.weights).astype(np.float64)
    contrasts = np.full((len(_Contrasts._fields), len(attribute_indices), cluster_count), np.nan)
    for output_index, attribute_index in enumerate(attribute_indices):
        values = to_host(table._get_columns([attribute_index]))[0].astype(np.float64)
        if not (is_included := ~np.isnan(values) & (weights > 0)).any():
            continue
        compare = (
            _compare_proportions if isinstance(table.schema.types[attribute_index], CategoryType) else _compare_means
        )
        probabilities = weights[is_included] / weights[is_included].sum()
        with np.errstate(invalid="ignore", divide="ignore"):  # an empty cluster or complement gives NaN
            contrasts[:, output_index] = compare(
                values[is_included], probabilities, cluster_ids[is_included], cluster_count
            )
    return _Contrasts(*contrasts)


def _compare_means(
    values: np.ndarray, probabilities: np.ndarray, cluster_ids: np.ndarray, cluster_count: int
) -> _Contrasts:
    # Scaling to [0, 1] avoids overflow and cancellation, and makes a constant attribute exactly 0.
    minimum, value_range = values.min(), np.ptp(values) or 1.0
    scaled = (values - minimum) / value_range
    cluster_weights = np.bincount(cluster_ids, probabilities, cluster_count)
    cluster_sums = np.bincount(cluster_ids, probabilities * scaled, cluster_count)
    total = cluster_sums.sum()
    cluster_means = cluster_sums / cluster_weights
    other_means = (total - cluster_sums) / (cluster_weights.sum() - cluster_weights)
    deviation = np.sqrt(probabilities @ (scaled - total) ** 2)
    return _Contrasts(
        (cluster_means - other_means) / (deviation or 1.0),
        minimum + value_range * cluster_means,
        minimum + value_range * other_means,
        np.full(cluster_count, np.nan),
    )


def _compare_proportions(
    values: np.ndarray, probabilities: np.ndarray, cluster_ids: np.ndarray, cluster_count: int
) -> _Contrasts:
    """Compare each cluster's most overrepresented category, storing only the (cluster, category) pairs that occur."""
    codes, category_ids = np.unique_inverse(values)
    pair_keys, pair_ids = np.unique_inverse(cluster_ids * len(codes) + category_ids)
    pair_clusters, pair_categories = np.divmod(pair_keys, len(codes))
    pair_weights = np.bincount(pair_ids, probabilities)
    cluster_weights = np.bincount(pair_clusters, pair_weights, cluster_count)
    category_weights = np.bincount(pair_categories, pair_weights)[pair_categories]
    cluster_means = pair_weights / cluster_weights[pair_clusters]
    other_means = (category_weights - pair_weights) / (cluster_weights.sum() - cluster_weights[pair_clusters])
    differences = cluster_means - other_means
    deviations = np.sqrt(category_weights * (1 - category_weights)) if len(codes) > 1 else np.inf

    order = np.argsort(-differences, stable=True)
    present_clusters, first_ranks = np.unique(pair_clusters[order], return_index=True)
    pair_contrasts = np.stack([differences / deviations, cluster_means, other_means, codes[pair_categories]])
    contrasts = np.full((len(_Contrasts._fields), cluster_count), np.nan)
    contrasts[:, present_clusters] = pair_contrasts[:, order[first_ranks]]
    return _Contrasts(*contrasts)
