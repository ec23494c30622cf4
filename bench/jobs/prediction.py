"""The fuzzy-rough classifier, and the cost of many classes."""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job
from bench.selection_tables import load_dataset
from gran_gpu.settings import get_settings

_TRAINING_FRACTION = 0.8
_MAX_SLOWDOWN = 3


def _run_frnn(X, y, queries):
    from frlearn.classifiers import FRNN
    from frlearn.neighbour_search_methods import KDTree

    return FRNN(nn_search=KDTree(n_jobs=get_settings().thread_count))(X, y)(queries)


def _build_classifier_benchmarks(name, X, y, scale):
    row_count = int(len(y) * scale)
    split = int(_TRAINING_FRACTION * row_count)
    X, y, queries = X[:split], y[:split], X[split:row_count]
    run_peer, size = partial(_run_frnn, X, y, queries), f"{name}, {row_count:,}×{X.shape[1]}"
    yield Benchmark(
        f"Self-tuning classifier, {size}",
        lambda: gg.FuzzyRoughClassifier().fit(X, y).predict(queries),
        [Baseline("FRNN", run_peer, 10)],
    )
    classifier = gg.FuzzyRoughClassifier(20, attribute_weights=None, scale="minmax")
    yield Benchmark(
        f"Classifier as FRNN, {size}",
        lambda: classifier.fit(X, y).predict_memberships(queries),
        [Baseline("FRNN", run_peer, 10, partial(np.allclose, rtol=0, atol=1e-12))],
    )


@register_job("classifier")
def benchmark_classifier(scale):
    letter = load_dataset("letter")
    yield from _build_classifier_benchmarks("letter", letter.X, letter.y, scale)
    X, y = make_classification(20_000, 16, n_informative=10, random_state=0)
    yield from _build_classifier_benchmarks("two classes", X, y, scale)


@register_job("many-classes")
def benchmark_many_classes(scale):
    rng, class_count = np.random.default_rng(0), int(1000 * scale)
    X = rng.random((int(23_000 * scale), 13))
    many_classes, two_classes = (rng.integers(count, size=len(X)) for count in (class_count, 2))
    calls = {
        "approximations": lambda y: gg.approximations(gg.kernel_relation(X), y),
        # A fixed size gives both searches the same number of steps.
        "KernelCombination": partial(gg.reduct, X, criterion="kernel_combination", min_attributes=3, max_attributes=3),
    }
    for name, call in calls.items():
        yield Benchmark(
            f"{name}, {class_count:,} classes, {len(X):,}×13",
            partial(call, many_classes),
            [Baseline("two classes", partial(call, two_classes), 1 / _MAX_SLOWDOWN)],
        )
