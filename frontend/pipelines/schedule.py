"""The schedule that the device gives a pipelined kernel: its loops, stages and handovers.

Each trip of a pipelined loop is a task. While the loop is in trip `t`, a stage with the delay `d`
works on task `t - d`.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import program_uses
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import InvalidVal, Position
from pypto_mlir.frontend.pipelines.outline import (
    Outline,
    SharedGroup,
    StageCall,
    Statement,
    order_of,
)
from pypto_mlir.passes.analysis.flow import reachable

SlotChoice = pl.GroupAccessOp | pl.SlotOp
_Reference = pl.TileType | pl.TileGroupType | pl.TensorType | pl.PtrType


class Stage(NamedTuple):
    call: StageCall
    number: int
    """Its place in the loop, from 0."""
    delay: int


class Handover(NamedTuple):
    """A shared group, and the stages of one loop that use it, in their order."""

    group: SharedGroup
    stages: list[Stage]

    @property
    def slots_needed(self) -> int:
        """How many tasks have data in the group at once."""
        return self.stages[-1].delay - self.stages[0].delay + 1

    @property
    def slots(self) -> int:
        return self.group.slots or self.slots_needed


class PipelinedLoop(NamedTuple):
    statement: Statement
    stages: list[Stage]
    handovers: list[Handover]


def _passed_on(op: Operation) -> list[SSAValue]:
    """The values through which an op gives access to the tiles or tensors that it is given."""
    if isinstance(op, pl.SetOp):
        return [op.cell]
    return [result for result in op.results if isinstance(result.type, _Reference)]


def uses_of(group: Iterable[SSAValue]) -> Iterator[Operation]:
    """The ops that choose a slot of a group or touch its bytes, under whatever name or view."""
    views = reachable(
        group,
        lambda view: (value for use in view.uses for value in _passed_on(use.operation)),
    )
    for op in (use.operation for view in views for use in program_uses(view)):
        is_descriptor_op = isinstance(op, pl.ExtentOp | pl.SetValidShapeOp | pl.SetStrideOp)
        if isinstance(op, SlotChoice) or not (is_descriptor_op or _passed_on(op)):
            yield op


def _delay(number: int, preload: int) -> int:
    return preload * (number // 2) + number % 2 if preload else 0


def pipelined_loops(outline: Outline, preload: int | Sequence[int]) -> list[PipelinedLoop]:
    """The innermost `pl.range` loops around the stage calls, in source order."""
    calls_in = defaultdict[Position, list[StageCall]](list)
    for position in sorted(outline.calls, key=order_of):
        if loops := outline.around(position, ast.For):
            calls_in[loops[-1].position].append(outline.calls[position])
    preloads = [preload] * len(calls_in) if isinstance(preload, int) else preload
    if calls_in and len(preloads) != len(calls_in):
        raise InvalidVal(
            f"preload is {list(preloads)}, but the kernel has {len(calls_in)} pipelined "
            f"loop{'s' * (len(calls_in) > 1)}; give one entry per loop, or one integer for all"
        )
    users = {
        group: {outline.call_around(position_of(op)) for op in uses_of(group.values)}
        for group in outline.groups.values()
    }
    found: list[PipelinedLoop] = []
    for (position, calls), ahead in zip(calls_in.items(), preloads, strict=False):
        stages = [Stage(call, number, _delay(number, ahead)) for number, call in enumerate(calls)]
        handovers = [
            Handover(group, using)
            for group in users
            if (using := [stage for stage in stages if stage.call in users[group]])
        ]
        found.append(PipelinedLoop(outline.statements[position], stages, handovers))
    return found
