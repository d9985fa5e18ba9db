"""FP64 lanes as the working precision of FP32 functions.

They have the range and the bits to spare, so textbook formulas and short Taylor series will do.
"""

import math
import struct

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.numerics.polynomials import at_least, at_most, polynomial

MANTISSA = 52
BIAS = 1023
ROUNDER = 1.5 * 2**MANTISSA
"""The magic number whose addition rounds to an integer, and leaves that in the low bits."""
FAR_EXPONENT = 400
"""A power of two that takes every FP32 number out of FP32's range, and none out of FP64's."""

_ROOT_OF_HALF = int.from_bytes(struct.pack("<d", math.sqrt(0.5)), "little")
_EXP2_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(10)]
_LOG2_SERIES = [2 / math.log(2) / k for k in range(1, 15, 2)]


def widen(value: Val) -> Val:
    return value.cast(arith.ExtFOp, f64)


def narrow(value: Val) -> Val:
    return value.cast(arith.TruncFOp, f32)


def power_of_two(exponent: Val) -> Val:
    """`2**exponent`, for the integer in the low 12 bits."""
    return ((exponent + BIAS) << MANTISSA).view(f64)


def exp2(x: Val) -> Val:
    """`2**x`, to a relative 1e-11, with `x` clamped to `FAR_EXPONENT`."""
    x = at_least(at_most(x, FAR_EXPONENT), -FAR_EXPONENT)
    rounded = x + ROUNDER
    return polynomial(x - (rounded - ROUNDER), _EXP2_SERIES) * power_of_two(rounded.bits())


def exp(x: Val) -> Val:
    return exp2(x * (1 / math.log(2)))


def log2(x: Val) -> Val:
    """The binary logarithm, to a relative 2e-12, where `x` is neither negative nor subnormal."""
    offset = x.bits() - _ROOT_OF_HALF
    fraction = ((offset & ((1 << MANTISSA) - 1)) + _ROOT_OF_HALF).view(f64)
    # Before AVX-512, neither a signed shift nor a conversion takes 64-bit lanes.
    exponent = (offset.lshr(32).resize(32) >> (MANTISSA - 32)).cast(upstream.SIToFPOp, f64)
    s = (fraction - 1) / (fraction + 1)
    result = exponent + s * polynomial(s * s, _LOG2_SERIES)
    return x.eq(0).select(-math.inf, (x < math.inf).select(result, x))


def log(x: Val) -> Val:
    return log2(x) * math.log(2)
