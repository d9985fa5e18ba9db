"""Fused multiply-adds, `exp_sub` and wide integer arithmetic."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.numerics import lanes, saturation, transcendental
from pypto_mlir.lowering.numerics.lanes import Lanes, multiply_add
from pypto_mlir.lowering.vf.base import register_lanewise
from pypto_mlir.lowering.vf.mask import as_result, one_in, respace
from pypto_mlir.lowering.vf.special import under_ctrl

_fused = under_ctrl(multiply_add, saturation.multiply_add)

register_lanewise(
    {
        vf.AbsSubOp: under_ctrl(lanes.absolute_difference, saturation.absolute_difference),
        vf.AxpyOp: lambda lanes, acc, src, scalar: _fused(lanes, src, scalar, acc),
        vf.MulAddDstOp: lambda lanes, acc, lhs, rhs: _fused(lanes, lhs, rhs, acc),
        vf.MulDstAddOp: _fused,
    }
)


def _zeroing(value: Val, mask: Val | None) -> Val:
    """Clears the inactive ones of 64 lanes."""
    return value if mask is None else respace(mask, 4).select(value, 0)


@rules.on(vf.ExpSubOp)
def _exp_sub(cx: FunctionContext, op: vf.ExpSubOp, lhs: Val, rhs: Val, mask: Val | None) -> Val:
    if op.dtype is DataType.FP16:
        position = int(op.layout.data is vf.CastLayout.ONE)
        read = range(position, vf.RegType(op.dtype).lanes, 2)
        lhs, rhs = (Lanes(cx, op.dtype).numeric(value.shuffle(read)) for value in (lhs, rhs))
        mask = None if mask is None else one_in(respace(mask, 2), 2, position)
    return _zeroing(transcendental.exp(Lanes(cx, DataType.FP32), lhs - rhs, precise=False), mask)


@rules.on(vf.MullOp)
def _mull(cx: FunctionContext, op: vf.MullOp, lhs: Val, rhs: Val, mask: Val | None) -> list[Val]:
    words = Lanes(cx, op.dtype)
    high = (words.doubled(lhs) * words.doubled(rhs)).lshr(32).resize(32)
    return [_zeroing(lhs * rhs, mask), _zeroing(high, mask)]


@rules.on(vf.AddcOp, vf.SubcOp)
def _add_with_carry(
    cx: FunctionContext, op: vf.CarryOp, lhs: Val, rhs: Val, carry_in: Val, mask: Val | None
) -> list[Val]:
    partial = lhs + (~rhs if isinstance(op, vf.SubcOp) else rhs)
    total = partial + respace(carry_in, 4).resize(32)
    carry = partial.compare("ult", lhs) | total.compare("ult", partial)
    return [as_result(_zeroing(carry, mask), op.carry), _zeroing(total, mask)]
