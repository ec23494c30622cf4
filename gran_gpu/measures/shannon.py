"""Shannon entropies, in bits, of the partition that attributes induce."""

from __future__ import annotations

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.data.types import TargetLike
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.grouping import Granules, build_contingency_table, compute_information, refine_granules
from gran_gpu.preprocessing.codes import BinsOption, DecisionTable, encode_codes, encode_decision_table
from gran_gpu.utils.arrays import convert_like, get_namespace, segment_sum
from gran_gpu.utils.types import Array


@use_input_device
def entropy(data: TableLike, *, attributes: Columns | None = None, bins: BinsOption = None) -> float:
    """Compute H(B), the entropy of the granules of objects that agree on all ``attributes``.

    Parameters
    ----------
    data : Table, frame or 2-D array
        The objects. A missing value equals only other missing values.
    attributes : column or list of columns, optional
        The attributes B, by name or index. The default is all but the identifiers.
    bins : int or "mdlp", optional
        Discretize each numeric attribute of more than 20 distinct values, into this many bins of about equal weight,
        or as `find_cut_points` does. ``"mdlp"`` needs a `Table` with a target.

    Returns
    -------
    float
        The entropy, in bits.

    Examples
    --------
    >>> entropy([[0], [0], [1], [2]])
    1.5
    """
    table = as_table(data)
    codes, _ = encode_codes(table, table._get_attribute_indices(attributes, warn=True), bins)
    weights = None if table.weights is None else convert_like(table.weights, codes.values)
    return _compute_entropy(refine_granules(codes), weights)


@use_input_device
def conditional_entropy(
    data: TableLike, y: TargetLike | None = None, *, attributes: Columns | None = None, bins: BinsOption = None
) -> float:
    """Compute H(D | B), the entropy of the target that remains when ``attributes`` are known.

    Parameters
    ----------
    data : Table, frame or 2-D array
        The objects. A missing attribute value equals only other missing values.
    y : 1-D array, optional
        The target D, by default that of ``data``. Objects with a missing target are excluded.
    attributes : column or list of columns, optional
        The attributes B, by name or index. The default is all but the identifiers.
    bins : int or "mdlp", optional
        Discretize numeric attributes as in `entropy`, and a continuous target too.

    Returns
    -------
    float
        The conditional entropy, in bits.

    Examples
    --------
    >>> conditional_entropy([[0], [0], [1], [1]], ["a", "b", "a", "a"])
    0.5
    """
    return _compute_conditional_entropy(encode_decision_table(as_table(data, y), attributes, bins))


@use_input_device
def mutual_information(
    data: TableLike, y: TargetLike | None = None, *, attributes: Columns | None = None, bins: BinsOption = None
) -> float:
    """Compute I(B; D) = H(D) - H(D | B), the information that ``attributes`` give about the target.

    Parameters
    ----------
    data, y, attributes, bins
        As in `conditional_entropy`.

    Returns
    -------
    float
        The mutual information, in bits.

    Examples
    --------
    >>> mutual_information([[0], [0], [1], [1]], ["a", "a", "b", "b"])
    1.0
    """
    table = encode_decision_table(as_table(data, y), attributes, bins)
    return max(0.0, _compute_entropy(table.classes, table.weights) - _compute_conditional_entropy(table))


def _compute_entropy(granules: Granules, weights: Array | None) -> float:
    xp = get_namespace(granules.ids)
    granule_weights = segment_sum(weights, granules.ids, granules.size)
    if weights is not None:
        granule_weights = granule_weights[granule_weights > 0]
    total_weight = xp.sum(granule_weights)
    return float(xp.sum(compute_information(granule_weights, total_weight)) / total_weight)


def _compute_conditional_entropy(table: DecisionTable) -> float:
    xp, granules = get_namespace(table.codes.values), refine_granules(table.codes)
    cells = build_contingency_table(granules, table.classes, table.weights)
    information = compute_information(cells.weights, cells.compute_granule_totals(granules.size))
    return float(xp.sum(information) / xp.sum(cells.weights))
