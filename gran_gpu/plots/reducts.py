"""Plots of selections."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gran_gpu.plots.figures import BLUE, GREY, ORANGE, Picture, label, tidy
from gran_gpu.reports.layout import sample_indices
from gran_gpu.reports.reducts import count_occurrences, describe_selection, describe_targets, get_score_description
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.reduction.exact_results import Reducts
    from gran_gpu.reduction.results import Reduct
    from gran_gpu.reduction.search import ErrorCurve

_MAX_ROWS = 30
_MIN_CURVE_ROWS = 9
_MAX_LINEAR_SIZE = 40


def plot_reduct(result: Reduct) -> Figure:
    """Plot the score after each attribute is added, beside the loss if that attribute alone is dropped.

    For the default criterion, the first panel is the held-out error by subset size, with its standard error.

    Parameters
    ----------
    result : Reduct
        The result of `reduct` or `minimum_reduct`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    steps = sample_indices(len(result.names), _MAX_ROWS)
    suffix = f" ({len(steps)} shown)" if len(steps) < len(result.names) else ""
    purpose = f" to predict {label(describe_targets(result), 50)}" if result.target_names else ""
    min_rows = 0 if result.curve is None else _MIN_CURVE_ROWS
    figure = Picture(8, _get_height(max(len(steps) + 1, min_rows)), f"{describe_selection(result)}{purpose}{suffix}")
    score_axes, importance_axes = figure.subplots(1, 2, sharey=result.curve is None, width_ratios=(3, 2))
    rows, labels = np.arange(len(steps) + 1), [f"{step + 1:,}. {label(result.names[step])}" for step in steps]
    if result.curve is None:
        _draw_scores(score_axes, result, np.append(result.baseline, to_host(result.scores)[steps]))
        score_axes.set_yticks(rows, ["(no attributes)", *labels])
        score_axes.set_ylim(len(steps) + 0.6, -0.6)
        importance_axes.tick_params(left=False)
    else:
        _draw_error_curve(score_axes, result, result.curve)
        importance_axes.set_yticks(rows[1:], labels)
        importance_axes.set_ylim(max(len(steps), _MIN_CURVE_ROWS // 2) + 0.6, 0.4)
    importances = to_host(result.importances)[steps]
    importance_axes.barh(rows[1:], _mask_infinite(importances), height=0.6, color=ORANGE)
    importance_axes.set_xlabel("loss if it alone is dropped")
    _finish_value_axes(importance_axes, importances, first_row=1)
    if not steps:
        importance_axes.set_visible(False)
        score_axes.text(0.02, 0.4, textwrap.fill(f"Stopped: {result.stop_reason}.", 40), transform=score_axes.transAxes)
    return figure


def _draw_scores(axes: Axes, result: Reduct, scores: np.ndarray) -> None:
    axes.plot(_mask_infinite(scores), np.arange(len(scores)), "o-", color=BLUE, clip_on=False)
    if result.full_score is not None and np.isfinite(result.full_score):
        axes.axvline(result.full_score, color=GREY, linestyle="--", label="all attributes")
        axes.legend(frameon=False, loc="best")
    direction = "higher" if result.higher_is_better else "lower"
    axes.set_xlabel(f"{get_score_description(result.criterion)[0]} so far ({direction} is better)")
    axes.set_xlim(left=min(0, np.nan_to_num(_mask_infinite(scores)).min()))
    _finish_value_axes(axes, scores, first_row=0)


def _draw_error_curve(axes: Axes, result: Reduct, curve: ErrorCurve) -> None:
    sizes, errors, standard_errors = curve
    axes.fill_between(
        sizes,
        errors - standard_errors,
        errors + standard_errors,
        color=BLUE,
        alpha=0.2,
        linewidth=0,
        label="± 1 standard error",
    )
    axes.plot(sizes, errors, ".-", color=BLUE)
    axes.axvline(len(result.names), color=ORANGE, label=f"{len(result.names):,} selected")
    if result.full_score is not None:
        axes.axhline(result.full_score, color=GREY, linestyle="--", label="all attributes")
    if sizes[-1] > _MAX_LINEAR_SIZE:
        axes.set_xscale("symlog", linthresh=10)
        ticks = [tick for tick in (0, 5, 10, 20, 50, 100, 200, 500, 1000) if tick <= sizes[-1]]
        axes.set_xticks(ticks, map(str, ticks))
    else:
        axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="number of attributes", ylabel="held-out error (1 is guessing)", ylim=(0, None))
    axes.legend(frameon=False, loc="best")
    tidy(axes, "y")


def _finish_value_axes(axes: Axes, values: np.ndarray, first_row: int) -> None:
    """Style axes that show one of ``values`` in each row, and mark the infinite ones."""
    tidy(axes)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    for row in np.flatnonzero(np.isinf(values)).tolist():
        axes.text(0.98, row + first_row, "∞", transform=axes.get_yaxis_transform(), ha="right", va="center")


def plot_reducts(result: Reducts) -> Figure:
    """Plot how many reducts contain each attribute, beside a histogram of their sizes.

    Parameters
    ----------
    result : Reducts
        The result of `all_reducts`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    all_occurrences, core = count_occurrences(result), set(result.core or ())
    occurrences, count = dict(all_occurrences[:_MAX_ROWS]), format_count(len(result.reducts), "reduct")
    title = f"{count} in all" if result.complete else f"{count} found; there may be more"
    figure = Picture(8, _get_height(max(len(occurrences), 6)), title)
    occurrence_axes, size_axes = figure.subplots(1, 2, width_ratios=(3, 2))

    rows = range(len(occurrences))
    names = [label(result.names[attribute]) + " (core)" * (attribute in core) for attribute in occurrences]
    colors = [ORANGE if attribute in core else BLUE for attribute in occurrences]
    occurrence_axes.barh(rows, list(occurrences.values()), height=0.6, color=colors)
    occurrence_axes.set_yticks(rows, names)
    occurrence_axes.set_ylim(len(rows) - 0.4, -0.6)
    suffix = f"\n(the {len(rows)} most frequent of {len(all_occurrences):,})" * (len(rows) < len(all_occurrences))
    occurrence_axes.set_xlabel(f"reducts with the attribute{suffix}")
    occurrence_axes.locator_params(axis="x", nbins=4, integer=True)
    tidy(occurrence_axes)

    sizes, size_counts = np.unique_counts([len(reduct) for reduct in result.reducts])
    size_axes.bar(sizes, size_counts, color=GREY)
    size_axes.set(xlabel="attributes in the reduct", ylabel="reducts", xlim=(sizes.min() - 1, sizes.max() + 1))
    size_axes.locator_params(nbins=5, integer=True)
    tidy(size_axes, "y")
    return figure


def _get_height(row_count: int) -> float:
    """Return the figure height in inches."""
    return 1.4 + 0.28 * max(row_count, 3)


def _mask_infinite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)
