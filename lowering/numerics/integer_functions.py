"""Lane functions that count bits, and integer arithmetic that needs more bits than its operands."""

from xdsl.dialects.builtin import i1

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.numerics.lanes import Lanes, maximum, minimum, shift_right


def _zeros(lanes: Lanes, intrinsic: str, value: Val) -> Val:
    zero_is_poison = lanes.cx.constant(0, i1)
    return lanes.cx.intrinsic(intrinsic, [value, zero_is_poison], value.type).resize(32)


def leading_zeros(lanes: Lanes, value: Val) -> Val:
    return _zeros(lanes, "ctlz", value)


def first_set(lanes: Lanes, value: Val) -> Val:
    """The lowest set bit, counted from 1, or 0 if there is none."""
    return value.eq(0).select(0, _zeros(lanes, "cttz", value) + 1)


def whole_product(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return lanes.doubled(lhs) * lanes.doubled(rhs)


def high_product(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    """The upper half of the product."""
    if lhs.width == 32:
        return whole_product(lanes, lhs, rhs).lshr(32).resize(32)
    # No vector has lanes of 128 bits, so this multiplies the halves.
    (a, b), (c, d) = ((value.lshr(32), value & 0xFFFF_FFFF) for value in (lhs, rhs))
    first = a * d + (b * d).lshr(32)
    second = b * c + (first & 0xFFFF_FFFF)
    high = a * c + first.lshr(32) + second.lshr(32)
    return high - ((lhs >> 63) & rhs) - ((rhs >> 63) & lhs) if lanes.dtype.is_signed() else high


def product_of_24_bits(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    lhs, rhs = (shift_right(lanes, value << 8, value.like(8)) for value in (lhs, rhs))
    return lhs * rhs


def average(lanes: Lanes, lhs: Val, rhs: Val, *, round_up: bool = False) -> Val:
    half = shift_right(lanes, lhs ^ rhs, lhs.like(1))
    return (lhs | rhs) - half if round_up else (lhs & rhs) + half


def add_distance(lanes: Lanes, lhs: Val, rhs: Val, addend: Val) -> Val:
    return maximum(lanes, lhs, rhs) - minimum(lanes, lhs, rhs) + addend


def permute_bytes(lanes: Lanes, low: Val, high: Val, selector: Val) -> Val:
    """Byte `k` is the one of the eight that the low three bits of nibble `k` of `selector` name."""
    result = low.like(0)
    for place in range(4):
        choice = selector.lshr(4 * place)
        byte = (choice & 4).eq(0).select(low, high).lshr((choice & 3) << 3) & 0xFF
        result |= byte << (8 * place)
    return result
