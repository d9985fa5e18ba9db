"""Evaluating polynomials and reducing arguments, in FP32 or FP64."""

import math
from collections.abc import Sequence

from pypto_mlir.lowering.emit.builder import Operand, Val


def mul_add(lhs: Val, rhs: Operand, addend: Operand) -> Val:
    """A multiply-add, fused only where the CPU can do it. The error bounds hold either way."""
    return lhs.intrinsic("fmuladd", rhs, addend)


def polynomial(x: Val, coefficients: Sequence[Operand]) -> Val:
    """A polynomial by Horner's rule. The coefficients start with the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = mul_add(total, x, coefficient)
    return total


def split(constant: float, bits: int) -> tuple[float, float]:
    """The leading `bits` bits of a constant, and the remainder."""
    mantissa, exponent = math.frexp(constant)
    head = math.ldexp(round(mantissa * 2**bits), exponent - bits)
    return head, constant - head


def at_most(x: Val, limit: float) -> Val:
    """The lesser of the two, in one instruction. A NaN stays."""
    return (x > limit).select(limit, x)


def at_least(x: Val, limit: float) -> Val:
    """The greater of the two, in one instruction. A NaN stays."""
    return (x < limit).select(limit, x)
