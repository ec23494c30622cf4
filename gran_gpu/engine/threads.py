"""A thread pool that returns results in a fixed order, so that the thread count cannot change a result."""

from __future__ import annotations

__lazy_modules__ = ["threadpoolctl"]

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack, nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from gran_gpu.progress import track_progress
from gran_gpu.settings import get_settings, use_settings
from gran_gpu.utils.types import Array

PAIRWISE_LABEL = "Comparing objects"
_THREAD_NAME_PREFIX = "gran_gpu worker"
_PENDING_ITEMS_PER_THREAD = 3


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    work_items: Sequence[Item],
    template: Array | None = None,
    label: str | None = PAIRWISE_LABEL,
) -> Iterator[Result]:
    """Yield ``function`` of each work item, in order. The items share a thread pool if ``template`` is on the host.

    A pool of serial kernels survives forks and concurrent callers, which OpenMP does not. Without a ``label``, no
    progress is reported.
    """
    is_on_host = template is None or isinstance(template, np.ndarray)
    # A work item that waited for nested items could occupy the last free thread, and deadlock.
    is_nested = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
    thread_count = get_settings().thread_count if is_on_host and len(work_items) > 1 and not is_nested else 1
    with track_progress(label, len(work_items)) if label else nullcontext(lambda _: None) as advance:
        results = map(function, work_items) if thread_count == 1 else _map_on_pool(function, work_items, thread_count)
        for result in results:
            yield result
            advance(1)


def run_parallel[Item](
    function: Callable[[Item], object], work_items: Sequence[Item], template: Array | None = None
) -> None:
    """Call ``function`` on each work item for its side effects. See `map_parallel`."""
    deque(map_parallel(function, work_items, template), maxlen=0)


class _SerialBlas(ContextDecorator):
    """Limits BLAS to one thread. The limit is global, so the last of any concurrent users lifts it."""

    def __init__(self) -> None:
        self._lock, self._user_count, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._user_count:
                self._limits.enter_context(threadpool_limits(1, user_api="blas"))
            self._user_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._limits.close()


use_serial_blas = _SerialBlas()
"""For code that runs small matrix products on the pool. BLAS's own threads gain little on them, and compete."""


@cache
def _get_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Starting threads costs as much as a small job, so the pool is reused. A forked child needs its own."""
    return ThreadPoolExecutor(thread_count, _THREAD_NAME_PREFIX)


def _map_on_pool[Item, Result](
    function: Callable[[Item], Result], work_items: Sequence[Item], thread_count: int
) -> Iterator[Result]:
    pool = _get_pool(thread_count, os.getpid())
    # Only the calling thread reports progress, so a user's callback need not be thread-safe.
    with use_settings(replace(get_settings(), progress=None)):
        context = copy_context()
    pending: deque[Future[Result]] = deque()
    try:
        for item in work_items:
            pending.append(pool.submit(context.copy().run, function, item))
            if len(pending) > _PENDING_ITEMS_PER_THREAD * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])
