"""The ``score`` method of the estimators whose targets may be missing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_consistent_length

from gran_gpu.data.target import encode_target, validate_target
from gran_gpu.data.types import RawData
from gran_gpu.engine.devices import use_input_device
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array


class ScoreMixin:
    """Replaces scikit-learn's ``score``, which rejects the missing targets that ``fit`` accepts."""

    predict: Callable[..., Array]

    @use_input_device
    def score(self, X: RawData, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions for the rows that have a target.

        Parameters
        ----------
        X : frame or 2-D array
            Rows with the features of `fit`.
        y : 1-D array
            Their targets. Rows with a missing target are ignored.
        sample_weight : 1-D array, optional
            The weight of each row.

        Returns
        -------
        float
            The accuracy of a classifier, or the R² of a regressor.
        """
        predictions = to_host(self.predict(X))
        values, _ = validate_target(y, len(predictions))
        target = encode_target(to_host(values), np.empty(0))
        rows = slice(None) if target.row_indices is None else target.row_indices
        weights = None if sample_weight is None else to_host(sample_weight)
        check_consistent_length(predictions, weights)
        compute_score = accuracy_score if is_classifier(self) else r2_score
        expected = target.classes[target.codes]
        return float(
            compute_score(expected, predictions[rows], sample_weight=None if weights is None else weights[rows])
        )
