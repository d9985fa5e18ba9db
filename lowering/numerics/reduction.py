"""Reduction trees, which add lanes in the order that the device does."""

from collections.abc import Callable

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.numerics import half_floats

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
        right = values.shuffle([i if odd else i + 1 for i, odd in zip(lefts, alone, strict=True)])
        values = combine(left, right)
        if any(alone):
            picked = [len(lefts) + i if odd else i for i, odd in enumerate(alone)]
            values = values.shuffle(picked, left)
        length = (length + 1) // 2
    return values


def _register_tree(
    values: Val, combine: Callable[[Val, Val], Val], runs: int, register_lanes: int
) -> Val:
    """A `pairwise_tree` for powers of two, with only the shuffles that are cheap on 32-bit lanes.

    Partial results stay where such a shuffle leaves them. `order` says which one is in each lane.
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
        # Unfenced, this would become a horizontal add, which is slower than its three parts.
        values = combine(
            fenced(values.shuffle(lefts)), values.shuffle([i + distance for i in lefts])
        )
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
    """Sums each run of FP16 or FP32 lanes by a `pairwise_tree`, rounding each sum in `dtype`."""
    add = {DataType.FP16: _add_as_fp16, DataType.FP32: Val.__add__}[dtype]
    wide = half_floats.widen(cx, values, dtype)
    if values.lanes and values.lanes.bit_count() == 1:
        sums = _register_tree(wide, add, runs, 16 if cx.target.has_wide_vectors else 8)
    else:
        sums = pairwise_tree(wide, add, runs)
    return half_floats.narrow(cx, sums, dtype)
