"""Exact nearest neighbors, compared with FAISS, SciPy and scikit-learn. The times include building the index."""

from functools import partial

import numpy as np
from scipy.sparse import random_array
from scipy.spatial import KDTree

from bench.harness import Baseline, Benchmark, register_job
from gran_gpu import find_neighbors

_NEIGHBOR_COUNT = 20


def _are_close(actual, expected):
    """Compare distances, because the peers' rounding may swap two neighbors."""
    return actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-4, atol=0)


def _run_faiss(X, queries):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return np.sqrt(index.search(queries, _NEIGHBOR_COUNT)[0])


def _run_scikit_learn(X, queries, **options):
    from sklearn.neighbors import NearestNeighbors

    return (
        NearestNeighbors(n_neighbors=_NEIGHBOR_COUNT, n_jobs=-1, **{"algorithm": "brute"} | options)
        .fit(X)
        .kneighbors(queries)[0]
    )


def _run_scipy(X):
    return KDTree(X).query(X, _NEIGHBOR_COUNT + 1, workers=-1)[0][:, 1:]


@register_job("neighbors-special")
def benchmark_special_tables(scale):
    """Few columns, where the peers use k-d trees, and a sparse table."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((int(500_000 * scale), 4))
    yield Benchmark(
        f"{_NEIGHBOR_COUNT} neighbors of each row, {len(X):,}×4",
        lambda: find_neighbors(X, _NEIGHBOR_COUNT, scale=None)[0],
        [
            Baseline("SciPy KDTree", partial(_run_scipy, X), None, _are_close),
            Baseline("scikit-learn", partial(_run_scikit_learn, X, None, algorithm="kd_tree"), None, _are_close),
        ],
    )
    rows = random_array((int(12_000 * scale), 5000), density=0.006, format="csr", rng=rng)
    yield Benchmark(
        f"{_NEIGHBOR_COUNT} cosine neighbors of each row, sparse {rows.shape[0]:,}×5,000",
        lambda: find_neighbors(rows, _NEIGHBOR_COUNT, metric="cosine")[0],
        [Baseline("scikit-learn", partial(_run_scikit_learn, rows, None, metric="cosine"), None, _are_close)],
    )


@register_job("neighbors")
def benchmark_neighbors(scale):
    """The target applies to the faster peer, so it must be met against each. FAISS computes only in float32."""
    rng = np.random.default_rng(0)
    for row_count, column_count, target in ((100_000, 20, 2), (20_000, 200, 1)):
        X, queries = (rng.random((int(count * scale), column_count), np.float32) for count in (row_count, 10_000))
        yield Benchmark(
            f"{_NEIGHBOR_COUNT} neighbors, {len(queries):,} queries in {len(X):,}×{column_count}",
            lambda X=X, queries=queries: find_neighbors(X, _NEIGHBOR_COUNT, queries=queries, scale=None)[0],
            [
                Baseline("FAISS IndexFlatL2", partial(_run_faiss, X, queries), target, _are_close),
                Baseline("scikit-learn", partial(_run_scikit_learn, X, queries), target, _are_close),
            ],
        )
