"""Compiling for stepping: an op before each statement, and a spill at each assignment.

No variable is read for it, so each keeps the types and the constants that it has without.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import debug
from pypto_mlir.dialects.dtypes import DataType, integer
from pypto_mlir.frontend.calls import Method
from pypto_mlir.frontend.debug_info import (
    RETURN_VALUE,
    Binding,
    DebugInfo,
    Items,
    Known,
    Opaque,
    Scope,
    Spilled,
    Statement,
)
from pypto_mlir.frontend.emission import emitter, in_simt_code
from pypto_mlir.frontend.observer import Loop, Observer
from pypto_mlir.frontend.pl.structs import ArrayField
from pypto_mlir.frontend.source import lines_of
from pypto_mlir.frontend.values import Dynamic, Handle, Mask, Scalar, is_constant, to_host
from pypto_mlir.frontend.variables import Namespace, Variable
from pypto_mlir.frontend.vf.chains import LoadChain, StoreChain
from pypto_mlir.frontend.walker import RESULT, Frame


def _dtype_of(value: Handle) -> DataType | None:
    if isinstance(value, Mask):
        return integer(8 * (value.spacing or value.nominal.size), signed=False)
    return value.dtype if isinstance(value, Scalar) else None


class SteppingObserver(Observer):
    """Adds the ops, and gathers the `info` by which the host reads what they write."""

    def __init__(self, words_of: Callable[[Any], int]) -> None:
        """`words_of` gives the room that a spilled value of some type takes."""
        self._words_of = words_of
        self.restart()

    def restart(self) -> None:
        self.info = DebugInfo()
        self._scopes: dict[Frame, Scope] = {}
        self._latest_lines: dict[Frame, int] = {}
        self._words = defaultdict[Namespace, dict[str, int]](dict)
        self._places: dict[Hashable, int] = {}
        """The words of spilled values, which the assignments of a variable share."""

    def enter(self, frame: Frame) -> None:
        builder, words = frame.emitter, self._words[frame.namespace]
        caller = self._scopes[frame.parent] if frame.parent else None
        line = frame.caller.line if frame.caller else 0
        self._scopes[frame] = Scope(frame.source, builder.kind, builder.core, caller, line, words)
        self.info.key_names = builder.iteration.key_names

        def unbind() -> None:
            """Hides the values of an earlier call."""
            with builder.at(InsertPoint.before(frame.namespace.start)):
                for word in words.values():
                    builder.op(debug.BindOp, word=word, binding=0)

        builder.deferred.append(unbind)

    def leave(self, frame: Frame) -> None:
        self._add_statement(frame, range(0))

    def statement(self, frame: Frame, node: ast.stmt) -> None:
        is_comment = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        # As in Python, a line with several statements is one step.
        if not is_comment and self._latest_lines.get(frame) != node.lineno:
            self._latest_lines[frame] = node.lineno
            self._add_statement(frame, lines_of(node))

    def back_edge(self, frame: Frame, node: Loop) -> None:
        self._add_statement(frame, lines_of(node))

    def breakpoint(self) -> None:
        emitter().op(debug.BreakpointOp)

    def _add_statement(self, frame: Frame, lines: range) -> None:
        number = len(self.info.statements) + 1
        self.info.statements[number] = Statement(self._scopes[frame], lines)
        frame.emitter.op(debug.StatementOp, number=number)

    def assignment(self, variable: Variable, value: Any) -> None:
        name = RETURN_VALUE if variable.name == RESULT else variable.name
        if not name:
            return
        words = self._words[variable.namespace]
        if name not in words:
            words[name] = self._allocate(1)
        number = len(self.info.bindings) + 1
        self.info.bindings[number] = self._spill(value, variable)
        emitter().op(debug.BindOp, word=words[name], binding=number)

    def _allocate(self, count: int) -> int:
        if in_simt_code():
            self.info.thread_words += count
            return self.info.thread_words - count
        self.info.core_words += count
        return self.info.core_words - count

    def _spill(self, value: Any, path: Hashable) -> Binding:
        if isinstance(value, Method):
            return Known(Opaque("a method"))
        if isinstance(value, tuple) and (hasattr(value, "names") or not is_constant(value)):
            items = (self._spill(item, (path, index)) for index, item in enumerate(value))
            return Items(tuple(items), getattr(value, "names", None))
        if not isinstance(value, Dynamic):
            return Known(to_host(value))
        if not isinstance(value, Handle) or isinstance(value, LoadChain | StoreChain):
            return Known(Opaque(value.NOUN))
        count = self._words_of(value.ssa.type)
        if (path, count) not in self._places:
            self._places[path, count] = self._allocate(count)
        word = self._places[path, count]
        emitter().op(debug.SpillOp, value.ssa, word=word)
        member = value.field.name if isinstance(value, ArrayField) else None
        return Spilled(word, value.ssa.type, _dtype_of(value), member)
