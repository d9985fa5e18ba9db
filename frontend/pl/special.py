"""A core's special registers."""

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import SaturationFlagMode
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Scalar, describe

__all__ = [
    "get_ctrl_spr",
    "get_saturation_flag",
    "get_spr",
    "reset_ctrl_spr",
    "reset_mask",
    "set_ctrl_spr",
    "set_mask_count",
    "set_mask_norm",
    "set_saturation_flag",
    "set_vec_mask",
]

_CTRL_AFTER_RESET = 0x1000_0000_0000_0008
_UNAPPLIED_BITS = {
    pl.bit_field(6, 10): "bits 6..10 read back, but do not make stores atomic",
    pl.bit_field(45, 45): "bit 45 reads back, but does not change matmuls",
}


def _word(value: Number, role: str) -> SSAValue:
    """The 64 bits of an integer scalar."""
    if scalars.dtype_of(value).is_float():
        raise InvalidType(f"{role} must be an integer scalar, but got {describe(value)}")
    return scalars.materialize(value, DataType.INT64)


def _get_ctrl(start: int, end: int) -> Scalar:
    return Scalar(emitter().value(pl.GetCtrlOp, start=start, end=end, to=i64), DataType.INT64)


def _set_ctrl(start: int, end: int, value: Number) -> None:
    word = _word(value, "the value of a CTRL field")
    op = emitter().insert(pl.SetCtrlOp.make(word, start=start, end=end))
    known = constant_int(word)
    maybe_set = op.field if known is None else op.field & (known << start)
    for bits, complaint in _UNAPPLIED_BITS.items():
        if maybe_set & bits:
            emitter().warn(f"in pypto-mlir, CTRL {complaint}")


@pl_operation()
def get_ctrl_spr(start_bit: int, end_bit: int) -> Scalar:
    """Bits `start_bit` to `end_bit` of CTRL, both included, shifted down into an INT64."""
    return _get_ctrl(start_bit, end_bit)


@pl_operation()
def set_ctrl_spr(start_bit: int, end_bit: int, value: Number) -> None:
    """Writes the low bits of `value` to bits `start_bit` to `end_bit` of CTRL."""
    _set_ctrl(start_bit, end_bit, value)


@pl_operation()
def reset_ctrl_spr(start_bit: int, end_bit: int) -> None:
    """Gives a field of CTRL its reset value. For bit 48 that is 0, though a launch starts at 1."""
    # A negative start is left for the verifier to refuse.
    _set_ctrl(start_bit, end_bit, _CTRL_AFTER_RESET >> max(start_bit, 0))


@pl_operation()
def set_saturation_flag(mode: SaturationFlagMode, enable: Number) -> None:
    """Turns one kind of saturation on or off, through its bit of CTRL."""
    bit, enabled = pl.SATURATION_FLAGS[mode]
    _set_ctrl(bit, bit, scalars.truth(enable) if enabled else scalars.negate(enable))


@pl_operation()
def get_saturation_flag(mode: SaturationFlagMode) -> bool | Scalar:
    """Whether one kind of saturation is on."""
    bit, enabled = pl.SATURATION_FLAGS[mode]
    return scalars.compare("eq", _get_ctrl(bit, bit), enabled)


@pl_operation()
def get_spr() -> Scalar:
    """The bytes that squeeze stores have written since `vf.clear_spr`, as an INT64."""
    return Scalar(emitter().value(pl.GetSprOp, to=i64), DataType.INT64)


@pl_operation()
def set_vec_mask(mask_high: Number, mask_low: Number) -> None:
    """Sets the 128 bits that `vf.get_mask_spr` reads. No tile op depends on them."""
    emitter().op(pl.SetVecMaskOp, _word(mask_high, "mask_high"), _word(mask_low, "mask_low"))


@pl_operation()
def reset_mask() -> None:
    """Sets all 128 bits of the vector mask."""
    set_vec_mask(-1, -1)


@pl_operation()
def set_mask_norm() -> None:
    """Declares the vector mask a bitmap, as it is at launch. No result depends on it."""
    emitter().op(pl.SetMaskModeOp)


@pl_operation()
def set_mask_count() -> None:
    """Declares the vector mask an element count. `vf.get_mask_spr` still reads it as a bitmap."""
    emitter().op(pl.SetMaskModeOp, count=True)
