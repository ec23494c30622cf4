"""Backward elimination on one set of training rows, which ranks the attributes and learns their weights."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gran_gpu.criteria.objective import find_first_minimum
from gran_gpu.criteria.relevance.encoding import Columns
from gran_gpu.criteria.relevance.ridge import LandmarkKernel, RidgeModel, Rows, combine_moments
from gran_gpu.criteria.relevance.sample import Sample
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.tolerances import EPSILON
from gran_gpu.utils.types import Array

RESOLUTION = 1e-7
"""The relative difference below which two losses tie. It is well above the rounding error of the ridge solve."""
FORWARD_POOL_SIZE = 16
"""The number of leading attributes that a forward selection chooses from."""

# The root mean square distance between two rows, in kernel widths. A wide kernel extrapolates trends well.
_MEAN_DISTANCE = 0.4
# The gradients are averaged over this many values per column, but over at least and at most these many rows.
_GRADIENT_COUNT, _MIN_GRADIENT_ROWS, _MAX_GRADIENT_ROWS = 4096, 256, 1024
# Accounting for redundancy takes time in the cube of the number of columns.
_MAX_REDUNDANCY_COLUMNS = 256
# The noise variance added to each column, as a fraction of its own, so that no column substitutes fully for another.
_SUBSTITUTION_NOISE = 0.5
# Subsets are compared on a smaller model, with landmarks in proportion to their size.
_COMPARISON_LANDMARKS_PER_ATTRIBUTE = 16


@dataclass(frozen=True)
class TrainingData:
    """The encoded columns of a sample, and their copies on the device that fits the models."""

    sample: Sample
    columns: Columns
    device_values: Array
    """``columns.values`` on that device."""
    landmark_count: int

    @cached_property
    def variances(self) -> np.ndarray:
        return np.vecdot(self.columns.values, self.columns.values) / len(self.sample)

    def get_column_indices(self, attributes: Sequence[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.columns.attributes, attributes))

    def get_scales(self, column_indices: np.ndarray, column_weights: np.ndarray) -> np.ndarray:
        """Return the weights of some columns, normalized so that distances are in kernel widths."""
        weights = column_weights[column_indices]
        return weights * _MEAN_DISTANCE / (math.sqrt(2 * weights**2 @ self.variances[column_indices]) or 1)

    def compute_points(self, column_indices: np.ndarray, scales: np.ndarray) -> Array:
        """Return the scaled columns with shape (rows, columns)."""
        xp = get_namespace(self.device_values)
        values = xp.take(self.device_values, convert_like(column_indices, self.device_values), axis=0)
        return values.T * convert_like(scales, values)

    def select_rows(self, is_selected: np.ndarray) -> RowSelection:
        indices = np.flatnonzero(is_selected)
        arrays = indices, self.sample.targets[indices], self.sample.weights[indices]
        return RowSelection(indices, *(convert_like(array, self.device_values) for array in arrays))

    @cached_property
    def _folds(self) -> list[RowSelection]:
        return [self.select_rows(self.sample.fold_ids == fold) for fold in range(self.sample.fold_count)]

    def cross_validate(
        self,
        attributes: Sequence[int],
        column_weights: np.ndarray,
        penalties: np.ndarray,
        folds: Sequence[int],
        test_folds: Sequence[int],
        max_landmarks: float = math.inf,
    ) -> float:
        """Sum the weighted squared errors on ``test_folds``, each predicted from the rest of ``folds``.

        The result is that of the best of ``penalties``.
        """
        column_indices = self.get_column_indices(attributes)
        points = self.compute_points(column_indices, self.get_scales(column_indices, column_weights))
        kernel = LandmarkKernel(points[: int(min(self.landmark_count, max_landmarks, len(self.sample))), :])
        training_folds = [fold for fold in folds if [fold] != list(test_folds)]
        moments = [kernel.compute_moments(self._folds[fold].take_rows(points)) for fold in training_folds]
        is_training = np.tile(np.not_equal.outer(test_folds, training_folds), (len(penalties), 1))
        model = kernel.fit(combine_moments(moments, is_training.astype(np.float64)), penalties.repeat(len(test_folds)))
        test_indices = np.flatnonzero(np.isin(self.sample.fold_ids, test_folds))
        residuals = self.compute_residuals(model, points, test_indices)
        errors = np.vecdot(residuals, residuals).reshape(len(penalties), len(test_folds), -1)
        test_weights = (
            np.equal.outer(test_folds, self.sample.fold_ids[test_indices]) * self.sample.weights[test_indices]
        )
        return float(np.sum(errors * test_weights, axis=(1, 2)).min())

    def compute_residuals(self, model: RidgeModel, points: Array, row_indices: np.ndarray) -> np.ndarray:
        """Return host residuals with shape (functions, rows, outputs). Predictions stay within the targets' range."""
        test_points = get_namespace(points).take(points, convert_like(row_indices, points), axis=0)
        predictions = to_host(model.predict(test_points))
        return self.sample.targets[row_indices] - np.clip(predictions, *self._target_range)

    @cached_property
    def _target_range(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.targets.min(axis=0), self.sample.targets.max(axis=0)


@dataclass(frozen=True)
class RowSelection:
    """Some rows of a sample. All fields but ``indices`` are on the device."""

    indices: np.ndarray
    device_indices: Array
    targets: Array
    weights: Array

    def take_rows(self, points: Array) -> Rows:
        return Rows(get_namespace(points).take(points, self.device_indices, axis=0), self.targets, self.weights)


@dataclass(frozen=True)
class Fit:
    """A model of some columns, fitted on a path's training rows."""

    model: RidgeModel
    column_indices: np.ndarray
    scales: np.ndarray
    training_points: Array
    residuals: np.ndarray
    """On the path's test rows, with shape (penalties, rows, outputs)."""


class EliminationPath:
    """Alternately fits a model, reweights the columns by its gradients, and removes the least important attributes.

    ``attribute_weights`` maps each attribute to its initial weight, in the order that breaks ties. Its square also
    multiplies the attribute's importance, as a prior that stabilizes the choice among similar attributes. The rows of
    ``test_fold`` are held out; with None, all rows train. ``required`` attributes are removed last.
    """

    def __init__(
        self, data: TrainingData, test_fold: int | None, attribute_weights: dict[int, float], required: Collection[int]
    ) -> None:
        is_test = data.sample.fold_ids == test_fold
        self.training_rows, self.test_indices = data.select_rows(~is_test), np.flatnonzero(is_test)
        self._data, self._attribute_weights, self._required = data, attribute_weights, required
        self._training_folds = [fold for fold in range(data.sample.fold_count) if fold != test_fold]
        self._favored: Collection[int] = ()
        self._active, self._removed = list(attribute_weights), list[int]()
        initial_weights = [attribute_weights.get(attribute, 0.0) for attribute in data.columns.attributes.tolist()]
        self._column_weights = {len(self._active): np.array(initial_weights)}

    @property
    def ranking(self) -> list[int]:
        """The attributes from the most to the least important. Those not yet removed are unordered."""
        return [*self._active, *reversed(self._removed)]

    def get_column_weights(self, size: int) -> np.ndarray:
        """Return the weights that were learned for the smallest subset of at least ``size`` attributes."""
        return self._column_weights[min(stage for stage in self._column_weights if stage >= size)]

    def fit(self, size: int, penalties: np.ndarray) -> Fit:
        """Fit the first ``size`` attributes of the ranking."""
        data = self._data
        column_indices = data.get_column_indices(self.ranking[:size])
        scales = data.get_scales(column_indices, self.get_column_weights(size))
        points = data.compute_points(column_indices, scales)
        training = self.training_rows.take_rows(points)
        kernel = LandmarkKernel(training.points[: min(data.landmark_count, training.points.shape[0]), :])
        model = kernel.fit(kernel.compute_moments(training), penalties)
        residuals = np.empty((len(penalties), 0, training.targets.shape[1]))
        if len(self.test_indices):
            residuals = data.compute_residuals(model, points, self.test_indices)
        return Fit(model, column_indices, scales, training.points, residuals)

    def advance(self, fit: Fit, penalty_index: int, size: int, favored: Collection[int] = ()) -> None:
        """Reduce the active attributes to ``size``, and reweight their columns, by the gradients of ``fit``.

        ``favored`` attributes are removed after the others, but before the required ones.
        """
        self._favored = favored
        column_weights, column_attributes = self.get_column_weights(size).copy(), self._data.columns.attributes
        if not len(fit.column_indices):
            self._remove_weakest(np.zeros(len(self._active)), size)
            return
        xp, (row_count, output_count) = get_namespace(fit.training_points), self.training_rows.targets.shape
        row_count = min(
            row_count, int(np.clip(_GRADIENT_COUNT // output_count, _MIN_GRADIENT_ROWS, _MAX_GRADIENT_ROWS))
        )
        gradients = fit.model.compute_gradients(penalty_index, fit.training_points[:row_count, :])
        if size < len(self._active) and len(fit.column_indices) <= _MAX_REDUNDANCY_COLUMNS:
            gradient_products = to_host(gradients.T @ gradients) * np.outer(fit.scales, fit.scales)
            squared_gradients = self._remove_redundant(gradient_products, fit.column_indices, size)
        else:
            squared_gradients = to_host(xp.sum(gradients * gradients, axis=0)) * fit.scales**2
            losses = squared_gradients * self._data.variances[fit.column_indices]
            losses = np.bincount(column_attributes[fit.column_indices], losses, max(self._active) + 1)
            self._remove_weakest(losses[self._active], size)
        # The squared weight is proportional to the gradient, so a column that is split into copies keeps its influence.
        relative_gradients = squared_gradients / (squared_gradients.max() + EPSILON)
        column_weights[fit.column_indices] = (relative_gradients + EPSILON) ** 0.25
        self._column_weights[size] = column_weights

    def revise_last_removal(self, penalty: np.ndarray) -> None:
        """Choose the most recently removed attribute again, by cross-validating every alternative."""
        subset, size = [*self._active, self._removed[-1]], len(self._active)
        optional = [attribute for attribute in reversed(subset) if attribute not in self._required]
        weights = self.get_column_weights(size + 1)
        if len(optional) > 1:
            alternatives = [[attribute for attribute in subset if attribute != removed] for removed in optional]
            if best_index := self._find_best_subset(alternatives, weights, penalty):
                self._active, self._removed[-1] = alternatives[best_index], optional[best_index]
                self._column_weights[size] = weights

    def select_forward(self, size: int, penalty: np.ndarray) -> None:
        """Put a forward selection of ``size`` attributes first in the finished ranking, if its error is lower."""
        ranking = self.ranking
        pool, subset = ranking[:FORWARD_POOL_SIZE], ranking[: len(self._required)]
        weights = self.get_column_weights(len(pool))
        while len(subset) < size:
            extensions = [[*subset, attribute] for attribute in pool if attribute not in subset]
            subset = extensions[self._find_best_subset(extensions, weights, penalty)]
        if self._find_best_subset([ranking[:size], subset], weights, penalty):
            ranking = [*subset, *(attribute for attribute in ranking if attribute not in subset)]
            self._active, self._removed = ranking[:1], ranking[:0:-1]
            self._column_weights |= {stage: weights for stage in self._column_weights if stage < len(pool)}

    def _find_best_subset(self, subsets: list[list[int]], column_weights: np.ndarray, penalty: np.ndarray) -> int:
        """Return the index of the first subset with the least cross-validated error on the training rows."""
        if len(folds := self._training_folds) < 2:
            return 0
        max_landmarks = _COMPARISON_LANDMARKS_PER_ATTRIBUTE * (1 + len(subsets[0]))
        losses = [
            self._data.cross_validate(subset, column_weights, penalty, folds, folds, max_landmarks)
            for subset in subsets
        ]
        return find_first_minimum(np.array(losses) / len(self._data.sample) + RESOLUTION, RESOLUTION)

    def _remove_redundant(self, gradient_products: np.ndarray, column_indices: np.ndarray, size: int) -> np.ndarray:
        """Remove attributes one at a time, each time the one that the others can best substitute for.

        To first order, replacing an attribute by its linear regression on the others raises the squared error by its
        squared gradient times its residual variance, and moves its gradient to them. Return the resulting squared
        gradients of the columns.
        """
        values = self._data.columns.values[column_indices]
        noise = np.diag(_SUBSTITUTION_NOISE * self._data.variances[column_indices])
        precision = np.linalg.inv(values @ values.T / values.shape[1] + noise)
        column_attributes = self._data.columns.attributes[column_indices]
        blocks = {attribute: np.flatnonzero(column_attributes == attribute) for attribute in self._active}
        cells = {attribute: np.ix_(block, block) for attribute, block in blocks.items()}

        def compute_loss(attribute: int) -> float:
            if len(block := blocks[attribute]) == 1:
                return gradient_products[block[0], block[0]] / precision[block[0], block[0]]
            return np.trace(np.linalg.solve(precision[cells[attribute]], gradient_products[cells[attribute]]))

        while len(self._active) > size:
            self._remove_weakest(np.array([*map(compute_loss, self._active)]), len(self._active) - 1)
            block = blocks[self._removed[-1]]
            substitution = np.linalg.solve(precision[np.ix_(block, block)], precision[block])
            precision -= precision[:, block] @ substitution
            gradient_products -= gradient_products[:, block] @ substitution
            gradient_products -= substitution.T @ gradient_products[block]
        return np.maximum(np.diag(gradient_products), 0)

    def _remove_weakest(self, losses: np.ndarray, size: int) -> None:
        """Remove the attributes with the smallest ``losses`` until ``size`` remain. A tie removes the last."""
        losses = np.maximum(losses, 0) * np.square([self._attribute_weights[attribute] for attribute in self._active])
        losses = losses / (losses.max() + EPSILON) + RESOLUTION
        losses += [2 * (attribute in self._favored) + 4 * (attribute in self._required) for attribute in self._active]
        while len(self._active) > size:
            index = len(losses) - 1 - find_first_minimum(losses[::-1], RESOLUTION)
            self._removed.append(self._active.pop(index))
            losses = np.delete(losses, index)
