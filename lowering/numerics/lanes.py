"""The lane arithmetic that register ops and tile ops share.

A lane function takes `Lanes` and values of any one shape, as `emit.types.lane_type` stores them.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import f32, f64

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import INFINITY_BITS, with_any_nan, with_canonical_nan
from pypto_mlir.lowering.numerics import avx512, half_floats


class Lanes(NamedTuple):
    """The context of a lane function: where it emits, and the dtype of its operands."""

    cx: FunctionContext
    dtype: DataType

    @property
    def sign_prefix(self) -> str:
        """The letter by which LLVM tells signed integer operations from unsigned ones."""
        return "s" if self.dtype.is_signed() else "u"

    def doubled(self, value: Val) -> Val:
        """Extends integers to twice their width, where products are exact."""
        return value.resize(2 * value.width, signed=self.dtype.is_signed())

    def numeric(self, value: Val) -> Val:
        """The lanes in the type that they are computed in: floats as FP32, integers as they are."""
        return half_floats.widen(self.cx, value, self.dtype) if self.dtype.is_float() else value

    def stored(self, value: Val) -> Val:
        """Rounds computed lanes to the type that they are stored in: the inverse of `numeric`."""
        return half_floats.narrow(self.cx, value, self.dtype) if self.dtype.is_float() else value


LaneFunction = Callable[..., Val]


def numeric(function: Callable[..., Val]) -> LaneFunction:
    """Lifts a function of integers or FP32 values to every numeric dtype."""

    @wraps(function)
    def lifted(lanes: Lanes, *operands: Val) -> Val:
        return lanes.stored(function(*map(lanes.numeric, operands)))

    return lifted


def canonical(function: LaneFunction) -> LaneFunction:
    """Wraps a lane function so that it gives only the canonical NaN, as a stored result must."""

    def lifted(lanes: Lanes, *operands: Val) -> Val:
        return with_canonical_nan(function(lanes, *map(with_any_nan, operands)), lanes.dtype)

    return lifted


def bitwise(function: Callable[..., Any]) -> LaneFunction:
    """Lifts a function of integers to the bits of every dtype."""

    def lifted(lanes: Lanes, *operands: Val) -> Val:
        return function(*(operand.bits() for operand in operands)).bitcast(operands[0].type)

    return lifted


add = numeric(Val.__add__)
subtract = numeric(Val.__sub__)
multiply = numeric(Val.__mul__)


def _extreme(lanes: Lanes, kind: str, lhs: Val, rhs: Val) -> Val:
    if not lanes.dtype.is_float():
        return lhs.intrinsic(lanes.sign_prefix + kind, rhs)
    if lanes.dtype is not DataType.FP32:
        return _extreme_of_bits(lanes.dtype, kind, lhs, lhs.like(rhs))
    # LLVM's own sequence is long, except where it knows that an operand has one value.
    is_uniform = any(isinstance(value.ssa.owner, vector.BroadcastOp) for value in (lhs, rhs))
    if avx512.takes(lanes.cx, lhs) and not is_uniform:
        return avx512.extreme(kind, lhs, lhs.like(rhs))
    return lhs.intrinsic(f"{kind}imum", rhs)


def _extreme_of_bits(dtype: DataType, kind: str, lhs: Val, rhs: Val) -> Val:
    """The `max` or `min` of 16-bit floats, computed on their bits.

    They need no widening: as integers they are in order, unless both are negative.
    """
    larger, smaller = lhs.smax(rhs), lhs.smin(rhs)
    choices = (smaller, larger) if kind == "max" else (larger, smaller)
    result = (larger < 0).select(*choices)
    infinity = INFINITY_BITS[dtype]
    quiet = (infinity >> 1) & ~infinity
    for operand in (rhs, lhs):
        result = ((operand & 0x7FFF) > infinity).select(operand | quiet, result)
    return result


def maximum(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """The lane-wise maximum. NaN wins, and +0 is above -0."""
    return _extreme(lanes, "max", lhs, rhs)


def minimum(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """The lane-wise minimum. NaN wins, and -0 is below +0."""
    return _extreme(lanes, "min", lhs, rhs)


def _extreme_number(lanes: Lanes, kind: str, lhs: Val, rhs: Val) -> Val:
    if not lanes.dtype.is_float():
        return _extreme(lanes, kind, lhs, rhs)
    lhs_is_nan, rhs_is_nan = (compare(lanes, "ne", value, value) for value in (lhs, rhs))
    return _extreme(lanes, kind, lhs_is_nan.select(rhs, lhs), rhs_is_nan.select(lhs, rhs))


def maximum_number(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """As `maximum`, but a number wins over a NaN."""
    return _extreme_number(lanes, "max", lhs, rhs)


def minimum_number(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """As `minimum`, but a number wins over a NaN."""
    return _extreme_number(lanes, "min", lhs, rhs)


def absolute(lanes: Lanes, value: Val) -> Val:
    if lanes.dtype.is_float():
        return (value.bits() & ((1 << (value.width - 1)) - 1)).bitcast(value.type)
    return value.smax(-value)


def negate(lanes: Lanes, value: Val) -> Val:
    if lanes.dtype.is_float():
        return (value.bits() ^ (1 << (value.width - 1))).bitcast(value.type)
    return -value


def absolute_difference(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return absolute(lanes, subtract(lanes, lhs, rhs))


def relu(lanes: Lanes, value: Val) -> Val:
    return compare(lanes, "le", value, value.like(0)).select(0, value)


def leaky_relu(lanes: Lanes, value: Val, slope: Val) -> Val:
    return compare(lanes, "ge", value, value.like(0)).select(value, multiply(lanes, value, slope))


def compare(lanes: Lanes, relation: str, lhs: Val, rhs: Val) -> Val:
    """Compares lanes by the relation `eq`, `ne`, `lt`, `le`, `gt` or `ge`, giving booleans."""
    if lanes.dtype.is_float():
        prefix = "u" if relation == "ne" else "o"
    else:
        prefix = "" if relation in ("eq", "ne") else lanes.sign_prefix
    return lanes.numeric(lhs).compare(prefix + relation, lanes.numeric(rhs))


def shift_left(lanes: Lanes, value: Val, count: Val) -> Val:
    """Shifts left by the count modulo the width."""
    return value << (count & (value.width - 1))


def shift_right(lanes: Lanes, value: Val, count: Val) -> Val:
    """Shifts right by the count modulo the width, arithmetically if the dtype is signed."""
    count = count & (value.width - 1)
    return value >> count if lanes.dtype.is_signed() else value.lshr(count)


def multiply_add(lanes: Lanes, lhs: Val, rhs: Val, addend: Val) -> Val:
    """The lane function `lhs * rhs + addend`, rounded once."""
    if lanes.dtype.is_int():
        return lhs * rhs + addend
    if lanes.dtype is DataType.FP32 and lanes.cx.target.fuses:
        return lhs.intrinsic("fma", rhs, addend)
    return _emulated_fma(lanes.cx, lhs, rhs, addend, dtype=lanes.dtype)


@support()
def _emulated_fma(cx: FunctionContext, *operands: Val, dtype: DataType) -> Val:
    """A fused multiply-add that the CPU lacks.

    The exact sum is rounded to odd in a wider type, after which narrowing rounds as if only once.
    """
    lanes = Lanes(cx, dtype)
    values = [lanes.numeric(operand) for operand in operands]
    if dtype is not DataType.FP16:  # The products do not fit FP32.
        values = [value.cast(arith.ExtFOp, f64) for value in values]
    product, addend = values[0] * values[1], values[2]
    total = product + addend
    # Knuth's two-sum: exactly what rounding the total lost.
    share = total - product
    lost = (product - (total - share)) + (addend - share)
    if dtype is DataType.BF16:
        wide, total = total, total.cast(arith.TruncFOp, f32)
        lost = (wide - total.cast(arith.ExtFOp, f64)) + lost
    bits = total.bits()
    toward_zero = bits - ((lost < 0) ^ (bits < 0)).resize(bits.width)
    odd = lost.compare("one", 0).select(toward_zero | 1, bits).bitcast(total.type)
    return odd.cast(arith.TruncFOp, f32) if dtype is DataType.FP32 else lanes.stored(odd)
