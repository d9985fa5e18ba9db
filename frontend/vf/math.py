"""Exponentials, logarithms, square roots and division."""

from pypto_mlir.dialects import vf
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Register
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, lanewise

__all__ = ["div", "exp", "ln", "log", "log2", "log10", "sqrt"]


@vf_operation()
def div(
    src0: Register,
    src1: Register,
    preg: Mask,
    /,
    *,
    mode: MergeMode = ZEROING,
    precision: bool = False,
) -> Register:
    """`src0 / src1`; integers truncate. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.DivOp, src0.dtype, [src0.ssa, src1.ssa], preg, mode, precision=precision)


@vf_operation()
def sqrt(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """The square root. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.SqrtOp, src.dtype, [src.ssa], preg, mode, precision=precision)


@vf_operation()
def exp(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """`e ** src`. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.ExpOp, src.dtype, [src.ssa], preg, mode, precision=precision)


@vf_operation()
def ln(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """The natural logarithm. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.LnOp, src.dtype, [src.ssa], preg, mode, precision=precision)


@vf_operation()
def log(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """The natural logarithm, as `ln`. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.LnOp, src.dtype, [src.ssa], preg, mode, precision=precision)


@vf_operation()
def log2(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """The logarithm to base 2. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.Log2Op, src.dtype, [src.ssa], preg, mode, precision=precision)


@vf_operation()
def log10(
    src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING, precision: bool = False
) -> Register:
    """The logarithm to base 10. FP32 keeps subnormals only with `precision`."""
    return lanewise(vf.Log10Op, src.dtype, [src.ssa], preg, mode, precision=precision)
