"""Every kind of kernel compiles for real GPUs, with the argument types of its launch, and stays in registers."""

import numpy as np
import pytest

import gran_gpu as gg
from gran_gpu.engine import pairwise, semiring
from gran_gpu.engine.types import SubsetBatch
from tests.engine.cases import Case

pytestmark = pytest.mark.cuda_offline

GEOMETRIC_WIDTHS = list(2 / np.sqrt(2) ** np.arange(12))
ALL_ATTRIBUTES, CANDIDATES = SubsetBatch(range(6)), SubsetBatch.from_candidates((0,), (1, 2, 3))
# A multiprocessor has 65,536 registers, so two blocks of 256 threads fit.
MAX_REGISTERS = 128


def run_sums(cupy, case, subsets, widths, row_count=1):
    list(
        pairwise.compute_kernel_sums(
            case.build(9, cupy.asarray)[0], subsets, case.kernel, widths, np.ones((row_count, 9))
        )
    )


def run_neighbors(cupy, case, subsets):
    list(pairwise.find_nearest_neighbors(case.build(9, cupy.asarray)[0], subsets, labels=cupy.arange(9)))


def run_store(cupy, case):
    pairwise.compute_tiles(case.build(9, cupy.asarray)[0], ALL_ATTRIBUTES, case.kernel, [1.0])


def run_composition(cupy, tnorm, dtype):
    semiring.compose_into(*(cupy.zeros((4, 4), dtype) for _ in range(3)), tnorm)


JOBS = {
    "sums-float32": (run_sums, Case(dtype="float32"), ALL_ATTRIBUTES, [1.0]),
    "sums-candidates-float32": (run_sums, Case("mixed", kernel="within", dtype="float32"), CANDIDATES, [1.0]),
    "sums-12-widths-float64": (run_sums, Case("mixed"), CANDIDATES, GEOMETRIC_WIDTHS),
    "sums-distributions-float64": (
        run_sums,
        Case("distributions", "manhattan", kernel="exponential"),
        ALL_ATTRIBUTES,
        [1.0],
        2,
    ),
    "neighbors-float32": (run_neighbors, Case(dtype="float32"), ALL_ATTRIBUTES),
    "neighbors-candidates-float64": (run_neighbors, Case("mixed", "chebyshev"), CANDIDATES),
    "store-float32": (run_store, Case("distributions", divergence="inner_product", kernel="linear", dtype="float32")),
    "store-float64": (run_store, Case(kernel="rational_quadratic")),
    "compose-min-float32": (run_composition, "min", "float32"),
    "compose-cos-float64": (run_composition, "cos", "float64"),
}


def compile_job(double, monkeypatch, name, architecture):
    """Run a job on the double, with each launch replaced by a compilation."""
    from tests.cuda.emulator import _get_cuda_type
    from tests.cuda.offline_compiler import compile_kernel

    kernels = []

    def compile_launch(function, grid, block, arguments):
        kernels.append(compile_kernel(function, tuple(map(_get_cuda_type, arguments)), architecture))

    monkeypatch.setattr(double.emulator, "launch", compile_launch)
    run, *arguments = JOBS[name]
    with gg.config(engine="fused"):
        run(double.cupy, *arguments)
    return kernels


@pytest.mark.parametrize(
    ("name", "architecture"),
    [*((name, "sm_90") for name in JOBS), ("sums-float32", "sm_75"), ("neighbors-float32", "sm_80")],
)
def test_kernel_compiles_without_spills_for_two_blocks_per_multiprocessor(
    unverified_double, monkeypatch, name, architecture
):
    kernels = compile_job(unverified_double, monkeypatch, name, architecture)
    assert kernels
    for kernel in kernels:
        assert kernel.spilled_bytes == kernel.stack_bytes == 0
        assert kernel.register_count <= MAX_REGISTERS
