"""The layers of a hierarchy as a short table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.reports.layout import Grid, Report, sample_indices
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.closure.hierarchies import Hierarchy

_MAX_LAYERS = 12


def build_hierarchy_report(hierarchy: Hierarchy) -> Report:
    """Tabulate a sample of the layers, from the coarsest to the finest."""
    layers, object_count = sample_indices(len(hierarchy), _MAX_LAYERS), hierarchy.n_objects
    merged_sizes = hierarchy.to_linkage()[:, 3].astype(np.int64)
    max_sizes = np.append(1, np.maximum.accumulate(merged_sizes))[object_count - to_host(hierarchy.block_counts)]
    all_columns = {
        "similarity": hierarchy.thresholds,
        "distance": hierarchy.distances,
        "groups": hierarchy.block_counts,
        "largest group": max_sizes,
        "entropy (nats)": hierarchy.entropies,
    }
    columns = {name: to_host(values)[layers] for name, values in all_columns.items() if values is not None}
    suffix = f" ({len(layers)} shown)" if len(layers) < len(hierarchy) else ""
    return [
        f"The hierarchy of {format_count(object_count, 'object')} has {format_count(len(hierarchy), 'layer')}{suffix}:",
        Grid(("layer", *columns), list(zip(layers, *columns.values(), strict=True))),
    ]
