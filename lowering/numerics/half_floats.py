"""Arithmetic on 16-bit floats, which are kept as bits and computed on as FP32.

FP32 has more than twice their precision, so one `+ - * /` or square root done in FP32 and then
narrowed is rounded correctly.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import f16, f32

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext

_F32_MAGNITUDE = 0x7FFF_FFFF
_F32_INFINITY = 0x7F80_0000
_F32_QUIET_NAN = 0x7FC0_0000
_F16_TO_F32_BIAS = (127 - 15) << 23


def widen(cx: FunctionContext, value: Val, dtype: DataType) -> Val:
    """The FP32 value of FP16, BF16 or FP32 lanes."""
    if dtype is DataType.FP32:
        return value
    if dtype is DataType.BF16:
        return (value.resize(32) << 16).view(f32)
    if cx.target.converts_half:
        return value.view(f16).cast(arith.ExtFOp, f32)
    wide = value.resize(32)
    magnitude = (wide & 0x7FFF) << 13
    # Multiplying rebiases the exponent and normalises subnormals at once.
    finite = (magnitude.view(f32) * 2.0**112).bits()
    # As the instruction does, this makes a signalling NaN quiet.
    special = (magnitude > (0x7C00 << 13)).select(magnitude | _F32_QUIET_NAN, _F32_INFINITY)
    result = (magnitude >= (0x7C00 << 13)).select(special, finite)
    return (result | ((wide & 0x8000) << 16)).view(f32)


def narrow(cx: FunctionContext, value: Val, dtype: DataType) -> Val:
    """FP32 lanes rounded to nearest even in FP16, BF16 or FP32."""
    if dtype is DataType.FP32:
        return value
    if dtype is DataType.FP16 and cx.target.converts_half:
        return value.cast(arith.TruncFOp, f16).bits()
    bits = value.bits()
    magnitude = bits & _F32_MAGNITUDE
    is_nan = magnitude > _F32_INFINITY
    if dtype is DataType.BF16:
        return is_nan.select(bits.lshr(16) | 0x40, _drop_bits(bits, 16)).resize(16)
    normal = _drop_bits(magnitude - _F16_TO_F32_BIAS, 13).smin(0x7C00)
    # Adding 0.5 leaves exactly the subnormal's bits, rounded, at the bottom of the mantissa.
    subnormal = (magnitude.view(f32) + 0.5).bits() & 0x7FF
    finite = (magnitude < _F16_TO_F32_BIAS + (1 << 23)).select(subnormal, normal)
    result = is_nan.select((magnitude.lshr(13) & 0x3FF) | 0x7E00, finite)
    return (result | (bits.lshr(16) & 0x8000)).resize(16)


def _drop_bits(bits: Val, count: int) -> Val:
    """Shifts right, rounding to nearest even."""
    return (bits + ((1 << (count - 1)) - 1) + (bits.lshr(count) & 1)).lshr(count)
