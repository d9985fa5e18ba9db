"""The scalar ops of `pl` and `arith` on a warp's vectors, where their own rules will not do."""

from collections.abc import Sequence
from typing import Any, TypeGuard

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import f64, i32
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, simt, upstream
from pypto_mlir.dialects.warps import WARP_SIZE, element_of, is_warp
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.pl.scalar import divide_integers
from pypto_mlir.lowering.simt.context import RECIPROCAL_BITS, WarpContext, warp_rules
from pypto_mlir.lowering.simt.values import (
    ALL_LANES,
    LaneArray,
    Ramp,
    Splat,
    ballot,
    in_mask,
    lanes_below,
    unsplat,
)


@rules.on(vector.BroadcastOp)
def _broadcast(cx: FunctionContext, op: vector.BroadcastOp, value: Val) -> Val:
    if not (isinstance(cx, WarpContext) and is_warp(op.vector.type)) or value.lanes:
        raise NotSupported(f"'{op.name}' runs only in a SIMT function, from a scalar to a warp")
    return Splat(value)


def _is_run(value: Val) -> TypeGuard[Ramp]:
    """Whether the lanes are known to be consecutive integers."""
    return isinstance(value, Ramp) and value.stride.known == 1


@warp_rules.on(pl.PollOp)
def _poll(cx: WarpContext, op: pl.PollOp, work: Val | None) -> None:
    cx.poll(pl.TILE_OP_WORK if work is None else work)


@warp_rules.on(pl.LookupOp, pl.PowOp)
def _lane_by_lane(cx: WarpContext, op: Any, *operands: Val) -> Val | None:
    """Runs the op's own rule for each lane."""
    if not operands[0].lanes:
        return rules[type(op)](cx, op, *operands)
    arrays = list(map(LaneArray, operands))
    zeros = (cx.constant(0, *part_types(element_of(type_))) for type_ in op.result_types)
    result = next(map(LaneArray, zeros), None)

    def run(lane: Val) -> None:
        value = rules[type(op)](cx, op, *(array[lane] for array in arrays))
        if result:
            result[lane] = value

    cx.for_(0, WARP_SIZE, 1, run, plain=True)
    return result and result.vector()


@warp_rules.on(pl.CheckRangeOp)
def _check_range(cx: WarpContext, op: pl.CheckRangeOp, start: Val, stop: Val, step: Val) -> None:
    end, stride = unsplat(stop), unsplat(step)
    if stride.known != 1:
        end, stride = (end, stride) if not (end.lanes or stride.lanes) else (stop, step)
        may_fail = ballot((stride < 1) | (end > op.counter_limits[1] - stride)).ne(0)

        def check_each() -> None:
            _lane_by_lane(cx, op, start, stop, step)

        cx.if_(cx.unlikely(may_fail), check_each)


@support("noinline", shared=True)
def floor_divide(cx: FunctionContext, lhs: Val, rhs: Val, *, unsigned: bool) -> Val:
    """The quotients of integers, of which no divisor is 0."""

    def as_floats() -> list[Val]:
        # CPUs divide vectors only of floats. One that holds the operands truncates to the result.
        left, right = (value.resize(32).cast(upstream.SIToFPOp, f64) for value in (lhs, rhs))
        return [(left / right).cast(upstream.FPToSIOp, i32).resize(lhs.width)]

    def one_by_one() -> list[Val]:
        left, right = LaneArray(lhs), LaneArray(rhs)

        def divide(lane: Val) -> None:
            left[lane] = divide_integers(left[lane], right[lane], unsigned=unsigned)

        cx.for_(0, WARP_SIZE, 1, divide, plain=True)
        return [left.vector()]

    limit = 1 << min(lhs.width - 1, 31)
    return cx.if_(ballot((lhs | rhs).compare("uge", limit)).eq(0), as_floats, one_by_one)[0]


def _block_axis(size: SSAValue) -> int | None:
    """The axis whose size in the block a divisor most likely is."""
    op = size.owner
    while isinstance(op, vector.BroadcastOp | arith.AndIOp):
        op = op.operands[0].owner
    return op.axis.data.value if isinstance(op, simt.BlockDimOp) else None


