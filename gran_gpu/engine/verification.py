"""Known-answer checks of a GPU against the CPU, and the cache of their verdicts."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.engine.known_answers", "hashlib", "json"]

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from gran_gpu.engine import cuda, portable
from gran_gpu.engine.devices import get_device_properties
from gran_gpu.engine.formulas import KERNELS, METRICS, TNORMS
from gran_gpu.engine.jobs import Engine, NeighborReduction, PairwiseJob, SumReduction
from gran_gpu.engine.known_answers import compute_array_operations, compute_composition, compute_pairwise, compute_stack
from gran_gpu.engine.types import GROUP_END_DIVERGENCE, NOMINAL, NUMERIC, KernelSignature
from gran_gpu.settings import Settings, use_settings
from gran_gpu.utils.arrays import to_host, upload_array
from gran_gpu.utils.types import Array
from gran_gpu.version import __version__

type Computation = Callable[[Engine, Callable[[np.ndarray], Array]], dict[str, tuple[Array, float]]]
"""From an engine, and a function that moves an input to its device, to named results and their tolerances."""

_verdicts: dict[Path, str | None] = {}


@dataclass(frozen=True)
class Check:
    """A computation whose results on a GPU must match those of the portable engine on the CPU."""

    name: str
    engine: Engine = field(compare=False)
    compute: Computation = field(compare=False)

    @classmethod
    def for_reduction(
        cls, engine: Engine, signature: KernelSignature, reduction: str, kernel: str, uses_product: bool
    ) -> Self:
        """Build the check of ``"sums"``, ``"neighbors"`` or ``"store"``."""
        words = [_get_engine_name(engine), reduction, kernel, signature.dtype, signature.metric]
        words += [f"column-type-{signature.max_column_type}"] * (signature.max_column_type > NUMERIC)
        words += [signature.divergence] * (signature.max_column_type >= GROUP_END_DIVERGENCE) + [
            "product"
        ] * uses_product
        return cls(
            " ".join(filter(None, words)),
            engine,
            partial(compute_pairwise, signature, reduction, kernel, uses_product),
        )

    @classmethod
    def for_job(cls, engine: Engine, signature: KernelSignature, job: PairwiseJob) -> Self:
        """Build the check of the primitive that runs ``job``."""
        uses_product = job.allows_product and engine is portable
        if isinstance(job.reduction, NeighborReduction):
            return cls.for_reduction(engine, signature, "neighbors", "", uses_product)
        reduction = "sums" if isinstance(job.reduction, SumReduction) else "store"
        return cls.for_reduction(engine, signature, reduction, job.reduction.kernel, uses_product)

    @classmethod
    def for_composition(cls, engine: Engine, tnorm: str, dtype: str, *, is_stack: bool = False) -> Self:
        """Build the check of the max-T product of two matrices, or of the products and closures of a stack."""
        name = f"{_get_engine_name(engine)} {'stack' if is_stack else 'compose'} {tnorm} {dtype}"
        return cls(name, engine, partial(compute_stack if is_stack else compute_composition, tnorm, dtype))


ARRAY_CHECK = Check("array operations", portable, lambda engine, to_device: compute_array_operations(to_device))


def _get_engine_name(engine: Engine) -> str:
    return "portable" if engine is portable else "fused"


def iterate_checks() -> Iterator[Check]:
    """Yield checks that cover each reduction, kernel, metric, column type and t-norm, in both engines and dtypes."""
    yield ARRAY_CHECK
    for engine, dtype in product((portable, cuda), ("float32", "float64")):
        numeric = KernelSignature(dtype, "euclidean", NUMERIC, "bhattacharyya")
        for kernel in (*KERNELS, "within"):
            yield Check.for_reduction(engine, numeric, "sums", kernel, False)
        for metric, max_column_type in zip(METRICS, (NUMERIC, NOMINAL, GROUP_END_DIVERGENCE, NUMERIC), strict=True):
            signature = numeric._replace(metric=metric, max_column_type=max_column_type)
            yield Check.for_reduction(engine, signature, "neighbors", "", False)
            yield Check.for_reduction(engine, signature, "store", "distance", False)
        if engine is portable:
            yield Check.for_reduction(engine, numeric, "sums", "gaussian", True)
        for tnorm, is_stack in product(TNORMS, (False, True)):
            yield Check.for_composition(engine, tnorm, dtype, is_stack=is_stack)


def get_check_failure(check: Check, *, refresh: bool = False) -> str | None:
    """Return why CuPy's current GPU fails ``check``, or None. Unless ``refresh``, a cached verdict is reused."""
    path = _get_verdict_path(check.name, tuple(describe_environment().values()), get_cache_directory())
    if not refresh and path not in _verdicts:
        with suppress(OSError, ValueError, KeyError, TypeError):
            _verdicts[path] = json.loads(path.read_text("utf-8"))["failure"]
    if refresh or path not in _verdicts:
        try:
            _verdicts[path] = _compare_with_cpu(check)
        except MemoryError:
            raise
        except Exception as error:
            # A crash may be transient, or be fixed by installing a library, so it is not written to disk.
            _verdicts[path] = f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
            return _verdicts[path]
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"version": 1, "check": check.name, "failure": _verdicts[path]}), "utf-8")
    return _verdicts[path]


def _compare_with_cpu(check: Check) -> str | None:
    with use_settings(Settings()):
        expected_results = check.compute(portable, np.asarray)
        actual_results = check.compute(check.engine, upload_array)
    for name, (expected, tolerance) in expected_results.items():
        actual = to_host(actual_results[name][0])
        if actual.shape != expected.shape:
            return f"{name} has shape {actual.shape}, but {expected.shape} on the CPU"
        matches = np.isclose(actual, expected, rtol=tolerance, atol=tolerance) if tolerance else actual == expected
        if not matches.all():
            return f"{name} gives {actual[~matches][0].item()!r} where the CPU gives {expected[~matches][0].item()!r}"
    return None


def describe_environment() -> dict[str, str]:
    """Return everything that a verdict depends on, for CuPy's current GPU."""
    import cupy

    device = get_device_properties()
    return {
        "gpu": device.name,
        "gpu_uuid": device.uuid,
        "driver": device.driver_version,
        "cuda_runtime": str(cupy.cuda.runtime.runtimeGetVersion()),
        "cupy": cupy.__version__,
        "gran_gpu": __version__,
    }


def get_cache_directory() -> Path:
    """Return ``GRAN_CACHE_DIR``, or ``gran_gpu`` in the user's cache directory."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    return Path(os.environ.get("GRAN_CACHE_DIR") or Path(user_cache, "gran_gpu"))


@cache
def _get_verdict_path(check_name: str, environment: tuple[str, ...], directory: Path) -> Path:
    return directory / "verdicts" / f"{hashlib.sha256(repr((environment, check_name)).encode()).hexdigest()[:32]}.json"
