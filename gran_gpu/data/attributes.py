"""From input columns to attributes: inferring a schema from data, and applying a schema to new rows."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.data.conversion", "gran_gpu.data.frames"]

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gran_gpu.data.arrays import EncodedColumns, encode_array
from gran_gpu.data.attribute_types import PLAIN_NUMBERS, AttributeType, CategoryType, NumberType
from gran_gpu.data.conversion import convert_attribute
from gran_gpu.data.distributions import EncodedDistributions, encode_counts
from gran_gpu.data.frames import encode_frame
from gran_gpu.data.inputs import InputData, validate_names
from gran_gpu.data.naming import Columns, get_column_indices
from gran_gpu.data.schema import Schema
from gran_gpu.data.storage import AttributeMatrix, overwrite_attributes, take_indices
from gran_gpu.data.types import AttributeKind, Matrix, is_sparse
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter, Row
from gran_gpu.utils.arrays import convert_like, find_first_true, get_namespace, to_host
from gran_gpu.utils.text import format_list
from gran_gpu.utils.types import Array


class EncodedAttributes(NamedTuple):
    """A table's schema and values."""

    schema: Schema
    matrix: AttributeMatrix
    inferred_identifiers: tuple[str, ...] = ()


def infer_attributes(
    data: InputData, nominal: Columns | None, identifiers: Columns | None, histograms: Mapping[str, Columns]
) -> EncodedAttributes:
    """Encode ``data`` with the schema that its dtypes and the arguments of `Table` imply."""
    nominal_indices = () if nominal is None else get_column_indices(nominal, data.names, "nominal")
    declared_indices = () if identifiers is None else get_column_indices(identifiers, data.names, "identifiers")
    members = _validate_histograms(histograms, data.names)
    count_types = {index: PLAIN_NUMBERS for indices in members.values() for index in indices}
    columns = _encode_columns(data, {*nominal_indices, *declared_indices}.difference(count_types), count_types)
    names, source_indices = _arrange_attributes(data.names, members)
    values, types = _join_columns(columns, data.names, names, source_indices)
    identifier_indices = {*declared_indices, *columns.identifier_indices}.difference(count_types)
    kinds: list[AttributeKind] = [
        "identifier" if indices[0] in identifier_indices else attribute_type.kind
        for indices, attribute_type in zip(source_indices, types, strict=True)
    ]
    schema = Schema(names, tuple(kinds), tuple(types), source_indices, data.names, data.has_names)
    return EncodedAttributes(
        schema, AttributeMatrix(values), tuple(data.names[index] for index in columns.identifier_indices)
    )


def build_distribution_attributes(
    distributions: Mapping[str, EncodedDistributions], is_float32: bool = False
) -> EncodedAttributes:
    """Combine encoded distributions, which have equal lengths, on the device of the first."""
    names = tuple(distributions)
    codes, types = zip(*distributions.values(), strict=True)
    xp = get_namespace(codes[0])
    values = xp.empty(
        (len(names), codes[0].shape[0]), dtype=xp.float32 if is_float32 else xp.float64, device=codes[0].device
    )
    source_indices = tuple((index,) for index in range(len(names)))
    schema = Schema(
        names, tuple(attribute_type.kind for attribute_type in types), types, source_indices, names, has_names=True
    )
    return EncodedAttributes(schema, AttributeMatrix(overwrite_attributes(values, enumerate(codes))))


def apply_schema(data: InputData, schema: Schema) -> EncodedAttributes:
    """Encode raw ``data`` with ``schema``. Columns that no attribute uses are not read."""
    used_indices = sorted({index for indices in schema.source_indices for index in indices})
    used_names = tuple(schema.column_names[index] for index in used_indices)
    if data.has_names and schema.has_names:
        input_indices = _find_names(used_names, data.names)
    else:
        _validate_column_count(len(data.names), schema)
        input_indices = used_indices
    data = InputData(_select_input_columns(data.values, input_indices), used_names, has_names=True)
    new_indices = {index: new_index for new_index, index in enumerate(used_indices)}
    source_indices = [tuple(new_indices[index] for index in indices) for indices in schema.source_indices]
    expected_types = {
        index: attribute_type if len(indices) == 1 else PLAIN_NUMBERS
        for indices, attribute_type in zip(source_indices, schema.types, strict=True)
        for index in indices
    }
    nominal_indices = {index for index, expected in expected_types.items() if isinstance(expected, CategoryType)}
    columns = _encode_columns(data, nominal_indices, expected_types)
    return _convert_attributes(*_join_columns(columns, used_names, schema.names, source_indices), schema)


def convert_to_schema(source: Schema, matrix: AttributeMatrix, schema: Schema) -> EncodedAttributes:
    """Convert the values of a table that has the schema ``source`` to ``schema``."""
    if source.has_names and schema.has_names:
        indices = _find_names(schema.names, source.names)
    else:
        _validate_column_count(len(source.column_names), schema)
        indices_by_source = {columns: index for index, columns in enumerate(source.source_indices)}
        for name, columns in zip(schema.names, schema.source_indices, strict=True):
            if columns not in indices_by_source:
                raise InputError(f"The table has no attribute {name!r} made from the columns at {columns}.")
        indices = [indices_by_source[columns] for columns in schema.source_indices]
    return _convert_attributes(matrix.select(indices), [source.types[index] for index in indices], schema)


