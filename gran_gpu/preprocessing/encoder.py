"""Encoding of a table's attributes as the scaled columns on which the engine measures distances."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse"]

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.sparse import csr_array, hstack

from gran_gpu.data.attribute_types import CategoryType, DistributionType
from gran_gpu.data.schema import Schema
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.data.types import Matrix, is_sparse
from gran_gpu.engine.cosine import divide_by_max_magnitude
from gran_gpu.engine.devices import CACHE_TILE_CELLS, check_memory, split_rows, use_device_of, use_input_device
from gran_gpu.engine.placement import move_to_backend
from gran_gpu.engine.types import ColumnType, FeatureMatrix, SparseNumbers
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions, resolve_attribute_weights
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.preprocessing.scaling import Scaling, apply_scaling, apply_sparse_scaling, fit_scaling, fit_sparse_scaling
from gran_gpu.preprocessing.sparse_numbers import (
    divide_rows_by_max_magnitude,
    factorize_rows,
    has_sparse_numbers,
    normalize_rows,
    read_sparse_numbers,
)
from gran_gpu.settings import get_settings
from gran_gpu.utils.arrays import (
    convert_like,
    find_first_true,
    get_dtype_name,
    get_namespace,
    make_contiguous,
    to_host,
)
from gran_gpu.utils.types import Array

_MAX_HOST_CHUNK_CELLS = 4 * CACHE_TILE_CELLS
# A sum of a million squared differences must not overflow.
_OVERFLOW_MARGIN = 1e3


class _Block(NamedTuple):
    """Encoded columns, with the attribute and the `ColumnType` of each."""

    values: Array
    attribute_ids: np.ndarray
    column_types: np.ndarray | ColumnType
    sparse_table: csr_array | SparseNumbers | None = None


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """Scales and categories that were fitted on one table, and can encode any rows. Create it with `fit`.

    Every result of `transform` has the same columns, including those that only new rows may need: constant
    attributes, a missing-value indicator for each numeric attribute, and unseen outcomes. Pass the queries and the
    references to `drop_constant_columns` to remove those that neither needs.

    Distances to the training rows are exact. Between two new rows, all unseen outcomes count as one outcome, and so
    do the unseen categories of a weighted attribute.

    Attributes
    ----------
    schema : Schema
        The fitted attributes.
    options : DistanceOptions
    attribute_weights : ndarray
        The factor on each attribute's distance.
    dtype : str
        The dtype of the results.
    uses_sparse_rows : bool
        Whether the numeric attributes share one ``SPARSE_ROW`` column, so that none can be selected apart.

    Examples
    --------
    >>> encoder = FeatureEncoder.fit(Table([[10.0], [30.0]]))
    >>> encoder.transform([[15.0], [np.nan]]).values.tolist()
    [[0.25, 0.5], [0.0, 1.0]]
    """

    schema: Schema
    options: DistanceOptions
    attribute_weights: np.ndarray
    dtype: str
    uses_sparse_rows: bool
    _scaling: np.ndarray
    """The fields of `Scaling`, with shape (fields, attributes, 1). Only the numeric attributes' entries are used."""

    @classmethod
    @use_input_device
    def fit(
        cls,
        table: Table,
        attributes: Sequence[int] | None = None,
        options: DistanceOptions | None = None,
        *,
        attribute_weights: AttributeWeights | None = None,
        allows_sparse_rows: bool = False,
    ) -> Self:
        """Fit an encoder to the objects of ``table`` that have a positive weight.

        Parameters
        ----------
        table : Table
            The training data.
        attributes : sequence of int, optional
            The indices of the attributes to encode, in order. The default is all but the identifiers.
        options : DistanceOptions, optional
        attribute_weights : array-like or mapping, optional
            Non-negative factors on the attributes' distances: one for each of ``attributes``, or a mapping from the
            table's column names or indices, in which the default is 1.
        allows_sparse_rows : bool, default False
            Whether sparse numbers may stay sparse. The caller must then select no subsets of the attributes.

        Returns
        -------
        FeatureEncoder
        """
        options = options or DistanceOptions()
        indices = np.asarray(table._get_attribute_indices(warn=True) if attributes is None else attributes, np.int64)
        schema = table.schema.select_attributes(indices.tolist())
        factors = resolve_attribute_weights(attribute_weights, table.names, indices)[indices]
        template = move_to_backend(table._get_template())
        weights = None if table.weights is None else convert_like(table.weights, template)
        scaling = np.zeros((len(Scaling._fields), len(indices), 1))
        numeric_ids = np.flatnonzero(np.array(schema.kinds, str) == "numeric")
        if options.metric == "cosine":
            _reject_non_numeric(schema, factors)
        if is_stored_sparsely := has_sparse_numbers(table, indices[numeric_ids]):
            columns, host_weights = read_sparse_numbers(table, indices[numeric_ids]), table.weights
            scaling[:, numeric_ids] = fit_sparse_scaling(columns, host_weights, options.applied_scale)
        else:
            for attribute_ids, columns in _read_chunks(table, indices, numeric_ids, template):
                fields = fit_scaling(columns, weights, options.applied_scale)
                scaling[:, attribute_ids] = to_host(get_namespace(template).stack(fields))
        if options.metric == "cosine" and options.applied_scale is None:
            fitted = Scaling(*scaling)
            scaling = np.stack(fitted._replace(origin=np.zeros_like(fitted.origin), mean=fitted.mean + fitted.origin))
        is_centered = options.metric == "cosine" and options.scale == "standard"
        uses_sparse_rows = allows_sparse_rows and is_stored_sparsely and not is_centered
        return cls(
            schema, options, factors, get_settings().dtype or get_dtype_name(template), uses_sparse_rows, scaling
        )

    def transform(self, data: TableLike) -> FeatureMatrix:
        """Encode rows with the fitted scales and categories.

        Parameters
        ----------
        data : array, frame or Table
            Rows with the columns of the training data. If both have names, only the fitted attributes are required.

        Returns
        -------
        FeatureMatrix
            On the device of ``data``, or of the ``backend`` setting.
        """
        # A table needs an attribute, so with none the data only supplies its number of rows.
        table = Table(data, schema=self.schema) if self.schema.names else as_table(data)
        with use_device_of(table):
            return self._encode(table, np.arange(len(self.schema.names)), has_all_indicators=True)

    @property
    def numeric_ids(self) -> np.ndarray:
        """The numeric attributes that have a weight. They are the columns of a sparse table of numbers."""
        return np.flatnonzero((np.array(self.schema.kinds, str) == "numeric") & (self.attribute_weights > 0))

    def _encode(self, table: Table, indices: np.ndarray, *, has_all_indicators: bool) -> FeatureMatrix:
        """Encode the attributes of ``table`` at ``indices``, whose types equal or extend those in ``schema``."""
        uses_sparse_rows = self.uses_sparse_rows and len(self.numeric_ids) > 0
        template = move_to_backend(table._get_template())
        xp = get_namespace(template)
        dtype = getattr(xp, self.dtype)
        self._check_memory(len(indices) - uses_sparse_rows * len(self.numeric_ids), len(table), template)
        arrays = [xp.empty((0, len(table)), dtype=dtype, device=template.device)]
        block_ids, block_types, tables = [np.empty(0, np.intp)], [np.empty(0, np.intp)], {}
        if uses_sparse_rows:
            numeric_blocks = iter([self._encode_sparse_numbers(table, indices, template)])
        else:
            numeric_blocks = self._generate_numeric_blocks(table, indices, template, has_all_indicators)
        for block in chain(numeric_blocks, self._generate_other_blocks(table, indices, template)):
            arrays.append(xp.astype(block.values, dtype, copy=False))
            block_ids.append(block.attribute_ids)
            block_types.append(np.broadcast_to(block.column_types, block.attribute_ids.shape))
            if block.sparse_table is not None:
                tables[block.attribute_ids[0]] = block.sparse_table
        values = xp.concat(arrays, axis=0)
        arrays.clear()
        if self.options.metric == "cosine" and not uses_sparse_rows:
            values = divide_by_max_magnitude(values)
        attribute_ids = np.concat(block_ids)
        order = np.argsort(attribute_ids, stable=True)
        if np.any(np.diff(attribute_ids) < 0):
            values = xp.take(values, convert_like(order, template), axis=0)
        offsets = np.searchsorted(attribute_ids[order], np.arange(len(indices) + 1))
        return FeatureMatrix(
            make_contiguous(values),
            np.concat(block_types)[order],
            offsets,
            self.options.metric,
            self.options.divergence,
            {int(offsets[attribute_id]): sparse_table for attribute_id, sparse_table in tables.items()},
        )

    def _generate_numeric_blocks(
        self, table: Table, indices: np.ndarray, template: Array, has_all_indicators: bool
    ) -> Iterator[_Block]:
        for attribute_ids, columns in _read_chunks(table, indices, self.numeric_ids, template):
            yield from self._encode_numeric(columns, attribute_ids, has_all_indicators)

    def _generate_other_blocks(self, table: Table, indices: np.ndarray, template: Array) -> Iterator[_Block]:
        xp = get_namespace(template)
        kinds, is_used = np.array(self.schema.kinds, str), self.attribute_weights > 0
        is_nominal = np.isin(kinds, ["nominal", "identifier"])
        is_plain_nominal = is_nominal & (self.attribute_weights == 1)
        for attribute_ids, columns in _read_chunks(table, indices, np.flatnonzero(is_plain_nominal), template):
            yield _Block(xp.where(xp.isnan(columns), -1.0, columns), attribute_ids, ColumnType.NOMINAL)
        for attribute_id in np.flatnonzero((kinds != "numeric") & ~is_plain_nominal & is_used).tolist():
            codes = convert_like(table._get_columns([indices[attribute_id]]), template)
            if is_nominal[attribute_id]:
                yield self._encode_weighted_nominal(codes, attribute_id)
            else:
                distributions = cast(DistributionType, table.schema.types[indices[attribute_id]])
                yield self._encode_distributions(codes, attribute_id, distributions)

    @property
    def _norm_types(self) -> tuple[ColumnType, ColumnType]:
        """The types of the leading columns and of the last column of an attribute whose distance is a norm."""
        if self.options.metric == "euclidean":  # the squares add up without grouping
            return ColumnType.NUMERIC, ColumnType.NUMERIC
        return ColumnType.GROUP_MEMBER, ColumnType.GROUP_END_NORM

    def _encode_numeric(self, columns: Array, attribute_ids: np.ndarray, has_all_indicators: bool) -> Iterator[_Block]:
        """Yield the scaled values, and then the columns that are 1 where a value is missing."""
        xp = get_namespace(columns)
        is_missing = xp.isnan(columns)
        scaling = Scaling(*(convert_like(field, columns) for field in self._scaling[:, attribute_ids]))
        values = apply_scaling(columns, is_missing, scaling, self.options.applied_scale)
        factors = convert_like(self.attribute_weights[attribute_ids, None], columns)
        if np.any(self.attribute_weights[attribute_ids] != 1):
            with np.errstate(over="ignore"):
                values *= factors
        self._validate_magnitudes(values, attribute_ids)
        if self.options.metric == "cosine":
            yield _Block(values, attribute_ids, ColumnType.COORDINATE)
            return
        has_indicator = to_host(xp.any(is_missing, axis=1)) | has_all_indicators
        member_type, end_type = self._norm_types
        yield _Block(values, attribute_ids, np.where(has_indicator, member_type, ColumnType.NUMERIC))
        if has_indicator.any():
            indicators = xp.astype(is_missing, xp.float64) * factors
            selected = xp.take(indicators, convert_like(np.flatnonzero(has_indicator), columns), axis=0)
            yield _Block(selected, attribute_ids[has_indicator], end_type)

    def _encode_sparse_numbers(self, table: Table, indices: np.ndarray, template: Array) -> _Block:
        """Encode all numeric attributes as each object's index in a sparse table of the distinct rows."""
        attribute_ids, is_cosine = self.numeric_ids, self.options.metric == "cosine"
        columns = read_sparse_numbers(table, indices[attribute_ids])
        columns = apply_sparse_scaling(columns, Scaling(*self._scaling[:, attribute_ids]), self.options.applied_scale)
        with np.errstate(over="ignore", invalid="ignore"):
            columns.data *= np.repeat(self.attribute_weights[attribute_ids], np.diff(columns.indptr))
        if columns.nnz:
            largest = np.searchsorted(columns.indptr, [np.argmax(np.abs(columns.data))], side="right") - 1
            self._validate_magnitudes(columns[largest].real.toarray(), attribute_ids[largest])
        rows = (columns.real if is_cosine else columns).T.tocsr()
        rows.eliminate_zeros()
        if is_cosine:
            divide_rows_by_max_magnitude(rows)
        codes, rows = factorize_rows(rows)
        if rows.shape[0] > 2 ** (np.finfo(self.dtype).nmant + 1):
            raise InputError(
                f"The sparse data has {rows.shape[0]:,} distinct rows, too many to index in {self.dtype}.",
                hint=("Use ", Parameter("dtype", "float64"), "."),
            )
        sparse_table = SparseNumbers(normalize_rows(rows) if is_cosine else rows)
        return _Block(convert_like(codes[None, :], template), attribute_ids[:1], ColumnType.SPARSE_ROW, sparse_table)

    def _encode_weighted_nominal(self, codes: Array, attribute_id: int) -> _Block:
        """Encode as one-hot columns, since the engine cannot scale a nominal column. Missing is first, unseen last."""
        xp = get_namespace(codes)
        code_count = cast(CategoryType, self.schema.types[attribute_id]).code_count
        self._check_memory(code_count + 2, codes.shape[1], codes)
        codes = xp.where(xp.isnan(codes), -1.0, xp.clip(codes, max=float(code_count)))
        is_equal = codes == xp.arange(-1, code_count + 1, dtype=codes.dtype, device=codes.device)[:, None]
        values = xp.astype(is_equal, xp.float64) * (float(self.attribute_weights[attribute_id]) / math.sqrt(2))
        return _build_group(values, attribute_id, *self._norm_types)

    def _encode_distributions(self, codes: Array, attribute_id: int, distributions: DistributionType) -> _Block:
        """Encode as one column per fitted outcome and one for all unseen outcomes, or as rows of a sparse table."""
        xp, divergence = get_namespace(codes), self.options.divergence
        fitted = cast(DistributionType, self.schema.types[attribute_id])
        factor = float(self.attribute_weights[attribute_id])
        if factor != 1 and (divergence != "hellinger" or is_sparse(fitted.probabilities)):
            raise InputError(
                Parameter("attribute_weights"),
                f" is {factor:g} for the {fitted.kind} attribute {self.schema.names[attribute_id]!r}, "
                "but must be 0 or 1.",
                hint=("Other weights need ", Parameter("divergence", "hellinger"), " and few outcomes."),
            )
        probabilities = _merge_unseen_outcomes(distributions.probabilities, len(fitted.outcomes))
        if is_sparse(fitted.probabilities):
            sparse_table = probabilities if divergence == "inner_product" else cast(csr_array, probabilities).sqrt()
            return _Block(codes, np.array([attribute_id]), ColumnType.SPARSE_ROW, sparse_table)
        self._check_memory(probabilities.shape[1], codes.shape[1], codes)
        probabilities = convert_like(probabilities.toarray() if is_sparse(probabilities) else probabilities, codes)
        values = xp.take(probabilities.T, xp.astype(codes[0, :], xp.int64), axis=1)
        if divergence == "hellinger":
            return _build_group(xp.sqrt(values / 2) * factor, attribute_id, *self._norm_types)
        values = values if divergence == "inner_product" else xp.sqrt(values)
        return _build_group(values, attribute_id, ColumnType.GROUP_MEMBER, ColumnType.GROUP_END_DIVERGENCE)

    def _validate_magnitudes(self, values: Array, attribute_ids: np.ndarray) -> None:
        xp, limit = get_namespace(values), math.sqrt(np.finfo(self.dtype).max) / _OVERFLOW_MARGIN
        if -limit <= float(xp.min(values)) and float(xp.max(values)) <= limit:
            return
        index, row_index = find_first_true(~(xp.abs(values) <= limit))
        hint = ("Rescale it, or pass ", Parameter("scale", "minmax"), ".")
        raise InputError(
            f"Attribute {self.schema.names[attribute_ids[index]]!r} reaches {float(values[index, row_index]):g} in ",
            Row(row_index),
            f", too much to square in {self.dtype}.",
            hint=hint if self.options.scale is None and self.options.metric != "cosine" else "Correct that value.",
        )

    def _check_memory(self, column_count: int, row_count: int, template: Array) -> None:
        size_bytes = 2 * column_count * row_count * np.dtype(self.dtype).itemsize  # the blocks, and their concatenation
        subject = f"Encoding {row_count:,} objects as {column_count:,} dense columns"
        check_memory(size_bytes, subject, ("Select fewer ", Parameter("attributes"), "."), template)


