"""Compacting active lanes, and appending them to memory."""

from enum import Enum, auto
from typing import ClassVar

from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import F16_F32, STORABLE, X8, X16, X32
from pypto_mlir.dialects.effects import SPECIAL_REGISTERS, Effects
from pypto_mlir.dialects.vf.base import AnyMask, DataOp
from pypto_mlir.dialects.vf.memory import Address, AddressingOp
from pypto_mlir.dialects.vf.types import RegType, dtype_of


class SqueezeMode(Enum):
    STORE_REG = auto()
    NO_STORE_REG = auto()


@irdl_attr_definition
class SqueezeModeAttr(KeywordAttr[SqueezeMode]):
    name = "vf.squeeze_mode"


@irdl_op_definition
class SqueezeOp(DataOp):
    """Compresses a register: the active lanes in order, then zeros.

    In mode `store_reg`, the default, their size in bytes becomes the core's pending count for
    `vf.squeeze_store`. It replaces any earlier one, and outlives the vector function.

    ```mlir
    %kept = vf.squeeze %x, %mask mode(no_store_reg) : !vf.reg<ui32>
    ```
    """

    name = "vf.squeeze"
    DTYPES: ClassVar = (*X8, *X16, *X32, *F16_F32)

    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    result = result_def(RegType)
    mode = prop_def(SqueezeModeAttr, default_value=SqueezeModeAttr(SqueezeMode.STORE_REG))

    def check(self) -> None:
        self.check_dtype(self.dtype)
        self.check_same_dtype(self.result, self.dtype)

    def effects(self) -> Effects:
        return [SPECIAL_REGISTERS.write()] if self.mode.data is SqueezeMode.STORE_REG else []


@irdl_op_definition
class SqueezeStoreOp(AddressingOp):
    """Writes the pending count of `src`'s bytes, AR bytes after `base`, and adds the count to AR.

    That uses the count up. The op faults if none is pending, or if the address is no multiple of
    `src`'s lane size.

    ```mlir
    vf.squeeze_store %tile, %kept
    ```
    """

    name = "vf.squeeze_store"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    src = operand_def(RegType)

    def effects(self) -> Effects:
        return [*super().effects(), *SPECIAL_REGISTERS.update()]


@irdl_op_definition
class CompressStoreOp(AddressingOp):
    """A `vf.squeeze` in mode `store_reg` and the `vf.squeeze_store` of its result, as one op.

    ```mlir
    vf.compress_store %tile, %x, %chosen
    ```
    """

    name = "vf.compress_store"
    DTYPES: ClassVar = SqueezeOp.DTYPES

    base = operand_def(Address)
    src = operand_def(RegType)
    mask = operand_def(AnyMask)

    @property
    def mask_spacing(self) -> int:
        return dtype_of(self.src).size

    @property
    def source_name(self) -> str:
        return SqueezeStoreOp.name

    def check(self) -> None:
        super().check()
        self.check_dtype(dtype_of(self.src))

    def effects(self) -> Effects:
        return [*super().effects(), *SPECIAL_REGISTERS.update()]
