"""Division, square roots, exponentials and logarithms, as lane functions that call no library.

Unless they are `precise`, they flush FP32 subnormals. No FP16 or BF16 value is ever flushed.
"""

import math
import struct

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64

from pypto_mlir.dialects import upstream
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.numerics import avx512, saturation
from pypto_mlir.lowering.numerics.bitmasks import any_lane, folded
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.numerics.polynomials import at_most, mul_add, polynomial, split
from pypto_mlir.lowering.numerics.rounding import ROUNDER

_MANTISSA_BITS = 23
_SMALLEST_NORMAL = 2.0**-126
_TINY_DIVISOR, _HUGE_DIVISOR = 2.0**-64, 2.0**30


def _bits_of(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


def _unsigned_min(lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic("umin", rhs)


def _unsigned_max(lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic("umax", rhs)


def _is_below_normal(value: Val) -> Val:
    return (value.bits() & 0x7F80_0000).eq(0)


def _flushed(lanes: Lanes, value: Val, precise: bool) -> Val:
    if precise or lanes.dtype is not DataType.FP32:
        return value
    return _is_below_normal(value).select((value.bits() & (1 << 31)).view(f32), value)


def divide(lanes: Lanes, lhs: Val, rhs: Val, *, precise: bool = True) -> Val:
    """The quotient. Integers truncate, a division by zero gives all ones, and `MIN / -1` wraps."""
    if lanes.dtype.is_int():
        return _divide_integers(lanes.cx, lhs, rhs, dtype=lanes.dtype)
    lhs, rhs = (_flushed(lanes, lanes.numeric(value), precise) for value in (lhs, rhs))
    return lanes.stored(_flushed(lanes, lhs / rhs, precise))


def divide_for_cast(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """An FP32 quotient for a cast that takes tiny ones to zero, so only a tiny divisor matters."""

    def flushed() -> list[Val]:
        return [_flushed(lanes, value, precise=False) for value in (lhs, rhs)]

    is_tiny = any_lane(folded(rhs.bits() & 0x7FFF_FFFF, Val.smin) < _bits_of(_TINY_DIVISOR))
    lhs, rhs = lanes.cx.if_(is_tiny, flushed, lambda: [lhs, rhs])
    return lhs / rhs


def divide_by_invariant(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """An FP32 quotient that flushes only if a test says so. LLVM hoists the divisor's test."""
    lowest, highest = _bits_of(_SMALLEST_NORMAL), _bits_of(_HUGE_DIVISOR)
    excess = folded((rhs.bits() & 0x7FFF_FFFF) - lowest, _unsigned_max)
    is_odd = any_lane(excess.compare("ugt", highest - lowest))
    # Doubling drops the sign, and taking one away makes zero the largest.
    least = folded((lhs.bits() << 1) - 1, _unsigned_min)
    is_tiny = any_lane(least.compare("ult", 2 * _bits_of(2 * _SMALLEST_NORMAL * _HUGE_DIVISOR)))
    return lanes.cx.if_(
        lanes.cx.unlikely(is_odd | is_tiny),
        lambda: [divide(lanes, lhs, rhs, precise=False)],
        lambda: [lhs / rhs],
    )[0]


@support()
def _divide_integers(cx: FunctionContext, lhs: Val, rhs: Val, *, dtype: DataType) -> Val:
    signed, by_zero = dtype.is_signed(), rhs.eq(0)
    undefined = by_zero | (lhs.eq(dtype.limits[0]) & rhs.eq(-1)) if signed else by_zero
    rhs = undefined.select(1, rhs)
    if dtype.width == 64:
        return by_zero.select(-1, lhs.apply(arith.DivSIOp if signed else arith.DivUIOp, rhs))
    # CPUs divide vectors only of floats. One that holds the operands truncates to the right value.
    real = f64 if dtype.width == 32 else f32
    to_real = upstream.SIToFPOp if signed else upstream.UIToFPOp
    quotient = lhs.cast(to_real, real) / rhs.cast(to_real, real)
    whole = quotient.cast(upstream.FPToSIOp if signed else upstream.FPToUIOp, lhs.element)
    return by_zero.select(-1, whole)


def divide_clamped(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    quotient = divide(lanes, lhs, rhs)
    if lanes.dtype.is_unsigned():
        return quotient
    return rhs.eq(-1).select(saturation.negate(lanes, lhs), quotient)


def sqrt(lanes: Lanes, value: Val, *, precise: bool = True) -> Val:
    # LLVM would drop the select that puts the canonical NaN in the place of a root's own.
    return lanes.stored(fenced(_flushed(lanes, lanes.numeric(value), precise).intrinsic("sqrt")))


def _keeps_subnormals(lanes: Lanes, precise: bool) -> bool:
    """Whether FP32 subnormals matter. FP16 has no value among them; BF16 has."""
    return lanes.dtype is DataType.BF16 or (precise and lanes.dtype is DataType.FP32)


_EXP_SERIES = (1, 1, 0.49999994, 0.16666521, 0.041668262, 0.008368671, 0.0013821042)
"""The minimax polynomial of `exp(r)` for `|r| <= ln(2) / 2`."""
_EXP_LIMITS = {
    math.e: (-104.0, -87.33654022216797, 88.72283172607422, 89.0),
    2: (-150.0, -126.0, 127.99999237060547, 129.0),
    10: (-45.25, -37.929779052734375, 38.531837463378906, 39.0),
}
"""By base, an exponent that gives 0, the first normal and the last finite one, and one beyond."""
_EXPONENT_BITS = 8
"""The bits that a constant must leave unused to be multiplied by any exponent exactly."""


def exp(lanes: Lanes, value: Val, *, base: float = math.e, precise: bool = True) -> Val:
    subnormals = _keeps_subnormals(lanes, precise)
    return lanes.stored(_exp(lanes.cx, lanes.numeric(value), base=base, subnormals=subnormals))


def reduce_exponent(x: Val, base: float = math.e) -> tuple[Val, Val, Val]:
    """`n + ROUNDER`, `n` and `r`, where `base**x = 2**n * base**r` and `r` is least."""
    rounded = mul_add(x, math.log2(base), ROUNDER)
    n, (head, rest) = rounded - ROUNDER, split(-math.log(2, base), 24 - _EXPONENT_BITS)
    r = mul_add(n, head, x)
    return rounded, n, mul_add(n, rest, r) if rest else r


@support()
def _exp(cx: FunctionContext, x: Val, *, base: float, subnormals: bool) -> Val:
    """The exponential by range reduction."""
    rounds_to_zero, first_normal, last_finite, overflows = _EXP_LIMITS[base]
    scales = avx512.takes(cx, x)
    if scales:
        x = at_most(x, overflows)
    rounded, n, r = reduce_exponent(x, base)
    series = polynomial(r, [term * math.log(base) ** k for k, term in enumerate(_EXP_SERIES)])
    if scales:
        return avx512.scale(series, n, x, rounds_to_zero if subnormals else first_normal)
    # Adding to the exponent cannot underflow as multiplying would, which CPUs do slowly.
    bits = series.bits() + (rounded.bits() << _MANTISSA_BITS)

    def at_the_limits() -> list[Val]:
        small: Val | float = 0.0
        is_small = x < first_normal
        if subnormals:
            in_range = is_small & (x > rounds_to_zero)
            small = in_range.select(bits + (64 << _MANTISSA_BITS), 0).view(f32) * 2.0**-64
        # Adding infinity keeps a NaN, which fails the comparison too.
        finite = is_small.select(small, bits.view(f32))
        return [(x <= last_finite).select(finite, x + math.inf)]

    if x.lanes is None:
        return at_the_limits()[0]
    # As integers, magnitudes are in order with NaN on top, and leave the multipliers free.
    largest = folded(x.bits() & 0x7FFF_FFFF, Val.smax)
    is_extreme = cx.unlikely(any_lane(largest > _bits_of(-first_normal)))
    return cx.if_(is_extreme, at_the_limits, lambda: [bits.view(f32)])[0]


_LOG_SERIES = (
    -0.49999988,
    0.33333325,
    -0.250016,
    0.20002,
    -0.16608763,
    0.14181219,
    -0.13244689,
    0.12908499,
    -0.07622862,
)
"""The minimax polynomial of `(ln(1 + f) - f) / f**2`, for `1 + f` from `0.5**0.5` to `2**0.5`."""
_ROOT_OF_HALF = _bits_of(math.sqrt(0.5))


def log(lanes: Lanes, value: Val, *, base: float = math.e, precise: bool = True) -> Val:
    subnormals = _keeps_subnormals(lanes, precise)
    return lanes.stored(_log(lanes.cx, lanes.numeric(value), base=base, subnormals=subnormals))


@support()
def _log(cx: FunctionContext, x: Val, *, base: float, subnormals: bool) -> Val:
    """The logarithm by range reduction: `n * log(2) + log(1 + f)`, where `x = 2**n * (1 + f)`."""
    bits = x.bits()
    if subnormals:
        # The bits of a subnormal, read as an integer, are its value times 2**149.
        normalised = bits.cast(upstream.SIToFPOp, f32).bits() - (149 << _MANTISSA_BITS)
        bits = _is_below_normal(x).select(normalised, bits)
    exponent = (bits - _ROOT_OF_HALF) >> _MANTISSA_BITS
    f = (bits - (exponent << _MANTISSA_BITS)).view(f32) - 1
    n = exponent.cast(upstream.SIToFPOp, f32)
    # The small terms are summed first, so that only the last steps round at the result's size.
    slope = 1 / math.log(base)
    slope_head, slope_rest = split(slope, 1)  # A power of two multiplies exactly.
    step_head, step_rest = split(math.log(2, base), 24 - _EXPONENT_BITS)
    series = polynomial(f, [slope * coefficient for coefficient in _LOG_SERIES])
    series = mul_add(series, f, slope_rest) if slope_rest else series * f
    tail = mul_add(series, f, n * step_rest) if step_rest else series * f
    result = mul_add(n, step_head, mul_add(f, slope_head, tail))
    result = (x < 0).select(math.nan, (x < math.inf).select(result, x))
    return (x.eq(0) if subnormals else _is_below_normal(x)).select(-math.inf, result)
