"""Filling and copying registers."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import DuplicatePos
from pypto_mlir.errors import InvalidArgument, InvalidType, NotSupported
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.operation import current_target, vf_operation
from pypto_mlir.frontend.values import Constant, Mask, Number, Register
from pypto_mlir.frontend.vf.mask import combine_masks
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, lanewise

__all__ = ["full", "move"]


def _default_dtype(scalar: Number) -> DataType:
    if isinstance(scalar, Constant) and scalar.dtype is not DataType.BOOL:
        return scalar.dtype
    return DataType.FP32 if scalars.dtype_of(scalar).is_float() else DataType.INT32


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
        return lanewise(vf.FullOp, dtype, [scalars.lane_scalar(src, dtype)], preg, mode)
    if preg is None:
        raise InvalidArgument("vf.full of a register needs a mask")
    if dtype not in (None, src.dtype):
        raise InvalidType(
            f"vf.full keeps its register's dtype, {src.dtype!r}, and cannot give {dtype!r}"
        )
    return lanewise(vf.FullOp, src.dtype, [src.ssa], preg, mode, pos=pos)


def _target_holds(dtype: DataType) -> bool:
    old = current_target.get().old_value()
    return isinstance(old, Register) and old.dtype is dtype


@vf_operation()
def move(
    src: Register | Mask, preg: Mask | None = None, /, *, mode: MergeMode = MergeMode.MERGING
) -> Register | Mask:
    """A copy of a register, whose inactive lanes keep what the assigned name held.

    If that was no register of the same dtype, they are copied too. A mask gives `src & preg`.
    """
    if mode is ZEROING:
        raise NotSupported("'vf.move' does not support ZEROING; inactive lanes are kept (MERGING)")
    if isinstance(src, Mask):
        return src if preg is None else combine_masks(vf.MaskAndOp, [src, src], preg)
    if preg is not None and _target_holds(src.dtype):
        return lanewise(vf.MoveOp, src.dtype, [src.ssa], preg, mode)
    return lanewise(vf.MoveOp, src.dtype, [src.ssa], None)
