"""Instance selection by each object's membership in the lower approximation of its class."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.measures.owa import compute_ordered_averages, gather_neighbor_values
from gran_gpu.prediction.references import References, TrainingSet
from gran_gpu.utils.arrays import convert_like, get_namespace, make_contiguous, segment_min, to_host
from gran_gpu.utils.text import format_count
from gran_gpu.utils.tolerances import TIE_TOLERANCE, get_rounding_tolerance
from gran_gpu.utils.types import Array, MetricName, ScaleName
from gran_gpu.utils.validation import validate_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MAX_THRESHOLD_COUNT = 100


@dataclass(frozen=True, eq=False)
class InstanceSelection:
    """The result of `select_instances`. Its length is the number of selected objects.

    Attributes
    ----------
    indices : array of int
        The ascending row indices of the selected objects.
    qualities : array of shape (objects,)
        Each object's membership in the lower approximation of its class. It is NaN for an object with no label or
        with weight 0, which is never selected.
    threshold : float
        The minimum quality of a selected object. The best object of each class is selected regardless.
    accuracy : float
        The fraction of all objects that have the class of their nearest other selected object. It is optimistic,
        because it selected ``threshold``.

    Examples
    --------
    >>> select_instances([[0], [1], [8], [9]], [0, 0, 1, 1])
    InstanceSelection(4 of 4 objects: threshold=0.8148, accuracy=1)
    """

    indices: Array
    qualities: Array
    threshold: float
    accuracy: float

    def to_frame(self) -> pd.DataFrame:
        """Return one row per object, in the order of the input.

        Returns
        -------
        pandas.DataFrame
            With the columns ``quality`` and ``selected``.

        Examples
        --------
        >>> select_instances([[0], [1], [8], [9]], [0, 0, 1, 1]).to_frame().shape
        (4, 2)
        """
        is_selected = np.isin(np.arange(self.qualities.shape[0]), to_host(self.indices))
        return pd.DataFrame({"quality": to_host(self.qualities), "selected": is_selected})

    def __len__(self) -> int:
        return self.indices.shape[0]

    def __repr__(self) -> str:
        counts = f"{len(self):,} of {format_count(self.qualities.shape[0], 'object')}"
        return f"InstanceSelection({counts}: threshold={self.threshold:.4g}, accuracy={self.accuracy:.4g})"


@use_input_device
def select_instances(
    data: TableLike,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    weights: ArrayLike | None = None,
    n_neighbors: int = 20,
    scale: ScaleName = "minmax",
    metric: MetricName = "manhattan",
) -> InstanceSelection:
    """Drop the objects that lie nearest to other classes, as far as that helps a nearest-neighbor classifier.

    Up to 100 quantiles of the objects' qualities are tried as thresholds. The one under which most objects have the
    class of their nearest other selected object is used, and among equal ones the lowest. No class is emptied.

    Parameters
    ----------
    data : Table, array or frame
        The objects.
    y : array-like of shape (n,), optional
        The class labels. The default is the table's target.
    attributes, weights
        As in `score_labels`.
    n_neighbors : int, default 20
        The ranks of the lower approximation, whose OWA weights are ``"inverse"``.
    scale, metric
        As in `FuzzyRoughClassifier`.

    Returns
    -------
    InstanceSelection

    Examples
    --------
    >>> X = [[x] for x in (0, 1, 2, 3, 4, 20, 21, 22, 23, 24)]
    >>> 2 in select_instances(X, [0, 0, 1, 0, 0, 1, 1, 1, 1, 1]).indices
    False
    """
    return fit_instance_selection(as_table(data, y, weights=weights), attributes, n_neighbors, scale, metric)[0]


def fit_instance_selection(
    table: Table, attributes: Columns | None, neighbor_count: int, scale: ScaleName, metric: MetricName
) -> tuple[InstanceSelection, TrainingSet, References]:
    """Return the selection, the training set of all objects, and the selected ones among its references."""
    validate_count("n_neighbors", neighbor_count, minimum=1)
    training = TrainingSet.from_table(
        table, "classification", attributes=attributes, attribute_weights=None, scale=scale, metric=metric
    )
    references, template = training.references, table._get_template()
    xp, class_codes = get_namespace(references.class_codes), references.class_codes
    with references.plan_searches(2 * references.object_count):
        qualities = _compute_qualities(references, neighbor_count, training.kernel_width)
        level_ids, thresholds = _assign_levels(references, qualities)
        accuracies = _compute_accuracies(references, level_ids)
    last_level = int(np.flatnonzero(accuracies >= accuracies.max() - TIE_TOLERANCE)[-1])
    is_selected = level_ids <= last_level
    selection = InstanceSelection(
        indices=convert_like(xp.nonzero(training.expand_to_rows(is_selected, False))[0], template),
        qualities=convert_like(training.expand_to_rows(qualities, np.nan), template),
        threshold=float(thresholds[last_level]),
        accuracy=float(accuracies[last_level]),
    )
    (selected,) = xp.nonzero(is_selected)
    return selection, training, references.take(selected, xp.take(class_codes, selected))


def _compute_qualities(references: References, neighbor_count: int, width: float) -> Array:
    """Compute each object's own-class lower approximation, under the relation ``max(0, 1 - distance / width)``."""
    xp, qualities = get_namespace(references.class_codes), []
    (neighbor_count,) = references.limit_neighbor_counts([neighbor_count])
    for neighbors in references.search_other_classes(neighbor_count):
        complements = neighbors.compute_complements(neighbor_count, width)[:, 0, :]
        qualities.append(xp.minimum(compute_ordered_averages(complements, [neighbor_count], "inverse")[:, 0], 1.0))
    return xp.concat(qualities)


