"""Converting values between dtypes, apart from any register layout or CTRL."""

from xdsl.dialects.builtin import f32, i1

from pypto_mlir.dialects import upstream
from pypto_mlir.dialects.dtypes import F4, FLOATS, DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.dialects.vf.convert import NEAREST_MODES
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.numerics.float_formats import FORMATS, BinaryFormat
from pypto_mlir.lowering.numerics.rounding import (
    F32_BIAS,
    F32_INFINITY,
    F32_MANTISSA,
    F32_NAN,
    F32_SIGN,
    ROUNDER,
    drop_bits,
    round_to_whole,
    sign_and_magnitude,
    ties_to_even,
    with_sign,
)

_RINT = VFRoundMode.CAST_RINT


def convert_lanes(
    cx: FunctionContext,
    value: Val,
    source: DataType,
    target: DataType,
    rounding: VFRoundMode = _RINT,
    saturate: Val | bool = False,
    keep_nan: Val | bool = False,
) -> Val:
    """Converts a vector of any length between integer and float dtypes other than UINT64.

    Lanes are as `emit.types.lane_type` stores them, a 4-bit code in the low half of each byte.
    Values are rounded once; FP32 to FP32 rounds to a whole number. The flags may be run-time `i1`s.
    `saturate` clamps to the target's finite range and turns NaN into 0, unless `keep_nan` holds
    and the target has one. FP4 targets always saturate, and FP32 never does.
    """
    assert DataType.UINT64 not in (source, target)
    flags = [f if isinstance(f, Val) else cx.constant(f, i1) for f in (saturate, keep_nan)]
    is_plain_float = (
        target in FLOATS and rounding is _RINT and (source in FLOATS or source.is_int())
    )
    if is_plain_float or (source.is_int() and target.is_int()):
        return _convert(cx, value, source, target, rounding, *flags)
    return _outlined_conversion(
        cx,
        value,
        *flags,
        source=source,
        target=target,
        rounding=rounding,
        known_saturate=flags[0].known,
        known_keep_nan=flags[1].known,
    )


@support()
def _outlined_conversion(
    cx: FunctionContext,
    value: Val,
    saturate: Val,
    keep_nan: Val,
    *,
    source: DataType,
    target: DataType,
    rounding: VFRoundMode,
    known_saturate: int | None,
    known_keep_nan: int | None,
) -> Val:
    """A long conversion as a function of the module, specialised on the flags that are constant."""
    saturate = saturate if known_saturate is None else saturate.like(known_saturate)
    keep_nan = keep_nan if known_keep_nan is None else keep_nan.like(known_keep_nan)
    return _convert(cx, value, source, target, rounding, saturate, keep_nan)


def _convert(
    cx: FunctionContext,
    value: Val,
    source: DataType,
    target: DataType,
    rounding: VFRoundMode,
    saturate: Val,
    keep_nan: Val,
) -> Val:
    if source is DataType.INT4:
        value = (value << 4) >> 4
    elif source in FLOATS:
        value = half_floats.widen(cx, value, source)
        value = fenced(value) if target.is_float() else value
    elif source.is_float():
        value = FORMATS[source].decode(value.resize(32))

    if target.is_int():
        if source.is_int():
            value = saturate.select(_clamp_integer(value, source, target), value)
        elif saturate.known == 1 and target.width <= 16:
            value = _clamp_to_small_integer(value, target, rounding)
        elif saturate.known == 1 and rounding is VFRoundMode.CAST_TRUNC:
            value = _whole_to_integer(value, target, saturate)  # Its `fptosi` truncates.
        else:
            value = _whole_to_integer(round_to_whole(value, rounding), target, saturate)
        value = value.resize(8 * target.size, signed=source.is_signed())
        return value & 0xF if target is DataType.INT4 else value
    if source.is_int():
        # Rounding to odd keeps all that a second, coarser rounding needs to know.
        first = rounding if target is DataType.FP32 else VFRoundMode.CAST_ODD
        value = _integer_to_f32(cx, value, source, first)
    if target is DataType.FP32:
        return round_to_whole(value, rounding) if source is target else value
    if target in F4:
        saturate, keep_nan = saturate.like(True), keep_nan.like(False)
    return _narrow_float(cx, value, target, rounding, saturate, keep_nan)


