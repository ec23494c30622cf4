"""The edges of tiles, shares and launches, on the emulator with tiny tiles. `tests/engine` covers the real sizes."""

import pytest

import gran_gpu as gg
from gran_gpu.engine import execution, pairwise
from gran_gpu.engine.cuda import sums, tiling
from tests.engine.cases import Case, check_composition, check_neighbors, check_sums, check_tiles

pytestmark = pytest.mark.cuda_offline

CHECKS = {
    "sums": lambda to_device: check_sums(Case(), to_device, 21, "one", slots="own"),
    "neighbors": lambda to_device: check_neighbors(Case(), to_device, 30, "candidates", 3),
    "store": lambda to_device: check_tiles(Case(), to_device, 21, "chain", "unrelated"),
    "composition": lambda to_device: check_composition("min", "float64", to_device, (11, 5, 18)),
}


@pytest.fixture
def double(unverified_double, monkeypatch):
    """Tiles of up to 8 × 8 objects and 2 columns, so that small inputs cross every edge."""
    for name, value in {"BLOCK_SIDE": 4, "STAGED_COLUMN_COUNT": 2, "MIN_SHARE_SIZE": 8, "BLOCKS_PER_LAUNCH": 4}.items():
        monkeypatch.setattr(tiling, name, value)
    monkeypatch.setattr(tiling, "STEPS_PER_LAUNCH", {"float64": 1})
    with gg.config(engine="fused"):
        yield unverified_double


@pytest.mark.parametrize("name", CHECKS)
def test_results_span_several_launches(double, name):
    CHECKS[name](double.cupy.asarray)
    assert double.counters.kernel_launch_count > 1


@pytest.mark.parametrize(("subsets", "slots", "query_count"), [("chain", "all", 0), ("unrelated", "classes", 9)])
def test_sums_of_other_layouts(double, subsets, slots, query_count):
    check_sums(Case(), double.cupy.asarray, 19, subsets, slots=slots, query_count=query_count)


def test_widths_that_take_several_passes(double, monkeypatch):
    monkeypatch.setattr(sums, "MAX_SUMS_IN_REGISTERS", 2)
    check_sums(Case(), double.cupy.asarray, 10, "chain", "geometric")


@pytest.mark.parametrize("mode", ["self", "queries", "classes"])
def test_neighbors_merge_across_shares(double, mode):
    check_neighbors(Case(), double.cupy.asarray, 40, "chain", 3, mode)


def test_symmetric_sums_of_query_ranges_add_up(double, monkeypatch):
    def execute_in_two_ranges(references, job):
        ranges = slice(0, 64), slice(64, job.query_count)
        return (sum(execution._run_in_process(references, job, query_range)[0] for query_range in ranges),)

    monkeypatch.setattr(pairwise, "execute_job", execute_in_two_ranges)
    check_sums(Case(), double.cupy.asarray, 75)


@pytest.mark.parametrize(
    ("check", "barrier_index", "barrier_count"),
    [
        *((CHECKS["sums"], index, 4) for index in range(3)),
        # The last barrier separates two segments. Where there are steps, their own barriers do that too.
        (lambda to_device: check_sums(Case(), to_device, 21, "empty", slots="own"), 3, 4),
        *((CHECKS["composition"], index, 2) for index in range(2)),
    ],
)
def test_a_missing_barrier_is_a_data_race(double, check, barrier_index, barrier_count):
    from tests.cuda.emulator import KernelError

    double.emulator.dropped_barrier = barrier_index
    with pytest.raises(KernelError, match="data race"):
        check(double.cupy.asarray)
    assert list(double.emulator.barrier_counts.values()) == [barrier_count]
