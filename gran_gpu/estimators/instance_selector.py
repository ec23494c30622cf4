"""Instance selection as a scikit-learn estimator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, override

import narwhals as nw
import numpy as np
from array_api_compat import is_array_api_obj
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.data.types import RawData
from gran_gpu.engine.devices import use_input_device
from gran_gpu.estimators.neighbors import NeighborEstimator
from gran_gpu.estimators.scoring import ScoreMixin
from gran_gpu.prediction.classifier import ClassModel
from gran_gpu.prediction.instances import fit_instance_selection
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array, BackendName, MetricName, ScaleName


class InstanceSelector(ScoreMixin, ClassifierMixin, NeighborEstimator):
    """Keep the training rows that `select_instances` selects.

    `fit_resample` returns those rows, as the samplers of imbalanced-learn do. `predict` gives the class of the nearest
    one, so that a parameter search can score the selection.

    Parameters
    ----------
    n_neighbors, scale, metric, attributes
        As in `select_instances`.
    nominal, backend
        As in `FuzzyRoughClassifier`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The ascending indices of the selected rows.
    selection_ : InstanceSelection
        The whole result, on the host.
    classes_, n_features_in_, feature_names_in_
        As in `FuzzyRoughClassifier`.

    Examples
    --------
    >>> X = [[x] for x in (0, 1, 2, 3, 4, 20, 21, 22, 23, 24)]
    >>> InstanceSelector().fit(X, [0, 0, 1, 0, 0, 1, 1, 1, 1, 1]).predict([[2]]).tolist()
    [0]
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        scale: ScaleName = "minmax",
        metric: MetricName = "manhattan",
        attributes: Columns | None = None,
        nominal: Columns | None = None,
        backend: BackendName | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.metric = metric
        self.attributes = attributes
        self.nominal = nominal
        self.backend = backend

    @override
    def _fit_table(self, table: Table) -> None:
        selection, training, selected = fit_instance_selection(
            table, self.attributes, self.n_neighbors, self.scale, self.metric
        )
        self._model = ClassModel(selected.move_to_host(), selected.compute_priors(), "linear", 1, sharpness=1.0)
        self.selection_ = replace(selection, indices=to_host(selection.indices), qualities=to_host(selection.qualities))
        self.sample_indices_, self.classes_ = self.selection_.indices, to_host(training.target.classes)

    @use_input_device
    def fit_resample(
        self, X: RawData, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[RawData, ArrayLike]:
        """Fit, and return the selected rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        X, y
            The selected rows and their labels, in the types of the input.
        """
        indices = self.fit(X, y, sample_weight).sample_indices_
        return _take_rows(X, indices), _take_rows(y, indices)

    def predict(self, X: RawData) -> Array:
        """Predict the class of each row's nearest selected row.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of shape (rows,)
            Numeric labels are on the device of ``X``, and others on the host.
        """
        return self._predict_classes(X, lambda table: self._model.predict_new_rows(table))


def _take_rows(values: Any, indices: np.ndarray) -> Any:
    """Select rows of a frame, a series, a sparse or dense array, or a sequence."""
    if issparse(values):
        return values.tocsr()[indices].asformat(values.format)
    if is_array_api_obj(values):
        return get_namespace(values).take(values, convert_like(indices, values), axis=0)
    if (wrapped := nw.from_native(values, pass_through=True, allow_series=True, eager_only=True)) is not values:
        return wrapped[indices].to_native()
    return [values[index] for index in indices.tolist()]
