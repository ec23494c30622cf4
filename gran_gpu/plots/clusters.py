"""A bar chart of the attributes that distinguish each cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from gran_gpu.plots.figures import GREY, Picture, get_cluster_colors, tidy, wrap_label
from gran_gpu.reports.clusters import format_feature, format_mean, select_largest_clusters
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.measures.cluster_summary import ClusterSummary

_MAX_CLUSTERS = 9
_MAX_FEATURES = 4
_LABEL_WIDTH = 44


def plot_cluster_summary(summary: ClusterSummary) -> Figure:
    """Plot the effect sizes of the four most distinctive attributes of each of the nine largest clusters.

    Parameters
    ----------
    summary : ClusterSummary
        The result of `summarize_clusters`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per cluster. The mean or proportion in the cluster and in the other objects is beside each bar.

    Examples
    --------
    >>> from gran_gpu.measures.cluster_summary import summarize_clusters
    >>> plot_cluster_summary(summarize_clusters([[1], [2], [8], [9]], [0, 0, 1, 1])).get_suptitle()
    'Distinctive attributes of 2 clusters'
    """
    indices = select_largest_clusters(summary, _MAX_CLUSTERS)
    features = [summary._find_features(index, _MAX_FEATURES) for index in indices]
    names = [[wrap_label(format_feature(feature), _LABEL_WIDTH) for feature in row] for row in features]
    heights = [
        0.1 + max(1, len(row)) * (0.28 + 0.15 * max((name.count("\n") for name in row), default=0)) for row in names
    ]
    title = f"Distinctive attributes of {format_count(len(summary.clusters), 'cluster')}"
    if len(indices) < len(summary.clusters):
        title += f" (the largest {len(indices)})"
    figure = Picture(9.5, 0.9 + sum(heights) + 0.4 * len(indices), title)
    panels = figure.subplots(len(indices), 1, sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, index, cluster_features, tick_labels in zip(panels, indices, features, names, strict=True):
        heading = f"Cluster {summary.clusters[index]}: {format_count(summary.sizes[index], 'object')}"
        axes.set_title(wrap_label(heading, 60), loc="left", fontsize="medium")
        positions = range(len(cluster_features))
        effect_sizes = [feature.effect_size for feature in cluster_features]
        axes.barh(positions, effect_sizes, height=0.6, color=get_cluster_colors(index))
        if cluster_features:
            axes.axvline(0, color=GREY, linewidth=1)
        else:
            reason = "other cluster" if len(summary.clusters) == 1 else "attribute"
            axes.text(0.5, 0.5, f"No {reason} to compare", transform=axes.transAxes, ha="center", va="center")
        axes.set_yticks(positions, tick_labels, fontsize="small")
        axes.set_ylim(max(1, len(positions)) - 0.5, -0.5)
        for position, feature in enumerate(cluster_features):
            comparison = f"{format_mean(feature, feature.cluster_mean)} vs {format_mean(feature, feature.other_mean)}"
            axes.text(1.01, position, comparison, transform=axes.get_yaxis_transform(), va="center", fontsize="small")
        tidy(axes)
    if any(features):
        panels[-1].set_xlabel("difference from the other objects, in standard deviations")
    else:
        panels[-1].set_xticks([])
    return figure
