"""Bitwise logic and shifts."""

import operator
from typing import Any

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.vf.base import register_lanewise, unmasked_sources

register_lanewise(
    {
        vf.AndOp: lanes.bitwise(operator.and_),
        vf.OrOp: lanes.bitwise(operator.or_),
        vf.XorOp: lanes.bitwise(operator.xor),
        vf.NotOp: lanes.bitwise(operator.invert),
    }
)


@rules.on(vf.ShiftLeftOp, vf.ShiftRightOp)
def _shift(cx: FunctionContext, op: vf.ShiftOp, *_: Any) -> Val:
    if not op.modulo:
        raise needs_pass(op, "vf-legalize-shifts")
    src, count = unmasked_sources(cx, op)
    shift = lanes.shift_left if isinstance(op, vf.ShiftLeftOp) else lanes.shift_right
    return shift(lanes.Lanes(cx, op.dtype), src, count.resize(src.width))
