"""Changing the dtype of a register."""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Register
from pypto_mlir.frontend.vf.operands import reinterpret

__all__ = ["bit_cast"]


@vf_operation()
def bit_cast(src: Register, /, *, dtype: DataType) -> Register:
    """The same 256 bytes under another dtype, of any width."""
    return reinterpret(src, dtype)
