"""Barriers, fences, and loops that wait for other threads."""

from abc import ABC
from enum import Enum, auto

from xdsl.dialects.builtin import IntAttr, UnitAttr, i1
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def, prop_def

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.effects import CONTROL, MAY_FAULT, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.simt.base import PredicatedOp, ThreadOp
from pypto_mlir.errors import OutOfRange


class Scope(Enum):
    BLOCK = auto()
    GRID = auto()


@irdl_attr_definition
class ScopeAttr(KeywordAttr[Scope]):
    name = "simt.scope"


class SuspendingOp(PredicatedOp, ABC):
    """An op at which other warps run.

    With `resume_at` it only notes why the warp is about to leave its function, and what
    `simt.resume_point` is to give when it comes back; see `simt-split-at-barriers`.
    """

    resume_at = opt_prop_def(IntAttr)

    def verify_(self) -> None:
        if self.resume_at is not None and not 0 < self.resume_at.data < 1 << 31:
            self.reject(f"resumes at {self.resume_at.data}, which is no positive i32", OutOfRange)

    def effects(self) -> Effects:
        return [SYNCHRONIZATION.write(), CONTROL.write(), MAY_FAULT]


@irdl_op_definition
class BarrierOp(SuspendingOp):
    """Waits until every thread of the block, or of the grid, is at this very op.

    What they wrote before is then visible to all of them. If some threads miss it, the others go
    on once every warp has come to some barrier or ended, and checked mode reports that. A barrier
    of the grid faults unless each block has a core to itself, or if a whole block misses it.

    With `polled` it is part of a loop that may be waiting, so passing it is no progress.

    ```mlir
    simt.barrier scope(block)
    ```
    """

    name = "simt.barrier"

    scope = prop_def(ScopeAttr)
    polled = opt_prop_def(UnitAttr)


@irdl_op_definition
class PollOp(SuspendingOp):
    """Ends a trip of a loop that may be waiting, and lets other warps and cores run.

    `advanced` says whether the trip has changed a variable that steers the loop. A trip that has
    changed none, no memory and no lane's being active will repeat until another thread writes
    something. If all that still run are in such loops, the launch faults. `simt-insert-polls`
    inserts it.

    ```mlir
    simt.poll %advanced
    ```
    """

    name = "simt.poll"

    advanced = operand_def()

    def verify_(self) -> None:
        super().verify_()
        self.check_element("operand", self.advanced, i1)


@irdl_op_definition
class PauseOp(SuspendingOp):
    """Lets the block's other warps run. It orders nothing; see `simt-interleave-warps`."""

    name = "simt.pause"


@irdl_op_definition
class FenceOp(PredicatedOp):
    """Makes the thread's earlier accesses visible before its later ones, to its block or to all.

    It waits for nobody.

    ```mlir
    simt.fence scope(grid)
    ```
    """

    name = "simt.fence"

    scope = prop_def(ScopeAttr)

    def effects(self) -> Effects:
        return [SYNCHRONIZATION.write()]


@irdl_op_definition
class NopOp(ThreadOp):
    """A delay, which orders nothing. It marks the loop around it as one that may be waiting.

    ```mlir
    simt.nop cycles(100)
    ```
    """

    name = "simt.nop"

    cycles = prop_def(IntAttr)

    def verify_(self) -> None:
        if not 0 <= (count := self.cycles.data) < 1 << 31:
            self.reject(f"takes 0 to {(1 << 31) - 1} cycles, not {count}", OutOfRange)

    def effects(self) -> Effects:
        return [CONTROL.write()]
