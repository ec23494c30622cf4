"""The decision between the CPU and a GPU."""

from __future__ import annotations

import math
import warnings
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from array_api_compat import is_cupy_array

from gran_gpu.engine.devices import get_device_properties, get_free_device_memory, get_gpu_error, use_device_of
from gran_gpu.engine.verification import ARRAY_CHECK, Check, get_check_failure
from gran_gpu.errors import BackendError, BackendWarning
from gran_gpu.messages import Parameter
from gran_gpu.settings import Settings, get_settings
from gran_gpu.utils.arrays import get_dtype_name, to_host, upload_array
from gran_gpu.utils.types import Array

# The rate of one CPU thread, measured with the fused kernels on AVX2.
_CPU_STEPS_PER_SECOND = {"float32": 2e10, "float64": 1e10}
# The GPU's figures are pessimistic estimates. A cold start imports CuPy, creates a context and compiles a kernel.
_COLD_START_SECONDS = 4.0
_SECONDS_PER_CALL = 1e-3
_TRANSFER_BYTES_PER_SECOND = 5e9
_FRACTION_OF_PEAK_RATE = 0.1
# The rest is for the memory budget, and for fragmentation.
_MAX_FRACTION_OF_FREE_MEMORY = 0.5


class WorkEstimate(NamedTuple):
    """The size of a job, which decides its engine and its device."""

    cell_count: float
    """The pairs of objects, or the array cells, that it visits over all calls."""
    steps_per_cell: float
    """The arithmetic operations on each."""
    call_count: float = 1
    """The calls of a primitive, or passes over an array, that the cells are divided among."""
    device_bytes: float = 0
    """The memory that it holds on a GPU, apart from its input array and the memory budget."""
    transfer_bytes: float = 0
    """The bytes that it would move between the host and a GPU, apart from its input array."""
    cpu_speedup: float = 1
    """The factor by which an algorithm that only the CPU has, such as a k-d tree, reduces the work."""

    @property
    def step_count(self) -> float:
        return self.cell_count * self.steps_per_cell


job_estimate: ContextVar[WorkEstimate | None] = ContextVar("gran_gpu.job_estimate", default=None)
"""The size of the enclosing job. `dispatch.plan_job` sets it."""


def is_gpu_faster(array: Array, estimate: WorkEstimate, settings: Settings) -> bool:
    """Whether a job on a host array fits a working GPU, and would finish sooner there even from a cold start."""
    dtype = settings.dtype or ("float32" if get_dtype_name(array) == "float32" else "float64")
    input_bytes = math.prod(array.shape) * np.dtype(dtype).itemsize
    cpu_seconds = estimate.step_count / estimate.cpu_speedup / _CPU_STEPS_PER_SECOND[dtype] / settings.thread_count
    transfer_seconds = (input_bytes + estimate.transfer_bytes) / _TRANSFER_BYTES_PER_SECOND
    overhead_seconds = _COLD_START_SECONDS + estimate.call_count * _SECONDS_PER_CALL + transfer_seconds
    # Any query about the GPU starts CUDA, so a job that cannot gain makes none.
    if cpu_seconds <= overhead_seconds or get_gpu_error():
        return False
    device = get_device_properties()
    peak_rate = device.float32_steps_per_second / (device.float64_slowdown if dtype == "float64" else 1)
    gpu_seconds = overhead_seconds + estimate.step_count / (_FRACTION_OF_PEAK_RATE * peak_rate)
    fits = input_bytes + estimate.device_bytes <= _MAX_FRACTION_OF_FREE_MEMORY * get_free_device_memory()
    return fits and gpu_seconds < cpu_seconds


def should_use_gpu(array: Array, estimate: WorkEstimate | None = None) -> bool:
    """Whether the ``backend`` setting puts a job on ``array`` on a GPU. See `move_to_backend`."""
    settings = get_settings()
    if settings.backend == "numpy" or settings.executor is not None:
        return False
    if settings.backend == "cupy" and (reason := get_gpu_error()):
        raise BackendError(Parameter("backend", "cupy"), f" was requested, but {reason}.", hint="Run `gran doctor`.")
    if settings.backend == "auto" and not is_cupy_array(array):
        if estimate is None or not isinstance(array, np.ndarray):
            return False
        if enclosing := job_estimate.get():
            estimate = enclosing._replace(device_bytes=max(enclosing.device_bytes, estimate.device_bytes))
        if not is_gpu_faster(array, estimate, settings):
            return False
    with use_device_of(array):
        return _passes_check(ARRAY_CHECK)


def move_to_backend(array: Array, estimate: WorkEstimate | None = None) -> Array:
    """Move ``array`` to the device that the ``backend`` setting selects.

    Under ``"auto"``, a host array moves only if ``estimate`` is given and the job gains. Callers of the pairwise
    primitives need none, because the primitives place their own work.
    """
    if should_use_gpu(array, estimate):
        return move_to_gpu(array)
    settings = get_settings()
    stays = settings.backend == "auto" and settings.executor is None and not is_cupy_array(array)
    return array if stays else to_host(array)


def move_to_gpu(array: Array) -> Array:
    """Copy ``array`` to CuPy's current device, unless it is already on a GPU."""
    return array if is_cupy_array(array) else upload_array(to_host(array))


def is_device_trusted(array: Array, check: Check) -> bool:
    """Whether the device of ``array`` may run the operations that ``check`` covers. The host always may."""
    if not is_cupy_array(array):
        return True
    with use_device_of(array):
        return _passes_check(check)


def _passes_check(check: Check) -> bool:
    """Whether the current GPU passes ``check``. If not, raise under ``backend="cupy"``, and otherwise warn."""
    if (failure := get_check_failure(check)) is None:
        return True
    reason = f"The GPU ({get_device_properties().name}) failed the known-answer check {check.name!r}: {failure}."
    hint = "Run `gran doctor --verify` for a report."
    if get_settings().backend == "cupy":
        raise BackendError(reason, hint=hint)
    warnings.warn(BackendWarning(reason, " The CPU is used instead.", hint=hint), stacklevel=1)
    return False
