"""Ways to score a subset of attributes. Each is a frozen object, and its snake-case name stands for its defaults."""

from __future__ import annotations

from gran_gpu.criteria.crisp import ConditionalEntropy, Dependency
from gran_gpu.criteria.kernel import FuzzyDependency, KernelCombination
from gran_gpu.criteria.loss import KernelLoss
from gran_gpu.criteria.neighborhood import NeighborhoodDependency
from gran_gpu.criteria.objective import Criterion
from gran_gpu.criteria.relational import Intersection, RelationEntropy
from gran_gpu.criteria.relevance import KernelRelevance
from gran_gpu.errors import InputError
from gran_gpu.messages import Function, Parameter

__all__ = [
    "ConditionalEntropy",
    "Dependency",
    "FuzzyDependency",
    "Intersection",
    "KernelCombination",
    "KernelLoss",
    "KernelRelevance",
    "NeighborhoodDependency",
    "RelationEntropy",
]

CRITERIA: dict[str, type[Criterion]] = {
    criterion.name: criterion  # type: ignore[type-abstract]
    for criterion in (
        KernelRelevance,
        KernelLoss,
        KernelCombination,
        FuzzyDependency,
        NeighborhoodDependency,
        ConditionalEntropy,
        Dependency,
        RelationEntropy,
        Intersection,
    )
}
NAMES = tuple(CRITERIA)


def resolve_criterion(criterion: Criterion | str) -> Criterion:
    """Return ``criterion`` itself, or the criterion of that name with its default options."""
    if isinstance(criterion, Criterion):
        return criterion
    if isinstance(criterion, str) and (name := criterion.replace("-", "_")) in CRITERIA:
        return CRITERIA[name]()
    names = ", ".join(map(repr, ("auto", *NAMES)))
    raise InputError(
        Parameter("criterion"),
        f" is {criterion!r}, but must be one of {names}.",
        hint=("An instance such as ", Function("criteria.KernelLoss"), " is also valid."),
    )
