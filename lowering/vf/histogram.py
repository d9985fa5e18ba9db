"""Histogram accumulators (`vf.tally`), which a micro-kernel for the target keeps."""

from xdsl.dialects.builtin import i16

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.histogram.accumulators import (
    BYTE_VALUES,
    accumulator_kernel,
    running_sums,
)
from pypto_mlir.lowering.vf.mask import respace

_HALVES = {vf.BinType.BIN0: BYTE_VALUES[:128], vf.BinType.BIN1: BYTE_VALUES[128:]}


@rules.on(vf.TallyOp)
def _tally(cx: FunctionContext, op: vf.TallyOp) -> Val:
    return accumulator_kernel(cx).new(cx)


@rules.on(vf.TallyCountOp)
def _count(
    cx: FunctionContext, op: vf.TallyCountOp, tally: Val, src: Val, mask: Val | None
) -> None:
    accumulator_kernel(cx).count(cx, tally, src, None if mask is None else respace(mask, 1))


@rules.on(vf.TallyReadOp)
def _read(cx: FunctionContext, op: vf.TallyReadOp, tally: Val, acc: Val) -> Val:
    half = _HALVES[op.bin_type.data]
    bins = accumulator_kernel(cx).read(cx, tally, half)
    if op.hist_type.data is vf.HistType.ACCUMULATE:
        bins = running_sums(bins)
        if half.start:
            below = accumulator_kernel(cx).read(cx, tally, range(half.start))
            bins += cx.intrinsic("vector.reduce.add", [below], i16)
    return acc + bins
