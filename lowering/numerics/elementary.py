"""Powers, roots, norms and relatives of `exp` and `log`, on FP32 lanes. They call no library."""

import math
import operator
from functools import reduce

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import doubles, transcendental
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.numerics.polynomials import at_least, at_most, mul_add, polynomial
from pypto_mlir.lowering.numerics.rounding import F32_BIAS, F32_MANTISSA, round_to_whole

_EXPM1_SERIES = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
"""The minimax polynomial of `(exp(r) - 1 - r) / r**2` for `|r| <= ln(2) / 2`."""
_EXPM1_RANGE = (-20.0, 88.75)
"""Below it the result rounds to -1, and above it overflows."""
_TANH_IS_ONE = 10.0


def bounded_expm1(x: Val, *, halved: bool = False) -> Val:
    """`exp(x) - 1` for `|x| < 87`, or its half, which reaches past the overflow of the whole."""
    rounded, _, r = transcendental.reduce_exponent(x)
    series = mul_add(r * r, polynomial(r, _EXPM1_SERIES), r)
    scale = ((rounded.bits() + (F32_BIAS - halved)) << F32_MANTISSA).view(f32)
    return mul_add(series, scale, scale - (0.5 if halved else 1))


@support()
def expm1(cx: FunctionContext, x: Val) -> Val:
    lowest, highest = _EXPM1_RANGE
    result = bounded_expm1(at_least(at_most(x, highest), lowest), halved=True) * 2
    return (x.intrinsic("fabs") < 2.0**-25).select(x, result)


@support()
def tanh(cx: FunctionContext, x: Val) -> Val:
    grown = bounded_expm1(at_most(x.intrinsic("fabs"), _TANH_IS_ONE) * 2)
    return (grown / (grown + 2)).intrinsic("copysign", x)


@support()
def log1p(cx: FunctionContext, x: Val) -> Val:
    """The logarithm of the rounded `1 + x`, plus the first-order term of what rounding lost."""
    total = x + 1
    lost = ((total > 0) & (total < 2.0**24)).select((x - (total - 1)) / total, 0)
    return x.eq(0).select(x, transcendental.log(Lanes(cx, DataType.FP32), total) + lost)


def _is_whole(value: Val) -> Val:
    return round_to_whole(value, VFRoundMode.CAST_RINT).eq(value)


@support()
def power(cx: FunctionContext, base: Val, exponent: Val) -> Val:
    """C's `pow`."""
    size = base.intrinsic("fabs")
    logarithm = doubles.log2(doubles.widen(size))
    result = doubles.narrow(doubles.exp2(doubles.widen(exponent) * logarithm))
    is_whole = _is_whole(exponent)
    result = (exponent.eq(0) | base.eq(1) | (size.eq(1) & is_whole)).select(1, result)
    result = (is_whole & ~_is_whole(exponent * 0.5)).select(
        result.intrinsic("copysign", base), result
    )
    return ((base < 0) & (base > -math.inf) & ~is_whole).select(math.nan, result)


@support()
def cube_root(cx: FunctionContext, x: Val, *, reciprocal: bool = False) -> Val:
    logarithm = doubles.log2(doubles.widen(x.intrinsic("fabs")))
    root = doubles.exp2(logarithm * ((-1 if reciprocal else 1) / 3))
    return doubles.narrow(root).intrinsic("copysign", x)


@support()
def norm(cx: FunctionContext, *parts: Val, reciprocal: bool = False) -> Val:
    """The Euclidean length. An infinity wins over a NaN."""
    squares = (wide * wide for wide in map(doubles.widen, parts))
    length = reduce(operator.add, squares).intrinsic("sqrt")
    result = doubles.narrow(length.like(1) / length if reciprocal else length)
    is_infinite = reduce(operator.or_, (part.intrinsic("fabs").eq(math.inf) for part in parts))
    return is_infinite.select(0 if reciprocal else math.inf, result)
