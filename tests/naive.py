"""The definitions, computed the slow and obvious way. Nothing here comes from the package."""

import numpy as np

KERNELS = {
    "gaussian": lambda d, w: np.exp(-(d**2) / (2 * w**2)),
    "exponential": lambda d, w: np.exp(-d / w),
    "rational_quadratic": lambda d, w: w**2 / (d**2 + w**2),
    "linear": lambda d, w: np.maximum(0, 1 - d / w),
    "within": lambda d, r: (d <= r * (1 + 1e-11)).astype(float),
}
TNORMS = {
    "min": np.minimum,
    "product": np.multiply,
    "lukasiewicz": lambda a, b: np.maximum(0, a + b - 1),
    "cos": lambda a, b: np.maximum(0, a * b - np.sqrt(1 - a**2) * np.sqrt(1 - b**2)),
}


def numeric_distances(column, scale="minmax"):
    missing = np.isnan(column)
    present = column[~missing]
    unit = {"minmax": np.ptp(present), "standard": np.std(present), None: 1.0}[scale] or 1.0
    filled = np.where(missing, present.mean(), column) / unit
    return np.sqrt((filled[:, None] - filled) ** 2 + (missing[:, None] != missing))


def nominal_distances(column):
    column = np.nan_to_num(column, nan=-12345)
    return (column[:, None] != column).astype(float)


def distribution_distances(probabilities, divergence="bhattacharyya"):
    overlap = np.minimum(np.sqrt(probabilities) @ np.sqrt(probabilities).T, 1)
    overlap[(probabilities[:, None] == probabilities).all(axis=2)] = 1
    with np.errstate(divide="ignore"):
        result = {
            "bhattacharyya": -np.log(overlap),
            "hellinger": np.sqrt(1 - overlap),
            "inner_product": -np.log(np.sqrt(probabilities @ probabilities.T)),
        }[divergence]
    np.fill_diagonal(result, 0)
    return np.abs(result)


def combined(attribute_distances, row_count, metric="euclidean"):
    terms = np.array([np.zeros((row_count, row_count)), *attribute_distances])
    return {"euclidean": np.sqrt((terms**2).sum(0)), "manhattan": terms.sum(0), "chebyshev": terms.max(0)}[metric]


def distances(X, nominal=(), scale="minmax", metric="euclidean"):
    X = np.asarray(X, float)
    attribute_distances = [
        nominal_distances(column) if index in nominal else numeric_distances(column, scale)
        for index, column in enumerate(X.T)
    ]
    return combined(attribute_distances, len(X), metric)


def compose(left, right, tnorm="min"):
    return TNORMS[tnorm](left[:, :, None], right[None, :, :]).max(axis=1)


def closure(relation, tnorm="min"):
    for _ in range(len(relation).bit_length()):
        relation = np.maximum(relation, compose(relation, relation, tnorm))
    return relation
