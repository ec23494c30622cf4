"""The dispersion and the correlation of the four uncertainty measures."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.statistics", "scipy.stats"]

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import f_oneway, tukey_hsd

from gran_gpu.errors import InputError
from gran_gpu.measures.granulation import MEASURES, UncertaintyProfile
from gran_gpu.messages import Function
from gran_gpu.plots.statistics import plot_effectiveness
from gran_gpu.utils.arrays import convert_like, to_host
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE
from gran_gpu.utils.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Effectiveness:
    """The result of `effectiveness`: statistics of a profile over its widths.

    Attributes
    ----------
    variation : array of shape (subsets, 4)
        The coefficients of variation.
    correlation : array of shape (subsets, 4, 4)
        Pearson's r. It is NaN for a constant measure.
    labels : NumPy array of str, of shape (subsets, 4, 4)
        The class of each r: complete, high, moderate or low positive correlation (CPC, HPC, MPC, LPC), the same for
        negative correlation (CNC, HNC, MNC, LNC), or none (NC). It is empty where r is NaN.
    anova, tukey : SciPy result or None
        The one-way ANOVA and Tukey's test over the columns of ``variation``. None if all its rows are equal.
    measures : tuple of str
        The names of the four measures, in the order of those axes.

    Examples
    --------
    >>> from gran_gpu import uncertainty_profile
    >>> effectiveness(uncertainty_profile([[0], [1], [3]])).variation.shape
    (1, 4)
    """

    variation: Array
    correlation: Array
    labels: np.ndarray
    anova: Any  # SciPy does not export its result classes
    tukey: Any
    measures: tuple[str, ...] = MEASURES

    def plot(self) -> Figure:
        """Plot the confidence intervals of Tukey's test."""
        return plot_effectiveness(self)

    def __repr__(self) -> str:
        means = zip(MEASURES, to_host(self.variation).mean(axis=0), strict=True)
        suffix = "" if self.anova is None else f"; ANOVA F={self.anova.statistic:.4g}, p={self.anova.pvalue:.3g}"
        return f"Effectiveness(mean variation: {', '.join(f'{name} {mean:.4g}' for name, mean in means)}{suffix})"


def effectiveness(profile: UncertaintyProfile, /) -> Effectiveness:
    """Compare the four measures of a profile by how they vary with the width.

    Parameters
    ----------
    profile : UncertaintyProfile
        A result of `uncertainty_profile`, with at least two widths.

    Returns
    -------
    Effectiveness

    Examples
    --------
    >>> from gran_gpu import uncertainty_profile
    >>> effectiveness(uncertainty_profile([[0], [1], [3]])).labels[0, 0].tolist()
    ['CPC', 'HNC', 'HPC', 'CNC']
    """
    if not isinstance(profile, UncertaintyProfile):
        raise InputError(
            f"profile is of type {type(profile).__name__}, but must come from ", Function("uncertainty_profile"), "."
        )
    if profile.widths.shape[0] < 2:
        raise InputError("profile has one width, but the variation over the widths needs at least two.")
    values = np.stack([to_host(getattr(profile, name)) for name in MEASURES], axis=1)
    means, deviations = values.mean(axis=2), values.std(axis=2)
    is_varying = deviations > FLOAT64_TOLERANCE
    z_scores = (values - means[..., None]) / np.where(is_varying, deviations, np.nan)[..., None]
    correlation = np.clip(z_scores @ z_scores.mT / values.shape[2], -1, 1)
    variation = np.divide(deviations, np.abs(means), out=np.zeros_like(means), where=is_varying)
    anova = tukey = None
    if np.ptp(variation, axis=0).max() > FLOAT64_TOLERANCE:
        anova, tukey = f_oneway(*variation.T), tukey_hsd(*variation.T)
    return Effectiveness(
        convert_like(variation, profile.entropy),
        convert_like(correlation, profile.entropy),
        classify_correlations(correlation),
        anova,
        tukey,
    )


def classify_correlations(correlation: np.ndarray) -> np.ndarray:
    """Return the class of each correlation coefficient. See `Effectiveness`."""
    r = np.round(correlation, 12)
    conditions = {"CPC": r == 1, "HPC": r >= 0.7, "MPC": r >= 0.4, "LPC": r > 0, "NC": r == 0}
    conditions |= {"LNC": r > -0.4, "MNC": r >= -0.7, "HNC": r > -1, "CNC": r == -1}
    return np.select(list(conditions.values()), list(conditions), "")
