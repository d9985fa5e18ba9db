"""Synchronisation between cores. A wait suspends the whole core, whatever pipe it names.

If every unfinished core of a launch is waiting, the launch faults and says what each waits for.
"""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.effects import CONTROL, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.kernel import KernelOp
from pypto_mlir.dialects.pl.pipes import PipeAttr
from pypto_mlir.dialects.pl.sync import EVENT_COUNT, SyncOp
from pypto_mlir.dialects.placement import Core, core_of
from pypto_mlir.errors import InvalidOperation, OutOfRange


class CrossCoreSyncMode(Enum):
    INTER_BLOCK = 0
    INTER_SUBBLOCK = 1
    INTRA_BLOCK = 2
    UNICAST_BLOCK = 3


class SyncCoreType(Enum):
    AIV_ONLY = auto()
    AIC_ONLY = auto()
    MIX = auto()

    def includes(self, core: Core) -> bool:
        return self is not (SyncCoreType.AIC_ONLY if core is Core.VECTOR else SyncCoreType.AIV_ONLY)


@irdl_attr_definition
class CrossCoreSyncModeAttr(KeywordAttr[CrossCoreSyncMode]):
    name = "pl.sync_mode"


@irdl_attr_definition
class SyncCoreTypeAttr(KeywordAttr[SyncCoreType]):
    name = "pl.core_type"


class CrossCoreOp(SyncOp, ABC):
    """Sets or waits for an event: a counting semaphore between cores. Ids are 0 to 15.

    `intra_block` pairs a block's cube core with both of its vector cores. `unicast_block` shares
    those counters, and the cube core picks one vector core by adding 16 times its number to the id.
    With `inter_subblock` and `inter_block`, a core's n-th wait passes once both vector cores of the
    block, or all launched cores of its kind, have made n sets.
    """

    event_id = operand_def(i64)
    pipe = prop_def(PipeAttr)
    sync_mode = prop_def(
        CrossCoreSyncModeAttr, default_value=CrossCoreSyncModeAttr(CrossCoreSyncMode.INTRA_BLOCK)
    )

    @property
    def event_count(self) -> int:
        picks_core = self.sync_mode.data is CrossCoreSyncMode.UNICAST_BLOCK
        return 2 * EVENT_COUNT if picks_core and core_of(self) is not Core.VECTOR else EVENT_COUNT

    def misplacement(self, core: Core) -> str | None:
        """Only the mode can be misplaced. The pipe just says when the device sends or stalls."""
        if self.sync_mode.data is CrossCoreSyncMode.INTER_SUBBLOCK and core is Core.CUBE:
            return (
                f"'{self.name}' in mode INTER_SUBBLOCK joins two vector cores; move it into "
                "pl.section_vector()"
            )
        return None

    def verify_(self) -> None:
        self.check_id("event_id", self.event_count)


@irdl_op_definition
class SetCrossCoreOp(CrossCoreOp):
    """Signals an event to other cores. It never blocks.

    ```mlir
    pl.set_cross_core %event pipe(fix)
    ```
    """

    name = "pl.set_cross_core"


@irdl_op_definition
class WaitCrossCoreOp(CrossCoreOp):
    """Waits for an event from other cores, and consumes one set of it."""

    name = "pl.wait_cross_core"


@irdl_op_definition
class SyncAllOp(SyncOp):
    """A reusable barrier for the cores of `core_type` in all blocks. Other cores pass at once.

    It opens when all of them have arrived, or `arrivals` of them if that is given and not 0.

    ```mlir
    pl.sync_all core_type(aiv_only)
    ```
    """

    name = "pl.sync_all"

    arrivals = opt_operand_def(i64)
    core_type = prop_def(SyncCoreTypeAttr)

    def verify_(self) -> None:
        if self.arrivals is not None and (constant_int(self.arrivals) or 0) < 0:
            self.reject("needs a number of cores that is not negative", OutOfRange)

    def verify_in_kernel(self, kernel: KernelOp) -> None:
        if (
            self.properties.get("core_type") == SyncCoreTypeAttr(SyncCoreType.MIX)
            and len(kernel.cores) == 1
        ):
            only = "AIV_ONLY" if kernel.cores == [Core.VECTOR] else "AIC_ONLY"
            self.reject(
                "with core_type MIX would hang the device in a kernel that is not mixed; pass "
                f"core_type=pl.SyncCoreType.{only}",
                InvalidOperation,
            )


@irdl_op_definition
class SyncBlockOp(SyncOp):
    """A reusable barrier for the cores of one block. It orders the stages of a pipeline."""

    name = "pl.sync_block"


TILE_OP_WORK = 1 << 12
WORK_PER_CHECK = 1 << 18


@irdl_op_definition
class PollOp(Op):
    """A safepoint, where the host can interrupt the kernel. It accounts for some `work`.

    Work is counted in scalar ops, and is by default that of a tile op. Only after a good deal of it
    does a poll look whether its block is cancelled, or whether Python is due to handle signals.

    With `yields` it lets other cores run now and then, since the loop may be waiting for what
    they write, or with `at_once` every time. `across_blocks` says that those may be in any block.

    ```mlir
    pl.poll work(%count) yields across_blocks
    ```
    """

    name = "pl.poll"

    work = opt_operand_def(i64)
    yields = opt_prop_def(UnitAttr)
    across_blocks = opt_prop_def(UnitAttr)
    at_once = opt_prop_def(UnitAttr)

    def effects(self) -> Effects:
        """A poll lets other cores run, which may write the memory that this one is waiting on."""
        return [CONTROL.write(), SYNCHRONIZATION.write()]
