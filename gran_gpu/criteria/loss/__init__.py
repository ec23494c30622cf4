"""The criterion that measures how well each object is predicted by the other objects in its granule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, override

from gran_gpu.criteria.loss.objective import LossObjective
from gran_gpu.criteria.objective import Criterion, Objective, Problem
from gran_gpu.utils.validation import validate_count, validate_number


@dataclass(frozen=True)
class KernelLoss(Criterion):
    """The leave-one-out error of kernel estimates of the target, relative to guessing. It starts at 1 and falls.

    All selected attributes have equal weight in the distance, so it selects the few strongest. Noise does not lower
    it. The target may hold classes or be continuous.

    Parameters
    ----------
    price : float or "auto", default "auto"
        The minimum decrease in score for which an attribute is added. "auto" is 0.006, and more on few objects.
    sample_size : int or None, default 2200
        The number of distinct objects to score on, in a table of more than twice as many. None scores every
        candidate on all objects, in O(n²) time.

    Examples
    --------
    >>> import numpy as np
    >>> from gran_gpu import reduct
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> reduct(X, X[:, 1] * X[:, 4] > 0, criterion=KernelLoss()).attributes
    (1, 4)
    """

    name = "kernel_loss"
    price: float | Literal["auto"] = "auto"
    sample_size: int | None = 2200

    def __post_init__(self) -> None:
        if self.price != "auto":
            validate_number("price", self.price, 0, 1)
        if self.sample_size is not None:
            validate_count("sample_size", self.sample_size, minimum=20)

    @override
    def bind(self, problem: Problem) -> Objective:
        return LossObjective(problem, self.price, self.sample_size)
