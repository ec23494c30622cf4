"""Pruned rules, compared with RIPPER (wittgenstein) on small tables, and their growth in time on large ones."""

import warnings
from functools import partial

import numpy as np

from bench.harness import Baseline, Benchmark, register_job
from bench.rule_accuracy import MAX_ROWS, iterate_folds, run_ripper, run_rules
from bench.selection_tables import UCI_TABLES
from gran_gpu import induce_rules

_LARGE_ROW_COUNT, _LARGE_COLUMN_COUNT = 1_000_000, 20


def _run_learner(learner, folds):
    return [learner(X, y, queries, is_nominal) for X, y, queries, _, is_nominal in folds]


def _create_large_table(row_count):
    """Return a class that follows a box and a diagonal in four attributes, with a tenth of the labels flipped."""
    rng = np.random.default_rng(0)
    X = rng.random((row_count, _LARGE_COLUMN_COUNT))
    is_positive = ((X[:, 0] > 0.3) & (X[:, 1] < 0.6)) | (X[:, 2] + X[:, 3] > 1.5)
    return X, is_positive ^ (rng.random(row_count) < 0.1)


@register_job("rules")
def build_rule_benchmarks(scale):
    """The learners differ, so `bench.rule_accuracy` compares their results."""
    names = UCI_TABLES if scale == 1 else ["wine"]
    with warnings.catch_warnings(action="ignore"):  # about rare classes
        folds = [next(iterate_folds(name, 1, max(100, int(MAX_ROWS * scale)))) for name in names]
    yield Benchmark(
        f"Pruned rules, fit and predict, {len(names)} tables",
        partial(_run_learner, run_rules, folds),
        [Baseline("RIPPER", partial(_run_learner, run_ripper, folds), 10)],
    )

    X, y = _create_large_table(int(_LARGE_ROW_COUNT * scale))
    quarter = slice(len(X) // 4)
    yield Benchmark(
        f"Pruned rules, {len(X):,}×{X.shape[1]}",
        partial(induce_rules, X, y),
        # Four times the rows may take five times as long.
        [Baseline("a quarter of the rows", partial(induce_rules, X[quarter], y[quarter]), 1 / 5)],
        10,
    )
