"""Histogram accumulators (`vf.tally`), which a micro-kernel for the target keeps."""

from typing import NamedTuple

from xdsl.dialects.builtin import i16, i32

from pypto_mlir.dialects import check, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.library.histogram.accumulators import (
    BYTE_VALUES,
    accumulator_kernel,
    running_sums,
)
from pypto_mlir.lowering.vf.mask import respace

_HALVES = {vf.BinType.BIN0: BYTE_VALUES[:128], vf.BinType.BIN1: BYTE_VALUES[128:]}
_COUNTS_WITHOUT_WRAP = 0xFFFF // vf.REGISTER_BYTES


class _Totals(abi.Record):
    """Counters that do not wrap, for an accumulator whose bins are checked."""

    recent_counts = abi.Word()
    """The registers counted since `wide` was last brought up to date."""
    is_in_use = abi.Word()
    """Whether it ever was. Until then it holds garbage, and no counter can have wrapped."""
    wide = abi.Bytes(4 * len(BYTE_VALUES))


class _Tally(NamedTuple):
    accumulator: Val
    totals: _Totals | None


@rules.on(vf.TallyOp)
def _tally(cx: FunctionContext, op: vf.TallyOp) -> _Tally:
    bins = (result for use in op.result.uses for result in use.operation.results)
    totals = None
    if any(isinstance(use.operation, check.BinsOp) for value in bins for use in value.uses):
        totals = _Totals(cx.stack(_Totals.SIZE))
        totals.assign(recent_counts=0, is_in_use=0)
    return _Tally(accumulator_kernel(cx).new(cx), totals)


@rules.on(vf.TallyCountOp)
def _count(
    cx: FunctionContext, op: vf.TallyCountOp, tally: _Tally, src: Val, mask: Val | None
) -> None:
    accumulator, totals = tally
    if totals:
        is_due = totals.recent_counts.load().eq(_COUNTS_WITHOUT_WRAP)
        cx.if_(cx.unlikely(is_due), lambda: _update_totals(cx, accumulator, totals.ptr))
        totals.recent_counts.store(totals.recent_counts.load() + 1)
    accumulator_kernel(cx).count(cx, accumulator, src, None if mask is None else respace(mask, 1))


@support(*COLD)
def _update_totals(cx: FunctionContext, accumulator: Val, pointer: Val) -> None:
    totals, counters = _Totals(pointer), cx.stack(2 * len(BYTE_VALUES))
    cx.if_(totals.is_in_use.load().eq(0), lambda: cx.clear(totals.wide, _Totals.wide.size))
    for half in _HALVES.values():
        counters.at(2 * half.start).store(accumulator_kernel(cx).read(cx, accumulator, half))

    def update(value: Val) -> None:
        old = totals.wide.at(value * 4).load(i32)
        added = counters.at(value * 2).load(i16) - old.resize(16)
        totals.wide.at(value * 4).store(old + added.resize(32))

    cx.for_(0, len(BYTE_VALUES), 1, update, plain=True)
    totals.assign(recent_counts=0, is_in_use=1)


@rules.on(vf.TallyReadOp)
def _read(cx: FunctionContext, op: vf.TallyReadOp, tally: _Tally, acc: Val) -> Val:
    half = _HALVES[op.bin_type.data]
    bins = accumulator_kernel(cx).read(cx, tally.accumulator, half)
    if op.hist_type.data is vf.HistType.ACCUMULATE:
        bins = running_sums(bins)
        if half.start:
            below = accumulator_kernel(cx).read(cx, tally.accumulator, range(half.start))
            bins += cx.intrinsic("vector.reduce.add", [below], i16)
    return acc + bins


def wrapped_bins(cx: FunctionContext, op: check.BinsOp, before: Val, after: Val) -> Val:
    """The bins that have passed 65535, although one read may add more than that to them."""
    has_fallen, read = after.compare("ult", before), op.after.owner
    if not isinstance(read, vf.TallyReadOp):
        return has_fallen
    accumulator, totals = cx.lowered[read.tally]

    def with_totals() -> list[Val]:
        flags = cx.stack(vf.REGISTER_BYTES)
        is_cumulative = read.hist_type.data is vf.HistType.ACCUMULATE
        first = _HALVES[read.bin_type.data].start
        _flag_large_bins(cx, accumulator, totals.ptr, flags, first, int(is_cumulative))
        return [flags.load(after.type)]

    none = cx.constant(0, after.type)
    (large,) = cx.if_(cx.unlikely(totals.is_in_use.load().ne(0)), with_totals, lambda: [none])
    return has_fallen | large.ne(0)


@support(*COLD)
def _flag_large_bins(cx: FunctionContext, *arguments: Val) -> None:
    """Flags each bin to which a read adds more than 65535."""
    accumulator, totals, flags, first, is_cumulative = arguments
    _update_totals(cx, accumulator, totals)

    def flag(value: Val, below: Val) -> list[Val]:
        added = below + _Totals(totals).wide.at(value * 4).load(i32).resize(64)
        flags.at((value - first).smax(0) * 2).store((added > 0xFFFF).resize(16))
        return [added * is_cumulative]

    cx.for_(0, first + len(BYTE_VALUES) // 2, 1, flag, [cx.constant(0)], plain=True)
