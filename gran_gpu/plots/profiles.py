"""Plots of measures against the attribute subset, and against the kernel width or threshold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from gran_gpu.plots.figures import Picture, label, tidy
from gran_gpu.reports.layout import sample_indices
from gran_gpu.reports.profiles import format_subset, get_measures, get_parameter_values
from gran_gpu.utils.arrays import to_host

if TYPE_CHECKING:
    from gran_gpu.measures.entropy_profile import EntropyProfile
    from gran_gpu.reports.profiles import KernelProfile, Profile
    from gran_gpu.utils.types import Array

_MAX_LINES = 9
_MAX_LABELED_SUBSETS = 16
_MAX_MARKED_SUBSETS = 48
_MAX_LINEAR_CHAIN_LENGTH = 200


def plot_profile(profile: KernelProfile) -> Figure:
    """Plot each measure of a profile against the width or threshold, and against the subset.

    Parameters
    ----------
    profile : UncertaintyProfile or ApproximationProfile
        The profile to plot.

    Returns
    -------
    matplotlib.figure.Figure
        One column of panels per measure.

    Examples
    --------
    >>> import gran_gpu as gg
    >>> plot_profile(gg.uncertainty_profile([[0, 0], [0, 1], [1, 1]])).get_suptitle()
    'Measures by width and by attribute subset'
    """
    (parameter, parameter_values), measures = get_parameter_values(profile), get_measures(profile)
    heights = [2.6, _get_subset_row_height(profile)] if len(parameter_values) > 1 else [_get_subset_row_height(profile)]
    figure = Picture(3 * len(measures) + 2, sum(heights) + 0.4, f"Measures by {parameter} and by attribute subset")
    rows = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    if len(parameter_values) > 1:
        _draw_by_parameter(rows[0], profile)

    ranks = np.unique(np.linspace(0, len(parameter_values) - 1, _MAX_LINES).round().astype(int))
    indices = np.argsort(parameter_values)[ranks]
    for axes, values in _add_panels(rows[-1], measures):
        axes.set_prop_cycle(color=_sample_colormap("plasma", len(indices)))
        _draw_by_subset(axes, profile, {f"{parameter_values[index]:.4g}": values[:, index] for index in indices})
    _add_legend(axes, parameter)
    return figure


def plot_entropy_profile(profile: EntropyProfile) -> Figure:
    """Plot the double-granule entropy with its three bounds, and the conditional entropy, against the subset.

    Parameters
    ----------
    profile : EntropyProfile
        The result of `compute_entropy_profile`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from gran_gpu.measures.entropy_profile import compute_entropy_profile
    >>> len(plot_entropy_profile(compute_entropy_profile([[0, 0], [0, 1], [1, 1]], [0, 1, 1])).axes)
    2
    """
    panels = {
        "double-granule entropy (bits)": {
            "entropy": profile.double_granule,
            "lower bound": profile.lower,
            "upper bound": profile.upper,
            "pooled bound": profile.pooled,
        },
        "conditional entropy (bits)": {"": profile.conditional_entropy},
    }
    return plot_subset_measures(profile, panels, "Entropies of the target by attribute subset")


def plot_subset_measures(profile: Profile, panels: Mapping[str, Mapping[str, Array]], title: str) -> Figure:
    """Plot one row of ``panels``. Each maps legend labels to arrays with one value per subset of ``profile``."""
    figure = Picture(max(6, 4.2 * len(panels)), _get_subset_row_height(profile) + 0.8, title)
    for axes, lines in _add_panels(figure, panels):
        _draw_by_subset(axes, profile, lines)
        if len(lines) > 1:
            axes.legend(frameon=False, fontsize="small")
    return figure


def _get_subset_row_height(profile: Profile) -> float:
    return 3.8 if len(profile.subsets) <= _MAX_LABELED_SUBSETS else 2.6


def _add_panels[Content](figure: FigureBase, panels: Mapping[str, Content]) -> list[tuple[Axes, Content]]:
    """Add one titled axes per entry of ``panels``, and pair each with its content."""
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, title in zip(all_axes, panels, strict=True):
        axes.set_title(title.replace("_", " "), fontsize="medium")
        tidy(axes, "y")
    return list(zip(all_axes, panels.values(), strict=True))


def _draw_by_parameter(figure: FigureBase, profile: KernelProfile) -> None:
    parameter, parameter_values = get_parameter_values(profile)
    order, indices = np.argsort(parameter_values), sample_indices(len(profile.subsets), _MAX_LINES)
    for axes, values in _add_panels(figure, get_measures(profile)):
        axes.set_prop_cycle(color=_sample_colormap("viridis", len(indices)))
        for index in indices:
            # The numeric prefix also stops the legend from dropping a name that starts with an underscore.
            name = f"{index + 1:,}: {label(format_subset(profile, index), 20)}"
            axes.plot(parameter_values[order], values[index, order], ".-", label=name)
        axes.set_xlabel(parameter)
        if parameter == "width":
            axes.set_xscale("log")
            axes.set_xticks(parameter_values[order][:: (len(order) + 4) // 5])
            axes.xaxis.set(major_formatter=FormatStrFormatter("%.2g"), minor_formatter=NullFormatter())
    _add_legend(axes, "attributes")


def _draw_by_subset(axes: Axes, profile: Profile, lines: Mapping[str, Array]) -> None:
    """Draw each of ``lines``. Points are connected only along a chain, where their order has a meaning."""
    subset_count = len(profile.subsets)
    numbers = np.arange(1, subset_count + 1)
    is_chain = set(profile.subsets[0]) < set(profile.subsets[-1])
    style = "." if not is_chain else ".-" if subset_count <= _MAX_MARKED_SUBSETS else "-"
    for name, values in lines.items():
        axes.plot(numbers, to_host(values), style, label=name, markersize=6 if is_chain else 10)
    if subset_count <= _MAX_LABELED_SUBSETS:
        names = [label(format_subset(profile, index)) for index in range(subset_count)]
        axes.set_xticks(numbers, names, rotation=90, fontsize="small")
    elif is_chain and subset_count > _MAX_LINEAR_CHAIN_LENGTH:
        axes.set(xlabel="subset number", xscale="log")
    else:
        axes.set_xlabel("subset number")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _sample_colormap(name: str, color_count: int) -> np.ndarray:
    return colormaps[name](np.linspace(0, 0.88, color_count))


def _add_legend(axes: Axes, title: str) -> None:
    axes.legend(title=title, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1.02, 1.1))
