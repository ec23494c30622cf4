"""The rows that `KernelRelevance` learns from, with their targets, groups and folds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gran_gpu.criteria.objective import Problem
from gran_gpu.criteria.relevance.encoding import encode_targets
from gran_gpu.criteria.relevance.groups import detect_groups
from gran_gpu.criteria.relevance.row_ids import compute_row_ids
from gran_gpu.criteria.samples import WeightedSamples, build_samples
from gran_gpu.data.target import Target
from gran_gpu.utils.arrays import to_host

_MIN_AUTO_SIZE, _MAX_AUTO_SIZE = 6000, 24_000
_AUTO_FRACTION = 1 / 8
# A sample that holds more than two thirds of the table would lose information and save little.
_MIN_REDUCTION = 1.5
_MIN_ROWS_PER_CLASS = 6
# More folds leave more rows to train on, which matters on a small table and costs little there.
_SMALL_TABLE_ROWS, _SMALL_TABLE_FOLDS, _LARGE_TABLE_FOLDS = 1000, 5, 3


@dataclass(frozen=True)
class Sample:
    """Host arrays with one entry per sampled row, in a random order that the rows' values alone decide."""

    row_indices: np.ndarray
    """The rows of the table. One that stands for several independent observations is repeated."""
    targets: np.ndarray
    """The centered targets, with shape (rows, outputs)."""
    weights: np.ndarray
    """Their mean is 1."""
    group_ids: np.ndarray
    """Rows of one group are not independent: duplicates, or repeated measures of a subject."""
    fold_ids: np.ndarray
    is_partial: bool
    """Whether the table has more distinct rows or observations than these."""
    grouping_attribute: int | None
    """The attribute from which the groups were detected, if any."""

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def fold_count(self) -> int:
        return int(self.fold_ids.max()) + 1

    @property
    def group_count(self) -> int:
        return int(self.group_ids.max()) + 1

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        """Sum (outputs, rows) values to (outputs, groups)."""
        return np.stack([np.bincount(self.group_ids, output) for output in values])


def draw_sample(problem: Problem, sample_size: int | Literal["auto"] | None) -> Sample:
    """Merge duplicate rows, subsample a large table, and assign whole groups to folds."""
    table, joint_target = problem.data, _join_targets(problem.targets)
    row_ids = compute_row_ids(table, problem.attributes, problem.group_ids)
    samples = _merge_duplicates(problem, row_ids, joint_target)
    total_count, seed = samples.multiplicities.sum(), 0
    if sample_size == "auto":
        sample_size = int(np.clip(_AUTO_FRACTION * len(samples), _MIN_AUTO_SIZE, _MAX_AUTO_SIZE))
    # Without a limit, repeating rows by their weights must still stay in proportion to the table.
    size = max(sample_size or max(len(table), _MAX_AUTO_SIZE), _MIN_ROWS_PER_CLASS * samples.class_count)
    if is_partial := bool(total_count > _MIN_REDUCTION * size):
        seed = problem.seed
        samples = samples.shuffle(seed).draw_subsample(size)
    repeat_counts = samples.multiplicities.astype(np.int64)
    samples = samples.take(np.random.default_rng(seed).permutation(np.repeat(np.arange(len(samples)), repeat_counts)))
    row_indices, weights = samples.row_indices, samples.weights / samples.multiplicities
    weights /= weights.mean()
    targets = encode_targets(problem.targets, row_indices, weights)
    grouping_attribute = None
    if problem.group_ids is not None:
        group_ids = problem.group_ids[row_indices]
    elif repeat_counts.max() > 1:
        group_ids = np.arange(len(samples))
    else:
        detected = detect_groups(problem, row_indices, targets)
        grouping_attribute, group_ids = detected or (None, samples.duplicate_group_ids)
    _, first_indices, group_ids, _ = np.unique_all(group_ids)
    # Groups are numbered by first occurrence, so that their labels cannot affect the folds.
    group_ids, first_indices = np.argsort(np.argsort(first_indices))[group_ids], np.sort(first_indices)
    fold_count = _SMALL_TABLE_FOLDS if len(samples) <= _SMALL_TABLE_ROWS else _LARGE_TABLE_FOLDS
    strata = to_host(joint_target.codes)[row_indices[first_indices]]
    fold_ids = (np.argsort(np.argsort(strata, stable=True)) % fold_count)[group_ids]
    return Sample(row_indices, targets, weights, group_ids, fold_ids, is_partial, grouping_attribute)


def _merge_duplicates(problem: Problem, row_ids: np.ndarray, target: Target) -> WeightedSamples:
    table = problem.data
    columns = (to_host(table._get_columns([attribute]))[0] for attribute in problem.attributes)
    codes = (np.unique(column, return_inverse=True)[1] for column in columns)  # all missing values are equal
    return build_samples(row_ids, codes, table.weights, target, seed=0)


def _join_targets(targets: tuple[Target, ...]) -> Target:
    """Combine several targets into one with a code for each combination of values, which is too fine to stratify by."""
    if len(targets) == 1:
        return targets[0]
    codes = np.zeros(targets[0].codes.shape[0], np.int64)
    for target in targets:
        combinations, codes = np.unique_inverse(codes * target.classes.shape[0] + to_host(target.codes))
    return replace(targets[0], codes=codes, classes=combinations, values=codes.astype(np.float64))
