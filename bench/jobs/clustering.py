"""The default clustering beside HDBSCAN and Ward's method, and the hierarchy of a large sparse graph."""

import numpy as np
from scipy.cluster.hierarchy import fcluster
from scipy.sparse import random_array
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job

CLUSTER_COUNT = 8


def _run_ward(X):
    import fastcluster

    return fcluster(fastcluster.linkage_vector(X, "ward"), CLUSTER_COUNT, "maxclust")


@register_job("clustering")
def benchmark_clustering(scale):
    """The methods define clusters differently, so bench/cluster_accuracy.py compares their answers."""
    X, _ = make_blobs(int(50_000 * scale), 16, centers=CLUSTER_COUNT, cluster_std=3, random_state=0)
    yield Benchmark(
        f"default clustering, {len(X):,}×16",
        lambda: gg.QuotientClustering(CLUSTER_COUNT).fit_predict(X),
        [
            Baseline("scikit-learn HDBSCAN", lambda: HDBSCAN(copy=True, n_jobs=-1).fit_predict(X), 3),
            Baseline("fastcluster Ward", lambda: _run_ward(X), 3),
        ],
    )


@register_job("graph")
def benchmark_graph(scale):
    node_count = int(1_000_000 * scale)
    edges = random_array((node_count, node_count), density=3 / node_count, rng=np.random.default_rng(0)).tocsr()
    graph = edges.maximum(edges.T)
    yield Benchmark(f"hierarchy of a graph, {node_count:,} nodes", lambda: gg.hierarchy(graph), max_seconds=10)
