"""The histories of an accumulator's lanes, as bit sets in stack slots, which LLVM promotes."""

import operator
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import check
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.vf.mask import respace

_LOST_LANES = Problem(
    "quirk",
    "{here.op} zeroes {span} of an accumulator, since its mask leaves them out; they held its "
    "earlier values, and {other.op} reads the zeros instead",
    "keep the inactive lanes, as in acc = vf.select(updated, acc, mask); or fill those of the new "
    "data with a neutral value, and update under a full mask",
    "warning",
    unit="lane",
)


class _History(NamedTuple):
    """Three sets of lanes, and a place."""

    fresh: Val
    """They hold the accumulator's values, of this trip or of earlier ones."""
    held: Val
    """They hold those of earlier trips."""
    lost: Val
    culprit: Val
    """The op that was the first to lose any."""


class _Slots(dict[tuple[int, int], Val]):
    """The memory of each history of a function, by its slot and its lanes."""


def _fields(cx: FunctionContext, op: check.HistoryOp, slot: int) -> list[Val]:
    slots, size = cx.extension(_Slots), max(op.lanes.data // 8, abi.WORD_BYTES)
    if (key := (slot, op.lanes.data)) not in slots:
        slots[key] = cx.stack(4 * size)
        with cx.inside(cx.entry):
            cx.clear(slots[key], 4 * size)
    return [slots[key].at(index * size) for index in range(4)]


def _load(cx: FunctionContext, op: check.HistoryOp, slot: int | None) -> _History:
    type_ = int_type(op.lanes.data)
    if slot is None:
        return _History._make([*[cx.constant(0, type_)] * 3, cx.constant(0)])
    *sets, culprit = _fields(cx, op, slot)
    return _History._make([*(field.load(type_) for field in sets), culprit.load()])


def _active(cx: FunctionContext, op: check.HistoryOp, mask: Val | None) -> Val:
    type_ = int_type(op.lanes.data)
    return cx.constant(-1, type_) if mask is None else respace(mask, op.mask_spacing).bitcast(type_)


@rules.on(check.TrackLanesOp)
def _track_lanes(cx: FunctionContext, op: check.TrackLanesOp, mask: Val | None) -> None:
    sources = [_load(cx, op, slot.data) for slot in op.sources or ()] or [_load(cx, op, None)]
    fresh, held, lost = (
        reduce(operator.or_, sets) for sets in list(zip(*sources, strict=True))[:3]
    )
    active, culprit = _active(cx, op, mask), sources[0].culprit
    for source in sources[1:]:
        culprit = source.lost.ne(0).select(source.culprit, culprit)
    if len(sources) > 1:
        lost &= ~held
    if op.starts:
        fresh = active
    if op.label is not None:
        culprit = lost.ne(0).select(culprit, place(cx, name=op.label.data))
        fresh, held, lost = fresh & active, held & active, lost | (held & ~active)
    elif mask is not None:
        kept = _load(cx, op, None if op.kept is None else op.kept.data)
        culprit = (lost & active).ne(0).select(culprit, kept.culprit)
        pairs = zip((fresh, held, lost), kept[:3], strict=True)
        fresh, held, lost = ((new & active) | (old & ~active) for new, old in pairs)
    if op.ends:
        fresh = held = fresh & ~lost
    for field, value in zip(
        _fields(cx, op, op.slot.data), (fresh, held, lost, culprit), strict=True
    ):
        field.store(value)


@rules.on(check.ReducedLanesOp)
def _reduced_lanes(cx: FunctionContext, op: check.ReducedLanesOp, mask: Val | None) -> None:
    history = _load(cx, op, op.slot.data)
    read, other = (
        history.lost & _active(cx, op, mask),
        place(cx, name=op.label.data, note="read here"),
    )

    def complain() -> None:
        before, after = (
            cx.intrinsic(name, [read, cx.constant(1, i1)], read.type).resize(64)
            for name in ("cttz", "ctlz")
        )
        span = before, op.lanes.data - after
        report(cx, _LOST_LANES, here=history.culprit, other=other, span=span)

    cx.if_(cx.unlikely(read.ne(0)), complain)
