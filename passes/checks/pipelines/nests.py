"""Finding the pipelined loops of a kernel, and the loops around them that share their tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.placement import core_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type


class NoSchedule(Exception):
    """What the device would do with a kernel is not known, so it keeps the serial order."""

    def __init__(self, cause: Operation | None = None) -> None:
        self.cause = cause
        """The op that the author would have to change, if there is just one."""


class Nest(NamedTuple):
    """A pipelined loop on one kind of core."""

    root: Operation
    """The outermost of the loops through whose trips the tasks are numbered."""
    depth: int
    """How many those loops are."""
    stages: list[pl.StageOp]
    repeats: bool
    """Whether it takes turns with another pipelined loop, in a loop around both."""

    def delay_of(self, op: Operation) -> int:
        return next((stage.delay.data for stage in self.stages if stage.is_ancestor(op)), 0)

    def defines(self, value: SSAValue) -> bool:
        return self.root.is_ancestor(value.owner)


class Pipeline(NamedTuple):
    """A pipelined loop on all cores."""

    stages: list[pl.StageOp]
    nests: list[Nest]


def arguments_of(stage: pl.StageOp) -> list[SSAValue]:
    """The values from outside a stage that it uses."""
    operands = dict.fromkeys(value for op in ops_in(stage) for value in op.operands)
    return [value for value in operands if not stage.is_ancestor(value.owner)]


def pipelines_of(kernel: pl.KernelOp) -> list[Pipeline]:
    _require(all(isinstance(op, pl.SectionOp) for op in kernel.body.block.ops))
    by_loop = defaultdict[int, list[pl.StageOp]](list)
    for stage in ops_of_type(kernel, pl.StageOp):
        by_loop[stage.loop.data].append(stage)
    return [_pipeline(sorted(all_, key=lambda op: op.number.data)) for all_ in by_loop.values()]


def _require(condition: bool) -> None:
    if not condition:
        raise NoSchedule


def _loops_around(op: Operation) -> list[Operation]:
    return [outer for outer in ancestors(op) if isinstance(outer, pl.ForOp | pl.LoopOp)]


def _pipeline(stages: list[pl.StageOp]) -> Pipeline:
    _require([stage.number.data for stage in stages] == list(range(len(stages))))
    _require(stages[0].delay.data == 0)
    for stage, following in pairwise(stages):
        _require(core_of(stage) is not core_of(following))
        _require(stage.delay.data <= following.delay.data)
    for stage in stages:
        _check_stage(stage, stages)
    if len(stages) == 1:
        return Pipeline(stages, [])
    series = stages[0::2], stages[1::2]
    # One kind of core may not see another pipelined loop, but both must finish at the same point.
    depth = min(sum(_holds_only(loop, own) for loop in _loops_around(own[0])) for own in series)
    _require(depth > 0)
    return Pipeline(stages, [_nest(own, depth) for own in series])


def _holds_only(loop: Operation, stages: Sequence[pl.StageOp]) -> bool:
    return ops_of_type(loop, pl.StageOp) == stages


def _check_stage(stage: pl.StageOp, stages: Sequence[pl.StageOp]) -> None:
    _require(_has_no_exit(stage) and ops_of_type(stage, pl.StageOp) == [stage])
    _require(not any(isinstance(value.type, pl.CellType) for value in arguments_of(stage)))
    for event in ops_of_type(stage, pl.AwaitStageOp):
        _require(event.number.data in range(1 - stage.number.data % 2, len(stages), 2))
        _require(turn_awaited(event, stages) < (0, stage.number.data))


def turn_awaited(event: pl.AwaitStageOp, stages: Sequence[pl.StageOp]) -> tuple[int, int]:
    """The beat, counted from that of the wait, and the stage in which an event is set."""
    waiter, setter = event.parent_op(), stages[event.number.data]
    assert isinstance(waiter, pl.StageOp)
    return setter.delay.data - waiter.delay.data - event.lag.data, setter.number.data


def _has_no_exit(op: Operation) -> bool:
    return all(op.is_ancestor(exit_.path[-1]) for exit_ in ops_of_type(op, pl.ExitOp))


def _nest(stages: list[pl.StageOp], depth: int) -> Nest:
    loops = _loops_around(stages[0])
    root = loops[depth - 1]
    if isinstance(scope := root.parent_op(), pl.ScopeOp) and scope.label.data == "break":
        root = scope
    _require(isinstance(loops[0], pl.ForOp) and _has_no_exit(root) and _holds_only(root, stages))
    # Every beat must give each stage its turn.
    _require(all(stage.parent is stages[0].parent for stage in stages))
    ops = list(stages[0].parent.ops if stages[0].parent else ())
    _require(all(map(_has_no_exit, ops[ops.index(stages[0]) : ops.index(stages[-1])])))
    return Nest(root, depth, stages, depth < len(loops))
