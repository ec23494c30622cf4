"""Startup, settings, the Dask scheduler, and process termination."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu import criteria, settings
from gran_gpu.engine.formulas import KERNELS, METRICS, TNORMS
from gran_gpu.preprocessing.options import DIVERGENCES
from tests.cli.conftest import write

GRAN = sys.executable, "-m", "gran_gpu"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")


def evaluate_after_command(expression, *arguments):
    """Run the command in a new process, and return the printed value of ``expression`` at its exit."""
    script = f"import sys, atexit\natexit.register(lambda: print({expression}))\nimport gran_gpu.cli as cli\ncli.main()"
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return run.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [("--help", {"numpy", "rich"}), ("reduce sample:wine", set()), ("measure sample:wine", set())],
)
def test_startup_imports_no_heavy_module(arguments, forbidden_modules):
    loaded_modules = set(evaluate_after_command("*sys.modules", *arguments.split()).split())
    assert "typer" in loaded_modules
    assert not loaded_modules & {
        "numba",
        "cupy",
        "sklearn",
        "pandas",
        "pyarrow",
        "scipy",
        "matplotlib",
        *forbidden_modules,
    }


def test_plot_does_not_import_pyplot(tmp_path):
    loaded_modules = evaluate_after_command(
        "*sys.modules", "cluster", "sample:wine", "--plot", tmp_path / "tree.png"
    ).split()
    assert "matplotlib.figure" in loaded_modules
    assert "matplotlib.pyplot" not in loaded_modules


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/status")
def test_245057_rows_cluster_in_under_one_gigabyte(data_dir):
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    assert (
        int(evaluate_after_command(peak, "cluster", data_dir / "Skin_NonSkin.txt.gz", "--ignore", "last")) * 1024 < 1e9
    )


@posix_only
def test_closed_pipe_prints_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*GRAN, "cluster", "sample:wine"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert [line[:5] for line in run.stderr.splitlines()] == ["Read "]


@posix_only
def test_interrupt_exits_with_130_and_writes_no_file(gran, tmp_path):
    write("large.csv", np.random.default_rng(0).integers(0, 999, (60_000, 12)))
    with subprocess.Popen(
        [*GRAN, "measure", "large.csv", "--plot", "out.png"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        assert process.stderr.readline().startswith("Read ")
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert [path.name for path in tmp_path.iterdir()] == ["large.csv"]


def test_help_lists_every_choice(gran):
    assert gran("--version") == f"gran {gg.__version__}"
    for command, choices in (("reduce", [*criteria.NAMES, *KERNELS, *METRICS, *DIVERGENCES]), ("closure", TNORMS)):
        text = gran(command, "--help")
        assert [choice for choice in choices if choice not in text] == []


def test_options_become_settings(gran, monkeypatch):
    recorded_settings, reduct = [], gg.reduct

    def record_settings(*arguments, **options):
        recorded_settings.append(settings.get_settings())
        return reduct(*arguments, **options)

    monkeypatch.setattr(gg, "reduct", record_settings)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gran("reduce", "sample:wine", "--backend", "numpy", "--float32", "--threads", 1)
    assert recorded_settings == [settings.Settings(backend="numpy", dtype="float32", threads=1, progress=True)]


def test_scheduler_result_equals_local_result(gran):
    distributed = pytest.importorskip("distributed")
    arguments = "measure", "sample:wine", "--no-target", "--only", "0..2"
    local = gran.json(*arguments)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        remote = gran.json(*arguments, "--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 0
    np.testing.assert_allclose(remote["entropy"], local["entropy"])


@pytest.mark.parametrize("listens", [False, True])
def test_unresponsive_scheduler_is_an_error(gran, monkeypatch, listens):
    pytest.importorskip("distributed")
    monkeypatch.setattr("gran_gpu.cli.scheduler._TIMEOUT_SECONDS", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        assert "No Dask scheduler responds" in gran.error("cluster", "sample:wine", "--scheduler", address)


def test_scheduler_without_dask_names_the_extra(gran, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install "gran-gpu[dask]"' in gran.error("cluster", "sample:wine", "--scheduler", "unused")


@pytest.mark.gpu
def test_gpu_results_equal_cpu_results(gran):
    np.save("noise.npy", np.random.default_rng(0).random((9, 9)))
    keys = {"reduce": "scores", "measure": "entropy", "cluster": "labels", "closure": "closure"}
    for command, key in keys.items():
        file = "noise.npy" if command == "closure" else "sample:wine"
        on_gpu, on_cpu = (gran.json(command, file, "--backend", backend)[key] for backend in ("cupy", "numpy"))
        np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-9)
