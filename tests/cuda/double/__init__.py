"""A strict test double of CuPy on NumPy, with CuPy's known faults, whose kernels run on the emulator.

It replaces the members of the installed ``cupy`` module, so only real names exist, and array-api-compat, ``cupyx.jit``
and the package all take it for CuPy. It cannot show faults in CuPy's own kernels that nobody has found by reading them.
"""

import dataclasses
import sys
from contextlib import contextmanager
from functools import cache

import array_api_compat
import cupy
import numpy as np
import pytest
from array_api_compat.common import _helpers
from cupyx.jit._interface import _JitRawKernel

from tests.cuda.double import arrays, cuda, functions
from tests.cuda.double.machine import Counters, machine

_MEMBERS = {
    cupy: functions.create_members(cupy, np) | {"ndarray": arrays.ndarray},
    cupy.linalg: functions.create_members(cupy.linalg, np.linalg),
    cupy.cuda: cuda.CUDA_MEMBERS,
    cupy.cuda.device: {"Device": cuda.Device},
    cupy.cuda.runtime: cuda.RUNTIME_MEMBERS,
}
_COMPAT_NAMESPACE = "array_api_compat.cupy"
# These modules cache facts about the GPU, or about the class `cupy.ndarray`.
_CACHING_MODULES = (
    *(f"gran_gpu.engine.{name}" for name in ("devices", "placement", "verification")),
    _helpers.__name__,
)


def _launch_kernel(kernel, grid, block, args, shared_mem=0, stream=None):
    operands = []
    arguments = arrays.unwrap(tuple(args), operands)
    for operand in operands:
        arrays.check_device(operand)
    machine.emulator.launch(kernel._func, grid, block, arguments)
    machine.record_launch(f"kernel:{kernel._func.__name__}", arguments)


def _clear_caches():
    for name, module in list(sys.modules.items()):
        if name.startswith(_CACHING_MODULES):
            for member in list(vars(module).values()):
                if isinstance(member, type(cache(print))):
                    member.cache_clear()


def _pop_compat_modules():
    vars(array_api_compat).pop("cupy", None)
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(_COMPAT_NAMESPACE)}


_compat_modules_of_double = {}


@contextmanager
def _swap_compat_namespace():
    """array-api-compat copies CuPy's members on import, so the double and the real module each need their own."""
    real_modules = _pop_compat_modules()
    sys.modules.update(_compat_modules_of_double)
    try:
        yield
    finally:
        _compat_modules_of_double.update(_pop_compat_modules())
        sys.modules.update(real_modules)


class CupyDouble:
    """Controls the installed double. ``cupy`` is the module, and ``emulator`` the `CudaEmulator`."""

    def __init__(self, monkeypatch, create_directory):
        self.cupy, self.emulator = cupy, machine.emulator
        self._monkeypatch, self._create_directory = monkeypatch, create_directory

    @property
    def counters(self):
        return machine.counters

    def reset_counters(self):
        """Start counting from zero, and return the new `Counters`."""
        machine.counters = Counters()
        return machine.counters

    def set_properties(self, device_id=0, **properties):
        """Change fields of a `Gpu`, such as ``name``, ``compute_capability`` or ``total_bytes``."""
        gpu = machine.get_gpu(device_id)
        vars(gpu).update(vars(dataclasses.replace(gpu, **properties)))
        _clear_caches()

    def set_versions(self, *, driver=13000, runtime=13000):
        machine.driver_version, machine.runtime_version = driver, runtime
        _clear_caches()

    def inject_fault(self, operation, corrupt):
        """Pass each NumPy result of ``operation``, a key of `Counters.launches`, through ``corrupt``.

        ``corrupt`` returns a replacement, modifies its argument, or raises. For a kernel, it gets the tuple of
        arguments after the launch. Verdicts that were cached before are forgotten.
        """
        machine.faults[operation] = corrupt
        self._monkeypatch.setenv("GRAN_CACHE_DIR", str(self._create_directory()))
        _clear_caches()


@contextmanager
def install_double(create_directory):
    """Replace CuPy inside a ``with`` block. ``create_directory()`` returns a new temporary directory."""
    machine.reset()
    with pytest.MonkeyPatch.context() as monkeypatch, _swap_compat_namespace():
        for module, members in _MEMBERS.items():
            for name, member in members.items():
                monkeypatch.setattr(module, name, member)
        monkeypatch.setattr(_JitRawKernel, "__call__", _launch_kernel)
        _clear_caches()
        try:
            yield CupyDouble(monkeypatch, create_directory)
        finally:
            _clear_caches()
