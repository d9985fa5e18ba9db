"""The locks that `auto_mutex` stands for, once `pl-auto-mutex` has made them explicit."""

from abc import ABC

from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def

from pypto_mlir.dialects.effects import SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.pipes import PipeAttr, PipeType
from pypto_mlir.dialects.pl.sync import SyncOp
from pypto_mlir.dialects.pl.types import TileType


class TileMutexOp(SyncOp, ABC):
    """Locks or unlocks every mutex id that some tiles carry, each id once.

    A tile carries the ids of the slot that it comes from, which only the run may tell. A tile
    from `pl.make_tile`, or from a group without ids, carries none.
    """

    tiles = var_operand_def(TileType)
    pipe = prop_def(PipeAttr)

    def verify_(self) -> None:
        if not self.tiles:
            self.reject("has no tiles; list at least one")
        if self.pipe.data is PipeType.ALL:
            self.reject("needs a single pipe, not ALL")

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()


@irdl_op_definition
class LockTilesOp(TileMutexOp):
    """Takes each mutex of the tiles, as `pl.mutex_lock` does.

    ```mlir
    pl.lock_tiles [%out, %source] pipe(v)
    ```
    """

    name = "pl.lock_tiles"


@irdl_op_definition
class UnlockTilesOp(TileMutexOp):
    """Releases each mutex of the tiles, as `pl.mutex_unlock` does."""

    name = "pl.unlock_tiles"
