"""Filling and copying registers."""

from typing import Any

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.vf.base import register_lanewise, unmasked_sources

register_lanewise({vf.MoveOp: lambda lanes, src: src})


@rules.on(vf.FullOp)
def _full(cx: FunctionContext, op: vf.FullOp, *_: Any) -> Val:
    (src,) = unmasked_sources(cx, op)
    lanes = op.result.type.lanes
    if src.lanes:
        src = src.lane(0 if op.pos.data is vf.DuplicatePos.LOWEST else lanes - 1)
    return (src.resize(8) if src.width == 1 else src).splat(lanes)
