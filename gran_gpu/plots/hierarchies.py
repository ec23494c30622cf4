"""A hierarchy as a dendrogram or, when it has too many objects to label, as an icicle plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.plots.figures import BLUE, GREY, Picture, get_cluster_colors, label, tidy, wrap_label
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.closure.hierarchies import Hierarchy
    from gran_gpu.engine.merging import Dendrogram
    from gran_gpu.utils.types import Array

_MAX_DENDROGRAM_OBJECTS = 60
_MAX_LEGEND_CLUSTERS = 9
_IMAGE_SHAPE = (480, 600)
_MIN_GROUP_FRACTION = 0.01
_SMALL_GROUP_OPACITY = 0.22
_TICK_COUNT = 9
# Positions on the horizontal axis, where the greatest finite merge height is at 1.
_INFINITY_POSITION = 1.12
_RIGHT_MARGIN = 0.04


class _Clusters(NamedTuple):
    labels: np.ndarray
    """The sorted distinct labels."""
    indices: np.ndarray
    """Each object's index in ``labels``, in leaf order."""


class _HeightScale(NamedTuple):
    """A piecewise linear map from merge heights to horizontal positions."""

    heights: np.ndarray
    positions: np.ndarray

    @classmethod
    def from_heights(cls, merge_heights: np.ndarray, merge_sizes: np.ndarray, rank_weight: float) -> _HeightScale:
        """Blend a linear scale with the ranks of the distinct heights, which separate nearly tied merges.

        A rank is as wide as the largest of its ``merge_sizes``, so that the merges of large groups get the most room.
        """
        is_finite = np.isfinite(merge_heights)
        heights = np.union1d(0.0, merge_heights[is_finite])
        heights = heights if len(heights) > 1 else np.array([0.0, 1.0])
        widths = np.ones(len(heights))
        np.maximum.at(widths, np.searchsorted(heights, merge_heights[is_finite]), merge_sizes[is_finite])
        ranks = np.cumulative_sum(widths[1:], include_initial=True)
        return cls(heights, (1 - rank_weight) * heights / heights[-1] + rank_weight * ranks / ranks[-1])

    def compute_positions(self, heights: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(heights), np.interp(heights, self.heights, self.positions), _INFINITY_POSITION)


def plot_hierarchy(
    hierarchy: Hierarchy, clusters: Array | Sequence[object] | None = None, names: Sequence[object] | None = None
) -> Figure:
    """Plot the merges of a hierarchy, above the number of groups at each distance.

    Up to 60 objects are drawn as a dendrogram. More are drawn as an icicle plot: the objects fill the vertical axis,
    and each group is a band as tall as its size. Its distance axis is stretched where merges are dense.

    Parameters
    ----------
    hierarchy : Hierarchy
        The hierarchy to plot.
    clusters : array-like of shape (objects,), optional
        Cluster labels, which select the colors.
    names : sequence of length objects, optional
        The labels of the dendrogram's leaves.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import gran_gpu as gg
    >>> plot_hierarchy(gg.hierarchy([[1, 0.9], [0.9, 1]]), names=["a", "b"]).get_suptitle()
    'Hierarchy of 2 objects'
    """
    tree, object_count = hierarchy._tree, hierarchy.n_objects
    cluster_labels = None if clusters is None else to_host(clusters)
    for parameter, values in (("clusters", cluster_labels), ("names", names)):
        if values is not None and len(values) != object_count:
            raise InputError(Parameter(parameter), f" has {len(values)} entries, but there are {object_count} objects.")
    leaf_order = np.argsort(tree.leaf_positions)
    leaf_clusters = None if cluster_labels is None else _Clusters(*np.unique_inverse(cluster_labels[leaf_order]))

    is_dendrogram = object_count <= _MAX_DENDROGRAM_OBJECTS
    heights = hierarchy.to_linkage()[:, 2]
    scale = _HeightScale.from_heights(heights, tree.sizes[tree.children].min(axis=1), 0 if is_dendrogram else 0.8)
    merge_positions = scale.compute_positions(heights)
    right_limit = merge_positions.max(initial=1) + _RIGHT_MARGIN
    cut_positions = np.linspace(0, right_limit, _IMAGE_SHAPE[1])
    merge_counts = np.searchsorted(merge_positions, cut_positions, side="right")

    tree_height = 0.18 * max(object_count, 8) if is_dendrogram else 5
    figure = Picture(
        8 if is_dendrogram else 10, 2.6 + tree_height, f"Hierarchy of {format_count(object_count, 'object')}"
    )
    tree_axes, count_axes = figure.subplots(2, 1, sharex=True, height_ratios=(tree_height, 1.4))
    if is_dendrogram:
        object_names = range(object_count) if names is None else list(names)
        _draw_dendrogram(tree_axes, tree, merge_positions, leaf_clusters, [object_names[index] for index in leaf_order])
    else:
        _draw_icicles(tree_axes, tree, merge_counts, leaf_clusters, right_limit)

    count_axes.plot(cut_positions, object_count - merge_counts, color=GREY, drawstyle="steps-post")
    count_axes.set(yscale="log", ylabel="groups", xlim=(-0.01, right_limit), ylim=(0.8, max(12, 1.5 * object_count)))
    tidy(count_axes)
    ticks = _find_linear_ticks(scale) if is_dendrogram else _find_stretched_ticks(scale)
    if np.isinf(heights).any():
        ticks[_INFINITY_POSITION] = "∞"
    count_axes.set_xticks(list(ticks), list(ticks.values()))
    quantity = "layers above the finest" if hierarchy.distances is None else "distance at which groups merge"
    count_axes.set_xlabel(quantity if is_dendrogram else f"{quantity} (stretched where merges are dense)")
    return figure


