"""The interface between a search and a criterion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gran_gpu.data.target import Target
from gran_gpu.engine.placement import WorkEstimate
from gran_gpu.utils.tolerances import FLOAT64_TOLERANCE

type Subset = tuple[int, ...]

_FULL_PRICE_GAIN = 0.2


@dataclass(frozen=True)
class Problem:
    """A validated selection problem. Objects with a missing target or a weight of 0 are already excluded.

    Attributes
    ----------
    data : Table or RelationSystem
        The objects and their attributes.
    attributes : tuple of int
        The indices of the candidate attributes, in the order that breaks ties.
    targets : tuple of Target
        The encoded targets; none if the criterion needs none.
    seed : int
        The seed of any row sample.
    required : tuple of int
        The members of ``attributes`` that every selection includes.
    group_ids : ndarray or None
        Each object's group, if the objects of a group are not independent.
    """

    data: Any
    attributes: Subset
    targets: tuple[Target, ...]
    seed: int = 0
    required: Subset = ()
    group_ids: np.ndarray | None = None

    @property
    def target(self) -> Target | None:
        """The first target, which is the only one unless the criterion supports several."""
        return self.targets[0] if self.targets else None


class Objective(ABC):
    """A criterion bound to one problem. It scores subsets of ``attributes``.

    Attributes
    ----------
    attributes : tuple of int
        The indices of the candidate attributes in the input.
    higher_is_better : bool
        The direction of the score.
    sample_size : int or None
        The number of objects that the scores are computed on, if that is not all of them.
    notes : tuple of str
        Sentences on how the data was treated, such as binning.
    resolution : float
        Scores whose relative difference is below this are tied.
    """

    higher_is_better: ClassVar[bool] = False
    attributes: Subset
    sample_size: int | None = None
    notes: tuple[str, ...] = ()
    resolution: float = FLOAT64_TOLERANCE

    @abstractmethod
    def scores(self, subsets: Sequence[Subset]) -> np.ndarray:
        """Compute the score of each of ``subsets``, as a host array."""

    def with_each(self, chosen: Subset, candidates: Sequence[int]) -> np.ndarray:
        """Compute the score of ``chosen`` with each of ``candidates`` added."""
        return self.scores([(*chosen, candidate) for candidate in candidates])

    def without_each(self, chosen: Subset) -> np.ndarray:
        """Compute the score of ``chosen`` with each of its attributes removed."""
        return self.scores([remove_attribute(chosen, attribute) for attribute in chosen])

    def is_sufficient(self, subset: Subset, score: float, full_score: float) -> bool:
        """Whether ``subset``, which has ``score``, is as good as all attributes. Override it to decide exactly."""
        return score == full_score or abs(score - full_score) <= self.resolution * abs(full_score) < np.inf

    def estimate_work(self, call_count: int, subsets_per_call: float) -> WorkEstimate | None:
        """Estimate the work of a whole search. With None, each call selects its engine and device by its own size."""
        return None


class PenalizedObjective(Objective):
    """An objective that starts at 1 and falls, but that noise can raise. Each attribute must gain ``price``."""

    price: float
    copies: Collection[int] = ()
    """The attributes that copy an earlier one, and so could only change its weight."""

    def compute_cost(self, score: float, size: int) -> float:
        """Add the price of ``size`` attributes to ``score``. The price shrinks in proportion to a small total gain."""
        return score + size * self.price * min(1.0, max(0.0, 1 - score) / _FULL_PRICE_GAIN)

    @abstractmethod
    def propose_attribute(self, selected: Subset, *, force: bool = False) -> Subset:
        """Return the best attribute to add. Unless ``force``, return none if no attribute is significant."""

    @abstractmethod
    def propose_interaction(self, selected: Subset, size: int) -> Subset:
        """Return the best ``size`` attributes to add together, or none if no such combination is significant."""

    @abstractmethod
    def is_significant(self, subset: Subset) -> bool:
        """Whether ``subset`` predicts the target significantly better than chance."""


class Criterion(ABC):
    """A way to score attribute subsets. Subclasses are frozen dataclasses that hold only their options.

    Attributes
    ----------
    name : str
        The name that results report.
    needs_target : bool
        Whether the scores depend on a target.
    supports_groups, supports_multiple_targets : bool
        Whether the objective uses ``problem.group_ids``, and every member of ``problem.targets``.
    """

    name: ClassVar[str]
    needs_target: ClassVar[bool] = True
    supports_groups: ClassVar[bool] = False
    supports_multiple_targets: ClassVar[bool] = False

    @abstractmethod
    def bind(self, problem: Problem) -> Objective:
        """Return the objective that scores subsets of ``problem.attributes``."""


def remove_attribute(subset: Subset, attribute: int) -> Subset:
    index = subset.index(attribute)
    return subset[:index] + subset[index + 1 :]


def find_first_minimum(losses: np.ndarray, resolution: float) -> int:
    """Return the first index that ties with the minimum loss, so that rounding cannot decide."""
    minimum = losses.min()
    return int(np.argmax(losses <= (minimum + resolution * abs(minimum) if np.isfinite(minimum) else minimum)))
