"""Access at addresses that are multiples of the lane size only.

On the device a chain of these passes partial blocks through an alignment register. Here each op
goes straight to memory, so that register and the calls that prime and flush it leave no op.
"""

from typing import ClassVar

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.vf.base import AnyMask
from pypto_mlir.dialects.vf.memory import Address, ContiguousOp, Extent
from pypto_mlir.dialects.vf.types import REGISTER_BYTES, RegType, dtype_of
from pypto_mlir.errors import InvalidType


@irdl_op_definition
class LoadUnalignOp(ContiguousOp):
    """Loads the 256 bytes at an address that is a multiple of the result's lane size.

    ```mlir
    %x = vf.load_unalign %tile, %offset : !vf.reg<f32>
    ```
    """

    name = "vf.load_unalign"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(RegType)

    @property
    def extent(self) -> Extent:
        return _whole_register(self.result)


@irdl_op_definition
class StoreUnalignOp(ContiguousOp):
    """Writes the first `count` lanes at a multiple of the lane size.

    A count beyond the register writes all of it, and one below 1 nothing.

    ```mlir
    vf.store_unalign %tile, %offset, %x, %count
    ```
    """

    name = "vf.store_unalign"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(RegType)
    count = operand_def(i64)

    @property
    def extent(self) -> Extent:
        return _whole_register(self.src)


@irdl_op_definition
class StoreMaskUnalignOp(ContiguousOp):
    """Writes one bit for each lane of `base`'s dtype, least significant first.

    That is 16 bytes for a 16-bit dtype and 8 for a 32-bit one, aligned to that size.

    ```mlir
    vf.store_mask_unalign %tile, %offset, %keep
    ```
    """

    name = "vf.store_mask_unalign"

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(AnyMask)

    def check(self) -> None:
        super().check()
        if (dtype := dtype_of(self.base)).size not in (2, 4):
            self.reject(
                f"needs a tile of 16- or 32-bit elements, but got {dtype.keyword}; "
                "vf.store_align writes a mask to any tile",
                InvalidType,
            )

    @property
    def extent(self) -> Extent:
        return Extent.of(REGISTER_BYTES // 8 // dtype_of(self.base).size, 1)


def _whole_register(register: SSAValue) -> Extent:
    size = dtype_of(register).size
    return Extent(REGISTER_BYTES // size, size, alignment=size)
