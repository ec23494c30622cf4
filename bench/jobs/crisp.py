"""Crisp reducts and entropies on large tables of small integers."""

import numpy as np
import pandas as pd

import gran_gpu as gg
from bench.external import run_external
from bench.harness import Baseline, Benchmark, register_job
from gran_gpu.settings import get_settings

_SETUP = """
from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic
from skrough.disorder_measures import entropy

def select_attributes(X, y):
    return get_approx_reduct_greedy_heuristic(X, y, entropy, epsilon=0.0, seed=0, n_jobs={threads})[0].attrs
"""


def make_decision_table(row_count, column_count):
    """Return four values per attribute. The class follows five of them, and is random for a tenth of the objects."""
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(row_count, column_count))
    return X, np.where(rng.random(row_count) < 0.1, rng.integers(3, size=row_count), X[:, :5].sum(axis=1) // 3 % 3)


def build_greedy_benchmark(X, y):
    setup = _SETUP.format(threads=get_settings().thread_count)

    def is_equally_good(result, baseline_result):
        # The last steps have ties, so the two need not select the same attributes.
        entropies = [gg.conditional_entropy(X, y, attributes=subset) for subset in (result, baseline_result)]
        return np.isclose(*entropies, rtol=0, atol=1e-9) and len(result) <= len(baseline_result) + 1

    def run_baseline():
        return run_external(setup, "select_attributes(X, y)", "select_attributes(X[:5000], y[:5000])", X=X, y=y)

    return Benchmark(
        f"Crisp greedy reduct, {len(X):,}×{X.shape[1]}",
        lambda: gg.reduct(X, y, criterion="conditional_entropy").attributes,
        [Baseline("scikit-rough", run_baseline, 10, is_equally_good, reports_time=True)],
    )


def compute_macro_entropy(sizes):
    """Compute the macro double-granule entropy, from pandas' counts per granule and class."""
    counts = sizes.unstack(fill_value=0).to_numpy()
    totals = counts.sum(axis=1)
    weighted_entropies = (counts * np.log2(totals[:, None] / np.maximum(counts, 1))).sum(axis=1)
    unique_totals, granule_counts = np.unique(totals, return_counts=True)
    return 2 * sum(
        count * (weighted_entropies / (totals + size)).sum()
        for size, count in zip(unique_totals, granule_counts, strict=True)
    )


@register_job("crisp")
def build_crisp_benchmarks(scale):
    for row_count, column_count in [(200_000, 40), (1_000_000, 20)]:
        yield build_greedy_benchmark(*make_decision_table(int(row_count * scale), column_count))

    X, y = make_decision_table(int(1_000_000 * scale), 10)
    frame = pd.DataFrame(np.c_[X, y])
    yield Benchmark(
        f"Macro double-granule entropy, {len(X):,}×10",
        lambda: gg.double_granule_entropy(X, y),
        [
            Baseline(
                "pandas groupby size",
                lambda: frame.groupby(list(frame.columns), sort=False).size(),
                2,
                lambda result, sizes: np.isclose(result, compute_macro_entropy(sizes), rtol=1e-9),
            )
        ],
    )
