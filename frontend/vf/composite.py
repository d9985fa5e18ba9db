"""Ops that do several steps of arithmetic, and wide integer arithmetic."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import CastLayout
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_target, vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.operands import (
    ZEROING,
    MergeMode,
    cast_mask,
    governing,
    lanewise,
    old_register,
    on_registers,
    refuse_merging,
    source,
)
from pypto_mlir.releases import forms

__all__ = [
    "abs_sub",
    "addc",
    "axpy",
    "axpy_acc",
    "exp_sub",
    "mul_add_dst",
    "mul_add_dst_acc",
    "mul_dst_add",
    "mul_dst_add_acc",
    "mull",
    "subc",
]


@vf_operation()
def abs_sub(
    src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """The magnitude of `src0 - src1`."""
    return on_registers(vf.AbsSubOp, preg, mode, src0, src1)


def _accumulate(
    cls: type[vf.LanewiseOp],
    preg: Mask,
    mode: MergeMode,
    acc: Register,
    first: Register,
    second: Register | Number,
) -> Register:
    return lanewise(cls, first.dtype, [acc.ssa, first.ssa, source(second, first.dtype)], preg, mode)


@vf_operation()
def axpy(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src * scalar + old`, rounded once, where `old` is what the assigned name held."""
    old = old_register("vf.axpy reads its target")
    return _accumulate(vf.AxpyOp, preg, mode, old, src, scalar)


@vf_operation()
def axpy_acc(
    acc: Register, src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`src * scalar + acc`, rounded once. `acc` keeps its value."""
    return _accumulate(vf.AxpyOp, preg, mode, acc, src, scalar)


@vf_operation()
def mul_add_dst(
    src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`src0 * src1 + old`, rounded once, where `old` is what the assigned name held."""
    old = old_register("vf.mul_add_dst reads its target")
    return _accumulate(vf.MulAddDstOp, preg, mode, old, src0, src1)


@vf_operation()
def mul_add_dst_acc(
    acc: Register, src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`src0 * src1 + acc`, rounded once. `acc` keeps its value."""
    return _accumulate(vf.MulAddDstOp, preg, mode, acc, src0, src1)


@vf_operation()
def mul_dst_add(
    src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`old * src0 + src1`, rounded once, where `old` is what the assigned name held."""
    old = old_register("vf.mul_dst_add reads its target")
    return _accumulate(vf.MulDstAddOp, preg, mode, old, src0, src1)


@vf_operation()
def mul_dst_add_acc(
    acc: Register, src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`acc * src0 + src1`, rounded once. `acc` keeps its value."""
    return _accumulate(vf.MulDstAddOp, preg, mode, acc, src0, src1)


@vf_operation(src="src0", max_val="src1")
def exp_sub(
    src0: Register,
    src1: Register,
    preg: Mask,
    /,
    *,
    layout: CastLayout = CastLayout.ZERO,
    dtype: DataType = DataType.FP32,
) -> Register:
    """`exp(src0 - src1)` in FP32. Of FP16 sources, ZERO reads the even lanes and ONE the odd."""
    if layout is CastLayout.ZERO and preg.spacing == DataType.FP32.size:
        # Such a mask reaches every lane that is read, even of FP16, so it earns no warning.
        mask = cast_mask(preg, src0.dtype.size)
    else:
        mask = governing(preg, src0.dtype, vf.ExpSubOp.name)
    return Register(
        emitter().value(vf.ExpSubOp, src0.ssa, src1.ssa, mask, layout=layout, to=vf.RegType(dtype))
    )


@vf_operation()
def mull(
    src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> tuple[Register, Register]:
    """The low and the high 32 bits of each product."""
    refuse_merging(vf.MullOp.name, mode)
    mask = governing(preg, src0.dtype, vf.MullOp.name)
    low, high = emitter().op(vf.MullOp, src0.ssa, src1.ssa, mask, to=[src0.ssa.type] * 2).results
    return Register(low), Register(high)


def _with_carry(
    cls: type[vf.CarryOp], src0: Register, src1: Register, carry: Mask, preg: Mask, mode: MergeMode
) -> tuple[Mask, Register]:
    refuse_merging(cls.name, mode)
    spacing = DataType.UINT32.size
    masks = cast_mask(carry, spacing), governing(preg, src0.dtype, cls.name)
    op = emitter().op(cls, src0.ssa, src1.ssa, *masks, to=[vf.mask_type(spacing), src0.ssa.type])
    if carry.spacing not in (0, spacing):
        emitter().warn(
            f"{cls.name} reads one carry for each 32-bit lane, but its carry mask is "
            f"b{8 * carry.spacing}; make that mask with dtype=pl.DT_UINT32"
        )
    target = current_target.get()
    # A statement that was postponed may be the one that declares the mask.
    is_judged = len(target.names) == 2 and not emitter().iteration.unresolved
    if is_judged and not any(isinstance(value, Mask) for value in target.held_values(0)):
        portability.check(forms.UNDECLARED_CARRY)
    return Mask(op.results[0]), Register(op.results[1])


@vf_operation(carry_in="carry_src")
def addc(
    src0: Register, src1: Register, carry_src: Mask, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> tuple[Mask, Register]:
    """The carry out of `src0 + src1 + carry_src`, and that sum."""
    return _with_carry(vf.AddcOp, src0, src1, carry_src, preg, mode)


@vf_operation(borrow_in="borrow_src")
def subc(
    src0: Register, src1: Register, borrow_src: Mask, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> tuple[Mask, Register]:
    """The borrow out of `src0 - src1`, and the difference. A set bit means *no* borrow.

    Where `borrow_src` is clear, the difference is one less.
    """
    return _with_carry(vf.SubcOp, src0, src1, borrow_src, preg, mode)
