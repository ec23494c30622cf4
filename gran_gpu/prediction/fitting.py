"""Fitting the neighbor models to a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.errors import InputError
from gran_gpu.measures.owa import OWA_NAMES, OwaName
from gran_gpu.messages import Parameter
from gran_gpu.prediction.attribute_weights import learn_attribute_weights
from gran_gpu.prediction.classifier import MAX_TUNING_QUERIES, ClassModel
from gran_gpu.prediction.references import TrainingSet
from gran_gpu.prediction.regressor import RegressionModel, bin_targets, compute_mean_targets
from gran_gpu.preprocessing.options import AttributeWeights
from gran_gpu.utils.types import MetricName, ScaleName, TaskName
from gran_gpu.utils.validation import validate_choice, validate_count

_NEIGHBOR_COUNTS = (1, 2, 3, 5, 8, 13, 20, 32, 50)
_SEARCHES_PER_FIT = 4


@dataclass(frozen=True)
class ModelOptions:
    """The options of `FuzzyRoughClassifier` and `FuzzyRoughRegressor` that define the neighbors."""

    n_neighbors: int | Literal["auto"] = "auto"
    attribute_weights: AttributeWeights | Literal["auto"] | None = "auto"
    scale: ScaleName = "standard"
    metric: MetricName = "manhattan"
    attributes: Columns | None = None

    def __post_init__(self) -> None:
        if isinstance(self.n_neighbors, str):
            validate_choice("n_neighbors", self.n_neighbors, ["auto"])
        else:
            validate_count("n_neighbors", self.n_neighbors, minimum=1)
        if isinstance(self.attribute_weights, str):
            validate_choice("attribute_weights", self.attribute_weights, ["auto", None])

    @property
    def learns_weights(self) -> bool:
        return isinstance(self.attribute_weights, str)

    @property
    def neighbor_counts(self) -> tuple[int, ...]:
        return _NEIGHBOR_COUNTS if isinstance(self.n_neighbors, str) else (int(self.n_neighbors),)

    def build_training_set(self, table: Table, task: TaskName) -> TrainingSet:
        """Merge and encode ``table``, with weights of 1 if they are still to be learned."""
        weights = None if isinstance(self.attribute_weights, str) else self.attribute_weights
        training = TrainingSet.from_table(
            table, task, attributes=self.attributes, attribute_weights=weights, scale=self.scale, metric=self.metric
        )
        if not np.any(training.attribute_weights):
            raise InputError("All ", Parameter("attribute_weights"), " are 0, but at least one must be positive.")
        return training


def fit_class_model(
    table: Table, options: ModelOptions, owa: OwaName = "linear", weight_shrinkage: float = 0.0
) -> tuple[ClassModel, TrainingSet]:
    """Learn the attribute weights, and then tune the probabilities."""
    validate_choice("owa", owa, OWA_NAMES)
    training = options.build_training_set(table, "classification")
    with training.references.plan_searches(_SEARCHES_PER_FIT * min(len(training.table), MAX_TUNING_QUERIES)):
        if options.learns_weights:
            training = learn_attribute_weights(training, training.references.class_codes, weight_shrinkage)
        return ClassModel.fit(training.references, options.neighbor_counts, owa), training


def fit_regression_model(table: Table, options: ModelOptions) -> tuple[RegressionModel, TrainingSet]:
    """Learn the attribute weights on bins of the target, and then select the number of neighbors."""
    training = options.build_training_set(table, "regression")
    targets = compute_mean_targets(training)
    with training.references.plan_searches(_SEARCHES_PER_FIT * min(len(training.table), MAX_TUNING_QUERIES)):
        if options.learns_weights:
            training = learn_attribute_weights(training, bin_targets(targets, training.references.copy_counts))
        return RegressionModel.fit(training.references, targets, options.neighbor_counts), training
