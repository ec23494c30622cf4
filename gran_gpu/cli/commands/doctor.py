"""``gran doctor``."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.diagnosis"]

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from gran_gpu.cli.options import AsJson, make_flag
from gran_gpu.cli.running import print_result
from gran_gpu.engine.diagnosis import Diagnosis, GpuDiagnosis, diagnose_installation
from gran_gpu.reports.layout import Grid, Report
from gran_gpu.settings import config


def doctor(
    verify: Annotated[bool, make_flag("--verify", "Check each GPU's results against the CPU's.")] = False,
    json: AsJson = False,
) -> None:
    """Show versions, threads, and the GPU or why there is none.

    Exits with 1 if --verify or GRAN_BACKEND=cupy needs a GPU and none works, or if a check fails.
    """
    with config(progress=sys.stderr.isatty()):
        diagnosis = diagnose_installation(verify=verify)
    print_result(asdict(diagnosis) if json else _build_report(diagnosis), as_json=json)
    has_failures = any(any(gpu.checks.values()) for gpu in diagnosis.gpus if gpu.checks)
    if has_failures or (diagnosis.gpu_problem and (verify or diagnosis.backend == "cupy")):
        raise typer.Exit(1)


def _build_report(diagnosis: Diagnosis) -> Report:
    report: Report = [
        f"System: {diagnosis.platform}",
        f"CPU: {diagnosis.threads} threads, {diagnosis.memory / 1e9:,.1f} GB of memory",
        f"Backend: {diagnosis.backend} (change it with --backend or GRAN_BACKEND)",
        Grid(
            ("package", "version"), [(name, version or "not installed") for name, version in diagnosis.versions.items()]
        ),
    ]
    if diagnosis.driver_cuda:
        report.append(f"Driver: supports CUDA {diagnosis.driver_cuda}")
    for device_id, gpu in enumerate(diagnosis.gpus):
        report += _describe_gpu(device_id, gpu)
    if diagnosis.gpu_problem:
        report += [f"GPU: none. {diagnosis.gpu_problem.rstrip('.')}.", "Everything also runs on the CPU."]
        report.append(Grid(("To use a GPU:",), [(step,) for step in diagnosis.remedy]))
    return report


def _describe_gpu(device_id: int, gpu: GpuDiagnosis) -> Report:
    details = f"{gpu.memory / 1e9:,.1f} GB, compute capability {gpu.compute_capability}, driver {gpu.driver}"
    report: Report = [f"GPU {device_id}: {gpu.name}, {details}"]
    if gpu.checks is not None:
        failures = [f"FAILED {name}: {failure}." for name, failure in gpu.checks.items() if failure]
        report += [f"{len(gpu.checks) - len(failures)} of {len(gpu.checks)} known-answer checks passed.", *failures]
    return report
