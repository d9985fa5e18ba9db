"""What CTRL bits 48 and 53 do to arithmetic on registers. Tile ops are not affected."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes

_F16_INFINITY = 0x7C00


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
        return cx.if_(saturates, lambda: [_finite(result)], lambda: [result])[0]

    return lifted


def _finite(half: Val) -> Val:
    """The largest finite FP16 value has the bits of infinity, less one."""
    magnitude = half & 0x7FFF
    return (magnitude > _F16_INFINITY).select(0, half - magnitude.eq(_F16_INFINITY).resize(16))


def add(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic(f"{lanes.sign_prefix}add.sat", rhs)


def subtract(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return lhs.intrinsic(f"{lanes.sign_prefix}sub.sat", rhs)


def negate(lanes: Lanes, value: Val) -> Val:
    return subtract(lanes, value.like(0), value)


def absolute(lanes: Lanes, value: Val) -> Val:
    return value.smax(negate(lanes, value))


def absolute_difference(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return subtract(lanes, lhs.smax(rhs), lhs.smin(rhs))


def multiply(lanes: Lanes, lhs: Val, rhs: Val) -> Val:
    return multiply_add(lanes, lhs, rhs, lhs.like(0))


def multiply_add(lanes: Lanes, lhs: Val, rhs: Val, addend: Val) -> Val:
    return _clamped_multiply_add(lanes.cx, lhs, rhs, addend, dtype=lanes.dtype)


@support("noinline")
def _clamped_multiply_add(
    cx: FunctionContext, lhs: Val, rhs: Val, addend: Val, *, dtype: DataType
) -> Val:
    doubled, (lowest, highest) = Lanes(cx, dtype).doubled, dtype.limits
    exact = doubled(lhs) * doubled(rhs) + doubled(addend)
    wrapped = exact.resize(dtype.width)
    kept = doubled(wrapped)
    limit = (exact < kept).select(wrapped.like(lowest), highest) if dtype.is_signed() else highest
    return exact.eq(kept).select(wrapped, limit)


CTRL_AT_LAUNCH = 0x1001_0000_0000_0008


def ctrl(cx: FunctionContext) -> Val:
    """CTRL. In a module that never writes it this is a constant, and costs the ops nothing."""
    if "pl.set_ctrl" not in cx.module.op_names:
        return cx.constant(CTRL_AT_LAUNCH)
    return cx.state.ctrl_changes.load() ^ CTRL_AT_LAUNCH


def ctrl_bit(cx: FunctionContext, position: int) -> Val:
    return (ctrl(cx) & (1 << position)).ne(0)
