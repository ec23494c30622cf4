"""Reducts by exhaustive search over all subsets, independent of the package."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations

import numpy as np


def find_reducts(compute_signature, attribute_count):
    """Return the minimal subsets whose signature equals that of all attributes, smallest first."""
    full_signature, reducts = compute_signature(list(range(attribute_count))), []
    for size in range(attribute_count + 1):
        for subset in combinations(range(attribute_count), size):
            is_minimal = not any(set(reduct) <= set(subset) for reduct in reducts)
            if is_minimal and compute_signature(list(subset)) == full_signature:
                reducts.append(subset)
    return tuple(reducts)


def compute_class_distributions(X, y, subset):
    """Return the exact class distribution of each object's granule."""
    keys, granules = [str(row) for row in X[:, subset].tolist()], defaultdict(Counter)
    for key, label in zip(keys, y.tolist(), strict=True):
        granules[key][label] += 1
    return [{label: Fraction(count, granules[key].total()) for label, count in granules[key].items()} for key in keys]


def find_table_reducts(X, y, criterion):
    def compute_signature(subset):
        distributions = compute_class_distributions(X, y, subset)
        return [len(classes) == 1 for classes in distributions] if criterion == "dependency" else distributions

    return find_reducts(compute_signature, X.shape[1])


def intersect_relations(relations, subset):
    return np.min(np.asarray(relations)[list(subset)], axis=0, initial=1.0)


def find_system_reducts(relations):
    return find_reducts(lambda subset: intersect_relations(relations, subset).tolist(), len(relations))


def compute_entropy(relations, subset, weights):
    probabilities = np.asarray(weights) / np.sum(weights)
    return float(-probabilities @ np.log2(intersect_relations(relations, subset) @ probabilities))


def find_minimal_hitting_sets(sets, attribute_count):
    return find_reducts(lambda subset: all(set(subset) & set(members) for members in sets), attribute_count)
