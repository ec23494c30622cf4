"""How long the command takes to start, each time in a new process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.harness import Baseline, Benchmark, register_job

GRAN = Path(sys.executable).with_name("gran")


def run_process(*command, **environment):
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def run_first_reduct():
    with tempfile.TemporaryDirectory() as cache_directory:
        run_process(GRAN, "reduce", "sample:wine", NUMBA_CACHE_DIR=cache_directory)
        if any(Path(cache_directory).iterdir()):
            raise AssertionError("gran reduce sample:wine compiled a kernel")


def build_import_baseline(module, max_ratio):
    return Baseline(f"import {module}", lambda: run_process(sys.executable, "-c", f"import {module}"), 1 / max_ratio)


@register_job("startup")
def benchmark_startup(scale):
    yield Benchmark("gran --help", lambda: run_process(GRAN, "--help"), [build_import_baseline("numpy", max_ratio=3)])
    yield Benchmark(
        "gran reduce sample:wine, first ever",
        run_first_reduct,
        [build_import_baseline("sklearn.datasets", max_ratio=1.5)],
    )
