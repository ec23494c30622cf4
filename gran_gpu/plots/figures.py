"""The figure class, colors and text handling that all plots share."""

from __future__ import annotations

import io
import textwrap
from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gran_gpu.data.files import write_atomically
from gran_gpu.utils.text import escape_control_characters, shorten_text

if TYPE_CHECKING:
    from os import PathLike

BLUE, ORANGE, GREY = "#2b6cb0", "#dd6b20", "#718096"
_GRID_COLOR = "#e2e8f0"
_CLUSTER_COLORS = np.delete(colormaps["tab10"](range(10)), 7, axis=0)[:, :3]  # gray marks a mix of clusters


class Picture(Figure):
    """A titled figure that a notebook displays. A plain `Figure` is displayed only after pyplot is imported."""

    def __init__(self, width: float, height: float, title: str) -> None:
        super().__init__(figsize=(width, height), dpi=120, layout="constrained")
        self.suptitle(title, x=0.01, horizontalalignment="left", fontweight="bold")

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def label(text: object, max_length: int = 32) -> str:
    """Truncate ``text`` to ``max_length`` characters, and escape it for matplotlib."""
    return _escape_math(shorten_text(text, max_length))


def wrap_label(text: object, width: int) -> str:
    """Wrap all of ``text`` into lines of ``width`` characters, and escape it for matplotlib."""
    return _escape_math(textwrap.fill(escape_control_characters(str(text)), width, break_on_hyphens=False))


def _escape_math(text: str) -> str:
    return text.replace("$", r"\$")


def get_cluster_colors(cluster_indices: int | np.ndarray) -> np.ndarray:
    """Return the RGB color of each cluster, from its index among the sorted cluster labels."""
    return _CLUSTER_COLORS[cluster_indices % len(_CLUSTER_COLORS)]


def tidy(axes: Axes, grid: Literal["x", "y"] = "x") -> None:
    """Hide the top and right spines, and draw grid lines for the ``grid`` axis behind the data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color=_GRID_COLOR)
    axes.set_axisbelow(True)


def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure atomically. An SVG file stores text as text, so that the viewer's fonts can draw any script.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure to write.
    path : str or path-like
        The output file. Its suffix selects the format.

    Examples
    --------
    >>> from gran_gpu.plots import plot_matrix
    >>> save_figure(plot_matrix({"identity": np.eye(3)}), "identity.svg")  # doctest: +SKIP
    """
    with write_atomically(path) as temporary_path, rc_context({"svg.fonttype": "none"}):
        figure.savefig(temporary_path)
