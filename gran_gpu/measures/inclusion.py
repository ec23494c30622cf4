"""Inclusion of the granules of one relation in those of another."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gran_gpu.engine.devices import get_max_tile_cells, split_rows
from gran_gpu.engine.threads import map_parallel
from gran_gpu.preprocessing.duplicates import find_duplicates
from gran_gpu.progress import track_progress
from gran_gpu.relations.kernel import KernelRelation
from gran_gpu.relations.nesting import intersect_crisp_relations, is_included_by_construction
from gran_gpu.relations.relation import Relation, RelationLike, plan_reductions, plan_tiles, use_relations
from gran_gpu.utils.arrays import convert_like, get_namespace, segment_sum, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.tolerances import resolve_atol
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_STEPS_PER_CELL = 5
_MAX_HOST_TILE_CELLS = 1 << 20
_FIRST_BLOCK_CELLS, _MIN_BLOCK_WIDTH = 1 << 18, 16
# Once this fraction of the columns is compared, a block that decides too few rows means that most rows are included.
_MIN_PROBED_FRACTION, _MIN_DECIDED_FRACTION = 1 / 64, 0.05


@dataclass(frozen=True)
class RelationComparison:
    """The result of `compare_relations`: how ``S`` depends on ``R``.

    Attributes
    ----------
    equal : bool
        The two relations are equal.
    dependent : bool
        Every granule of ``R`` is included in that of ``S``.
    partially_dependent : bool
        At least one is.
    strictly_dependent, strictly_partially_dependent : bool
        The same, and the relations are not equal.
    independent : bool
        No granule of ``R`` is included in that of ``S``.
    inclusion_degree : float
        The result of `inclusion_degree`.

    Examples
    --------
    >>> compare_relations([[1, 0.5], [0, 1]], [[1, 0], [0, 1]]).partially_dependent
    True
    """

    equal: bool
    dependent: bool
    strictly_dependent: bool
    partially_dependent: bool
    strictly_partially_dependent: bool
    independent: bool
    inclusion_degree: float


def compare_relations(
    R: RelationLike, S: RelationLike, /, *, atol: float | None = None, weights: ArrayLike | None = None
) -> RelationComparison:
    """Check whether all, some or none of the rows of ``R`` are at most those of ``S``, in O(n²) time and O(n) memory.

    Parameters
    ----------
    R, S : Relation or square matrix
        Similarities in [0, 1] between the same objects.
    atol : float, optional
        The absolute tolerance of each comparison. The default covers only rounding errors.
    weights : array-like of shape (n,), optional
        Non-negative object weights. The default is those of ``R``, or else of ``S``.

    Returns
    -------
    RelationComparison

    Examples
    --------
    >>> compare_relations([[1, 0], [0, 1]], [[1, 1], [1, 1]]).strictly_dependent
    True
    """
    with _use_operands(R, S, atol, weights) as operands:
        is_included = _find_included_rows(operands)
        is_dependent, is_partially_dependent = bool(is_included[operands.has_weight].all()), bool(is_included.any())
        is_equal = is_dependent and _is_included(operands._replace(first=operands.second, second=operands.first))
        degree = _compute_degree(operands, is_included)
    return RelationComparison(
        equal=is_equal,
        dependent=is_dependent,
        strictly_dependent=is_dependent and not is_equal,
        partially_dependent=is_partially_dependent,
        strictly_partially_dependent=is_partially_dependent and not is_equal,
        independent=not is_partially_dependent,
        inclusion_degree=degree,
    )


def inclusion_degree(
    R: RelationLike, S: RelationLike, /, *, atol: float | None = None, weights: ArrayLike | None = None
) -> float:
    """Compute the fraction of ``S``, by granule size, whose granules include those of ``R``.

    Parameters
    ----------
    R, S, atol, weights
        As in `compare_relations`.

    Returns
    -------
    float
        It is exactly 1 if ``R`` is included in ``S``.

    Examples
    --------
    >>> inclusion_degree([[1, 0.5], [0, 1]], [[1, 0], [0, 1]])
    0.5
    """
    with _use_operands(R, S, atol, weights) as operands:
        return _compute_degree(operands, _find_included_rows(operands))


class _Operands(NamedTuple):
    """Two relations under one placement, and how to compare them."""

    first: Relation
    second: Relation
    atol: float
    weights: Array
    has_weight: np.ndarray
    """On the host. An object of weight 0 is neither a row nor a column of the comparison."""


@contextmanager
def _use_operands(
    R: RelationLike, S: RelationLike, atol: float | None, weights: ArrayLike | None
) -> Iterator[_Operands]:
    """Activate the placement of the call, and yield its operands with duplicate objects merged."""
    with use_relations({"R": R, "S": S}, weights) as (first, second):
        atol = resolve_atol(atol, first._compute_template, second._compute_template)
        weights = first._intersect(second)._resolve_weights(weights)
        if (
            isinstance(first, KernelRelation)
            and isinstance(second, KernelRelation)
            and (groups := find_duplicates(first._features, second._features)) is not None
        ):
            first, second = first._select_objects(groups.first_indices), second._select_objects(groups.first_indices)
            weights = segment_sum(weights, groups.group_ids, first.object_count)
        yield _Operands(first, second, atol, weights, to_host(weights > 0))


def _compute_degree(operands: _Operands, is_included: np.ndarray) -> float:
    if (is_dependent := is_included[operands.has_weight].all()) or not is_included.any():
        return float(is_dependent)
    # Dividing by the maximum keeps the product of two weights from overflowing.
    weights = operands.weights / get_namespace(operands.weights).max(operands.weights)
    sizes = _sum_rows(operands.second, weights) * to_host(weights)
    return float(sizes[is_included].sum() / sizes.sum()) if sizes.any() else 0.0


def _sum_rows(relation: Relation, weights: Array) -> np.ndarray:
    with plan_reductions(relation) as planned:
        return to_host(planned._compute_row_sums(convert_like(weights, planned._compute_template)))


def _find_included_rows(operands: _Operands) -> np.ndarray:
    """Return whether each object has a weight, and a row in the first relation that is at most that in the second."""
    if (is_included := _decide_without_tiles(operands)) is None:
        is_included = operands.has_weight.copy()
        for rows in _find_exceeding_rows(operands):
            is_included[rows] = False
    return is_included


def _is_included(operands: _Operands) -> bool:
    """Whether every row is included. The search stops at the first that is not."""
    if (is_included := _decide_without_tiles(operands)) is not None:
        return bool(is_included[operands.has_weight].all())
    with closing(_find_exceeding_rows(operands)) as row_groups:
        return not any(len(rows) for rows in row_groups)


def _decide_without_tiles(operands: _Operands) -> np.ndarray | None:
    """Like `_find_included_rows`, from the relations' structure. Return None if that does not decide."""
    first, second, atol, weights, has_weight = operands
    if atol >= 1 or is_included_by_construction(first, second):
        return has_weight
    if (intersection := intersect_crisp_relations(first, second)) is None:
        return None
    # A crisp granule is included in another if their intersection has as many objects.
    indicators = get_namespace(weights).astype(weights > 0, weights.dtype)
    return has_weight & (_sum_rows(first, indicators) - _sum_rows(intersection, indicators) < 0.5)


