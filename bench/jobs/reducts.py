"""Greedy reducts by the kernel criteria."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import gran_gpu as gg
from bench.external import run_external
from bench.harness import Baseline, Benchmark, register_job
from bench.selection_peers import impute_missing, make_forest, run_boruta
from bench.selection_tables import R_TABLES, load_dataset
from gran_gpu.settings import get_settings

# The radius at which exp(-d² / 0.8) falls to 0.8, squared.
_SQUARED_RADIUS = -0.8 * np.log(0.8)
_TILE_SIZE = 256


def subsample_rows(X, y, scale):
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[: int(len(y) * scale)])
    return X[rows], y[rows]


def build_default_benchmark(name, scale, baseline_name):
    dataset, thread_count = load_dataset(name), get_settings().thread_count
    X, y = subsample_rows(dataset.X, dataset.y, max(scale, min(1, 100 / len(dataset.y))))
    is_regression, nominal = dataset.task == "regression", np.flatnonzero(dataset.is_nominal)
    if baseline_name == "Boruta":
        baseline = Baseline("Boruta", lambda: run_boruta(X, y, is_regression, thread_count), 10)
    else:
        forest, imputed = make_forest(is_regression, n_jobs=thread_count), impute_missing(X)
        baseline = Baseline("random forest", lambda: forest.fit(imputed, y), 2)
    return Benchmark(
        f"Default reduct, {name}", lambda: gg.reduct(gg.Table(X, y, nominal=nominal), task=dataset.task), [baseline]
    )


def compute_combinations(X, indicators, selected, candidates):
    """Roughness × granulation with each candidate added. The distances over ``selected`` are shared."""
    row_count = len(X)
    counts = np.zeros((len(candidates), row_count, indicators.shape[1]), np.float32)
    for top in range(0, row_count, _TILE_SIZE):
        for left in range(top, row_count, _TILE_SIZE):
            rows, columns = slice(top, top + _TILE_SIZE), slice(left, left + _TILE_SIZE)
            shared = cdist(X[rows, selected], X[columns, selected], "sqeuclidean") if selected else 0
            for index, candidate in enumerate(candidates):
                squared_distances = cdist(X[rows, candidate, None], X[columns, candidate, None], "sqeuclidean") + shared
                is_related = (squared_distances <= _SQUARED_RADIUS).astype(np.float32)
                counts[index, rows] += is_related @ indicators[columns]
                if left > top:
                    counts[index, columns] += is_related.T @ indicators[rows]
    class_counts = (counts > 0).sum(axis=2)
    return (
        (1 - (class_counts == 1).sum(axis=1) / class_counts.sum(axis=1))
        * counts.sum(axis=(1, 2), dtype=float)
        / row_count**2
    )


def run_tiled_numpy_reduct(X, y):
    """The forward search, each pair once, and without the pruning that our side also does."""
    X, indicators = (X - X.min(axis=0)) / np.ptp(X, axis=0), np.eye(y.max() + 1, dtype=np.float32)[y]
    selected, candidates, score = [], list(range(X.shape[1])), 1
    (full_score,) = compute_combinations(X, indicators, candidates[1:], candidates[:1])
    while score > full_score * (1 + 1e-12):
        scores = compute_combinations(X, indicators, selected, candidates)
        score = scores.min()
        selected.append(candidates.pop(scores.argmin()))
    return selected, score


def build_combination_benchmark(X, y):
    def matches(ours, theirs):
        kept = [attribute for attribute in theirs[0] if attribute in ours.attributes]
        return kept == list(ours.attributes) and np.isclose(ours.scores[-1], theirs[1], rtol=1e-9, atol=0)

    return Benchmark(
        "KernelCombination reduct, magic",
        lambda: gg.reduct(X, y, criterion="kernel_combination"),
        [Baseline("tiled NumPy", lambda: run_tiled_numpy_reduct(X, y), 40, matches)],
    )


def build_dependency_benchmark(X, y):
    """FRFS's Łukasiewicz relation is the linear kernel of the Manhattan distance between standardized rows."""
    X = X[:, np.ptp(X, axis=0) > 0]  # FRFS would divide by a constant column's deviation
    criterion = gg.criteria.FuzzyDependency(kernel="linear", width=1, metric="manhattan", scale="standard")
    setup = "from frlearn.feature_preprocessors import FRFS\nhard = lambda k: np.eye(1, k)[0]"

    def make_peer_call(options):
        call = f"np.flatnonzero(FRFS(n_features=3{options})(X, y).selection)"
        return lambda: run_external(setup, call, X=X, y=y)

    def matches(ours, theirs):
        return sorted(ours.attributes) == theirs

    return Benchmark(
        "FuzzyDependency, 3 attributes, digits",
        lambda: gg.reduct(X, y, criterion=criterion, min_attributes=3, max_attributes=3),
        [
            # By default it softens the minimum, and so picks other attributes.
            Baseline("FRFS", make_peer_call(""), 100, reports_time=True),
            Baseline("FRFS, plain minimum", make_peer_call(", owa_weights=hard"), 100, matches, reports_time=True),
        ],
    )


@register_job("default-reduct")
def generate_forest_benchmarks(scale):
    for name in ("adult", "letter", "magic", "shuttle"):
        yield build_default_benchmark(name, scale, "random forest")


@register_job("default-reduct-boruta")
def generate_boruta_benchmarks(scale):
    for name in R_TABLES if scale == 1 else ["Hitters"]:
        yield build_default_benchmark(name, scale, "Boruta")


@register_job("kernel-reducts")
def generate_kernel_benchmarks(scale):
    magic = load_dataset("magic")
    yield build_combination_benchmark(*subsample_rows(magic.X, magic.y, scale))
    yield build_dependency_benchmark(*subsample_rows(*load_digits(return_X_y=True), max(scale, 0.1)))
