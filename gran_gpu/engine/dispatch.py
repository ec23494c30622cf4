"""The choice of an engine. It depends only on the input array, the size of the job and the settings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from array_api_compat import is_cupy_array

from gran_gpu.engine import cpu, cuda, portable
from gran_gpu.engine.jobs import Engine
from gran_gpu.engine.placement import WorkEstimate, job_estimate
from gran_gpu.errors import BackendError
from gran_gpu.messages import Parameter
from gran_gpu.settings import Settings, get_settings
from gran_gpu.utils.types import Array

# Loading a compiled kernel takes about 0.4 s, but only once per process, and jobs are often repeated.
_MAX_PORTABLE_SECONDS = 0.05
_HOST_CELLS_PER_SECOND, _HOST_SECONDS_PER_CALL = 1e9, 3e-6
_GPU_CELLS_PER_SECOND, _GPU_SECONDS_PER_CALL = 1e11, 2e-5


@contextmanager
def plan_job(estimate: WorkEstimate) -> Iterator[None]:
    """Select the engine and the device of every primitive in a ``with`` block by the size of the whole job.

    A search consists of many small calls, none of which would justify compiling or starting a GPU. The outermost
    block decides.
    """
    token = job_estimate.set(job_estimate.get() or estimate)
    try:
        yield
    finally:
        job_estimate.reset(token)


def should_compile(array: Array, estimate: WorkEstimate, settings: Settings | None = None) -> bool:
    """Whether compiled kernels should process ``array``."""
    engine = (settings or get_settings()).engine
    if not (is_cupy_array(array) or isinstance(array, np.ndarray)):
        if engine == "fused":
            raise BackendError(
                Parameter("engine", engine), f" takes NumPy or CuPy arrays, not those of {type(array).__module__}."
            )
        return False
    if engine != "auto":
        return engine == "fused"
    sizes = estimate, job_estimate.get() or estimate
    return max(_estimate_portable_seconds(array, size) for size in sizes) >= _MAX_PORTABLE_SECONDS


def _estimate_portable_seconds(array: Array, estimate: WorkEstimate) -> float:
    if is_cupy_array(array):
        seconds_per_step = estimate.cell_count / _GPU_CELLS_PER_SECOND + estimate.call_count * _GPU_SECONDS_PER_CALL
    else:
        seconds_per_step = estimate.cell_count / _HOST_CELLS_PER_SECOND + estimate.call_count * _HOST_SECONDS_PER_CALL
    return estimate.steps_per_cell * seconds_per_step


def select_engine(array: Array, estimate: WorkEstimate, settings: Settings | None = None) -> Engine:
    """Return the engine that runs a job of this size on ``array``."""
    if not should_compile(array, estimate, settings):
        return portable
    return cuda if is_cupy_array(array) else cpu
