"""The automatic kernel width."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gran_gpu.data.table import Table
from gran_gpu.engine.pairwise import compute_tile
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.duplicates import draw_systematic_sample, find_unique_rows
from gran_gpu.preprocessing.encoder import encode_features
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.settings import config
from gran_gpu.utils.arrays import convert_like, get_dtype_name, get_namespace, segment_sum, to_host
from gran_gpu.utils.tolerances import TIE_TOLERANCE
from gran_gpu.utils.types import Array
from gran_gpu.utils.validation import validate_number

_SAMPLE_SIZE = 400


def estimate_kernel_width(features: FeatureMatrix, weights: Array | None) -> float:
    """Return half the weighted median of the finite, nonzero distances, or 1 if there is none."""
    xp = get_namespace(features.values)
    object_indices, sample_weights = _sample_distinct_objects(features, weights)
    sample_size = object_indices.shape[0]
    sample_indices = xp.arange(sample_size, device=features.values.device)
    distances = compute_tile(features.take(object_indices), "distance", 1, sample_indices, slice(0, sample_size))
    is_usable = xp.triu((distances > 0) & (distances < xp.inf), k=1)
    distances = distances[is_usable]
    if not distances.shape[0]:
        return 1.0
    sample_weights = xp.astype(sample_weights, xp.float64) / float(xp.max(sample_weights))
    pair_weights = (sample_weights[:, None] * sample_weights[None, :])[is_usable]
    order = xp.argsort(distances, stable=False)
    cumulative_weights = xp.cumulative_sum(xp.take(pair_weights, order))
    quantiles = convert_like(np.array([0.5 - TIE_TOLERANCE, 0.5 + TIE_TOLERANCE]), cumulative_weights)
    median_ranks = xp.searchsorted(cumulative_weights / cumulative_weights[-1], quantiles)
    return float(np.mean(to_host(xp.take(distances, xp.take(order, median_ranks))), dtype=np.float64)) / 2


def _sample_distinct_objects(features: FeatureMatrix, weights: Array | None) -> tuple[Array, Array]:
    """Return the indices and weights of up to ``_SAMPLE_SIZE`` distinct objects, whatever the order of the rows."""
    xp = get_namespace(features.values)
    groups = find_unique_rows(features.values)
    weights = None if weights is None else convert_like(weights, features.values)
    group_weights = segment_sum(weights, groups.group_ids, groups.first_indices.shape[0])
    object_indices, group_weights = groups.first_indices[group_weights > 0], group_weights[group_weights > 0]
    if object_indices.shape[0] <= _SAMPLE_SIZE:
        return object_indices, group_weights
    drawn, draw_counts = xp.unique_counts(draw_systematic_sample(group_weights, _SAMPLE_SIZE))
    if drawn.shape[0] == 1:  # one group has nearly all the weight
        drawn, draw_counts = xp.unique_counts(draw_systematic_sample(xp.ones_like(group_weights), _SAMPLE_SIZE))
    return xp.take(object_indices, drawn), draw_counts


def resolve_kernel_width(
    width: float | str,
    table: Table,
    features: FeatureMatrix | None,
    attributes: Sequence[int],
    options: DistanceOptions | None = None,
    attribute_weights: np.ndarray | None = None,
) -> float:
    """Validate ``width``, or estimate it from all attributes of ``table``, so that every subset shares it.

    ``features`` is the encoding of ``attributes`` under ``options``. It is reused if it covers the whole table.
    ``attribute_weights`` has a factor for each of the table's attributes.
    """
    if not isinstance(width, str):
        validate_number("width", width, exclude_minimum=True)
        return float(width)
    if width != "auto":
        raise InputError(Parameter("width"), f" is {width!r}, but must be 'auto' or a number above 0.")
    options = options or DistanceOptions()
    all_attributes, kinds = table._get_attribute_indices(), table.kinds
    if options.metric == "cosine":
        all_attributes = tuple(index for index in all_attributes if kinds[index] == "numeric")
    # Rounding to float32 would draw a different sample, which changes the width far more than any one distance.
    if (
        features is None
        or tuple(attributes) != all_attributes
        or features.signature.dtype != get_dtype_name(table._get_template())
    ):
        factors = None if attribute_weights is None else attribute_weights[list(all_attributes)]
        with config(dtype=None):
            features = encode_features(
                table, all_attributes, options, attribute_weights=factors, allows_sparse_rows=True
            )
    return estimate_kernel_width(features, table.weights)
