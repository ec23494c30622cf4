"""Merging and sampling of objects by their values alone, so that the order of the rows cannot affect a result."""

from __future__ import annotations

import numpy as np

from gran_gpu.data.factorization import UniqueRows, find_unique_rows
from gran_gpu.engine.types import FeatureMatrix
from gran_gpu.utils.arrays import convert_like, get_namespace, hash_rows, segment_sum
from gran_gpu.utils.tolerances import TIE_TOLERANCE
from gran_gpu.utils.types import Array

__all__ = ["UniqueRows", "draw_systematic_sample", "find_duplicates", "find_unique_rows", "merge_duplicates"]


def draw_systematic_sample(weights: Array, size: int, offset: float = 0.5) -> Array:
    """Return the object indices at ``size`` evenly spaced quantiles of ``weights``. An index may repeat."""
    xp = get_namespace(weights)
    cumulative_weights = xp.cumulative_sum(weights)
    quantiles = (xp.arange(size, dtype=xp.float64, device=weights.device) + offset) / size
    indices = xp.searchsorted(cumulative_weights / cumulative_weights[-1], quantiles + TIE_TOLERANCE)
    return xp.clip(indices, max=weights.shape[0] - 1)


def find_duplicates(*feature_matrices: FeatureMatrix, classes: Array | None = None) -> UniqueRows | None:
    """Group the objects that are equal in all ``feature_matrices`` and in ``classes``; None if none can be merged."""
    if not all(features.has_zero_self_distance for features in feature_matrices):
        return None
    template = feature_matrices[0].values
    xp = get_namespace(template)
    blocks = [convert_like(features.values, template) for features in feature_matrices]
    if classes is not None:
        blocks.append(xp.astype(classes, template.dtype)[None, :])
    columns = template if len(blocks) == 1 else xp.concat(blocks)
    hashes = hash_rows(columns)
    # On the CPU, sorting the hashes takes a quarter of the time of ranking them, and usually shows that none repeats.
    if isinstance(columns, np.ndarray) and np.diff(np.sort(hashes)).all():
        return None
    groups = find_unique_rows(columns, hashes)
    return groups if groups.first_indices.shape[0] < feature_matrices[0].object_count else None


def merge_duplicates(features: FeatureMatrix, weights: Array, groups: UniqueRows | None) -> tuple[FeatureMatrix, Array]:
    """Return one object for each of ``groups``, and each group's total weight."""
    if groups is None:
        return features, weights
    return features.take(groups.first_indices), segment_sum(weights, groups.group_ids, groups.first_indices.shape[0])
