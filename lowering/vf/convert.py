"""Changing the dtype of a register: which lanes go where, and what CTRL says of saturation."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.numerics.casts import convert_lanes
from pypto_mlir.lowering.numerics.float_formats import pack_nibbles, unpack_nibbles
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.numerics.rounding import round_to_whole
from pypto_mlir.lowering.vf.base import screened, unmasked_sources
from pypto_mlir.lowering.vf.mask import one_in, respace
from pypto_mlir.lowering.vf.special import ctrl_bit

# Bits of CTRL.
_FLOATS_OVERFLOW = 48
_FP8_KEEPS_NAN = 50
_INTEGERS_WRAP = 59
_CTRL_DECIDES = 60


def _chosen_lanes(op: vf.ConvertingOp, src: Val) -> Val:
    """The lanes of the source that are converted."""
    if op.dtype.width >= op.target.width:
        return src
    # A shift within the wide lane is cheaper than a shuffle across the register.
    chosen = src.view(int_type(src.width * op.ratio)).lshr(src.width * op.position)
    chosen = chosen.resize(src.width).view(src.element)
    return unpack_nibbles(chosen) if op.dtype.width == 4 else chosen


def _active_values(op: vf.ConvertingOp, mask: Val) -> Val:
    """For each value converted, the mask bit that governs it."""
    active = respace(mask, op.mask_spacing)
    if op.target.width == 4:
        active = one_in(active, 2)
    elif op.dtype.width < op.target.width:
        active = one_in(active, op.ratio, op.position)
    if 4 not in (op.dtype.width, op.target.width):
        return active
    return active.resize(16, signed=True).view(i8) < 0  # Both codes of a byte go together.


def _as_register(op: vf.ConvertingOp, converted: Val, mask: Val | None) -> Val:
    if mask is not None:
        converted = _active_values(op, mask).select(converted, 0)
    if op.dtype.width <= op.target.width:
        return converted
    narrow = pack_nibbles(converted) if op.target.width == 4 else converted.bits()
    spread = narrow.resize(narrow.width * op.ratio) << (narrow.width * op.position)
    return spread.bitcast(register_type(op.target))


def _saturates(cx: FunctionContext, op: vf.AsTypeOp) -> Val | bool:
    asked = op.saturate is not None
    if not op.conversion.selects_saturation:
        # These integer targets hold every finite value, but for the negatives that must give 0.
        return op.target.is_int()
    if op.target.is_int():
        return ctrl_bit(cx, _CTRL_DECIDES).select(~ctrl_bit(cx, _INTEGERS_WRAP), asked)
    return asked or ctrl_bit(cx, _CTRL_DECIDES) & ~ctrl_bit(cx, _FLOATS_OVERFLOW)


@rules.on(vf.AsTypeOp)
def _astype(cx: FunctionContext, op: vf.AsTypeOp, src: Val, mask: Val | None) -> Val:
    keep_nan = op.target in (DataType.FP8E4M3FN, DataType.FP8E5M2) and ctrl_bit(cx, _FP8_KEEPS_NAN)
    src = screened(cx, op.src)
    converted = convert_lanes(
        cx, _chosen_lanes(op, src), op.dtype, op.target, op.rounding, _saturates(cx, op), keep_nan
    )
    return _as_register(op, converted, mask)


@rules.on(vf.MulsCastOp)
def _muls_cast(
    cx: FunctionContext, op: vf.MulsCastOp, src: Val, scalar: Val, mask: Val | None
) -> Val:
    rounding, saturate = vf.VFRoundMode.CAST_ROUND, ~ctrl_bit(cx, _FLOATS_OVERFLOW)
    converted = convert_lanes(cx, src * scalar, op.dtype, op.target, rounding, saturate)
    return _as_register(op, converted, mask)


@rules.on(vf.BitCastOp)
def _bit_cast(cx: FunctionContext, op: vf.BitCastOp, src: Val) -> Val:
    return src.bitcast(register_type(op.result.type.dtype))


@rules.on(vf.TruncateOp)
def _truncate(cx: FunctionContext, op: vf.TruncateOp, *_: Val | None) -> Val:
    lanes, (value,) = Lanes(cx, op.dtype), unmasked_sources(cx, op)
    return lanes.stored(round_to_whole(fenced(lanes.numeric(value)), op.rounding))
