"""Small feature matrices of every kind, and checks of each primitive against the naive reference."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import gran_gpu as gg
from gran_gpu.engine import pairwise, semiring
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.preprocessing.encoder import encode_features
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.utils.arrays import to_host
from tests import naive


@dataclass(frozen=True)
class Case:
    """Six attributes, of which ``kinds`` says how many are not plain numbers."""

    kinds: str = "numeric"
    metric: str = "euclidean"
    divergence: str = "bhattacharyya"
    kernel: str = "gaussian"
    dtype: str = "float64"

    def __str__(self):
        return "-".join(vars(self).values())

    @property
    def tolerance(self):
        return {"rtol": 1e-9, "atol": 1e-11} if self.dtype == "float64" else {"rtol": 5e-4, "atol": 2e-5}

    def build(self, object_count, to_device):
        """Return the features, and a function from an attribute subset to its naive distances."""
        rng = np.random.default_rng(object_count)
        X = rng.normal(size=(object_count, 6))
        X[object_count // 2] = X[0]
        frame = pd.DataFrame(X.copy())
        distances = [naive.numeric_distances(column) for column in X.T]
        if self.kinds != "numeric":
            codes = rng.integers(0, 3, object_count)
            frame[1], distances[1] = np.array(["a", "b", "c"])[codes], naive.nominal_distances(codes)
            X[1::5, 3] = np.nan
            frame[3], distances[3] = X[:, 3], naive.numeric_distances(X[:, 3])
        if self.kinds == "distributions":
            probabilities = rng.dirichlet(np.ones(3), object_count)
            probabilities[::7], probabilities[1::7] = [1, 0, 0], [0, 0.25, 0.75]
            frame[4] = [dict(zip("pqr", row, strict=True)) for row in probabilities]
            distances[4] = naive.distribution_distances(probabilities, self.divergence)
        with gg.config(dtype=self.dtype, backend="numpy"):
            table, options = gg.Table(frame), DistanceOptions(metric=self.metric, divergence=self.divergence)
            features = encode_features(table, range(6), options)

        def compute_distances(subset):
            return naive.combined([distances[attribute] for attribute in subset], object_count, self.metric)

        return replace(features, values=to_device(features.values)), compute_distances


CASES = [
    Case(),
    Case(dtype="float32"),
    Case("mixed", kernel="within"),
    Case("mixed", "manhattan", kernel="exponential"),
    Case("distributions", kernel="rational_quadratic"),
    Case("distributions", "chebyshev", "hellinger", "linear"),
    Case("distributions", "manhattan", "inner_product", dtype="float32"),
]
SUBSETS = {
    "one": (SubsetBatch(range(6)), [range(6)]),
    "empty": (SubsetBatch(()), [()]),
    "candidates": (SubsetBatch.from_candidates((0, 3), (1, 2, 4, 5)), [(0, 3, 1), (0, 3, 2), (0, 3, 4), (0, 3, 5)]),
    "chain": (SubsetBatch.from_chain((4, 1, 3)), [(4,), (4, 1), (4, 1, 3)]),
    "unrelated": (SubsetBatch.from_subsets([(1, 2), (), (3, 4, 5)]), [(1, 2), (), (3, 4, 5)]),
}
WIDTHS = {"one": [0.7], "geometric": [0.5, 0.5 * 2**0.5, 1.0], "unrelated": [1.1, 0.3]}


def _concatenate(batches):
    return np.concatenate([to_host(batch) for batch in batches])


def _split_off_queries(features, query_count, to_device):
    """Return the references, the queries (None for a self-join), and the queries' rows in a naive matrix."""
    if not query_count:
        return features, None, np.arange(features.object_count)
    reference_indices, query_indices = np.split(np.arange(features.object_count), [-query_count])
    return features.take(to_device(reference_indices)), features.take(to_device(query_indices)), query_indices


def _make_classes(object_count):
    """Sorted classes of uneven size, one of which has a single object."""
    sampled = np.random.default_rng(1).choice(4, max(0, object_count - 4), p=[0.6, 0, 0.1, 0.3])
    return np.sort(np.concatenate([np.arange(4)[:object_count], sampled]))


def check_sums(
    case,
    to_device,
    object_count,
    subsets="candidates",
    widths="one",
    slots="all",
    row_count=1,
    query_count=0,
    reference_range=None,
):
    features, compute_distances = case.build(object_count + query_count, to_device)
    references, queries, rows = _split_off_queries(features, query_count, to_device)
    values, classes = np.random.default_rng(1).uniform(0.5, 2, (row_count, object_count)), _make_classes(object_count)
    columns = np.arange(object_count)[reference_range or slice(None)]
    masks = [True]
    if slots == "own":
        masks = [classes[:, None] == classes, classes[:, None] != classes]
    elif slots == "classes":
        masks = [classes[columns] == class_id for class_id in np.unique(classes[columns])]
    expected = [
        [
            [[(similarities * mask) @ row[columns] for mask in masks] for row in values]
            for width in WIDTHS[widths]
            for similarities in [naive.KERNELS[case.kernel](distances, width) * (rows[:, None] != columns)]
        ]
        for distances in (compute_distances(subset)[np.ix_(rows, columns)] for subset in SUBSETS[subsets][1])
    ]
    batches = pairwise.compute_kernel_sums(
        references,
        SUBSETS[subsets][0],
        case.kernel,
        WIDTHS[widths],
        to_device(values),
        None if slots == "all" else to_device(classes),
        by_class=slots == "classes",
        queries=queries,
        reference_range=reference_range,
    )
    np.testing.assert_allclose(_concatenate(batches), expected, **case.tolerance)


