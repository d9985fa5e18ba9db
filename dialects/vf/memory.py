"""Moving registers to and from Vec memory.

An address is a tile or pointer plus an offset in its elements. No access is bounded by the tile:
one that leaves Vec memory, or breaks the op's alignment, faults.
"""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.pl.types import MemorySpace, TileType
from pypto_mlir.dialects.vf.base import AnyMask, RegisterOp
from pypto_mlir.dialects.vf.types import PtrType, RegType, dtype_of
from pypto_mlir.errors import InvalidType

Address = TileType | PtrType


class LoadDist(Enum):
    NORM = auto()
    BRC = auto()
    BRC_B8 = auto()
    BRC_B16 = auto()
    BRC_B32 = auto()
    US = auto()
    US_B8 = auto()
    US_B16 = auto()
    DS = auto()
    DS_B8 = auto()
    DS_B16 = auto()
    UNPK = auto()
    UNPK_B8 = auto()
    UNPK_B16 = auto()
    UNPK_B32 = auto()
    UNPK4 = auto()
    BLK = auto()
    E2B = auto()
    E2B_B16 = auto()
    E2B_B32 = auto()
    DINTLV_B8 = auto()
    DINTLV_B16 = auto()
    DINTLV_B32 = auto()


class StoreDist(Enum):
    NORM = auto()
    NORM_B8 = auto()
    NORM_B16 = auto()
    NORM_B32 = auto()
    FIRST_ELEMENT = auto()
    FIRST_ELEMENT_B8 = auto()
    FIRST_ELEMENT_B16 = auto()
    FIRST_ELEMENT_B32 = auto()
    PACK = auto()
    PACK_B16 = auto()
    PACK_B32 = auto()
    PACK_B64 = auto()
    PACK4 = auto()
    PACK4_B32 = auto()
    INTLV = auto()
    INTLV_B8 = auto()
    INTLV_B16 = auto()
    INTLV_B32 = auto()


class DataCopyMode(Enum):
    NORM = auto()
    DATA_BLOCK_LOAD = auto()
    DATA_BLOCK_COPY = auto()


class MemBarMode(Enum):
    VST_VLD = auto()
    VLD_VST = auto()
    VST_VST = auto()
    VST_LD = auto()
    VST_ST = auto()
    VLD_ST = auto()
    ST_VLD = auto()
    ST_VST = auto()
    LD_VST = auto()
    VV_ALL = auto()
    VS_ALL = auto()
    SV_ALL = auto()


class AddressingOp(RegisterOp, ABC):
    """An op whose first operand is a tile or a pointer."""

    def check(self) -> None:
        base = self.operands[0].type
        if isinstance(base, TileType) and base.space is not MemorySpace.Vec:
            self.reject(
                f"reaches only Vec memory, but this tile is in {base.space.name}", InvalidType
            )


@irdl_op_definition
class OffsetOp(AddressingOp):
    """A pointer `offset` elements after `base`.

    ```mlir
    %upper = vf.offset %tile, %count : !vf.ptr<f32>
    ```
    """

    name = "vf.offset"

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(PtrType)

    traits = traits_def(Pure())

    def check(self) -> None:
        super().check()
        self.check_type("result", self.result, PtrType(dtype_of(self.base)))


@irdl_op_definition
class LoadAlignOp(AddressingOp):
    """The 256 bytes at a 32-byte aligned address, under any dtype.

    ```mlir
    %x = vf.load_align %tile, %offset : !vf.reg<ui16>
    ```
    """

    name = "vf.load_align"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    result = result_def(RegType)


@irdl_op_definition
class StoreAlignOp(AddressingOp):
    """Writes the active lanes at a 32-byte aligned address. Inactive lanes touch nothing.

    ```mlir
    vf.store_align %tile, %offset, %x, %mask
    ```
    """

    name = "vf.store_align"
    DTYPES: ClassVar = STORABLE

    base = operand_def(Address)
    offset = operand_def(i64)
    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)

    @property
    def mask_spacing(self) -> int:
        return dtype_of(self.src).size
