import multiprocessing
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gran_gpu as gg
from gran_gpu.engine.threads import map_parallel, use_serial_blas
from gran_gpu.settings import get_settings


def compute_squares(count):
    with gg.config(threads=2):
        return list(map_parallel(lambda item: item * item, range(count)))


def test_work_items_may_be_nested():
    with gg.config(threads=2):
        assert list(map_parallel(compute_squares, [3, 4, 2, 3])) == [[0, 1, 4], [0, 1, 4, 9], [0, 1], [0, 1, 4]]


def test_pool_threads_see_the_settings():
    def describe_thread(_):
        return threading.current_thread() is threading.main_thread(), get_settings().memory

    with gg.config(threads=2, memory=1234):
        assert list(map_parallel(describe_thread, range(3))) == [(False, 1234)] * 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_its_own_threads():
    expected = compute_squares(20)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_squares, [20]).get(timeout=30) == expected


def test_a_failure_waits_for_running_items_and_cancels_the_rest():
    started, finished, has_started = [], [], threading.Event()

    def process(item):
        if item == 0:
            assert has_started.wait(30)
            raise ValueError("first item")
        started.append(item)
        has_started.set()
        threading.Event().wait(0.02)
        finished.append(item)

    with gg.config(threads=2), pytest.raises(ValueError, match="first item"):
        list(map_parallel(process, range(100)))
    assert sorted(started) == sorted(finished)
    assert 1 <= len(started) < 10


def test_the_last_of_overlapping_users_lifts_the_blas_limit():
    def get_thread_counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        with use_serial_blas:
            with use_serial_blas:
                assert get_thread_counts() == {1}
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {2}