@use_input_device
def encode_features(
    table: Table,
    attributes: Sequence[int],
    options: DistanceOptions | None = None,
    *,
    attribute_weights: AttributeWeights | None = None,
    allows_sparse_rows: bool = False,
) -> FeatureMatrix:
    """Encode ``attributes`` for distances within ``table``, with only the columns that its own rows need.

    Only a caller that selects no subsets may pass ``allows_sparse_rows``.
    """
    options = options or DistanceOptions()
    encoder = FeatureEncoder.fit(
        table, attributes, options, attribute_weights=attribute_weights, allows_sparse_rows=allows_sparse_rows
    )
    features = encoder._encode(table, np.asarray(attributes, np.int64), has_all_indicators=False)
    return drop_constant_columns(features)[0]


def _reject_non_numeric(schema: Schema, factors: np.ndarray) -> None:
    for name, kind, factor in zip(schema.names, schema.kinds, factors, strict=True):
        if kind != "numeric" and factor > 0:
            raise InputError(
                Parameter("metric", "cosine"),
                f" needs numeric attributes, but {name!r} has the kind {kind!r}.",
                hint="Exclude it, or use another metric.",
            )


def _read_chunks(
    table: Table, indices: np.ndarray, attribute_ids: np.ndarray, template: Array
) -> Iterator[tuple[np.ndarray, Array]]:
    """Yield chunks of ``attribute_ids``, with the float64 values of the attributes ``indices[chunk]``."""
    xp = get_namespace(template)
    for chunk in split_rows(len(attribute_ids), len(table), template, _MAX_HOST_CHUNK_CELLS):
        columns = convert_like(table._view_columns(indices[attribute_ids[chunk]]), template)
        yield attribute_ids[chunk], xp.astype(columns, xp.float64, copy=False)


def _build_group(values: Array, attribute_id: int, member_type: ColumnType, end_type: ColumnType) -> _Block:
    column_count = values.shape[0]
    return _Block(
        values, np.full(column_count, attribute_id), np.array([*[member_type] * (column_count - 1), end_type])
    )


def _merge_unseen_outcomes(probabilities: Matrix, outcome_count: int) -> Matrix:
    """Replace the columns after ``outcome_count`` by their sum. Training rows are 0 there, so no overlap changes."""
    known = probabilities[:, :outcome_count]
    if is_sparse(probabilities):
        return hstack([known, csr_array(probabilities[:, outcome_count:].sum(axis=1)[:, None])], format="csr")
    xp = get_namespace(probabilities)
    if probabilities.shape[1] == outcome_count:
        return xp.concat([known, xp.zeros_like(known[:, :1])], axis=1)
    return xp.concat([known, xp.sum(probabilities[:, outcome_count:], axis=1, keepdims=True)], axis=1)
