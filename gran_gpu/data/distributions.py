"""Attributes whose values are probability distributions or sets. Each becomes codes into its distinct values."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import pairwise
from numbers import Real

import numpy as np
from scipy.sparse import csr_array, hstack

from gran_gpu.data.attribute_types import DistributionType, SpecialOutcome
from gran_gpu.data.factorization import UniqueRows, find_unique_rows
from gran_gpu.data.inputs import has_real_dtype, reject_masked
from gran_gpu.data.storage import take_indices
from gran_gpu.data.types import Matrix, is_sparse
from gran_gpu.engine.devices import check_memory
from gran_gpu.errors import InputError
from gran_gpu.messages import Function, Row
from gran_gpu.utils.arrays import find_first_true, get_namespace
from gran_gpu.utils.types import Array

COLLECTIONS = (Mapping, Set, list, tuple, np.ndarray)
"""The types of the cells that make a column a set or a distribution."""

# Accepts probabilities that were printed with two decimals.
_MAX_TOTAL_ERROR = 0.02 + 1e-7
# A distance costs far less per dense column than per sparse entry, so sparse storage needs many absent outcomes.
_MAX_DENSE_OUTCOMES = 128
_MAX_SPARSE_DENSITY = 0.1

type EncodedDistributions = tuple[Array, DistributionType]
"""Each object's code, and the type that holds the distinct distributions."""


def encode_probabilities(
    probabilities: Matrix, name: str, outcomes: Sequence[Hashable] | None = None
) -> EncodedDistributions:
    """Validate and encode an (objects, outcomes) array. A dense row of NaN is missing."""
    if probabilities.ndim != 2 or not probabilities.shape[1] or not has_real_dtype(probabilities):
        raise InputError(f"Attribute {name!r} must be an array of numbers with shape (objects, outcomes).")
    outcomes = tuple(range(probabilities.shape[1]) if outcomes is None else outcomes)
    if is_sparse(probabilities):
        normalized = _normalize_sparse(probabilities, name)
    else:
        reject_masked(probabilities, f"Attribute {name!r}")
        normalized = _normalize_dense(probabilities, name)
        outcomes += (SpecialOutcome.MISSING,) * (normalized.shape[1] - len(outcomes))
    groups = group_distributions(normalized)
    unique_probabilities = take_indices(normalized, groups.first_indices, 0)
    return groups.group_ids, DistributionType(outcomes, unique_probabilities, has_fixed_outcomes=True)


def encode_counts(counts: Matrix, name: str, outcomes: Sequence[Hashable]) -> EncodedDistributions:
    """Encode finite, non-negative float64 (objects, outcomes) counts. A row with no counts is missing."""
    if not is_sparse(counts):
        with np.errstate(invalid="ignore"):
            probabilities = counts / get_namespace(counts).sum(counts, axis=1, keepdims=True)
        return encode_probabilities(probabilities, name, outcomes)
    if (is_missing := counts.sum(axis=1) == 0).any():
        counts = hstack([counts, csr_array(is_missing[:, None].astype(float))], format="csr")
        outcomes = [*outcomes, SpecialOutcome.MISSING]
    return encode_probabilities(_divide_rows(counts, counts.sum(axis=1)), name, outcomes)


def encode_cells(
    cells: Sequence[object], is_missing: np.ndarray, name: str, expected: DistributionType | None = None
) -> EncodedDistributions:
    """Encode a column of dicts, sets or lists. A scalar is a set of one member.

    ``expected``, the type of the same column in earlier rows, decides whether lists are probabilities or sets.
    """
    present_cells = [cell for cell, is_absent in zip(cells, is_missing, strict=True) if not is_absent]
    for row_index, cell in enumerate(cells):
        if isinstance(cell, np.ma.MaskedArray) and np.ma.is_masked(cell):
            raise InputError(f"Attribute {name!r} is masked in ", Row(row_index), ".", hint="Use .filled() on it.")
    vectors = _stack_vectors(present_cells)
    if vectors is not None and (_are_probabilities(vectors) if expected is None else expected.has_fixed_outcomes):
        probabilities = np.full((len(cells), vectors.shape[1]), np.nan)
        probabilities[~is_missing] = vectors
        return encode_probabilities(probabilities, name)
    sparse_probabilities, outcomes = _tabulate_cells(cells, is_missing, name)
    codes, encoded = encode_probabilities(sparse_probabilities, name, outcomes)
    is_set = not any(isinstance(cell, Mapping) for cell in present_cells)
    return codes, replace(encoded, kind="set" if is_set else "distribution", has_fixed_outcomes=False)


def group_distributions(probabilities: Matrix) -> UniqueRows:
    """Group the equal rows of a dense array, or of a CSR array with sorted indices and no stored zeros."""
    if not is_sparse(probabilities):
        return find_unique_rows(probabilities.T)
    indices, values = probabilities.indices.astype(np.int64), probabilities.data
    keys = [
        indices[start:stop].tobytes() + values[start:stop].tobytes() for start, stop in pairwise(probabilities.indptr)
    ]
    _, first_indices, group_ids = np.unique(np.array(keys, dtype=object), return_index=True, return_inverse=True)
    return UniqueRows(first_indices, group_ids)


