"""Exact functions of the sign, the exponent and the neighbours of FP32 lanes."""

import math

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects import upstream
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.numerics import doubles
from pypto_mlir.lowering.numerics.rounding import F32_SIGN


def copysign(magnitude: Val, sign: Val) -> Val:
    return ((magnitude.bits() & (F32_SIGN - 1)) | (sign.bits() & F32_SIGN)).view(f32)


def scale(x: Val, exponent: Val) -> Val:
    """`x * 2**exponent`, rounded once."""
    exponent = exponent.clamp(-doubles.FAR_EXPONENT, doubles.FAR_EXPONENT).resize(64, signed=True)
    return doubles.narrow(doubles.widen(x) * doubles.power_of_two(exponent))


def _exponent(size: Val) -> Val:
    """The exponent of a positive finite number. As FP64 it is never subnormal."""
    return doubles.widen(size).bits().lshr(doubles.MANTISSA).resize(32) - doubles.BIAS


def logb(x: Val) -> Val:
    size = x.intrinsic("fabs")
    exponent = _exponent(size).cast(upstream.SIToFPOp, f32)
    return x.eq(0).select(-math.inf, (size < math.inf).select(exponent, size))


def ilogb(x: Val) -> Val:
    size, (lowest, highest) = x.intrinsic("fabs"), DataType.INT32.limits
    return (size > 0).select((size < math.inf).select(_exponent(size), highest), lowest)


def nextafter(x: Val, direction: Val) -> Val:
    outward = (x < direction) ^ (x < 0)
    neighbour = outward.select(x.bits() + 1, x.bits() - 1)
    neighbour = x.eq(0).select((direction.bits() & F32_SIGN) | 1, neighbour).view(f32)
    result = x.eq(direction).select(direction, neighbour)
    return x.compare("uno", direction).select(math.nan, result)
