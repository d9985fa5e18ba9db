"""Requests for a check, as stored IR spells them. `check-upgrade` turns them into subscriptions."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, StringAttr
from xdsl.irdl import irdl_op_definition, prop_def, traits_def

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.placement import InKernel


class MarkerOp(CheckOp, ABC):
    """Asks for a check of the whole module, so it means the same wherever a pass leaves it."""

    traits = traits_def(InKernel())


class WatchOp(MarkerOp, ABC):
    """A marker that stands next to an op which the check observes, other `check` ops aside."""

    SUBJECTS: ClassVar[tuple[type[Op], ...]]
    LOOKS_BACK: ClassVar[bool] = False

    def verify_(self) -> None:
        subject = self
        while isinstance(subject, CheckOp):
            subject = subject.prev_op if self.LOOKS_BACK else subject.next_op
        if not isinstance(subject, self.SUBJECTS):
            side = "after" if self.LOOKS_BACK else "before"
            found = f"'{subject.name}'" if subject else "nothing"
            self.reject(f"stands {side} {found}, which it cannot watch; move or remove it")


@irdl_op_definition
class AccessOp(WatchOp):
    """Asks for `check-races`, before an op that reads or writes memory.

    ```mlir
    check.access
    pl.load %tile, %x[%row, %column]
    ```
    """

    name = "check.access"
    SUBJECTS: ClassVar = (pl.PipedOp, pl.SsbufOp)


@irdl_op_definition
class ExtentOp(WatchOp):
    """Asks for `check-extents`, before an op that may run past a tensor or a tile."""

    name = "check.extent"
    SUBJECTS: ClassVar = (pl.PipedOp, pl.SetValidShapeOp, pl.SliceOp)


@irdl_op_definition
class BeforeOp(WatchOp):
    """Asks for `check-races`, before a sync or an op with a phase."""

    name = "check.before"
    SUBJECTS: ClassVar = (pl.SyncOp, pl.ProductOp, pl.CopyingOp)


@irdl_op_definition
class AfterOp(WatchOp):
    """Asks for `check-races`, after a wait for other cores or an op with a phase."""

    name = "check.after"
    SUBJECTS: ClassVar = BeforeOp.SUBJECTS
    LOOKS_BACK: ClassVar = True


@irdl_op_definition
class FinishOp(MarkerOp):
    """Asks for `check-races`, at the end of a section."""

    name = "check.finish"


@irdl_op_definition
class ConstantOp(MarkerOp):
    """Asks for nothing: the frontend warns of a float constant with many decimals."""

    name = "check.constant"

    value = prop_def(FloatAttr)
    label = prop_def(StringAttr)
