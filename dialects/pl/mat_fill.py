"""Filling a tile in Mat with one value."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, traits_def

from pypto_mlir.dialects.dtypes import FLOATS, SCALAR_TYPES, X8, X16, X32
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import MemorySpace, TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidTile


@irdl_op_definition
class ExpandsMatOp(PipedOp):
    """Sets every element of the declared shape of a Mat tile to `value`, whatever is valid.

    It is a write on pipe MTE2, as a load is. A slice that leaves Mat faults.

    ```mlir
    pl.expands_mat %tile, %zero
    ```
    """

    name = "pl.expands_mat"
    SOURCE_NAME: ClassVar = "pl.expands"
    DTYPES: ClassVar = (*X8, *X16, *X32, *FLOATS)
    CORE: ClassVar = Core.CUBE

    out = operand_def(TileType)
    value = operand_def()

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.MTE2

    def verify_(self) -> None:
        tile = tile_type_of(self.out)
        if tile.space is not MemorySpace.Mat:
            self.reject(f"takes a Mat tile, not one in {tile.space.name}", InvalidTile)
        self.check_dtype(tile.dtype)
        self.check_type("value", self.value, SCALAR_TYPES[tile.dtype])
