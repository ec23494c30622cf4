"""Lower and upper approximations of classes or fuzzy sets, and their roughness."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.target import Target, encode_target, validate_target
from gran_gpu.engine.devices import check_memory, use_device_of, use_input_device
from gran_gpu.engine.formulas import KERNELS, TNORMS
from gran_gpu.engine.semiring import compose_into
from gran_gpu.errors import InputError
from gran_gpu.measures.class_approximations import approximate_by_owa, approximate_by_precision, approximate_strictly
from gran_gpu.measures.neighborhoods import RoughMeasures, compute_neighborhood_measures, sort_by_class
from gran_gpu.measures.owa import OwaName, validate_approximation_options
from gran_gpu.measures.profiles import (
    ProfileDisplayMixin,
    check_not_relation,
    format_range,
    select_subsets,
    validate_positive_numbers,
)
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.relations.features import FeatureSource
from gran_gpu.relations.kernel import compute_radius
from gran_gpu.relations.matrices import convert_matrix, convert_real_array, load_similarities
from gran_gpu.relations.placement import select_placement
from gran_gpu.relations.relation import Relation, RelationLike, plan_reductions, plan_tiles, use_relations
from gran_gpu.utils.arrays import get_namespace, scatter_values, to_host
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName, TNormName
from gran_gpu.utils.validation import validate_choice

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_DEFAULT_THRESHOLDS = [percent / 100 for percent in range(57, 96, 2)]
_MAX_FRACTIONAL_CLASSES = 20
# The lower and upper approximations and their temporaries are six float64 arrays.
_BYTES_PER_MEMBERSHIP = 6 * 8


@dataclass(frozen=True, eq=False)
class Approximations:
    """The result of `approximations`.

    Attributes
    ----------
    lower, upper : array of shape (objects, classes)
        The degree to which each object is certainly, and possibly, in each class.
    boundary, negative : array of shape (objects, classes)
        ``upper - lower``, and ``1 - upper``.
    positive : array of shape (objects,)
        Each object's lower membership in its own class. It is 0 for an excluded object.
    granulation : float
        As in `Uncertainty`.
    dependency : float
        The mean of ``positive``.
    precision, roughness : float
        ``sum(lower) / sum(upper)``, and ``1 - precision``.
    combination : float
        ``roughness * granulation``.
    classes : array or None
        The sorted labels of the columns. None for fuzzy sets.
    n_missing : int
        The number of objects that were excluded because they have no target.

    Examples
    --------
    >>> approximations([[1, 1, 0], [1, 1, 0], [0, 0, 1]], ["a", "b", "b"]).boundary[0]
    array([1., 1.])
    """

    lower: Array
    upper: Array
    positive: Array
    granulation: float
    dependency: float
    precision: float
    roughness: float
    combination: float
    classes: Array | None
    n_missing: int

    @property
    def boundary(self) -> Array:
        with use_device_of(self.upper):
            return self.upper - self.lower

    @property
    def negative(self) -> Array:
        with use_device_of(self.upper):
            return 1 - self.upper

    def __repr__(self) -> str:
        measures = ", ".join(f"{name}={getattr(self, name):.4g}" for name in RoughMeasures._fields)
        suffix = f"; {self.n_missing:,} with no target excluded" if self.n_missing else ""
        return f"Approximations({self.lower.shape[0]:,} objects × {self.lower.shape[1]:,} classes: {measures}{suffix})"


@dataclass(frozen=True, eq=False)
class ApproximationProfile(ProfileDisplayMixin):
    """The result of `approximation_profile`.

    Attributes
    ----------
    granulation, dependency, precision, roughness, combination : array of shape (subsets, thresholds)
        The measures of `Approximations`.
    thresholds : array of shape (thresholds,)
        The similarity thresholds.
    width : float
        The kernel's width.
    subsets : sequence of tuple of int
        The attribute subsets, as indices in ``names``.
    names : tuple of str
        The names of all the table's attributes.
    n_missing : int
        The number of objects that were excluded because they have no target.

    Examples
    --------
    >>> approximation_profile([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).roughness.shape
    (2, 20)
    """

    granulation: Array
    dependency: Array
    precision: Array
    roughness: Array
    combination: Array
    thresholds: Array
    width: float
    subsets: Sequence[tuple[int, ...]]
    names: tuple[str, ...]
    n_missing: int

    def __repr__(self) -> str:
        return (
            f"ApproximationProfile({len(self.subsets):,} subsets × {self.thresholds.shape[0]} thresholds from "
            f"{format_range(self.thresholds)}: dependency {format_range(self.dependency)}, "
            f"roughness {format_range(self.roughness)})"
        )


def approximations(
    relation: RelationLike,
    /,
    y: ArrayLike | None = None,
    *,
    memberships: ArrayLike | None = None,
    tnorm: TNormName = "min",
    weights: ArrayLike | None = None,
    n_neighbors: int = 1,
    owa: OwaName = "linear",
    precision: float = 1.0,
) -> Approximations:
    """Approximate classes or fuzzy sets by the granules of a relation.

    ``upper[i, k]`` is the maximum over j of ``T(R[i, j], memberships[j, k])``. ``lower[i, k]`` is 1 minus the same
    for the complement of set k. An object with no target or with weight 0 keeps its row, but affects no other result.

    Parameters
    ----------
    relation : Relation or square matrix
        Similarities in [0, 1].
    y : array-like of shape (n,), optional
        The class labels. The default is the target of the relation's table.
    memberships : array-like of shape (n,) or (n, sets), optional
        Fuzzy sets to approximate instead of ``y``, with values in [0, 1].
    tnorm : {"min", "product", "lukasiewicz", "cos"}, default "min"
        The t-norm T. All give the same result for classes.
    weights : array-like of shape (n,), optional
        Non-negative object weights. The default is the relation's.
    n_neighbors : int, default 1
        For classes, replace each maximum by an ordered weighted average (OWA) of this many largest similarities. An
        object holds as many ranks as its weight, rounded up.
    owa : {"linear", "inverse", "exponential"}, default "linear"
        The weight of rank i among k: ``k + 1 - i``, ``1 / i`` or ``2 ** -i``, scaled to sum to 1.
    precision : float, default 1
        For classes, a value above 0.5 and below 1 gives variable-precision approximations. With q the fraction of an
        object's granule that is in a class, ``lower`` is ``q >= precision`` and ``upper`` is ``q > 1 - precision``.

    Returns
    -------
    Approximations

    Examples
    --------
    >>> result = approximations([[1, 1, 0], [1, 1, 0], [0, 0, 1]], ["a", "b", "b"])
    >>> result.positive, result.precision
    (array([0., 0., 1.]), 0.2)
    >>> approximations([[1, 1, 1]] * 3, ["a", "b", "b"], precision=0.6).positive
    array([0., 1., 1.])
    """
    validate_choice("tnorm", tnorm, TNORMS)
    if y is not None and memberships is not None:
        raise InputError(Parameter("y"), " and memberships are alternatives. Pass only one.")
    validate_approximation_options(n_neighbors, owa, precision)
    if memberships is not None and (n_neighbors > 1 or precision < 1):
        option = Parameter("n_neighbors", n_neighbors) if n_neighbors > 1 else Parameter("precision", precision)
        raise InputError(option, " applies to classes, not to memberships.", hint=("Pass ", Parameter("y"), "."))
    with use_relations({"relation": relation}, y, memberships, weights) as (operand,):
        if memberships is None:
            with plan_reductions(operand) as planned:
                return _approximate_classes(planned, y, planned._resolve_weights(weights), n_neighbors, owa, precision)
        sets = _convert_memberships(memberships, operand)
        with plan_tiles([operand], 4 * sets.shape[1], _BYTES_PER_MEMBERSHIP * sets.shape[0] * sets.shape[1]) as (
            planned,
        ):
            return _approximate_fuzzy_sets(planned, sets, tnorm, planned._resolve_weights(weights))


def _encode_classes(y: ArrayLike | None, object_count: int, template: Array, weights: Array | None) -> Target:
    values = None if y is None else validate_target(y, object_count)[0]
    target = encode_target(values, template, weights=weights, task="classification")
    labels = to_host(target.classes)
    if labels.dtype.kind == "f" and len(labels) > _MAX_FRACTIONAL_CLASSES and np.any(labels % 1):
        raise InputError(
            Parameter("y"),
            f" has {len(labels):,} distinct values, some of them fractional, but must hold classes.",
            hint="Bin it first.",
        )
    return target


def _approximate_classes(
    relation: Relation, y: ArrayLike | None, weights: Array, neighbor_count: int, owa: OwaName, precision: float
) -> Approximations:
    xp, universe, object_count = get_namespace(weights), relation._universe, relation.object_count
    target = _encode_classes(universe.y if y is None else universe.align_rows(y, "y"), object_count, weights, weights)
    class_count, codes = target.classes.shape[0], target.codes
    if neighbor_count > object_count:  # ranks beyond the copies of all objects are absent
        neighbor_count = min(neighbor_count, int(xp.sum(xp.ceil(weights))))
    # The search for OWA holds a similarity and an index for each rank.
    size_bytes = (_BYTES_PER_MEMBERSHIP + 16 * (neighbor_count - 1)) * object_count * class_count
    subject = f"Approximating {class_count:,} classes of {object_count:,} objects"
    hint = ("Lower ", Parameter("n_neighbors"), ".") if neighbor_count > 1 else "Merge some classes."
    check_memory(size_bytes, subject, hint, weights)
    if target.row_indices is not None:
        codes = scatter_values(
            xp.full(object_count, -1, dtype=codes.dtype, device=codes.device), target.row_indices, codes
        )
    if precision < 1:
        lower, upper = approximate_by_precision(relation, codes, class_count, weights, precision)
    elif neighbor_count > 1:
        lower, upper = approximate_by_owa(relation, codes, class_count, weights, neighbor_count, owa)
    else:
        lower, upper = approximate_strictly(relation, codes, class_count)
    positive = xp.where(codes >= 0, xp.take_along_axis(lower, xp.maximum(codes, 0)[:, None], axis=1)[:, 0], 0.0)
    return _summarize_approximations(relation, lower, upper, positive, xp.where(codes >= 0, weights, 0.0), target)


def _convert_memberships(memberships: ArrayLike, relation: Relation) -> Array:
    """Convert ``memberships`` to a matrix with one row per object, on its own device."""
    array = convert_real_array(relation._universe.align_rows(memberships, "memberships"), "memberships")
    matrix = convert_matrix(array[:, None] if array.ndim == 1 else array, "memberships", is_square=False).values
    if matrix.shape[0] != relation.object_count:
        raise InputError(f"memberships has {matrix.shape[0]} rows, but there are {relation.object_count} objects.")
    return matrix


def _approximate_fuzzy_sets(relation: Relation, sets: Array, tnorm: TNormName, weights: Array) -> Approximations:
    xp, set_count = get_namespace(weights), sets.shape[1]
    memberships = load_similarities(sets, "memberships", relation._placement)
    memberships = xp.astype(memberships, relation._compute_template.dtype, copy=False)
    sets_and_complements = xp.where(weights[:, None] > 0, xp.concat([memberships, 1 - memberships], axis=1), 0.0)
    products = []
    for _, tile in relation._iterate_tiles():
        products.append(xp.zeros((tile.shape[0], 2 * set_count), dtype=tile.dtype, device=tile.device))
        compose_into(products[-1], tile, sets_and_complements, tnorm)
    product = xp.concat(products)
    lower, upper = 1 - product[:, set_count:], product[:, :set_count]
    return _summarize_approximations(relation, lower, upper, xp.max(xp.minimum(lower, memberships), axis=1), weights)


def _summarize_approximations(
    relation: Relation, lower: Array, upper: Array, positive: Array, weights: Array, target: Target | None = None
) -> Approximations:
    """Compute the five measures. ``lower`` and ``upper`` have shape (objects, classes)."""
    xp, placement = get_namespace(weights), relation._placement
    weights = weights / xp.max(weights)
    per_object = [
        xp.ones_like(weights),
        relation._compute_row_sums(weights),
        xp.astype(positive, xp.float64),
        *(xp.sum(approximation, axis=1, dtype=xp.float64) for approximation in (lower, upper)),
    ]
    total_weight, pair_weight, positive_size, *sizes = to_host(xp.sum(xp.stack(per_object) * weights, axis=1))
    measures = RoughMeasures.from_sizes(pair_weight / total_weight**2, positive_size / total_weight, *sizes)
    return Approximations(
        placement.convert_result(lower),
        placement.convert_result(upper),
        placement.convert_result(positive),
        **{name: float(value) for name, value in measures._asdict().items()},
        classes=None if target is None else target.classes,
        n_missing=0 if target is None else target.missing_count,
    )


@use_input_device
def approximation_profile(
    data: TableLike,
    y: ArrayLike | None = None,
    *,
    thresholds: ArrayLike | None = None,
    subsets: Iterable[Columns] | None = None,
    attributes: Columns | None = None,
    weights: ArrayLike | None = None,
    kernel: KernelName = "gaussian",
    width: float | Literal["auto"] = "auto",
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> ApproximationProfile:
    """Measure the `approximations` of ``y`` by ``kernel >= threshold``, for many subsets and thresholds in one pass.

    Parameters
    ----------
    data : Table, array or frame
        The objects. Each column of an array is an attribute, even if the array is square.
    y : array-like of shape (n,), optional
        The class labels. The default is the table's target. Objects with no target are excluded before scaling.
    thresholds : float or array-like, optional
        Similarities above 0 and at most 1. The default is 0.57, 0.59, ..., 0.95.
    subsets, attributes, weights
        As in `uncertainty_profile`.
    kernel, width, metric, scale, divergence
        As in `kernel_relation`.

    Returns
    -------
    ApproximationProfile

    Examples
    --------
    >>> approximation_profile([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], thresholds=[0.8]).dependency
    array([[0.],
           [1.]])
    """
    check_not_relation(data, "approximations")
    validate_choice("kernel", kernel, KERNELS)
    threshold_list = (
        _DEFAULT_THRESHOLDS if thresholds is None else validate_positive_numbers("thresholds", thresholds, 1)
    )
    table = as_table(data, y, weights=weights)
    placement, target = (
        select_placement(table._get_template(), y, weights),
        _encode_classes(table.y, len(table), table._get_template(), table.weights),
    )
    table = table if target.row_indices is None else table.take(target.row_indices)
    selection = select_subsets(table, attributes, subsets)
    options = DistanceOptions(scale, metric, divergence)
    source = FeatureSource.from_table(table, selection.attributes, options)
    features = source.encode(placement)
    width = source.resolve_width(width, features)
    radii = [compute_radius(kernel, width, threshold) for threshold in threshold_list]
    features, weights, classes = sort_by_class(features, table.weights, target.codes)
    measures = compute_neighborhood_measures(features, selection.batch, radii, weights, classes)
    return ApproximationProfile(
        **{name: placement.convert_result(values) for name, values in measures._asdict().items()},
        thresholds=placement.convert_result(threshold_list),
        width=width,
        subsets=selection.subsets,
        names=table.names,
        n_missing=target.missing_count,
    )
