"""Static types that the whole package shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Array = NDArray[Any]
"""An array of any array-API library, on any device. CuPy has no stubs, so it is checked against NumPy's interface."""

type BackendName = Literal["auto", "numpy", "cupy"]
type EngineName = Literal["auto", "portable", "fused"]
type FloatName = Literal["float32", "float64"]
type KernelName = Literal["gaussian", "exponential", "rational_quadratic", "linear"]
type MetricName = Literal["euclidean", "manhattan", "chebyshev", "cosine"]
type ScaleName = Literal["minmax", "standard"] | None
type DivergenceName = Literal["bhattacharyya", "hellinger", "inner_product"]
type TNormName = Literal["min", "product", "lukasiewicz", "cos"]
type TaskName = Literal["auto", "classification", "regression"]
type ProgressCallback = Callable[[str, int, int], None]
"""Receives a label, the amount of work completed, and the total."""
