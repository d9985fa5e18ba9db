"""The conversion and quantisation of a result that leaves Acc memory.

It writes a staging area in Acc's own layout, from where an ordinary copy takes the elements.
"""

from xdsl.dialects.builtin import f32, i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import FLOATS, X8, DataType
from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.nans import with_canonical_nan
from pypto_mlir.lowering.emit.types import Memory, lane_type
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Axis, Matrix
from pypto_mlir.lowering.numerics.casts import convert_lanes

_STRIP = 16
_SCALE_BITS = 0xFFFFE000
_SIGNED_BIT = 46
_OFFSET_BITS = 9
"""The bits of a scale word's offset, just below the bit that chooses signed saturation."""


def converted(
    cx: FunctionContext,
    op: pl.CopyingOp,
    acc: Matrix,
    dtypes: tuple[DataType, DataType],
    rows: Val,
    columns: Val,
    fault: Val,
) -> Matrix:
    """Some rows and columns of `acc` in the other dtype: a copy in scratch, if anything changes."""
    source, target = dtypes
    if source is target and op.scale is None and not op.relu:
        return acc
    if op.scale is None:
        form, scale = "none", cx.constant(0)
    elif op.scales_columns:
        form, scale = "columns", cx.lowered[op.scale].address
        room = (pl.SPACES[MemorySpace.Scaling].capacity - scale) >> 3
        message = f"{op.name} needs {{0}} scales, but Scaling ends after {{1}} of them"
        cx.require(columns <= room, message, columns, room)
    else:
        form, scale = "scalar", cx.lowered[op.scale].bits().resize(64)
    start = acc.start + (acc.memory.origin >> 2)
    place = (start, acc.columns.step, acc.columns.first)
    options = {"source": source, "target": target, "relu": bool(op.relu), "form": form}
    _convert_acc(cx, fault, rows, columns, *place, scale, **options)
    staging = Memory(cx.core.at(abi.STAGING_OFFSET), acc.memory.size, cx.constant(0))
    return acc._replace(width=target.width, memory=staging, start=start)


@support("noinline")
def _convert_acc(
    cx: FunctionContext,
    fault: Val,
    rows: Val,
    columns: Val,
    start: Val,
    step: Val,
    first: Val,
    scale: Val,
    *,
    source: DataType,
    target: DataType,
    relu: bool,
    form: str,
) -> None:
    height, width = rows.smin(MAX_EXTENT), columns.smin(MAX_EXTENT)
    last = start + (height - 1) * _STRIP + Axis(step, _STRIP, first=first).position(width - 1)
    inside = (start >= 0) & (last < pl.SPACES[MemorySpace.Acc].capacity // source.size)
    cx.require(inside, fault, rows, columns)
    acc, staging = cx.core.at(abi.CUBE_OFFSETS[MemorySpace.Acc]), cx.core.at(abi.STAGING_OFFSET)

    def convert_strip(strip: Val) -> None:
        if form == "columns":  # Words for the lanes outside the transfer may lie in the padding.
            offset = scale + (strip * _STRIP - first) * 8 + abi.CUBE_OFFSETS[MemorySpace.Scaling]
            words = cx.core.at(offset).load(shaped(i64, _STRIP))
        else:
            words = ((scale & _SCALE_BITS) | (target.is_signed() << _SIGNED_BIT)).splat(_STRIP)

        def convert_row(row: Val) -> None:
            element = start + strip * step + row * _STRIP
            value = acc.at(element * source.size).load(shaped(lane_type(source), _STRIP))
            if relu:
                value = (value <= 0).select(0, value)
            if form == "none":
                value = _rounded(cx, value, source, target)
            else:
                value = _scaled(cx, _rounded(cx, value, source, DataType.FP32), words, target)
            staging.at(element * target.size).store(value)

        cx.for_(0, height, 1, convert_row)

    cx.for_(0, (first + width + (_STRIP - 1)) >> 4, 1, convert_strip)


def _rounded(cx: FunctionContext, value: Val, source: DataType, target: DataType) -> Val:
    if source is target:
        return value
    rounding = VFRoundMode.CAST_ROUND if target is DataType.HF8 else VFRoundMode.CAST_RINT
    return convert_lanes(cx, value, source, target, rounding, target not in FLOATS, keep_nan=True)


def _scaled(cx: FunctionContext, value: Val, words: Val, target: DataType) -> Val:
    value *= (words.resize(32) & _SCALE_BITS).view(f32)
    if target not in X8:
        return _rounded(cx, with_canonical_nan(value, DataType.FP32), DataType.FP32, target)
    fields = words.lshr(_SIGNED_BIT - _OFFSET_BITS).resize(32)
    offset = (fields << (32 - _OFFSET_BITS)) >> (32 - _OFFSET_BITS)
    lowest = ((fields >> _OFFSET_BITS) & 1) * -128
    whole = _rounded(cx, value, DataType.FP32, DataType.INT16).resize(32, signed=True)
    return (whole + offset).clamp(lowest, lowest + 255).resize(8)
