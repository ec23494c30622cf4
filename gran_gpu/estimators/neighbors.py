"""The part that the estimators with stored training objects share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.data.types import RawData
from gran_gpu.engine.devices import use_input_device
from gran_gpu.estimators.validation import add_table_tags, build_training_table, require_target, validate_input
from gran_gpu.prediction.references import decode_classes, plan_searches
from gran_gpu.settings import config
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array, BackendName

type ChunkPredictor = Callable[[Table], Iterable[Array]]


class NeighborEstimator(BaseEstimator, ABC):
    """An estimator that searches its training objects. It stores them on the host, so its pickle needs no GPU."""

    nominal: Columns | None
    backend: BackendName | None
    classes_: np.ndarray

    @abstractmethod
    def _fit_table(self, table: Table) -> None:
        """Set the fitted attributes."""

    @use_input_device
    def fit(self, X: RawData, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to training rows.

        Parameters
        ----------
        X : frame or 2-D array
            The training rows.
        y : 1-D array
            Their targets. Rows with a missing target are ignored.
        sample_weight : 1-D array, optional
            An integer weight acts as that many copies of its row. If any weight is fractional, all are scaled to a
            mean of 1.

        Returns
        -------
        estimator
            This estimator.
        """
        require_target(self, y)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        with config(backend=self.backend):
            table = build_training_table(self, X, y, weights=sample_weight, nominal=self.nominal)
            self._fit_table(table)
        self._schema, self._row_count = table.schema, len(table)
        return self

    @use_input_device
    def _predict_chunks(self, X: RawData, predict_table: ChunkPredictor) -> Array:
        """Join the chunks that ``predict_table`` yields for the rows of ``X``, on the device of ``X``."""
        check_is_fitted(self, "_schema")
        with config(backend=self.backend):
            table = Table(validate_input(self, X, reset=False), schema=self._schema)
            with plan_searches(len(table) * self._row_count, table.shape[1]):
                chunks = list(predict_table(table))
        return convert_like(get_namespace(chunks[0]).concat(chunks), table._get_template())

    @use_input_device
    def _predict_classes(self, X: RawData, score_classes: ChunkPredictor) -> Array:
        """Return the class with the largest score for each row, without holding the scores of all rows."""
        codes = self._predict_chunks(
            X, lambda table: (get_namespace(scores).argmax(scores, axis=1) for scores in score_classes(table))
        )
        return decode_classes(self.classes_, codes)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = add_table_tags(super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags
