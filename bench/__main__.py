"""Run the CPU benchmarks: ``python -m bench [JOB ...]``."""

import argparse
import json
import pkgutil
from importlib import import_module
from pathlib import Path

from bench import jobs
from bench.harness import JOBS, format_record, run_benchmark


def main():
    for module in pkgutil.iter_modules(jobs.__path__):
        import_module(f"bench.jobs.{module.name}")

    parser = argparse.ArgumentParser(prog="python -m bench", description="Time each job beside its baselines.")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--dry", action="store_true", help="use tiny sizes, to check the benchmarks themselves")
    parser.add_argument("--alone", action="store_true", help="omit the baselines")
    parser.add_argument("--budget", type=float, default=4, help="the seconds to spend repeating each call")
    parser.add_argument("--json", type=Path, help="also write the records to this file")
    options = parser.parse_args()
    if unknown_jobs := set(options.jobs) - set(JOBS):
        parser.error(f"unknown job {unknown_jobs.pop()!r}")

    records = []
    for name in options.jobs or JOBS:
        for benchmark in JOBS[name](0.02 if options.dry else 1):
            benchmark.baselines = [] if options.alone else benchmark.baselines
            for record in run_benchmark(benchmark, budget_seconds=options.budget, max_repeats=1 if options.dry else 7):
                print(format_record(record), flush=True)
                records.append(record)
    if options.json:
        options.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()
