"""Plots of results. Each function returns a matplotlib figure, and none uses pyplot."""

__lazy_modules__ = [
    "gran_gpu.plots.clusters",
    "gran_gpu.plots.figures",
    "gran_gpu.plots.hierarchies",
    "gran_gpu.plots.matrices",
    "gran_gpu.plots.profiles",
    "gran_gpu.plots.reducts",
    "gran_gpu.plots.statistics",
]

from gran_gpu.plots.clusters import plot_cluster_summary
from gran_gpu.plots.figures import save_figure
from gran_gpu.plots.hierarchies import plot_hierarchy
from gran_gpu.plots.matrices import plot_matrix
from gran_gpu.plots.profiles import plot_entropy_profile, plot_profile
from gran_gpu.plots.reducts import plot_reduct, plot_reducts
from gran_gpu.plots.statistics import plot_effectiveness, plot_entropy_sequence

__all__ = [
    "plot_cluster_summary",
    "plot_effectiveness",
    "plot_entropy_profile",
    "plot_entropy_sequence",
    "plot_hierarchy",
    "plot_matrix",
    "plot_profile",
    "plot_reduct",
    "plot_reducts",
    "save_figure",
]
