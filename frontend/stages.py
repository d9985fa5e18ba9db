"""The stages of a pipelined kernel.

Its meaning is the serial one: each stage ends, on every core of the block, before the next begins.
So the cores meet after each section that calls a stage, also those that skip the section.
"""

import ast
import inspect
from typing import Any
from weakref import WeakSet

from xdsl.dialects import scf

from pypto_mlir.dialects import pl
from pypto_mlir.errors import InvalidOperation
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
    if frame.emitter.iteration.is_pipelined and frame.reachable:
        calls = (node.func for node in ast.walk(section) if isinstance(node, ast.Call))
        if any(_named_by(callee, frame) is stage for callee in calls for stage in STAGES):
            frame.emitter.op(pl.SyncBlockOp)


def check_call(callee: Source, caller: Frame) -> None:
    if not caller.emitter.iteration.is_pipelined:
        return
    if not recorder().read(callee.function, "({owner} in {key})", STAGES):
        return
    if any(function in STAGES for function in caller.stack):
        raise InvalidOperation(
            f"a stage cannot call the stage '{callee.name}'; make that a plain helper"
        )
    if any(isinstance(node, ast.Return) and node.value for node in ast.walk(callee.node)):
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
