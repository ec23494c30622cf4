"""Stacks of matrices, with shape (matrices, rows, columns): where a job on one runs, and its max-T products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from array_api_compat import is_cupy_array

from gran_gpu.engine.dask import map_stacks_on_cluster
from gran_gpu.engine.devices import use_device_of
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.placement import WorkEstimate, move_to_backend
from gran_gpu.settings import get_settings
from gran_gpu.utils.arrays import convert_like, make_contiguous, to_host
from gran_gpu.utils.types import Array

# A matrix with longer sides fills the vector lanes, or the GPU, by itself, and gains from the blocked algorithms.
_MAX_HOST_SIDE, _MAX_GPU_SIDE = 128, 256
# A smaller job ends before its first task would reach a worker.
_MIN_CLUSTER_STEPS = 1e6


def is_batched(stack: Array, other_side: int = 0) -> bool:
    """Whether the matrices of ``stack`` are small enough to pass to `semiring.compose_into` all at once."""
    return max(*stack.shape[1:], other_side) <= (_MAX_GPU_SIDE if is_cupy_array(stack) else _MAX_HOST_SIDE)


def map_stacks(function: Callable[..., Array], stacks: Sequence[Array], estimate: WorkEstimate) -> Array:
    """Call ``function`` on C-contiguous ``stacks`` of equal length, on the device or the workers that suit the job.

    The first axis of its result must be that of the stacks. The result returns to the device of the first stack.
    """
    run, client = partial(_run_in_process, function, estimate), get_settings().executor
    if client is None or estimate.step_count < _MIN_CLUSTER_STEPS:
        return run(*stacks)
    return convert_like(map_stacks_on_cluster(client, run, [*map(to_host, stacks)], estimate.step_count), stacks[0])


def _run_in_process(function: Callable[..., Array], estimate: WorkEstimate, first: Array, *others: Array) -> Array:
    with plan_job(estimate):
        placed = move_to_backend(first, estimate)
        with use_device_of(placed):
            stacks = [placed, *(convert_like(stack, placed) for stack in others)]
            return convert_like(function(*map(make_contiguous, stacks)), first)
