"""The HF32 switch, and the rounding that it applies to a product's widened operands."""

from collections.abc import Sequence

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.library import widening
from pypto_mlir.lowering.library.widening import LINE_BYTES, WORDS

_DROPPED_BITS = 23 - pl.HF32_FRACTION_BITS
_INFINITY = 0x7F800000


@rules.on(pl.EnableHf32Op, pl.DisableHf32Op)
def _switch(cx: FunctionContext, op: pl.Hf32Op) -> None:
    cx.state.hf32_enabled.store(int(isinstance(op, pl.EnableHf32Op)))


@rules.on(pl.SetHf32RoundModeOp)
def _set_round_mode(cx: FunctionContext, op: pl.SetHf32RoundModeOp, mode: Val) -> None:
    message = f"{op.name} has the mode {{0}}, but it must be {pl.HF32_MODES}"
    cx.require(mode.compare("ult", len(pl.HF32RoundMode)), message, mode)
    cx.state.hf32_ties_away.store(mode.eq(pl.HF32RoundMode.NEAREST_AWAY.value).resize(64))


def is_enabled(cx: FunctionContext) -> Val:
    return cx.state.hf32_enabled.load().ne(0)


def round_operands(cx: FunctionContext, buffers: Sequence[Val], m: Val, k: Val, n: Val) -> None:
    for side, extent in enumerate((m, n)):
        _round(cx, buffers[side], widening.size_of(side, extent, k, DataType.FP32))


@support("noinline", shared=True)
def _round(cx: FunctionContext, values: Val, size: Val) -> None:
    ties_away = cx.state.hf32_ties_away.load().resize(32)

    def round_row(start: Val) -> None:
        pointer = values.at(start)
        bits = pointer.load(WORDS)
        # Adding just under half a unit carries into the kept bits; one more carries on a tie too.
        tie_goes_up = (bits.lshr(_DROPPED_BITS) | ties_away) & 1
        rounded = (bits + tie_goes_up + ((1 << (_DROPPED_BITS - 1)) - 1)) & -(1 << _DROPPED_BITS)
        pointer.store(((bits & 0x7FFFFFFF) > _INFINITY).select(bits, rounded))

    cx.for_(0, size, LINE_BYTES, round_row)
