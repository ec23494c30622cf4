"""Run the GPU tests and then the GPU benchmarks: ``python -m bench.gpu --json FILE``. It needs no network."""

import argparse
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import gran_gpu as gg
from bench import gpu_baselines
from bench.gpu_baselines import WIDTH
from bench.harness import Baseline, Benchmark, format_record, run_benchmark
from gran_gpu.engine.devices import get_device_properties
from gran_gpu.utils.arrays import to_host, upload_array

NEIGHBOR_COUNT = 20


def bind_settings(function, **settings):
    def run():
        with gg.config(**settings):
            return function()

    return run


def is_close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-3, atol=1e-5)


def build_relation(X):
    return gg.kernel_relation(X, width=WIDTH, scale=None)


def compare_fused_kernel(name, run, baselines):
    portable = Baseline("portable on CuPy", bind_settings(run, engine="portable"), 10, is_close)
    others = [Baseline(library, baseline, 2, is_close) for library, baseline in baselines.items()]
    return Benchmark(name, bind_settings(run, engine="fused"), [portable, *others])


def generate_kernel_benchmarks(make_table, to_device):
    def bind_libraries(function, X):
        return {library: partial(function, library, X) for library in ("torch.compile", "KeOps")}

    X = make_table(200_000, 8)
    y = to_device(np.arange(len(X)) * 2 // len(X))
    yield compare_fused_kernel(
        "sum reduction: uncertainty, 200,000×8",
        lambda: gg.uncertainty(build_relation(X)).granulation,
        bind_libraries(gpu_baselines.compute_granulation, X),
    )
    yield compare_fused_kernel(
        "k smallest: approximations, 200,000×8",
        lambda: gg.approximations(build_relation(X), y).dependency,
        bind_libraries(gpu_baselines.compute_dependency, X),
    )
    # KeOps only reduces, so it has no counterpart of the two kernels that write a matrix.
    X = make_table(40_000, 8)
    yield compare_fused_kernel(
        "store: to_dense, 40,000×8",
        lambda: to_host(build_relation(X).to_dense()[-1, :99]),
        {"torch.compile": partial(gpu_baselines.compute_dense_corner, X)},
    )
    R = make_table(4096)
    yield compare_fused_kernel(
        "max-min product: compose, n = 4,096",
        lambda: to_host(gg.compose(R, R)[-1, :99]),
        {"torch.compile": partial(gpu_baselines.compose_with_torch, R)},
    )


def generate_job_benchmarks(make_table):
    def measure(X):
        return gg.uncertainty(gg.kernel_relation(X))

    X = make_table(1_000_000, 8)
    yield Benchmark("uncertainty, Gaussian, 10⁶×8", partial(measure, X), max_seconds=1)
    yield Benchmark("uncertainty, Gaussian, 10⁶×8, float64", partial(measure, X.astype(np.float64)))
    X = make_table(100_000, 768)
    cublas = Baseline("cuBLAS X @ X.T", partial(gpu_baselines.multiply_in_chunks, X), 1)
    yield Benchmark("uncertainty, 100,000×768", partial(measure, X), [cublas])
    X = make_table(300_000, 16)
    searches = {
        "KeOps": gpu_baselines.find_neighbors_with_keops,
        "torch.cdist, topk": gpu_baselines.find_neighbors_with_torch,
    }
    yield Benchmark(
        "20 nearest neighbors, 300,000×16",
        lambda: to_host(gg.find_neighbors(X, NEIGHBOR_COUNT, scale=None)[0][:, -1]),
        [Baseline(name, partial(search, X, NEIGHBOR_COUNT), 2, is_close) for name, search in searches.items()],
    )
    X = make_table(1_000_000, 100)
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0.75
    yield Benchmark("default reduct, 10⁶×100", partial(gg.reduct, X, y), max_seconds=2)
    select_from_host = partial(gg.reduct, to_host(X), to_host(y))
    on_cpu = Baseline("backend='numpy'", bind_settings(select_from_host, backend="numpy"), 1)
    yield Benchmark("default reduct, 10⁶×100, host data under 'auto'", select_from_host, [on_cpu])
    X = make_table(200_000, 20)
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0.75
    combination = partial(gg.reduct, X, y, criterion="kernel_combination")
    yield Benchmark("KernelCombination reduct, 200,000×20", combination, max_seconds=5)
    X = make_table(1_000_000, 16)
    yield Benchmark("hierarchy, 10⁶×16", lambda: gg.hierarchy(gg.kernel_relation(X)), max_seconds=15)
    R = make_table(16_384)
    yield Benchmark(
        "directed max-min closure, n = 16,384", lambda: float(gg.transitive_closure(R)[0, 0]), max_seconds=1.2
    )


def measure_float32_errors(X):
    """Return the largest relative change that float32 pairwise arithmetic makes to results on float64 data."""
    jobs = {
        "cardinalities": lambda: gg.kernel_relation(X, width=WIDTH).cardinalities(),
        "entropy profile": lambda: gg.uncertainty_profile(X).entropy,
        "merge heights": lambda: gg.hierarchy(gg.kernel_relation(X)).to_linkage()[:, 2],
    }
    return {
        name: float(np.max(np.abs(to_host(bind_settings(run, dtype="float32")()) / to_host(run()) - 1)))
        for name, run in jobs.items()
    }


def run_tests(*, collect_only):
    # Most of the tests' time goes into compiling, which several processes share well.
    options = ["--collect-only", "--quiet"] if collect_only else ["-n", str(min(12, os.cpu_count()))]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", *options, "tests"]
    return subprocess.run(command, env=os.environ | {"GRAN_REQUIRE_GPU": "1"}, check=False).returncode


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--dry", action="store_true", help="use tiny sizes on the CPU, to check this script itself")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--jobs", default="", help="a regular expression for the names of the benchmarks to run")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    to_device, scale = (np.asarray, 0.001) if options.dry else (upload_array, 1)

    def make_table(row_count, column_count=None):
        row_count = max(40, int(row_count * scale) // 2 * 2)
        return to_device(rng.random((row_count, column_count or row_count), np.float32))

    report = {
        "device": "none (dry run)" if options.dry else get_device_properties().name,
        "test_status": None if options.no_tests else run_tests(collect_only=options.dry),
        "records": [],
    }
    for benchmarks in (generate_kernel_benchmarks(make_table, to_device), generate_job_benchmarks(make_table)):
        for benchmark in filter(lambda benchmark: re.search(options.jobs, benchmark.name), benchmarks):
            for record in run_benchmark(benchmark, budget_seconds=2.0, max_repeats=1 if options.dry else 5):
                print(format_record(record), flush=True)
                report["records"].append(record)
                options.json.write_text(json.dumps(report, indent=1))
    report["float32_errors"] = measure_float32_errors(to_device(np.random.default_rng(1).standard_normal((20_000, 8))))
    print(report["device"], report["float32_errors"])
    options.json.write_text(json.dumps(report, indent=1))
    return report["test_status"]


if __name__ == "__main__":
    sys.exit(main())
