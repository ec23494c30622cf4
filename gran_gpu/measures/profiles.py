"""What the profiles share: their table, attribute subsets, list of widths or thresholds, and display methods."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.profiles", "gran_gpu.reports.layout", "gran_gpu.reports.profiles"]

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast, overload

import numpy as np

from gran_gpu.data.inputs import reject_masked
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.messages import Function, Parameter
from gran_gpu.plots.profiles import plot_profile
from gran_gpu.relations.relation import Relation
from gran_gpu.reports.layout import render_html
from gran_gpu.reports.profiles import build_profile_report
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from gran_gpu.reports.profiles import KernelProfile

_MAX_LISTED_CHAIN_LENGTH = 1000


class ProfileDisplayMixin:
    """The plot and the HTML representation of a profile."""

    def plot(self) -> Figure:
        """Plot each measure against the subset, and against the width or threshold.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from gran_gpu import uncertainty_profile
        >>> figure = uncertainty_profile([[0, 0], [0, 1], [1, 0]]).plot()
        """
        return plot_profile(cast("KernelProfile", self))

    def _repr_html_(self) -> str:
        return render_html(build_profile_report(cast("KernelProfile", self)))


@dataclass(frozen=True)
class _Prefixes(Sequence[tuple[int, ...]]):
    """The non-empty prefixes of ``attributes``, computed on access. A list of them would take quadratic memory."""

    attributes: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.attributes)

    @overload
    def __getitem__(self, index: int) -> tuple[int, ...]: ...

    @overload
    def __getitem__(self, index: slice) -> list[tuple[int, ...]]: ...

    def __getitem__(self, index: int | slice) -> tuple[int, ...] | list[tuple[int, ...]]:
        lengths = range(1, len(self) + 1)[index]
        return self.attributes[:lengths] if isinstance(lengths, int) else [self.attributes[:stop] for stop in lengths]


class SubsetSelection(NamedTuple):
    """The attribute subsets of a profile."""

    attributes: tuple[int, ...]
    """The table's attributes to encode."""
    subsets: Sequence[tuple[int, ...]]
    """The subsets, as indices in the table."""
    batch: SubsetBatch
    """The subsets, as indices in ``attributes``."""


def check_not_relation(data: object, alternative: str) -> None:
    """Raise `InputError` if ``data`` is a relation. The hint names the function ``alternative``."""
    if isinstance(data, Relation):
        raise InputError(
            "data is a Relation, but a profile needs a table of objects and attributes.",
            hint=("To measure one relation, use ", Function(alternative), "."),
        )


def select_subsets(table: Table, attributes: Columns | None, subsets: Iterable[Columns] | None) -> SubsetSelection:
    """Resolve ``subsets``, or else build the chain that adds ``attributes`` one at a time."""
    if subsets is None:
        if not (indices := table._get_attribute_indices(attributes, warn=True)):
            raise InputError(
                Parameter("attributes"), " is empty.", hint="Name at least one, or pass subsets=[[]] for the empty set."
            )
        prefixes = _Prefixes(indices)
        chain = tuple(prefixes) if len(prefixes) <= _MAX_LISTED_CHAIN_LENGTH else prefixes
        return SubsetSelection(indices, chain, SubsetBatch.from_chain(range(len(indices))))
    if attributes is not None:
        raise InputError(Parameter("attributes"), " and subsets are alternatives. Pass only one.")
    if isinstance(subsets, str) or not isinstance(subsets, Iterable) or not (subsets := list(subsets)):
        raise InputError(f"subsets is {subsets!r}, but must list sets of attributes, such as [[0], [0, 1]].")
    resolved = tuple(table._get_attribute_indices(subset, "subsets") for subset in subsets)
    encoded_indices = {attribute: index for index, attribute in enumerate(sorted(set().union(*resolved)))}
    batch = SubsetBatch.from_subsets([[encoded_indices[attribute] for attribute in subset] for subset in resolved])
    return SubsetSelection(tuple(encoded_indices), resolved, batch)


def validate_positive_numbers(parameter: str, values: ArrayLike, maximum: float = math.inf) -> list[float]:
    """Convert one number or several to a list. Each must be above 0 and at most ``maximum``."""
    reject_masked(cast("Array", values), Parameter(parameter))
    numbers = np.atleast_1d(to_host(values) if hasattr(values, "shape") else np.array(values, dtype=object)).tolist()
    if not numbers:
        raise InputError(Parameter(parameter), " is empty, but must have at least one value.")
    for index, number in enumerate(numbers):
        validate_number(Parameter(parameter, index=index), number, 0, maximum, exclude_minimum=True)
    return [float(number) for number in numbers]


def format_range(values: Array) -> str:
    """Format the minimum and the maximum of ``values``."""
    host_values = to_host(values)
    return f"{host_values.min():.4g} to {host_values.max():.4g}"
