"""Heat maps of relations."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gran_gpu.plots.figures import Picture, label
from gran_gpu.utils.arrays import convert_like, get_namespace, take_rows, to_host
from gran_gpu.utils.text import format_count
from gran_gpu.utils.types import Array

_MAX_DRAWN_OBJECTS = 600
_MAX_LABELED_OBJECTS = 40
_MAX_ANNOTATED_OBJECTS = 10


def plot_matrix(
    matrices: Mapping[str, Array], names: Sequence[object] | None = None, order: np.ndarray | None = None
) -> Figure:
    """Plot similarity matrices side by side. Above 600 objects, an evenly spaced sample of them is drawn.

    Parameters
    ----------
    matrices : mapping of str to array of shape (objects, objects)
        Each panel's title and matrix, with values from 0 to 1.
    names : sequence of length objects, optional
        The labels of the objects, which are drawn for up to 40 objects.
    order : ndarray of shape (objects,), optional
        The object indices, in the order in which to draw them.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_matrix({"identity": np.eye(3)}, names=["a", "b", "c"]).get_suptitle()
    'Similarities of 3 objects'
    """
    object_count = next(iter(matrices.values())).shape[0]
    indices = (np.arange(object_count) if order is None else order)[:: math.ceil(object_count / _MAX_DRAWN_OBJECTS)]
    title = f"Similarities of {format_count(object_count, 'object')}"
    if len(indices) < object_count:
        title += f" ({len(indices):,} shown)"
    is_labeled = object_count <= _MAX_LABELED_OBJECTS
    tick_labels = [label(index if names is None else names[index], 20) for index in indices] if is_labeled else []
    rotation = 0 if names is None and object_count < 20 else 90
    panel_size = 4.2 + 0.06 * len(tick_labels)
    margin = 1.3 if is_labeled and names is not None else 0
    figure = Picture(panel_size * len(matrices) + 1.4 + margin, panel_size + 0.9 + margin, title)
    panels = figure.subplots(1, len(matrices), sharey=True, squeeze=False)[0]
    for axes, (heading, matrix) in zip(panels, matrices.items(), strict=True):
        device_indices = convert_like(indices, matrix)
        cells = to_host(get_namespace(matrix).take(take_rows(matrix, device_indices), device_indices, axis=1))
        image = axes.imshow(cells, vmin=0, vmax=1, cmap="viridis", interpolation="nearest", aspect="auto")
        axes.set_title(label(heading, 60), fontsize="medium")
        axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=rotation, fontsize="small")
        axes.set_yticks(range(len(tick_labels)), tick_labels, fontsize="small")
        if not is_labeled:
            axes.set_xlabel("objects" if order is None else "objects, with similar ones adjacent")
        if object_count <= _MAX_ANNOTATED_OBJECTS:
            _annotate_cells(axes, cells)
    figure.colorbar(image, ax=panels, label="similarity", aspect=30)
    return figure


def _annotate_cells(axes: Axes, cells: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(cells):
        color = "black" if value > 0.6 else "white"
        axes.text(column, row, f"{value:.2g}", ha="center", va="center", color=color, fontsize="small")
