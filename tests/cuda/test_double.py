"""The double refuses what CuPy refuses, has CuPy's faults, and counts what it does."""

import numpy as np
import pytest
from array_api_compat import array_namespace, is_cupy_array

from gran_gpu.engine import devices

pytestmark = pytest.mark.cuda_offline


@pytest.fixture
def cupy(cupy_double):
    return cupy_double.cupy


def test_package_finds_an_h100(cupy_double):
    assert is_cupy_array(cupy_double.cupy.ones(1))
    assert devices.get_gpu_error() is None
    assert devices.get_device_properties().compute_capability == (9, 0)
    cupy_double.set_properties(name="Tesla P100", compute_capability=(6, 0), total_bytes=1 << 20)
    assert devices.get_device_properties().name == "Tesla P100"
    assert devices.get_free_device_memory() == 1 << 20


def test_uninstalling_restores_cupy(tmp_path):
    cupy = pytest.importorskip("cupy")
    from tests.cuda.double import install_double

    real_members, real_error = dict(vars(cupy)), devices.get_gpu_error()
    with install_double(lambda: tmp_path):
        assert devices.get_gpu_error() is None
        assert array_namespace(cupy.ones(1)).ndarray is not real_members["ndarray"]
    assert all(getattr(cupy, name) is member for name, member in real_members.items())
    assert devices.get_gpu_error() == real_error


REFUSED_OPERATIONS = {
    "implicit conversion": (TypeError, lambda cupy, array: np.asarray(array)),
    "assignment to NumPy": (TypeError, lambda cupy, array: np.zeros(3).__setitem__(..., array)),
    "assignment from NumPy": (TypeError, lambda cupy, array: array.__setitem__(..., np.zeros(3))),
    "NumPy right operand": (TypeError, lambda cupy, array: array + np.ones(3)),
    "NumPy left operand": (TypeError, lambda cupy, array: np.ones(3) * array),
    "NumPy argument": (TypeError, lambda cupy, array: cupy.concatenate([array, np.ones(3)])),
    "list argument": (TypeError, lambda cupy, array: cupy.sum([1, 2])),
    "index from 0-d array": (TypeError, lambda cupy, array: range(cupy.argmax(array))),
    "function keyword": (TypeError, lambda cupy, array: cupy.max(array, initial=0)),
    "method keyword": (TypeError, lambda cupy, array: array.max(initial=0)),
    "ufunc keyword": (TypeError, lambda cupy, array: cupy.exp(array, where=array > 0)),
    "device keyword": (TypeError, lambda cupy, array: cupy.zeros(3, device=array.device)),
    "missing function": (AttributeError, lambda cupy, array: cupy.vecdot(array, array)),
    "text dtype": (ValueError, lambda cupy, array: cupy.asarray(["a"])),
    "lexsort of a tuple": (AttributeError, lambda cupy, array: cupy.lexsort((array, array))),
    "accumulate": (NotImplementedError, lambda cupy, array: cupy.minimum.accumulate(array)),
    "reduceat": (NotImplementedError, lambda cupy, array: cupy.minimum.reduceat(array, cupy.arange(2))),
    "atomics on int16": (TypeError, lambda cupy, array: cupy.add.at(array.astype("int16"), cupy.arange(2), 1)),
}


@pytest.mark.parametrize("name", REFUSED_OPERATIONS)
def test_operation_that_cupy_lacks_raises(cupy, name):
    error_class, operation = REFUSED_OPERATIONS[name]
    with pytest.raises(error_class):
        operation(cupy, cupy.arange(3.0))


@pytest.mark.parametrize(("name", "initial"), [("minimum", 1.0), ("maximum", 0.0)])
def test_atomic_extrema_round_float64_to_float32(cupy, name, initial):
    extrema = cupy.full(1, initial)
    getattr(cupy, name).at(extrema, cupy.zeros(1, int), cupy.full(1, 0.1))
    assert extrema.item() == float(np.float32(0.1))


def test_weighted_bincount_varies_between_calls(cupy):
    weights = cupy.asarray(np.random.default_rng(0).random(1000))
    assert len({cupy.bincount(cupy.zeros(1000, int), weights).item() for _ in range(10)}) > 1


def test_index_arrays_wrap_around(cupy):
    matrix, indices = cupy.arange(6).reshape(2, 3), cupy.asarray([4, -5])
    assert matrix[..., indices].tolist() == cupy.take(matrix, indices, axis=1).tolist() == [[1, 1], [4, 4]]


def test_last_duplicate_write_does_not_win(cupy):
    array = cupy.zeros(1)
    array[cupy.zeros(2, int)] = cupy.asarray([1.0, 2.0])
    assert array.item() == 1


def test_float32_subnormals_are_flushed_to_zero(cupy):
    assert cupy.exp(cupy.full(1, -100, "float32")).item() == 0 < np.exp(np.float32(-100))


def test_failed_factorization_returns_nan(cupy):
    assert cupy.isnan(cupy.linalg.cholesky(-cupy.eye(2))).all()
    assert cupy.isnan(cupy.linalg.solve(cupy.ones((2, 2)), cupy.ones(2))).all()
    assert cupy.linalg.solve(cupy.linalg.cholesky(4 * cupy.eye(2)), cupy.ones(2)).tolist() == [0.5, 0.5]
    assert cupy.linalg.eigh(3 * cupy.eye(2))[0].tolist() == [3, 3]


def test_operations_need_their_operands_on_the_current_device(cupy):
    with cupy.cuda.Device(1):
        array = cupy.ones(3)
    assert array[1:].device.id == 1
    assert array_namespace(array).zeros(3, device=array.device).device.id == 0
    assert cupy.asarray(array).device.id == 0
    with pytest.raises(ValueError, match="different from the current device"):
        array + 1
    with array.device:
        assert (array + 1).device.id == 1


def test_memory_is_released_with_the_last_view(cupy):
    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=10_000)
    view = cupy.empty(1024).reshape(2, -1)[0]
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        view + 1
    del view
    assert cupy.zeros(1024).nbytes == 8192
    assert pool.used_bytes() == 0


def test_counters_record_launches_synchronizations_and_bytes(cupy_double, cupy):
    array = cupy.asarray(np.arange(10.0))
    float(array[array > 2].reshape(1, -1).T.sum())
    counters = cupy_double.counters
    assert counters.launches == {"greater": 1, "getitem": 1, "sum": 1}
    assert counters.synchronizations == {"boolean mask": 1, "get": 1}
    assert (counters.host_to_device_bytes, counters.device_to_host_bytes) == (80, 8)


def test_injected_fault_changes_one_operation(cupy_double, cupy):
    cupy_double.inject_fault("exp", lambda result: result + 1)
    assert (cupy.exp(cupy.zeros(1)).item(), cupy.cos(cupy.zeros(1)).item()) == (2, 1)
