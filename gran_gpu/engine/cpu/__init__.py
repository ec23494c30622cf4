"""The engine of vectorized Numba kernels, which run on a thread pool."""

__lazy_modules__ = [
    "gran_gpu.engine.cpu.neighbors",
    "gran_gpu.engine.cpu.semiring",
    "gran_gpu.engine.cpu.store",
    "gran_gpu.engine.cpu.sums",
]

from gran_gpu.engine.cpu.neighbors import find_neighbors
from gran_gpu.engine.cpu.semiring import compose_into
from gran_gpu.engine.cpu.store import store_similarities
from gran_gpu.engine.cpu.sums import compute_sums

__all__ = ["compose_into", "compute_sums", "find_neighbors", "store_similarities"]
