import ctypes
import json
from types import SimpleNamespace

import pytest

from gran_gpu.cli import main
from gran_gpu.engine import diagnosis, driver
from gran_gpu.engine.driver import Driver, list_installation_steps
from gran_gpu.engine.verification import iterate_checks


@pytest.fixture
def run_doctor(capsys):
    def run(*options):
        with pytest.raises(SystemExit) as exit_info:
            main(["doctor", *options])
        return exit_info.value.code, " ".join(capsys.readouterr().out.split())

    return run


@pytest.fixture
def _remove_gpu(monkeypatch):
    monkeypatch.setattr(diagnosis, "get_gpu_error", lambda: "CuPy is not installed")
    monkeypatch.setattr(diagnosis, "query_driver", lambda: Driver((12, 4), ((8, 6),)))


@pytest.mark.usefixtures("_remove_gpu")
def test_without_a_gpu_only_a_request_for_one_fails(run_doctor, monkeypatch):
    status, output = run_doctor()
    assert status == 0
    assert "CuPy is not installed" in output
    assert 'pip install ".[cuda12]"' in output
    assert json.loads(run_doctor("--json")[1])["driver_cuda"] == "12.4"
    assert run_doctor("--verify")[0] == 1
    monkeypatch.setenv("GRAN_BACKEND", "cupy")
    assert run_doctor()[0] == 1


@pytest.mark.parametrize(
    ("report", "builds", "expected"),
    [
        (None, [], ["No NVIDIA driver", ".[cuda13]"]),
        (Driver((11, 8), ()), [], ["Update it", ".[cuda13]"]),
        (Driver((13, 0), ((7, 5),)), [], [".[cuda13]"]),
        (Driver((13, 0), ((9, 0), (7, 0))), ["cupy-cuda13x"], ["below 7.5", "uninstall cupy-cuda13x", ".[cuda12]"]),
        (Driver((12, 2), ((9, 0),)), ["cupy-cuda12x"], [".[cuda12]", "nvidia-smi"]),
    ],
)
def test_installation_steps_follow_the_driver_and_the_gpus(report, builds, expected):
    steps = list_installation_steps(report, builds)
    assert [fragment in step for fragment, step in zip(expected, steps, strict=True)] == [True] * len(expected)


def test_driver_query_decodes_the_version_and_the_capabilities(monkeypatch):
    def returning(compute):
        return lambda result, *arguments: setattr(result._obj, "value", compute(*arguments))

    library = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDriverGetVersion=returning(lambda: 12080),
        cuDeviceGetCount=returning(lambda: 2),
        cuDeviceGet=returning(lambda ordinal: ordinal),
        cuDeviceGetAttribute=returning(lambda attribute, device: {75: [6, 9], 76: [1, 0]}[attribute][device]),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    assert driver.query_driver() == Driver((12, 8), ((6, 1), (9, 0)))


def test_verification_names_a_failed_check(run_doctor, cupy_double, monkeypatch):
    checks = [check for check in iterate_checks() if check.name.startswith(("array", "fused compose min float64"))]
    monkeypatch.setattr(diagnosis, "iterate_checks", lambda: checks)
    status, output = run_doctor("--verify")
    assert status == 0
    assert "2 of 2 known-answer checks passed" in output
    cupy_double.inject_fault("kernel:compose_tile", lambda arguments: arguments[-1].fill(0.5))
    status, output = run_doctor("--verify")
    assert status == 1
    assert "FAILED fused compose min float64: composition gives 0.5" in output


@pytest.mark.gpu
def test_a_correct_gpu_passes_every_check(run_doctor):
    status, output = run_doctor("--verify")
    assert status == 0, output
    assert f"{len(list(iterate_checks()))} known-answer checks passed" in output
