"""Conversions of a thread's value, or of a warp's."""

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import X64, DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import lane_type
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.numerics.casts import convert_lanes

_F32, _I64, _U64 = DataType.FP32, DataType.INT64, DataType.UINT64


@rules.on(simt.CastOp)
def _cast(cx: FunctionContext, op: simt.CastOp, value: Val) -> Val:
    source, target = op.dtype_of(op.source), op.dtype_of(op.result)
    if source is target or (source.is_int() and target.is_int()):
        return value.resize(target.width, signed=source.is_signed())
    mode = VFRoundMode[simt.rounding_of(op.mode.data, target).name]
    if target is _U64:
        return _to_unsigned_64(cx, half_floats.widen(cx, value, source), mode)
    if source in X64:
        first = VFRoundMode[simt.first_rounding_of(op.mode.data, source, target).name]
        value, source = _from_64_bits(cx, value, source, first), _F32
        if target is _F32:
            return value
    return convert_lanes(cx, value, source, target, mode, saturate=target.is_int())


def _to_unsigned_64(cx: FunctionContext, value: Val, mode: VFRoundMode) -> Val:
    is_large = value >= 2.0**63
    rest = is_large.select(value - 2.0**63, value)
    low = convert_lanes(cx, rest, _F32, _I64, mode, saturate=True).smax(0)
    return is_large.select(low | (1 << 63), low)


def _from_64_bits(cx: FunctionContext, value: Val, source: DataType, mode: VFRoundMode) -> Val:
    if source is _I64:
        return convert_lanes(cx, value, _I64, _F32, mode)
    # The half of a large value rounds as the whole does, if it keeps a trace of the last bit.
    is_large = value < 0
    signed = is_large.select(value.lshr(1) | (value & 1), value)
    result = convert_lanes(cx, signed, _I64, _F32, mode)
    return is_large.select(result * 2, result)


@rules.on(simt.BitcastOp)
def _bitcast(cx: FunctionContext, op: simt.BitcastOp, value: Val) -> Val:
    return value.view(lane_type(op.dtype_of(op.result)))
