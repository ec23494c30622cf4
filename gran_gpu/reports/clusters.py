"""The attributes that distinguish each cluster, as a short table."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.reports.layout import Grid, Report
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.measures.cluster_summary import ClusterFeature, ClusterSummary

MAX_CLUSTERS = 8
MAX_FEATURES = 3
_MAX_EXAMPLES = 3
_MIN_EFFECT_SIZE = 0.2
_WRAP_WIDTH = 42


def select_largest_clusters(summary: ClusterSummary, max_count: int = MAX_CLUSTERS) -> list[int]:
    """Return the indices of the ``max_count`` largest clusters, in the order of their labels."""
    return sorted(np.argsort(-summary.sizes, stable=True)[:max_count].tolist())


def format_feature(feature: ClusterFeature) -> str:
    """Format the attribute's name, with the category if it is nominal."""
    return f"{feature.attribute} = {feature.category}" if feature.kind == "nominal" else feature.attribute


def format_mean(feature: ClusterFeature, mean: object) -> str:
    """Format one of the two means of ``feature``, with enough digits to show how they differ."""
    if isinstance(mean, datetime.datetime):
        return mean.isoformat(" ", "seconds")
    if not isinstance(mean, float):
        return str(mean)
    if feature.kind == "nominal":
        return f"{mean:z.0%}"
    difference = abs(feature.cluster_mean - feature.other_mean)  # type: ignore[operator]
    if not 1e-6 < difference < 1e15:
        return f"{mean:.4g}"
    return f"{mean:z,.{max(0, 2 - math.floor(math.log10(difference)))}f}"


def build_cluster_report(summary: ClusterSummary) -> Report:
    """Tabulate the size and the most distinctive attributes of the largest clusters."""
    indices = select_largest_clusters(summary)
    rows: list[tuple[object, ...]] = []
    for index in indices:
        feature_cells = [
            (
                format_feature(feature),
                format_mean(feature, feature.cluster_mean),
                format_mean(feature, feature.other_mean),
                f"{feature.effect_size:+.2f}",
            )
            for feature in summary._find_features(index, MAX_FEATURES)
            if abs(feature.effect_size) >= _MIN_EFFECT_SIZE
        ] or [("(none)", "", "", "")]
        rows.append((str(summary.clusters[index]), summary.sizes[index], *feature_cells[0]))
        rows += [(None, None, *cells) for cells in feature_cells[1:]]
    suffix = f". The largest {len(indices)} are:" if len(indices) < len(summary.clusters) else ":"
    headings = ("cluster", "objects", "distinctive attribute", "in cluster", "in others", "effect size")
    return [
        f"{format_count(len(summary.clusters), 'cluster')} of {format_count(summary.sizes.sum(), 'object')}{suffix}",
        Grid(headings, rows, wrap_width=_WRAP_WIDTH),
        "The values are means, or percentages of objects. Effect size is their difference in standard deviations.",
    ]


def describe_members(summary: ClusterSummary, labels: np.ndarray, names: Sequence[object]) -> Report:
    """Name the first objects of each cluster that `build_cluster_report` shows."""
    report: Report = []
    for cluster in summary.clusters[select_largest_clusters(summary)]:
        members = ", ".join(str(names[index]) for index in np.flatnonzero(labels == cluster)[:_MAX_EXAMPLES])
        report.append(f"Cluster {cluster} includes {members}.")
    return report
