"""The double of ``cupy.cuda``: devices, streams, the memory pool and the runtime's queries."""

from cupy.cuda.runtime import CUDARuntimeError

from tests.cuda.double.machine import machine

_INVALID_DEVICE_STATUS = 101


class Device:
    __module__ = "cupy.cuda.device"

    def __init__(self, device=None):
        self.id = machine.current.device_id if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        previous_id = machine.current.device_id
        self.use()
        machine.current.previous_device_ids.append(previous_id)
        return self

    def __exit__(self, *exception):
        machine.current.device_id = machine.current.previous_device_ids.pop()

    def use(self):
        if not 0 <= self.id < len(machine.gpus):
            raise CUDARuntimeError(_INVALID_DEVICE_STATUS)
        machine.current.device_id = self.id
        return self

    def synchronize(self):
        machine.synchronize("Device.synchronize")

    @property
    def compute_capability(self):
        return "{}{}".format(*machine.get_gpu(self.id).compute_capability)

    @property
    def mem_info(self):
        gpu = machine.get_gpu(self.id)
        return gpu.total_bytes - gpu.used_bytes, gpu.total_bytes

    @property
    def attributes(self):
        gpu = machine.get_gpu(self.id)
        return {
            "ClockRate": gpu.clock_rate_khz,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxThreadsPerBlock": 1024,
            "MultiProcessorCount": gpu.multiprocessor_count,
            "SingleToDoublePrecisionPerfRatio": gpu.float64_slowdown,
            "WarpSize": 32,
        }


class Stream:
    """Work runs at once, so a stream only counts synchronizations."""

    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.is_non_blocking = non_blocking

    def __enter__(self):
        machine.current.streams.append(self)
        return self

    def __exit__(self, *exception):
        machine.current.streams.pop()

    def synchronize(self):
        machine.synchronize("Stream.synchronize")


Stream.null = Stream(null=True)


class MemoryPool:
    """The pool of the current device. It caches no free blocks."""

    def used_bytes(self):
        return machine.get_gpu().used_bytes

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass

    def get_limit(self):
        return machine.get_gpu().pool_limit_bytes

    def set_limit(self, size=None, fraction=None):
        gpu = machine.get_gpu()
        gpu.pool_limit_bytes = size if fraction is None else int(fraction * gpu.total_bytes)


def _get_device_properties(device):
    gpu = machine.get_gpu(device)
    major, minor = gpu.compute_capability
    return {
        "name": gpu.name.encode(),
        "uuid": gpu.uuid,
        "major": major,
        "minor": minor,
        "multiProcessorCount": gpu.multiprocessor_count,
        "totalGlobalMem": gpu.total_bytes,
    }


CUDA_MEMBERS = {
    "Device": Device,
    "Stream": Stream,
    "get_current_stream": lambda device_id=-1: (Stream.null, *machine.current.streams)[-1],
    "get_device_id": lambda: machine.current.device_id,
    "is_available": lambda: True,
}
RUNTIME_MEMBERS = {
    "deviceSynchronize": lambda: Device().synchronize(),
    "driverGetVersion": lambda: machine.driver_version,
    "getDevice": lambda: machine.current.device_id,
    "getDeviceCount": lambda: len(machine.gpus),
    "getDeviceProperties": _get_device_properties,
    "memGetInfo": lambda: Device().mem_info,
    "runtimeGetVersion": lambda: machine.runtime_version,
}
