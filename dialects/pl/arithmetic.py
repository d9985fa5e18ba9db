"""Elementwise arithmetic on tiles."""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, traits_def

from pypto_mlir.dialects.dtypes import NUMBERS, SCALAR_TYPES
from pypto_mlir.dialects.pl.memory import check_plain_vec_tile
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidFormat, InvalidType


class ElementwiseOp(PipedOp, ABC):
    """Computes each element in the valid region of `out` from the same element of the sources.

    Every tile is addressed with its own pitch. All sources are read before `out` is written,
    however they overlap. Leaving on-chip memory faults.
    """

    traits = traits_def(InKernel(Core.VECTOR))

    def verify_(self) -> None:
        out = tile_type_of(self.operands[0])
        self.check_dtype(out.dtype)
        for operand in self.operands:
            if not isinstance(tile := operand.type, TileType):
                self.check_type("scalar", operand, SCALAR_TYPES[out.dtype])
                continue
            check_plain_vec_tile(self, tile)
            if tile.dtype is not out.dtype:
                self.reject(
                    f"needs tiles of one dtype, but got {out.dtype.keyword} and "
                    f"{tile.dtype.keyword}; cast one of them",
                    InvalidType,
                )
            if tile.data.effective_layout is not out.data.effective_layout:
                self.reject("needs tiles of one layout, but got ND and DN", InvalidFormat)


class TileBinaryOp(ElementwiseOp, ABC):
    """`out = lhs op rhs`, where `rhs` is a tile or a scalar."""

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def()


@irdl_op_definition
class AddOp(TileBinaryOp):
    """The sum. Integers wrap; floats round to nearest even.

    ```mlir
    pl.add %out, %lhs, %rhs
    ```
    """

    name = "pl.add"
    DTYPES: ClassVar = NUMBERS
