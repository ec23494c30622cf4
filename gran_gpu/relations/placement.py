"""The settings and the device that a call on relations runs with, and the device of its results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from array_api_compat import is_array_api_obj, is_cupy_array

from gran_gpu.engine.devices import check_memory, use_device_of
from gran_gpu.engine.placement import WorkEstimate, move_to_backend
from gran_gpu.messages import Function
from gran_gpu.settings import Settings, get_settings, merge_settings, use_settings
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace
from gran_gpu.utils.types import Array


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a relation computes and returns its results, and under which settings."""

    settings: Settings
    compute_template: Array
    """An empty array on the device that computes."""
    output_template: Array
    """An empty array on the device that receives the results."""

    @property
    def device(self) -> object:
        """The GPU that computes, or else the device of the results."""
        return (self.compute_template if is_cupy_array(self.compute_template) else self.output_template).device

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Apply the settings, and make the GPU current, inside a ``with`` block."""
        with use_settings(self.settings), use_device_of(self):
            yield

    def holds(self, array: Array) -> bool:
        """Whether ``array`` is on the device that computes."""
        template = self.compute_template
        return type(array) is type(template) and array.device == template.device

    def resolve_dtype(self, input_array: Array) -> str:
        """Return the name of the dtype of pairwise arithmetic on ``input_array``."""
        return self.settings.dtype or ("float32" if get_dtype_name(input_array) == "float32" else "float64")

    def select_device(self, estimate: WorkEstimate, dtype: str) -> Placement:
        """Move a host job to a GPU if the backend is ``"auto"`` and the job gains. ``estimate`` includes its input."""
        if not isinstance(self.compute_template, np.ndarray):
            return self
        return replace(self, compute_template=move_to_backend(np.empty(0, dtype), estimate))

    def convert_result(self, values: object) -> Array:
        """Convert ``values`` to the array library and device of the results."""
        return convert_like(values, self.output_template)

    def check_matrix_fits(self, shape: tuple[int, ...], dtype: str, alternative: str) -> None:
        """Raise `TooLargeError` unless a result of ``shape`` fits both devices. The hint names ``alternative``."""
        size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        subject = f"A dense {' × '.join(f'{length:,}' for length in shape)} {'matrix' if len(shape) == 2 else 'array'}"
        hint = (Function(alternative), " needs no matrix.")
        for template in (self.compute_template, self.output_template):
            check_memory(size_bytes, subject, hint, template)


def select_placement(*operands: object) -> Placement:
    """Decide the placement of a call from the active settings and its operands.

    An operand is an array, or an object that stores a ``_placement``. Any other value counts as host data. The
    results go to the device of the first operand that is not on the host, and so does the work, unless the ``backend``
    setting says otherwise.
    """
    stored_placements: list[Placement] = []
    inputs: list[Array] = []
    for operand in operands:
        if isinstance(stored := getattr(operand, "_placement", None), Placement):
            stored_placements.append(stored)
            inputs.append(stored.output_template)
        elif is_array_api_obj(operand):
            inputs.append(cast("Array", operand))
    settings = _combine_settings([stored.settings for stored in stored_placements])
    output_template = _create_template(inputs)
    preferred = _create_template([output_template, *(stored.compute_template for stored in stored_placements)])
    with use_settings(settings), use_device_of(preferred):
        return Placement(settings, move_to_backend(preferred), output_template)


def _create_template(arrays: Sequence[Array]) -> Array:
    """Create an empty array on the device of the first of ``arrays`` that is not a NumPy array, or on the host."""
    array = next((array for array in arrays if not isinstance(array, np.ndarray | np.generic)), np.empty(0))
    with use_device_of(array):
        return get_namespace(array).empty(0, device=array.device)


def _combine_settings(stored_settings: Sequence[Settings]) -> Settings:
    """Take each option from the active `config` blocks, or else from the first of ``stored_settings`` that names it."""
    if not stored_settings:
        return get_settings()
    combined = stored_settings[0]
    for settings in stored_settings[1:]:
        if names := settings.explicit_options - combined.explicit_options:
            options = {name: getattr(settings, name) for name in names}
            combined = replace(combined, **options, explicit_options=combined.explicit_options | names)
    merged = merge_settings(combined)
    return replace(merged, explicit_options=merged.explicit_options | combined.explicit_options)
