"""Block mode: a register as eight 32-byte blocks that lie a stride apart in memory."""

from typing import ClassVar

from xdsl.dialects.builtin import i16, i64
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def

from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.vf.base import AnyMask
from pypto_mlir.dialects.vf.memory import AccessOp, Address
from pypto_mlir.dialects.vf.types import RegType, dtype_of


@irdl_op_definition
class LoadBlocksOp(AccessOp):
    """Loads eight 32-byte blocks that start `stride` blocks apart.

    The stride is unsigned, and may be 0. A block none of whose 32 mask bits is set is skipped, and
    gives zeros.

    ```mlir
    %x = vf.load_blocks %tile, %offset, %stride, %mask : !vf.reg<f16>
    ```
    """

    name = "vf.load_blocks"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    stride = operand_def(i16)
    mask = opt_operand_def(AnyMask)
    result = result_def(RegType)


@irdl_op_definition
class StoreBlocksOp(AccessOp):
    """Writes the active lanes of a register's eight 32-byte blocks, `stride` blocks apart.

    The stride is unsigned. Blocks are written in rising order, so at stride 0 the last one wins.

    ```mlir
    vf.store_blocks %tile, %offset, %x, %stride, %mask
    ```
    """

    name = "vf.store_blocks"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(RegType)
    stride = operand_def(i16)
    mask = opt_operand_def(AnyMask)

    @property
    def mask_spacing(self) -> int:
        return dtype_of(self.src).size
