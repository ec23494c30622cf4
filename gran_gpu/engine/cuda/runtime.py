"""Everything that the kernels take from CuPy. The tests replace it to emulate or to compile them without a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

type DeviceFunction = Callable[..., Any]
"""A function that cupyx.jit transpiles. Its closure is read as compile-time constants."""


class CudaRuntime:
    """Transpiles and launches kernels."""

    def __init__(self) -> None:
        import cupy
        from cupyx import jit

        self.jit, self.math = jit, cupy
        self.local_array, self.exp2f = _define_local_array(), _define_exp2f()

    def transpile(self, function: DeviceFunction, *, is_kernel: bool = False) -> DeviceFunction:
        """Make ``function`` a device function, or a kernel."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)
            return self.jit.rawkernel(device=not is_kernel)(function)

    def launch(self, kernel: DeviceFunction, grid: tuple[int, ...], thread_count: int, *arguments: object) -> None:
        """Queue a kernel on the current stream."""
        kernel(grid, (thread_count,), arguments)

    def wait(self) -> None:
        """Block until the current stream is idle."""
        self.math.cuda.get_current_stream().synchronize()


def _define_local_array() -> DeviceFunction:
    """Define ``local_array(dtype, size)``, which cupyx.jit lacks. With constant indices it lives in registers."""
    from cupyx.jit import _cuda_types, _internal_types

    class Declaration(_cuda_types.ArrayBase):
        def __init__(self, element_type: object, length: int) -> None:
            super().__init__(element_type, 1)
            self.length = length

        def declvar(self, name: str, initial: None) -> str:
            return f"{self.child_type} {name}[{self.length}]"

    class LocalArray(_internal_types.BuiltinFunc):
        def call_const(self, environment: Any, dtype: type, length: int) -> object:
            name, element_type = environment.get_fresh_variable_name(prefix="_local"), _cuda_types.Scalar(dtype)
            declaration = _internal_types.Data(name, Declaration(element_type, length))
            environment.decls[name] = environment.locals[name] = declaration
            return _internal_types.Data(name, _cuda_types.Ptr(element_type))

    return LocalArray()


def _define_exp2f() -> DeviceFunction:
    """Define CUDA's ``exp2f``, which is one instruction. ``cupy.exp2`` emits ``pow(2, x)``, which is about sixty."""
    from cupyx.jit import _cuda_types, _internal_types

    class Exp2f(_internal_types.BuiltinFunc):
        def call(self, environment: object, exponent: Any) -> object:
            return _internal_types.Data(f"exp2f({exponent.code})", _cuda_types.Scalar("float32"))

    return Exp2f()


@cache
def get_runtime() -> CudaRuntime:
    return CudaRuntime()
