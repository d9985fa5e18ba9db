"""A core's special registers, as a vector function sees them."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules


@rules.on(vf.ClearSprOp)
def _clear_spr(cx: FunctionContext, op: vf.ClearSprOp) -> None:
    cx.state.squeezed_bytes.store(0)


@rules.on(vf.GetMaskSprOp)
def _get_mask_spr(cx: FunctionContext, op: vf.GetMaskSprOp) -> Val:
    cleared = cx.state.vec_mask_cleared[0].load(shaped(i8, 2 * abi.WORD_BYTES))
    positions = [bit // op.mask_spacing for bit in range(vf.REGISTER_BYTES)]
    holders = cleared.shuffle([position // 8 for position in positions])
    return (holders & cx.table([1 << (position % 8) for position in positions], 8)).eq(0)
