"""The uncertainty of a relation: four measures of the sizes of its granules."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, overload

import numpy as np
from pandas import DataFrame, MultiIndex

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.weights import validate_weights
from gran_gpu.engine.devices import split_rows, use_input_device
from gran_gpu.engine.formulas import KERNELS
from gran_gpu.measures.profiles import (
    ProfileDisplayMixin,
    check_not_relation,
    format_range,
    select_subsets,
    validate_positive_numbers,
)
from gran_gpu.preprocessing.duplicates import find_duplicates, merge_duplicates
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.relations.features import FeatureSource
from gran_gpu.relations.kernel import compute_granule_sizes, compute_radius
from gran_gpu.relations.placement import select_placement
from gran_gpu.relations.relation import Relation, RelationLike, plan_reductions, use_relations
from gran_gpu.relations.stacks import is_stack, load_stack
from gran_gpu.utils.arrays import convert_like, get_namespace, to_host
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MEASURES = ("granulation", "entropy", "rough_entropy", "information_amount")
_DEFAULT_WIDTH_FACTORS = [2 ** (exponent / 2) for exponent in range(-4, 5)]


@dataclass(frozen=True)
class Uncertainty:
    """The result of `uncertainty`, in terms of the object probabilities ``p`` and ``c = R @ p``.

    Attributes
    ----------
    granulation : float
        ``sum(p * c)``. It increases as the granules get coarser.
    entropy : float
        ``-sum(p * log2(c))``, in bits. It decreases as the granules get coarser.
    rough_entropy : float
        ``log2(n) - entropy``. If all weights are integers, n is their sum. Otherwise it is the number of objects with
        a positive weight.
    information_amount : float
        ``1 - granulation``.

    Examples
    --------
    >>> uncertainty(np.eye(2), weights=[2, 2]).rough_entropy
    1.0
    """

    granulation: float
    entropy: float
    rough_entropy: float
    information_amount: float

    def __repr__(self) -> str:
        return f"Uncertainty({', '.join(f'{name}={getattr(self, name):.4g}' for name in MEASURES)})"


@dataclass(frozen=True, eq=False)
class StackUncertainty:
    """The result of `uncertainty` for a stack of shape (..., n, n).

    Attributes
    ----------
    granulation, entropy, rough_entropy, information_amount : array of shape (...)
        The measures of `Uncertainty`, for each matrix.

    Examples
    --------
    >>> uncertainty([np.eye(2), np.ones((2, 2))])
    StackUncertainty(2 matrices: granulation 0.5 to 1, entropy 0 to 1)
    """

    granulation: Array
    entropy: Array
    rough_entropy: Array
    information_amount: Array

    def to_frame(self) -> DataFrame:
        """Tabulate the measures.

        Returns
        -------
        pandas.DataFrame
            One row for each matrix, with an index level for each leading axis.

        Examples
        --------
        >>> uncertainty([np.eye(2), np.ones((2, 2))]).to_frame()["entropy"].tolist()
        [1.0, 0.0]
        """
        shape = self.entropy.shape
        index = MultiIndex.from_product([range(length) for length in shape]) if len(shape) > 1 else None
        return DataFrame({name: to_host(getattr(self, name)).reshape(-1) for name in MEASURES}, index=index)

    def __repr__(self) -> str:
        return (
            f"StackUncertainty({' × '.join(f'{length:,}' for length in self.entropy.shape)} matrices: "
            f"granulation {format_range(self.granulation)}, entropy {format_range(self.entropy)})"
        )


@dataclass(frozen=True, eq=False)
class UncertaintyProfile(ProfileDisplayMixin):
    """The result of `uncertainty_profile`.

    Attributes
    ----------
    granulation, entropy, rough_entropy, information_amount : array of shape (subsets, widths)
        The measures of `Uncertainty`.
    widths : array of shape (widths,)
        The kernel widths.
    subsets : sequence of tuple of int
        The attribute subsets, as indices in ``names``.
    names : tuple of str
        The names of all the table's attributes.

    Examples
    --------
    >>> uncertainty_profile([[0, 0], [0, 1], [1, 0]]).subsets
    ((0,), (0, 1))
    """

    granulation: Array
    entropy: Array
    rough_entropy: Array
    information_amount: Array
    widths: Array
    subsets: Sequence[tuple[int, ...]]
    names: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"UncertaintyProfile({len(self.subsets):,} subsets × {self.widths.shape[0]} widths from "
            f"{format_range(self.widths)}: granulation {format_range(self.granulation)}, "
            f"entropy {format_range(self.entropy)})"
        )


def _count_objects(weights: Array) -> Array:
    """Count the objects that ``weights`` stand for. Integer weights are numbers of copies, and 0 drops an object."""
    xp = get_namespace(weights)
    return xp.sum(xp.where(xp.all(weights == xp.floor(weights)), weights, xp.astype(weights > 0, weights.dtype)))


def _compute_measures(granule_sizes: Array, weights: Array, object_count: Array) -> Array:
    """Compute the four measures along a new first axis, from ``R @ weights`` along the last axis."""
    xp = get_namespace(granule_sizes)
    total_weight = xp.sum(weights)
    probabilities = xp.where(weights > 0, xp.clip(granule_sizes / total_weight, max=1.0), 1.0)
    granulation = xp.sum(probabilities * weights, axis=-1) / total_weight
    with np.errstate(divide="ignore"):  # an empty granule makes the entropy infinite
        entropy = xp.abs(xp.sum(xp.log2(probabilities) * weights, axis=-1) / total_weight)
    return xp.stack([granulation, entropy, xp.log2(object_count) - entropy, 1 - granulation])


@overload
def uncertainty(relation: Relation, /, *, weights: ArrayLike | None = None) -> Uncertainty: ...


@overload
def uncertainty(relation: RelationLike, /, *, weights: ArrayLike | None = None) -> Uncertainty | StackUncertainty: ...


def uncertainty(relation: RelationLike, /, *, weights: ArrayLike | None = None) -> Uncertainty | StackUncertainty:
    """Measure how coarsely a relation granulates its objects, in O(n²) time and O(n) memory.

    Parameters
    ----------
    relation : Relation or array of shape (..., n, n)
        Similarities in [0, 1]. For a table, pass its `kernel_relation` or its `partition`.
    weights : array-like of shape (n,), optional
        Non-negative object weights. The default is the relation's. An integer weight acts as that many copies.

    Returns
    -------
    Uncertainty
        For a stack, a `StackUncertainty`, whose four measures are arrays of shape (...).

    Examples
    --------
    >>> uncertainty(np.eye(4))
    Uncertainty(granulation=0.25, entropy=2, rough_entropy=0, information_amount=0.75)
    """
    if is_stack(relation):
        return _measure_stack(relation, weights)
    with use_relations({"relation": relation}, weights) as (operand,), plan_reductions(operand) as planned:
        weights = planned._resolve_weights(weights)
        measures = _compute_measures(planned._compute_row_sums(weights), weights, _count_objects(weights))
        return Uncertainty(*to_host(measures).tolist())


def _measure_stack(values: RelationLike, weights: ArrayLike | None) -> StackUncertainty:
    placement = select_placement(values, weights)
    with placement.activate():
        stack = load_stack(values, "relation", placement, is_square=True)
        xp, object_count = get_namespace(stack), stack.shape[-1]
        if weights is None:
            weights = xp.ones(object_count, dtype=xp.float64, device=stack.device)
        else:
            weights = validate_weights(weights, object_count, stack)
        rows = xp.reshape(stack, (-1, object_count))
        chunks = split_rows(rows.shape[0], object_count, rows)
        sizes = xp.concat([xp.astype(rows[chunk, :], xp.float64, copy=False) @ weights for chunk in chunks])
        measures = _compute_measures(xp.reshape(sizes, stack.shape[:-1]), weights, _count_objects(weights))
        return StackUncertainty(*(placement.convert_result(measures[index, ...]) for index in range(len(MEASURES))))


@use_input_device
def uncertainty_profile(
    data: TableLike,
    *,
    widths: ArrayLike | None = None,
    subsets: Iterable[Columns] | None = None,
    attributes: Columns | None = None,
    weights: ArrayLike | None = None,
    kernel: KernelName = "gaussian",
    width: float | Literal["auto"] = "auto",
    threshold: float | None = None,
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> UncertaintyProfile:
    """Compute the `uncertainty` of a table's kernel relation for many subsets and widths, in one pass over the pairs.

    Parameters
    ----------
    data : Table, array or frame
        The objects. Each column of an array is an attribute, even if the array is square.
    widths : float or array-like, optional
        The kernel widths. The default is nine steps of √2 around ``width``.
    subsets : iterable of sequences of str or int, optional
        The attribute subsets. The default is the chain that adds ``attributes`` one at a time.
    attributes : sequence of str or int, optional
        The attributes of that chain. The default is all except identifiers.
    weights : array-like of shape (n,), optional
        Non-negative object weights. The default is the table's.
    kernel, width, threshold, metric, scale, divergence
        As in `kernel_relation`.

    Returns
    -------
    UncertaintyProfile

    Examples
    --------
    >>> uncertainty_profile([[0, 0], [0, 1], [1, 0], [1, 1]], widths=[0.01, 100]).entropy.round(2)
    array([[1., 0.],
           [2., 0.]])
    """
    check_not_relation(data, "uncertainty")
    validate_choice("kernel", kernel, KERNELS)
    if threshold is not None:
        validate_number("threshold", threshold, 0, 1, exclude_minimum=True)
    width_list = None if widths is None else validate_positive_numbers("widths", widths)
    table = as_table(data, weights=weights)
    selection, placement = select_subsets(table, attributes, subsets), select_placement(table._get_template(), weights)
    options = DistanceOptions(scale, metric, divergence)
    source = FeatureSource.from_table(table, selection.attributes, options)
    features = source.encode(placement)
    if width_list is None:
        width = source.resolve_width(width, features)
        width_list = [width * factor for factor in _DEFAULT_WIDTH_FACTORS]

    weights = convert_like(np.ones(len(table)) if table.weights is None else table.weights, features.values)
    object_count = _count_objects(weights)
    features, weights = merge_duplicates(features, weights, find_duplicates(features))
    if threshold is None:
        batches = compute_granule_sizes(features, selection.batch, kernel, width_list, weights)
    else:
        radii = [compute_radius(kernel, each_width, threshold) for each_width in width_list]
        batches = compute_granule_sizes(features, selection.batch, "within", radii, weights)
    batch_measures = [_compute_measures(sizes, weights, object_count) for sizes in batches]
    measures = placement.convert_result(get_namespace(weights).concat(batch_measures, axis=1))
    return UncertaintyProfile(
        **{name: measures[index, ...] for index, name in enumerate(MEASURES)},
        widths=placement.convert_result(width_list),
        subsets=selection.subsets,
        names=table.names,
    )
