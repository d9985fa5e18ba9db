"""Compares and `select`."""

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.vf.mask import as_result, respace


@rules.on(vf.CompareOp)
def _compare(cx: FunctionContext, op: vf.CompareOp, lhs: Val, rhs: Val, mask: Val | None) -> Val:
    holds = lanes.compare(lanes.Lanes(cx, op.dtype), op.name.removeprefix("vf."), lhs, rhs)
    return as_result(holds if mask is None else holds & respace(mask, op.mask_spacing), op.result)


@rules.on(vf.SelectOp)
def _select(cx: FunctionContext, op: vf.SelectOp, lhs: Val, rhs: Val, condition: Val) -> Val:
    return respace(condition, op.mask_spacing).select(lhs, rhs)
