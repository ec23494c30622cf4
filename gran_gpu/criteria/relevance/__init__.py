"""The default criterion: the held-out error of a kernel model that learns a weight for each attribute."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, override

from gran_gpu.criteria.objective import Criterion, Problem
from gran_gpu.criteria.relevance.objective import RelevanceObjective
from gran_gpu.utils.validation import validate_count


@dataclass(frozen=True)
class KernelRelevance(Criterion):
    """The held-out error of kernel ridge regression on a weighted relation, relative to guessing. Lower is better.

    It learns a weight for each attribute and ranks the attributes by backward elimination, so weak attributes can add
    to strong ones. It takes classes, continuous targets, several targets at once, and ``groups``.

    Parameters
    ----------
    sample_size : int, "auto" or None, default "auto"
        The number of rows to draw from a table of more than 1.5 times as many. "auto" is an eighth of the rows,
        between 6,000 and 24,000. None uses all rows, in time and memory proportional to their number.
    n_landmarks : int, default 192
        The number of rows that the kernel model is expanded on. More fit finer structure, at a quadratic cost.

    Examples
    --------
    >>> import numpy as np
    >>> from gran_gpu import reduct
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> reduct(X, 3 * X[:, 4] + X[:, 1], criterion=KernelRelevance()).attributes
    (4, 1)
    """

    name = "kernel_relevance"
    supports_groups = supports_multiple_targets = True
    sample_size: int | Literal["auto"] | None = "auto"
    n_landmarks: int = 192

    def __post_init__(self) -> None:
        if self.sample_size not in ("auto", None):
            validate_count("sample_size", self.sample_size, minimum=20)
        validate_count("n_landmarks", self.n_landmarks, minimum=2)

    @override
    def bind(self, problem: Problem) -> RelevanceObjective:
        return RelevanceObjective(problem, self.sample_size, self.n_landmarks)
