"""The formulas on whole arrays of any array-API library."""

from __future__ import annotations

from functools import cache
from types import ModuleType

from gran_gpu.engine.formulas import Formula, FormulaFactory, Operations
from gran_gpu.utils.arrays import get_namespace
from gran_gpu.utils.types import Array


def bind_formula(factory: FormulaFactory, template: Array) -> Formula:
    """Return the formula for the array library of ``template``."""
    return factory(_get_operations(get_namespace(template)))


@cache
def _get_operations(xp: ModuleType) -> Operations:
    standard = {name: getattr(xp, name) for name in Operations._fields if name != "at_most"}
    return Operations(**standard, at_most=lambda left, right: xp.astype(left <= right, left.dtype))
