"""Encoding of sparse numeric attributes, in time and memory proportional to their non-zero cells."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

import numpy as np
from scipy.sparse import csr_array, hstack

from gran_gpu.data.table import Table
from gran_gpu.data.types import is_sparse
from gran_gpu.utils.arrays import to_host

# With fewer attributes or more non-zero cells, dense columns are faster.
_MAX_DENSE_ATTRIBUTE_COUNT = 128
_MAX_SPARSE_DENSITY = 0.1


def has_sparse_numbers(table: Table, indices: np.ndarray) -> bool:
    """Whether the numeric attributes of ``table`` at ``indices`` are stored sparsely, and are best kept so."""
    if not is_sparse(values := table._matrix.values) or len(indices) <= _MAX_DENSE_ATTRIBUTE_COUNT:
        return False
    return bool(np.diff(values.indptr)[indices].sum() < _MAX_SPARSE_DENSITY * len(indices) * len(table))


def read_sparse_numbers(table: Table, indices: np.ndarray) -> csr_array:
    """Copy the attributes at ``indices`` to a float64 (attributes, objects) array, however ``table`` stores them."""
    columns = table._matrix.select(indices)
    return csr_array(columns if is_sparse(columns) else to_host(columns).astype(np.float64), dtype=np.float64)


def divide_rows_by_max_magnitude(rows: csr_array) -> None:
    """Scale each row into [-1, 1], in place. ``rows`` stores no zeros."""
    rows.data /= np.repeat(abs(rows).max(axis=1).toarray(), np.diff(rows.indptr))


def normalize_rows(rows: csr_array) -> csr_array:
    """Return the unit vectors of ``rows``, in the form of `cosine.compute_unit_vectors`."""
    norms = np.sqrt(rows.power(2).sum(axis=1))
    unit_vectors = csr_array(
        (rows.data / np.repeat(norms, np.diff(rows.indptr)), rows.indices, rows.indptr), rows.shape
    )
    return hstack([unit_vectors, csr_array((norms == 0)[:, None], dtype=np.float64)], format="csr")


def factorize_rows(rows: csr_array) -> tuple[np.ndarray, csr_array]:
    """Return each row's index among the distinct rows, and the distinct rows. ``rows`` stores no zeros.

    They are in the order that `hash_rows` gives their dense encoding, so that a table has the same automatic width
    whether it is stored sparsely or not.
    """
    parts = rows.real, rows.imag
    is_used = np.stack([part.count_nonzero(axis=0) > 0 for part in parts], axis=1)
    factors = np.zeros(is_used.shape)
    factors[is_used] = np.random.default_rng(0).uniform(1, 2, np.count_nonzero(is_used))
    order = np.argsort(parts[0] @ factors[:, 0] + parts[1] @ factors[:, 1], stable=True)
    rows = rows[order]
    is_first = np.append(True, np.diff((rows[1:] != rows[:-1]).indptr) > 0)
    codes = np.empty_like(order)
    codes[order] = np.cumsum(is_first) - 1
    return codes, rows[is_first]
