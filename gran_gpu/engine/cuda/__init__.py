"""The engine of cupyx.jit kernels. Tiles of objects pass through shared memory, and pairs stay in registers."""

__lazy_modules__ = [
    "gran_gpu.engine.cuda.neighbors",
    "gran_gpu.engine.cuda.semiring",
    "gran_gpu.engine.cuda.store",
    "gran_gpu.engine.cuda.sums",
]

from gran_gpu.engine.cuda.neighbors import find_neighbors
from gran_gpu.engine.cuda.semiring import compose_into
from gran_gpu.engine.cuda.store import store_similarities
from gran_gpu.engine.cuda.sums import compute_sums

__all__ = ["compose_into", "compute_sums", "find_neighbors", "store_similarities"]
