"""Time every public call on shapes that nothing was tuned to: ``python -m bench.breadth``.

Each job runs warm, at a usual size and at ten times that, with its peak memory (Linux only). Its reference job is the
underlying primitive on random floats of that shape: one sort, pass over the pairs, spanning tree or max-min product.
"""

import argparse
import contextlib
import ctypes
import functools
import json
import re
import signal
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

import gran_gpu as gg
from bench.breadth_inputs import MATRICES, TABLES
from bench.breadth_jobs import MATRIX_JOBS, REFERENCE_JOBS, TABLE_JOBS

MAX_PAIRWISE_ROW_COUNT = 500_000


class JobTimeout(BaseException):
    """Not an ``Exception``, so that no handler inside a job catches it."""


def read_memory_mb(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure_job(job, X, y, timeout):
    """Return the seconds and the peak megabytes beyond the input of one call, or its error."""

    def raise_timeout(*_):
        raise JobTimeout(f"timeout after {timeout:g} s")

    ctypes.CDLL(None).malloc_trim(0)  # memory that an earlier job freed would hide this job's allocations
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    signal.signal(signal.SIGALRM, raise_timeout)
    initial_mb, start = read_memory_mb("VmRSS"), time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, timeout)
        job(X, y)
        return {"seconds": time.perf_counter() - start, "peak_mb": read_memory_mb("VmHWM") - initial_mb}
    except (JobTimeout, gg.InputError, RuntimeError) as error:
        return {"error": str(error)[:90]}
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def write_input(X, y, output_directory):
    path = Path(tempfile.mkdtemp(dir=output_directory)) / ("matrix.npy" if y is None else "table.csv")
    if y is None:
        np.save(path, X)
    else:
        frame = X if isinstance(X, pl.DataFrame) else pl.from_pandas(pd.DataFrame(X).rename(columns="c{}".format))
        frame.with_columns(y=y).write_csv(path, float_precision=4)
    return str(path)


def measure_shape(usual_size, make_input, jobs, options, output_directory):
    """Yield a record for each job that matches ``options.jobs``."""
    rng = np.random.default_rng(7)
    inputs = [make_input(size, rng) for size in (min(usual_size, 2_300), usual_size, 10 * usual_size)]
    large_X = inputs[-1][0]
    get_file_inputs = functools.cache(lambda: [(write_input(X, y, output_directory), None) for X, y in inputs])

    @functools.cache
    def measure_reference(name):
        values = rng.random(large_X.shape)
        with gg.config(engine="fused"):
            REFERENCE_JOBS[name](values[:99, :99], None)
        return measure_job(REFERENCE_JOBS[name], values, None, options.timeout).get("seconds", np.nan)

    for name, (reference, job) in jobs.items():
        reads_file = name.startswith(("gran ", "read_"))
        is_too_large = reference == "pairs" and large_X.shape[0] > MAX_PAIRWISE_ROW_COUNT
        if not re.search(options.jobs, name) or is_too_large or (reads_file and scipy.sparse.issparse(large_X)):
            continue
        warm_up_input, *timed_inputs = get_file_inputs() if reads_file else inputs
        if options.engine != "portable":
            with gg.config(engine="fused"), contextlib.suppress(gg.InputError, RuntimeError):
                job(*warm_up_input)  # loads the kernels
        with gg.config(engine=options.engine):
            usual, large = (measure_job(job, X, y, options.timeout) for X, y in timed_inputs)
        yield {"job": name, "usual": usual, "large": large, "reference": [reference, measure_reference(reference)]}


def format_record(record):
    usual, large, (reference, reference_seconds) = record["usual"], record["large"], record["reference"]
    prefix = f"{record['shape']:<18}{record['job']:<25}"
    if error := usual.get("error") or large.get("error"):
        return f"{prefix}{usual.get('seconds', np.nan):8.3f} s  {error}"
    times = f"{usual['seconds']:8.3f} s {large['seconds']:8.3f} s  grows {large['seconds'] / usual['seconds']:5.1f}×"
    return f"{prefix}{times} {large['peak_mb']:6.0f} MB {large['seconds'] / reference_seconds:7.1f}× {reference}"


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.breadth", description=__doc__)
    parser.add_argument("--shapes", default="", help="a regular expression for the shapes to run")
    parser.add_argument("--jobs", default="", help="a regular expression for the jobs to run")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--timeout", type=float, default=30, help="seconds allowed for each call")
    parser.add_argument("--json", type=Path)
    options, records = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for shapes, jobs in ((TABLES, TABLE_JOBS), (MATRICES, MATRIX_JOBS)):
        for shape, (usual_size, make_input) in shapes.items():
            if re.search(options.shapes, shape):
                with tempfile.TemporaryDirectory() as output_directory:
                    for record in measure_shape(usual_size, make_input, jobs, options, output_directory):
                        records.append({"shape": shape} | record)
                        print(format_record(records[-1]), flush=True)
    if options.json:
        options.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()
