"""The stages of a pipelined kernel.

Its meaning is the serial one: each stage ends, on every core of the block, before the next begins.
So the cores meet after each section that calls a stage, also those that skip the section. The
schedule that the device has instead goes into the IR too, for checked mode.
"""

import ast
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region

from pypto_mlir.dialects import pl
from pypto_mlir.errors import InvalidOperation
from pypto_mlir.frontend.emission import Iteration, in_simt_code
from pypto_mlir.frontend.pipelines import barriers, events, rules
from pypto_mlir.frontend.pipelines.outline import Outline, StageCall
from pypto_mlir.frontend.pipelines.schedule import PipelinedLoop, pipelined_loops
from pypto_mlir.frontend.recording import recorder
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.walker import Frame

STAGES = WeakSet[Any]()


def _named_by(node: ast.expr, frame: Frame) -> Any:
    """The object that a dotted name is sure to hold, found without emitting anything."""
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_named_by(node.value, frame), node.attr, None)
    return frame.peek(node.id) if isinstance(node, ast.Name) else None


def end_section(section: ast.With, frame: Frame) -> None:
    builder = frame.emitter
    if builder.iteration.is_pipelined and frame.reachable:
        calls = (node.func for node in ast.walk(section) if isinstance(node, ast.Call))
        is_named = any(_named_by(callee, frame) is stage for callee in calls for stage in STAGES)
        if is_named or barriers.is_needed_after(builder.iteration, builder.position):
            builder.op(pl.SyncBlockOp)


@contextmanager
def calling(callee: Source, caller: Frame) -> Iterator[None]:
    """Surrounds the call of a helper, which may be a stage."""
    builder = caller.emitter
    may_be_stage = builder.iteration.is_pipelined and not in_simt_code()
    is_stage = may_be_stage and recorder().read(callee.function, "({owner} in {key})", STAGES)
    if not is_stage:
        yield
        return
    _check_call(callee, caller)
    outline, position = builder.iteration.shared(Outline), builder.position
    core = builder.core if builder.in_section else None
    outline.calls[position] = StageCall(position, callee.function, core)
    body = pl.ScopeOp.create(properties={"label": StringAttr("stage")}, regions=[Region(Block())])
    outline.bodies.setdefault(position, []).append(builder.insert(body))
    with builder.at(body.body.block):
        yield
    if not builder.in_section:
        builder.op(pl.SyncBlockOp)


def finish(iteration: Iteration, kernel: pl.KernelOp, preload: int | Sequence[int]) -> None:
    """Checks a pipelined kernel and completes its barriers, once every core's walk has ended."""
    if not (iteration.has_new_facts or iteration.unresolved):
        outline = iteration.shared(Outline)
        loops = pipelined_loops(outline, preload)
        rules.check(iteration, kernel, loops)
        barriers.complete(iteration, kernel, loops)
        events.describe(outline, kernel, loops if _has_schedule(outline, loops) else [])


def _has_schedule(outline: Outline, loops: list[PipelinedLoop]) -> bool:
    """A stage that is called outside these loops is a statement like any other."""
    return not outline.is_serial and all(
        len(outline.bodies[stage.call.position]) == 1
        and stage.number < pl.MAX_STAGES
        and stage.delay <= pl.MAX_DELAY
        for loop in loops
        for stage in loop.stages
    )


def _returns_a_value(node: ast.AST) -> bool:
    match node:
        case ast.Return(value=None | ast.Constant(value=None)):
            return False
    return isinstance(node, ast.Return)


def _check_call(callee: Source, caller: Frame) -> None:
    if any(function in STAGES for function in caller.stack):
        raise InvalidOperation(
            f"a stage cannot call the stage '{callee.name}'; make that a plain helper"
        )
    if any(map(_returns_a_value, ast.walk(callee.node))):
        raise InvalidOperation(
            f"the stage '{callee.name}' cannot return a value; pass results in tiles"
        )
    if caller.emitter.section_owner not in (None, caller):
        raise InvalidOperation(
            f"the stage '{callee.name}' must be called by the section itself, not by a helper in it"
        )
    op = caller.emitter.point.block.parent_op()
    while isinstance(op, pl.ScopeOp):
        op = op.parent_op()
    if isinstance(op, scf.IfOp):
        raise InvalidOperation(
            f"the stage '{callee.name}' cannot be called under a run-time condition; test inside it"
        )
