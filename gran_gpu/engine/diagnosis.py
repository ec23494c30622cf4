"""A description of this installation and its GPUs, for ``gran doctor``."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib import metadata

from gran_gpu.engine.devices import get_device_properties, get_free_memory, get_gpu_error
from gran_gpu.engine.driver import list_installation_steps, query_driver
from gran_gpu.engine.verification import get_check_failure, iterate_checks
from gran_gpu.progress import track_progress
from gran_gpu.settings import get_settings
from gran_gpu.version import __version__

_PACKAGES = ("numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow", "matplotlib", "distributed")
_CUPY_BUILDS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")


@dataclass(frozen=True)
class GpuDiagnosis:
    """One GPU."""

    name: str
    memory: int
    compute_capability: str
    driver: str
    checks: dict[str, str | None] | None
    """The reason that each known-answer check failed, or None if it passed. None if no check was requested."""


@dataclass(frozen=True)
class Diagnosis:
    """The installation. The field names are the keys of the command's JSON."""

    versions: dict[str, str | None]
    platform: str
    threads: int
    memory: int
    backend: str
    driver_cuda: str | None
    gpus: list[GpuDiagnosis]
    gpu_problem: str | None
    remedy: list[str]


def diagnose_installation(*, verify: bool = False) -> Diagnosis:
    """Describe the installation. With ``verify``, run every known-answer check on every GPU, and cache the verdicts."""
    settings, gpu_error, driver = get_settings(), get_gpu_error(), query_driver()
    builds = [name for name in _CUPY_BUILDS if _get_version(name)]
    versions = {name: _get_version(name) for name in (*_PACKAGES, *(builds or ["cupy"]))}
    return Diagnosis(
        versions={"gran-gpu": __version__, "python": platform.python_version(), **versions},
        platform=platform.platform(),
        threads=settings.thread_count,
        memory=get_free_memory(),
        backend=settings.backend,
        driver_cuda=None if driver is None else "{}.{}".format(*driver.cuda_version),
        gpus=[] if gpu_error else _diagnose_gpus(verify),
        gpu_problem=gpu_error,
        remedy=list_installation_steps(driver, builds) if gpu_error else [],
    )


def _get_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _diagnose_gpus(verify: bool) -> list[GpuDiagnosis]:
    import cupy

    gpus = []
    for device_id in range(cupy.cuda.runtime.getDeviceCount()):
        device = get_device_properties(device_id)
        with cupy.cuda.Device(device_id):
            checks = _run_checks() if verify else None
        capability = "{}.{}".format(*device.compute_capability)
        gpus.append(GpuDiagnosis(device.name, device.total_bytes, capability, device.driver_version, checks))
    return gpus


def _run_checks() -> dict[str, str | None]:
    checks, failures = list(iterate_checks()), {}
    with track_progress("Verifying the GPU", len(checks)) as advance:
        for check in checks:
            failures[check.name] = get_check_failure(check, refresh=True)
            advance(1)
    return failures
