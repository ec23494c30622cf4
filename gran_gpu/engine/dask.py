"""Running ranges of a pairwise job's queries, or of a stack's matrices, on the workers of a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import cycle, islice, pairwise
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from gran_gpu.engine.jobs import PairwiseJob
from gran_gpu.engine.pruning import BOX_SIZE
from gran_gpu.engine.threads import PAIRWISE_LABEL
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.errors import BackendError
from gran_gpu.progress import track_progress
from gran_gpu.settings import Settings, get_settings, use_settings
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from distributed import Client, Future

type JobRunner = Callable[[FeatureMatrix, PairwiseJob, slice], tuple[Array, ...]]
type InputScatterer = Callable[[Sequence[slice], Sequence[str]], list[tuple[object, ...]]]
"""Sends the data of some ranges to the given worker addresses, and returns the arguments of each task."""

# The split depends on the job alone, so the number of workers cannot change the rounding.
_STEPS_PER_TASK = 5e9
_MIN_TASK_COUNT, _MAX_TASK_COUNT = 4, 64
_WORKER_TIMEOUT_SECONDS = 5
_MAX_ATTEMPTS = 3

_scattered_features: WeakKeyDictionary[FeatureMatrix, dict[str, dict[str | None, Future]]] = WeakKeyDictionary()
"""The futures of each feature matrix, by client id and worker address. The scattered original has the key None."""


def run_on_cluster(
    client: Client, run_job: JobRunner, references: FeatureMatrix, job: PairwiseJob
) -> tuple[Array, ...]:
    """Call ``run_job`` on the workers for ranges of queries, and combine the results in a fixed order."""

    def scatter_inputs(query_ranges: Sequence[slice], addresses: Sequence[str]) -> list[tuple[object, ...]]:
        futures = _scattered_features.setdefault(references, {}).setdefault(client.id, {})
        if None not in futures or futures[None].status != "finished":
            futures.clear()
            futures[None] = client.scatter(references, hash=False)
        # Dask's memory manager drops all replicas of an idle key but one, so each worker holds its own key.
        for address in set(addresses) - futures.keys():
            futures[address] = _submit_to_worker(client, address, _return_argument, futures[None])
        job_future = client.scatter([job], hash=False)[0]
        return [(futures[address], job_future, rows) for rows, address in zip(query_ranges, addresses, strict=True)]

    def forget_inputs() -> None:
        _scattered_features.get(references, {}).pop(client.id, None)

    results = _run_with_retries(client, run_job, _split_queries(job), scatter_inputs, forget_inputs)
    if job.is_symmetric:
        return (np.asarray(sum(sums for (sums,) in results)),)
    return tuple(np.concatenate(arrays, axis=job.query_axis) for arrays in zip(*results, strict=True))


def map_stacks_on_cluster(
    client: Client, function: Callable[..., Array], stacks: Sequence[np.ndarray], step_count: float
) -> np.ndarray:
    """Call ``function`` on the workers for ranges of the matrices of ``stacks``, and concatenate the results."""

    def scatter_inputs(ranges: Sequence[slice], _: Sequence[str]) -> list[tuple[object, ...]]:
        futures = [client.scatter([stack[matrices] for matrices in ranges], hash=False) for stack in stacks]
        return list(zip(*futures, strict=True))

    ranges = split_range(0, len(stacks[0]), -(-len(stacks[0]) // _count_tasks(step_count)))
    return np.concatenate(list(_run_with_retries(client, function, ranges, scatter_inputs)))


def _count_tasks(step_count: float) -> int:
    return int(np.clip(step_count / _STEPS_PER_TASK, _MIN_TASK_COUNT, _MAX_TASK_COUNT))


def _split_queries(job: PairwiseJob) -> list[slice]:
    fractions = np.linspace(0, 1, _count_tasks(job.pair_count * job.steps_per_pair) + 1)
    if job.is_symmetric:  # an early query has more pairs, so its range is shorter
        fractions = 1 - np.sqrt(1 - fractions)
    offsets = np.minimum(np.ceil(fractions * job.query_count / BOX_SIZE).astype(int) * BOX_SIZE, job.query_count)
    return [slice(start, stop) for start, stop in pairwise(np.unique(offsets).tolist())]


def _run_with_retries[Result](
    client: Client,
    function: Callable[..., Result],
    ranges: Sequence[slice],
    scatter_inputs: InputScatterer,
    forget_inputs: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Dask reruns a dead worker's tasks, but cancels them if it held the only copy of the data. Then resend it."""
    from distributed import KilledWorker

    if client.status != "running":
        raise BackendError(f"The Dask client is {client.status}.", hint="Compute inside the block that keeps it open.")
    last_error, attempt_count = None, 0
    with track_progress(PAIRWISE_LABEL, len(ranges)) as advance:
        while attempt_count < _MAX_ATTEMPTS:
            attempt_count += 1
            try:
                for result in _submit_tasks(client, function, ranges, scatter_inputs):
                    ranges = ranges[1:]
                    yield result
                    advance(1)
                return
            except Exception as error:
                last_error = error
                if client.status != "running":
                    break
                if not isinstance(error, CancelledError | KilledWorker | OSError):
                    raise
                forget_inputs()
    raise BackendError(
        f"Dask computation failed in attempt {attempt_count} "
        f"(client.status={client.status!r}, last error: {type(last_error).__name__}).",
        hint="The cluster's logs give the cause.",
    ) from last_error


def _submit_tasks[Result](
    client: Client, function: Callable[..., Result], ranges: Sequence[slice], scatter_inputs: InputScatterer
) -> Iterator[Result]:
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise BackendError("The Dask cluster has no workers.", hint="Start one, or wait for them first.") from None
    # A broadcast never returns if a worker dies during it. So tasks are assigned in turn, and workers fetch the data.
    worker_threads = sorted((rank, address) for address, count in client.nthreads().items() for rank in range(count))
    # A worker's own threads are its parallelism.
    worker_settings = replace(get_settings(), executor=None, progress=None, threads=1)
    addresses = [address for _, address in islice(cycle(worker_threads), len(ranges))]
    futures = [
        _submit_to_worker(client, address, _run_task, function, worker_settings, *inputs)
        for inputs, address in zip(scatter_inputs(ranges, addresses), addresses, strict=True)
    ]
    try:
        while futures:
            yield futures.pop(0).result()
    finally:
        client.cancel(futures)


def _submit_to_worker(client: Client, address: str, function: Callable[..., object], *arguments: object) -> Future:
    return client.submit(function, *arguments, workers=address, allow_other_workers=True, pure=False)


def _return_argument[Value](value: Value) -> Value:
    return value


def _run_task[Result](function: Callable[..., Result], settings: Settings, *inputs: object) -> Result:
    with use_settings(settings):
        return function(*inputs)
