"""A core's special registers."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.vf.special import ctrl


@rules.on(pl.GetCtrlOp)
def _get_ctrl(cx: FunctionContext, op: pl.GetCtrlOp) -> Val:
    return (ctrl(cx) & op.field).lshr(op.start.data)


@rules.on(pl.SetCtrlOp)
def _set_ctrl(cx: FunctionContext, op: pl.SetCtrlOp, value: Val) -> None:
    updated = (ctrl(cx) & ~op.field) | ((value << op.start.data) & op.field)
    cx.state.ctrl_changes.store(updated ^ pl.CTRL_AT_LAUNCH)


@rules.on(pl.GetSprOp)
def _get_spr(cx: FunctionContext, op: pl.GetSprOp) -> Val:
    return cx.state.squeezed_bytes.load()


@rules.on(pl.SetVecMaskOp)
def _set_vec_mask(cx: FunctionContext, op: pl.SetVecMaskOp, high: Val, low: Val) -> None:
    cx.state.vec_mask_cleared[0].store(~low)
    cx.state.vec_mask_cleared[1].store(~high)


@rules.on(pl.SetMaskModeOp)
def _set_mask_mode(cx: FunctionContext, op: pl.SetMaskModeOp) -> None:
    """Emits nothing, since no op reads the mode."""
