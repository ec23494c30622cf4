"""The kernel criteria and the searches, from their definitions. Nothing here comes from the package."""

import numpy as np

from tests import naive


def compute_distances(X, subset, nominal, **options):
    return naive.distances(
        X[:, list(subset)], [index for index, attribute in enumerate(subset) if attribute in nominal], **options
    )


def compute_combination(X, y, subset, nominal=()):
    related = np.exp(-(compute_distances(X, subset, nominal) ** 2) / 0.8) >= 0.8
    lower = sum((~related[:, y != label].any(axis=1)).sum() for label in set(y))
    upper = sum(related[:, y == label].any(axis=1).sum() for label in set(y))
    return (1 - lower / upper) * related.mean()


def compute_fuzzy_dependency(X, y, subset, nominal=(), kernel="gaussian", width=0.5, **options):
    similarities = naive.KERNELS[kernel](compute_distances(X, subset, nominal, **options), width)
    return np.mean(1 - np.where(y[:, None] != y, similarities, 0).max(axis=1))


def compute_kernel_loss(X, y, subset, nominal=(), continuous=False):
    """For rows that are all distinct, or equal by chance."""
    row_count = len(y)
    squared_distances = np.zeros((row_count, row_count))
    for attribute in subset:
        squared_distances += (
            2 * naive.nominal_distances(X[:, attribute])
            if attribute in nominal
            else naive.numeric_distances(X[:, attribute], "standard") ** 2
        )
    off_diagonal = 1 - np.eye(row_count)
    if continuous:
        probabilities = ((y[:, None] > y).sum(axis=1) + (y[:, None] == y).sum(axis=1) / 2) / row_count
        targets = 4.91 * (probabilities**0.14 - (1 - probabilities) ** 0.14)
        votes = np.tile(targets, (row_count, 1))
    else:
        targets, votes = np.ones(row_count), y[:, None] == y
    estimate = prior = (off_diagonal * votes).sum(axis=1) / (row_count - 1)
    losses = []
    for width in 2 / np.sqrt(2) ** np.arange(12):
        kernel = off_diagonal * np.exp(-squared_distances / (2 * width**2))
        prediction = estimate = ((kernel * votes).sum(axis=1) + 0.3 * estimate) / (kernel.sum(axis=1) + 0.3)
        if width > 0.49 and continuous:
            prediction = prior + (1 + width**2) * (estimate - prior)
        elif width > 0.49:
            odds = prior / (1 - prior) * (estimate / (1 - estimate) * (1 - prior) / prior) ** (1 + 2 * width**2)
            prediction = odds / (1 + odds)
        losses.append(np.mean((targets - prediction) ** 2) / np.mean((targets - prior) ** 2))
    return np.sqrt(0.75 * np.min(losses) + 0.25 * np.mean(losses))


def run_search(loss, attribute_count, kind, prune=True, tol=0.0):
    """``loss`` maps a list of attributes to a number that no further attribute raises."""
    all_attributes = list(range(attribute_count))
    max_loss = loss(all_attributes) + tol * (loss([]) - loss(all_attributes))
    subset = [] if kind == "forward" else all_attributes
    while kind == "forward" and loss(subset) > max_loss:
        subset = min(([*subset, attribute] for attribute in all_attributes if attribute not in subset), key=loss)
    while kind == "backward" and subset:
        smaller = min(([other for other in subset if other != attribute] for attribute in subset), key=loss)
        if loss(smaller) > max_loss:
            break
        subset = smaller
    if kind == "scan" or (kind == "forward" and prune):
        for attribute in list(subset):
            if loss(smaller := [other for other in subset if other != attribute]) <= max_loss:
                subset = smaller
    return tuple(subset)


def fit_kernel_ridge(points, targets, weights, landmarks, penalty):
    """Return the function that minimizes the weighted squared error plus ``penalty`` times its squared kernel norm."""

    def compute_similarities(queries):
        return 1 / (1 + np.sqrt(((queries[:, None] - landmarks) ** 2).sum(axis=2) + 0.03))

    design = np.c_[np.ones(len(points)), compute_similarities(points)] * np.sqrt(weights)[:, None]
    norm_root = np.linalg.cholesky(penalty * (compute_similarities(landmarks) + 1e-4 * np.eye(len(landmarks)))).T
    coefficients = np.linalg.lstsq(
        np.r_[design, np.c_[np.zeros(len(landmarks)), norm_root]],
        np.r_[targets * np.sqrt(weights)[:, None], np.zeros((len(landmarks), targets.shape[1]))],
    )[0]
    return lambda queries: coefficients[0] + compute_similarities(queries) @ coefficients[1:]
