"""Each decision of ``backend="auto"``, at the real job sizes. The jobs stop as soon as they are placed."""

import numpy as np
import pytest
from array_api_compat import is_cupy_array

import gran_gpu as gg
from gran_gpu.engine import execution, placement, spanning_tree
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.placement import WorkEstimate, should_use_gpu


class PlacedError(Exception):
    pass


@pytest.fixture
def get_device(unverified_double, monkeypatch):
    """Return a function that starts a job, and gives the device of its first large pairwise computation."""
    run_job = execution.run_job

    def stop_large_job(engine, references, job, query_range):
        if references.object_count < 1000:  # the sample for the kernel width
            return run_job(engine, references, job, query_range)
        raise PlacedError("gpu" if is_cupy_array(references.values) else "cpu")

    def stop_kd_tree(*arguments):
        raise PlacedError("k-d tree")

    monkeypatch.setattr(execution, "run_job", stop_large_job)
    monkeypatch.setattr(spanning_tree, "KDTree", stop_kd_tree)

    def get(job, shape, dtype="float64", threads=2):
        X = np.random.default_rng(0).random(shape, dtype)
        with gg.config(threads=threads), pytest.raises(PlacedError) as placed:
            job(X)
        return str(placed.value)

    return get


def measure(X):
    return gg.uncertainty(gg.kernel_relation(X, width=1))


def cluster(X):
    return gg.hierarchy(gg.kernel_relation(X, width=1))


def test_only_a_job_that_outlasts_a_cold_start_moves(get_device):
    assert get_device(measure, (50_000, 8)) == "cpu"
    assert get_device(measure, (200_000, 8)) == "gpu"


def test_many_threads_keep_a_job_on_the_cpu(get_device):
    assert get_device(measure, (200_000, 8), threads=32) == "cpu"


def test_slow_float64_hardware_gets_only_float32_jobs(get_device, unverified_double):
    unverified_double.set_properties(multiprocessor_count=28, float64_slowdown=64)
    assert get_device(measure, (300_000, 8)) == "cpu"
    assert get_device(measure, (300_000, 8), "float32") == "gpu"


def test_a_job_that_does_not_fit_stays_on_the_cpu(get_device, unverified_double):
    unverified_double.set_properties(total_bytes=16 << 20)
    assert get_device(measure, (200_000, 8)) == "cpu"


def test_few_columns_keep_the_kd_tree(get_device):
    assert get_device(cluster, (200_000, 2)) == "k-d tree"
    assert get_device(cluster, (200_000, 16)) == "gpu"


@pytest.mark.parametrize("criterion", ["auto", "kernel_loss"])
def test_a_reduct_of_many_small_calls_never_starts_cuda(monkeypatch, criterion):
    monkeypatch.setattr(placement, "get_gpu_error", lambda: pytest.fail("CUDA was started"))
    X = np.random.default_rng(0).normal(size=(20_000, 60))
    with gg.config(threads=1):
        assert gg.reduct(X, X[:, 7] > 0, criterion=criterion).attributes == (7,)


def test_the_whole_job_decides_for_its_small_calls(unverified_double):
    array, call = np.zeros(1), WorkEstimate(1e8, 10)
    with gg.config(threads=2):
        assert not should_use_gpu(array, call)
        with plan_job(WorkEstimate(1e11, 10, call_count=1000)):
            assert should_use_gpu(array, call)
        with plan_job(WorkEstimate(1e11, 10, call_count=100_000)):
            assert not should_use_gpu(array, call)
        assert not should_use_gpu(array, WorkEstimate(1e11, 10, transfer_bytes=1e12))


def test_auto_returns_to_the_cpu_when_the_gpu_runs_out_of_memory(unverified_double, monkeypatch):
    X = np.random.default_rng(0).random((500, 3))
    expected = measure(X).entropy
    monkeypatch.setattr(placement, "is_gpu_faster", lambda *_: True)
    unverified_double.set_properties(total_bytes=20_000)
    assert measure(X).entropy == expected
    assert unverified_double.counters.host_to_device_bytes >= X.nbytes


def test_host_features_are_transferred_once(unverified_double, monkeypatch):
    monkeypatch.setattr(placement, "is_gpu_faster", lambda *_: True)
    X = np.random.default_rng(0).random((200, 30))
    relation = gg.kernel_relation(X, width=1)
    assert isinstance(relation.cardinalities(), np.ndarray)
    counters = unverified_double.reset_counters()
    relation.cardinalities()
    assert 0 < counters.host_to_device_bytes < X.nbytes / 4
