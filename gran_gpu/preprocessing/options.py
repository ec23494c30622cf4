"""The options that define a distance, and their validation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np

from gran_gpu.data.inputs import convert_to_array, reject_masked
from gran_gpu.data.naming import Column, get_column_index
from gran_gpu.engine.formulas import METRICS
from gran_gpu.errors import InputError
from gran_gpu.messages import Parameter
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.types import DivergenceName, MetricName, ScaleName
from gran_gpu.utils.validation import validate_choice, validate_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SCALES = ("minmax", "standard", None)
DIVERGENCES = get_args(DivergenceName.__value__)
_MAX_ATTRIBUTE_WEIGHT = 1e15

type AttributeWeights = Mapping[Column, float] | ArrayLike


@dataclass(frozen=True)
class DistanceOptions:
    """The validated options that define the distance between two objects.

    Parameters
    ----------
    scale : {"minmax", "standard", None}
        The scaling of numeric attributes.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}
        How the distances of the attributes combine, or the cosine distance between rows of numbers.
    divergence : {"bhattacharyya", "hellinger", "inner_product"}
        The distance between two distributions or sets.

    Examples
    --------
    >>> DistanceOptions(metric="manhattan").scale
    'minmax'
    """

    scale: ScaleName = "minmax"
    metric: MetricName = "euclidean"
    divergence: DivergenceName = "bhattacharyya"

    def __post_init__(self) -> None:
        validate_choice("scale", self.scale, SCALES)
        validate_choice("metric", self.metric, METRICS)
        validate_choice("divergence", self.divergence, DIVERGENCES)

    @property
    def applied_scale(self) -> ScaleName:
        """The cosine ignores ``"minmax"``, which would measure angles from a corner of the data's bounding box."""
        return None if self.metric == "cosine" and self.scale == "minmax" else self.scale


def resolve_attribute_weights(
    attribute_weights: AttributeWeights | None, names: Sequence[str], indices: Sequence[int] | np.ndarray
) -> np.ndarray:
    """Return a factor for each of ``names``, by default 1. An array has one entry for each of ``indices``."""
    factors = np.ones(len(names))
    if attribute_weights is None:
        return factors
    if hasattr(attribute_weights, "items"):  # a mapping, or a pandas Series
        for column, factor in attribute_weights.items():
            validate_number("attribute_weights", factor, maximum=_MAX_ATTRIBUTE_WEIGHT)
            factors[get_column_index(column, names, "attribute_weights")] = factor
        return factors
    values = convert_to_array(attribute_weights, "attribute_weights")
    reject_masked(values, Parameter("attribute_weights"))
    if values.shape != (len(indices),):
        raise InputError(
            Parameter("attribute_weights"),
            f" has shape {tuple(values.shape)}, but there are {len(indices):,} attributes: give one for each.",
        )
    for index, factor in enumerate(to_host(values).tolist()):
        validate_number(Parameter("attribute_weights", index=index), factor, maximum=_MAX_ATTRIBUTE_WEIGHT)
    factors[np.asarray(indices, np.intp)] = to_host(values)
    return factors
