"""Scores that expose wrong class labels."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.measures.owa import gather_neighbor_values
from gran_gpu.prediction.classifier import ClassModel
from gran_gpu.prediction.fitting import ModelOptions, fit_class_model
from gran_gpu.prediction.references import decode_classes
from gran_gpu.reports.layout import Grid, Report, render_html, render_text
from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values, to_host
from gran_gpu.utils.text import format_count
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MAX_ROWS_SHOWN = 10
# The attribute weights are learned from all labels, so they fit the wrong ones too.
_WEIGHT_SHRINKAGE = 0.5
# Beside the labels of equal rows, the prediction from other rows counts as this many labels.
_PREDICTION_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class LabelScores:
    """The result of `score_labels`.

    Attributes
    ----------
    scores : array of shape (objects,)
        The probability of each object's own label, predicted without that object. Low is suspect. It is NaN for an
        object with no label or with weight 0.
    suggested_labels : array of shape (objects,)
        The most probable class of each object, also of one with no label.
    labels : array of shape (objects,)
        The given labels.

    Examples
    --------
    >>> score_labels([[0], [1], [2], [8], [9], [10]], ["a", "a", None, "b", "b", "b"]).suggested_labels.tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    scores: Array
    suggested_labels: Array
    labels: Array

    def to_frame(self) -> pd.DataFrame:
        """Return one row per object, in the order of the input.

        Returns
        -------
        pandas.DataFrame
            With the columns ``label``, ``suggested_label`` and ``score``.

        Examples
        --------
        >>> score_labels([[0], [1], [8], [9]], [0, 0, 1, 1]).to_frame().columns.tolist()
        ['label', 'suggested_label', 'score']
        """
        columns = {"label": self.labels, "suggested_label": self.suggested_labels, "score": self.scores}
        return pd.DataFrame({name: to_host(values) for name, values in columns.items()})

    def _build_report(self) -> Report:
        frame = self.to_frame().dropna(subset="score")
        suspects = frame[frame["label"] != frame["suggested_label"]]
        rows = [
            (row_index, str(label), str(suggested_label), score)
            for row_index, label, suggested_label, score in suspects.nsmallest(_MAX_ROWS_SHOWN, "score").itertuples()
        ]
        summary = (
            f"LabelScores: another class is more probable for {len(suspects):,} of {format_count(len(frame), 'object')}"
        )
        return [summary, Grid(["row index", "label", "suggested", "score"], rows)] if rows else [summary]

    def __repr__(self) -> str:
        return render_text(self._build_report())

    def _repr_html_(self) -> str:
        return render_html(self._build_report())


@use_input_device
def score_labels(
    data: TableLike,
    y: ArrayLike | None = None,
    *,
    attributes: Columns | None = None,
    weights: ArrayLike | None = None,
) -> LabelScores:
    """Score each label by its leave-one-out probability under a `FuzzyRoughClassifier`.

    Equal rows do not confirm each other's label, because they may be copies. If their labels conflict, they vote.

    Parameters
    ----------
    data : Table, array or frame
        The objects.
    y : array-like of shape (n,), optional
        The class labels. The default is the table's target.
    attributes : column or list of columns, optional
        The attributes to compare. The default is all but the identifiers.
    weights : array-like of shape (n,), optional
        An integer weight acts as that many copies of its row. The default is the table's weights.

    Returns
    -------
    LabelScores

    Examples
    --------
    >>> labels = [0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    >>> result = score_labels([[x] for x in (0, 1, 2, 3, 4, 5, 20, 21, 22, 23, 24, 25)], labels)
    >>> int(result.scores.argmin()), int(result.suggested_labels[2])
    (2, 0)
    """
    table = as_table(data, y, weights=weights)
    model, training = fit_class_model(table, ModelOptions(attributes=attributes), weight_shrinkage=_WEIGHT_SHRINKAGE)
    class_codes, scores, suggestions = training.references.class_codes, [], []
    xp = get_namespace(class_codes)
    with training.references.plan_searches(class_codes.shape[0]):
        for chunk, probabilities in _iterate_probabilities(model):
            scores.append(xp.take_along_axis(probabilities, class_codes[chunk][:, None], axis=1)[:, 0])
            suggestions.append(xp.argmax(probabilities, axis=1))
    row_scores = training.expand_to_rows(xp.concat(scores), np.nan)
    suggested_codes = training.expand_to_rows(xp.concat(suggestions), -1)
    if training.target.row_indices is not None:
        (excluded,) = xp.nonzero(suggested_codes < 0)
        predictions = [xp.argmax(chunk, axis=1) for chunk in model.predict_new_rows(table.take(excluded))]
        suggested_codes = scatter_values(suggested_codes, excluded, xp.concat(predictions))
    template = table._get_template()
    suggested_labels = decode_classes(to_host(training.target.classes), convert_like(suggested_codes, template))
    return LabelScores(convert_like(row_scores, template), suggested_labels, table._target_columns[0].values)


def _iterate_probabilities(model: ClassModel) -> Iterator[tuple[slice, Array]]:
    """Yield each chunk of the references, with its leave-one-out probabilities after the votes of conflicting rows."""
    references, class_count, start = model.references, model.references.class_count, 0
    xp, class_codes = get_namespace(references.class_codes), references.class_codes
    object_indices = xp.arange(references.object_count, device=class_codes.device)
    class_indices = xp.arange(class_count, device=class_codes.device)
    # Without groups, leave-one-out already keeps the equal rows.
    first_keys = (object_indices if references.group_ids is None else references.group_ids) * class_count
    order = xp.argsort(first_keys + class_codes, stable=False)
    keys, copy_counts = xp.take(first_keys + class_codes, order), xp.take(references.copy_counts, order)
    for probabilities in model.predict_leaving_one_out(object_indices):
        chunk = slice(start, start := start + probabilities.shape[0])
        cells = first_keys[chunk][:, None] + class_indices
        indices = xp.reshape(xp.searchsorted(keys[:-1], xp.reshape(cells, (-1,))), cells.shape)
        votes = xp.where(
            gather_neighbor_values(keys, indices) == cells, gather_neighbor_values(copy_counts, indices), 0.0
        )
        has_conflict = xp.count_nonzero(votes, axis=1)[:, None] > 1
        own_votes = xp.astype(class_codes[chunk][:, None] == class_indices, xp.float64)
        votes = xp.where(has_conflict, xp.maximum(votes - own_votes, 0.0), 0.0) + _PREDICTION_WEIGHT * probabilities
        yield chunk, votes / xp.sum(votes, axis=1, keepdims=True)
