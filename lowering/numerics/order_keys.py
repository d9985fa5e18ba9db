"""Order keys: signed integers that are ordered like the values of any dtype, with NaN on top.

Comparing them is cheaper than comparing floats with care for NaN, and FP16 needs no conversion.
"""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.nans import INFINITY_BITS


def lowest_key(dtype: DataType) -> int:
    return -1 << (dtype.width - 1)


def _reorder(bits: Val, dtype: DataType) -> Val:
    if dtype.is_float():
        return bits ^ (bits >> (bits.width - 1)).lshr(1)
    return bits if dtype.is_signed() else bits ^ lowest_key(dtype)


def order_key(values: Val, dtype: DataType, *, largest: bool = True, one_zero: bool = False) -> Val:
    """The order key of each lane.

    Without `largest` the order of numbers is reversed. With `one_zero`, -0 has the key of +0.
    """
    bits, highest = values.bits(), ~lowest_key(dtype)
    if dtype.is_float() and one_zero:
        bits = bits.eq(lowest_key(dtype)).select(0, bits)
    keys = _reorder(bits, dtype) if largest else ~_reorder(bits, dtype)
    if dtype.is_float():
        return ((bits & highest) > INFINITY_BITS[dtype]).select(highest, keys)
    return keys


def bits_of_key(keys: Val, dtype: DataType, *, largest: bool) -> Val:
    """The bits of the values that have these order keys."""
    return _reorder(keys if largest else ~keys, dtype)


def _nans_of_a_sign(dtype: DataType) -> int:
    return ~lowest_key(dtype) - INFINITY_BITS[dtype]


def rough_key(values: Val, dtype: DataType, *, largest: bool) -> Val:
    """A cheaper order key, under which NaNs are still on top but differ among themselves.

    In the order of their bits, NaNs lie at both ends. Subtracting wraps the low ones to the top.
    """
    if not dtype.is_float():
        return order_key(values, dtype, largest=largest)
    bits, highest, shift = values.bits(), ~lowest_key(dtype), _nans_of_a_sign(dtype)
    if largest:
        return (bits < 0).select(highest - shift - bits, bits - shift)
    return (bits < 0).select(bits + (~highest - shift), -1 - shift - bits)


def key_of_rough(rough: Val, dtype: DataType) -> Val:
    """The exact order key for a rough one."""
    if not dtype.is_float():
        return rough
    shift = _nans_of_a_sign(dtype)
    return (rough > INFINITY_BITS[dtype] - shift).select(~lowest_key(dtype), rough + shift)