def _divide_position(cx: WarpContext, index: Val, size: Val, axis: int) -> Val:
    """An unsigned quotient. By a block's size it is a product, which is cheap for each warp."""

    def in_general() -> list[Val]:
        if index.lanes:
            return [floor_divide(cx, index, index.like(size), unsigned=True)]
        return [index.apply(arith.DivUIOp, size)]

    def by_reciprocal() -> list[Val]:
        return [(index.resize(64) * cx.reciprocals[axis]).lshr(RECIPROCAL_BITS).resize(32)]

    is_large = ballot(index.compare("uge", 1 << (RECIPROCAL_BITS // 2))).ne(0)
    return cx.if_(cx.unlikely(is_large | size.ne(cx.sizes[axis])), in_general, by_reciprocal)[0]


def _divide_run(cx: WarpContext, op: pl.CheckedBinaryOp, run: Ramp, divisor: int) -> Val:
    """Divides consecutive integers, which have at most two quotients, with one scalar division."""
    unsigned, wants_remainder = op.unsigned is not None, isinstance(op, pl.ModOp)

    def in_general() -> list[Val]:
        quotient = floor_divide(cx, run, run.like(divisor), unsigned=unsigned)
        return [run - quotient * divisor if wants_remainder else quotient]

    def from_first() -> list[Val]:
        quotient = divide_integers(run.base, run.base.like(divisor), unsigned=True)
        rest = Ramp(run.base - quotient * divisor, run.stride)
        carries = rest >= divisor
        if wants_remainder:
            return [carries.select(rest - divisor, rest)]
        return [carries.select(Splat(quotient + 1), Splat(quotient))]

    is_plain = run.base.compare("ult", (1 << (run.width - 1)) - WARP_SIZE)
    return cx.if_(cx.unlikely(~is_plain), in_general, from_first)[0]


@warp_rules.on(pl.FloorDivOp, pl.ModOp)
def _divide(cx: WarpContext, op: pl.CheckedBinaryOp, lhs: Val, rhs: Val) -> Val | None:
    if lhs.is_float:
        return _lane_by_lane(cx, op, lhs, rhs)
    divisor = unsplat(rhs).known or 0
    is_cheap = divisor > 0 and (divisor.bit_count() == 1 or lhs.width <= 32)  # LLVM multiplies.
    if _is_run(lhs) and divisor >= WARP_SIZE and not is_cheap:
        return _divide_run(cx, op, lhs, divisor)
    axis = _block_axis(op.rhs) if op.unsigned and not unsplat(rhs).lanes else None
    if is_cheap or (axis is None and not lhs.lanes):
        return rules[type(op)](cx, op, lhs, unsplat(rhs))
    cx.require(unsplat(rhs).ne(0), "integer division by zero")
    if axis is not None:
        quotient = _divide_position(cx, lhs, unsplat(rhs), axis)
    else:
        quotient = floor_divide(cx, lhs, rhs, unsigned=op.unsigned is not None)
    return lhs - quotient * rhs if isinstance(op, pl.ModOp) else quotient


@warp_rules.on(pl.LShiftOp, pl.RShiftOp)
def _shift(cx: WarpContext, op: pl.CheckedBinaryOp, lhs: Val, rhs: Val) -> Val:
    return rules[type(op)](cx, op, lhs, unsplat(rhs))


_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@warp_rules.on(upstream.CmpIOp)
def _compare(cx: WarpContext, op: upstream.CmpIOp, lhs: Val, rhs: Val) -> Val:
    """Consecutive lanes that are below a bound are the first few, which takes no vector to find."""
    predicate = op.PREDICATES[op.predicate.value.data]
    sign, relation = predicate[0], predicate[1:]
    if predicate in ("eq", "ne") and _is_run(lhs) and isinstance(rhs, Splat):
        lane = rhs.base - lhs.base
        bit = cx.constant(1, i32) << (lane & (WARP_SIZE - 1)).resize(32)
        equal = lane.compare("ult", WARP_SIZE).select(bit, 0)
        return in_mask(equal if predicate == "eq" else ~equal)
    if isinstance(rhs, Ramp) and relation in _SWAPPED:
        lhs, rhs, relation = rhs, lhs, _SWAPPED[relation]
    if not (_is_run(lhs) and isinstance(rhs, Splat) and relation in _SWAPPED):
        return lhs.compare(sign + relation, rhs)
    first, bound, includes_bound = lhs.base, rhs.base, relation in ("le", "gt")

    def as_asked(below: Val) -> list[Val]:
        return [below if relation in ("lt", "le") else ~below]

    def counted() -> list[Val]:
        distance = (bound - first).intrinsic("umin", WARP_SIZE).resize(64) + int(includes_bound)
        return as_asked(first.compare(sign + "le", bound).select(lanes_below(distance), 0))

    def in_part() -> Sequence[Val]:
        wraps = cx.unlikely((first + (WARP_SIZE - 1)).compare(sign + "lt", first))
        return cx.if_(wraps, lambda: [ballot(lhs.compare(sign + relation, rhs))], counted)

    are_all_below = first.compare(sign + "lt", bound.intrinsic(f"{sign}sub.sat", WARP_SIZE - 1))
    return in_mask(cx.if_(are_all_below, lambda: as_asked(cx.constant(ALL_LANES, i32)), in_part)[0])
