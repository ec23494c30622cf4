"""The table and the fitted encoder behind a kernel relation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gran_gpu.data.inputs import get_headings, validate_names
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike, as_table
from gran_gpu.engine.devices import use_device_of
from gran_gpu.engine.types import ColumnType, FeatureMatrix
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.encoder import FeatureEncoder
from gran_gpu.preprocessing.kernel_width import resolve_kernel_width
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions, resolve_attribute_weights
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.relations.placement import Placement, select_placement
from gran_gpu.utils.arrays import convert_like
from gran_gpu.utils.text import format_list

NOMINAL_DISTANCE = float(1 << 20)
"""A distance that exceeds any finite one between scaled attributes, and at which a Gaussian kernel is exactly 0."""


@dataclass(frozen=True, eq=False)
class FeatureSource:
    """What a kernel relation needs to encode its objects in another dtype. A cast would keep float32's rounding."""

    table: Table
    attributes: tuple[int, ...]
    encoder: FeatureEncoder
    selected_attributes: tuple[int, ...] | None = None
    """The encoded attributes to keep, as indices in ``attributes``. None keeps all."""
    separates_categories: bool = False
    """Whether unequal nominal values are at least `NOMINAL_DISTANCE` apart, instead of 1."""
    attribute_weights: np.ndarray | None = None
    """A factor for each of the table's attributes."""

    @classmethod
    def from_table(
        cls,
        table: Table,
        attributes: Sequence[int],
        options: DistanceOptions,
        attribute_weights: np.ndarray | None = None,
        *,
        allows_sparse_rows: bool = False,
    ) -> Self:
        """Fit an encoder to ``attributes`` of ``table``. Unless it ``allows_sparse_rows``, it serves any subset."""
        factors = None if attribute_weights is None else attribute_weights[list(attributes)]
        encoder = FeatureEncoder.fit(
            table, attributes, options, attribute_weights=factors, allows_sparse_rows=allows_sparse_rows
        )
        return cls(table, tuple(attributes), encoder, attribute_weights=attribute_weights)

    @classmethod
    def from_arguments(
        cls,
        table: Table,
        attributes: Columns | None,
        options: DistanceOptions,
        attribute_weights: AttributeWeights | None,
    ) -> Self:
        """Validate the arguments of a public function, and fit an encoder for distances over all ``attributes``."""
        indices = table._get_attribute_indices(attributes, warn=True)
        factors = None
        if attribute_weights is not None:
            factors = resolve_attribute_weights(attribute_weights, table.names, indices)
        return cls.from_table(table, indices, options, factors, allows_sparse_rows=True)

    @property
    def feature_names(self) -> Sequence[str]:
        """The name of each attribute of the result of `encode`."""
        names = self.encoder.schema.names
        return names if self.selected_attributes is None else [names[index] for index in self.selected_attributes]

    def resolve_dtype(self, placement: Placement) -> str:
        """Return the name of the features' dtype under ``placement``."""
        return placement.resolve_dtype(self.table._get_template())

    def encode(self, placement: Placement) -> FeatureMatrix:
        """Encode the table on the device and in the dtype of ``placement``, which must be active."""
        (features,) = drop_constant_columns(self._encode_table(self.table, self.attributes, placement))
        features = separate_categories(features) if self.separates_categories else features
        return features if self.selected_attributes is None else features.select_attributes(self.selected_attributes)

    def read_queries(self, queries: TableLike | None) -> tuple[Table | None, Placement]:
        """Convert ``queries`` to the schema of the encoded attributes, and decide the placement of the call."""
        if queries is None:
            return None, select_placement(self.table._get_template())
        self._check_query_names(queries)
        try:
            # A table needs an attribute, so with none the queries only supply their number.
            query_table = Table(queries, schema=self.encoder.schema) if self.attributes else as_table(queries)
        except InputError as error:
            raise type(error)(Parameter("queries"), " is invalid. ", error.reason, hint=error.hint) from None
        return query_table, select_placement(self.table._get_template(), query_table._get_template())

    def _check_query_names(self, queries: TableLike) -> None:
        """Raise `InputError` if ``queries`` has a named column that the table lacks, or lacks an encoded one."""
        schema, is_table = self.encoder.schema, isinstance(queries, Table)
        headings = get_headings(queries)
        if isinstance(queries, Table) and queries.schema.has_names:
            headings = list(queries.names)
        if not schema.has_names or headings is None or headings == list(range(len(headings))):
            return
        names = dict.fromkeys(validate_names(headings, len(headings)))
        used_columns = [schema.column_names[index] for indices in schema.source_indices for index in indices]
        known_names = {*schema.column_names, *self.table.names, *self.table.target_names}
        problems = {
            "lacks": [repr(name) for name in (schema.names if is_table else used_columns) if name not in names],
            "adds": [repr(name) for name in names if name not in known_names],
        }
        if clauses := [f"{verb} {format_list(columns)}" for verb, columns in problems.items() if columns]:
            raise InputError(Parameter("queries"), f" must have the columns of the data, but {', and '.join(clauses)}.")

    def encode_with_queries(
        self, query_table: Table | None, placement: Placement
    ) -> tuple[FeatureMatrix, FeatureMatrix | None]:
        """Like `encode`, and also encode the result of `read_queries` with the same columns."""
        if query_table is None:
            return self.encode(placement), None
        sides = (self.table, self.attributes), (query_table, range(len(self.attributes)))
        # Unless the two sides have missing values in the same attributes, both need every indicator.
        for has_all_indicators in (False, True):
            references, queries = (
                self._encode_table(table, attributes, placement, has_all_indicators=has_all_indicators)
                for table, attributes in sides
            )
            if np.array_equal(references.attribute_offsets, queries.attribute_offsets):
                break
        references, queries = drop_constant_columns(references, queries)
        return references, queries

    def _encode_table(
        self, table: Table, attributes: Sequence[int], placement: Placement, *, has_all_indicators: bool = False
    ) -> FeatureMatrix:
        encoder, indices = replace(self.encoder, dtype=self.resolve_dtype(placement)), np.array(attributes, np.int64)
        with use_device_of(table):
            features = encoder._encode(table, indices, has_all_indicators=has_all_indicators)
        return place_features(features, placement)

    def resolve_width(self, width: float | str, features: FeatureMatrix | None) -> float:
        """Validate ``width``, or estimate it if it is ``"auto"``. ``features`` is the result of `encode`, if known."""
        options = self.encoder.options
        return resolve_kernel_width(width, self.table, features, self.attributes, options, self.attribute_weights)


def place_features(features: FeatureMatrix, placement: Placement) -> FeatureMatrix:
    """Return ``features`` on the device of ``placement``."""
    if placement.holds(features.values):
        return features  # the engine caches the copies on Dask workers by identity
    return replace(features, values=convert_like(features.values, placement.compute_template))


def separate_categories(features: FeatureMatrix) -> FeatureMatrix:
    """Turn each nominal column into a numeric one whose unequal values are at least `NOMINAL_DISTANCE` apart."""
    values, is_nominal = features.values, features.column_types == ColumnType.NOMINAL
    factors = convert_like(np.where(is_nominal, NOMINAL_DISTANCE, 1)[:, None], values, values.dtype)
    column_types = np.where(is_nominal, ColumnType.NUMERIC, features.column_types)
    return replace(features, values=values * factors, column_types=column_types)
