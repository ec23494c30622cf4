"""Input shapes that nothing was tuned to. Each factory takes a size and a generator, and returns ``(X, y)``."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

import gran_gpu as gg


def make_numeric_table(row_count, rng, column_count=13, class_count=3):
    X = rng.standard_normal((row_count, column_count))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(row_count)
    return X, np.argsort(np.argsort(signal)) * class_count // row_count


def transform_attributes(transform):
    """Return a factory of numeric tables whose attributes pass through ``transform(X, rng)``."""

    def make_table(row_count, rng):
        X, y = make_numeric_table(row_count, rng)
        return transform(X, rng), y

    return make_table


def convert_to_mixed_frame(X, rng):
    frame = pd.DataFrame(X).add_prefix("c")
    for name in frame.columns[1::3]:
        frame[name] = np.array(list("abcdefg"))[np.clip(frame[name] * 1.5 + 3.5, 0, 6).astype(int)]
    frame["c3"], frame["c5"] = frame["c3"] > 0, pd.to_datetime(frame["c5"] * 1e7, unit="s")
    return frame


def make_rare_class_table(row_count, rng):
    X, y = make_numeric_table(row_count, rng, class_count=100)
    return X, y == 99


def make_duplicated_table(row_count, rng):
    X, y = make_numeric_table(row_count // 50, rng)
    row_indices = rng.integers(0, len(X), row_count)
    return X[row_indices], y[row_indices]


def make_sparse_table(row_count, rng):
    X, y = make_numeric_table(row_count, rng, column_count=3)
    noise = scipy.sparse.random_array((row_count, 2000), density=0.005, rng=rng)
    return scipy.sparse.hstack([scipy.sparse.csr_array(np.maximum(X, 0)), noise], format="csr"), y


# Each shape has its usual size. The large size is ten times that.
TABLES = {
    "2,000×7": (200, lambda size, rng: make_numeric_table(size, rng, column_count=7)),
    "10⁶×5": (100_000, lambda size, rng: make_numeric_table(size, rng, column_count=5)),
    "500×100,000": (10_000, lambda size, rng: make_numeric_table(500, rng, column_count=size)),
    "1,000 classes": (2_300, lambda size, rng: make_numeric_table(size, rng, class_count=1000)),
    "1% class": (2_300, make_rare_class_table),
    "70% missing": (2_300, transform_attributes(lambda X, rng: np.where(rng.random(X.shape) < 0.7, np.nan, X))),
    "duplicate rows": (23_000, make_duplicated_table),
    "float32": (2_300, transform_attributes(lambda X, rng: X.astype(np.float32))),
    "Fortran order": (2_300, transform_attributes(lambda X, rng: np.asfortranarray(X))),
    "mixed pandas": (2_300, transform_attributes(convert_to_mixed_frame)),
    "mixed Polars": (2_300, transform_attributes(lambda X, rng: pl.from_pandas(convert_to_mixed_frame(X, rng)))),
    "sparse 2,000": (1_100, make_sparse_table),
}
MATRICES = {
    "directed": (300, lambda size, rng: (rng.random((size, size)), None)),
    "symmetric float32": (
        300,
        lambda size, rng: (gg.kernel_relation(rng.random((size, 4), np.float32)).to_dense(), None),
    ),
}
