"""Queries about the CPU and the GPUs: whether a GPU works, how fast it is, and how much memory is available."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from array_api_compat import is_cupy_array

from gran_gpu.errors import TooLargeError
from gran_gpu.messages import MessagePart
from gran_gpu.settings import get_settings
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

_HOST_MEMORY_BUDGET = 256 << 20
_DEVICE_MEMORY_BUDGET = 4 << 30
# A float64 tile, and the temporaries that its caller creates.
_BYTES_PER_TILE_CELL = 8 * 8
_UNCHECKED_BYTES = 1 << 20

CACHE_TILE_CELLS = 1 << 16
"""The cells of a host tile that, with its temporaries, stays in the CPU cache."""


class DeviceProperties(NamedTuple):
    """The properties of a GPU that placement and verification depend on."""

    name: str
    uuid: str
    driver_version: str
    compute_capability: tuple[int, int]
    total_bytes: int
    float32_steps_per_second: float
    """The peak rate of arithmetic instructions."""
    float64_slowdown: int


@cache
def get_gpu_error() -> str | None:
    """Return the reason that no GPU can be used, or None if one can."""
    if find_spec("cupy") is None:
        return "CuPy is not installed"
    try:
        import cupy

        # The import succeeds with no driver, and an allocation with no compiler, so run a kernel.
        float(cupy.arange(2.0).sum())
    except Exception as error:
        return f"CuPy cannot use a GPU: {str(error).strip().splitlines()[0] if str(error).strip() else repr(error)}"
    return None


def get_device_properties(device_id: int | None = None) -> DeviceProperties:
    """Return the properties of a GPU, by default CuPy's current one."""
    import cupy

    return _query_device(cupy.cuda.Device(device_id).id)


@cache
def _query_device(device_id: int) -> DeviceProperties:
    import cupy

    properties, attributes = cupy.cuda.runtime.getDeviceProperties(device_id), cupy.cuda.Device(device_id).attributes
    capability = properties["major"], properties["minor"]
    lanes_per_multiprocessor = 64 if capability[0] < 8 or capability == (8, 0) else 128
    return DeviceProperties(
        name=properties["name"].decode(),
        uuid=properties["uuid"].hex(),
        driver_version=_get_driver_build() or str(cupy.cuda.runtime.driverGetVersion()),
        compute_capability=capability,
        total_bytes=properties["totalGlobalMem"],
        float32_steps_per_second=attributes["MultiProcessorCount"]
        * lanes_per_multiprocessor
        * attributes["ClockRate"]
        * 1e3,
        float64_slowdown=attributes["SingleToDoublePrecisionPerfRatio"],
    )


def _get_driver_build() -> str | None:
    """Return the driver's full version on Linux. The CUDA API gives only the CUDA version that it supports."""
    version_path = Path("/sys/module/nvidia/version")
    return version_path.read_text().strip() if version_path.exists() else None


def use_device_of(value: object) -> AbstractContextManager[object]:
    """Make the GPU in ``value.device`` CuPy's current one inside a ``with`` block. Other devices need nothing."""
    device = getattr(value, "device", None)
    return device if isinstance(device, AbstractContextManager) and _is_gpu(device) else nullcontext()


def _is_gpu(device: object) -> bool:
    return type(device).__module__.startswith("cupy")


def use_input_device[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run ``function`` on the first GPU that holds one of its arguments, which need not be CuPy's current one."""

    @wraps(function)
    def run_on_device(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        on_gpu = (value for value in (*arguments, *options.values()) if _is_gpu(getattr(value, "device", None)))
        with use_device_of(next(on_gpu, None)):
            return function(*arguments, **options)

    return run_on_device


def get_free_device_memory(template: Array | None = None) -> int:
    """Return the bytes that CuPy can allocate on the GPU of ``template``, by default its current one."""
    import cupy

    with use_device_of(template):
        pool = cupy.get_default_memory_pool()
        free_bytes = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
        return min(free_bytes, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free_bytes


def get_free_memory(template: Array | None = None) -> int:
    """Return the bytes that can be allocated on the device of ``template``, by default the host."""
    return get_free_device_memory(template) if is_cupy_array(template) else _get_host_memory()


@cache
def _get_host_memory() -> int:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 1 << 40
    cgroup_path = Path("/sys/fs/cgroup/memory.max")
    cgroup_limit = cgroup_path.read_text().strip() if cgroup_path.exists() else ""
    return min(physical_bytes, int(cgroup_limit)) if cgroup_limit.isdigit() else physical_bytes


def get_memory_budget(template: Array | None = None) -> int:
    """Return the bytes that one step may use for temporary arrays on the device of ``template``."""
    if (memory := get_settings().memory) is not None:
        return memory
    return min(
        get_free_memory(template) // 4, _DEVICE_MEMORY_BUDGET if is_cupy_array(template) else _HOST_MEMORY_BUDGET
    )


def check_memory(
    size_bytes: float, subject: str, hint: str | tuple[MessagePart, ...], template: Array | None = None
) -> None:
    """Raise `TooLargeError` if ``size_bytes`` cannot be allocated on the device of ``template``."""
    if size_bytes > _UNCHECKED_BYTES and size_bytes > (free_bytes := get_free_memory(template)):
        device_name = "the GPU" if is_cupy_array(template) else "this machine"
        raise TooLargeError(
            f"{subject} needs {size_bytes / 1e9:,.1f} GB, but {device_name} has {free_bytes / 1e9:,.1f} GB.", hint=hint
        )


def get_max_tile_cells(template: Array, max_host_cells: int | None = None) -> int:
    """Return the cells that one tile may have within the memory budget of the device of ``template``.

    ``max_host_cells`` also bounds a tile on the host, where one that stays in the CPU cache is faster.
    """
    cell_count = max(4, get_memory_budget(template) // _BYTES_PER_TILE_CELL)
    return cell_count if max_host_cells is None or is_cupy_array(template) else min(cell_count, max_host_cells)


def split_rows(row_count: int, cells_per_row: int, template: Array, max_host_cells: int | None = None) -> list[slice]:
    """Split ``row_count`` rows into chunks that each fit one tile. See `get_max_tile_cells`."""
    return split_range(0, row_count, max(1, get_max_tile_cells(template, max_host_cells) // max(1, cells_per_row)))
