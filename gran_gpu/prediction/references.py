"""The training objects of a neighbor model, and the searches among them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gran_gpu.criteria.samples import build_samples
from gran_gpu.data.factorization import find_unique_rows
from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike
from gran_gpu.data.target import Target, encode_target
from gran_gpu.engine.devices import split_rows
from gran_gpu.engine.dispatch import plan_job
from gran_gpu.engine.pairwise import find_nearest_neighbors
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.engine.types import FeatureMatrix, SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.measures.owa import assign_ranks, gather_neighbor_values
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.duplicates import draw_systematic_sample
from gran_gpu.preprocessing.encoder import FeatureEncoder, encode_features
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions
from gran_gpu.preprocessing.pruning import drop_constant_columns
from gran_gpu.utils.arrays import convert_like, get_namespace, scatter_values, segment_sum, to_host
from gran_gpu.utils.types import Array, MetricName, ScaleName, TaskName

_MAX_HOST_NEIGHBOR_CELLS = 1 << 20
# The portable engine's cost of keeping a list of neighbors, in arithmetic operations per pair.
_SELECTION_STEPS = 30


class Neighbors(NamedTuple):
    """Each query's nearest references in each class. The arrays have shape (queries, classes, neighbors)."""

    distances: Array
    """Ascending, and infinite where a class has no further reference."""
    indices: Array
    copy_counts: Array | None
    """None if every reference counts once."""

    def expand_copies(self, values: Array, rank_count: int) -> Array:
        """Repeat each neighbor's entry in ``values`` for each of its copies, up to ``rank_count`` entries."""
        if self.copy_counts is None:
            return values[..., :rank_count]
        return get_namespace(values).take_along_axis(values, assign_ranks(self.copy_counts, rank_count), axis=2)

    def compute_complements(self, rank_count: int, width: float) -> Array:
        """Build the rank lists of 1 minus the similarity ``max(0, 1 - distance / width)``."""
        xp, distances = get_namespace(self.distances), self.expand_copies(self.distances, rank_count)
        return xp.where(distances < xp.inf, xp.minimum(distances / width, 1.0), xp.inf)


def plan_searches(pair_count: int, attribute_count: int) -> AbstractContextManager[None]:
    """Select one engine for searches that compare ``pair_count`` pairs in all, inside a ``with`` block."""
    return plan_job(WorkEstimate(pair_count, attribute_count + _SELECTION_STEPS))


def decode_classes(classes: np.ndarray, codes: Array) -> Array:
    """Look up the labels of ``codes``: on their device if the labels are numbers, and otherwise on the host."""
    if classes.dtype.kind not in "biuf":
        return classes[to_host(codes)]
    return get_namespace(codes).take(convert_like(classes, codes), codes)


