"""What the construction of two relations proves about their inclusion, without comparing any pair of objects."""

from __future__ import annotations

import math

import numpy as np

from gran_gpu.engine.types import FeatureMatrix, SparseNumbers
from gran_gpu.relations.kernel import KernelRelation
from gran_gpu.relations.partitions import Partition
from gran_gpu.relations.relation import Relation
from gran_gpu.utils.arrays import get_namespace

# Each metric is at least the next, on the same attributes.
_DESCENDING_METRICS = ("manhattan", "euclidean", "chebyshev")

MIN_WIDTH_RATIOS = {
    ("gaussian", "rational_quadratic"): math.sqrt(2),
    ("exponential", "rational_quadratic"): 0.805,
    ("linear", "gaussian"): 0.452,
    ("linear", "exponential"): 1.0,
    ("linear", "rational_quadratic"): 0.5,
    ("linear", "within"): 1.0,
}
"""From this ratio of their widths, the second function is at least the first at every distance.

Each is the supremum, rounded up, of the ratio of the distances at which the two fall to the same value. For any other
two different functions that ratio is unbounded.
"""


def is_included_by_construction(first: Relation, second: Relation) -> bool:
    """Whether ``first <= second`` is certain: it has no smaller distances, and no wider function of them."""
    if not (isinstance(first, KernelRelation) and isinstance(second, KernelRelation)):
        return False
    (function, width), (second_function, second_width) = first._radial_function, second._radial_function
    min_ratio = 1 if function == second_function else MIN_WIDTH_RATIOS.get((function, second_function), math.inf)
    return min_ratio * width <= second_width and _has_no_smaller_distances(first, second)


def intersect_crisp_relations(first: Relation, second: Relation) -> Relation | None:
    """Return ``first & second`` if both are crisp and it has native row sums, and otherwise None."""
    if isinstance(first, Partition) and isinstance(second, Partition):
        return first._intersect(second)
    is_crisp = all(isinstance(each, KernelRelation) and each._radius is not None for each in (first, second))
    return second if is_crisp and is_included_by_construction(second, first) else None


def _has_no_smaller_distances(first: KernelRelation, second: KernelRelation) -> bool:
    """Whether ``first`` has each attribute of ``second`` with the same encoded values, under no smaller a metric."""
    indices = {name: index for index, name in enumerate(first._source.feature_names)}
    names, metrics = second._source.feature_names, [first._features.metric, second._features.metric]
    if "cosine" in metrics:  # another attribute may also narrow an angle
        is_comparable = metrics[0] == metrics[1] and indices.keys() == set(names)
    else:
        is_comparable = metrics == sorted(metrics, key=_DESCENDING_METRICS.index) and indices.keys() >= set(names)
    return is_comparable and _have_equal_columns(
        first._features.select_attributes([indices[name] for name in names]), second._features
    )


def _have_equal_columns(first: FeatureMatrix, second: FeatureMatrix) -> bool:
    return (
        first.signature._replace(metric="") == second.signature._replace(metric="")
        and np.array_equal(first.attribute_offsets, second.attribute_offsets)
        and np.array_equal(first.column_types, second.column_types)
        and all(_have_equal_tables(first, second, column) for column in first.sparse_tables)
        and bool(get_namespace(first.values).all(first.values == second.values))
    )


def _have_equal_tables(first: FeatureMatrix, second: FeatureMatrix, column: int) -> bool:
    tables = first.sparse_tables[column], second.sparse_tables[column]
    left, right = (table.rows if isinstance(table, SparseNumbers) else table for table in tables)
    return type(tables[0]) is type(tables[1]) and left.shape == right.shape and not (left != right).nnz
