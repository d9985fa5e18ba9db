"""Bitwise logic, on registers or on masks, and shifts."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType, integer
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.mask import combine_masks, registers_or_masks
from pypto_mlir.frontend.vf.operands import (
    ZEROING,
    MergeMode,
    lanewise,
    on_registers,
    refuse_merging,
    reinterpret,
)

__all__ = ["and_", "not_", "or_", "shift_left", "shift_right", "xor"]

Bits = Register | Mask

_MASK_FORMS: dict[type[vf.LanewiseOp], type[vf.MaskLogicOp]] = {
    vf.AndOp: vf.MaskAndOp,
    vf.OrOp: vf.MaskOrOp,
    vf.XorOp: vf.MaskXorOp,
    vf.NotOp: vf.MaskNotOp,
}


def _logic(
    cls: type[vf.LanewiseOp],
    sources: list[Bits],
    preg: Mask,
    mode: MergeMode,
    dtype: DataType | None = None,
) -> Bits:
    registers, masks = registers_or_masks(cls.name, sources)
    if registers:
        return on_registers(
            cls, preg, mode, *(reinterpret(register, dtype) for register in registers)
        )
    refuse_merging(cls.name, mode)
    result = combine_masks(_MASK_FORMS[cls], masks, preg)
    return Mask(result.ssa, dtype or result.nominal)


@vf_operation()
def and_(src0: Bits, src1: Bits, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Bits:
    """Bitwise AND of two registers, or of two masks. Inactive lanes are 0."""
    return _logic(vf.AndOp, [src0, src1], preg, mode)


@vf_operation()
def or_(src0: Bits, src1: Bits, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Bits:
    """Bitwise OR of two registers, or of two masks. Inactive lanes are 0."""
    return _logic(vf.OrOp, [src0, src1], preg, mode)


@vf_operation()
def xor(
    src0: Bits,
    src1: Bits,
    preg: Mask,
    /,
    *,
    mode: MergeMode = ZEROING,
    dtype: DataType | None = None,
) -> Bits:
    """Bitwise XOR of two registers, or of two masks. `dtype` reinterprets the registers first."""
    return _logic(vf.XorOp, [src0, src1], preg, mode, dtype)


@vf_operation()
def not_(src: Bits, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Bits:
    """Bitwise NOT of a register or a mask. Inactive lanes are 0."""
    return _logic(vf.NotOp, [src], preg, mode)


def _shift(
    cls: type[vf.ShiftOp], src: Register, shift: Register | Number, preg: Mask, mode: MergeMode
) -> Register:
    if isinstance(shift, Register):
        # Older code gives the counts the data's own dtype; the IR has them signed.
        if shift.dtype is src.dtype and src.dtype.is_int():
            shift = reinterpret(shift, integer(src.dtype.width, signed=True))
        count = shift.ssa
    else:
        count = scalars.index(shift, "a shift count")
    return lanewise(cls, src.dtype, [src.ssa, count], preg, mode)


@vf_operation()
def shift_left(
    src: Register, shift: Register | Number, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`src << shift`, by one count or lane by lane. A count at or above the width gives 0."""
    return _shift(vf.ShiftLeftOp, src, shift, preg, mode)


@vf_operation()
def shift_right(
    src: Register,
    shift: Register | Number,
    preg: Mask,
    /,
    *,
    mode: MergeMode = ZEROING,
    dtype: DataType | None = None,
) -> Register:
    """`src >> shift`: logical for unsigned lanes, arithmetic for signed ones.

    A count at or above the width leaves only the sign. `dtype` reinterprets `src` first.
    """
    if (
        isinstance(shift, Register)
        and dtype
        and shift.dtype is src.dtype
        and dtype.size == src.dtype.size
    ):
        shift = reinterpret(shift, dtype)
    return _shift(vf.ShiftRightOp, reinterpret(src, dtype), shift, preg, mode)
