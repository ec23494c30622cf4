"""The objective of `KernelRelevance`: a ranking of the attributes, and the held-out error of each of its prefixes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, override

import numpy as np

from gran_gpu.criteria.columns import find_copies
from gran_gpu.criteria.interactions import find_largest
from gran_gpu.criteria.objective import Objective, Problem, Subset, find_first_minimum
from gran_gpu.criteria.relevance import screening
from gran_gpu.criteria.relevance.elimination import PENALTY_RATIO, Elimination, InitialWeights, get_stage_sizes
from gran_gpu.criteria.relevance.encoding import Columns, encode_attributes
from gran_gpu.criteria.relevance.path import RESOLUTION, TrainingData
from gran_gpu.criteria.relevance.sample import draw_sample
from gran_gpu.criteria.relevance.substitutes import find_substitutes
from gran_gpu.engine.placement import WorkEstimate, move_to_backend
from gran_gpu.messages import Message, Parameter
from gran_gpu.utils.arrays import convert_like
from gran_gpu.utils.text import shorten_text

# A wider table is first reduced to the attributes that are strongest alone.
_MAX_COLUMNS = 1000
# An attribute's initial weight is (1 + z²) to this power, where z measures how well it predicts alone.
_PRIOR_POWER = 0.18
_MAX_RESTARTS = 2
# A restart is selected on all rows, which biases its error down. It must lower a good model's error by this fraction.
_RESTART_MARGIN = 0.05
# The price of keeping every attribute, in relative squared error, on a table that can be predicted perfectly. Without
# it a slowly falling error curve selects nearly everything.
_TOTAL_PRICE = 0.03
# On a wide table that price vanishes, so each attribute must also bring this fraction of the total gain.
_MIN_GAIN_FRACTION = 0.001
# A smaller subset is preferred while its cost is within this many paired standard errors of the minimum.
_STANDARD_ERRORS = 0.5


class RelevanceObjective(Objective):
    """Binding runs the whole elimination. A table that is sampled has one validation fold, and no path on all rows.

    Attributes
    ----------
    elimination : Elimination
        The paths, and the held-out errors by subset size.
    """

    resolution = RESOLUTION

    def __init__(self, problem: Problem, sample_size: int | Literal["auto"] | None, landmark_count: int) -> None:
        self.attributes, self.table, self._required = problem.attributes, problem.data, problem.required
        self.sample, self._landmark_count = draw_sample(problem, sample_size), landmark_count
        self._all_folds = list(range(self.sample.fold_count))
        self._test_folds = self._all_folds[:1] if self.sample.is_partial else self._all_folds
        row_masks = np.stack([self.sample.fold_ids != fold for fold in (*self._all_folds, None)])
        strengths, column_counts = screening.compute_marginal_strengths(
            self.table, self.attributes, self.sample, row_masks
        )
        self._strengths = dict(zip((*self._all_folds, None), strengths, strict=True))
        self._varying = [attribute for attribute in self.attributes if column_counts[attribute]]
        self._initial_weights = self._shortlist_attributes(column_counts)
        self._data = self._encode_attributes(self._initial_weights)
        self.elimination = self._run_elimination(self._data, self._initial_weights)
        self._has_overlooked_signal = False
        for _ in range(_MAX_RESTARTS):
            if not self._restart_with_overlooked():
                break
        self.sample_size = len(np.unique_values(self.sample.row_indices)) if self.sample.is_partial else None
        if self.sample_size == len(self.table):
            self.sample_size = None
        self.notes = tuple(self._generate_notes())

    def get_ranking(self) -> list[int]:
        """Return all candidates from the most to the least important. Those in no model follow by strength alone."""
        ranked = self.elimination.final_path.ranking
        others = np.array(self.attributes, np.int64)
        others = others[~np.isin(others, ranked)]
        return [*ranked, *others[find_largest(self._strengths[None][others])].tolist()]

    @property
    def is_screened(self) -> bool:
        """Whether some attributes never entered a model, although they are not constants or copies."""
        return self._shortlist_size < len({*self._varying, *self._required})

    def _shortlist_attributes(self, column_counts: np.ndarray) -> InitialWeights:
        """For each fold and for all rows, choose equally many attributes, and weight them by their strength alone."""
        optional = np.array([attribute for attribute in self._varying if attribute not in self._required], np.int64)
        orders = {fold: find_largest(strengths[optional]) for fold, strengths in self._strengths.items()}
        count = int(np.searchsorted(np.cumsum(column_counts[optional[orders[None]]]), _MAX_COLUMNS, side="right"))
        self._shortlist_size = len(self._required) + count
        shortlists = {
            fold: [*self._required, *optional[np.sort(order[:count])].tolist()] for fold, order in orders.items()
        }
        shortlisted = set[int]().union(*shortlists.values())
        candidates = [*self._required, *(attribute for attribute in optional.tolist() if attribute in shortlisted)]
        copies = find_copies(self.table, candidates, self.sample.row_indices).difference(self._required)
        weights = {
            fold: {
                attribute: (1 + max(self._strengths[fold][attribute], 0) ** 2) ** _PRIOR_POWER
                for attribute in shortlist
                if attribute not in copies
            }
            for fold, shortlist in shortlists.items()
        }
        return self._truncate_to_equal_length(weights)

    def _truncate_to_equal_length(self, initial_weights: InitialWeights) -> InitialWeights:
        """Drop the lightest optional attributes from the paths that have more than the shortest."""
        length, truncated = min(map(len, initial_weights.values())), {}
        for fold, weights in initial_weights.items():
            priorities = [math.inf if attribute in self._required else weight for attribute, weight in weights.items()]
            items = list(weights.items())
            truncated[fold] = dict(items[index] for index in np.sort(find_largest(np.array(priorities), length)))
        return truncated

    def _encode_attributes(self, initial_weights: InitialWeights) -> TrainingData:
        attributes = sorted(set[int]().union(*initial_weights.values()))
        return self._build_training_data(encode_attributes(self.table, attributes, self.sample.row_indices))

    def _build_training_data(self, columns: Columns) -> TrainingData:
        column_count, row_count = columns.values.shape
        fit_count = 2 * len(get_stage_sizes(max(1, column_count))) * (1 + len(self._test_folds))
        estimate = WorkEstimate(
            fit_count * row_count * self._landmark_count, self._landmark_count + column_count / 4, 4 * fit_count
        )
        values = move_to_backend(convert_like(columns.values, self.table._get_template()), estimate)
        return TrainingData(self.sample, columns, values, self._landmark_count)

    def _run_elimination(self, data: TrainingData, initial_weights: InitialWeights) -> Elimination:
        folds = self._test_folds if self.sample.is_partial else [*self._test_folds, None]
        return Elimination(data, {fold: initial_weights[fold] for fold in folds}, self._required)

    def _restart_with_overlooked(self) -> bool:
        """Repeat the elimination if the residuals reveal attributes that it lost. Return whether that helped."""
        size = self.choose_size()
        if not self.elimination.is_gain_certain(size):
            size = len(self._required)
        selected = set(self.elimination.final_path.ranking[:size])
        if selected.issuperset(self._varying):
            return False
        residuals = screening.clip_residuals(self.elimination.compute_residuals(size).T * self.sample.weights)
        overlooked = screening.find_overlooked_attributes(self.table, self._varying, self.sample, residuals)
        overlooked |= screening.find_overlooked_interactions(
            self._data.columns, self._strengths[None], self.sample, residuals
        )
        overlooked |= screening.find_overlooked_category_pairs(self._data.columns, self.table, self.sample, residuals)
        overlooked -= find_copies(self.table, [*selected, *sorted(overlooked - selected)], self.sample.row_indices)
        if overlooked <= selected:
            return False
        initial_weights = {}
        for fold, weights in self._initial_weights.items():
            path = self.elimination.paths.get(fold, self.elimination.final_path)
            # The unselected attributes together count about as much as one selected attribute.
            initial_weights[fold] = (
                {attribute: weight / math.sqrt(len(weights)) for attribute, weight in weights.items()}
                | {attribute: weights.get(attribute, 1.0) for attribute in path.ranking[:size]}
                | dict.fromkeys(sorted(overlooked), max(weights.values()))
            )
        equalized_weights = self._truncate_to_equal_length(initial_weights)
        data = self._encode_attributes(equalized_weights)
        elimination = self._run_elimination(data, equalized_weights)
        error = _get_min_error(self.elimination)
        if _get_min_error(elimination) >= error * (1 - _RESTART_MARGIN * max(0, 1 - error) - RESOLUTION):
            return False
        self._initial_weights, self._data, self.elimination = equalized_weights, data, elimination
        self._has_overlooked_signal = True
        return True

    def _generate_notes(self) -> Iterator[str]:
        if (attribute := self.sample.grouping_attribute) is not None:
            yield Message(
                f"Attribute {shorten_text(self.table.names[attribute])!r} splits the rows into "
                f"{self.sample.group_count:,} groups of repeated measures, so whole groups were held out. Pass ",
                Parameter("groups"),
                " to define the groups.",
            )
        if self.is_screened:
            yield (
                f"Models were fitted on the {self._shortlist_size:,} attributes that are strongest alone. "
                "The others were tested only against the residuals."
            )

    def get_price(self) -> float:
        """Return the decrease in relative squared error that one more attribute must achieve."""
        gain, attribute_count = max(0.0, 1 - _get_min_error(self.elimination)), self.elimination.attribute_count
        return max(_TOTAL_PRICE * math.sqrt(gain) / max(1, attribute_count), _MIN_GAIN_FRACTION * gain)

    def choose_size(self) -> int:
        """Return the smallest size, from 1, whose held-out error plus price is indistinguishable from the minimum."""
        elimination, price = self.elimination, self.get_price()
        min_size = min(max(1, len(self._required)), elimination.attribute_count)
        sizes = sorted({max(size, min_size) for size in get_stage_sizes(elimination.attribute_count)})
        costs = np.array([elimination.compute_error(size) + price * size for size in sizes])
        best_size = sizes[find_first_minimum(costs, RESOLUTION)]
        for size in range(min_size, best_size):
            margin = _STANDARD_ERRORS * elimination.compute_standard_error(size, best_size)
            if elimination.compute_error(size) + price * size <= costs.min() + margin:
                return size
        return best_size

    @cached_property
    def is_significant(self) -> bool:
        """Whether the attributes predict the targets significantly better than chance."""
        elimination = self.elimination
        if not self._varying:
            return False
        return (
            self._has_overlooked_signal
            or any(map(elimination.is_gain_certain, get_stage_sizes(elimination.attribute_count)))
            or screening.has_marginal_signal(self.table, self._varying, self.sample)
        )

    @override
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        return np.sqrt([self._cross_validate(subset) if subset else 1.0 for subset in subsets])

    def _cross_validate(self, subset: Subset) -> float:
        """Compute the relative squared error of a fixed subset, with the weights that the final path learned for it."""
        data, path = self._data, self.elimination.final_path
        ranked = path.ranking
        if set(subset).issubset(ranked):
            column_weights = path.get_column_weights(1 + max(map(ranked.index, subset)))
        else:
            columns = encode_attributes(self.table, subset, self.sample.row_indices)
            data = replace(data, columns=columns, device_values=convert_like(columns.values, data.device_values))
            column_weights = np.ones(len(columns.attributes))
        penalties = self.elimination.get_penalty(len(subset)) * PENALTY_RATIO ** np.arange(-1, 2)
        loss = data.cross_validate(subset, column_weights, penalties, self._all_folds, self._test_folds)
        return self.elimination.normalize_loss(loss)

    def compute_attribute_weights(self) -> np.ndarray:
        """Return, for each of the table's attributes, its contribution to the distance on all attributes, at most 1."""
        column_weights = self.elimination.final_path.get_column_weights(self.elimination.attribute_count)
        variances = np.bincount(
            self._data.columns.attributes, column_weights**2 * self._data.variances, self.table.shape[1]
        )
        return np.sqrt(variances / (variances.max() or 1))

    def find_substitutes(self, selected: Subset) -> dict[int, int]:
        """Map each other candidate to the ``selected`` attribute that explains most of it, if one explains half."""
        others = sorted(set(self._varying).difference(selected))
        return find_substitutes(self.table, selected, others, self.sample.row_indices)

    def compute_fold_rankings(self) -> list[list[int]]:
        """Return the ranking that each fold's training rows give."""
        paths = self.elimination.fold_paths
        if untested_folds := self._all_folds[len(self._test_folds) :]:
            weights: InitialWeights = {fold: self._initial_weights[fold] for fold in untested_folds}
            paths = [*paths, *Elimination(self._data, weights, self._required).fold_paths]
        return [path.ranking for path in paths]


def _get_min_error(elimination: Elimination) -> float:
    return min(map(elimination.compute_error, get_stage_sizes(elimination.attribute_count)))
