"""Votes, reductions and shuffles."""

import math
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.simt import ReduceKind, ShuffleKind
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.nans import with_canonical_nan
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.values import (
    LaneArray,
    Splat,
    as_vector,
    ballot,
    in_mask,
    lane_numbers,
    lane_of,
    unsplat,
)


@rules.on(simt.BallotOp)
def _ballot(cx: WarpContext, op: simt.BallotOp, predicate: Val, _: Any) -> Val:
    return ballot(predicate) & cx.active(op)


@rules.on(simt.InMaskOp)
def _in_mask(cx: WarpContext, op: simt.InMaskOp, mask: Val) -> Val:
    return in_mask(mask)


_COMBINE: dict[ReduceKind, lanes.LaneFunction] = {
    ReduceKind.ADD: lanes.add,
    ReduceKind.MAX: lanes.maximum,
    ReduceKind.MIN: lanes.minimum,
}


def _identity(context: lanes.Lanes, kind: ReduceKind) -> Val | int:
    """What leaves any other value as it is."""
    if context.dtype.is_int():
        return 0 if kind is ReduceKind.ADD else context.dtype.limits[kind is ReduceKind.MIN]
    number = {ReduceKind.ADD: -0.0, ReduceKind.MAX: -math.inf, ReduceKind.MIN: math.inf}[kind]
    return context.stored(context.cx.constant(number, f32))


@support()
def _reduce_lanes(
    cx: FunctionContext, value: Val, active: Val, *, kind: str, dtype: DataType
) -> Val:
    context, reduction = lanes.Lanes(cx, dtype), ReduceKind[kind]
    ignores_nans = dtype.is_float() and reduction is not ReduceKind.ADD
    if ignores_nans:
        active &= ballot(lanes.compare(context, "eq", value, value))
    total = in_mask(active).select(value, _identity(context, reduction))
    for half in (16, 8, 4, 2, 1):
        low, high = (total.shuffle(range(start, start + half)) for start in (0, half))
        total = _COMBINE[reduction](context, low, high)
    total = total.lane(0)
    if ignores_nans:
        total = active.eq(0).select(context.stored(cx.constant(math.nan, f32)), total)
    return with_canonical_nan(total, dtype)


@rules.on(simt.ReduceOp)
def _reduce(cx: WarpContext, op: simt.ReduceOp, value: Val, _: Any) -> Val:
    kind, dtype = op.kind.data.name, op.dtype_of(op.value)
    return _reduce_lanes(cx, as_vector(value), cx.active(op), kind=kind, dtype=dtype)


@support("noinline", shared=True)
def _permute_bits(cx: FunctionContext, value: Val, sources: Val) -> Val:
    values, places = LaneArray(value), LaneArray(sources & (WARP_SIZE - 1))
    result = LaneArray(value.like(0))

    def move(lane: Val) -> None:
        result[lane] = values[places[lane].resize(64)]

    cx.for_(0, WARP_SIZE, 1, move)
    return result.vector()


def permute(cx: FunctionContext, value: Val, sources: Val) -> Val:
    """For each lane, the value of the lane that `sources` names."""
    if not unsplat(sources).lanes:
        return Splat(lane_of(value, (unsplat(sources) & (WARP_SIZE - 1)).resize(64)))
    return _permute_bits(cx, value.bits(), sources).bitcast(value.type)


_PARTNERS: dict[ShuffleKind, Callable[[int, int], int]] = {
    ShuffleKind.UP: lambda lane, step: (lane - step) % WARP_SIZE,
    ShuffleKind.DOWN: lambda lane, step: (lane + step) % WARP_SIZE,
    ShuffleKind.XOR: lambda lane, step: lane ^ step,
}


def _move_by(cx: FunctionContext, value: Val, kind: ShuffleKind, control: Val) -> Val:
    """Moves all lanes by a uniform control, with a constant shuffle for each bit that it has."""
    for step in (1, 2, 4, 8, 16):
        order = [_PARTNERS[kind](lane, step) for lane in range(WARP_SIZE)]
        (value,) = cx.if_(
            (control & step).ne(0),
            lambda value=value, order=order: [value.shuffle(order)],
            lambda value=value: [value],
        )
    return value


def _sources(cx: FunctionContext, kind: ShuffleKind, control: Val, width: Val) -> Val:
    """The lane that each names, or its own where that is all that the op's rules leave."""
    own = lane_numbers(cx)
    if width.known is None:
        width = own.like(width)
    last = width - 1
    is_valid = own.like(0).eq(0) & last.compare("ult", WARP_SIZE) & (width & last).eq(0)
    place, control = own & last, own.like(control)
    if kind is ShuffleKind.INDEX:
        return is_valid.select(own - place + (control & last), own)
    if kind is ShuffleKind.XOR:
        return (is_valid & control.compare("ult", width)).select(own ^ control, own)
    room, source = (
        (place, own - control) if kind is ShuffleKind.UP else (last - place, own + control)
    )
    return (is_valid & control.compare("ule", room)).select(source, own)


def from_sources(
    cx: WarpContext, op: Any, value: Val, sources: Val, move: Callable[[], Val]
) -> Val:
    """The result of a shuffle: what `move` gives where the source is another, active lane."""
    active = cx.active(op)
    for observer in cx.observers:
        observer.at_shuffle(cx, op, active, sources)
    if not unsplat(value).lanes:
        return value
    is_active = (sources.like(active).lshr(sources) & 1).ne(0)
    return (is_active & sources.ne(lane_numbers(cx))).select(move(), value)


@rules.on(simt.ShuffleOp)
def _shuffle(
    cx: WarpContext, op: simt.ShuffleOp, value: Val, control: Val, width: Val, _: Any
) -> Val:
    kind, control, width = op.kind.data, unsplat(control), unsplat(width)
    sources = _sources(cx, kind, control, width)

    def move() -> Val:
        if control.lanes:
            return permute(cx, value, sources)
        if kind is ShuffleKind.INDEX:
            return permute(cx, value, control if width.known == WARP_SIZE else sources)
        return _move_by(cx, value, kind, control)

    return from_sources(cx, op, value, sources, move)
