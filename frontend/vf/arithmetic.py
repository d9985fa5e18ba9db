"""Lane-wise arithmetic."""

from pypto_mlir.dialects import vf
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, on_registers

__all__ = [
    "abs",
    "add",
    "adds",
    "leaky_relu",
    "max",
    "maxs",
    "min",
    "mins",
    "mul",
    "muls",
    "neg",
    "prelu",
    "relu",
    "sub",
    "subs",
]


@vf_operation()
def add(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src0 + src1`. With MERGING, inactive lanes keep what the assigned name held."""
    return on_registers(vf.AddOp, preg, mode, src0, src1)


@vf_operation()
def sub(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src0 - src1`."""
    return on_registers(vf.SubOp, preg, mode, src0, src1)


@vf_operation()
def mul(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src0 * src1`; for integers, the low half."""
    return on_registers(vf.MulOp, preg, mode, src0, src1)


@vf_operation()
def max(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The larger lane, or NaN. With MERGING, inactive lanes keep what the assigned name held."""
    return on_registers(vf.MaxOp, preg, mode, src0, src1)


@vf_operation()
def min(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The smaller lane, or NaN. With MERGING, inactive lanes keep what the assigned name held."""
    return on_registers(vf.MinOp, preg, mode, src0, src1)


@vf_operation()
def adds(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src + scalar`."""
    return on_registers(vf.AddsOp, preg, mode, src, scalar)


@vf_operation()
def subs(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src - scalar`."""
    return on_registers(vf.SubsOp, preg, mode, src, scalar)


@vf_operation(src0="src", scaler="scalar")
def muls(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src * scalar`; for integers, the low half."""
    return on_registers(vf.MulsOp, preg, mode, src, scalar)


@vf_operation()
def maxs(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The larger of each lane and `scalar`, or NaN if either is."""
    return on_registers(vf.MaxsOp, preg, mode, src, scalar)


@vf_operation()
def mins(src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The smaller of each lane and `scalar`, or NaN if either is."""
    return on_registers(vf.MinsOp, preg, mode, src, scalar)


@vf_operation()
def abs(src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The magnitude of each lane."""
    return on_registers(vf.AbsOp, preg, mode, src)


@vf_operation()
def neg(src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`-src`."""
    return on_registers(vf.NegOp, preg, mode, src)


@vf_operation()
def relu(src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`max(src, 0)`."""
    return on_registers(vf.ReluOp, preg, mode, src)


@vf_operation(alpha="scalar")
def leaky_relu(
    src: Register, scalar: Number, preg: Mask, /, *, mode: MergeMode = ZEROING
) -> Register:
    """`src` where it is at least 0, and `src * scalar` elsewhere."""
    return on_registers(vf.LeakyReluOp, preg, mode, src, scalar)


@vf_operation()
def prelu(src: Register, slope: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src` where it is at least 0, and `src * slope` elsewhere."""
    return on_registers(vf.PreluOp, preg, mode, src, slope)
