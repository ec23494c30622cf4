"""Timing of one job beside its baselines, in one run, with the results compared."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Baseline:
    name: str
    run: Callable
    target: float | None
    """The smallest ratio of the baseline's time to ours that counts as met."""
    matches: Callable | None = None
    """From (our result, the baseline's) to whether they match. None where the two solve different problems."""
    reports_time: bool = False
    """Whether ``run`` returns (seconds, result), as a baseline in another interpreter does."""


@dataclass
class Benchmark:
    name: str
    run: Callable
    baselines: list[Baseline] = field(default_factory=list)
    max_seconds: float | None = None
    """Where the target is a time, the longest that counts as met."""


JOBS = {}


def register_job(name):
    """Register a generator of benchmarks. It takes ``scale``, which is 1 for a real run and 0.02 for a dry run."""

    def register(function):
        JOBS[name] = function
        return function

    return register


def get_data_path(name):
    if not os.environ.get("GRAN_DATA_DIR"):
        raise FileNotFoundError(f"Set GRAN_DATA_DIR to the directory that holds {name}.")
    return Path(os.environ["GRAN_DATA_DIR"]) / name


def measure_time(function, *, reports_time=False, budget_seconds=4.0, max_repeats=7):
    """Return the median seconds of the warm calls, and the result. A very long call is its own warm-up."""
    durations = []
    while True:
        start = time.perf_counter()
        result = function()
        duration, result = result if reports_time else (time.perf_counter() - start, result)
        durations.append(duration)
        if len(durations) > max_repeats or sum(durations[1:]) > budget_seconds or duration > 4 * budget_seconds:
            return statistics.median(durations[1:] or durations), result


def run_benchmark(benchmark, **timing_options):
    """Yield one record per baseline, and one for a time limit or for a benchmark with neither."""
    seconds, result = measure_time(benchmark.run, **timing_options)
    if benchmark.max_seconds is not None or not benchmark.baselines:
        is_met = None if benchmark.max_seconds is None else seconds <= benchmark.max_seconds
        yield {"job": benchmark.name, "seconds": seconds, "max_seconds": benchmark.max_seconds, "met": is_met}
    for baseline in benchmark.baselines:
        record = {"job": benchmark.name, "seconds": seconds, "baseline": baseline.name, "target": baseline.target}
        try:
            baseline_seconds, baseline_result = measure_time(
                baseline.run, reports_time=baseline.reports_time, **timing_options
            )
        except (ImportError, FileNotFoundError) as error:
            yield record | {"skipped": str(error)}
            continue
        ratio = baseline_seconds / seconds
        matches = None if baseline.matches is None else bool(baseline.matches(result, baseline_result))
        is_met = None if baseline.target is None else ratio >= baseline.target and matches is not False
        yield record | {"baseline_seconds": baseline_seconds, "ratio": ratio, "matches": matches, "met": is_met}


def format_record(record):
    prefix = f"{record['job']:<58} {record['seconds']:8.3f} s"
    verdict = {True: "met", False: "MISSED", None: ""}[record.get("met")]
    if "skipped" in record:
        return f"{prefix}  {record['baseline']} skipped: {record['skipped']}"
    if "baseline" not in record:
        return f"{prefix}  limit {record['max_seconds']:g} s  {verdict}" if record["max_seconds"] else prefix
    target = "" if record["target"] is None else f"target {record['target']:.3g}×"
    comparison = {True: "same result", False: "RESULTS DIFFER", None: ""}[record["matches"]]
    timing = f"{record['baseline_seconds']:8.3f} s {record['ratio']:7.2f}×"
    return f"{prefix}  {record['baseline']:<26} {timing}  {target} {verdict}  {comparison}"