def check_neighbors(case, to_device, object_count, subsets="candidates", neighbor_count=1, mode="labels"):
    """``mode`` is "self", "queries", "classes", or "labels" for some objects within a range of the others."""
    query_count = object_count // 2 + 1 if mode == "queries" else 0
    features, compute_distances = case.build(object_count + query_count, to_device)
    references, queries, rows = _split_off_queries(features, query_count, to_device)
    rng, columns, options = np.random.default_rng(2), np.arange(object_count), {"queries": queries}
    masks = [rows[:, None] != columns]
    if mode == "labels":
        labels, rows = rng.integers(0, 3, object_count), rng.permutation(object_count)[: max(1, object_count - 3)]
        span = slice(object_count // 9, object_count - object_count // 7)
        masks = [(labels[rows, None] != labels) & (columns >= span.start) & (columns < span.stop)]
        options = {"labels": to_device(labels), "query_indices": to_device(rows), "reference_range": span}
    elif mode == "classes":
        classes = _make_classes(object_count)
        masks, options = (
            [masks[0] & (classes == class_id) for class_id in np.unique(classes)],
            {"classes": to_device(classes)},
        )
    batches = pairwise.find_nearest_neighbors(references, SUBSETS[subsets][0], neighbor_count, **options)
    shape = (-1, len(masks), len(rows), neighbor_count)
    squared_distances, indices = (_concatenate(arrays).reshape(shape) for arrays in zip(*batches, strict=True))
    for subset_index, subset in enumerate(SUBSETS[subsets][1]):
        for slot, mask in enumerate(masks):
            matrix = np.where(mask, compute_distances(subset)[rows, :object_count] ** 2, np.inf)
            matrix = np.pad(matrix, ((0, 0), (0, neighbor_count)), constant_values=np.inf)  # the index -1 is infinite
            order = np.argsort(matrix, axis=1, stable=True)[:, :neighbor_count]
            expected, actual_indices = np.take_along_axis(matrix, order, axis=1), indices[subset_index, slot]
            np.testing.assert_allclose(squared_distances[subset_index, slot], expected, **case.tolerance)
            np.testing.assert_allclose(np.take_along_axis(matrix, actual_indices, axis=1), expected, **case.tolerance)
            if case.dtype == "float64":
                np.testing.assert_array_equal(actual_indices, np.where(expected < np.inf, order, -1))


def check_tiles(case, to_device, object_count, subsets="one", widths="one", query_count=0):
    features, compute_distances = case.build(object_count + query_count, to_device)
    references, queries, rows = _split_off_queries(features, query_count, to_device)
    options = {"queries": queries, "reference_range": slice(object_count // 9, object_count - object_count // 7)}
    if queries is None:
        rows = np.random.default_rng(3).permutation(object_count)[: max(1, object_count - 2)]
        options["query_indices"] = to_device(rows)
    expected = [
        [
            naive.KERNELS[case.kernel](compute_distances(subset), width)[rows, options["reference_range"]]
            for width in WIDTHS[widths]
        ]
        for subset in SUBSETS[subsets][1]
    ]
    result = to_host(pairwise.compute_tiles(references, SUBSETS[subsets][0], case.kernel, WIDTHS[widths], **options))
    assert result.dtype == case.dtype
    np.testing.assert_allclose(result, expected, **case.tolerance)


def check_composition(tnorm, dtype, to_device, shape):
    rng, (height, depth, width) = np.random.default_rng(4), shape
    left, right = rng.random((height, depth)).astype(dtype), rng.random((depth, width)).astype(dtype)
    initial = (rng.random((height, width)) ** 4).astype(dtype)
    result = to_device(initial.copy())
    semiring.compose_into(result, to_device(left), to_device(right), tnorm)
    expected = np.maximum(initial, naive.compose(left.astype(float), right.astype(float), tnorm))
    np.testing.assert_allclose(to_host(result), expected, rtol=0, atol=1e-13 if dtype == "float64" else 1e-6)


def make_numeric_features(X, to_device, metric="euclidean"):
    """Wrap a (objects, columns) array without scaling it."""
    column_count = X.shape[1]
    return FeatureMatrix(
        to_device(np.ascontiguousarray(X.T)), np.zeros(column_count, int), np.arange(column_count + 1), metric
    )
