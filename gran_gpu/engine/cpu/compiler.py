"""Compilation of serial Numba kernels that release the GIL, with a disk cache that can never stop a job."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, override

import numba
from numba.core.caching import FunctionCache

ENGINE_DIRECTORY = Path(__file__).parents[1]


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile ``function`` into each kernel that calls it, where the caller's constants specialize it."""
    return numba.njit(inline="always")(function)


def compiled[Function: Callable[..., Any]](function: Function, *variant: object, allocates: bool = True) -> Function:
    """Compile ``function`` on its first call. ``variant`` must identify everything that its closure holds.

    Each variant gets its own cache files, because processes that share an index can overwrite each other's entries.
    A kernel that never ``allocates`` an array is compiled without reference counting.
    """
    variant_digest = hashlib.sha256(repr((variant, compute_source_digest(ENGINE_DIRECTORY))).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{variant_digest[:16]}"
    kernel = numba.njit(nogil=True, error_model="numpy", **({} if allocates else {"_nrt": False}))(function)
    with suppress(RuntimeError):  # no cache directory is writable
        kernel._cache = _KernelCache(function)
    return kernel


@cache
def compute_source_digest(directory: Path) -> str:
    """Hash the engine's source. Numba checks only a kernel's own file, and would miss a change to a formula."""
    paths = sorted([*directory.glob("*.py"), *(directory / "cpu").rglob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _KernelCache(FunctionCache):
    """Numba's cache, in which a damaged file is a miss and a failed write is ignored."""

    @override
    def _index_key(self, signature: object, codegen: Any) -> tuple[object, ...]:
        # Numba also hashes the pickled closure, which differs in each process if it holds a compiled function.
        return signature, codegen.magic_tuple()

    @override
    def load_overload(self, signature: object, target_context: object) -> object:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise almost anything
            with suppress(OSError):
                self.flush()
            return None

    @override
    def save_overload(self, signature: object, compile_result: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)
