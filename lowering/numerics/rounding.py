"""The rounding modes, in plain arithmetic: on older CPUs LLVM's own roundings call libm."""

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Operand, Val

F32_MANTISSA = 23
F32_BIAS = 127
F32_INFINITY = 0x7F80_0000
F32_NAN = 0x7FC0_0000
F32_SIGN = 0x8000_0000


ROUNDER = 1.5 * 2**F32_MANTISSA
"""The magic number whose addition rounds to an integer, and leaves that in the low bits."""
_ALL_WHOLE = 2.0**F32_MANTISSA
"""The least magnitude at which FP32 has no bits for a fraction."""


def sign_and_magnitude(value: Val) -> tuple[Val, Val]:
    """Whether each FP32 lane has its sign bit set, and its other bits."""
    bits = value.bits()
    return bits < 0, bits & (F32_SIGN - 1)


def with_sign(magnitude: Val, negative: Val) -> Val:
    """The FP32 lanes with these magnitude bits and signs: the inverse of `sign_and_magnitude`."""
    return negative.select(magnitude | F32_SIGN, magnitude).view(f32)


def rounds_outward(mode: VFRoundMode, negative: Val) -> Val:
    """Whether `mode` can make a magnitude larger than the largest value below it."""
    match mode:
        case VFRoundMode.CAST_FLOOR:
            return negative
        case VFRoundMode.CAST_CEIL:
            return ~negative
        case _:
            return negative.like(mode not in (VFRoundMode.CAST_TRUNC, VFRoundMode.CAST_ODD))


def ties_to_even(magnitude: Val, mode: VFRoundMode) -> Val:
    """Finite FP32 bits that round to nearest even as `magnitude` does in one of `NEAREST_MODES`.

    When several bits are dropped, setting the last one moves a tie up and no value across one.
    """
    return magnitude if mode is VFRoundMode.CAST_RINT else magnitude | 1


def drop_bits(magnitude: Val, count: Operand, mode: VFRoundMode, negative: Val) -> Val:
    """Shifts right and rounds. `count` is below the width, and for `CAST_RINT` above 0."""
    unit = magnitude.like(1) << count if isinstance(count, Val) else magnitude.like(1 << int(count))
    match mode:
        case VFRoundMode.CAST_RINT:
            magnitude += unit.lshr(1) - 1 + (magnitude.lshr(count) & 1)
        case VFRoundMode.CAST_ROUND | VFRoundMode.CAST_HYBRID:
            magnitude += unit.lshr(1)
        case VFRoundMode.CAST_FLOOR | VFRoundMode.CAST_CEIL:
            magnitude += rounds_outward(mode, negative).select(unit - 1, 0)
        case VFRoundMode.CAST_ODD:
            # The sum carries into the last bit kept exactly if a dropped bit is set.
            dropped = unit - 1
            magnitude |= (magnitude & dropped) + dropped
        case VFRoundMode.CAST_TRUNC:
            pass
    return magnitude.lshr(count)


def round_to_whole(value: Val, mode: VFRoundMode) -> Val:
    """Rounds FP32 lanes to whole numbers. Infinities, NaN and the sign carry over."""
    negative, magnitude = sign_and_magnitude(value)
    exact = magnitude.view(f32)
    whole = exact + _ALL_WHOLE - _ALL_WHOLE
    if mode is not VFRoundMode.CAST_RINT:
        below = (whole > exact).select(whole - 1, whole)
        match mode:
            case VFRoundMode.CAST_ROUND | VFRoundMode.CAST_HYBRID:
                goes_up = exact - below >= 0.5
            case VFRoundMode.CAST_ODD:
                goes_up = (exact > below) & ((below + _ALL_WHOLE).bits() & 1).eq(0)
            case _:
                goes_up = (exact > below) & rounds_outward(mode, negative)
        whole = goes_up.select(below + 1, below)
    return with_sign((exact < _ALL_WHOLE).select(whole, exact).bits(), negative)
