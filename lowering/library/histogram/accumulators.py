"""Histogram accumulators: 256 counters, kept in whichever way is faster on the target."""

from typing import Protocol

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.library.histogram import gfni, tables

BYTE_VALUES = range(256)


class AccumulatorKernel(Protocol):
    """An implementation of histogram accumulators: 256 counters that wrap at 65536."""

    def new(self, cx: FunctionContext) -> Val: ...

    def count(
        self, cx: FunctionContext, accumulator: Val, src: Val, active: Val | None
    ) -> None: ...

    def read(self, cx: FunctionContext, accumulator: Val, values: range) -> Val: ...


def accumulator_kernel(cx: FunctionContext) -> AccumulatorKernel:
    return gfni if cx.target.transposes_bits else tables


def running_sums(counts: Val) -> Val:
    """The inclusive prefix sums of a vector's lanes."""
    assert counts.lanes
    lanes = counts.lanes
    for distance in (1 << step for step in range(lanes.bit_length() - 1)):
        counts += counts.shuffle(
            [i - distance if i >= distance else lanes for i in range(lanes)], 0
        )
    return counts
