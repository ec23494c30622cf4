"""How much a second Dask worker gains."""

import numpy as np

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job


@register_job("dask")
def benchmark_two_workers(scale):
    from distributed import Client

    X = np.random.default_rng(0).random((int(190_000 * scale), 10))

    def compute_entropy(client):
        with gg.config(executor=client, engine="fused"):
            return gg.uncertainty(gg.kernel_relation(X, width=0.3)).entropy

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, **options) as two_workers, Client(n_workers=1, **options) as one_worker:
        baseline = Baseline("one worker", lambda: compute_entropy(one_worker), 1.7, lambda ours, theirs: ours == theirs)
        yield Benchmark(
            f"uncertainty on two one-thread workers, {len(X):,}×10", lambda: compute_entropy(two_workers), [baseline]
        )
