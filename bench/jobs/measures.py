"""Uncertainty measures, compared with common ways to sum a kernel. Also the inclusion of relations."""

import numpy as np

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job

_WIDTHS = 0.5 * np.sqrt(2) ** np.arange(-4, 5)
_CHUNK_ROWS = 256
_PRODUCT_CHUNK_ROWS = 1024
_TILE_SIZE = 192


def _compute_measures(sizes):
    """Compute granulation and entropy from the granule sizes along the last axis."""
    fractions = sizes / sizes.shape[-1]
    return np.squeeze([fractions.mean(axis=-1), -np.log2(fractions).mean(axis=-1)])


def _get_measures(result):
    return np.squeeze([result.granulation, result.entropy])


def _are_close(actual, expected):
    return np.allclose(actual, expected, rtol=1e-9, atol=0)


def _run_scikit_learn(X, widths):
    from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

    def sum_chunk(chunk):
        if len(widths) == 1:
            return [rbf_kernel(chunk, X, gamma=0.5 / widths[0] ** 2).sum(axis=1)]
        squared_distances = euclidean_distances(chunk, X, squared=True)  # once for all widths
        return [np.exp(squared_distances * (-0.5 / width**2)).sum(axis=1) for width in widths]

    return _compute_measures(
        np.hstack([sum_chunk(X[start : start + _CHUNK_ROWS]) for start in range(0, len(X), _CHUNK_ROWS)])
    )


def _run_keops(X, widths):
    from pykeops.numpy import LazyTensor

    squared_distances = LazyTensor(X[:, None, :]).sqdist(LazyTensor(X[None, :, :]))
    rates = LazyTensor(-0.5 / np.square(widths))
    return _compute_measures((squared_distances * rates).exp().sum(axis=1, backend="CPU").T)


def _run_tiled_numpy(distributions, widths):
    """Compute the chain of subsets under the Bhattacharyya distance, in cache-sized tiles, with each pair once."""
    roots, object_count = [np.sqrt(probabilities) for probabilities in distributions], len(distributions[0])
    sizes = np.zeros((len(roots), len(widths), object_count))
    for first_row in range(0, object_count, _TILE_SIZE):
        for first_column in range(first_row, object_count, _TILE_SIZE):
            rows, columns, squared_distances = (
                slice(first_row, first_row + _TILE_SIZE),
                slice(first_column, first_column + _TILE_SIZE),
                0,
            )
            for subset, root in enumerate(roots):
                squared_distances = squared_distances + np.log(root[rows] @ root[columns].T) ** 2
                for index, width in enumerate(widths):
                    tile = np.exp(squared_distances * (-0.5 / width**2))
                    sizes[subset, index, rows] += tile.sum(axis=1)
                    if first_column > first_row:
                        sizes[subset, index, columns] += tile.sum(axis=0)
    return _compute_measures(sizes)


def _multiply_chunks(X):
    """Compute only the products ``X @ X.T``, into one buffer."""
    buffer = np.empty((_PRODUCT_CHUNK_ROWS, len(X)))
    for start in range(0, len(X), _PRODUCT_CHUNK_ROWS):
        chunk = X[start : start + _PRODUCT_CHUNK_ROWS]
        np.matmul(chunk, X.T, out=buffer[: len(chunk)])


def _measure_table(X, **options):
    return _get_measures(gg.uncertainty(gg.kernel_relation(X, scale=None, **options)))


def _create_points(scale, column_count):
    return np.random.default_rng(0).random((int(16_000 * scale), column_count))


@register_job("uncertainty")
def benchmark_uncertainty(scale):
    for column_count, width, targets in ((10, 0.5, (12, 12)), (64, 1.5, (5, None))):
        X = _create_points(scale, column_count)
        yield Benchmark(
            f"uncertainty, Gaussian, {len(X):,}×{column_count}",
            lambda X=X, width=width: _measure_table(X, width=width),
            [
                Baseline(
                    "scikit-learn rbf_kernel", lambda X=X, w=width: _run_scikit_learn(X, [w]), targets[0], _are_close
                ),
                Baseline("KeOps", lambda X=X, w=width: _run_keops(X, [w]), targets[1], _are_close),
            ],
        )


@register_job("wide")
def benchmark_wide_table(scale):
    X = np.random.default_rng(0).random((int(9_000 * scale), 700))
    yield Benchmark(
        f"uncertainty, Gaussian, {len(X):,}×700",
        lambda: _measure_table(X, width=5.0),
        [Baseline("BLAS products alone", lambda: _multiply_chunks(X), 1.3)],
    )


@register_job("radius")
def benchmark_radius_growth(scale):
    """Ten times the rows may take 35 times as long."""
    X = np.random.default_rng(0).random((int(160_000 * scale), 4))
    yield Benchmark(
        f"uncertainty, radius 0.05, {len(X):,}×4",
        lambda: _measure_table(X, radius=0.05),
        [Baseline("a tenth of the rows", lambda: _measure_table(X[: len(X) // 10], radius=0.05), 1 / 35)],
    )


@register_job("inclusion")
def benchmark_inclusion(scale):
    """Each case may take three times as long as one pass over the pairs."""
    X = np.random.default_rng(0).random((int(20_000 * scale), 8))
    cases = {
        "nested kernels": ({"width": 0.5}, {"width": 0.5, "attributes": range(4)}),
        "disjoint attributes": ({"width": 0.5, "attributes": range(4)}, {"width": 0.5, "attributes": range(4, 8)}),
        "radii, some rows": ({"radius": 0.3, "attributes": range(7)}, {"radius": 0.5, "attributes": range(1, 8)}),
        "every row, no proof": ({"width": 0.5}, {"width": 0.5, "attribute_weights": np.linspace(0.5, 1, 8)}),
    }
    one_pass = Baseline("one pass over the pairs", gg.kernel_relation(X, width=0.5).cardinalities, 1 / 3)
    for name, options in cases.items():
        R, S = (gg.kernel_relation(X, **each) for each in options)
        yield Benchmark(
            f"inclusion_degree, {name}, {len(X):,}×8", lambda R=R, S=S: gg.inclusion_degree(R, S), [one_pass]
        )


@register_job("profile")
def benchmark_profile(scale):
    X = _create_points(scale, 10)
    yield Benchmark(
        f"profile, 9 widths, {len(X):,}×10",
        lambda: _get_measures(gg.uncertainty_profile(X, widths=_WIDTHS, subsets=[range(10)], scale=None)),
        [
            Baseline("scikit-learn", lambda: _run_scikit_learn(X, _WIDTHS), 30, _are_close),
            Baseline("KeOps", lambda: _run_keops(X, _WIDTHS), 30, _are_close),
        ],
    )
    rng, object_count = np.random.default_rng(0), int(8_000 * scale)
    probabilities = {
        f"a{index}": rng.dirichlet(np.full(outcomes, 2.0), object_count)
        for index, outcomes in enumerate((3, 2, 3, 5, 4))
    }
    yield Benchmark(
        f"profile, 9 widths, {object_count:,} objects × 5 distributions",
        lambda: _get_measures(gg.uncertainty_profile(gg.Table.from_distributions(probabilities), widths=_WIDTHS)),
        [Baseline("tiled NumPy", lambda: _run_tiled_numpy(list(probabilities.values()), _WIDTHS), 10, _are_close)],
    )
