"""Lane-wise arithmetic."""

from pypto_mlir.dialects import vf
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Register
from pypto_mlir.frontend.vf.operands import ZEROING, MergeMode, on_registers

__all__ = ["abs", "add"]


@vf_operation()
def add(src0: Register, src1: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """`src0 + src1`. With MERGING, inactive lanes keep what the assigned name held."""
    return on_registers(vf.AddOp, preg, mode, src0, src1)


@vf_operation()
def abs(src: Register, preg: Mask, /, *, mode: MergeMode = ZEROING) -> Register:
    """The magnitude of each lane."""
    return on_registers(vf.AbsOp, preg, mode, src)
