"""The dependency degree of neighborhood rough sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import override

from gran_gpu.criteria.kernel import PrecisionObjective
from gran_gpu.criteria.objective import Criterion, Objective, Problem
from gran_gpu.measures.owa import validate_precision
from gran_gpu.preprocessing.options import DistanceOptions
from gran_gpu.utils.types import DivergenceName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_number


@dataclass(frozen=True)
class NeighborhoodDependency(Criterion):
    """The fraction of objects whose neighborhood ``distance <= radius`` lies in their own class. Higher is better.

    Parameters
    ----------
    radius : float, default 0.15
        The radius of a neighborhood, above 0.
    precision : float, default 1
        The fraction of its neighborhood that an object's class must have, above 0.5 and at most 1. Below 1, an
        additional attribute can lower the score.
    metric, scale, divergence
        As in `kernel_relation`.

    Examples
    --------
    >>> from gran_gpu import reduct
    >>> reduct([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 1, 1], criterion=NeighborhoodDependency()).attributes
    (1,)
    """

    name = "neighborhood_dependency"
    radius: float = 0.15
    precision: float = 1.0
    metric: MetricName = "euclidean"
    scale: ScaleName = "minmax"
    divergence: DivergenceName = "bhattacharyya"

    def __post_init__(self) -> None:
        validate_number("radius", self.radius, exclude_minimum=True)
        validate_precision(self.precision)
        DistanceOptions(self.scale, self.metric, self.divergence)

    @override
    def bind(self, problem: Problem) -> Objective:
        options = DistanceOptions(self.scale, self.metric, self.divergence)
        return PrecisionObjective(self.name, problem, options, "within", self.radius, self.precision)
