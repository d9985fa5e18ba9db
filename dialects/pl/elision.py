"""What the passes that elide copies leave in the IR. None of it changes a value."""

from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, traits_def

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    ON_CHIP_MEMORY,
    TENSOR_DESCRIPTORS,
    TILE_DESCRIPTORS,
    VARIABLES,
    Effects,
)
from pypto_mlir.dialects.pl.memory import TransferOp
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.dialects.placement import Core, InKernel


@irdl_op_definition
class RecallTilesOp(Op):
    """Makes every copy that a transfer marked `borrows` has put off.

    ```mlir
    pl.recall_tiles
    ```
    """

    name = "pl.recall_tiles"

    traits = traits_def(InKernel(Core.VECTOR))

    def effects(self) -> Effects:
        return [GLOBAL_MEMORY.read(), ON_CHIP_MEMORY.write()]


@irdl_op_definition
class ExpectStoreOp(TransferOp):
    """Announces a store, so that the next op on the tile may write straight to the tensor.

    The store must follow with the same valid shape, and nothing before it may read a tensor or
    fault. With `in_tiles` it is a `pl.store_tile`.

    ```mlir
    pl.expect_store %tile, %y[%row, %column] borrows
    ```
    """

    name = "pl.expect_store"
    WRITES_TENSOR: ClassVar = True

    in_tiles = opt_prop_def(UnitAttr)

    @property
    def counts_tiles(self) -> bool:
        return self.in_tiles is not None

    def verify_(self) -> None:
        super().verify_()
        if not self.borrows:
            self.reject("announces only a store that is marked 'borrows'")

    def effects(self) -> Effects:
        return [
            TILE_DESCRIPTORS.read(self.tile),
            TENSOR_DESCRIPTORS.read(self.tensor),
            VARIABLES.write(),
        ]


@irdl_op_definition
class GuardStoreOp(Op):
    """Withdraws the `pl.expect_store` of a tile unless `condition` holds.

    ```mlir
    pl.guard_store %tile, %is_in_range
    ```
    """

    name = "pl.guard_store"

    tile = operand_def(TileType)
    condition = operand_def(i1)

    traits = traits_def(InKernel(Core.VECTOR))

    def effects(self) -> Effects:
        return [VARIABLES.write()]
