"""Reductions over the lanes of a register."""

from collections.abc import Callable

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import floats
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.lanewise import is_magnitude
from pypto_mlir.lowering.mask import respace
from pypto_mlir.lowering.nans import INFINITY_BITS
from pypto_mlir.lowering.ranks import bits_of_rank, lowest_rank, rank_of_rough, rough_rank
from pypto_mlir.lowering.values import register_type

_BLOCKS = vf.REGISTER_BYTES // pl.BLOCK_BYTES
_GROUP_LANES = 4


def pairwise_tree(values: Val, combine: Callable[[Val, Val], Val], runs: int = 1) -> Val:
    """Reduces each of `runs` equal runs of a vector to one lane of the result.

    Lanes (0, 1), (2, 3) and so on are combined, then neighbouring results. The last lane of a run
    of odd length moves up a level unchanged.
    """
    assert values.lanes
    length = values.lanes // runs
    while length > 1:
        lefts = [run * length + i for run in range(runs) for i in range(0, length, 2)]
        alone = [lane % length == length - 1 for lane in lefts]
        left = values.shuffle(lefts)
        right = values.shuffle([lane + (not odd) for lane, odd in zip(lefts, alone, strict=True)])
        values = combine(left, right)
        if any(alone):
            values = values.shuffle([i + odd * len(lefts) for i, odd in enumerate(alone)], left)
        length = (length + 1) // 2
    return values


def _register_tree(
    values: Val, combine: Callable[[Val, Val], Val], runs: int, register_lanes: int
) -> Val:
    """`pairwise_tree` for powers of two, with only the shuffles that are cheap on 32-bit lanes.

    Partial results stay where such a shuffle leaves them. `order` has the number of each lane's.
    """
    assert values.lanes
    order = list(range(values.lanes))
    for _ in range((values.lanes // runs).bit_length() - 1):
        distance = order.index(1)
        if len(order) <= register_lanes:  # Both lanes of a pair get its result.
            values = combine(values, values.shuffle([i ^ distance for i in range(len(order))]))
            order = [number // 2 for number in order]
            continue
        # Two registers make one: within each 16 bytes if the pairs lie there, or else by halves.
        group = _GROUP_LANES if distance < _GROUP_LANES else register_lanes
        lefts = [
            lane
            for first in range(0, len(order), 2 * register_lanes)
            for start in range(first, first + register_lanes, group)
            for source in (start, start + register_lanes)
            for lane in range(source, source + group)
            if not lane & distance
        ]
        values = combine(values.shuffle(lefts), values.shuffle([i + distance for i in lefts]))
        order = [order[lane] // 2 for lane in lefts]
    return values.shuffle([order.index(run) for run in range(runs)])


def _add_as_fp16(lhs: Val, rhs: Val) -> Val:
    """Adds FP16 values that are held as FP32, and rounds without leaving FP32.

    A subnormal sum is exact, so it is enough to drop 13 bits of mantissa and to overflow at 2**16.
    """
    bits = (lhs + rhs).bits()
    rounded = (bits + 0xFFF + (bits.lshr(13) & 1)) & ~0x1FFF
    return rounded.view(f32) * 2.0**112 * 2.0**-112


def sum_floats(cx: FunctionContext, values: Val, dtype: DataType, runs: int = 1) -> Val:
    """The `pairwise_tree` of FP16 or FP32 additions, each rounded in `dtype`."""
    add = {DataType.FP16: _add_as_fp16, DataType.FP32: Val.__add__}[dtype]
    wide = floats.widen(cx, values, dtype)
    if values.lanes and values.lanes.bit_count() == 1:
        sums = _register_tree(wide, add, runs, 16 if cx.target.has_wide_vectors else 8)
    else:
        sums = pairwise_tree(wide, add, runs)
    return floats.narrow(cx, sums, dtype)


def _reduce_integers(cx: FunctionContext, values: Val, kind: str, runs: int = 1) -> Val:
    """`kind` is LLVM's name for the operation. Order does not matter, so LLVM may choose it."""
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
    if largest and mask is None and dtype.is_float() and is_magnitude(op.src):
        return _largest_magnitude(cx, op, src.bits())
    rough = rough_rank(src, dtype, largest=largest)
    active = None if mask is None else respace(mask, op.mask_spacing)
    if active is not None:
        rough = active.select(rough, lowest_rank(dtype))
    best = rank_of_rough(_highest(cx, op, rough), dtype)
    result = bits_of_rank(best, dtype, largest=largest)
    holders = rank_of_rough(rough, dtype).eq(best.lane(0))
    return _with_lane_number(cx, op, result, holders if active is None else holders & active)


def _largest_magnitude(cx: FunctionContext, op: vf.ReduceOp, bits: Val) -> Val:
    """Without a sign, the bits of a number are its rank."""

    def with_one_nan(bits: Val) -> Val:
        return (bits > INFINITY_BITS[op.dtype]).select(~lowest_rank(op.dtype), bits)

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
    return _reduce_integers(cx, numbers, "smin") & truths.lanes - 1
