"""Elimination paths on all rows and inside each fold, which give the held-out error of every subset size."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping

import numpy as np

from gran_gpu.criteria.objective import find_first_minimum
from gran_gpu.criteria.relevance.path import FORWARD_POOL_SIZE, RESOLUTION, EliminationPath, Fit, TrainingData
from gran_gpu.engine.threads import map_parallel, use_serial_blas
from gran_gpu.progress import track_progress
from gran_gpu.utils.tolerances import EPSILON

# The ridge penalties. The first stage tries them all, and each later one the best so far and its neighbors.
PENALTY_RATIO = 10**0.5
_PENALTIES = 1e-4 * PENALTY_RATIO ** np.arange(11)
_REWEIGHTING_ROUNDS = 2
# Each stage removes one attribute of few, a quarter of more, and two fifths of many.
_MAX_SINGLE_STEP_SIZE, _MAX_FINE_STEP_SIZE = 12, 60
# Among the last few attributes a wrong removal costs most, and trying every one costs least.
_MAX_EXACT_SIZE = 3
_MAX_FORWARD_SIZE = 8
_LARGE_GAIN = 0.3
_CERTAIN_Z_SCORE = 4.0

type InitialWeights = Mapping[int | None, dict[int, float]]
"""By test fold, the initial weight of each attribute. The key None stands for the path on all rows."""


def get_stage_sizes(attribute_count: int) -> list[int]:
    """Return the number of attributes in each successive fit of a path."""
    sizes = [attribute_count] * (1 + _REWEIGHTING_ROUNDS)
    while (size := sizes[-1]) > 1:
        fraction = 0.75 if size <= _MAX_FINE_STEP_SIZE else 0.6
        sizes.append(size - 1 if size <= _MAX_SINGLE_STEP_SIZE else int(fraction * size))
    return sizes


class Elimination:
    """Runs paths of equal length side by side, so that their held-out errors choose one penalty for each stage.

    A fold's path never sees the targets of its test rows, so the errors include the cost of choosing the attributes.
    The last path in ``initial_weights`` gives the final ranking.
    """

    def __init__(self, data: TrainingData, initial_weights: InitialWeights, required: Collection[int]) -> None:
        self._sample, self._template = data.sample, data.device_values
        self.paths = {fold: EliminationPath(data, fold, weights, required) for fold, weights in initial_weights.items()}
        self.final_path = [*self.paths.values()][-1]
        self.fold_paths = [path for fold, path in self.paths.items() if fold is not None]
        self.attribute_count = len(self.final_path.ranking)
        self._group_losses = {0: self._sum_losses(self.compute_residuals(0))}
        self._baseline = self._group_losses[0].sum() + EPSILON
        self._penalties: dict[int, float] = {}
        if self.attribute_count:
            self._run_stages(get_stage_sizes(self.attribute_count))

    @use_serial_blas
    def _run_stages(self, sizes: list[int]) -> None:
        penalty_indices = range(len(_PENALTIES))
        with track_progress("Ranking attributes", len(sizes)) as advance:
            for previous_size, size, next_size in zip([0, *sizes], sizes, [*sizes[1:], 0], strict=False):
                is_single_step = previous_size == size + 1
                if is_single_step and size <= _MAX_EXACT_SIZE:
                    self._revise_last_removals(previous_size)
                fits, best_index = self._fit_stage(size, penalty_indices)
                if is_single_step and size > _MAX_EXACT_SIZE and self._has_lost_interaction(size):
                    self._revise_last_removals(previous_size)
                    fits, best_index = self._fit_stage(size, penalty_indices)
                if next_size:
                    # Gradients are noisier than predictions, so they come from the next smoother model.
                    smoother_index = min(best_index + 1, len(penalty_indices) - 1)
                    for path, fit in zip(self.fold_paths, fits, strict=True):
                        path.advance(fit, smoother_index, next_size)
                    if None in self.paths:
                        fit = self.final_path.fit(size, _PENALTIES[[penalty_indices[smoother_index]]])
                        self.final_path.advance(fit, 0, next_size, self._find_majority(next_size))
                # The best penalty rises steeply as the last dimensions are removed.
                center, max_rise = penalty_indices[best_index], 3 if next_size <= _MAX_EXACT_SIZE else 1
                penalty_indices = range(max(0, center - 1), min(center + max_rise + 1, len(_PENALTIES)))
                advance(1)

    def _map_paths[Result](
        self, function: Callable[[EliminationPath], Result], paths: Collection[EliminationPath]
    ) -> list[Result]:
        return list(map_parallel(function, list(paths), self._template, label=None))

    def _fit_stage(self, size: int, penalty_indices: range) -> tuple[list[Fit], int]:
        """Fit each fold, and record the best penalty's losses. Return the fits and that penalty's index."""
        penalties = _PENALTIES[penalty_indices]
        fits = self._map_paths(lambda path: path.fit(size, penalties), self.fold_paths)
        losses = [
            self._sum_losses(self._merge_folds([fit.residuals[index] for fit in fits]))
            for index in range(len(penalties))
        ]
        best_index = find_first_minimum(np.sum(losses, axis=1) / self._baseline + RESOLUTION, RESOLUTION)
        self._group_losses[size], self._penalties[size] = losses[best_index], penalties[best_index]
        return fits, best_index

    def _find_majority(self, size: int) -> set[int]:
        """Return the attributes that most folds keep at ``size``. Following them stabilizes the final ranking."""
        counts = Counter(attribute for path in self.fold_paths for attribute in path.ranking[:size])
        return {attribute for attribute, count in counts.items() if 2 * count > len(self.fold_paths)}

    def _has_lost_interaction(self, size: int) -> bool:
        """Whether the last removal cost some fold half of a large gain. Gradients do not reveal a parity's members."""
        fold_ids = np.zeros(self._sample.group_count, np.int64)
        fold_ids[self._sample.group_ids] = self._sample.fold_ids
        baselines, previous_losses, losses = (
            np.bincount(fold_ids, self._group_losses[key]) for key in (0, size + 1, size)
        )
        previous_gains = baselines - previous_losses
        return bool(np.any((previous_gains > _LARGE_GAIN * baselines) & (baselines - losses < previous_gains / 2)))

    def _revise_last_removals(self, previous_size: int) -> None:
        # Fewer dimensions need a larger penalty.
        penalty = PENALTY_RATIO * self.get_penalty(previous_size)
        self._map_paths(lambda path: path.revise_last_removal(penalty), self.paths.values())

    @use_serial_blas
    def select_forward(self, size: int) -> None:
        """Let every path replace its first ``size`` attributes by a forward selection, if that predicts better."""
        if size > _MAX_FORWARD_SIZE:
            return
        self._map_paths(lambda path: path.select_forward(size, self.get_penalty(size)), self.paths.values())
        for stale_size in self.sizes[1:]:
            if stale_size <= FORWARD_POOL_SIZE:
                self._group_losses[stale_size] = self._sum_losses(self.compute_residuals(stale_size))

    def is_gain_certain(self, size: int) -> bool:
        """Whether ``size`` attributes improve on the empty subset by more than chance does at any size."""
        return 1 - self.compute_error(size) > _CERTAIN_Z_SCORE * self.compute_standard_error(size, 0)

    @property
    def sizes(self) -> list[int]:
        """The subset sizes whose errors are known, in ascending order from 0."""
        return sorted(self._group_losses)

    def get_penalty(self, size: int) -> np.ndarray:
        """Return, as an array of one element, the penalty of the smallest stage of at least ``size`` attributes."""
        stage = min((stage for stage in self._penalties if stage >= size), default=self.attribute_count)
        return np.array([self._penalties.get(stage, _PENALTIES[-1])])

    @use_serial_blas
    def compute_residuals(self, size: int) -> np.ndarray:
        """Compute the (rows, outputs) held-out residuals of ``size`` attributes; 0 in rows that no fold tests."""
        targets, weights = self._sample.targets, self._sample.weights
        if size:
            return self._merge_folds(
                self._map_paths(lambda path: path.fit(size, self.get_penalty(size)).residuals[0], self.fold_paths)
            )
        return self._merge_folds(
            [
                targets[path.test_indices]
                - np.average(targets[path.training_rows.indices], 0, weights[path.training_rows.indices])
                for path in self.fold_paths
            ]
        )

    def compute_error(self, size: int) -> float:
        """Compute the held-out squared error of ``size`` attributes, relative to that of none."""
        return self.normalize_loss(self._get_group_losses(size).sum())

    def normalize_loss(self, loss: float) -> float:
        """Divide a weighted sum of squared errors over all test rows by that of no attributes."""
        return float((loss + EPSILON) / self._baseline)

    def compute_standard_error(self, size: int, reference_size: int | None = None) -> float:
        """Compute the standard error, over groups, of `compute_error` or of its difference from another size's."""
        losses, baseline_losses = self._get_group_losses(size), self._group_losses[0]
        if reference_size is not None:
            losses = losses - self._get_group_losses(reference_size)
        deviations = losses - baseline_losses * (losses.sum() / self._baseline)
        return math.sqrt(deviations @ deviations) / self._baseline

    def _get_group_losses(self, size: int) -> np.ndarray:
        if (size := min(size, self.attribute_count)) not in self._group_losses:
            self._group_losses[size] = self._sum_losses(self.compute_residuals(size))
        return self._group_losses[size]

    def _merge_folds(self, fold_residuals: list[np.ndarray]) -> np.ndarray:
        residuals = np.zeros_like(self._sample.targets)
        for path, values in zip(self.fold_paths, fold_residuals, strict=True):
            residuals[path.test_indices] = values
        return residuals

    def _sum_losses(self, residuals: np.ndarray) -> np.ndarray:
        return np.bincount(self._sample.group_ids, self._sample.weights * np.vecdot(residuals, residuals))
