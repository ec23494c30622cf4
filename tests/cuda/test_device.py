"""Whole jobs give the CPU's results on a GPU."""

import json

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.cli import main

pytestmark = pytest.mark.gpu

JOBS = {
    "profile": lambda data, labels: gg.uncertainty_profile(data).entropy,
    "approximations": lambda data, labels: gg.approximations(gg.kernel_relation(data), labels).lower,
    "hierarchy": lambda data, labels: gg.hierarchy(gg.kernel_relation(data)).distances,
    "closure": lambda data, labels: gg.transitive_closure(np.resize(data, (84, 84)), tnorm="product"),
    "entropies": lambda data, labels: gg.double_granule_entropy(data, labels, bins=2, level="meso"),
    "reduct": lambda data, labels: gg.reduct(data, labels).attributes,
    "kernel_loss": lambda data, labels: gg.reduct(data[:, :5], labels, criterion="kernel_loss").attributes,
}


@pytest.fixture
def is_emulated(request, _provide_gpu):
    return "cupy_double" in request.fixturenames


@pytest.fixture
def data(is_emulated):
    """Several tiles in each direction. The emulator gets fewer rows, because it is thousands of times slower."""
    return np.random.default_rng(0).random((600 if is_emulated else 3000, 12))


@pytest.mark.parametrize("name", JOBS)
def test_job_on_host_data_matches_the_cpu(data, name):
    labels = (data[:, 0] + data[:, 3] > 1).astype(int)
    with gg.config(backend="numpy"):
        expected = JOBS[name](data, labels)
    with gg.config(backend="cupy", engine="fused"):
        result = JOBS[name](data, labels)
    assert type(result) is type(expected)
    np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-12)


def test_job_on_a_non_blocking_stream_matches_the_cpu(data):
    import cupy

    with cupy.cuda.Stream(non_blocking=True), gg.config(engine="fused"):
        cardinalities = gg.kernel_relation(cupy.asarray(data), width=0.5).cardinalities().get()
    np.testing.assert_allclose(cardinalities, gg.kernel_relation(data, width=0.5).cardinalities(), rtol=1e-12)


def test_nearly_full_device_gets_smaller_batches(data):
    import cupy

    pool, widths = cupy.get_default_memory_pool(), np.linspace(0.1, 1, 20)
    expected = gg.uncertainty_profile(data, widths=widths).entropy
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 3500 * len(data))  # less than all subsets need at once
    try:
        with gg.config(engine="fused"):
            entropy = gg.uncertainty_profile(cupy.asarray(data), widths=widths).entropy
    finally:
        pool.set_limit(size=0)
    np.testing.assert_allclose(entropy.get(), expected, rtol=1e-9)


def test_matrix_larger_than_the_device_raises_too_large_error():
    import cupy

    with pytest.raises(gg.TooLargeError, match="GB"):
        gg.kernel_relation(cupy.zeros((400_000, 1)), width=1).to_dense()


def test_matrix_of_more_than_two_billion_cells(real_gpu):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 12e9:
        pytest.skip("needs 12 GB on the device")
    data = cupy.linspace(0, 1, 47_000, dtype="float32")[:, None]
    last_row = gg.kernel_relation(data, kernel="linear", width=1).to_dense()[-1, ::1000].get()
    np.testing.assert_allclose(last_row, data[::1000, 0].get(), atol=1e-6)


def reduce_magic04(data_dir, capsys, *options):
    with pytest.raises(SystemExit) as exit_info:
        main(["reduce", str(data_dir / "magic04.data.gz"), "--target", "last", "--json", *options])
    output = capsys.readouterr()
    assert exit_info.value.code == 0, output.err
    return json.loads(output.out)


def check_magic04_selection(data_dir, capsys, *options):
    expected, result = (reduce_magic04(data_dir, capsys, *options, "--backend", name) for name in ("numpy", "cupy"))
    assert result["attributes"] == expected["attributes"] != []
    np.testing.assert_allclose(result["scores"], expected["scores"], rtol=1e-6)


def test_reduce_command_on_magic04_selects_what_the_cpu_selects(data_dir, capsys, request, is_emulated):
    check_magic04_selection(data_dir, capsys)
    if is_emulated:
        assert request.getfixturevalue("cupy_double").counters.launch_count > 100


def test_kernel_loss_on_magic04_selects_what_the_cpu_selects(real_gpu, data_dir, capsys):
    """This also passes on the emulator, but takes most of a minute there."""
    with gg.config(engine="fused"):
        check_magic04_selection(data_dir, capsys, "--criterion", "kernel_loss")
