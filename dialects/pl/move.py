"""Copies from one tile to another."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def, var_operand_def

from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.pl.memory import check_non_negative, check_vec_tile
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TensorLayout, TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidType


class TileCopyOp(PipedOp, ABC):
    """Copies elements by their logical position, so that a change of layout repacks them.

    Nothing is clipped to a declared shape, and leaving on-chip memory faults. Where the tiles
    overlap, the source is read before anything is written.
    """

    DTYPES: ClassVar = STORABLE

    dst = operand_def(TileType)
    src = operand_def(TileType)
    offset = var_operand_def(i64)

    @property
    def inserts(self) -> bool:
        """Whether `offset` is a position in `dst`, rather than in `src`."""
        return True

    def verify_(self) -> None:
        dst, src = tile_type_of(self.dst), tile_type_of(self.src)
        check_vec_tile(self, dst)
        check_vec_tile(self, src)
        InKernel(Core.VECTOR).verify(self)
        self.check_dtype(src.dtype)
        if dst.dtype is not src.dtype:
            self.reject(
                f"has a dtype mismatch: dst holds {dst.dtype.keyword} and src {src.dtype.keyword}; "
                "convert with pl.cast, or view the bits with pl.reinterpret",
                InvalidType,
            )
        if len(self.offset) != 2 and (self.offset or self.inserts):
            self.reject(f"takes [row, column], not {len(self.offset)} values", InvalidShape)
        check_non_negative(self, self.offset)


@irdl_op_definition
class MoveOp(TileCopyOp):
    """Copies one tile to another.

    With no offset it covers what both valid shapes do. With one, it is a `pl.insert` if `dst` is
    declared larger than `src`, and otherwise fills the valid shape of `dst` from there in `src`.

    ```mlir
    pl.move %nz, %nd[]
    pl.move %part, %whole[%row, %column]
    ```
    """

    name = "pl.move"

    @property
    def inserts(self) -> bool:
        dst, src = tile_type_of(self.dst).shape, tile_type_of(self.src).shape
        return bool(self.offset) and dst != src and dst[0] >= src[0] and dst[1] >= src[1]


@irdl_op_definition
class InsertOp(TileCopyOp):
    """Copies the valid shape of `src` to `[row, column]` of `dst`. Both are ND, or both NZ.

    ```mlir
    pl.insert %whole, %part[%row, %column]
    ```
    """

    name = "pl.insert"

    def verify_(self) -> None:
        super().verify_()
        dst, src = (tile_type_of(tile).data.effective_layout for tile in (self.dst, self.src))
        if dst is not src or src not in (TensorLayout.ND, TensorLayout.NZ):
            self.reject(
                f"from {src.name} into {dst.name} needs two ND or two NZ tiles; change the layout "
                "with pl.move",
                InvalidFormat,
            )
