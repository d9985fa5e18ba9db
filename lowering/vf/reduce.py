"""Reductions over the lanes of a register."""

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import INFINITY_BITS
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.numerics.order_keys import (
    bits_of_key,
    key_of_rough,
    lowest_key,
    rough_key,
)
from pypto_mlir.lowering.numerics.reduction import pairwise_tree, sum_floats
from pypto_mlir.lowering.vf.mask import respace


def _reduce_integers(cx: FunctionContext, values: Val, kind: str, runs: int = 1) -> Val:
    """Reduces each run of integers by the LLVM operation `kind`, in any order."""
    if runs == 1:
        return cx.intrinsic(f"vector.reduce.{kind}", [values], values.element).splat(1)
    return pairwise_tree(
        values, lambda a, b: a + b if kind == "add" else a.intrinsic(kind, b), runs
    )


def runs_of(op: vf.CrossLaneOp) -> int:
    if isinstance(op, vf.ReduceOp):
        return 1 if op.datablock is None else _BLOCKS
    return op.result.type.lanes // 2


def _in_low_lanes(op: vf.CrossLaneOp, values: Val) -> Val:
    assert values.lanes
    padded = values.shuffle([min(lane, values.lanes) for lane in range(op.result.type.lanes)], 0)
    return padded.bitcast(register_type(op.result.type.dtype))


@rules.on(vf.ReduceSumOp, vf.PairReduceSumOp)
def _sum(cx: FunctionContext, op: vf.CrossLaneOp, src: Val, mask: Val | None) -> Val:
    if mask is not None:
        src = respace(mask, op.mask_spacing).select(src, 0)
    if op.dtype.is_float():
        return _in_low_lanes(op, sum_floats(cx, src, op.dtype, runs_of(op)))
    wide = src.resize(op.result.type.dtype.width, signed=op.dtype.is_signed())
    return _in_low_lanes(op, _reduce_integers(cx, wide, "add", runs_of(op)))


@rules.on(vf.ReduceMaxOp, vf.ReduceMinOp)
def _extreme(cx: FunctionContext, op: vf.ReduceOp, src: Val, mask: Val | None) -> Val:
    dtype, largest = op.dtype, isinstance(op, vf.ReduceMaxOp)
    if largest and mask is None and dtype.is_float() and hints.NONNEG.is_on(op):
        return _largest_magnitude(cx, op, src.bits())
    rough = rough_key(src, dtype, largest=largest)
    active = None if mask is None else respace(mask, op.mask_spacing)
    if active is not None:
        rough = active.select(rough, lowest_key(dtype))
    best = key_of_rough(_highest(cx, op, rough), dtype)
    result = bits_of_key(best, dtype, largest=largest)
    holders = key_of_rough(rough, dtype).eq(best.lane(0))
    return _with_lane_number(cx, op, result, holders if active is None else holders & active)


def _largest_magnitude(cx: FunctionContext, op: vf.ReduceOp, bits: Val) -> Val:
    """The maximum of floats that have no sign, whose bits are their own order key."""

    def with_one_nan(bits: Val) -> Val:
        return (bits > INFINITY_BITS[op.dtype]).select(~lowest_key(op.dtype), bits)

    best = with_one_nan(_highest(cx, op, bits))
    return _with_lane_number(cx, op, best, with_one_nan(bits).eq(best.lane(0)))


def _with_lane_number(cx: FunctionContext, op: vf.ReduceOp, best: Val, holders: Val) -> Val:
    if op.datablock is None:
        best = best.shuffle([0]).shuffle([0, 1], _first_lane(cx, holders, op.dtype.width))
    return _in_low_lanes(op, best)


def _highest(cx: FunctionContext, op: vf.ReduceOp, values: Val) -> Val:
    """The signed maximum of each run, in the low lanes."""
    if op.datablock is not None:
        return _reduce_integers(cx, values, "smax", _BLOCKS)
    # The last steps keep 16 bytes, since a scalar would make a slow trip out of the vector unit.
    assert values.lanes
    step = values.lanes // 2
    while step:
        count = max(step, 128 // values.width)
        values = values.shuffle(range(count)).smax(values.shuffle([i ^ step for i in range(count)]))
        step //= 2
    return values


def _first_lane(cx: FunctionContext, truths: Val, width: int) -> Val:
    """The number of the first true lane, or 0."""
    assert truths.lanes
    numbers = truths.select(cx.table(range(truths.lanes), width), truths.lanes)
    return _reduce_integers(cx, numbers, "smin") & (truths.lanes - 1)


_BLOCKS = vf.REGISTER_BYTES // pl.BLOCK_BYTES
