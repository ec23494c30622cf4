"""Small, fixed computations that `verification` runs on both a GPU and the CPU.

Each returns named results with a tolerance, where 0 demands equality.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gran_gpu.engine.formulas import compute_kernel_parameters
from gran_gpu.engine.jobs import (
    Engine,
    NeighborReduction,
    PairwiseJob,
    Reduction,
    StoreReduction,
    SumReduction,
    run_job,
)
from gran_gpu.engine.types import ColumnType, FeatureMatrix, KernelSignature, SubsetBatch
from gran_gpu.utils.arrays import get_namespace, scatter_values, segment_min, segment_sum
from gran_gpu.utils.types import Array

type ToDevice = Callable[[np.ndarray], Array]
type Results = dict[str, tuple[Array, float]]

# A float64 result that passed through float32 fails by a wide margin.
_TOLERANCES = {"float32": 2e-4, "float64": 1e-11}
# More than one tile of each engine, and a multiple of none.
_OBJECT_COUNT = 150
_PRODUCT_COLUMN_COUNT = 40


def compute_array_operations(to_device: ToDevice) -> Results:
    """Run the sorts, scans, scatters, reductions and linear algebra that the package takes from the array library."""
    rng, size, segment_count = np.random.default_rng(0), 3000, 40
    values, ids = to_device(rng.normal(size=size)), to_device(rng.integers(segment_count, size=size))
    keys, order = to_device((1 << 60) + rng.integers(500, size=size)), to_device(rng.permutation(size))
    xp, tolerance = get_namespace(values), _TOLERANCES["float64"]
    with_nan, words = xp.where(ids == 0, xp.nan, values), xp.astype(keys, xp.uint64)
    exact = {
        "float64 segment minimum": segment_min(values, ids, segment_count + 1, xp.inf),
        "float32 segment minimum": segment_min(xp.astype(values, xp.float32), ids, segment_count + 1, xp.inf),
        "int64 segment minimum": segment_min(keys, ids, segment_count + 1, 1 << 62),
        "segment sizes": segment_sum(None, ids, segment_count + 1),
        "scatter": scatter_values(xp.zeros_like(values), order, values),
        "sort": xp.sort(values),
        "stable argsort": xp.argsort(keys, stable=True),
        "stable argsort along an axis": xp.argsort(xp.reshape(ids, (30, -1)), axis=1, stable=True),
        "unique values": xp.unique_counts(keys).values,
        "unique counts": xp.unique_counts(keys).counts,
        "unique inverse": xp.unique_inverse(keys).inverse_indices,
        "searchsorted": xp.searchsorted(xp.sort(keys), keys, side="right"),
        "integer cumulative sum": xp.cumulative_sum(ids),
        "integer division": keys // 1_000_003 + keys % 1_000_003,
        "bitwise operations": ((words >> 3) ^ words) & (words << 1),
        "nonzero": xp.nonzero(values > 0)[0],
        "first of tied maxima": xp.argmax(xp.reshape(ids, (30, -1)), axis=1),
        "maximum with NaN": xp.isnan(xp.max(xp.reshape(with_nan, (100, -1)), axis=1)),
    }
    matrix = xp.reshape(values, (-1, 20))
    gram = matrix.T @ matrix / matrix.shape[0]
    singles = xp.astype(matrix, xp.float32)
    rounded = {
        "segment sum": segment_sum(values, ids, segment_count),
        "cumulative sum": xp.cumulative_sum(values),
        "exp, log and sqrt": xp.exp(values) + xp.log2(xp.abs(values)) + xp.sqrt(xp.abs(values)),
        "float64 matrix product": gram,
        "Cholesky factor": xp.linalg.cholesky(gram),
        "eigenvalues": xp.linalg.eigh(gram)[0],
        "linear solve": xp.linalg.solve(gram, matrix[:20, :]),
    }
    return {
        **{name: (result, 0) for name, result in exact.items()},
        **{name: (result, tolerance) for name, result in rounded.items()},
        "float32 matrix product": (singles.T @ singles, _TOLERANCES["float32"]),  # TF32 would fail
    }


def compute_pairwise(
    signature: KernelSignature,
    reduction_name: str,
    kernel: str,
    uses_product: bool,
    engine: Engine,
    to_device: ToDevice,
) -> Results:
    """Run one reduction over features that have every column type of ``signature``."""
    features = _make_features(signature, _PRODUCT_COLUMN_COUNT if uses_product else 3, to_device)
    # The radius is midway between two values that the distances on the grid can take.
    parameters = compute_kernel_parameters(kernel or "distance", [2.51 if uses_product else 0.77], signature.dtype)
    values = np.random.default_rng(1).uniform(0.5, 2, (1, _OBJECT_COUNT)).astype(signature.dtype)
    reductions: dict[str, Reduction] = {
        "sums": SumReduction(kernel, parameters, to_device(values)),
        "neighbors": NeighborReduction(3),
        "store": StoreReduction(kernel, parameters),
    }
    everything = slice(0, _OBJECT_COUNT)
    job = PairwiseJob(
        SubsetBatch(features.attributes).build_plan(features),
        reductions[reduction_name],
        _OBJECT_COUNT,
        everything,
        classes=np.arange(_OBJECT_COUNT) // 110 if reduction_name == "sums" else None,
        allows_product=uses_product,
    )
    first, *others = run_job(engine, features, job, everything)
    results = {reduction_name: (first, _TOLERANCES[signature.dtype])}
    # Grid distances are exact, so ties must resolve alike. Roots and logarithms would let rounding decide.
    if others and signature.max_column_type <= ColumnType.NOMINAL:
        results["neighbor indices"] = others[0], 0
    return results


def _make_features(signature: KernelSignature, numeric_count: int, to_device: ToDevice) -> FeatureMatrix:
    rng, max_type = np.random.default_rng(0), min(signature.max_column_type, ColumnType.GROUP_END_DIVERGENCE)
    columns, column_types = (
        [rng.integers(17, size=(numeric_count, _OBJECT_COUNT)) / 16],
        [ColumnType.NUMERIC] * numeric_count,
    )
    if max_type >= ColumnType.NOMINAL:
        columns.append(rng.integers(3, size=(1, _OBJECT_COUNT)).astype(float))
        column_types.append(ColumnType.NOMINAL)
    for end_type in (ColumnType.GROUP_END_NORM, ColumnType.GROUP_END_DIVERGENCE):
        if max_type >= end_type:
            columns.append(np.sqrt(rng.dirichlet([2, 2], _OBJECT_COUNT).T))
            column_types += [ColumnType.GROUP_MEMBER, end_type]
    values = to_device(np.concatenate(columns).astype(signature.dtype))
    offsets = np.array([0, len(column_types)])
    return FeatureMatrix(values, np.array(column_types), offsets, signature.metric, signature.divergence)


def compute_composition(tnorm: str, dtype: str, engine: Engine, to_device: ToDevice) -> Results:
    """Run one max-T product."""
    rng = np.random.default_rng(0)
    left, right = (to_device(rng.random(shape).astype(dtype)) for shape in ((_OBJECT_COUNT, 21), (21, 70)))
    result = to_device(np.zeros((_OBJECT_COUNT, 70), dtype))
    engine.compose_into(result, left, right, tnorm)
    return {"composition": (result, _TOLERANCES[dtype])}


def compute_stack(tnorm: str, dtype: str, engine: Engine, to_device: ToDevice) -> Results:
    """Compose and close a stack of matrices that each have more cells than a block has threads."""
    rng = np.random.default_rng(0)
    # The cosine t-norm magnifies rounding errors near 1.
    squares, right = (to_device(rng.uniform(0, 0.99, (3, 17, columns)).astype(dtype)) for columns in (17, 5))
    products = to_device(np.zeros(right.shape, dtype))
    engine.compose_into(products, squares, right, tnorm)
    engine.compose_into(squares, squares, squares, tnorm)
    return {"composition": (products, _TOLERANCES[dtype]), "closure": (squares, _TOLERANCES[dtype])}
