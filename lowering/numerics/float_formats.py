"""The float formats narrower than FP32, and their codes to and from FP32.

Codes are handled in 32-bit lanes. `encode` never saturates: for that, clamp to `largest` first.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import f32, i8, i16

from pypto_mlir.dialects import upstream
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.numerics import avx512
from pypto_mlir.lowering.numerics.rounding import (
    F32_BIAS,
    F32_INFINITY,
    F32_MANTISSA,
    F32_NAN,
    F32_SIGN,
    drop_bits,
    rounds_outward,
    sign_and_magnitude,
    ties_to_even,
    with_sign,
)


def _power_of_two(exponent: int) -> int:
    """The FP32 bits of `2**exponent`."""
    return (exponent + F32_BIAS) << F32_MANTISSA


@dataclass(frozen=True)
class BinaryFormat:
    """An IEEE-like format: a sign, a biased exponent and a mantissa, with subnormals.

    Its fields give codes without their sign.
    """

    width: int
    mantissa: int
    bias: int
    last_finite: int
    """The largest finite code. The next is what overflow gives: infinity, or failing that NaN."""
    nan: int | None

    @property
    def largest(self) -> int:
        """The FP32 bits of the largest finite value."""
        return (self.last_finite << (F32_MANTISSA - self.mantissa)) + _power_of_two(-self.bias)

    def decode(self, code: Val) -> Val:
        sign = 1 << (self.width - 1)
        magnitude = code & (sign - 1)
        normal = (magnitude << (F32_MANTISSA - self.mantissa)) + _power_of_two(-self.bias)
        subnormal = magnitude.cast(upstream.SIToFPOp, f32) * 2.0 ** (1 - self.bias - self.mantissa)
        bits = (magnitude < (1 << self.mantissa)).select(subnormal.bits(), normal)
        if self.nan is not None:
            bits = (magnitude > self.last_finite).select(F32_NAN, bits)
            if self.nan != self.last_finite + 1:
                bits = magnitude.eq(self.last_finite + 1).select(F32_INFINITY, bits)
        return (bits | ((code & sign) << (32 - self.width))).view(f32)

    def encode(self, value: Val, mode: VFRoundMode) -> Val:
        negative, magnitude = sign_and_magnitude(value)
        if self.bias == F32_BIAS:
            # Rounding carries into infinity by itself, and never into the sign.
            bits = value.bits()
            bits = (magnitude > F32_INFINITY).select((bits & F32_SIGN) | F32_NAN, bits)
            return drop_bits(bits, F32_MANTISSA - self.mantissa, mode, negative)
        code = self._round(magnitude, mode, negative)
        if self.nan is not None:
            overflows = rounds_outward(mode, negative) | magnitude.eq(F32_INFINITY)
            code = code.smin(overflows.select(code.like(self.last_finite + 1), self.last_finite))
            code = (magnitude > F32_INFINITY).select(self.nan, code)
        return negative.select(code | (1 << (self.width - 1)), code)

    def encode_nearest(
        self, cx: FunctionContext, value: Val, mode: VFRoundMode, saturate: Val, keep_nan: Val
    ) -> Val:
        """Encodes FP32 lanes in one of `NEAREST_MODES`, saturating if asked.

        It is shorter than `encode`, but needs an exponent that is narrower than FP32's.
        """
        bits, overflow = value.bits(), self.largest + (1 << (F32_MANTISSA - self.mantissa))
        limit = saturate.select(bits.like(self.largest), overflow)
        if avx512.takes(cx, value):
            clamped = avx512.clamp_magnitude(value, limit.view(f32)).bits()
        else:
            clamped = (bits & (F32_SIGN - 1)).smin(limit)
        anchor = self._anchor(cx, clamped)
        code = (ties_to_even(clamped, mode).view(f32) + anchor.view(f32)).bits()
        is_nan, sign = value.compare("uno", value), 1 << (self.width - 1)
        drops_nan = saturate & ~keep_nan
        if self.nan is not None and drops_nan.known != 1:
            code = is_nan.select(self.nan, code)
        code = (code & (sign - 1)) | (bits.lshr(32 - self.width) & sign)
        return drops_nan.select(is_nan.select(0, code), code)

    def _anchor(self, cx: FunctionContext, magnitude: Val) -> Val:
        """The bits of a number that, added to `magnitude`, leaves its rounded code at the bottom.

        Its last bit is worth one step between codes, and its low bits count the finer codes.
        """
        dropped, first_normal = F32_MANTISSA - self.mantissa, _power_of_two(1 - self.bias)
        offset = (dropped << F32_MANTISSA) - (first_normal >> dropped)
        normal = magnitude.smax(first_normal)
        if avx512.takes(cx, magnitude) and (self.last_finite >> self.mantissa) < avx512.LANES:
            powers = [first_normal + (step << F32_MANTISSA) for step in range(avx512.LANES)]
            powers.sort(key=lambda power: (power >> F32_MANTISSA) % avx512.LANES)
            anchors = [power + (power >> dropped) + offset for power in powers]
            return avx512.look_up(anchors, normal.lshr(F32_MANTISSA))
        power = normal & F32_INFINITY
        return power + power.lshr(dropped) + offset

    def _round(self, magnitude: Val, mode: VFRoundMode, negative: Val) -> Val:
        """The code that the magnitude would have if exponents had no upper limit."""
        dropped = F32_MANTISSA - self.mantissa
        # Each exponent below the first normal one costs a bit more, until all of them are gone.
        first_normal = F32_BIAS + 1 - self.bias
        exponent = magnitude.lshr(F32_MANTISSA).clamp(1, first_normal)
        count = (dropped + first_normal - exponent).smin(F32_MANTISSA + 2)
        return drop_bits(magnitude - ((exponent - 1) << F32_MANTISSA), count, mode, negative)


class ExponentFormat:
    """FP8E8M0: the exponent field of an FP32 alone. Encoding drops the rest, whatever the mode."""

    largest: ClassVar = _power_of_two(F32_BIAS)

    def decode(self, code: Val) -> Val:
        # Code 0 is 2**-127, which FP32 holds as a subnormal.
        bits = (code << F32_MANTISSA).smax(1 << (F32_MANTISSA - 1))
        return code.eq(0xFF).select(F32_NAN, bits).view(f32)

    def encode(self, value: Val, mode: VFRoundMode) -> Val:
        _, magnitude = sign_and_magnitude(value)
        return (magnitude > F32_INFINITY).select(0xFF, magnitude.lshr(F32_MANTISSA).smin(0xFE))


class _Tier(NamedTuple):
    """The HF8 codes that share a prefix."""

    prefix: int
    least_exponent: int
    """The least magnitude of the exponent. The bits between its sign and the mantissa add to it."""
    exponent_sign: int
    mantissa: int


class TaperedFormat:
    """HF8, whose mantissa shrinks as the exponent moves from 0. Ties always go away from zero."""

    largest: ClassVar = _power_of_two(15)

    _TIERS: ClassVar = (
        _Tier(0x08, 0, 0x00, 3),
        _Tier(0x10, 1, 0x08, 3),
        _Tier(0x20, 2, 0x10, 3),
        _Tier(0x40, 4, 0x10, 2),
        _Tier(0x60, 8, 0x10, 1),
    )
    _LEAST_TIERED: ClassVar = -15
    _TINY_BIAS: ClassVar = 23
    """The bias of codes 1 to 7, which are in no tier: each is `2 ** (code - _TINY_BIAS)`."""
    _INFINITY: ClassVar = 0x6F
    _SIGN: ClassVar = 0x80
    """The sign bit. Alone it is NaN: there is no negative zero."""

    def decode(self, code: Val) -> Val:
        magnitude = code & (self._SIGN - 1)
        bits = magnitude.eq(0).select(
            0, (magnitude << F32_MANTISSA) + _power_of_two(-self._TINY_BIAS)
        )
        for tier in self._TIERS:
            fields = ((magnitude - tier.prefix) & ~tier.exponent_sign) << (
                F32_MANTISSA - tier.mantissa
            )
            distance = fields.lshr(F32_MANTISSA) + tier.least_exponent
            exponent = (magnitude & tier.exponent_sign).eq(0).select(distance, -distance)
            tiered = ((exponent + F32_BIAS) << F32_MANTISSA) | (fields & ((1 << F32_MANTISSA) - 1))
            bits = (magnitude >= tier.prefix).select(tiered, bits)
        bits = magnitude.eq(self._INFINITY).select(F32_INFINITY, bits)
        return with_sign(code.eq(self._SIGN).select(F32_NAN, bits), code > self._SIGN)

    def encode(self, value: Val, mode: VFRoundMode) -> Val:
        negative, magnitude = sign_and_magnitude(value)
        # Rounding may carry into another tier, so it comes before the choice of one.
        rounded = self._round(magnitude, negative)
        exponent = rounded.lshr(F32_MANTISSA) - F32_BIAS
        distance, is_small, code = exponent.smax(-exponent), exponent < 0, exponent.like(0)
        for tier in self._TIERS:
            mantissa = rounded.lshr(F32_MANTISSA - tier.mantissa) & ((1 << tier.mantissa) - 1)
            tiered = ((distance - tier.least_exponent) << tier.mantissa) | mantissa | tier.prefix
            tiered = is_small.select(tiered | tier.exponent_sign, tiered)
            code = (distance >= tier.least_exponent).select(tiered, code)
        code = (exponent < self._LEAST_TIERED).select((exponent + self._TINY_BIAS).smax(1), code)
        code = (rounded > self.largest).select(self._INFINITY, code)
        code = negative.select(code | self._SIGN, code)
        code = (magnitude < _power_of_two(-self._TINY_BIAS)).select(0, code)
        return (magnitude > F32_INFINITY).select(self._SIGN, code)

    def _round(self, magnitude: Val, negative: Val) -> Val:
        """The FP32 bits of the nearest value that has no more mantissa than its tier."""
        exponent = magnitude.lshr(F32_MANTISSA) - F32_BIAS
        distance, count = exponent.smax(-exponent), exponent.like(F32_MANTISSA)
        for tier in self._TIERS:
            count = (distance >= tier.least_exponent).select(F32_MANTISSA - tier.mantissa, count)
        count = (exponent < self._LEAST_TIERED).select(F32_MANTISSA, count)
        return drop_bits(magnitude, count, VFRoundMode.CAST_ROUND, negative) << count


FORMATS: dict[DataType, BinaryFormat | ExponentFormat | TaperedFormat] = {
    DataType.FP16: BinaryFormat(16, mantissa=10, bias=15, last_finite=0x7BFF, nan=0x7E00),
    DataType.BF16: BinaryFormat(16, mantissa=7, bias=127, last_finite=0x7F7F, nan=0x7FC0),
    DataType.FP8E4M3FN: BinaryFormat(8, mantissa=3, bias=7, last_finite=0x7E, nan=0x7F),
    DataType.FP8E5M2: BinaryFormat(8, mantissa=2, bias=15, last_finite=0x7B, nan=0x7F),
    DataType.FP4E2M1: BinaryFormat(4, mantissa=1, bias=1, last_finite=7, nan=None),
    DataType.FP4E1M2: BinaryFormat(4, mantissa=2, bias=1, last_finite=7, nan=None),
    DataType.FP8E8M0: ExponentFormat(),
    DataType.HF8: TaperedFormat(),
}


def unpack_nibbles(packed: Val) -> Val:
    """Spreads the two 4-bit codes of each byte over two bytes, the low half first."""
    wide = packed.resize(16)
    return ((wide | (wide << 4)) & 0x0F0F).view(i8)


def pack_nibbles(codes: Val) -> Val:
    """Packs the 4-bit codes of each two bytes into one byte, the first in the low half."""
    pairs = codes.view(i16)
    return (pairs | pairs.lshr(4)).resize(8)
