"""Arithmetic on registers."""

from typing import Any

from pypto_mlir.dialects import hints, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import INFINITY_BITS
from pypto_mlir.lowering.numerics import lanes, saturation
from pypto_mlir.lowering.vf.base import register_lanewise, unmasked_sources
from pypto_mlir.lowering.vf.special import under_ctrl

register_lanewise(
    {
        vf.AddOp: under_ctrl(lanes.add, saturation.add),
        vf.AddsOp: under_ctrl(lanes.add, saturation.add),
        vf.SubOp: under_ctrl(lanes.subtract, saturation.subtract),
        vf.SubsOp: under_ctrl(lanes.subtract, saturation.subtract),
        vf.MulOp: under_ctrl(lanes.multiply, saturation.multiply),
        vf.MulsOp: under_ctrl(lanes.multiply, saturation.multiply),
        vf.MaxsOp: under_ctrl(lanes.maximum),
        vf.MinOp: under_ctrl(lanes.minimum),
        vf.MinsOp: under_ctrl(lanes.minimum),
        vf.AbsOp: under_ctrl(lanes.absolute, saturation.absolute),
        vf.NegOp: under_ctrl(lanes.negate, saturation.negate),
        vf.ReluOp: under_ctrl(lanes.relu),
        vf.LeakyReluOp: under_ctrl(lanes.leaky_relu),
        vf.PreluOp: under_ctrl(lanes.leaky_relu),
    }
)


@rules.on(vf.MaxOp)
def _max(cx: FunctionContext, op: vf.MaxOp, *_: Any) -> Val:
    lhs, rhs = unmasked_sources(cx, op)
    if op.dtype is DataType.FP32 and hints.NONNEG.is_on(op):
        # Their bits are in order, and LLVM then knows the sign of the result.
        is_nan = lhs.bits() > INFINITY_BITS[op.dtype]
        return is_nan.select(lhs.bits(), lhs.bits().smax(rhs.bits())).bitcast(lhs.type)
    return under_ctrl(lanes.maximum)(lanes.Lanes(cx, op.dtype), lhs, rhs)
