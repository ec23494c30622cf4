"""The engine of array-API calls on tiles, for NumPy, CuPy and any other conforming library."""

from gran_gpu.engine.portable.neighbors import find_neighbors
from gran_gpu.engine.portable.semiring import compose_into
from gran_gpu.engine.portable.store import store_similarities
from gran_gpu.engine.portable.sums import compute_sums

__all__ = ["compose_into", "compute_sums", "find_neighbors", "store_similarities"]
