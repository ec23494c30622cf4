"""Reference implementations of the crisp measures and discretizers, independent of the package."""

import itertools
import math

import numpy as np


def compute_granule_ids(X):
    """Number the distinct rows in order of first appearance."""
    ids_by_row = {}
    return np.array([ids_by_row.setdefault(tuple(map(str, row)), len(ids_by_row)) for row in np.asarray(X).tolist()])


def build_contingency_table(X, y, weights=None):
    granule_ids, class_ids = compute_granule_ids(X), np.unique(y, return_inverse=True)[1]
    counts = np.zeros((granule_ids.max() + 1, class_ids.max() + 1))
    np.add.at(counts, (granule_ids, class_ids), 1 if weights is None else weights)
    return counts


def compute_entropy(counts):
    probabilities = counts[counts > 0] / counts.sum()
    return float(-(probabilities * np.log2(probabilities)).sum())


def compute_conditional_entropy(X, y, weights=None):
    counts = build_contingency_table(X, y, weights)
    return sum(row.sum() * compute_entropy(row) for row in counts) / counts.sum()


def compute_dependency(X, y, weights=None):
    counts = build_contingency_table(X, y, weights)
    return counts[(counts > 0).sum(axis=1) == 1].sum() / counts.sum()


def compute_double_granule_matrix(counts, measure):
    def compute_cell(left, right):
        weighted_entropy = left.sum() * compute_entropy(left) + right.sum() * compute_entropy(right)
        return {
            "entropy": weighted_entropy / (left + right).sum(),
            "lower": weighted_entropy / (2 * counts.sum()),
            "upper": compute_entropy(left) + compute_entropy(right),
            "pooled": compute_entropy(left + right),
        }[measure]

    return np.array([[compute_cell(left, right) for right in counts] for left in counts])


def find_candidate_cuts(column, y):
    values = np.unique(column[~np.isnan(column)])
    pairs = itertools.pairwise(values)
    return [(lower + upper) / 2 for lower, upper in pairs if len(set(y[(column == lower) | (column == upper)])) > 1]


def find_mdlp_cuts(column, y, weights):
    column, y, weights = (array[~np.isnan(column)] for array in (column, y, weights))

    def summarize(mask):
        counts = np.bincount(y[mask], weights[mask])
        return counts.sum(), np.count_nonzero(counts), compute_entropy(counts)

    def compute_split_entropy(cut):
        return sum(total * entropy for total, _, entropy in map(summarize, (column <= cut, column > cut)))

    if not (candidates := find_candidate_cuts(column, y)):
        return []
    cut = min(candidates, key=lambda cut: round(compute_split_entropy(cut), 8))
    total, class_count, entropy = summarize(np.ones(len(y), bool))
    sides = column <= cut, column > cut
    length = math.log2(max(total - 1, 1)) + math.log2(3 ** int(class_count) - 2) - class_count * entropy
    length += sum(side_count * side_entropy for _, side_count, side_entropy in map(summarize, sides))
    if total * entropy - compute_split_entropy(cut) <= length:
        return []
    lower_cuts, upper_cuts = (find_mdlp_cuts(column[side], y[side], weights[side]) for side in sides)
    return [*lower_cuts, cut, *upper_cuts]


def find_discernibility_cuts(X, y, weights):
    is_unresolved = (y[:, None] != y) & (np.isnan(X)[:, None] == np.isnan(X)).all(axis=2)
    separations = {
        (index, cut): (column > cut)[:, None] != (column > cut)
        for index, column in enumerate(X.T)
        for cut in find_candidate_cuts(column, y)
    }
    cuts = [[] for _ in X.T]
    while True:
        gains = {key: round(weights @ (mask & is_unresolved) @ weights, 8) for key, mask in separations.items()}
        if not any(gains.values()):
            return [sorted(column_cuts) for column_cuts in cuts]
        index, cut = max(gains, key=gains.get)
        cuts[index].append(cut)
        is_unresolved &= ~separations[index, cut]


def make_random_table(seed, row_count=40, column_count=4, class_count=3):
    """Return X, y and weights. Odd seeds have missing values, and the weights are absent, integral or fractional."""
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(row_count, column_count)).astype(float)
    if seed % 2:
        X[rng.random(X.shape) < 0.1] = np.nan
    y = rng.permutation(np.arange(row_count) % class_count)
    return X, y, [None, rng.integers(1, 4, row_count), rng.uniform(0.1, 2, row_count)][seed % 3]
