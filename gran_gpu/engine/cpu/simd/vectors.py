"""One SIMD register as a Python value. Running a formula on it emits that formula as LLVM instructions.

LLVM cannot vectorize calls to the C library's ``exp`` and ``log``, so both are implemented here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from gran_gpu.engine.formulas import Operations

_FLOAT_FLAGS = ("contract",)  # allows fused multiply-add and, unlike fastmath, preserves infinities

type Operand = Vector | float


def _make_arithmetic(instruction: str, *, is_reflected: bool = False) -> Callable[[Vector, Operand], Vector]:
    def operator(self: Vector, other: Operand) -> Vector:
        operands = (self.value, self.broadcast(other).value)[:: -1 if is_reflected else 1]
        if self.is_integer:
            return self.wrap(getattr(self.builder, instruction)(*operands))
        return self.wrap(getattr(self.builder, f"f{instruction}")(*operands, flags=_FLOAT_FLAGS))

    return operator


def _make_comparison(symbol: str) -> Callable[[Vector, Operand], Vector]:
    def operator(self: Vector, other: Operand) -> Vector:
        compare = self.builder.icmp_signed if self.is_integer else self.builder.fcmp_ordered
        return self.wrap(compare(symbol, self.value, self.broadcast(other).value))

    return operator


class Vector:
    """An LLVM vector value, and the builder that its operators append instructions to."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    __add__, __radd__ = _make_arithmetic("add"), _make_arithmetic("add", is_reflected=True)
    __sub__, __rsub__ = _make_arithmetic("sub"), _make_arithmetic("sub", is_reflected=True)
    __mul__, __rmul__ = _make_arithmetic("mul"), _make_arithmetic("mul", is_reflected=True)
    __truediv__, __rtruediv__ = _make_arithmetic("div"), _make_arithmetic("div", is_reflected=True)
    __lt__, __le__, __gt__, __ge__, equals = map(_make_comparison, ("<", "<=", ">", ">=", "=="))

    def __and__(self, other: Vector) -> Vector:
        return self.wrap(self.builder.and_(self.value, other.value))

    def __neg__(self) -> Vector:
        return self * -1.0

    @property
    def is_integer(self) -> bool:
        return isinstance(self.value.type.element, ir.IntType)

    @property
    def finfo(self) -> np.finfo:
        return np.finfo("float64" if isinstance(self.value.type.element, ir.DoubleType) else "float32")

    def wrap(self, value: ir.Value) -> Vector:
        """Wrap another value of the same builder."""
        return Vector(self.builder, value)

    def make_type(self, element_type: ir.Type) -> ir.VectorType:
        """Return the type of a vector of ``element_type`` with as many lanes as this one."""
        return ir.VectorType(element_type, self.value.type.count)

    def broadcast(self, operand: Operand) -> Vector:
        """Convert a Python number to a constant of this vector's type."""
        if isinstance(operand, Vector):
            return operand
        lane = ir.Constant(self.value.type.element, operand if self.is_integer else float(operand))
        return self.wrap(ir.Constant(self.value.type, [lane] * self.value.type.count))

    def to_bits(self) -> Vector:
        return self.wrap(self.builder.bitcast(self.value, self.make_type(ir.IntType(self.finfo.bits))))

    def from_bits(self, bits: Vector) -> Vector:
        return self.wrap(self.builder.bitcast(bits.value, self.value.type))

    def call_intrinsic(self, name: str) -> Vector:
        vector_type = self.value.type
        symbol = f"llvm.{name}.v{vector_type.count}f{self.finfo.bits}"
        function_type = ir.FunctionType(vector_type, [vector_type])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, symbol)
        return self.wrap(self.builder.call(function, [self.value]))


def _where(condition: Vector, if_true: Operand, if_false: Operand) -> Vector:
    template = if_true if isinstance(if_true, Vector) else if_false
    assert isinstance(template, Vector)
    operands = template.broadcast(if_true).value, template.broadcast(if_false).value
    return template.wrap(template.builder.select(condition.value, *operands))


def _evaluate_polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.broadcast(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _economize_series(series: Sequence[float], start: float, stop: float, term_count: int) -> list[float]:
    """Approximate a power series on [start, stop] by Chebyshev economization. The value at 0 stays exact."""
    tail = Polynomial(series[1:]).convert(kind=Chebyshev, domain=[start, stop]).truncate(term_count - 1)
    return [series[0], *tail.convert(kind=Polynomial).coef]


def _exp(x: Vector) -> Vector:
    """``2**k * 2**r`` with ``|r| <= 1/2``, for ``x <= 0``. Results within a factor e of being subnormal are 0."""
    finfo = x.finfo
    rounding_constant = 1.5 * 2.0**finfo.nmant  # adding it leaves the nearest integer in the low bits
    exponent = x * math.log2(math.e)
    shifted = exponent + rounding_constant
    series = [math.log(2) ** term / math.factorial(term) for term in range(18)]
    coefficients = _economize_series(series, -0.5, 0.5, 11 if finfo.bits == 64 else 7)
    power = _evaluate_polynomial(exponent - (shifted - rounding_constant), coefficients)
    result = x.from_bits(power.to_bits() + shifted.to_bits() * (1 << finfo.nmant))
    return _where(x > math.log(finfo.tiny) + 1, result, 0.0)


def _log(x: Vector) -> Vector:
    """``k * ln 2 + ln m`` with ``m`` near 1, by the series of the inverse hyperbolic tangent.

    A subnormal argument counts as 0, as it does on a GPU in float32.
    """
    finfo, builder = x.finfo, x.builder
    offset_bits = x.to_bits() - x.broadcast(math.sqrt(0.5)).to_bits()
    k = x.wrap(builder.ashr(offset_bits.value, offset_bits.broadcast(finfo.nmant).value))
    mantissa = x.from_bits(x.to_bits() - k * (1 << finfo.nmant))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = [2 / (2 * term + 1) for term in range(14)]
    coefficients = _economize_series(series, 0, 0.0295, 7 if finfo.bits == 64 else 4)
    log_mantissa = ratio * _evaluate_polynomial(ratio * ratio, coefficients)
    exponent = x.wrap(builder.sitofp(builder.trunc(k.value, x.make_type(ir.IntType(32))), x.value.type))
    return _where(x >= float(finfo.tiny), exponent * math.log(2) + log_mantissa, -math.inf)


OPERATIONS = Operations(
    abs=lambda x: x.call_intrinsic("fabs"),
    at_most=lambda left, right: _where(left <= right, left.broadcast(1.0), 0.0),
    exp=_exp,
    log=_log,
    maximum=lambda left, right: _where(left > right, left, right),
    minimum=lambda left, right: _where(left < right, left, right),
    sqrt=lambda x: x.call_intrinsic("sqrt"),
    where=_where,
)
