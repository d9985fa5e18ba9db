"""Running a pipelined loop in the device's order, and what the checker must know of that order.

A beat is one trip of the loop, or one of those after it that finish the last tasks. Each core
counts its beats, and a stage with the delay `d` works in beat `t` on task `t - d`.
"""

from abc import ABC

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
)

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.effects import (
    CONTROL,
    INSTRUMENTATION,
    SYNCHRONIZATION,
    TENSOR_DESCRIPTORS,
    TILE_DESCRIPTORS,
    Effects,
)
from pypto_mlir.dialects.limits import MAX_STRUCT_BYTES
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import OutOfRange


@irdl_op_definition
class UnscheduledOp(CheckOp):
    """Warns that a pipelined kernel is checked in its serial order, the device's being unknown."""

    name = "check.unscheduled"

    traits = traits_def(InKernel())


class ScheduleOp(CheckOp, ABC):
    """Moves a core on in the schedule.

    With `after`, it then waits for the other kind of core to be past that stage, `beats_ago` back.
    """

    after = opt_prop_def(IntAttr)
    beats_ago = prop_def(IntAttr, default_value=IntAttr(0))

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        numbers = {name: getattr(self, name, None) for name in ("number", "delay")}
        pl.check_stage(self, **{name: value.data for name, value in numbers.items() if value})

    def effects(self) -> Effects:
        return [*INSTRUMENTATION.update(), *SYNCHRONIZATION.update(), CONTROL.write()]


@irdl_op_definition
class BeginStageOp(ScheduleOp):
    """A stage's turn in this beat has come, whether or not it has a task.

    ```mlir
    check.begin_stage number(1) delay(1) after(0) beats_ago(0)
    ```
    """

    name = "check.begin_stage"

    number = prop_def(IntAttr)
    delay = prop_def(IntAttr)


@irdl_op_definition
class EndStageOp(ScheduleOp):
    """A stage's turn is over."""

    name = "check.end_stage"

    number = prop_def(IntAttr)


@irdl_op_definition
class EndBeatOp(ScheduleOp):
    """A beat is over. Only the last `delay` tasks may be unfinished.

    With none, and no `after`, all cores of the block meet here. That is no happens-before edge.
    """

    name = "check.end_beat"

    delay = prop_def(IntAttr)


class StageEventOp(CheckOp, ABC):
    """One end of a happens-before edge between the cube core and each of its vector cores."""

    event = prop_def(IntAttr)
    pipe = prop_def(pl.PipeAttr)

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        pl.check_single_pipes(self)


@irdl_op_definition
class SetEventOp(StageEventOp):
    """Sets an event for the running task, once the earlier work on `pipe` is done."""

    name = "check.set_event"


@irdl_op_definition
class WaitEventOp(StageEventOp):
    """Orders later work on `pipe` after the set for the task `lag` back, if that has been made.

    ```mlir
    check.wait_event lag(2) event(0) pipe(fix)
    ```
    """

    name = "check.wait_event"

    lag = prop_def(IntAttr)


class DescriptorOp(CheckOp, ABC):
    """Tells of the valid shape of a tile or of a group's slots, or of a tensor's transfer strides.

    `label` is the name of the op that is concerned.
    """

    target = operand_def(pl.TileType | pl.TileGroupType | pl.TensorType)
    label = prop_def(StringAttr)

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        is_tensor = isinstance(self.target.type, pl.TensorType)
        state = TENSOR_DESCRIPTORS if is_tensor else TILE_DESCRIPTORS
        return [*INSTRUMENTATION.update(), state.read(self.target)]


@irdl_op_definition
class DescriptorWrittenOp(DescriptorOp):
    """An op has just made or set a descriptor.

    ```mlir
    check.descriptor_written %tile label("pl.set_validshape")
    ```
    """

    name = "check.descriptor_written"


@irdl_op_definition
class DescriptorReadOp(DescriptorOp):
    """An op is about to depend on a descriptor."""

    name = "check.descriptor_read"


@irdl_op_definition
class SlotTakenOp(CheckOp):
    """A slot has just been taken by a cursor that several stages share.

    `step` is 1 for `pl.next`, 0 for `pl.current` and -1 for `pl.previous`.

    ```mlir
    check.slot_taken %ring step(1)
    ```
    """

    name = "check.slot_taken"

    group = operand_def(pl.TileGroupType)
    step = prop_def(IntAttr)

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        if self.step.data not in (-1, 0, 1):
            self.reject(f"has step {self.step.data}, but it must be -1, 0 or 1")

    def effects(self) -> Effects:
        return [*INSTRUMENTATION.update(), TILE_DESCRIPTORS.read(self.group)]


@irdl_op_definition
class VariableAccessOp(CheckOp):
    """An op has just read or written `size` bytes of an array or a struct that stages share.

    They start `offset + index * size` bytes into it. `label` is the name of that op.

    ```mlir
    check.variable_access %rows index(%i) offset(0) size(8) label("pl.set_item") writes
    ```
    """

    name = "check.variable_access"

    variable = operand_def(pl.StructType | pl.StructArrayType | pl.ArrayType)
    index = opt_operand_def(i64)
    offset = prop_def(IntAttr)
    size = prop_def(IntAttr)
    label = prop_def(StringAttr)
    writes = opt_prop_def(UnitAttr)

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        if not (0 <= self.offset.data < self.offset.data + self.size.data <= MAX_STRUCT_BYTES):
            self.reject(f"needs one or more of the first {MAX_STRUCT_BYTES} bytes", OutOfRange)
