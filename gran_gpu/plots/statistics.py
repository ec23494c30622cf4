"""The plots of a hierarchy's entropies, and of Tukey's test on the uncertainty measures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gran_gpu.errors import InputError
from gran_gpu.plots.figures import BLUE, GREY, ORANGE, Picture, tidy
from gran_gpu.utils.arrays import to_host

if TYPE_CHECKING:
    from gran_gpu.closure.hierarchies import Hierarchy
    from gran_gpu.measures.statistics import Effectiveness

_MAX_MARKED_LAYERS = 60


def plot_entropy_sequence(hierarchy: Hierarchy) -> Figure:
    """Plot the entropy of each layer of a hierarchy against its threshold, or against its index if it has none.

    Parameters
    ----------
    hierarchy : Hierarchy
        The hierarchy to plot.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from gran_gpu import hierarchy
    >>> plot_entropy_sequence(hierarchy([[1, 0.75], [0.75, 1]])).axes[0].get_xlabel()
    'threshold'
    """
    figure = Picture(6, 3.6, "Entropy of each layer, from coarse to fine")
    axes, thresholds = figure.subplots(), hierarchy.thresholds
    positions = np.arange(len(hierarchy)) if thresholds is None else to_host(thresholds)
    marker = "o" if len(hierarchy) <= _MAX_MARKED_LAYERS else ""
    # A layer holds for every threshold above that of the coarser layer, up to its own.
    axes.step(positions, to_host(hierarchy.entropies), where="pre", marker=marker, color=BLUE)
    axes.set(xlabel="layer" if thresholds is None else "threshold", ylabel="entropy (nats)")
    if thresholds is None:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    tidy(axes, "y")
    return figure


def plot_effectiveness(result: Effectiveness) -> Figure:
    """Plot Tukey's 95% confidence interval for each difference of two measures' mean coefficients of variation.

    Parameters
    ----------
    result : Effectiveness
        The result of `effectiveness`, for at least two subsets.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import gran_gpu as gg
    >>> len(plot_effectiveness(gg.effectiveness(gg.uncertainty_profile([[0, 0], [1, 3], [3, 1]]))).axes)
    1
    """
    if result.tukey is None:
        raise InputError("Tukey's test needs at least two attribute subsets whose coefficients of variation differ.")
    pairs, interval = np.triu_indices(len(result.measures), 1), result.tukey.confidence_interval()
    differences, lows, highs = result.tukey.statistic[pairs], interval.low[pairs], interval.high[pairs]
    names = [measure.replace("_", " ") for measure in result.measures]
    figure = Picture(8, 3.6, "Tukey's test: 95% confidence intervals")
    axes, is_significant = figure.subplots(), (lows > 0) | (highs < 0)
    for mask, color, text in ((is_significant, ORANGE, "significant"), (~is_significant, GREY, "not significant")):
        errors = [(differences - lows)[mask], (highs - differences)[mask]]
        axes.errorbar(differences[mask], np.flatnonzero(mask), xerr=errors, fmt="o", capsize=4, color=color, label=text)
    axes.axvline(0, color="black", linewidth=0.8)
    labels = [f"{names[first]} \N{MINUS SIGN} {names[second]}" for first, second in zip(*pairs, strict=True)]
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.set_xlabel("difference of the mean coefficients of variation")
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    tidy(axes)
    return figure
