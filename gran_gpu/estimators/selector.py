"""Attribute selection as a scikit-learn transformer."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Self, cast, override

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gran_gpu.criteria import resolve_criterion
from gran_gpu.criteria.objective import Criterion
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.errors import InputError
from gran_gpu.estimators.validation import add_table_tags, build_training_table, validate_input
from gran_gpu.reduction.greedy import reduct
from gran_gpu.settings import config
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array, BackendName, TaskName
from gran_gpu.utils.validation import validate_count

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame


class ReductSelector(SelectorMixin, BaseEstimator):
    """Keep the features that `reduct` selects. It takes arrays, sparse arrays, and frames with text and missing values.

    Parameters
    ----------
    criterion : Criterion or str, default "auto"
        As in `reduct`. To fit without ``y``, name a criterion that needs no target.
    min_features : int, default 1
        The minimum number of features. The default gives the next step of a pipeline something to fit on.
    max_features : int, optional
        The maximum number of features.
    required : names or indices, optional
        Features to keep in any case.
    task, tol
        As in `reduct`.
    nominal : names or indices, optional
        Numeric columns that hold category codes.
    backend : {"auto", "numpy", "cupy"}, optional
        As in `config`, whose ``with`` block does not reach joblib's workers.
    random_state : int, RandomState or None, default 0
        Seeds the row sample of a large table.

    Attributes
    ----------
    support_ : ndarray of bool
        The mask of the selected features.
    reduct_ : Reduct
        The selection and its scores.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> ReductSelector().fit(X, X[:, 2] > 0).get_feature_names_out()
    array(['x2'], dtype=object)
    """

    required: Columns | None = None  # for selectors that were pickled without it

    def __init__(
        self,
        criterion: Criterion | str = "auto",
        *,
        min_features: int = 1,
        max_features: int | None = None,
        required: Columns | None = None,
        task: TaskName = "auto",
        tol: float = 0.0,
        nominal: Columns | None = None,
        backend: BackendName | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.criterion = criterion
        self.min_features = min_features
        self.max_features = max_features
        self.required = required
        self.task = task
        self.tol = tol
        self.nominal = nominal
        self.backend = backend
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: TargetLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Select features.

        Parameters
        ----------
        X : data frame, 2-D array or sparse array
            The training rows.
        y : array-like, optional
            Each row's class or continuous value, or one column per target.
        sample_weight : array-like, optional
            Row weights. An integer weight acts as that many copies of its row.
        groups : array-like, optional
            Each row's subject, as in `reduct`. With metadata routing, request it by ``set_fit_request(groups=True)``.

        Returns
        -------
        self
        """
        validate_count("min_features", self.min_features)
        if self.max_features is not None:
            validate_count("max_features", self.max_features, minimum=self.min_features)
        if y is None and self._needs_target():
            raise InputError(
                "ReductSelector requires y to be passed, but the target y is None. "
                "To select without one, pass criterion='relation_entropy'."
            )
        seed = self.random_state
        with config(backend=self.backend):
            self.reduct_ = reduct(
                build_training_table(self, X, y, weights=sample_weight, nominal=self.nominal),
                required=self.required,
                groups=groups,
                criterion=self.criterion,
                task=self.task,
                tol=self.tol,
                min_attributes=self.min_features,
                max_attributes=self.max_features,
                rng=int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(1 << 30),
            )
        self.support_ = np.isin(np.arange(self.n_features_in_), self.reduct_.attributes)
        return self

    @override
    def transform(self, X: TableLike) -> TableLike:
        """Return the selected columns, unchanged and in their input order.

        Parameters
        ----------
        X : data frame, 2-D array or sparse array
            Rows with the columns of the training data.

        Returns
        -------
        data frame or 2-D array
            The same type as ``X``. A frame keeps its dtypes.
        """
        indices = self.get_support(indices=True)
        X = validate_input(self, X, reset=False)
        if hasattr(X, "iloc"):
            return X.iloc[:, indices]
        if hasattr(X, "columns"):
            return nw.from_native(cast("IntoDataFrame", X), eager_only=True)[:, indices.tolist()].to_native()
        if issparse(X):
            return cast("csr_array", X).tocsr()[:, indices]
        return _take_columns(cast("Array", X), indices)

    @override
    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def _needs_target(self) -> bool:
        return self.criterion == "auto" or resolve_criterion(self.criterion).needs_target

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = add_table_tags(super().__sklearn_tags__())
        tags.target_tags.required = self._needs_target()
        tags.target_tags.multi_output = (
            self.criterion == "auto" or resolve_criterion(self.criterion).supports_multiple_targets
        )
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@use_input_device
def _take_columns(X: Array, indices: np.ndarray) -> Array:
    return get_namespace(X).take(X, convert_like(indices, X), axis=1)
