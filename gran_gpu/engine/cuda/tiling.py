"""The division of pairs among threads, blocks and launches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gran_gpu.engine.cuda.runtime import CudaRuntime
from gran_gpu.engine.threads import PAIRWISE_LABEL
from gran_gpu.progress import track_progress
from gran_gpu.utils.chunking import split_range

BLOCK_SIDE = 16
"""A block is a square of threads."""
STAGED_COLUMN_COUNT = 16
"""The number of columns in shared memory at a time."""
# About 20 ms on an H100. Workstation cards are slow in float64, and a display's watchdog allows two seconds.
STEPS_PER_LAUNCH = {"float32": 3e11, "float64": 3e10}
BLOCKS_PER_LAUNCH = 2048
MIN_SHARE_SIZE = 1024
_MAX_ROW_BLOCKS = 65535
_LAUNCHES_PER_SYNCHRONIZATION = 2
_REGISTERS_FOR_PAIRS = 64


class Tiling(NamedTuple):
    """The tile of one block, of which each thread holds ``rows`` × ``columns`` pairs in registers."""

    side: int
    depth: int
    """The number of staged columns."""
    rows: int
    columns: int
    run_length: int
    """A thread's columns come in runs of this length, so that it reads shared memory in wide loads."""

    @property
    def thread_count(self) -> int:
        return self.side**2

    @property
    def height(self) -> int:
        return self.side * self.rows

    @property
    def width(self) -> int:
        return self.side * self.columns


def select_tiling(dtype: str, values_per_pair: int) -> Tiling:
    """Return the largest tile that leaves a multiprocessor enough registers for a second block."""
    pair_count = _REGISTERS_FOR_PAIRS // (values_per_pair * (2 if dtype == "float64" else 1))
    rows, columns = next((shape for shape in ((8, 8), (4, 8), (4, 4)) if shape[0] * shape[1] <= pair_count), (2, 4))
    # One thread fetches each object of a tile, so a small block has room only for a small tile.
    rows, columns = min(rows, BLOCK_SIDE // 2), min(columns, BLOCK_SIDE // 2)
    return Tiling(BLOCK_SIDE, STAGED_COLUMN_COUNT, rows, columns, min(columns, 2 if dtype == "float64" else 4))


class Launch(NamedTuple):
    """The rows of one launch, and how its blocks divide the work."""

    rows: slice
    grid: tuple[int, int, int]
    """The number of blocks by batch of subsets, by rows, and by share of the columns."""
    share_size: int


def plan_launches(
    runtime: CudaRuntime,
    tiling: Tiling,
    dtype: str,
    rows: slice,
    column_count: int,
    steps_per_pair: int,
    batch_count: int = 1,
    max_share_count: int = BLOCKS_PER_LAUNCH,
) -> Iterator[Launch]:
    """Yield short launches that cover ``rows``. Splitting the columns too keeps the device busy when rows are few."""
    row_block_count = int(STEPS_PER_LAUNCH[dtype] / max(1, tiling.height * column_count * steps_per_pair))
    chunks = split_range(rows.start, rows.stop, tiling.height * min(max(1, row_block_count), _MAX_ROW_BLOCKS))
    with track_progress(PAIRWISE_LABEL, len(chunks)) as advance:
        for launch_count, chunk in enumerate(chunks if column_count else (), 1):
            block_count = -(-(chunk.stop - chunk.start) // tiling.height)
            share_count = min(BLOCKS_PER_LAUNCH // (block_count * batch_count), column_count // MIN_SHARE_SIZE)
            share_size = -(-column_count // (max(1, min(share_count, max_share_count)) * tiling.width)) * tiling.width
            yield Launch(chunk, (batch_count, block_count, -(-column_count // share_size)), share_size)
            if launch_count % _LAUNCHES_PER_SYNCHRONIZATION == 0:
                runtime.wait()  # so that Ctrl-C and the progress bar follow the device, not the queue
            advance(1)
