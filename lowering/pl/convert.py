"""Changing the dtype of a tile."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics.casts import convert_lanes
from pypto_mlir.lowering.numerics.lanes import Lanes, canonical
from pypto_mlir.lowering.numerics.nan_screening import screen_nans
from pypto_mlir.lowering.pl.elementwise import Loop, View, map_elements, single_loop
from pypto_mlir.lowering.pl.tiles import valid_shape


def _rounding(source: DataType, target: DataType, mode: pl.RoundMode) -> VFRoundMode:
    if target is DataType.HF8:
        return VFRoundMode.CAST_ROUND
    if target in pl.EVEN_ONLY_TARGETS:
        return VFRoundMode.CAST_RINT
    widens = source.width < target.width
    if source.is_int() if target.is_int() else widens:
        return VFRoundMode.CAST_RINT  # Nothing is rounded, and this mode is the cheapest.
    has_odd = (source, target) == (DataType.FP32, DataType.FP16)
    if mode is pl.RoundMode.CAST_NONE or (mode is pl.RoundMode.CAST_ODD and not has_odd):
        return VFRoundMode.CAST_TRUNC if target.is_int() else VFRoundMode.CAST_RINT
    return VFRoundMode[mode.name]


def cast_body(out: SSAValue, src: SSAValue, mode: pl.RoundMode) -> LoopBody:
    source, target = pl.tile_type_of(src).dtype, pl.tile_type_of(out).dtype
    rounding = _rounding(source, target, mode)

    def convert(of: Lanes, value: Val) -> Val:
        (value,) = screen_nans([(value, source)])
        return convert_lanes(of.cx, value, source, target, rounding, saturate=target.is_int())

    return LoopBody(rounding.name.lower(), convert)


@single_loop(pl.CastOp)
def _cast(cx: FunctionContext, op: pl.CastOp) -> Loop:
    return Loop.of(cast_body(op.out, op.src, op.mode.data), valid_shape(cx, op.out), op.out, op.src)


def _quantized(of: Lanes, value: Val, scale: Val, offset: Val | None = None) -> Val:
    scaled = value * scale if offset is None else value * scale + offset
    return convert_lanes(of.cx, scaled, DataType.FP32, of.dtype, saturate=True)


@rules.on(pl.QuantOp)
def _quant(cx: FunctionContext, op: pl.QuantOp, *_: Any) -> None:
    per_row = [View(op.scale, repeats=1)]
    if op.offset is not None and op.mode.data is pl.QuantMode.ASYM:
        per_row.append(View(op.offset, repeats=1))
    map_elements(
        cx, LoopBody(op.name, _quantized), valid_shape(cx, op.src), op.out, op.src, *per_row
    )


@rules.on(pl.DequantOp)
def _dequant(cx: FunctionContext, op: pl.DequantOp, *_: Any) -> None:
    source = pl.tile_type_of(op.src).dtype

    @canonical
    def restored(of: Lanes, value: Val, scale: Val, offset: Val) -> Val:
        return (convert_lanes(of.cx, value, source, DataType.FP32) - offset) * scale

    per_row = (View(tile, repeats=1) for tile in (op.scale, op.offset))
    map_elements(cx, LoopBody(op.name, restored), valid_shape(cx, op.out), op.out, op.src, *per_row)
