"""Fused multiply-adds, `exp_sub` and wide integer arithmetic."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import lanes, math, saturation
from pypto_mlir.lowering.context import FunctionContext, rules, support
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.lanes import Lanes
from pypto_mlir.lowering.lanewise import register_lanewise
from pypto_mlir.lowering.mask import as_result, one_in, respace
from pypto_mlir.lowering.saturation import under_ctrl


def multiply_add(lanes: Lanes, lhs: Val, rhs: Val, addend: Val) -> Val:
    """The lane function `lhs * rhs + addend`, rounded once."""
    if lanes.dtype.is_int():
        return lhs * rhs + addend
    if lanes.dtype is DataType.FP32:
        return lhs.intrinsic("fma", rhs, addend)
    return _narrow_fma(lanes.cx, lhs, rhs, addend, dtype=lanes.dtype, count=lhs.lanes)


@support()
def _narrow_fma(cx: FunctionContext, *operands: Val, dtype: DataType, count: int | None) -> Val:
    """Rounds the exact sum to odd in FP32, after which narrowing it rounds as if only once."""
    lanes = Lanes(cx, dtype)
    values = [lanes.numeric(operand) for operand in operands]
    if dtype is DataType.BF16:  # Its products can leave the range of FP32.
        values = [value.cast(arith.ExtFOp, f64) for value in values]
    product, addend = values[0] * values[1], values[2]
    total = product + addend
    # Knuth's two-sum: exactly what rounding the total lost.
    share = total - product
    lost = (product - (total - share)) + (addend - share)
    if dtype is DataType.BF16:
        wide, total = total, total.cast(arith.TruncFOp, f32)
        lost = (wide - total.cast(arith.ExtFOp, f64)) + lost
    bits = total.bits()
    toward_zero = bits - ((lost < 0) ^ (bits < 0)).resize(32)
    return lanes.stored(lost.compare("one", 0).select(toward_zero | 1, bits).view(f32))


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
    return _zeroing(math.exp(Lanes(cx, DataType.FP32), lhs - rhs, precise=False), mask)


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
