"""Ranks: signed integers that are ordered like the values of any dtype, with NaN on top.

Comparing them is cheaper than comparing floats with care for NaN, and FP16 needs no conversion.
"""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.floats import INFINITY_BITS
from pypto_mlir.lowering.reduce import flip_negatives


def lowest_rank(dtype: DataType) -> int:
    return -1 << dtype.width - 1


def _reorder(bits: Val, dtype: DataType) -> Val:
    if dtype.is_float():
        return flip_negatives(bits)
    return bits if dtype.is_signed() else bits ^ lowest_rank(dtype)


def rank(values: Val, dtype: DataType, *, largest: bool = True, one_zero: bool = False) -> Val:
    """Without `largest` the order of numbers is reversed. With `one_zero`, -0 ranks as +0."""
    bits, highest = values.bits(), ~lowest_rank(dtype)
    if dtype.is_float() and one_zero:
        bits = bits.eq(lowest_rank(dtype)).select(0, bits)
    ranks = _reorder(bits, dtype) if largest else ~_reorder(bits, dtype)
    if dtype.is_float():
        return ((bits & highest) > INFINITY_BITS[dtype]).select(highest, ranks)
    return ranks


def bits_of_rank(ranks: Val, dtype: DataType, *, largest: bool) -> Val:
    return _reorder(ranks if largest else ~ranks, dtype)
