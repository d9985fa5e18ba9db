"""Saturating arithmetic, which CTRL bits 48 and 53 turn on for registers."""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.lanes import Lanes

_F16_INFINITY = 0x7C00


def finite(half: Val) -> Val:
    """FP16 values with NaN made zero, and infinity the largest value, whose bits are one less."""
    magnitude = half & 0x7FFF
    return (magnitude > _F16_INFINITY).select(0, half - magnitude.eq(_F16_INFINITY).resize(16))


def add(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic(f"{lanes.sign_prefix}add.sat", rhs)


def subtract(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic(f"{lanes.sign_prefix}sub.sat", rhs)


def negate(lanes: Lanes, value: Val) -> Val:
    return subtract(lanes, value.like(0), value)


def absolute(lanes: Lanes, value: Val) -> Val:
    return value.smax(negate(lanes, value))


def absolute_difference(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return subtract(lanes, lhs.smax(rhs), lhs.smin(rhs))


def multiply(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return multiply_add(lanes, lhs, rhs, lhs.like(0))


def multiply_add(lanes: Lanes, lhs: Val, rhs: Val, addend: Val) -> Val:
    return _clamped_multiply_add(lanes.cx, lhs, rhs, addend, dtype=lanes.dtype)


@support("noinline", shared=True)
def _clamped_multiply_add(
    cx: FunctionContext, lhs: Val, rhs: Val, addend: Val, *, dtype: DataType
) -> Val:
    doubled, (lowest, highest) = Lanes(cx, dtype).doubled, dtype.limits
    exact = doubled(lhs) * doubled(rhs) + doubled(addend)
    wrapped = exact.resize(dtype.width)
    kept = doubled(wrapped)
    limit = (exact < kept).select(wrapped.like(lowest), highest) if dtype.is_signed() else highest
    return exact.eq(kept).select(wrapped, limit)
