"""Decision rules as a scikit-learn classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self, override

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gran_gpu.data.naming import Columns
from gran_gpu.data.types import RawData
from gran_gpu.engine.devices import use_input_device
from gran_gpu.estimators.scoring import ScoreMixin
from gran_gpu.estimators.validation import add_table_tags, build_training_table, require_target, validate_input
from gran_gpu.prediction.rules.induction import fit_rules
from gran_gpu.prediction.rules.predicates import RuleKind
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    import pandas as pd


class RuleClassifier(ScoreMixin, ClassifierMixin, BaseEstimator):
    """Classify by the if-then rules of `induce_rules`.

    It takes NumPy and CuPy arrays, and frames with text, dates and missing values.

    Parameters
    ----------
    kind : {"pruned", "certain", "possible"}, default "pruned"
        As in `induce_rules`.
    penalty : float, optional
        As in `induce_rules`.
    nominal : column or list of columns, optional
        The columns of numbers that are only codes.

    Attributes
    ----------
    rules_ : RuleSet
        The rules.
    classes_ : ndarray
        The sorted class labels.
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if the input had names.

    Examples
    --------
    >>> classifier = RuleClassifier().fit([[1], [2], [3], [6], [7]], ["a", "a", "a", "b", "b"])
    >>> classifier.predict([[0], [9]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self, kind: RuleKind = "pruned", *, penalty: float | None = None, nominal: Columns | None = None
    ) -> None:
        self.kind = kind
        self.penalty = penalty
        self.nominal = nominal

    @use_input_device
    def fit(self, X: RawData, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Induce the rules.

        Parameters
        ----------
        X : frame or 2-D array
            The training rows.
        y : 1-D array
            Their classes.
        sample_weight : 1-D array, optional
            An integer weight acts as that many copies of its row.

        Returns
        -------
        RuleClassifier
            This estimator.
        """
        require_target(self, y)
        if len(getattr(y, "shape", ())) == 2:
            column_or_1d(to_host(y), warn=True)
        table = build_training_table(self, X, y, weights=sample_weight, nominal=self.nominal)
        labels = to_host(table.y)
        is_integral = labels.dtype.kind != "f" or not np.any(np.floor(labels) < labels)
        self.rules_ = fit_rules(table, self.kind, self.penalty, task="classification" if is_integral else "auto")
        self.classes_ = self.rules_.classes
        return self

    def predict(self, X: RawData) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array
            As in `RuleSet.predict`.
        """
        check_is_fitted(self, "rules_")
        return self.rules_.predict(validate_input(self, X, reset=False))

    def predict_proba(self, X: RawData) -> Array:
        """Estimate the probability of each of ``classes_``.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        array of float64
            As in `RuleSet.predict_proba`.
        """
        check_is_fitted(self, "rules_")
        return self.rules_.predict_proba(validate_input(self, X, reset=False))

    def explain(self, X: RawData) -> pd.DataFrame:
        """Name the rule that decides each row.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.

        Returns
        -------
        pandas.DataFrame
            As in `RuleSet.explain`.
        """
        check_is_fitted(self, "rules_")
        return self.rules_.explain(validate_input(self, X, reset=False))

    @override
    def __sklearn_tags__(self) -> Tags:
        return add_table_tags(super().__sklearn_tags__())
