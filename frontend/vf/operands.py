"""Turning the arguments of `vf` operations into the operands of their ops."""

from enum import Enum, auto
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType, NotSupported
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_call, current_target
from pypto_mlir.frontend.values import Mask, Number, Register, describe
from pypto_mlir.releases import forms


class MergeMode(Enum):
    ZEROING = auto()
    MERGING = auto()


ZEROING = MergeMode.ZEROING


def refuse_merging(name: str, mode: MergeMode) -> None:
    """Refuses MERGING for an op that has a `mode`, but no `merge` operand for its verifier."""
    if mode is not ZEROING:
        raise NotSupported(
            f"'{name}' does not support MERGING; inactive lanes are zeroed (ZEROING)"
        )


def check_dtype_keyword(name: str) -> None:
    """Checks that the running operation was given its `dtype` by keyword."""
    if not current_call.get().has_keyword("dtype"):
        portability.check(forms.POSITIONAL_DTYPE, f"a `dtype` by position for `{name}`")


def cast_mask(mask: Mask, spacing: int) -> SSAValue:
    """The mask as an op on lanes of `spacing` bytes reads it. No bit changes."""
    if mask.spacing == spacing:
        return mask.ssa
    return emitter().value(vf.MaskCastOp, mask.ssa, to=vf.mask_type(spacing))


def governing(mask: Mask, dtype: DataType, name: str) -> SSAValue:
    """The governing predicate of an op, with a warning if its granularity is probably a mistake."""
    found, needed = 8 * mask.spacing, 8 * dtype.size
    if found > needed:
        emitter().warn(
            f"{name} works on {needed}-bit lanes, but its mask is b{found}, so only one lane in "
            f"{found // needed} can be active; make the mask with dtype={dtype!r}"
        )
    elif found < needed and isinstance(mask.ssa.owner, vf.UpdateMaskOp):
        emitter().warn(
            f"{name} works on {needed}-bit lanes, but the count of its mask is in {found}-bit "
            f"lanes; call vf.update_mask with dtype={dtype!r}"
        )
    return cast_mask(mask, dtype.size)


def reinterpret(register: Register, dtype: DataType | None) -> Register:
    if dtype is None or dtype is register.dtype:
        return register
    return Register(emitter().value(vf.BitCastOp, register.ssa, to=vf.RegType(dtype)))


def source(value: Register | Number, dtype: DataType) -> SSAValue:
    """A register as it is, or a scalar converted to the lanes' dtype."""
    return value.ssa if isinstance(value, Register) else scalars.lane_scalar(value, dtype)


def old_register(reason: str) -> Register:
    """The hidden input of an op that reads the name it is assigned to."""
    target = current_target.get()
    old = target.old_value(reason)
    if not isinstance(old, Register):
        raise InvalidType(
            f"{reason}, so '{target.names[0]}' must be a data register, not {describe(old)}"
        )
    return old


def lanewise(
    cls: type[vf.LanewiseOp],
    dtype: DataType,
    sources: list[SSAValue],
    preg: Mask | None,
    mode: MergeMode = ZEROING,
    **properties: Any,
) -> Register:
    result_type = vf.RegType(dtype)
    merge = None
    if mode is MergeMode.MERGING:
        # Where MERGING is illegal any register will do: the verifier is about to say so.
        reason = f"{cls.name} in MERGING mode keeps lanes of its target"
        merge = old_register(reason).ssa if cls.MERGES else emitter().zero(result_type)
        if cls.MERGES:
            portability.check(forms.MERGING_MODE, f"`MERGING` on `{cls.name}`")
    mask = None if preg is None else governing(preg, dtype, cls.name)
    return Register(
        emitter().value(cls, *sources, mask=mask, merge=merge, to=result_type, **properties)
    )


def on_registers(
    cls: type[vf.LanewiseOp],
    preg: Mask,
    mode: MergeMode,
    first: Register,
    *others: Register | Number,
) -> Register:
    """The usual lane-wise op: all sources and the result have the dtype of the first."""
    return lanewise(
        cls, first.dtype, [source(value, first.dtype) for value in (first, *others)], preg, mode
    )
