"""The conditional and double-granule entropies of a target, for many attribute subsets."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.profiles", "pandas"]

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

import numpy as np
import pandas as pd

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.data.target import Target, encode_target
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.grouping import CategoricalCodes, Granules, refine_granules
from gran_gpu.measures.double_granule import double_granule_entropy
from gran_gpu.measures.profiles import select_subsets
from gran_gpu.measures.shannon import conditional_entropy, entropy, mutual_information
from gran_gpu.plots.profiles import plot_entropy_profile
from gran_gpu.preprocessing.codes import BinsOption, encode_classes, encode_codes, validate_bins
from gran_gpu.progress import track_progress
from gran_gpu.reports.layout import render_html, render_text
from gran_gpu.reports.profiles import build_entropy_report
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

_DOUBLE_GRANULE_MEASURES: Final = ("entropy", "lower", "upper", "pooled")
_ENTROPY_FIELDS = ("conditional_entropy", "double_granule", "lower", "upper", "pooled")


@dataclass(frozen=True, eq=False)
class EntropyProfile:
    """Entropies of the target in bits. Each array has one value per attribute subset.

    Attributes
    ----------
    granule_counts : array of int
        The number of granules, which are the groups of objects that agree on the subset.
    conditional_entropy : array of float
        The entropy of the target, given the subset.
    double_granule, lower, upper, pooled : array of float
        The macro-level `double_granule_entropy` and its three bounds.
    target_entropy : float
        The entropy of the target, given no attribute.
    subsets : sequence of tuple of int
        The attribute indices of each subset.
    names : tuple of str
        The names of all attributes of the table.
    binned : tuple of str
        The names of the attributes that were binned.
    is_target_binned : bool
        Whether the target was binned.
    n_missing : int
        The number of objects that were excluded because their target is missing.
    """

    granule_counts: Array
    conditional_entropy: Array
    double_granule: Array
    lower: Array
    upper: Array
    pooled: Array
    target_entropy: float
    subsets: Sequence[tuple[int, ...]]
    names: tuple[str, ...]
    binned: tuple[str, ...]
    is_target_binned: bool
    n_missing: int

    def _get_columns(self) -> dict[str, np.ndarray]:
        entropies = {name: to_host(getattr(self, name)) for name in _ENTROPY_FIELDS}
        return {"granules": to_host(self.granule_counts), **entropies}

    def to_frame(self) -> pd.DataFrame:
        """Return a row per subset: a tuple of names in ``attributes``, then ``granules`` and the five entropies."""
        attributes = [tuple(self.names[index] for index in subset) for subset in self.subsets]
        return pd.DataFrame({"attributes": attributes, **self._get_columns()})

    def plot(self) -> Figure:
        """Plot the double-granule entropy with its bounds, and the conditional entropy, against the subset."""
        return plot_entropy_profile(self)

    def _repr_html_(self) -> str:
        return render_html(build_entropy_report(self))

    def __repr__(self) -> str:
        return render_text(build_entropy_report(self))


@use_input_device
def compute_entropy_profile(
    data: TableLike,
    y: ArrayLike | None = None,
    *,
    subsets: Iterable[Columns] | None = None,
    attributes: Columns | None = None,
    bins: BinsOption = None,
) -> EntropyProfile:
    """Compute the conditional entropy, the double-granule entropy and its bounds for each attribute subset.

    Parameters
    ----------
    data : Table, frame or array of shape (objects, attributes)
        The condition attributes. The weights of a `Table` apply.
    y : array-like of shape (objects,), optional
        The target, by default that of the table. Objects with a missing target are excluded.
    subsets : iterable of lists of columns, optional
        The subsets to measure. The default is the chain that adds ``attributes`` one at a time.
    attributes : list of columns, optional
        The order of the chain. The default is all attributes except identifiers.
    bins : int or "mdlp", optional
        How to bin numeric attributes and a continuous target, as in `conditional_entropy`.

    Returns
    -------
    EntropyProfile

    Examples
    --------
    >>> profile = compute_entropy_profile([[0, 0], [0, 1], [1, 0], [1, 0]], ["a", "b", "a", "a"])
    >>> profile.conditional_entropy, profile.double_granule
    (array([0.5, 0. ]), array([2., 0.]))
    """
    table = as_table(data, y)
    selection = select_subsets(table, attributes, subsets)
    target, included, classes, is_target_binned = _encode_classes(table, bins)
    codes, binned_indices = encode_codes(included, selection.attributes, bins, classes=classes)
    code_columns = {attribute: column for column, attribute in enumerate(selection.attributes)}
    if subsets is None:
        partitions = _refine_along_chain(codes, len(code_columns))
    else:
        partitions = (refine_granules(codes, [code_columns[index] for index in subset]) for subset in selection.subsets)

    granule_counts: list[int] = []
    rows: list[list[float]] = []
    with track_progress("Computing entropies", len(selection.subsets)) as advance:
        for granules in partitions:
            # Along a chain, an equal granule count implies an equal partition.
            is_unchanged = subsets is None and granule_counts[-1:] == [granules.size]
            rows.append(rows[-1] if is_unchanged else _compute_entropies(granules, classes, included.weights))
            granule_counts.append(granules.size)
            advance(1)
    return EntropyProfile(
        granule_counts=convert_like(granule_counts, table._get_template()),
        **{
            name: convert_like(values, table._get_template())
            for name, values in zip(_ENTROPY_FIELDS, np.transpose(rows), strict=True)
        },
        target_entropy=entropy(Table(classes.ids[:, None], weights=included.weights)),
        subsets=selection.subsets,
        names=table.names,
        binned=tuple(table.names[index] for index in binned_indices),
        is_target_binned=is_target_binned,
        n_missing=target.missing_count,
    )


@use_input_device
def compute_marginal_information(table: Table, attributes: Sequence[int], bins: BinsOption) -> np.ndarray:
    """Compute the mutual information in bits of the target with each of ``attributes`` alone."""
    _, included, classes, _ = _encode_classes(table, bins)
    codes, _ = encode_codes(included, attributes, bins, classes=classes)
    tables = (
        Table(codes.values[index, :, None], classes.ids, weights=included.weights) for index in range(len(attributes))
    )
    return np.array([mutual_information(single_attribute) for single_attribute in tables])


def bin_target(table: Table, bins: BinsOption) -> Table:
    """Replace a continuous target by the bin indices that `compute_entropy_profile` uses for ``bins``."""
    target, _, classes, is_binned = _encode_classes(table, bins)
    if not is_binned:
        return table
    bin_indices = np.full(len(table), np.nan)
    bin_indices[slice(None) if target.row_indices is None else to_host(target.row_indices)] = to_host(classes.ids)
    return as_table(table, bin_indices)


def _encode_classes(table: Table, bins: BinsOption) -> tuple[Target, Table, Granules, bool]:
    """Return the target, the objects that have one and a positive weight, their classes, and whether those are bins."""
    validate_bins(bins)
    target = encode_target(
        table.y, table._get_template(), weights=table.weights, categorical=table._is_target_categorical
    )
    included = table if target.row_indices is None else table.take(target.row_indices)
    return target, included, *encode_classes(target, included.weights, bins, included._get_template())


def _refine_along_chain(codes: CategoricalCodes, column_count: int) -> Iterator[Granules]:
    granules = None
    for column in range(column_count):
        yield (granules := refine_granules(codes, [column], granules))


def _compute_entropies(granules: Granules, classes: Granules, weights: Array | None) -> list[float]:
    """Compute the values of ``_ENTROPY_FIELDS`` for one partition."""
    table = Table(granules.ids[:, None], classes.ids, weights=weights)
    double_granule = [float(double_granule_entropy(table, measure=measure)) for measure in _DOUBLE_GRANULE_MEASURES]
    return [conditional_entropy(table), *double_granule]