@dataclass(frozen=True, eq=False)
class References:
    """Distinct training objects, sorted by class. Their order within a class depends on their values alone."""

    encoder: FeatureEncoder
    features: FeatureMatrix
    """All columns that ``encoder`` produces."""
    class_codes: Array
    """Every code up to the last occurs. All are 0 for a continuous target."""
    copy_counts: Array
    group_ids: Array | None
    """Leave-one-out excludes all objects that share the query's ID. With None, it excludes one copy of the query."""

    @property
    def object_count(self) -> int:
        return self.features.object_count

    @property
    def class_count(self) -> int:
        return int(self.class_codes[-1]) + 1

    def convert_like(self, template: Array) -> Self:
        """Convert the arrays to the library and device of ``template``."""
        return replace(
            self,
            features=replace(self.features, values=convert_like(self.features.values, template)),
            class_codes=convert_like(self.class_codes, template),
            copy_counts=convert_like(self.copy_counts, template),
            group_ids=None if self.group_ids is None else convert_like(self.group_ids, template),
        )

    def move_to_host(self) -> Self:
        """Convert the arrays to NumPy."""
        return self.convert_like(np.empty(0))

    def compute_priors(self) -> np.ndarray:
        """Compute each class's fraction of all copies."""
        class_sizes = to_host(segment_sum(self.copy_counts, self.class_codes, self.class_count))
        return class_sizes / class_sizes.sum()

    def limit_neighbor_counts(self, neighbor_counts: Sequence[int]) -> list[int]:
        """Return the distinct ``neighbor_counts`` in ascending order, each lowered to the number of all copies."""
        copy_count = math.ceil(float(get_namespace(self.copy_counts).sum(self.copy_counts)))
        return sorted({min(count, copy_count) for count in neighbor_counts})

    def take(self, indices: Array, class_codes: Array) -> Self:
        """Select the objects at ``indices``, and give them new ``class_codes``, which must ascend."""
        xp = get_namespace(indices)
        group_ids = None if self.group_ids is None else xp.take(self.group_ids, indices)
        return type(self)(
            self.encoder, self.features.take(indices), class_codes, xp.take(self.copy_counts, indices), group_ids
        )

    def draw_queries(self, max_count: int) -> tuple[Array, Array]:
        """Return the indices and weights of at most ``max_count`` objects that represent all."""
        xp = get_namespace(self.copy_counts)
        if self.object_count <= max_count:
            return xp.arange(self.object_count, device=self.copy_counts.device), self.copy_counts
        indices, draw_counts = xp.unique_counts(draw_systematic_sample(self.copy_counts, max_count))
        return indices, xp.astype(draw_counts, xp.float64)

    def plan_searches(self, query_count: int) -> AbstractContextManager[None]:
        """Select one engine for searches with ``query_count`` queries in all, inside a ``with`` block."""
        return plan_searches(query_count * self.object_count, len(self.features.attributes))

    def search_new_rows(self, data: TableLike, neighbor_count: int) -> Iterator[Neighbors]:
        """Yield the neighbors of each chunk of the rows of ``data``, on the device that encodes them."""
        queries = self.encoder.transform(data)
        references = self.convert_like(queries.values)
        queries, features = drop_constant_columns(queries, references.features)
        for chunk in references._split_queries(queries.object_count, neighbor_count):
            yield references._search(
                features, neighbor_count, queries=replace(queries, values=queries.values[:, chunk])
            )

    def search_leaving_one_out(self, query_indices: Array, neighbor_count: int) -> Iterator[Neighbors]:
        """Yield the neighbors of each chunk of the objects at ``query_indices``, each of which is left out in turn."""
        xp, (features,) = get_namespace(query_indices), drop_constant_columns(self.features)
        for chunk in self._split_queries(query_indices.shape[0], neighbor_count):
            if self.group_ids is not None:
                yield self._search(features, neighbor_count, query_indices=query_indices[chunk])
                continue
            distances, indices, _ = self._search(features, neighbor_count + 1, features.take(query_indices[chunk]))
            is_query = xp.astype(indices == query_indices[chunk][:, None, None], xp.float64)
            copy_counts = xp.maximum(gather_neighbor_values(self.copy_counts, indices) - is_query, 0.0)
            yield Neighbors(distances, indices, copy_counts)

    def search_other_classes(self, neighbor_count: int) -> Iterator[Neighbors]:
        """Yield the nearest objects of other classes for each chunk of all objects, as one class."""
        xp, device = get_namespace(self.class_codes), self.class_codes.device
        one_class = replace(self, class_codes=xp.zeros_like(self.class_codes), group_ids=self.class_codes)
        return one_class.search_leaving_one_out(xp.arange(self.object_count, device=device), neighbor_count)

    def _split_queries(self, query_count: int, neighbor_count: int) -> list[slice]:
        cells_per_query = self.class_count * neighbor_count
        return split_rows(query_count, cells_per_query, self.features.values, _MAX_HOST_NEIGHBOR_CELLS)

    def _search(
        self,
        features: FeatureMatrix,
        neighbor_count: int,
        queries: FeatureMatrix | None = None,
        query_indices: Array | None = None,
    ) -> Neighbors:
        xp = get_namespace(features.values)
        ((squared_distances, indices),) = find_nearest_neighbors(
            features,
            SubsetBatch(features.attributes),
            neighbor_count,
            queries=queries,
            query_indices=query_indices,
            labels=self.group_ids if queries is None else None,
            classes=self.class_codes,
        )
        distances, indices = (
            xp.permute_dims(each[0, ...], (1, 0, 2)) for each in (xp.sqrt(squared_distances), indices)
        )
        has_copies = xp.any(self.copy_counts != 1)
        return Neighbors(distances, indices, gather_neighbor_values(self.copy_counts, indices) if has_copies else None)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A table's objects that have a target and a positive weight, with equal ones merged."""

    table: Table
    """One row for each object of ``references``."""
    target: Target
    """The target of the input, before merging."""
    object_ids: Array
    """For each object of ``target``, its index in ``references``."""
    row_weights: Array | float
    """The copies that each object of ``target`` counts as."""
    row_count: int
    """The rows of the input, including the excluded ones."""
    attributes: tuple[int, ...]
    references: References
    attribute_weights: np.ndarray

    @classmethod
    def from_table(
        cls,
        table: Table,
        task: TaskName,
        *,
        attributes: Columns | None,
        attribute_weights: AttributeWeights | None,
        scale: ScaleName,
        metric: MetricName,
    ) -> Self:
        """Merge and encode ``table``. Weights that are not all integers are scaled to a mean of 1."""
        options = DistanceOptions(scale, metric, "hellinger")
        indices = table._get_attribute_indices(attributes, warn=True)
        target, row_count = _encode_target(table, task), len(table)
        table = table if target.row_indices is None else table.take(target.row_indices)
        features = encode_features(table, indices, DistanceOptions(divergence="hellinger"), allows_sparse_rows=True)
        xp, groups = get_namespace(features.values), find_unique_rows(features.values)
        codes = convert_like(target.codes, features.values)
        codes = codes if target.values is None else xp.zeros_like(codes)
        # The groups are sorted along a projection. In that order a search would keep finding nearer objects to insert.
        shuffled_ids = convert_like(np.random.default_rng(0).permutation(groups.first_indices.shape[0]), codes)
        _, row_indices, object_ids, _ = xp.unique_all(codes * len(table) + xp.take(shuffled_ids, groups.group_ids))
        weights = None if table.weights is None else convert_like(table.weights, features.values)
        if weights is not None and xp.any(weights != xp.floor(weights)):
            weights = weights / xp.mean(weights)
        copy_counts = segment_sum(weights, object_ids, row_indices.shape[0])
        leaves_out_one_copy = (
            target.values is None
            and bool(xp.any(copy_counts > 1))
            and _are_duplicates_independent(table, indices, to_host(groups.group_ids), target)
        )
        table = table.take(row_indices)._replace(weights=convert_like(copy_counts, table._get_template()))
        encoder = FeatureEncoder.fit(
            table, indices, options, attribute_weights=attribute_weights, allows_sparse_rows=True
        )
        group_ids = None if leaves_out_one_copy else xp.take(groups.group_ids, row_indices)
        references = References(encoder, features, xp.take(codes, row_indices), copy_counts, group_ids)
        row_weights, factors = 1.0 if weights is None else weights, encoder.attribute_weights
        training = cls(table, target, object_ids, row_weights, row_count, indices, references, factors)
        return training.reweight_attributes(factors)

    @property
    def kernel_width(self) -> float:
        """The distance of two objects that differ in every attribute as unequal categories do, or are opposite."""
        if (metric := self.references.features.metric) == "cosine":
            return 2.0
        norm_order = {"manhattan": 1, "euclidean": 2, "chebyshev": np.inf}[metric]
        return float(np.linalg.norm(self.attribute_weights, norm_order))

    def expand_attribute_weights(self) -> np.ndarray:
        """Return a weight for each attribute of the input, with 0 for those that are not compared."""
        return scatter_values(np.zeros(self.table.shape[1]), np.array(self.attributes), self.attribute_weights)

    def expand_to_rows(self, values: Array, fill_value: float) -> Array:
        """Map the ``values`` of the references to the rows of the input, with ``fill_value`` for the excluded ones."""
        xp, row_values = get_namespace(values), get_namespace(values).take(values, self.object_ids)
        if self.target.row_indices is None:
            return row_values
        filled = xp.full(self.row_count, fill_value, dtype=values.dtype, device=values.device)
        return scatter_values(filled, convert_like(self.target.row_indices, values), row_values)

    def reweight_attributes(self, attribute_weights: np.ndarray) -> Self:
        """Encode the objects with new ``attribute_weights``."""
        encoder = self.references.encoder
        # Unequal categories are 1 apart, so this puts them two standard deviations apart.
        is_halved = (np.array(encoder.schema.kinds) == "numeric") & (encoder.options.scale == "standard")
        encoder = replace(encoder, attribute_weights=np.where(is_halved, attribute_weights / 2, attribute_weights))
        references = replace(self.references, encoder=encoder, features=encoder.transform(self.table))
        return replace(self, references=references, attribute_weights=attribute_weights)


def _encode_target(table: Table, task: TaskName) -> Target:
    target = encode_target(table.y, table._get_template(), weights=table.weights, task=task)
    labels = to_host(target.classes)
    if (
        task == "classification"
        and labels.dtype.kind == "f"
        and np.any(labels % 1)
        and not table._is_target_categorical
    ):
        raise InputError(
            "Unknown label type: ",
            Parameter("y"),
            f" holds continuous values, such as {labels[labels % 1 != 0][0]:g}, but must hold classes.",
            hint="Bin it, or convert it to text or a categorical dtype if its values are labels.",
        )
    return target


def _are_duplicates_independent(table: Table, attributes: tuple[int, ...], row_ids: np.ndarray, target: Target) -> bool:
    """Whether equal rows are separate observations, as in a truth table, rather than copies of one."""
    columns = (to_host(table._get_columns([index]))[0] for index in attributes)
    attribute_codes = (np.unique(column, return_inverse=True)[1] for column in columns)
    return bool(build_samples(row_ids, attribute_codes, table.weights, target, 0).multiplicities.max() > 1)
