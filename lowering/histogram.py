"""Tallies of byte values, kept in whichever way is faster on the target."""

from typing import Protocol

from xdsl.dialects.builtin import i16

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import tally_products, tally_tables
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.mask import respace

BYTE_VALUES = range(256)
_HALVES = {vf.BinType.BIN0: BYTE_VALUES[:128], vf.BinType.BIN1: BYTE_VALUES[128:]}


class Tallies(Protocol):
    """A way to keep 256 counters that wrap at 65536."""

    def new(self, cx: FunctionContext) -> Val: ...

    def count(self, cx: FunctionContext, tally: Val, src: Val, active: Val | None) -> None: ...

    def read(self, cx: FunctionContext, tally: Val, values: range) -> Val: ...


def tallies(cx: FunctionContext) -> Tallies:
    return tally_products if cx.target.transposes_bits else tally_tables


def running_sums(counts: Val) -> Val:
    assert counts.lanes
    lanes = counts.lanes
    for distance in (1 << step for step in range(lanes.bit_length() - 1)):
        counts += counts.shuffle(
            [i - distance if i >= distance else lanes for i in range(lanes)], 0
        )
    return counts


@rules.on(vf.TallyOp)
def _tally(cx: FunctionContext, op: vf.TallyOp) -> Val:
    return tallies(cx).new(cx)


@rules.on(vf.TallyCountOp)
def _count(
    cx: FunctionContext, op: vf.TallyCountOp, tally: Val, src: Val, mask: Val | None
) -> None:
    tallies(cx).count(cx, tally, src, None if mask is None else respace(mask, 1))


@rules.on(vf.TallyReadOp)
def _read(cx: FunctionContext, op: vf.TallyReadOp, tally: Val, acc: Val) -> Val:
    half = _HALVES[op.bin_type.data]
    bins = tallies(cx).read(cx, tally, half)
    if op.hist_type.data is vf.HistType.ACCUMULATE:
        bins = running_sums(bins)
        if half.start:
            below = tallies(cx).read(cx, tally, range(half.start))
            bins += cx.intrinsic("vector.reduce.add", [below], i16)
    return acc + bins