def _narrow_float(
    cx: FunctionContext,
    value: Val,
    target: DataType,
    rounding: VFRoundMode,
    saturate: Val,
    keep_nan: Val,
) -> Val:
    format_, is_nearest = FORMATS[target], rounding in NEAREST_MODES
    if is_nearest and target not in FLOATS and isinstance(format_, BinaryFormat):
        return format_.encode_nearest(cx, value, rounding, saturate, keep_nan).resize(8)
    if saturate.known != 0:
        value = saturate.select(_clamp_float(value, target, keep_nan), value)
    if target in FLOATS and rounding is _RINT:
        return half_floats.narrow(cx, value, target)
    if target is DataType.FP16 and is_nearest:
        bits, (_, magnitude) = value.bits(), sign_and_magnitude(value)
        finite = ties_to_even(magnitude.smin(F32_INFINITY - 1), rounding)
        magnitude = (magnitude > F32_INFINITY).select(F32_NAN, finite)
        return half_floats.narrow(cx, (magnitude | (bits & F32_SIGN)).view(f32), target)
    return format_.encode(value, rounding).resize(8 * target.size)


def _clamp_integer(value: Val, source: DataType, target: DataType) -> Val:
    (source_lowest, source_highest), (lowest, highest) = source.limits, target.limits
    if source_lowest < lowest:
        value = value.smax(lowest)
    if source_highest > highest:
        is_above = value.compare("sgt" if source.is_signed() else "ugt", highest)
        value = is_above.select(highest, value)
    return value


def _clamp_float(value: Val, target: DataType, keep_nan: Val) -> Val:
    negative, magnitude = sign_and_magnitude(value)
    clamped = with_sign(magnitude.smin(FORMATS[target].largest), negative)
    return (magnitude > F32_INFINITY).select(keep_nan.select(value, 0), clamped)


def _clamp_to_small_integer(value: Val, target: DataType, rounding: VFRoundMode) -> Val:
    """Saturates FP32 lanes to integers of up to 16 bits, which are the result's low bits.

    The limits are whole numbers, so clamping may come before rounding.
    """
    lowest, highest = target.limits
    clamped = (value > lowest).select(value, lowest)
    clamped = (clamped < highest).select(clamped, highest)
    if rounding is not _RINT:
        clamped = round_to_whole(clamped, rounding)
    return value.eq(value).select((clamped + ROUNDER).bits(), 0)


def _whole_to_integer(whole: Val, target: DataType, saturate: Val) -> Val:
    """Converts whole FP32 values to `target`, in the low bits of 32- or 64-bit integers."""
    lowest, highest = target.limits
    carrier = DataType.INT32 if highest < 2**31 else DataType.INT64
    negative, magnitude = sign_and_magnitude(whole)
    # `fptosi` is poison out of range, and its saturating form is not vectorised.
    fits = magnitude.view(f32) < 2.0 ** (carrier.width - 1)
    exact = fits.select(whole, 0).cast(upstream.FPToSIOp, int_type(carrier.width))
    limit = negative.select(exact.like(lowest), highest)
    result = fits.select(_clamp_integer(exact, carrier, target), limit)
    if saturate.known != 1:
        low_bits = _low_bits_of_large(magnitude, carrier.width)
        wrapped = fits.select(exact, negative.select(-low_bits, low_bits))
        result = saturate.select(result, magnitude.eq(F32_INFINITY).select(limit, wrapped))
    return (magnitude > F32_INFINITY).select(0, result)


def _low_bits_of_large(magnitude: Val, width: int) -> Val:
    """An FP32 magnitude of at least `2**23`, modulo `2**width`."""
    leading_one = 1 << F32_MANTISSA
    significand = ((magnitude & (leading_one - 1)) | leading_one).resize(width)
    count = (magnitude.lshr(F32_MANTISSA) - (F32_BIAS + F32_MANTISSA)).resize(width)
    return count.compare("ult", width).select(significand << (count & (width - 1)), 0)


def _integer_to_f32(cx: FunctionContext, value: Val, source: DataType, mode: VFRoundMode) -> Val:
    value = value.resize(32 if source.limits[1] < 2**31 else 64, signed=source.is_signed())
    if source.width <= 16 or mode is _RINT:
        return value.cast(upstream.SIToFPOp, f32)
    negative, magnitude = value < 0, value.smax(-value)
    leading_zeros = cx.intrinsic("ctlz", [magnitude, cx.constant(0, i1)], value.type)
    count = (value.width - F32_MANTISSA - 1 - leading_zeros).smax(0)
    kept = drop_bits(magnitude, count, mode, negative).resize(32).cast(upstream.SIToFPOp, f32)
    return with_sign(kept.bits() + (count.resize(32) << F32_MANTISSA), negative)
