"""Compiles a kernel with NVRTC for a real GPU architecture, and reports the resources that it uses."""

import re
from functools import cache
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import cupy
from cuda.core import Program, ProgramOptions
from cuda.pathfinder import find_nvidia_header_directory
from cupyx.jit import _compile, _cuda_types

_HEADERS = "".join(
    f"#include <cupy/{name}>\n" for name in ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")
)


class CompiledKernel(NamedTuple):
    register_count: int
    spilled_bytes: int
    stack_bytes: int
    cubin: bytes


@cache
def compile_kernel(function, argument_types, architecture):
    with patch.object(cupy._core, "_full_mask", lambda: 0xFFFFFFFF, create=True):  # CuPy would ask a device
        source = _compile.transpile(
            function, ['extern "C"', "__global__"], "cuda", argument_types, _cuda_types.void
        ).code
    include_directory = Path(cupy.__file__).parent / "_core/include"
    directories = [
        include_directory,
        *(include_directory / "cupy/_cccl" / name for name in ("libcudacxx", "cub", "thrust")),
    ]
    options = ProgramOptions(
        arch=architecture,
        std="c++17",
        define_macro=["CUPY_JIT_MODE"],
        ftz=True,
        ptxas_options=["-v"],
        include_path=[*map(str, directories), find_nvidia_header_directory("cudart")],
        device_as_default_execution_space=True,
    )
    log = StringIO()
    cubin = Program(_HEADERS + source, "c++", options).compile("cubin", logs=log).code
    figures = ("registers", "bytes spill stores", "bytes stack frame")
    return CompiledKernel(*(max(map(int, re.findall(rf"(\d+) {figure}", log.getvalue()))) for figure in figures), cubin)
