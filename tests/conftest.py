"""Fixtures that run a test on every backend, provide a GPU or its test double, and find the real data files."""

import os
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import gran_gpu as gg
from gran_gpu.engine.devices import get_gpu_error
from gran_gpu.utils.arrays import to_host

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@dataclass(frozen=True)
class Backend:
    """Creates arrays of one library, and checks that results have the same library and device."""

    kind: str
    engine: str

    def array(self, values):
        values = np.asarray(values)
        if self.kind == "cupy":
            import cupy

            return cupy.asarray(values)
        if self.kind == "strict":
            strict = pytest.importorskip("array_api_strict")
            return strict.asarray(values, device=strict.Device("device1"))
        return values

    def host(self, result):
        template = self.array([0.0])
        assert type(result) is type(template)
        assert result.device == template.device
        return to_host(result)


BACKENDS = [
    pytest.param(Backend("numpy", "portable"), id="numpy-portable"),
    pytest.param(Backend("numpy", "fused"), id="numpy-fused"),
    pytest.param(Backend("strict", "portable"), id="strict"),
    pytest.param(Backend("cupy", "portable"), id="cupy-portable", marks=pytest.mark.gpu),
    pytest.param(Backend("cupy", "fused"), id="cupy-fused", marks=pytest.mark.gpu),
]


@pytest.fixture(params=BACKENDS)
def backend(request):
    with gg.config(engine=request.param.engine):
        yield request.param


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _limit_blas_threads(worker_id):
    """Parallel test processes already fill the cores, and idle BLAS threads spin."""
    with threadpool_limits(None if worker_id == "master" else 1):
        yield


def _skip_unless_required(variable, reason):
    (pytest.fail if os.environ.get(variable) == "1" else pytest.skip)(reason)


_get_hardware_error = cache(get_gpu_error)


@pytest.fixture
def cupy_double(tmp_path_factory):
    """Replace CuPy by its test double, even beside a real GPU. See `tests.cuda.double.CupyDouble`."""
    if not (find_spec("cupy") and shutil.which("g++")):
        _skip_unless_required("GRAN_REQUIRE_CUDA_OFFLINE", "The CuPy double needs the cuda-offline extra and g++.")
    from tests.cuda.double import install_double

    _get_hardware_error()  # cache the answer while CuPy is still real
    with install_double(lambda: tmp_path_factory.mktemp("cache")) as double:
        yield double


@pytest.fixture
def real_gpu():
    """Skip a test that the double cannot run."""
    if reason := _get_hardware_error():
        _skip_unless_required("GRAN_REQUIRE_GPU", reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every test that uses the double, so that ``-m cuda_offline`` selects it."""
    for item in items:
        if "cupy_double" in getattr(item, "fixturenames", ()):
            item.add_marker("cuda_offline")


@pytest.fixture(autouse=True)
def _provide_gpu(request):
    """Run a test that is marked `gpu` on the hardware, or else on the double."""
    if request.node.get_closest_marker("gpu") and _get_hardware_error():
        needs_hardware = os.environ.get("GRAN_REQUIRE_GPU") == "1" or "real_gpu" in request.fixturenames
        request.getfixturevalue("real_gpu" if needs_hardware else "cupy_double")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("GRAN_DATA_DIR"):
        pytest.skip("GRAN_DATA_DIR is not set")
    return Path(os.environ["GRAN_DATA_DIR"])
