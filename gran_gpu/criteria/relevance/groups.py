"""Detection of repeated measures: columns whose values split the rows into subjects."""

from __future__ import annotations

import numpy as np

from gran_gpu.criteria.objective import Problem
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE

_MAX_NUMERIC_CANDIDATES = 200
_MIN_GROUP_COUNT = 10
_MAX_GROUP_FRACTION = 0.25
# The part of the target's variance that must lie in groups of several rows, so that a rare class cannot pass by chance.
_MIN_REPEATED_VARIANCE = 0.8
# An identifier already names something, so its groups need only explain a fifth of the target's variance.
_MAX_IDENTIFIER_RESIDUAL = 0.8


def detect_groups(problem: Problem, row_indices: np.ndarray, targets: np.ndarray) -> tuple[int, np.ndarray] | None:
    """Return the first attribute that identifies subjects among ``row_indices``, and each row's group.

    That is an identifier that explains part of the centered ``targets``, or a real-valued attribute whose repeated
    values determine them. Categories and integer codes that determine the target count as predictors.
    """
    table = problem.data
    identifiers = sorted(set(table.identifiers).difference(problem.attributes))
    numeric = [attribute for attribute in problem.attributes if table.kinds[attribute] == "numeric"]
    class_count = max((target.classes.shape[0] for target in problem.targets if target.values is None), default=0)
    variances = np.vecdot(targets, targets)
    for attribute in (*identifiers, *numeric[:_MAX_NUMERIC_CANDIDATES]):
        values = to_host(table._get_columns([attribute], row_indices))[0]
        levels, group_ids = np.unique_inverse(values)  # each missing value is its own group
        sizes = np.bincount(group_ids)
        if not (
            max(_MIN_GROUP_COUNT, 2 * class_count) <= len(levels) <= len(values) / 2
            and sizes.max() <= _MAX_GROUP_FRACTION * len(values)
            and variances[sizes[group_ids] > 1].sum() >= _MIN_REPEATED_VARIANCE * variances.sum()
        ):
            continue
        explained = sum(np.sum(np.bincount(group_ids, column) ** 2 / sizes) for column in targets.T) / variances.sum()
        residual = (1 - explained) * (len(values) - 1) / (len(values) - len(levels))
        if attribute in identifiers:
            if residual <= _MAX_IDENTIFIER_RESIDUAL:
                return attribute, group_ids
        elif residual <= len(values) * FLOAT64_TOLERANCE and _is_real_valued(levels[~np.isnan(levels)]):
            return attribute, group_ids
    return None


def _is_real_valued(levels: np.ndarray) -> bool:
    """Whether sorted values fill less than half of the grid that their smallest gap defines, in any units."""
    return len(levels) > 1 and bool(np.ptp(levels) / np.diff(levels).min() > 2 * len(levels) + 0.5)
