"""Reading a 10⁶×20 CSV file: time against pandas, and peak memory against the table's size (Linux only)."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import gran_gpu as gg
from bench.harness import Baseline, Benchmark, register_job

MAX_TIME_RATIO, MAX_MEMORY_RATIO = 1.5, 3
# The first call loads the modules. VmHWM is the peak resident size in KiB, and unlike ru_maxrss is not inherited.
_MEMORY_SCRIPT = """
import re, sys, gran_gpu as gg
def get_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
gg.read_table(sys.argv[1], target="last")
baseline_bytes = get_peak_bytes()
gg.read_table(sys.argv[2], target="last")
print(get_peak_bytes() - baseline_bytes)
"""


def measure_peak_bytes(small_path, path):
    """Return how far reading ``path`` raises the peak memory of a new process that has read ``small_path``."""
    return int(subprocess.check_output([sys.executable, "-c", _MEMORY_SCRIPT, small_path, path]))


@register_job("reading")
def benchmark_reading(scale):
    rng, row_count = np.random.default_rng(0), int(10**6 * scale)
    reals = pl.DataFrame(rng.standard_normal((row_count, 20)))
    integers = {name: rng.integers(1000, size=row_count) for name in reals.columns[::2]}
    mixed = reals.with_columns(**integers, column_19=rng.choice(["yes", "no"], row_count))
    with tempfile.TemporaryDirectory() as directory:
        small_path, path = Path(directory, "small.csv"), Path(directory, "large.csv")
        for description, frame, precision in (("17-digit reals", reals, None), ("mixed types", mixed, 4)):
            frame.head(50).write_csv(small_path, float_precision=precision)
            frame.write_csv(path, float_precision=precision)
            ratio = measure_peak_bytes(small_path, path) / (8 * row_count * frame.width)
            verdict = "met" if ratio <= MAX_MEMORY_RATIO else "MISSED"
            print(f"read_table, {description}: peak memory {ratio:.1f}× the table, limit {MAX_MEMORY_RATIO}× {verdict}")
            peer = Baseline(
                "pandas.read_csv",
                lambda: pd.read_csv(path),
                1 / MAX_TIME_RATIO,
                lambda table, expected: np.allclose(table._values.T, expected.iloc[:, :-1]),
            )
            yield Benchmark(
                f"read_table, {row_count:,}×20, {description}", lambda: gg.read_table(path, target="last"), [peer]
            )
