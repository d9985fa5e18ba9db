"""Comparing tiles, and choosing between them by the result."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
)

from pypto_mlir.dialects.dtypes import (
    NUMBERS,
    DataType,
)
from pypto_mlir.dialects.pl.arithmetic import ElementwiseOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.errors import InvalidShape


def _check_mask(op: ElementwiseOp, role: str, mask: SSAValue, data: SSAValue) -> None:
    op.check_tile(role, mask, DataType.UINT8)
    rows, columns = tile_type_of(data).data.initial_valid_shape
    shape, needed = tile_type_of(mask).shape, [rows, (columns + 7) // 8]
    if shape[0] < needed[0] or shape[1] < needed[1]:
        op.reject(
            f"needs a mask of at least {needed} bytes for {[rows, columns]} elements, "
            f"but got {list(shape)}",
            InvalidShape,
        )


class TileCompareOp(ElementwiseOp, ABC):
    """Compares the valid region of `lhs` with a tile or a scalar.

    The result for `(i, j)` is bit `j % 8` of the `ui8` element `out(i, j // 8)`. Other bits keep
    their value. Only `pl.ne` holds for NaN.
    """

    DTYPES: ClassVar = NUMBERS

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def()

    def verify_(self) -> None:
        self.check_alike(self.lhs, self.rhs)
        _check_mask(self, "out", self.out, self.lhs)


@irdl_op_definition
class EqOp(TileCompareOp):
    """Compares elementwise for `lhs == rhs`."""

    name = "pl.eq"


@irdl_op_definition
class NeOp(TileCompareOp):
    """Compares elementwise for `lhs != rhs`."""

    name = "pl.ne"


@irdl_op_definition
class LtOp(TileCompareOp):
    """Compares elementwise for `lhs < rhs`."""

    name = "pl.lt"


@irdl_op_definition
class LeOp(TileCompareOp):
    """Compares elementwise for `lhs <= rhs`."""

    name = "pl.le"


@irdl_op_definition
class GtOp(TileCompareOp):
    """Compares elementwise for `lhs > rhs`."""

    name = "pl.gt"


@irdl_op_definition
class GeOp(TileCompareOp):
    """Compares elementwise for `lhs >= rhs`."""

    name = "pl.ge"


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """Picks `lhs` where the bit that a comparison left in `bits` is set, and else `rhs`.

    `rhs` is a tile or a scalar. `tmp` is not touched.

    ```mlir
    pl.select %out, %bits, %lhs, %rhs, %tmp
    ```
    """

    name = "pl.select"
    DTYPES: ClassVar = (*NUMBERS, DataType.BOOL)

    out = operand_def(TileType)
    bits = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def()
    tmp = operand_def(TileType)

    def verify_(self) -> None:
        self.check_alike(self.out, self.lhs, self.rhs)
        _check_mask(self, "mask", self.bits, self.out)
        self.check_tmp(self.tmp)

    @property
    def sources(self) -> Sequence[SSAValue]:
        return self.operands[1:-1]
