"""Bounds that no access to memory shows. Those of accesses are checked by subscription."""

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def, traits_def

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.effects import TILE_DESCRIPTORS, Effects
from pypto_mlir.dialects.placement import InKernel


@irdl_op_definition
class SliceStartOp(CheckOp):
    """Warns if a slice that starts at `row` and `column` is outside the valid shape of `source`.

    It is an error if that is not the corner of a block of an NZ or ZN tile.

    ```mlir
    check.slice_start %tile, %row, %column
    ```
    """

    name = "check.slice_start"

    source = operand_def(pl.TileType)
    row = operand_def(i64)
    column = operand_def(i64)

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return [*super().effects(), TILE_DESCRIPTORS.read(self.source)]
