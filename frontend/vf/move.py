"""Filling and copying registers."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import DuplicatePos
from pypto_mlir.errors import InvalidArgument, InvalidType, NotSupported
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_call, current_target, vf_operation
from pypto_mlir.frontend.values import Constant, Mask, Number, Register
from pypto_mlir.frontend.vf.mask import combine_masks, registers_or_masks
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, cast_mask, governing, lanewise

__all__ = ["full", "move", "move_acc", "move_merg"]

Bits = Register | Mask


def _default_dtype(scalar: Number) -> DataType:
    if isinstance(scalar, Constant) and scalar.dtype is not DataType.BOOL:
        return scalar.dtype
    return DataType.FP32 if scalars.dtype_of(scalar).is_float() else DataType.INT32


def _undefined(register: Register, reason: vf.Undefined) -> Register:
    return lanewise(vf.MoveOp, register.dtype, [register.ssa], None, undefined=reason)


def _replaces_its_scalar() -> bool:
    """Whether the running `vf.full` is assigned to the name that it is given as its source."""
    call, target = current_call.get(), current_target.get()
    source = call.argument_text(0, "scalar" if call.has_keyword("scalar") else "src")
    return target.may_hold_a_value and target.names == (source,)


@vf_operation(scalar="src")
def full(
    src: Register | Number,
    preg: Mask | None = None,
    /,
    *,
    dtype: DataType | None = None,
    mode: MergeMode = ZEROING,
    pos: DuplicatePos = DuplicatePos.LOWEST,
) -> Register:
    """A scalar, or the lowest or highest lane of a register, in every active lane.

    Without `dtype`, a float gives FP32, an integer INT32, and a `pl.const` its own dtype.
    """
    if not isinstance(src, Register):
        dtype = dtype or _default_dtype(src)
        if dtype is DataType.BOOL:
            raise InvalidType(
                "vf.full cannot fill a BOOL register with a scalar; fill a UINT8 one, and "
                "vf.bit_cast that"
            )
        result = lanewise(vf.FullOp, dtype, [scalars.lane_scalar(src, dtype)], preg, mode)
        return _undefined(result, vf.Undefined.OWN_SCALAR) if _replaces_its_scalar() else result
    if preg is None:
        raise InvalidArgument("vf.full of a register needs a mask")
    if dtype not in (None, src.dtype):
        raise InvalidType(
            f"vf.full keeps its register's dtype, {src.dtype!r}, and cannot give {dtype!r}"
        )
    return lanewise(vf.FullOp, src.dtype, [src.ssa], preg, mode, pos=pos)


def _refuse_zeroing(name: str, mode: MergeMode) -> None:
    if mode is ZEROING:
        raise NotSupported(f"'{name}' does not support ZEROING; inactive lanes are kept (MERGING)")


def _inactive_lanes(src: Register) -> SSAValue:
    """The old value for a merging move: the target's if it is a register like `src`, else garbage.

    In a loop the answer can differ from trip to trip, so it is chosen at run time.
    """
    target, builder, type_ = current_target.get(), emitter(), src.ssa.type
    mask_type = vf.mask_type(src.dtype.size)

    def is_alike(value: Any) -> bool:
        return isinstance(value, Register) and value.dtype is src.dtype

    def lanes_to_keep(value: Any) -> SSAValue:
        pattern = vf.MaskPattern.ALL if is_alike(value) else vf.MaskPattern.ALLF
        return builder.value(vf.CreateMaskOp, pattern=pattern, to=mask_type)

    old = target.follow(type_, lambda value: value.ssa if is_alike(value) else builder.zero(type_))
    kept = target.follow(mask_type, lanes_to_keep)
    garbage = _undefined(src, vf.Undefined.INACTIVE_LANES)
    return builder.value(vf.SelectOp, old, garbage.ssa, kept, to=type_)


@vf_operation()
def move(
    src: Register | Mask, preg: Mask | None = None, /, *, mode: MergeMode = MergeMode.MERGING
) -> Register | Mask:
    """A copy of a register, whose inactive lanes keep what the assigned name held.

    If that was no register of the same dtype, they are undefined, and on the host copied too.
    A mask gives `src & preg`.
    """
    _refuse_zeroing("vf.move", mode)
    if isinstance(src, Mask):
        return src if preg is None else combine_masks(vf.MaskAndOp, [src, src], preg)
    if preg is None:
        return lanewise(vf.MoveOp, src.dtype, [src.ssa], None)
    if current_target.get().may_hold_a_value:
        mask, old = governing(preg, src.dtype, vf.MoveOp.name), _inactive_lanes(src)
    else:
        mask = cast_mask(preg, src.dtype.size)
        old = _undefined(src, vf.Undefined.INACTIVE_LANES).ssa
    return Register(emitter().value(vf.MoveOp, src.ssa, mask=mask, merge=old, to=src.ssa.type))


def _merge(name: str, dst: Bits, src: Bits, preg: Mask, mode: MergeMode) -> Bits:
    _refuse_zeroing(name, mode)
    registers, masks = registers_or_masks(name, [src, dst])
    if masks:
        return Mask(combine_masks(vf.MaskSelectOp, masks, preg).ssa, masks[1].nominal)
    mask = governing(preg, registers[0].dtype, name)
    return Register(emitter().value(vf.MoveOp, src.ssa, mask=mask, merge=dst.ssa, to=src.ssa.type))


@vf_operation()
def move_merg(dst: Bits, src: Bits, preg: Mask, /, *, mode: MergeMode = MergeMode.MERGING) -> Bits:
    """`src` in the active lanes and `dst` in the others; for masks, bit by bit.

    `dst` keeps its value.
    """
    return _merge("vf.move_merg", dst, src, preg, mode)


@vf_operation()
def move_acc(dst: Bits, src: Bits, preg: Mask, /, *, mode: MergeMode = MergeMode.MERGING) -> Bits:
    """The earlier name of `move_merg`."""
    return _merge("vf.move_acc", dst, src, preg, mode)
