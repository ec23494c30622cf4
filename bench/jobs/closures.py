"""Closures and hierarchies, compared with SciPy and the fastest single-linkage libraries."""

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist, squareform

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job


def _are_close(actual, expected):
    return actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-9, atol=1e-12)


def _close_with_scipy(R):
    closed = squareform(1 - cophenet(linkage(1 - squareform(R, checks=False), "single")))
    np.fill_diagonal(closed, 1)
    return closed


def _close_with_numpy(stack):
    """Run Floyd–Warshall on all matrices at once, in place."""
    closures, buffer = stack.copy(), np.empty_like(stack)
    for pivot in range(stack.shape[-1]):
        np.minimum(closures[:, :, pivot, None], closures[:, None, pivot, :], out=buffer)
        np.maximum(closures, buffer, out=closures)
    return closures


def _run_fastcluster(X):
    import fastcluster

    return fastcluster.linkage_vector(X, "single")[:, 2]


def _run_quitefastmst(X):
    import quitefastmst

    return np.sort(quitefastmst.mst_euclid(X)[0])


def _compute_merge_heights(X):
    return gg.hierarchy(gg.kernel_relation(X, scale=None)).to_linkage()[:, 2]


@register_job("closure")
def benchmark_closure(scale):
    rng = np.random.default_rng(0)
    points = rng.random((int(6_000 * scale), 8))
    R = np.exp(-cdist(points, points))
    yield Benchmark(
        f"max-min closure, dense, n = {len(R):,}",
        lambda: gg.transitive_closure(R),
        [Baseline("SciPy linkage + cophenet", lambda: _close_with_scipy(R), 10, _are_close)],
    )
    # Below 1, since SciPy reads a length of 0 as no edge.
    directed = rng.uniform(0.01, 0.99, (int(1_536 * scale),) * 2)
    np.fill_diagonal(directed, 1)
    yield Benchmark(
        f"max-product closure, directed, n = {len(directed):,}",
        lambda: gg.transitive_closure(directed, tnorm="product"),
        [Baseline("SciPy floyd_warshall", lambda: np.exp(-floyd_warshall(-np.log(directed))), 15, _are_close)],
    )


@register_job("stack")
def benchmark_stack(scale):
    stack = np.random.default_rng(0).random((int(3_000 * scale), 12, 12))
    yield Benchmark(
        f"max-min closures, {len(stack):,} of 12×12",
        lambda: gg.transitive_closure(stack),
        [Baseline("batched NumPy", lambda: _close_with_numpy(stack), 2, _are_close)],
    )


@register_job("hierarchy")
def benchmark_hierarchy(scale):
    """The target applies to the faster baseline, so it must be met against each."""
    for row_count, column_count, target in ((20_000, 16, 8), (20_000, 64, 8), (300_000, 2, 1.2), (200_000, 3, 1.2)):
        X = np.random.default_rng(0).random((int(row_count * scale), column_count))
        baselines = [Baseline("quitefastmst", lambda X=X: _run_quitefastmst(X), target, _are_close)]
        if column_count > 3:
            baselines.append(Baseline("fastcluster", lambda X=X: _run_fastcluster(X), target, _are_close))
        yield Benchmark(
            f"hierarchy from a table, {len(X):,}×{column_count}", lambda X=X: _compute_merge_heights(X), baselines
        )
