"""The emulator runs correct kernels, and names what is wrong with broken ones."""

import numpy as np
import pytest

from gran_gpu.engine.cuda.runtime import get_runtime

pytestmark = [pytest.mark.cuda_offline, pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental")]

THREAD_COUNT = 64
WHOLE_WARP = 0xFFFFFFFF


@pytest.fixture
def jit(cupy_double):
    return pytest.importorskip("cupyx.jit")


@pytest.fixture
def local_array(cupy_double):
    return get_runtime().local_array


@pytest.fixture
def run_kernel(cupy_double, jit):
    """Return a function that launches ``kernel(source, target)``, and returns ``target``, which starts as zeros."""

    def run(kernel, source, grid=(1,), block=(THREAD_COUNT,)):
        source = cupy_double.cupy.asarray(source)
        target = cupy_double.cupy.zeros_like(source)
        jit.rawkernel()(kernel)(grid, block, (source, target))
        return target.get()

    return run


@pytest.fixture
def reverse_rows(jit):
    def reverse_rows(source, target):
        staged = jit.shared_memory(np.float64, THREAD_COUNT)
        thread = np.int32(jit.threadIdx.x)
        for row in range(source.shape[0]):
            staged[thread] = source[row, thread]
            jit.syncthreads()
            target[row, thread] = staged[THREAD_COUNT - 1 - thread]
            jit.syncthreads()

    return reverse_rows


def test_threads_exchange_values_through_shared_memory(cupy_double, run_kernel, reverse_rows):
    source = np.random.default_rng(0).random((3, THREAD_COUNT))
    np.testing.assert_array_equal(run_kernel(reverse_rows, source), source[:, ::-1])
    assert cupy_double.emulator.barrier_counts == {"reverse_rows": 2}
    assert cupy_double.counters.kernel_launch_count == 1


@pytest.mark.parametrize(
    ("barrier_index", "expected"),
    [
        (0, "byte 256 is written with no barrier after thread 31 read it .*thread 32"),
        (1, "byte 248 is read with no barrier after thread 31 wrote it .*thread 32"),
    ],
)
def test_each_missing_barrier_is_a_data_race(cupy_double, run_kernel, reverse_rows, barrier_index, expected):
    cupy_double.emulator.dropped_barrier = barrier_index
    with pytest.raises(AssertionError, match=f"data race: shared memory at {expected}"):
        run_kernel(reverse_rows, np.random.default_rng(0).random((3, THREAD_COUNT)))


def test_barrier_that_some_threads_skip_is_a_deadlock(jit, run_kernel):
    def wait_in_branch(source, target):
        if jit.threadIdx.x < 40:
            jit.syncthreads()

    def wait_in_both_branches(source, target):
        if jit.threadIdx.x < 40:
            jit.syncthreads()
        else:
            jit.syncthreads()

    with pytest.raises(AssertionError, match="deadlock: 40 of 64 threads wait"):
        run_kernel(wait_in_branch, np.zeros(1))
    with pytest.raises(AssertionError, match="deadlock: threads wait at different barriers"):
        run_kernel(wait_in_both_branches, np.zeros(1))


@pytest.mark.parametrize("index", [-1, 4])
@pytest.mark.parametrize(
    ("position", "memory_kind"), list(enumerate(["a global array", "shared memory", "a local array"]))
)
def test_index_out_of_bounds_raises(jit, run_kernel, local_array, position, memory_kind, index):
    def write_each_memory(indices, target):
        shared = jit.shared_memory(np.int32, 4)
        local = local_array(np.int32, 4)
        target[indices[0]] = 1
        shared[indices[1]] = 1
        local[indices[2]] = 1

    indices = np.zeros(4, np.int32)
    indices[position] = index
    with pytest.raises(AssertionError, match=f"index {index} is out of bounds for {memory_kind} with extent 4"):
        run_kernel(write_each_memory, indices, block=(1,))


def test_shared_memory_and_local_arrays_start_as_nan_in_every_block(jit, run_kernel, local_array):
    def read_uninitialized(source, target):
        shared = jit.shared_memory(np.float32, 1)
        local = local_array(np.float32, 1)
        target[jit.blockIdx.x, 0] = shared[0]
        target[jit.blockIdx.x, 1] = local[0]
        shared[0] = 1
        local[0] = 1

    assert np.isnan(run_kernel(read_uninitialized, np.zeros((3, 2), np.float32), grid=(3,), block=(1,))).all()


def test_shuffles_stay_within_their_width(jit, run_kernel):
    def shuffle(source, target):
        thread = jit.threadIdx.x
        value = source[0, thread]
        target[0, thread] = jit.shfl_xor_sync(WHOLE_WARP, value, 5, width=8)
        target[1, thread] = jit.shfl_sync(WHOLE_WARP, value, 3, width=8)
        target[2, thread] = jit.shfl_up_sync(WHOLE_WARP, value, 2, width=8)
        target[3, thread] = jit.shfl_down_sync(WHOLE_WARP, value, 2)

    threads = np.arange(THREAD_COUNT)
    expected = [
        threads ^ 5,
        threads // 8 * 8 + 3,
        np.where(threads % 8 >= 2, threads - 2, threads),
        np.where(threads % 32 < 30, threads + 2, threads),
    ]
    np.testing.assert_array_equal(run_kernel(shuffle, np.tile(threads, (4, 1))), expected)


def test_atomics_are_not_data_races(jit, run_kernel):
    def add_all(source, target):
        total = jit.shared_memory(np.float64, 1)
        if jit.threadIdx.x == 0:
            total[0] = 0
        jit.syncthreads()
        jit.atomic_add(total, 0, source[jit.grid(1)])
        jit.syncthreads()
        if jit.threadIdx.x == 0:
            jit.atomic_add(target, 0, total[0])

    source = np.arange(3.0 * THREAD_COUNT)
    assert run_kernel(add_all, source, grid=(3,))[0] == source.sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_matches_numpy(cupy_double, jit, run_kernel, dtype):
    cupy = cupy_double.cupy

    def compute(source, target):
        thread = np.int32(jit.threadIdx.x)
        x, y = source[0][thread], source[1][thread]
        target[0, thread] = cupy.sqrt(cupy.abs(x)) + cupy.exp(y) * cupy.log1p(x * x) - cupy.exp2(x)
        target[1, thread] = min(x, y) / cupy.fmax(cupy.floor(x), 1) + y**2 + (thread - 9) // 4 + (thread - 9) % 4

    x, y = source = np.random.default_rng(0).normal(size=(2, THREAD_COUNT)).astype(dtype)
    expected = [
        np.sqrt(np.abs(x)) + np.exp(y) * np.log1p(x * x) - np.exp2(x),
        np.minimum(x, y) / np.fmax(np.floor(x), 1) + y**2 + sum(divmod(np.arange(THREAD_COUNT) - 9, 4)),
    ]
    np.testing.assert_allclose(run_kernel(compute, source), expected, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("grid", "block"), [((0,), (1,)), ((1, 65536), (1,)), ((1,), (32, 33))])
def test_invalid_launch_configuration_raises(run_kernel, reverse_rows, grid, block):
    with pytest.raises(AssertionError, match="invalid launch configuration"):
        run_kernel(reverse_rows, np.zeros((1, THREAD_COUNT)), grid, block)
