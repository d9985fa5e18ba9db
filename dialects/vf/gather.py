"""Gathers and scatters."""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import FLOATS, NUMBERS, X8, X16, X32, DataType, integer
from pypto_mlir.dialects.vf.base import AnyMask, DataOp, RegisterOp
from pypto_mlir.dialects.vf.memory import Address, AddressingOp
from pypto_mlir.dialects.vf.types import RegType, dtype_of
from pypto_mlir.errors import InvalidType


def _check_index(op: RegisterOp, widths: tuple[int, ...]) -> None:
    data, index = map(dtype_of, op.operands[:2])
    allowed = [integer(width, signed=False) for width in widths]
    if index not in allowed:
        op.reject(
            f"needs an index of {' or '.join(dtype.keyword for dtype in allowed)} for "
            f"{data.keyword} data, but got {index.keyword}",
            InvalidType,
        )


class IndexedOp(AddressingOp, ABC):
    """Reaches Vec memory at unsigned indices from `base`, which must be 32-byte aligned.

    Indices are not bounded by the tile: an active one that leaves Vec memory faults. Inactive lanes
    touch nothing and cannot fault.
    """

    DTYPES: ClassVar = NUMBERS
    INDEX_WIDTHS: ClassVar[dict[int, tuple[int, ...]]]
    """For each width of element, those that its index may have."""

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.operands[0])

    @classmethod
    def lane_bytes(cls, element: DataType, index: DataType) -> int:
        """The width of the lanes that the mask governs. Each holds an element in its low bytes."""
        return max(element.size, index.size)

    @property
    def mask_spacing(self) -> int:
        return self.lane_bytes(self.dtype, dtype_of(self.operands[1]))

    def check(self) -> None:
        super().check()
        self.check_dtype(self.dtype)
        _check_index(self, self.INDEX_WIDTHS[self.dtype.width])


class IndexedLoadOp(IndexedOp, ABC):
    """Reads Vec memory at unsigned indices from `base`, which must be 32-byte aligned.

    Indices may repeat and are not bounded by the tile: an active one that leaves Vec memory faults.
    An inactive one reads nothing and gives zero.
    """

    base = operand_def(Address)
    index = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    result = result_def(RegType)

    @classmethod
    def result_dtype(cls, element: DataType) -> DataType:
        return element

    def check(self) -> None:
        super().check()
        self.check_type("result", self.result, RegType(self.result_dtype(self.dtype)))


@irdl_op_definition
class GatherOp(IndexedLoadOp):
    """Gathers `base[index[i]]` into lane `i`; lanes are as wide as the wider of element and index.

    | Element | Index | Result |
    |---|---|---|
    | 8 bits | `ui16` | 16 bits, zero-extended even if signed |
    | 16 bits | `ui16` | |
    | 16 bits | `ui32` | In the even lanes; the odd ones are zero |
    | 32 bits | `ui32` | |
    | 64 bits | `ui64`, or the first 32 lanes of `ui32` | |

    ```mlir
    %picked = vf.gather %tile, %index, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.gather"
    INDEX_WIDTHS: ClassVar = {8: (16,), 16: (16, 32), 32: (32,), 64: (32, 64)}

    @classmethod
    def result_dtype(cls, element: DataType) -> DataType:
        return integer(16, signed=element.is_signed()) if element in X8 else element


@irdl_op_definition
class GatherBlocksOp(IndexedLoadOp):
    """Gathers into block `j` the 32 bytes that lie `index[j]` bytes after `base`.

    Only lanes 0 to 7 of the `ui32` index and of its b32 mask count. An active index that is no
    multiple of 32 faults.
    """

    name = "vf.gather_blocks"
    INDEX_WIDTHS: ClassVar = dict.fromkeys((8, 16, 32, 64), (32,))

    @classmethod
    def lane_bytes(cls, element: DataType, index: DataType) -> int:
        return 4


@irdl_op_definition
class ScatterOp(IndexedOp):
    """Writes lane `i` of `src` to `base[index[i]]`. Of equal indices the highest lane wins.

    Lanes pair with indices as for `vf.gather`, so 8-bit data comes from the even lanes. 16-bit data
    takes only `ui16` indices.

    ```mlir
    vf.scatter %tile, %index, %x, %mask
    ```
    """

    name = "vf.scatter"
    INDEX_WIDTHS: ClassVar = {**GatherOp.INDEX_WIDTHS, 16: (16,)}

    base = operand_def(Address)
    index = operand_def(RegType)
    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)

    def check(self) -> None:
        super().check()
        self.check_dtype(found := dtype_of(self.src))
        if found.size != self.dtype.size:
            self.reject(
                f"needs a register of {self.dtype.width}-bit lanes for a tile of "
                f"{self.dtype.keyword}, but got {found.keyword}",
                InvalidType,
            )


@irdl_op_definition
class GatherLanesOp(DataOp):
    """Permutes a register, with `src[index[i]]` in lane `i`.

    The index is unsigned, as wide as `src`, and wraps around.

    ```mlir
    %permuted = vf.gather_lanes %x, %index : !vf.reg<f32>
    ```
    """

    name = "vf.gather_lanes"
    DTYPES: ClassVar = (*X8, *X16, *X32, *FLOATS)

    src = operand_def(RegType)
    index = operand_def(RegType)
    result = result_def(RegType)

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_dtype(self.dtype)
        _check_index(self, (self.dtype.width,))
        self.check_type("result", self.result, self.src.type)