def _stack_vectors(cells: Sequence[object]) -> np.ndarray | None:
    """Return ``cells`` as a matrix if they are lists of two or more numbers, all of one length."""
    vectors = [cell for cell in cells if isinstance(cell, list | tuple | np.ndarray)]
    if not cells or len(vectors) < len(cells) or not all(len(vector) == len(vectors[0]) > 1 for vector in vectors):
        return None
    is_numeric = all(isinstance(value, Real) for vector in vectors for value in vector)
    return np.array(vectors, dtype=float) if is_numeric else None


def _are_probabilities(vectors: np.ndarray) -> bool:
    """Whether lists of numbers are fractions or mostly sum to 1. Other lists are sets."""
    are_fractions = np.all(np.abs(vectors) <= 1) and np.any(vectors % 1)
    return bool(are_fractions or np.mean(np.abs(vectors.sum(axis=1) - 1) <= _MAX_TOTAL_ERROR) > 0.5)


def _tabulate_cells(cells: Sequence[object], is_missing: np.ndarray, name: str) -> tuple[csr_array, list[Hashable]]:
    """Return the (objects, outcomes) probabilities of a column of collections, and its outcomes."""
    outcome_indices: dict[Hashable, int] = {}
    row_indices, column_indices, values = [], [], []
    for row_index, cell in enumerate(cells):
        try:
            entries = {SpecialOutcome.MISSING: 1.0} if is_missing[row_index] else _get_cell_probabilities(cell)
            for outcome, probability in entries.items():
                row_indices.append(row_index)
                column_indices.append(outcome_indices.setdefault(outcome, len(outcome_indices)))
                values.append(0.0 if probability is None else float(probability))
        except (TypeError, ValueError):
            raise InputError(
                f"Attribute {name!r} in ",
                Row(row_index),
                f" is {cell!r}, but must be a set of plain values or a dict from outcomes to probabilities.",
            ) from None
    # In order of appearance, the order of the rows would affect the rounding of sums over outcomes.
    outcomes = sorted(outcome_indices, key=repr)
    ranks = np.argsort([outcome_indices[outcome] for outcome in outcomes])
    return csr_array((values, (row_indices, ranks[column_indices])), shape=(len(cells), len(outcomes))), outcomes


def _get_cell_probabilities(cell: object) -> Mapping[Hashable, float | None]:
    if isinstance(cell, Mapping):
        return cell or {SpecialOutcome.EMPTY: 1.0}
    items = cell.tolist() if isinstance(cell, np.ndarray) else cell if isinstance(cell, COLLECTIONS) else [cell]
    members = set(items) or {SpecialOutcome.EMPTY}
    return dict.fromkeys(members, 1 / len(members))


def _normalize_dense(probabilities: Array, name: str) -> Array:
    """Scale each row to sum to 1. If rows are missing, append a column that marks them."""
    xp = get_namespace(probabilities)
    probabilities = xp.astype(xp.asarray(probabilities), xp.float64)
    is_missing = xp.all(xp.isnan(probabilities), axis=1, keepdims=True)
    probabilities = xp.where(is_missing, 0.0, probabilities)
    if xp.any(is_invalid := ~(probabilities >= 0)):
        row_index, outcome_index = find_first_true(is_invalid)
        raise _build_probability_error(name, row_index, float(probabilities[row_index, outcome_index]))
    totals = xp.where(is_missing, 1.0, xp.sum(probabilities, axis=1, keepdims=True))
    _validate_totals(totals[:, 0], name)
    probabilities /= totals
    return (
        xp.concat([probabilities, xp.astype(is_missing, xp.float64)], axis=1) if xp.any(is_missing) else probabilities
    )


def _normalize_sparse(probabilities: csr_array, name: str) -> Matrix:
    """Scale each row to sum to 1. The result is dense unless most of many outcomes are absent."""
    probabilities = csr_array(probabilities, dtype=np.float64, copy=True)
    probabilities.sum_duplicates()
    probabilities.eliminate_zeros()
    if (is_invalid := ~(probabilities.data >= 0)).any():
        (entry_index,) = find_first_true(is_invalid)
        row_index = int(np.searchsorted(probabilities.indptr, entry_index, side="right")) - 1
        raise _build_probability_error(name, row_index, probabilities.data[entry_index])
    totals = probabilities.sum(axis=1)
    _validate_totals(totals, name)
    probabilities = _divide_rows(probabilities, totals)
    row_count, outcome_count = probabilities.shape
    if outcome_count > _MAX_DENSE_OUTCOMES and probabilities.nnz < _MAX_SPARSE_DENSITY * row_count * outcome_count:
        return probabilities
    subject = f"Attribute {name!r}, with {outcome_count:,} outcomes,"
    check_memory(4 * 8 * row_count * outcome_count, subject, "Merge its rare outcomes.")
    return probabilities.toarray()


def _divide_rows(matrix: csr_array, divisors: np.ndarray) -> csr_array:
    values = matrix.data / np.repeat(divisors, np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _build_probability_error(name: str, row_index: int, value: float) -> InputError:
    return InputError(
        f"Attribute {name!r} in ",
        Row(row_index),
        f" has the probability {value:g}, but none may be negative or missing.",
    )


def _validate_totals(totals: Array, name: str) -> None:
    xp = get_namespace(totals)
    if xp.any(is_invalid := xp.abs(totals - 1) > _MAX_TOTAL_ERROR):
        (row_index,) = find_first_true(is_invalid)
        raise InputError(
            f"Attribute {name!r} in ",
            Row(row_index),
            f" sums to {float(totals[row_index]):g}, but a distribution sums to 1.",
            hint=("Divide counts by their total, or use ", Function("Table.from_long"), "."),
        )
