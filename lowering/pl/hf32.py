"""The HF32 switch, and the rounding that it applies to a product's widened operands."""

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.library.gemm import ROW_BYTES, STRIP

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


def round_if_enabled(cx: FunctionContext, left_bytes: Val, right_bytes: Val) -> None:
    """Rounds the first bytes of the widened operands. With HF32 disabled it costs one test."""

    def round_both() -> None:
        _round(cx, cx.core.at(abi.WIDENED_OFFSET), left_bytes)
        _round(cx, cx.core.at(abi.WIDENED_OFFSET + abi.WIDENED_BYTES), right_bytes)

    cx.if_(cx.state.hf32_enabled.load().ne(0), round_both)


@support("noinline", shared=True)
def _round(cx: FunctionContext, values: Val, size: Val) -> None:
    ties_away = cx.state.hf32_ties_away.load().resize(32)

    def round_row(start: Val) -> None:
        pointer = values.at(start)
        bits = pointer.load(shaped(i32, STRIP))
        # Adding just under half a unit carries into the kept bits; one more carries on a tie too.
        tie_goes_up = (bits.lshr(_DROPPED_BITS) | ties_away) & 1
        rounded = (bits + tie_goes_up + ((1 << (_DROPPED_BITS - 1)) - 1)) & -(1 << _DROPPED_BITS)
        pointer.store(((bits & 0x7FFFFFFF) > _INFINITY).select(bits, rounded))

    cx.for_(0, size, ROW_BYTES, round_row)
