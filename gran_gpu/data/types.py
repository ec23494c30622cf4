"""Static types of the data that users pass in."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Protocol, TypeGuard

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_array

    from gran_gpu.utils.types import Array


class FrameLike(Protocol):
    """A pandas or Polars data frame, or a pyarrow table."""

    @property
    def columns(self) -> Iterable[object]: ...

    @property
    def shape(self) -> tuple[int, ...]: ...


class SparseLike(Protocol):
    """A SciPy sparse array or matrix of any format."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def tocsr(self) -> csr_array: ...


type RawData = ArrayLike | FrameLike | SparseLike
type TargetLike = ArrayLike | FrameLike
type Matrix = Array | csr_array
type AttributeKind = Literal["numeric", "nominal", "set", "distribution", "identifier"]


def is_sparse(value: object) -> TypeGuard[csr_array]:
    """Whether ``value`` is a SciPy sparse array. This does not import SciPy, which is slow."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)
