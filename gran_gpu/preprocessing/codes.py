"""Encoding of a table's attributes and target as the integer codes that crisp methods operate on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple, Self

import numpy as np

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table
from gran_gpu.data.target import Target, encode_target
from gran_gpu.engine.devices import split_rows
from gran_gpu.engine.grouping import CategoricalCodes, Granules, get_index_dtype
from gran_gpu.engine.placement import move_to_backend
from gran_gpu.engine.threads import map_parallel
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.binning import (
    assign_bins,
    count_smaller_keys,
    find_equal_weight_cut_points,
    find_levels,
    pad_cut_points,
)
from gran_gpu.preprocessing.supervised_binning import find_mdlp_cut_points
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, scatter_values, to_host
from gran_gpu.utils.chunking import split_range
from gran_gpu.utils.types import Array

type BinsOption = int | Literal["mdlp"] | None

DEFAULT_BIN_COUNT = 5
_MAX_UNBINNED_VALUES = 20
_UINT8_CODE_COUNT = 256
_MAX_HOST_CELLS = 1 << 18
# The columns of a chunk share one cumulative sum, whose rounding error grows with their number.
_MAX_CHUNK_COLUMNS = 1024


@dataclass(frozen=True)
class DecisionTable:
    """The codes and classes of the objects that have a target and a positive weight."""

    codes: CategoricalCodes
    classes: Granules
    weights: Array | None


class LabeledRows(NamedTuple):
    """The objects that supervised binning is fitted on: those with a target and a positive weight."""

    row_indices: Array | None
    """None if all objects qualify."""
    classes: Granules
    weights: Array | None

    @classmethod
    def from_table(cls, table: Table, template: Array) -> Self:
        """Encode the target of ``table`` on the device of ``template``. A continuous target is binned."""
        target = encode_target(table.y, template, weights=table.weights, categorical=table._is_target_categorical)
        weights = None if table.weights is None else convert_like(table.weights, template)
        if weights is not None and target.row_indices is not None:
            weights = get_namespace(weights).take(weights, target.row_indices)
        return cls(target.row_indices, encode_classes(target, weights, DEFAULT_BIN_COUNT, template)[0], weights)

    def select_objects(self, columns: Array) -> Array:
        """Restrict the (columns, objects) array ``columns`` to these objects."""
        return columns if self.row_indices is None else get_namespace(columns).take(columns, self.row_indices, axis=1)


class _Codebook(NamedTuple):
    """The fitted state of a group of columns, on the host."""

    column_indices: np.ndarray
    """The rows of the output that it encodes."""
    keys: np.ndarray
    """For each column, its cut points or the value of each code, sorted and padded with infinity."""
    is_binned: bool

    def encode(self, columns: Array, sizes: np.ndarray) -> Array:
        """Encode ``columns``, which had ``sizes`` codes when they were fitted."""
        xp = get_namespace(columns)
        if self.is_binned:
            return assign_bins(self.keys, columns)[0]
        with np.errstate(over="ignore"):  # a value beyond the range of float32 matches no key
            values = xp.astype(columns, getattr(xp, get_dtype_name(self.keys)))
        is_missing = xp.isnan(values)
        codes = xp.astype(count_smaller_keys(self.keys, xp.where(is_missing, xp.inf, values)), xp.int64)
        keys = convert_like(np.pad(self.keys, [(0, 0), (0, 1)], constant_values=np.nan), columns)
        is_known = is_missing | (xp.isfinite(values) & (xp.take_along_axis(keys, codes, axis=1) == values))
        return xp.where(is_known, codes, convert_like(sizes[:, None], codes))


@dataclass(frozen=True, eq=False)
class CodeEncoder:
    """The cut points or the value-to-code map of each attribute, for encoding new rows.

    On the training table, `transform` returns the codes of `encode_codes`. In new rows, a value beyond the training
    range of a binned attribute is in its first or last bin. An unseen value of another attribute has a code that no
    training object has, and so does a missing value if training had none.
    """

    attribute_indices: tuple[int, ...]
    sizes: np.ndarray
    """The number of codes of each attribute in training."""
    _codebooks: tuple[_Codebook, ...]

    @classmethod
    def fit(
        cls,
        table: Table,
        attribute_indices: Sequence[int],
        bins: BinsOption = None,
        *,
        cut_points: Mapping[int, np.ndarray] | None = None,
    ) -> Self:
        """Fit the attributes as `encode_codes` does, except for those whose index is a key of ``cut_points``."""
        indices, cut_points = np.asarray(attribute_indices, np.int64), cut_points or {}
        has_cut_points = np.isin(indices, list(cut_points))
        sizes, codebooks = np.empty(len(indices), np.int64), list[_Codebook]()
        column_indices = np.flatnonzero(~has_cut_points)
        for chunk, encoded in _encode_chunks(table, indices[column_indices], bins, None):
            sizes[column_indices[chunk]] = encoded.codes.sizes
            codebooks += encoded.build_codebooks(column_indices[chunk])
        column_indices = np.flatnonzero(has_cut_points)
        for chunk in split_columns(table, len(column_indices)):
            chunk_indices = indices[column_indices[chunk]]
            rows = [cut_points[index] for index in chunk_indices]
            column_ids = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
            keys = pad_cut_points(np.concatenate(rows), column_ids, len(rows))
            sizes[column_indices[chunk]] = assign_bins(keys, read_columns(table, chunk_indices))[1]
            codebooks.append(_Codebook(column_indices[chunk], keys, is_binned=True))
        return cls(tuple(indices.tolist()), sizes, tuple(codebooks))

    def transform(self, table: Table) -> CategoricalCodes:
        """Encode ``table``, which must have the schema of the training table."""
        template, indices = get_template(table), np.asarray(self.attribute_indices, np.int64)
        xp, blocks, output_indices = get_namespace(template), [], []
        dtype = xp.uint8 if self.sizes.max(initial=0) < _UINT8_CODE_COUNT else xp.int64
        for codebook in self._codebooks:
            for chunk in split_columns(table, len(codebook.column_indices)):
                column_indices = codebook.column_indices[chunk]
                columns = read_columns(table, indices[column_indices])
                codes = codebook._replace(keys=codebook.keys[chunk]).encode(columns, self.sizes[column_indices])
                blocks.append(xp.astype(codes, dtype, copy=False))
                output_indices += column_indices.tolist()
        codes = xp.concat([xp.empty((0, len(table)), dtype=dtype, device=template.device), *blocks], axis=0)
        return CategoricalCodes(_take_columns(codes, np.argsort(output_indices)), self.sizes + 1)


class _EncodedChunk(NamedTuple):
    columns: Array
    codes: CategoricalCodes
    binned_indices: np.ndarray
    cut_points: np.ndarray
    """One row for each of ``binned_indices``."""

    def build_codebooks(self, column_indices: np.ndarray) -> Iterator[_Codebook]:
        if len(self.binned_indices):
            yield _Codebook(column_indices[self.binned_indices], self.cut_points, is_binned=True)
        if len(unbinned := np.setdiff1d(np.arange(len(column_indices)), self.binned_indices)):
            columns, codes = (to_host(_take_columns(array, unbinned)) for array in (self.columns, self.codes.values))
            columns, sizes = np.where(np.isnan(columns), np.inf, columns), self.codes.sizes[unbinned]
            # A range of integers also has codes for the integers that do not occur.
            all_codes = np.arange(sizes.max())
            keys = columns.min(axis=1, keepdims=True) + all_codes.astype(columns.dtype)
            np.put_along_axis(keys, codes.astype(np.intp), columns, axis=1)
            keys[all_codes >= sizes[:, None]] = np.inf
            yield _Codebook(column_indices[unbinned], keys, is_binned=False)


def validate_bins(bins: object) -> None:
    """Raise `InputError` unless ``bins`` is None, an integer of at least 2, or ``"mdlp"``."""
    is_count = isinstance(bins, Integral) and int(bins) >= 2
    if not (bins is None or is_count or (isinstance(bins, str) and bins == "mdlp")):
        raise InputError(Parameter("bins"), f" is {bins!r}, but must be an integer of at least 2, or 'mdlp'.")


def read_columns(table: Table, attribute_indices: np.ndarray) -> Array:
    """Return attributes with shape (columns, objects), on the device that the ``backend`` setting selects."""
    return move_to_backend(table._get_columns(attribute_indices))


def get_template(table: Table) -> Array:
    """Return an empty array with the library and device of the results of `read_columns`."""
    return move_to_backend(table._get_template())


def split_columns(table: Table, column_count: int) -> list[slice]:
    """Split ``column_count`` columns of ``table`` into chunks that are encoded together."""
    chunks = split_rows(column_count, len(table), get_template(table), _MAX_HOST_CELLS)
    return [subchunk for chunk in chunks for subchunk in split_range(chunk.start, chunk.stop, _MAX_CHUNK_COLUMNS)]


def encode_codes(
    table: Table, attribute_indices: Sequence[int], bins: BinsOption = None, *, classes: Granules | None = None
) -> tuple[CategoricalCodes, tuple[int, ...]]:
    """Return one column of codes for each of ``attribute_indices``, and the indices of the binned attributes.

    Missing values have their own code. ``bins="mdlp"`` uses ``classes``, by default those of the table's target. This
    is `CodeEncoder.fit` and `CodeEncoder.transform` in one pass, which keeps no value-to-code map.
    """
    indices, template = np.asarray(attribute_indices, np.int64), get_template(table)
    xp, binned_indices = get_namespace(template), list[int]()
    blocks, sizes = [xp.empty((0, len(table)), dtype=xp.uint8, device=template.device)], [np.empty(0, np.int64)]
    for chunk, encoded in _encode_chunks(table, indices, bins, classes):
        blocks.append(encoded.codes.values)
        sizes.append(encoded.codes.sizes)
        binned_indices += indices[chunk][encoded.binned_indices].tolist()
    return CategoricalCodes(xp.concat(blocks, axis=0), np.concatenate(sizes)), tuple(binned_indices)


def _encode_chunks(
    table: Table, attribute_indices: np.ndarray, bins: BinsOption, classes: Granules | None
) -> Iterator[tuple[slice, _EncodedChunk]]:
    validate_bins(bins)
    template = get_template(table)
    weights = None if table.weights is None else convert_like(table.weights, template)
    method: int | LabeledRows | None
    if bins != "mdlp":
        method = bins
    elif classes is not None:
        method = LabeledRows(None, Granules(convert_like(classes.ids, template), classes.size), weights)
    elif table.y is not None:
        method = LabeledRows.from_table(table, template)
    else:
        raise InputError(Parameter("bins", bins), " needs a target.", hint="Pass a Table that has one.")
    is_binnable = np.zeros(len(attribute_indices), bool)
    if bins is not None:
        kinds = table.kinds
        is_binnable[:] = [kinds[index] == "numeric" for index in attribute_indices.tolist()]

    def encode(chunk: slice) -> _EncodedChunk:
        return _encode_chunk(read_columns(table, attribute_indices[chunk]), is_binnable[chunk], weights, method)

    chunks = split_columns(table, len(attribute_indices))
    return zip(chunks, map_parallel(encode, chunks, template, "Encoding attributes"), strict=True)


def _encode_chunk(
    columns: Array, is_binnable: np.ndarray, weights: Array | None, method: int | LabeledRows | None
) -> _EncodedChunk:
    """Encode each column by the first method that applies: as a range of integers, by bins, or by ranks."""
    codes = _encode_integer_ranges(columns, np.where(is_binnable, _MAX_UNBINNED_VALUES, _UINT8_CODE_COUNT))
    binned_indices, cut_points = np.flatnonzero((codes.sizes == 0) & is_binnable), np.empty((0, 0))
    if method is not None and len(binned_indices):
        is_binned, cut_points = _fit_cut_points(_take_columns(columns, binned_indices), weights, method)
        if len(binned_indices := binned_indices[is_binned]):
            bin_codes = CategoricalCodes(*assign_bins(cut_points, _take_columns(columns, binned_indices)))
            codes = _replace_columns(codes, binned_indices, bin_codes)
    if len(ranked_indices := np.flatnonzero(codes.sizes == 0)):
        codes = _replace_columns(codes, ranked_indices, _encode_ranks(_take_columns(columns, ranked_indices)))
    return _EncodedChunk(columns, codes, binned_indices, cut_points)


def _fit_cut_points(columns: Array, weights: Array | None, method: int | LabeledRows) -> tuple[np.ndarray, np.ndarray]:
    """Return which columns have enough distinct values to be binned, and the cut points of those."""
    levels = find_levels(columns, weights)
    is_binned = np.diff(levels.offsets) > _MAX_UNBINNED_VALUES
    if not is_binned.any():
        return is_binned, np.empty((0, 0))
    if isinstance(method, LabeledRows):
        columns = method.select_objects(_take_columns(columns, np.flatnonzero(is_binned)))
        return is_binned, find_mdlp_cut_points(columns, method.classes, method.weights)
    return is_binned, find_equal_weight_cut_points(levels, method)[is_binned]


def _take_columns(columns: Array, indices: np.ndarray) -> Array:
    """Select rows of a (columns, objects) array, without a copy if they are consecutive."""
    if not len(indices):
        return columns[:0, :]
    if np.all(np.diff(indices) == 1):
        return columns[int(indices[0]) : int(indices[-1]) + 1, :]
    return get_namespace(columns).take(columns, convert_like(indices, columns), axis=0)


def _replace_columns(codes: CategoricalCodes, indices: np.ndarray, replacement: CategoricalCodes) -> CategoricalCodes:
    """Overwrite the columns at ``indices``, and widen the dtype if necessary."""
    xp, (values, sizes) = get_namespace(codes.values), codes
    sizes[indices] = replacement.sizes
    if sizes.max() > _UINT8_CODE_COUNT:
        values = xp.astype(values, get_index_dtype(values), copy=False)
    values = scatter_values(values.T, convert_like(indices, values), xp.astype(replacement.values, values.dtype).T).T
    return CategoricalCodes(values, sizes)


def _encode_ranks(columns: Array) -> CategoricalCodes:
    """Encode each cell by its rank among the distinct values of its column. Missing values rank last."""
    xp, (column_count, object_count) = get_namespace(columns), columns.shape
    values = xp.where(xp.isnan(columns), xp.inf, columns)
    row_starts = xp.arange(column_count, device=columns.device)[:, None] * object_count
    order = xp.reshape(xp.argsort(values, axis=1, stable=False) + row_starts, (-1,))
    values = xp.reshape(xp.take(xp.reshape(values, (-1,)), order), columns.shape)
    ranks = xp.cumulative_sum(xp.astype(values[:, 1:] != values[:, :-1], xp.int64), axis=1, include_initial=True)
    codes = scatter_values(xp.empty_like(order), order, xp.reshape(ranks, (-1,)))
    return CategoricalCodes(xp.reshape(codes, columns.shape), to_host(ranks[:, -1]) + 1)


def _encode_integer_ranges(columns: Array, max_sizes: np.ndarray) -> CategoricalCodes:
    """Encode the columns that span at most ``max_sizes`` integers, without sorting. The others have size 0."""
    xp = get_namespace(columns)
    minima, maxima = xp.min(columns, axis=1), xp.max(columns, axis=1)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and overflow fail the comparison with max_sizes
        sizes = to_host(xp.where(xp.floor(minima) == minima, maxima - minima, xp.inf)) + 1
        if not np.any(sizes <= max_sizes):
            return CategoricalCodes(xp.empty_like(columns, dtype=xp.uint8), np.zeros(len(sizes), np.int64))
        offsets = columns - minima[:, None] if xp.any(minima != 0) else columns
        codes = xp.astype(offsets, xp.uint8)
    is_integral = xp.all(xp.astype(codes, columns.dtype) == offsets, axis=1)
    if offsets is not columns:
        # The difference of nearby integers is exact, but that of fractions can round to an integer.
        is_integral &= xp.all(xp.floor(columns) == columns, axis=1)
    return CategoricalCodes(codes, np.where((sizes <= max_sizes) & to_host(is_integral), sizes, 0).astype(np.int64))


def get_target_bin_count(bins: BinsOption) -> int | None:
    """Return the number of equal-weight bins that a continuous target has under the option ``bins``."""
    return DEFAULT_BIN_COUNT if bins == "mdlp" else bins


def encode_classes(target: Target, weights: Array | None, bins: BinsOption, template: Array) -> tuple[Granules, bool]:
    """Return the classes on the device of ``template``, and whether they are the bins of a continuous target."""
    if (bin_count := get_target_bin_count(bins)) is not None and target.values is not None:
        xp, column = get_namespace(template), convert_like(target.values, template)[None, :]
        weights = None if weights is None else convert_like(weights, template)
        (is_binned,), cut_points = _fit_cut_points(column, weights, bin_count)
        if is_binned:
            bin_ids, (size,) = assign_bins(cut_points, column)
            return Granules(xp.astype(bin_ids[0, :], xp.int64), int(size)), True
    return Granules(convert_like(target.codes, template), target.classes.shape[0]), False


def encode_decision_table(table: Table, attributes: Columns | None, bins: BinsOption) -> DecisionTable:
    """Encode ``attributes`` and the target, for the objects that have a target and a positive weight."""
    validate_bins(bins)
    template = get_template(table)
    target = encode_target(table.y, template, weights=table.weights, categorical=table._is_target_categorical)
    table = table if target.row_indices is None else table.take(target.row_indices)
    weights = None if table.weights is None else convert_like(table.weights, template)
    classes, _ = encode_classes(target, weights, bins, template)
    codes, _ = encode_codes(table, table._get_attribute_indices(attributes, warn=True), bins, classes=classes)
    return DecisionTable(codes, classes, weights)
