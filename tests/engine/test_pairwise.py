"""The three reductions on every engine, against the naive reference."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

import gran_gpu as gg
from gran_gpu.engine import pairwise
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SubsetBatch
from gran_gpu.utils.arrays import to_host
from tests import naive
from tests.engine.cases import CASES, Case, check_neighbors, check_sums, check_tiles

MEMORY_FOR_SMALL_TILES = 64 * 27**2


# Each case compiles a kernel. The reductions share their distance code, so neighbors and tiles split the cases.
@pytest.mark.parametrize("case", CASES, ids=str)
def test_sums_of_every_column_type(backend, case):
    with gg.config(memory=MEMORY_FOR_SMALL_TILES):
        check_sums(case, backend.array, 61, "candidates", "geometric", "own")


@pytest.mark.parametrize(
    ("object_count", "subsets", "widths", "slots", "row_count"),
    [
        (1, "unrelated", "one", "all", 1),
        (2, "chain", "one", "own", 1),
        (33, "unrelated", "unrelated", "classes", 2),
        (150, "chain", "geometric", "all", 2),
        (700, "candidates", "one", "classes", 1),
    ],
)
def test_sums_of_every_layout(backend, object_count, subsets, widths, slots, row_count):
    check_sums(Case(), backend.array, object_count, subsets, widths, slots, row_count)


@pytest.mark.parametrize(("query_count", "reference_range"), [(70, None), (1, slice(37, 281)), (0, slice(37, 281))])
def test_sums_over_queries_and_a_range_of_references(backend, query_count, reference_range):
    check_sums(Case(), backend.array, 300, slots="classes", query_count=query_count, reference_range=reference_range)


@pytest.mark.parametrize("case", [*CASES[:3], CASES[4]], ids=str)
def test_neighbors_of_several_column_types(backend, case):
    with gg.config(memory=MEMORY_FOR_SMALL_TILES):
        check_neighbors(case, backend.array, 61, neighbor_count=2)


@pytest.mark.parametrize(
    ("object_count", "subsets", "neighbor_count", "mode"),
    [
        (1, "unrelated", 1, "labels"),
        (3, "one", 5, "self"),
        (40, "unrelated", 3, "labels"),
        (300, "chain", 1, "labels"),
        (300, "one", 7, "self"),
        (150, "one", 4, "queries"),
        (150, "one", 3, "classes"),
        (270, "one", 260, "self"),
    ],
)
def test_neighbors_of_every_layout(backend, object_count, subsets, neighbor_count, mode):
    check_neighbors(Case(), backend.array, object_count, subsets, neighbor_count, mode)


@pytest.mark.parametrize("case", [*CASES[:2], CASES[3], *CASES[5:]], ids=str)
def test_tiles_of_several_column_types(backend, case):
    with gg.config(memory=MEMORY_FOR_SMALL_TILES):
        check_tiles(case, backend.array, 150)


@pytest.mark.parametrize(
    ("object_count", "subsets", "query_count"), [(1, "one", 0), (70, "chain", 0), (70, "unrelated", 9)]
)
def test_tiles_of_every_layout(backend, object_count, subsets, query_count):
    check_tiles(Case(), backend.array, object_count, subsets, "unrelated", query_count)


@pytest.mark.parametrize("divergence", ["bhattacharyya", "hellinger", "inner_product"])
def test_sparse_distributions_equal_the_dense_definition(backend, divergence):
    rng = np.random.default_rng(0)
    probabilities = random_array((20, 30), density=0.1, rng=rng).toarray() + np.eye(20, 30)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    table = csr_array(probabilities if divergence == "inner_product" else np.sqrt(probabilities))
    values = np.stack([rng.random(50), rng.integers(20, size=50)])
    column_types = np.array([ColumnType.NUMERIC, ColumnType.SPARSE_ROW])
    features = FeatureMatrix(backend.array(values), column_types, np.arange(3), "euclidean", divergence, {1: table})
    divergences = naive.distribution_distances(probabilities[values[1].astype(int)], divergence)
    expected = naive.combined([naive.numeric_distances(values[0], None), divergences], 50)
    actual = pairwise.compute_tiles(features, SubsetBatch([0, 1]), "distance", [1])
    np.testing.assert_allclose(to_host(actual)[0, 0], expected, rtol=1e-9)


def test_no_queries_give_an_empty_result(backend):
    features, _ = Case().build(5, backend.array)
    assert pairwise.compute_tile(features, "gaussian", 1, backend.array(np.arange(0)), slice(0, 5)).shape == (0, 5)


@pytest.mark.parametrize("engine", ["portable", "fused"])
def test_thread_count_does_not_change_a_bit(engine):
    features, _ = Case().build(900, np.asarray)
    results = []
    for thread_count in (1, 3):
        with gg.config(engine=engine, threads=thread_count):
            results += pairwise.compute_kernel_sums(
                features, SubsetBatch(range(6)), "gaussian", [0.4], np.ones((1, 900))
            )
    np.testing.assert_array_equal(*results)


def test_out_of_memory_retries_smaller_batches_and_then_gives_the_size(monkeypatch):
    execute_job, max_subset_count = pairwise.execute_job, 1

    def execute_small_job(references, job):
        if job.plan.subset_count > max_subset_count:
            raise MemoryError
        return execute_job(references, job)

    monkeypatch.setattr(pairwise, "execute_job", execute_small_job)
    check_sums(Case(), np.asarray, 30)
    max_subset_count = 0
    with pytest.raises(gg.TooLargeError, match=r"needs about [\d.]+ MB"):
        check_sums(Case(), np.asarray, 30)
