"""What a warp keeps while it is suspended. `simt-split-at-barriers` inserts these ops."""

from abc import ABC

from xdsl.dialects.builtin import IntAttr, i32
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def

from pypto_mlir.dialects.effects import CONTROL, VARIABLES, Effects
from pypto_mlir.dialects.simt.base import ThreadOp


@irdl_op_definition
class ResumePointOp(ThreadOp):
    """0 when the warp starts, and later the `resume_at` of the op at which it last left.

    A warp that leaves its function without having run such an op has ended.
    """

    name = "simt.resume_point"

    result = result_def(i32)

    def effects(self) -> Effects:
        return [CONTROL.read()]


class FrameOp(ThreadOp, ABC):
    """Accesses the warp's frame, which has a slot for each number and type."""

    slot = prop_def(IntAttr)

    def verify_(self) -> None:
        self.dtype_of((*self.operands, *self.results)[0])


@irdl_op_definition
class SpillOp(FrameOp):
    """Keeps a value in a slot.

    ```mlir
    simt.spill %total slot(0)
    ```
    """

    name = "simt.spill"

    value = operand_def()

    def effects(self) -> Effects:
        return [VARIABLES.write()]


@irdl_op_definition
class ReloadOp(FrameOp):
    """What the warp has last spilled to a slot, or any value if it has spilled none."""

    name = "simt.reload"

    result = result_def()

    def effects(self) -> Effects:
        return [VARIABLES.read()]