def _find_exceeding_rows(operands: _Operands) -> Generator[np.ndarray]:
    """Yield groups of the objects whose row exceeds that of the second relation. Each is then compared no further.

    Few columns usually decide most rows, so the columns come in blocks that double in width.
    """
    object_count, rows = operands.first.object_count, np.flatnonzero(operands.has_weight)
    with plan_tiles([operands.first, operands.second], _STEPS_PER_CELL) as (first, second):
        template = first._compute_template
        operands = operands._replace(first=first, second=second, weights=convert_like(operands.weights, template))
        xp, start, stop = get_namespace(template), 0, max(_MIN_BLOCK_WIDTH, _FIRST_BLOCK_CELLS // object_count)
        with track_progress("Comparing relations", object_count) as advance:
            while len(rows) and start < object_count:
                columns, row_indices = slice(start, min(stop, object_count)), convert_like(rows, template)
                chunks = split_rows(len(rows), columns.stop - start, template, _MAX_HOST_TILE_CELLS)
                tiles = [(row_indices[chunk], columns) for chunk in chunks]
                chunk_masks = map_parallel(
                    lambda tile: xp.any(_compare_tiles(operands, *tile), axis=1), tiles, template, None
                )
                exceeds = to_host(xp.concat([*chunk_masks]))
                yield rows[exceeds]
                advance(columns.stop - start)
                rows, start, stop = rows[~exceeds], stop, 2 * stop
                is_stalled = start > _MIN_PROBED_FRACTION * object_count and exceeds.mean() < _MIN_DECIDED_FRACTION
                is_triangle_smaller = 2 * len(rows) * (object_count - start) > object_count**2
                if is_stalled and is_triangle_smaller and first._is_similarity and second._is_similarity:
                    yield from _scan_triangle(operands)
                    return


def _scan_triangle(operands: _Operands) -> Iterator[np.ndarray]:
    """Like `_find_exceeding_rows` for symmetric relations, comparing each unordered pair once."""
    indices, object_count = operands.first._get_all_indices(), operands.first.object_count
    xp, side = get_namespace(indices), math.isqrt(get_max_tile_cells(indices, _MAX_HOST_TILE_CELLS))
    bands = split_range(0, object_count, side)

    def scan_band(rows: slice) -> np.ndarray:
        exceeds = xp.zeros(object_count, dtype=xp.bool, device=indices.device)
        for columns in split_range(rows.start, object_count, side):
            is_excess = _compare_tiles(operands, indices[rows], columns)
            if not operands.has_weight[rows].all():
                is_excess &= operands.weights[rows][:, None] > 0
            exceeds[rows] |= xp.any(is_excess, axis=1)
            exceeds[columns] |= xp.any(is_excess, axis=0)
        return np.flatnonzero(to_host(exceeds))

    return map_parallel(scan_band, bands, indices, "Comparing relations")


def _compare_tiles(operands: _Operands, rows: Array, columns: slice) -> Array:
    """Return where the first relation exceeds the second, in the columns that have a weight."""
    xp = get_namespace(rows)
    excess, second_tile = (relation._compute_tile(rows, columns) for relation in (operands.first, operands.second))
    excess = xp.astype(excess, xp.result_type(excess, second_tile), copy=False)
    excess -= second_tile
    is_excess = excess > operands.atol
    return is_excess if operands.has_weight[columns].all() else is_excess & (operands.weights[columns] > 0)
