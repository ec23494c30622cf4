"""The neighbor models, computed from whole distance matrices with one row for each copy."""

import numpy as np
from scipy.special import softmax

OWA_WEIGHTS = {
    "linear": lambda ranks: len(ranks) + 1 - ranks,
    "inverse": lambda ranks: 1 / ranks,
    "exponential": lambda ranks: 0.5**ranks,
}


def average_smallest(values, count, owa="linear"):
    smallest = np.sort(values)[..., :count]
    return np.average(smallest, axis=-1, weights=OWA_WEIGHTS[owa](np.arange(1, smallest.shape[-1] + 1)))


def compute_distances(queries, X, attribute_weights=1):
    """Manhattan distances on standardized numbers."""
    return (np.abs(queries[:, None] - X) / X.std(axis=0) * attribute_weights).sum(axis=2)


def compute_margins(distances, y, count, owa="linear"):
    margins = [
        average_smallest(distances[..., y != label], count, owa)
        - average_smallest(distances[..., y == label], count, owa)
        for label in np.unique(y)
    ]
    return np.stack(margins, axis=-1)


def tune_classifier(distances, y):
    """Return the neighbor count and the sharpness of the least leave-one-out Brier score, and its probabilities."""
    candidates = []
    for count in (1, 2, 3, 5, 8, 13, 20, 32, 50):
        margins = np.array(
            [compute_margins(np.delete(row, index), np.delete(y, index), count) for index, row in enumerate(distances)]
        )
        for sharpness in np.exp(np.arange(-2, 6.5, 0.5)) / np.abs(margins).mean():
            probabilities = softmax(sharpness * margins, axis=1)
            loss = np.mean((probabilities - (y[:, None] == np.unique(y))) ** 2)
            candidates.append((loss, count, sharpness, probabilities))
    return min(candidates, key=lambda candidate: candidate[0])[1:]


def predict_value(distances, y, count):
    nearest = np.argsort(distances)[:count]
    return np.average(y[nearest], weights=(count - np.arange(len(nearest))) / (distances[nearest] + 1e-12))


def select_instances(X, y, count):
    """Return the selected rows and all qualities, after trying every threshold."""
    distances = (np.abs(X[:, None] - X) / np.ptp(X, axis=0)).mean(axis=2)
    qualities = np.array(
        [average_smallest(row[y != label], count, "inverse") for row, label in zip(distances, y, strict=True)]
    )
    is_best = qualities == [qualities[y == label].max() for label in y]
    np.fill_diagonal(distances, np.inf)
    subsets = [np.flatnonzero((qualities >= threshold) | is_best) for threshold in np.sort(qualities)]
    return max(subsets, key=lambda rows: np.sum(y[rows][distances[:, rows].argmin(axis=1)] == y)), qualities
