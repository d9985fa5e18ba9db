"""A core's special registers."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val, shaped

_CTRL_AT_LAUNCH = 0x1001_0000_0000_0008


def ctrl(cx: FunctionContext) -> Val:
    """CTRL. In a module that never writes it this is a constant, and costs the ops nothing."""
    if "pl.set_ctrl" not in cx.module.op_names:
        return cx.constant(_CTRL_AT_LAUNCH)
    return cx.field(abi.Core.CTRL_CHANGES).load() ^ _CTRL_AT_LAUNCH


def ctrl_bit(cx: FunctionContext, position: int) -> Val:
    return (ctrl(cx) & 1 << position).ne(0)


@rules.on(pl.GetCtrlOp)
def _get_ctrl(cx: FunctionContext, op: pl.GetCtrlOp) -> Val:
    return (ctrl(cx) & op.field).lshr(op.start.data)


@rules.on(pl.SetCtrlOp)
def _set_ctrl(cx: FunctionContext, op: pl.SetCtrlOp, value: Val) -> None:
    updated = ctrl(cx) & ~op.field | value << op.start.data & op.field
    cx.field(abi.Core.CTRL_CHANGES).store(updated ^ _CTRL_AT_LAUNCH)


@rules.on(pl.GetSprOp)
def _get_spr(cx: FunctionContext, op: pl.GetSprOp) -> Val:
    return cx.field(abi.Core.SQUEEZED_BYTES).load()


@rules.on(vf.ClearSprOp)
def _clear_spr(cx: FunctionContext, op: vf.ClearSprOp) -> None:
    cx.field(abi.Core.SQUEEZED_BYTES).store(0)


@rules.on(pl.SetVecMaskOp)
def _set_vec_mask(cx: FunctionContext, op: pl.SetVecMaskOp, high: Val, low: Val) -> None:
    cx.field(abi.Core.VEC_MASK_CLEARED).store(~low)
    cx.field(abi.Core.VEC_MASK_CLEARED + 1).store(~high)


@rules.on(pl.SetMaskModeOp)
def _set_mask_mode(cx: FunctionContext, op: pl.SetMaskModeOp) -> None:
    """Nothing reads the mode."""


@rules.on(vf.GetMaskSprOp)
def _get_mask_spr(cx: FunctionContext, op: vf.GetMaskSprOp) -> Val:
    cleared = cx.field(abi.Core.VEC_MASK_CLEARED).load(shaped(i8, 2 * abi.WORD_BYTES))
    positions = [bit // op.mask_spacing for bit in range(vf.REGISTER_BYTES)]
    holders = cleared.shuffle([position // 8 for position in positions])
    return (holders & cx.table([1 << position % 8 for position in positions], 8)).eq(0)
