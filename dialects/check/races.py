"""Watching accesses and synchronisation, to find races between pipes and between cores."""

from abc import ABC
from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition, traits_def, var_operand_def

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.placement import InKernel


class WatchOp(Op, ABC):
    """Is about the next op, or for `check.after` the previous one, that is not a `check` op."""

    SUBJECTS: ClassVar[tuple[type[Op], ...]]
    LOOKS_BACK: ClassVar[bool] = False

    traits = traits_def(InKernel())

    @property
    def subject(self) -> Any:
        op = self
        while op is not None and op.name.startswith("check."):
            op = op.prev_op if self.LOOKS_BACK else op.next_op
        return op

    def verify_(self) -> None:
        if not isinstance(subject := self.subject, self.SUBJECTS):
            side = "after" if self.LOOKS_BACK else "before"
            found = f"'{subject.name}'" if subject else "nothing"
            self.reject(f"stands {side} {found}, which it cannot watch; move or remove it")


@irdl_op_definition
class AccessOp(WatchOp):
    """Records the bytes that an op reads and writes, and reports those that it races for.

    ```mlir
    check.access
    pl.load %tile, %x[%row, %column]
    ```
    """

    name = "check.access"
    SUBJECTS: ClassVar = (pl.PipedOp, pl.SsbufOp)


@irdl_op_definition
class ExtentOp(WatchOp):
    """Reports an op that runs past a tensor, a row of one, or a tile's declared shape."""

    name = "check.extent"
    SUBJECTS: ClassVar = (pl.PipedOp, pl.SetValidShapeOp, pl.SliceOp)


@irdl_op_definition
class BeforeOp(WatchOp):
    """Follows a flag, a mutex, a barrier, a signal or a phase, as far as the op's start."""

    name = "check.before"
    SUBJECTS: ClassVar = (pl.SyncOp, pl.ProductOp, pl.CopyingOp)


@irdl_op_definition
class AfterOp(WatchOp):
    """Follows what happens once a wait for other cores, or an op with a phase, has ended."""

    name = "check.after"
    SUBJECTS: ClassVar = BeforeOp.SUBJECTS
    LOOKS_BACK: ClassVar = True


@irdl_op_definition
class OutputsOp(Op):
    """Lists all arguments that the kernel may write. Reads of other memory need no record.

    ```mlir
    check.outputs [%y, %workspace]
    ```
    """

    name = "check.outputs"

    arguments = var_operand_def(pl.TensorType | pl.PtrType)

    traits = traits_def(InKernel())


@irdl_op_definition
class FinishOp(Op):
    """A core ends. Reports the flags that are still set and the mutexes that are still held."""

    name = "check.finish"

    traits = traits_def(InKernel())