def _encode_columns(
    data: InputData, nominal_indices: Collection[int], expected_types: Mapping[int, AttributeType]
) -> EncodedColumns:
    if hasattr(data.values, "iloc"):
        return encode_frame(data.values, data.names, nominal_indices, expected_types)
    return encode_array(data.values, data.names, nominal_indices)


def _select_input_columns(values: Matrix, indices: list[int]) -> Matrix:
    if indices == list(range(values.shape[1])):
        return values
    if hasattr(values, "iloc"):
        return values.iloc[:, indices]
    return take_indices(values.tocsc() if is_sparse(values) else values, indices, 1)


def _find_names(expected_names: Sequence[str], names: Sequence[str]) -> list[int]:
    indices = {name: index for index, name in enumerate(names)}
    if absent_names := [repr(name) for name in expected_names if name not in indices]:
        raise InputError(f"The data lacks columns that the original data had: {format_list(absent_names)}.")
    return [indices[name] for name in expected_names]


def _validate_column_count(column_count: int, schema: Schema) -> None:
    if column_count != len(schema.column_names):
        raise InputError(
            f"The data has {column_count:,} columns, but the original data had {len(schema.column_names):,}: "
            f"{format_list([repr(name) for name in schema.column_names])}."
        )


def _convert_attributes(values: Matrix, source_types: Sequence[AttributeType], schema: Schema) -> EncodedAttributes:
    """Convert ``values``, in place if possible, to the types of ``schema``."""
    types, matrix = list(schema.types), AttributeMatrix(values)

    def convert_changed_attributes() -> Iterator[tuple[int, Array]]:
        for index, source_type in enumerate(source_types):
            if source_type is not types[index] and source_type != types[index]:
                column = to_host(matrix.get_columns([index]))[0].astype(np.float64)
                converted, types[index] = convert_attribute(column, source_type, types[index], schema.names[index])
                yield index, converted

    values = overwrite_attributes(values, convert_changed_attributes())
    return EncodedAttributes(replace(schema, types=tuple(types)), AttributeMatrix(values))


def _validate_histograms(histograms: Mapping[str, Columns], names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return the column indices of each histogram."""
    if not isinstance(histograms, Mapping):
        raise InputError(Parameter("histograms"), " must map each histogram's name to its columns of counts.")
    members = {str(name): get_column_indices(columns, names, "histograms") for name, columns in histograms.items()}
    for name, indices in members.items():
        if len(indices) < 2:
            raise InputError(Parameter("histograms"), f" needs two or more columns for {name!r}.")
    for index, count in Counter(index for indices in members.values() for index in indices).items():
        if count > 1:
            raise InputError(Parameter("histograms"), f" names the column {names[index]!r} twice.")
    return members


def _arrange_attributes(
    column_names: tuple[str, ...], histograms: Mapping[str, tuple[int, ...]]
) -> tuple[tuple[str, ...], tuple[tuple[int, ...], ...]]:
    """Return each attribute's name and source columns. A histogram takes the position of its first column."""
    if not histograms:
        return column_names, tuple(zip(range(len(column_names))))
    joined_indices = set().union(*histograms.values())
    sources = [(name, (index,)) for index, name in enumerate(column_names) if index not in joined_indices]
    names, source_indices = zip(*sorted([*sources, *histograms.items()], key=lambda item: item[1]), strict=True)
    return validate_names(names, len(names)), source_indices


def _join_columns(
    columns: EncodedColumns, column_names: Sequence[str], names: Sequence[str], source_indices: Sequence[Sequence[int]]
) -> tuple[Matrix, list[AttributeType]]:
    """Return the values and types of the attributes that have these source columns."""
    first_indices = [indices[0] for indices in source_indices]
    types = [columns.types[index] for index in first_indices]
    if first_indices == list(range(len(column_names))):
        return columns.values, types
    histogram_codes = {}
    for index, indices in enumerate(source_indices):
        if len(indices) > 1:
            outcomes = [column_names[column_index] for column_index in indices]
            counts = _get_counts(columns, indices, outcomes)
            histogram_codes[index], types[index] = encode_counts(counts, names[index], outcomes)
    return overwrite_attributes(take_indices(columns.values, first_indices, 0), histogram_codes.items()), types


def _get_counts(columns: EncodedColumns, indices: Sequence[int], names: Sequence[str]) -> Matrix:
    """Return a histogram's validated (objects, outcomes) counts, with 0 for a missing cell."""
    offsets = []
    for index, name in zip(indices, names, strict=True):
        if not isinstance(number_type := columns.types[index], NumberType):
            raise InputError(Parameter("histograms"), f" names {name!r}, which does not hold numbers.")
        offsets.append(float(number_type.offset))
    counts = take_indices(columns.values, indices, 0).T
    if is_sparse(counts):
        counts = counts.astype(np.float64).tocsr()
        counts.data[np.isnan(counts.data)] = 0
        if not any(offsets) and counts.min() >= 0:
            return counts
        counts = counts.toarray()
    xp = get_namespace(counts)
    counts = xp.astype(counts, xp.float64) + convert_like(np.array(offsets), counts)
    if xp.any(counts < 0):
        row_index, column_index = find_first_true(counts < 0)
        raise InputError(
            f"Column {names[column_index]!r} is {float(counts[row_index, column_index]):g} in ",
            Row(row_index),
            ", but the counts of ",
            Parameter("histograms"),
            " must be finite and not negative.",
        )
    return xp.where(xp.isnan(counts), 0.0, counts)
