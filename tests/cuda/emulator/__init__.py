"""Runs the CUDA C++ that ``cupyx.jit`` generates on the CPU, compiled by g++.

A launch raises `KernelError` on an index out of bounds, a barrier that some thread does not reach, or a data race in
shared memory. Uninitialized shared memory and local arrays hold NaN. Races in global memory are not detected.
"""

import ctypes
import hashlib
import itertools
import math
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cupy
import numpy as np
from cupyx.jit import _compile, _cuda_typerules, _cuda_types

_SOURCE_DIRECTORY = Path(__file__).parent
_CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gran-gpu-tests", "kernels")
_COMPILER = ("g++", "-std=c++20", "-w", "-shared", "-fPIC", "-pipe", "-fno-gnu-unique", "-fno-math-errno")
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK_THREADS = 1024
_BARRIER = "__syncthreads()"

_SCALAR = r"(?:unsigned |signed )?(?:long long|bool|char|short|int|float|double)"
_CHECKED_DECLARATIONS = [
    (r"#include .*", ""),
    (r"inline __device__|__device__ inline", "__device__"),
    (rf"\b({_SCALAR})\*", r"Pointer<\1>"),
    (
        rf"(?:__align__\(\d+\))? __shared__ ({_SCALAR}) (\w+)\[(\d+)\];",
        r"static SharedSlot \2_slot; auto \2 = declare_shared<\1>(\2_slot, \3);",
    ),
    (rf"({_SCALAR}) (\w+)\[(\d+)\];", r"\1 \2_elements[\3]; auto \2 = declare_local(\2_elements, \3);"),
]


class KernelError(AssertionError):
    """A kernel did something that is undefined on a GPU."""


def _load_library(source, *options, mode=ctypes.DEFAULT_MODE):
    """Compile ``source`` unless a library with the same content hash exists. Concurrent processes are safe."""
    command = [*_COMPILER, *options]
    digest = hashlib.sha256("\n".join([*command, _describe_toolchain(), source]).encode()).hexdigest()
    library_path = _CACHE_DIRECTORY / f"{digest[:32]}.so"
    if not library_path.exists():
        _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE_DIRECTORY) as build_directory:
            output_path = Path(build_directory, "library.so")
            command += [f"-I{_SOURCE_DIRECTORY}", "-o", output_path, "-xc++", "-"]
            process = subprocess.run(command, input=source, text=True, capture_output=True)
            if process.returncode:
                raise RuntimeError(f"g++ failed:\n{process.stderr[:4000]}\nSource:\n{source}")
            output_path.replace(library_path)
    # PyDLL holds the GIL during a call, which serializes launches: the scheduler's state is global.
    return ctypes.PyDLL(str(library_path), mode)


@cache
def _describe_toolchain():
    version = subprocess.run(["g++", "-v"], text=True, capture_output=True, check=True).stderr
    return version + "".join(path.read_text() for path in sorted(_SOURCE_DIRECTORY.glob("*.hpp")))


@cache
def _load_scheduler():
    scheduler = _load_library((_SOURCE_DIRECTORY / "scheduler.cpp").read_text(), "-O2", mode=ctypes.RTLD_GLOBAL)
    scheduler.launch.restype = ctypes.c_char_p
    return scheduler


@cache
def _generate_source(function, argument_types):
    # CuPy would ask a device for its warp size.
    with patch.multiple(cupy._core, _full_mask=lambda: 0xFFFFFFFF, _get_warpsize=lambda: 32, create=True):
        result = _compile.transpile(function, ["static"], "cuda", argument_types, _cuda_types.void)
    code = result.code
    for pattern, replacement in _CHECKED_DECLARATIONS:
        code = re.sub(pattern, replacement, code)
    arguments = ", ".join(f"*({each}*)arguments[{index}]" for index, each in enumerate(argument_types))
    entry = f'extern "C" void run_kernel(void** arguments) {{ {result.func_name}({arguments}); }}'
    return f'#include "device.hpp"\nnamespace device {{\n{code}\n{entry}\n}}\n'


def _remove_barrier(source, barrier_index):
    indices = itertools.count()
    return re.sub(re.escape(_BARRIER), lambda match: "" if next(indices) == barrier_index else match[0], source)


@cache
def _load_kernel(source):
    return _load_library(source, "-O2").run_kernel


def _get_cuda_type(argument):
    if isinstance(argument, np.ndarray):
        return _cuda_types.CArray(argument.dtype, argument.ndim, argument.flags.c_contiguous, True)
    return _cuda_typerules.get_ctype_from_scalar("cuda", argument)


def _pack_argument(argument, cuda_type):
    if isinstance(argument, np.ndarray):
        return np.array([argument.ctypes.data, *argument.shape, *argument.strides], np.int64)
    return np.array(argument, cuda_type.dtype)


def _pad_dimensions(dimensions):
    return (*dimensions, 1, 1)[:3] if isinstance(dimensions, tuple) else (dimensions, 1, 1)


class CudaEmulator:
    """Launches Python functions written for ``cupyx.jit`` on NumPy arrays.

    Attributes
    ----------
    dropped_barrier : int or None
        The index, in the generated source, of a ``__syncthreads()`` to remove from every kernel that is launched.
    barrier_counts : dict
        The number of ``__syncthreads()`` in the source of each launched kernel, by the name of its function.
    """

    def __init__(self):
        self.dropped_barrier, self.barrier_counts = None, {}

    def launch(self, function, grid, block, arguments):
        grid, block = _pad_dimensions(grid), _pad_dimensions(block)
        is_valid_grid = all(0 < extent <= limit for extent, limit in zip(grid, _MAX_GRID, strict=True))
        if not (is_valid_grid and min(block) > 0 and math.prod(block) <= _MAX_BLOCK_THREADS):
            raise KernelError(f"{function.__name__}: invalid launch configuration grid={grid}, block={block}")
        scheduler, argument_types = _load_scheduler(), tuple(map(_get_cuda_type, arguments))
        source = _generate_source(function, argument_types)
        self.barrier_counts[function.__name__] = source.count(_BARRIER)
        if self.dropped_barrier is not None:
            source = _remove_barrier(source, self.dropped_barrier)
        buffers = list(map(_pack_argument, arguments, argument_types))
        pointers = (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
        if message := scheduler.launch(_load_kernel(source), pointers, (ctypes.c_uint * 6)(*grid, *block)):
            raise KernelError(f"{function.__name__}: {message.decode()}")
