"""The state of the simulated GPUs: their properties, their memory, and counters of what they were asked to do."""

import threading
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from cupy.cuda.memory import OutOfMemoryError

from tests.cuda.emulator import CudaEmulator

_ALLOCATION_UNIT = 512


@dataclass
class Counters:
    """What the GPUs did. An array operation counts as one launch, although CuPy needs several for some."""

    launches: Counter = field(default_factory=Counter)
    """By operation. A ``cupyx.jit`` kernel is ``"kernel:"`` and the name of its function."""
    synchronizations: Counter = field(default_factory=Counter)
    """By operation."""
    host_to_device_bytes: int = 0
    device_to_host_bytes: int = 0
    device_to_device_bytes: int = 0
    pinned_bytes: int = 0
    """The largest pinned host buffer that ``asarray`` needed. CuPy's pool keeps it."""
    peak_bytes: int = 0
    """The most memory in use on one GPU."""

    @property
    def launch_count(self):
        return self.launches.total()

    @property
    def kernel_launch_count(self):
        return sum(count for name, count in self.launches.items() if name.startswith("kernel:"))

    @property
    def synchronization_count(self):
        return self.synchronizations.total()


@dataclass
class Gpu:
    """One GPU, by default an H100."""

    uuid: bytes
    name: str = "NVIDIA H100 80GB HBM3"
    compute_capability: tuple[int, int] = (9, 0)
    total_bytes: int = 80 << 30
    multiprocessor_count: int = 132
    clock_rate_khz: int = 1_980_000
    float64_slowdown: int = 2
    pool_limit_bytes: int = 0
    used_bytes: int = 0


class Allocation:
    """Memory on the current GPU, which is released with the last array that views it."""

    size_bytes = 0

    def __init__(self, size_bytes):
        self.device_id, self.gpu = machine.current.device_id, machine.get_gpu()
        size_bytes = -(-size_bytes // _ALLOCATION_UNIT) * _ALLOCATION_UNIT
        if self.gpu.used_bytes + size_bytes > min(self.gpu.total_bytes, self.gpu.pool_limit_bytes or float("inf")):
            raise OutOfMemoryError(size_bytes, self.gpu.used_bytes, self.gpu.pool_limit_bytes)
        self.size_bytes = size_bytes
        self.gpu.used_bytes += size_bytes
        machine.counters.peak_bytes = max(machine.counters.peak_bytes, self.gpu.used_bytes)

    def __del__(self):
        self.gpu.used_bytes -= self.size_bytes


class _ThreadState(threading.local):
    def __init__(self):
        self.device_id, self.previous_device_ids, self.streams = 0, [], []


class Machine:
    """Two GPUs, and each host thread's current device and stream."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.gpus = [Gpu(uuid=bytes([device_id + 1] * 16)) for device_id in range(2)]
        self.driver_version = self.runtime_version = 13000
        self.random = np.random.default_rng(0)
        self.current, self.counters, self.emulator, self.faults = _ThreadState(), Counters(), CudaEmulator(), {}

    def get_gpu(self, device_id=None):
        return self.gpus[self.current.device_id if device_id is None else device_id]

    def record_launch(self, name, result=None):
        """Count a launch, and return its NumPy ``result`` with any injected fault."""
        self.counters.launches[name] += 1
        if name in self.faults and (replacement := self.faults[name](result)) is not None:
            return replacement
        return result

    def synchronize(self, name, count=1):
        self.counters.synchronizations[name] += count


machine = Machine()