def _assign_levels(references: References, qualities: Array) -> tuple[Array, np.ndarray]:
    """Return the index of the first threshold that selects each object, and the descending thresholds."""
    xp, class_codes = get_namespace(qualities), references.class_codes
    # The margin keeps rounding from separating equal qualities.
    tolerance, sorted_qualities = get_rounding_tolerance(references.features.values), np.sort(to_host(qualities))
    ranks = np.arange(_MAX_THRESHOLD_COUNT) * len(sorted_qualities) // _MAX_THRESHOLD_COUNT
    thresholds = sorted_qualities[ranks]
    thresholds = thresholds[np.diff(thresholds, prepend=-np.inf) > tolerance][::-1]
    level_ids = xp.searchsorted(convert_like(tolerance - thresholds, qualities), -qualities)
    class_maxima = -segment_min(-qualities, class_codes, references.class_count, 0.0)
    level_ids = xp.where(qualities >= xp.take(class_maxima, class_codes) - tolerance, 0, level_ids)
    used_levels, level_ids = xp.unique_inverse(level_ids)
    return level_ids, thresholds[to_host(used_levels)]


def _compute_accuracies(references: References, level_ids: Array) -> np.ndarray:
    """Compute the leave-one-out accuracy of the nearest selected object, with the levels up to each one selected.

    One search finds the nearest object of every level. A running minimum over the levels then serves all thresholds.
    """
    xp, order = get_namespace(level_ids), get_namespace(level_ids).argsort(level_ids, stable=True)
    by_level, class_codes = references.take(order, xp.take(level_ids, order)), xp.take(references.class_codes, order)
    correct_weights, start = 0, 0
    for neighbors in by_level.search_leaving_one_out(xp.arange(order.shape[0], device=order.device), 1):
        chunk = slice(start, start := start + neighbors.indices.shape[0])
        distances, indices = (make_contiguous(neighbors.expand_copies(values, 1)[..., 0].T) for values in neighbors[:2])
        is_correct = (gather_neighbor_values(class_codes, indices) == class_codes[chunk]) & (distances < xp.inf)
        # Each pass doubles the span of the running minimum. A tie goes to the lower quality, so it can reveal harm.
        for shift in (1 << power for power in range((by_level.class_count - 1).bit_length())):
            is_nearer = distances[shift:, :] <= distances[:-shift, :]
            distances, is_correct = (
                xp.concat([values[:shift, :], xp.where(is_nearer, values[shift:, :], values[:-shift, :])])
                for values in (distances, is_correct)
            )
        correct_weights += xp.sum(xp.where(is_correct, by_level.copy_counts[chunk], 0.0), axis=1)
    return to_host(correct_weights / xp.sum(references.copy_counts))
