"""Queries of the NVIDIA driver that need no CuPy, and the installation steps that follow from them."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Collection
from typing import NamedTuple

# Values of CUdevice_attribute.
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_MIN_CAPABILITY_FOR_CUDA_13 = (7, 5)


class Driver(NamedTuple):
    """What the NVIDIA driver reports."""

    cuda_version: tuple[int, int]
    """The newest CUDA that it supports."""
    compute_capabilities: tuple[tuple[int, int], ...]
    """One for each visible GPU."""


def query_driver() -> Driver | None:
    """Return the driver's report, or None if there is no driver."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None

    def query(function_name: str, *arguments: int) -> int:
        """Call a function whose first argument is an integer result. A failure leaves that 0."""
        result = ctypes.c_int()
        getattr(library, function_name)(ctypes.byref(result), *arguments)
        return result.value

    if not (version := query("cuDriverGetVersion")):
        return None
    library.cuInit(0)
    devices = [query("cuDeviceGet", ordinal) for ordinal in range(query("cuDeviceGetCount"))]
    capabilities = tuple(
        (
            query("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device),
            query("cuDeviceGetAttribute", _CAPABILITY_MINOR, device),
        )
        for device in devices
    )
    return Driver((version // 1000, version % 1000 // 10), capabilities)


def list_installation_steps(driver: Driver | None, cupy_builds: Collection[str]) -> list[str]:
    """List the steps to a working GPU, given the names of the CuPy distributions that are installed."""
    steps, cuda_major = [], 13
    if driver is None:
        steps.append("No NVIDIA driver was found. With an NVIDIA GPU, install one (in Docker, run with --gpus all).")
    elif driver.cuda_version < (12, 0):
        steps.append("The NVIDIA driver supports only CUDA {}.{}. Update it.".format(*driver.cuda_version))
    if driver and driver.cuda_version[0] == 12:
        cuda_major = 12
    if driver and any(capability < _MIN_CAPABILITY_FOR_CUDA_13 for capability in driver.compute_capabilities):
        steps.append("A GPU has a compute capability below 7.5, which only CUDA 12 supports.")
        cuda_major = 12
    build = f"cupy-cuda{cuda_major}x"
    if driver and set(cupy_builds) - {build}:
        steps.append(f"pip uninstall {' '.join(cupy_builds)}")  # the builds share files, so all must go
    steps.append(f'In your checkout of gran_gpu: pip install ".[cuda{cuda_major}]"')
    if driver and list(cupy_builds) == [build]:
        steps.append("If that is installed, check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES shows it.")
    return steps
