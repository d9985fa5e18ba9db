"""A core's special registers, as a vector function sees them."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
from pypto_mlir.lowering.numerics.saturation import finite


@rules.on(vf.ClearSprOp)
def _clear_spr(cx: FunctionContext, op: vf.ClearSprOp) -> None:
    cx.state.squeezed_bytes.store(0)


@rules.on(vf.GetMaskSprOp)
def _get_mask_spr(cx: FunctionContext, op: vf.GetMaskSprOp) -> Val:
    cleared = cx.state.vec_mask_cleared[0].load(shaped(i8, 2 * abi.WORD_BYTES))
    positions = [bit // op.mask_spacing for bit in range(vf.REGISTER_BYTES)]
    holders = cleared.shuffle([position // 8 for position in positions])
    return (holders & cx.table([1 << (position % 8) for position in positions], 8)).eq(0)


def _is_enabled(cx: FunctionContext, mode: pl.SaturationFlagMode) -> Val:
    bit, enabled = pl.SATURATION_FLAGS[mode]
    return ctrl_bit(cx, bit).eq(enabled)


def under_ctrl(function: LaneFunction, clamped: LaneFunction | None = None) -> LaneFunction:
    """`function`, obeying CTRL. `clamped` is its saturating form, if integers can overflow."""

    def lifted(lanes: Lanes, *operands: Val) -> Val:
        cx = lanes.cx
        if lanes.dtype.is_int() and (on_integers := clamped):
            return cx.if_(
                _is_enabled(cx, pl.SaturationFlagMode.INT),
                lambda: [on_integers(lanes, *operands)],
                lambda: [function(lanes, *operands)],
            )[0]
        result = function(lanes, *operands)
        if lanes.dtype is not DataType.FP16:
            return result
        saturates = _is_enabled(cx, pl.SaturationFlagMode.FLOAT)
        return cx.if_(saturates, lambda: [finite(result)], lambda: [result])[0]

    return lifted


def ctrl(cx: FunctionContext) -> Val:
    """The core's CTRL register."""
    return cx.state.ctrl_changes.load() ^ pl.CTRL_AT_LAUNCH


def ctrl_bit(cx: FunctionContext, position: int) -> Val:
    """One bit of CTRL, which is a constant if the current function's hint has it."""
    assert cx.op is not None
    *_, function, _module = ancestors(cx.op)
    known, bits = hints.CTRL.get(function) or (0, 0)
    source = cx.constant(bits) if (known >> position) & 1 else ctrl(cx)
    return (source & (1 << position)).ne(0)
