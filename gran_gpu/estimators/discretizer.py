"""Supervised discretization as a scikit-learn transformer."""

from __future__ import annotations

from typing import Self, override

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gran_gpu.data.naming import Columns
from gran_gpu.data.reporting import warn_about_data
from gran_gpu.data.table import Table
from gran_gpu.data.types import RawData
from gran_gpu.engine.devices import use_input_device
from gran_gpu.estimators.validation import add_table_tags, build_training_table, require_target, validate_input
from gran_gpu.preprocessing.codes import CodeEncoder
from gran_gpu.preprocessing.discretizer import CutMethod, build_cut_points, fit_cut_points
from gran_gpu.settings import config
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.text import format_list
from gran_gpu.utils.types import Array, BackendName


class Discretizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace each numeric feature by its bin, as `find_cut_points` defines it, and each other one by a category code.

    It takes NumPy and CuPy arrays, and frames with text, dates and missing values.

    Parameters
    ----------
    method : {"mdlp", "discernibility"}, default "mdlp"
        As in `find_cut_points`.
    nominal : column or list of columns, optional
        The columns of numbers that are only codes.
    backend : {"auto", "numpy", "cupy"}, optional
        As in `config`, whose ``with`` block does not reach joblib's workers.

    Attributes
    ----------
    cut_points_ : CutPoints
        The cut points of each numeric feature, by name.
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if the input had names.

    Examples
    --------
    >>> discretizer = Discretizer().fit([[1], [2], [5], [6]], ["a", "a", "b", "b"])
    >>> discretizer.transform([[-10], [3.5], [4], [float("nan")]]).tolist()
    [[0], [0], [1], [2]]
    """

    def __init__(
        self, method: CutMethod = "mdlp", *, nominal: Columns | None = None, backend: BackendName | None = None
    ) -> None:
        self.method = method
        self.nominal = nominal
        self.backend = backend

    @use_input_device
    def fit(self, X: RawData, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the cut points and the categories.

        Parameters
        ----------
        X : frame or 2-D array
            The training rows.
        y : 1-D array
            Their classes, or a continuous target.
        sample_weight : 1-D array, optional
            An integer weight acts as that many copies of its row.

        Returns
        -------
        Discretizer
            This estimator.
        """
        require_target(self, y)
        with config(backend=self.backend):
            table = build_training_table(self, X, y, weights=sample_weight, nominal=self.nominal)
            attribute_indices = tuple(range(table.shape[1]))
            cut_points = fit_cut_points(table, attribute_indices, self.method)
            self._encoder = CodeEncoder.fit(table, attribute_indices, cut_points=cut_points)
        if table.identifiers:
            names = format_list([repr(table.names[index]) for index in table.identifiers])
            warn_about_data(
                f"Encoded as categories, because they are identifiers: {names}.",
                hint="Drop them from X, or pass X as an array to discretize their numbers.",
            )
        self._schema = table.schema
        self.cut_points_ = build_cut_points(table, self.method, cut_points)
        return self

    @use_input_device
    def transform(self, X: RawData) -> Array:
        """Encode rows.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of int64
            One code per cell, on the device of ``X``. A feature with ``k`` cut points has the bins 0 to ``k``, and
            ``k + 1`` for missing values. An unseen category has a code that no training row has.
        """
        check_is_fitted(self, "cut_points_")
        with config(backend=self.backend):
            table = Table(validate_input(self, X, reset=False), schema=self._schema)
            codes = self._encoder.transform(table).values
        template = table._get_template()
        return convert_like(codes.T, template, get_namespace(template).int64)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = add_table_tags(super().__sklearn_tags__())
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags
