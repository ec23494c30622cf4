"""Settings for where and how work runs. They are local to a thread or task, and they nest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any, get_args

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.types import BackendName, EngineName, FloatName, ProgressCallback
from gran_gpu.utils.validation import validate_choice, validate_count

if TYPE_CHECKING:
    from distributed import Client
    from numpy.typing import DTypeLike

BACKENDS = get_args(BackendName.__value__)
ENGINES = get_args(EngineName.__value__)


@dataclass(frozen=True)
class Settings:
    """The value of every option of `config`."""

    backend: BackendName = "auto"
    engine: EngineName = "auto"
    dtype: FloatName | None = None
    threads: int | None = None
    memory: int | None = None
    executor: Client | None = None
    progress: ProgressCallback | bool | None = None
    explicit_options: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    """The options that an enclosing `config` block names."""

    def __post_init__(self) -> None:
        validate_choice("backend", self.backend, BACKENDS)
        validate_choice("engine", self.engine, ENGINES)
        validate_choice("dtype", self.dtype, (None, *get_args(FloatName.__value__)))
        for name in ("threads", "memory"):
            if getattr(self, name) is not None:
                validate_count(name, getattr(self, name), minimum=1)
        if self.executor is not None and not hasattr(self.executor, "scatter"):
            raise InputError(Parameter("executor"), f" is {self.executor!r}, but must be a dask.distributed Client.")
        if not (callable(self.progress) or self.progress in (None, True, False)):
            raise InputError(
                Parameter("progress"), f" is {self.progress!r}, but must be True or a function (label, done, total)."
            )

    @property
    def thread_count(self) -> int:
        """The number of CPU threads to use."""
        available_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or available_count or 1

    def __getstate__(self) -> dict[str, object]:
        # A Dask client and a progress callback belong to the process that created them.
        return vars(self) | {"executor": None, "progress": None if callable(self.progress) else self.progress}


_active_settings: ContextVar[Settings | None] = ContextVar("gran_gpu.settings", default=None)


def get_settings() -> Settings:
    """Return the settings of the innermost `config` block, or the defaults."""
    if (settings := _active_settings.get()) is not None:
        return settings
    backend: Any = os.environ.get("GRAN_BACKEND", "").strip().lower() or "auto"
    if backend not in BACKENDS:
        raise InputError(f"GRAN_BACKEND is {backend!r}, but must be one of {', '.join(map(repr, BACKENDS))}.")
    return Settings(backend)


@contextmanager
def use_settings(settings: Settings) -> Iterator[Settings]:
    """Replace all settings inside a ``with`` block."""
    token = _active_settings.set(settings)
    try:
        yield settings
    finally:
        _active_settings.reset(token)


def merge_settings(stored_settings: Settings) -> Settings:
    """Override the settings that a lazy object stored by the options that the caller's `config` blocks name."""
    active = get_settings()
    overrides = {name: getattr(active, name) for name in active.explicit_options}
    return replace(stored_settings, **overrides, explicit_options=active.explicit_options)


def config(
    *,
    backend: BackendName | None = None,
    engine: EngineName | EllipsisType = ...,
    dtype: DTypeLike | EllipsisType | None = ...,
    threads: int | EllipsisType | None = ...,
    memory: float | EllipsisType | None = ...,
    executor: Client | EllipsisType | None = ...,
    progress: ProgressCallback | bool | EllipsisType | None = ...,
) -> AbstractContextManager[Settings]:
    """Change settings inside a ``with`` block. An option that is not named keeps its value.

    A lazy relation stores the settings that it was created under. An option that is named when the relation is used
    overrides the stored value.

    Parameters
    ----------
    backend : {"auto", "numpy", "cupy"}, optional
        Where to compute. ``"auto"`` leaves a device array on its device, and sends host data to a verified GPU if the
        job fits and is estimated to finish sooner. The others never fall back. ``GRAN_BACKEND`` sets the default.
    engine : {"auto", "portable", "fused"}, optional
        ``"portable"`` uses array-API calls and ``"fused"`` compiled kernels. ``"auto"`` selects by the job's size.
    dtype : {"float32", "float64", None}, optional
        The precision of pairwise arithmetic. None follows the input.
    threads : int or None, optional
        The number of CPU threads. None uses all.
    memory : int or None, optional
        The bytes of working memory. None uses 256 MB on the CPU, and up to 4 GB on a GPU.
    executor : distributed.Client or None, optional
        A Dask client, whose workers share the pairwise work.
    progress : bool, callable or None, optional
        True for a progress bar on standard error, or a function of ``(label, done, total)``.

    Returns
    -------
    context manager
        Entering it returns the resulting settings.

    Examples
    --------
    >>> with config(threads=1) as settings:
    ...     settings.threads
    1
    """
    arguments = {
        "backend": ... if backend is None else backend,
        "engine": engine,
        "dtype": getattr(dtype, "name", getattr(dtype, "__name__", dtype)),
        "threads": threads,
        "memory": int(memory) if isinstance(memory, float) and memory.is_integer() else memory,
        "executor": executor,
        "progress": progress,
    }
    overrides: dict[str, Any] = {name: value for name, value in arguments.items() if value is not ...}
    active = get_settings()
    return use_settings(replace(active, **overrides, explicit_options=active.explicit_options.union(overrides)))
