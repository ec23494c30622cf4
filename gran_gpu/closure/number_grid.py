"""The numbers of a table as clustering compares them: balanced against the categories, and rounded to a grid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from gran_gpu.engine.cosine import compute_unit_vectors
from gran_gpu.engine.types import FeatureMatrix, SparseNumbers
from gran_gpu.preprocessing.encoder import FeatureEncoder
from gran_gpu.preprocessing.sparse_numbers import factorize_rows
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import Array

# Unequal categories are at distance 1. Beside numbers in [0, 1], any category would outweigh them all.
_NUMERIC_DEVIATION, _MIN_DEVIATION = 1.5, 1e-3
# Squared differences then have about 40 bits, so float64 adds thousands of them exactly, in any order.
_GRID_BITS = 20


class _Numbers(NamedTuple):
    """The scaled values of one attribute, with the mean for each missing one. One 0 may stand for all sparse cells."""

    values: np.ndarray
    is_missing: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True, eq=False)
class NumberGrid:
    """A factor for each numeric attribute, and a power of two to whose multiples the products are rounded.

    The rounding makes all engines agree on which distances tie. Pickled estimators store the grid.
    """

    factors: np.ndarray
    step: float

    @classmethod
    def fit(cls, encoder: FeatureEncoder, features: FeatureMatrix, weights: Array | None, *, is_balanced: bool) -> Self:
        """Fit to host ``features``. Unless ``is_balanced``, all factors are 1."""
        if features.metric == "cosine":  # the unit vectors are rounded, and they have one more coordinate
            return cls(np.ones(len(encoder.numeric_ids) + 1), 2.0**-_GRID_BITS)
        attributes = list(_iterate_numbers(encoder, features, None if weights is None else to_host(weights)))
        factors = _compute_factors(attributes) if is_balanced else np.ones(len(attributes))
        spread = np.max(factors * [_estimate_spread(numbers.values) for numbers in attributes], initial=0)
        # The offset keeps the step from depending on the rounding of a spread that is a power of two.
        return cls(factors, 2.0 ** max(np.floor(np.log2(spread or 1) + 0.1) - _GRID_BITS, -500))

    def round_numbers(self, encoder: FeatureEncoder, features: FeatureMatrix) -> FeatureMatrix:
        """Return host ``features``, which may be modified in place, with the numbers on the grid."""
        if features.has_coordinates:
            features = compute_unit_vectors(features)
            features.values[...] = self._round(features.values, self.factors[:, None])
            return features
        columns = find_numeric_columns(encoder, features)
        if not encoder.uses_sparse_rows:
            for column, factor in zip(columns, self.factors, strict=True):
                features.values[column] = self._round(features.values[column].astype(np.float64), factor)
            return features
        column, rows = int(columns[0]), _get_sparse_table(encoder, features).rows.copy()
        rows.data.real = self._round(rows.data.real, self.factors[rows.indices])
        rows.eliminate_zeros()
        codes, rows = factorize_rows(rows)
        features.values[column] = codes[features.values[column].astype(np.intp)]
        return replace(features, sparse_tables={**features.sparse_tables, column: SparseNumbers(rows)})

    def _round(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return np.rint(values * (factors / self.step)) * self.step


def find_numeric_columns(encoder: FeatureEncoder, features: FeatureMatrix) -> np.ndarray:
    """Find the columns that hold numeric attributes. Each precedes its missing-value indicator, unless it is sparse."""
    return features.attribute_offsets[encoder.numeric_ids]


def _get_sparse_table(encoder: FeatureEncoder, features: FeatureMatrix) -> SparseNumbers:
    table = features.sparse_tables[int(find_numeric_columns(encoder, features)[0])]
    assert isinstance(table, SparseNumbers)
    return table


def _iterate_numbers(
    encoder: FeatureEncoder, features: FeatureMatrix, weights: np.ndarray | None
) -> Iterator[_Numbers]:
    columns = find_numeric_columns(encoder, features)
    if not encoder.uses_sparse_rows:
        for column in columns:
            yield _Numbers(features.values[column], features.values[column + 1], weights)
        return
    cells = _get_sparse_table(encoder, features).rows.tocsc()
    row_weights = np.bincount(features.values[columns[0]].astype(np.intp), weights)
    total_weight = row_weights.sum()
    for start, stop in pairwise(cells.indptr):
        values, cell_weights = cells.data[start:stop], row_weights[cells.indices[start:stop]]
        if stop - start < len(row_weights):
            values, cell_weights = np.append(values, 0), np.append(cell_weights, total_weight - cell_weights.sum())
        yield _Numbers(values.real, values.imag, cell_weights)


def _compute_factors(attributes: list[_Numbers]) -> np.ndarray:
    """Compute the factor on each numeric attribute.

    One with two values encodes a category, and gets a category's distance of 1. The others share the factor that
    gives them a pooled standard deviation of `_NUMERIC_DEVIATION`.
    """
    factors, variances = np.full(len(attributes), np.nan), []
    for index, (values, is_missing, weights) in enumerate(attributes):
        present = values[is_missing == 0]
        if not present.size or not np.ptp(present):
            continue
        if np.all((present == present.min()) | (present == present.max())):
            factors[index] = 1 / np.ptp(present)
        else:
            variances.append(np.average(np.square(values - np.average(values, weights=weights)), weights=weights))
    # Half precision discards the rounding error of the sums, which depends on the order of the rows.
    deviation = max(float(np.float16(np.sqrt(np.mean(variances or 1.0)))), _MIN_DEVIATION)
    return np.nan_to_num(factors, nan=_NUMERIC_DEVIATION / deviation)


def _estimate_spread(values: np.ndarray) -> float:
    """Estimate the range of ``values`` from their median gap, which outliers do not inflate."""
    gaps = np.diff(np.sort(values))
    gaps = np.sort(gaps[gaps > 0])  # on short columns, `unique` and `median` take several times as long
    return float(gaps[(len(gaps) - 1) // 2] + gaps[len(gaps) // 2]) / 2 * len(gaps) if len(gaps) else 0.0
