"""The barriers that give a pipelined kernel its serial order.

The cores of a block meet after each stage, and those of all blocks between two pipelined loops.
"""

import ast
from collections.abc import Iterator
from itertools import pairwise

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import Position
from pypto_mlir.frontend.emission import Iteration
from pypto_mlir.frontend.pipelines.outline import Outline, order_of
from pypto_mlir.frontend.pipelines.schedule import PipelinedLoop

_ONLY = {Core.CUBE: pl.SyncCoreType.AIC_ONLY, Core.VECTOR: pl.SyncCoreType.AIV_ONLY}

_Landmarks = dict[Core, dict[Position | None, Operation]]
"""On each kind of core, the op of each loop and the barrier that ends each section."""


def is_needed_after(iteration: Iteration, section: Position) -> bool:
    """Whether an earlier translation found that a section which names no stage needs a barrier."""
    return (pl.SyncBlockOp, section) in iteration.facts


def _section_around(outline: Outline, position: Position) -> Position | None:
    return next((section.position for section in outline.around(position, ast.With)), None)


def _ordered_sections(outline: Outline, loops: list[PipelinedLoop]) -> Iterator[Position]:
    """The sections that call a stage, and those that always run between two stages."""
    yield from filter(None, (_section_around(outline, call) for call in outline.calls))
    sections = [s.position for s in outline.statements.values() if isinstance(s.node, ast.With)]
    for loop in loops:
        first, last = (order_of(loop.stages[end].call.position) for end in (0, -1))
        for section in sections:
            if (
                first < order_of(section) < last
                and not outline.call_around(section)
                and outline.around(section, ast.If, ast.For, ast.While)[-1] == loop.statement
            ):
                yield section


def complete(iteration: Iteration, kernel: pl.KernelOp, loops: list[PipelinedLoop]) -> None:
    outline = iteration.shared(Outline)
    landmarks: _Landmarks = {
        section.core.data: {
            position_of(op): op
            for op in section.walk()
            if isinstance(op, pl.ForOp | pl.SyncBlockOp)
        }
        for section in kernel.body.block.ops
        if isinstance(section, pl.SectionOp)
    }
    for section in _ordered_sections(outline, loops):
        is_ended = all(section in ops for ops in landmarks.values())
        if not is_ended and not is_needed_after(iteration, section):
            iteration.facts[pl.SyncBlockOp, section] = iteration.has_new_facts = True
    for first, second in pairwise(loop.statement.position for loop in loops):
        # The other kind of core sees nothing of a loop in a section, but for that section's end.
        sections = _section_around(outline, first), _section_around(outline, second)
        if sections[0] != sections[1]:
            first, second = sections[0] or first, sections[1] or second
        _separate(landmarks, first, second)


def _last_before(first: Operation, second: Operation) -> Operation | None:
    """The outermost op around `first` that `second` follows, unless neither follows the other."""
    holders = {op.parent: op for op in (second, *ancestors(second))}
    op = next(op for op in (first, *ancestors(first)) if op.parent in holders)
    return None if holders[op.parent] is op else op


def _separate(landmarks: _Landmarks, first: Position, second: Position) -> None:
    """Makes the cores that pass both positions meet those of all other blocks in between."""
    cores = [core for core, ops in landmarks.items() if first in ops and second in ops]
    for core in cores:
        if last := _last_before(landmarks[core][first], landmarks[core][second]):
            builder = Builder(InsertPoint.after(last), landmarks[core][first].location)
            core_type = pl.SyncCoreType.MIX if len(cores) > 1 else _ONLY[core]
            builder.op(pl.SyncAllOp, None, core_type=core_type)