def _draw_dendrogram(
    axes: Axes, tree: Dendrogram, merge_positions: np.ndarray, clusters: _Clusters | None, leaf_names: list[object]
) -> None:
    def get_color(node: int) -> str | np.ndarray:
        if clusters is None:
            return BLUE
        indices = np.unique(clusters.indices[tree.starts[node] :][: tree.sizes[node]])
        return get_cluster_colors(indices[0]) if len(indices) == 1 else GREY

    coordinates = [(0.0, float(position)) for position in tree.leaf_positions]
    for x, children in zip(merge_positions, tree.children, strict=True):
        y = sum(coordinates[child][1] for child in children) / 2
        coordinates.append((x, y))
        for child in children:
            child_x, child_y = coordinates[child]
            axes.plot([child_x, x, x], [child_y, child_y, y], color=get_color(child), linewidth=1)
    tick_labels = [label(name) for name in leaf_names]
    if clusters is not None:
        leaf_labels = clusters.labels[clusters.indices]
        tick_labels = [
            f"{name} · cluster {label(cluster)}" for name, cluster in zip(tick_labels, leaf_labels, strict=True)
        ]
    axes.set_yticks(range(len(tick_labels)), tick_labels, fontsize="small")
    axes.set_ylim(len(tick_labels) - 0.3, -0.7)
    axes.tick_params(left=False)
    tidy(axes)
    axes.spines["left"].set_visible(False)  # it would cover the merges at distance 0


def _draw_icicles(
    axes: Axes, tree: Dendrogram, merge_counts: np.ndarray, clusters: _Clusters | None, right_limit: float
) -> None:
    """Draw an image with one column per entry of ``merge_counts``, and rows spread evenly over the leaf order."""
    object_count, row_count = tree.object_count, _IMAGE_SHAPE[0]
    min_group_size = max(2, round(_MIN_GROUP_FRACTION * object_count))
    row_leaves = ((np.arange(row_count) + 0.5) * object_count / row_count).astype(np.int64)
    adjacent_merges, opacities = tree.adjacent_merges, np.empty(_IMAGE_SHAPE)
    for column_index, merge_count in enumerate(merge_counts):
        bounds = np.concatenate([[0], np.flatnonzero(adjacent_merges >= merge_count) + 1, [object_count]])
        group_ids = np.searchsorted(bounds, row_leaves, side="right") - 1
        is_large = np.diff(bounds)[group_ids] >= min_group_size
        is_separator = np.append(False, (np.diff(group_ids) != 0) & (is_large[1:] | is_large[:-1]))
        opacities[:, column_index] = np.where(is_separator, 0, np.where(is_large, 1, _SMALL_GROUP_OPACITY))

    blue = np.array(to_rgb(BLUE))
    colors = blue[None, :] if clusters is None else get_cluster_colors(clusters.indices[row_leaves])
    image = 1 - opacities[:, :, None] * (1 - colors[:, None, :])
    axes.imshow(image, aspect="auto", extent=(0, right_limit, object_count, 0), interpolation="antialiased")
    axes.set_ylabel("objects, with similar ones adjacent")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        f"Each solid band is a group of at least {min_group_size:,} objects. Pale areas hold the smaller groups.",
        loc="left",
        fontsize="medium",
    )
    if clusters is not None:
        _draw_cluster_legend(axes, clusters)


def _draw_cluster_legend(axes: Axes, clusters: _Clusters) -> None:
    sizes = np.bincount(clusters.indices)
    indices = np.sort(np.argsort(-sizes, stable=True)[:_MAX_LEGEND_CLUSTERS])
    axes.legend(
        [Patch(color=tuple(get_cluster_colors(index))) for index in indices],
        [wrap_label(f"cluster {clusters.labels[index]} ({sizes[index]:,})", 24) for index in indices],
        title=f"largest {len(indices)} of {len(sizes):,}" if len(indices) < len(sizes) else None,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )


def _find_linear_ticks(scale: _HeightScale) -> dict[float, str]:
    """Return the position and the label of each tick of a scale with ``rank_weight=0``."""
    max_height = scale.heights[-1]
    heights = MaxNLocator(_TICK_COUNT - 1, steps=[1, 2, 5, 10]).tick_values(0, max_height)
    return {height / max_height: f"{height:g}" for height in heights if height < (1 + _RIGHT_MARGIN) * max_height}


def _find_stretched_ticks(scale: _HeightScale) -> dict[float, str]:
    """Return about evenly spaced positions, each labeled by the height with the fewest digits near it."""
    ticks, tolerance = {}, 0.2 / (_TICK_COUNT - 1)
    for expected_position in np.linspace(0, 1, _TICK_COUNT):
        exact_height = np.interp(expected_position, scale.positions, scale.heights)
        for digit_count in range(1, 18):
            height = float(f"{exact_height:.{digit_count}g}")
            position = float(np.interp(height, scale.heights, scale.positions, right=np.inf))
            if abs(position - expected_position) <= tolerance:
                ticks[position] = f"{height:.{max(digit_count, 6)}g}"
                break
    return ticks
