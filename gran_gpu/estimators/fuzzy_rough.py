"""Fuzzy-rough nearest-neighbor models as scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Literal, override

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.data.types import RawData
from gran_gpu.errors import InputError
from gran_gpu.estimators.neighbors import NeighborEstimator
from gran_gpu.estimators.scoring import ScoreMixin
from gran_gpu.measures.owa import OwaName
from gran_gpu.messages import Parameter
from gran_gpu.prediction.fitting import ModelOptions, fit_class_model, fit_regression_model
from gran_gpu.preprocessing.options import AttributeWeights
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array, BackendName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_number

type ClassWeight = Mapping[Hashable, float] | Literal["balanced"] | None


class FuzzyRoughClassifier(ScoreMixin, ClassifierMixin, NeighborEstimator):
    """Predict the class whose nearest members are nearest, relative to the nearest objects outside it.

    A class's margin is the ordered weighted average (OWA) of the k smallest distances outside it, minus that inside
    it. The probabilities are a softmax of the margins. `fit` learns attribute weights, and selects k and the softmax's
    sharpness by leave-one-out. It takes NumPy and CuPy arrays, and frames with text, dates and missing values.

    Parameters
    ----------
    n_neighbors : int or "auto", default "auto"
        The number k. ``"auto"`` selects it from 1 to 50.
    attribute_weights : "auto", None, array-like or mapping, default "auto"
        The factors on the attributes' distances. ``"auto"`` learns them, and None sets them to 1. A mapping from
        column names or indices has the default 1.
    owa : {"linear", "inverse", "exponential"}, default "linear"
        As in `approximations`.
    scale : {"standard", "minmax", None}, default "standard"
        The scaling of numeric attributes. Unequal categories are two standard deviations apart, or otherwise 1.
    metric : {"manhattan", "euclidean", "chebyshev", "cosine"}, default "manhattan"
        How the distances of the attributes combine.
    class_weight : "balanced" or mapping, optional
        Factors on the probabilities, by class. ``"balanced"`` divides them by the classes' frequencies.
    attributes : column or list of columns, optional
        The features to compare. The default is all but the identifiers.
    nominal : column or list of columns, optional
        The columns of numbers that are only codes.
    backend : {"auto", "numpy", "cupy"}, optional
        As in `config`, whose ``with`` block does not reach joblib's workers.

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    n_neighbors_ : int
        The number of neighbors in use.
    attribute_weights_ : ndarray of shape (n_features_in_,)
        The weight of each feature. It is 0 for one that is not compared.
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if the input had names.

    Examples
    --------
    >>> X = [[1.0, "red"], [2.0, "red"], [8.0, "blue"], [9.0, "blue"]]
    >>> FuzzyRoughClassifier().fit(X, ["a", "a", "b", "b"]).predict([[3.0, "green"], [None, "blue"]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = "auto",
        *,
        attribute_weights: AttributeWeights | Literal["auto"] | None = "auto",
        owa: OwaName = "linear",
        scale: ScaleName = "standard",
        metric: MetricName = "manhattan",
        class_weight: ClassWeight = None,
        attributes: Columns | None = None,
        nominal: Columns | None = None,
        backend: BackendName | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.attribute_weights = attribute_weights
        self.owa = owa
        self.scale = scale
        self.metric = metric
        self.class_weight = class_weight
        self.attributes = attributes
        self.nominal = nominal
        self.backend = backend

    @override
    def _fit_table(self, table: Table) -> None:
        options = ModelOptions(self.n_neighbors, self.attribute_weights, self.scale, self.metric, self.attributes)
        model, training = fit_class_model(table, options, self.owa)
        classes = to_host(training.target.classes)
        self._class_factors = _compute_class_factors(self.class_weight, classes, model.priors)
        self._model = replace(model, references=model.references.move_to_host())
        self._kernel_width = training.kernel_width
        self.classes_, self.n_neighbors_ = classes, model.neighbor_count
        self.attribute_weights_ = training.expand_attribute_weights()

    def _iterate_probabilities(self, table: Table) -> Iterator[Array]:
        for probabilities in self._model.predict_new_rows(table):
            weighted = probabilities * convert_like(self._class_factors, probabilities)
            yield weighted / get_namespace(weighted).sum(weighted, axis=1, keepdims=True)

    def predict(self, X: RawData) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of shape (rows,)
            Numeric labels are on the device of ``X``, and others on the host.
        """
        return self._predict_classes(X, self._iterate_probabilities)

    def predict_proba(self, X: RawData) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of shape (rows, classes)
            In the order of ``classes_``, on the device of ``X``.
        """
        return self._predict_chunks(X, self._iterate_probabilities)

    def predict_memberships(self, X: RawData) -> Array:
        """Compute the mean of each row's memberships in the lower and the upper approximation of each class.

        The relation is ``max(0, 1 - d / width)``, where ``width`` is the distance of two objects that differ in every
        attribute as unequal categories do. ``class_weight`` has no effect.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of shape (rows, classes)
            In the order of ``classes_``, on the device of ``X``.
        """
        return self._predict_chunks(X, lambda table: self._model.compute_memberships(table, self._kernel_width))


def _compute_class_factors(class_weight: ClassWeight, classes: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the factor on each class's probability, scaled to at most 1."""
    if not isinstance(class_weight, Mapping):
        validate_choice("class_weight", class_weight, ["balanced", None])
        return np.ones(len(classes)) if class_weight is None else priors.min() / priors
    for factor in class_weight.values():
        validate_number("class_weight", factor)
    labels = classes.tolist()
    # A fold of a cross-validation may lack a class, so an unknown key is an error only beside a class with no key.
    if (unknown := set(class_weight).difference(labels)) and not set(labels) <= set(class_weight):
        raise InputError(Parameter("class_weight"), f" has the key {unknown.pop()!r}, which is not a class of y.")
    factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not factors.any():
        raise InputError(Parameter("class_weight"), " is 0 for every class, but at least one must be positive.")
    return factors / factors.max()


class FuzzyRoughRegressor(ScoreMixin, RegressorMixin, NeighborEstimator):
    """Predict an average of the k nearest targets, in which rank i has the weight ``(k + 1 - i) / distance``.

    `fit` learns attribute weights, and selects k by leave-one-out. It takes NumPy and CuPy arrays, and frames with
    text, dates and missing values.

    Parameters
    ----------
    n_neighbors, attribute_weights, scale, metric, attributes, nominal, backend
        As in `FuzzyRoughClassifier`.

    Attributes
    ----------
    n_neighbors_, attribute_weights_, n_features_in_, feature_names_in_
        As in `FuzzyRoughClassifier`.

    Examples
    --------
    >>> FuzzyRoughRegressor(2).fit([[0], [2], [10]], [0.0, 3.0, 50.0]).predict([[0.5], [2]]).round(2).tolist()
    [0.43, 3.0]
    """

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = "auto",
        *,
        attribute_weights: AttributeWeights | Literal["auto"] | None = "auto",
        scale: ScaleName = "standard",
        metric: MetricName = "manhattan",
        attributes: Columns | None = None,
        nominal: Columns | None = None,
        backend: BackendName | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.attribute_weights = attribute_weights
        self.scale = scale
        self.metric = metric
        self.attributes = attributes
        self.nominal = nominal
        self.backend = backend

    @override
    def _fit_table(self, table: Table) -> None:
        options = ModelOptions(self.n_neighbors, self.attribute_weights, self.scale, self.metric, self.attributes)
        model, training = fit_regression_model(table, options)
        self._model = replace(model, references=model.references.move_to_host())
        self.n_neighbors_, self.attribute_weights_ = model.neighbor_count, training.expand_attribute_weights()

    def predict(self, X: RawData) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        float64 array of shape (rows,)
            On the device of ``X``.
        """
        return self._predict_chunks(X, lambda table: self._model.predict_new_rows(table))
