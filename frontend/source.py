"""A function's syntax tree, and the names that it captures."""

import ast
import inspect
import operator
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from pypto_mlir.errors import Position
from pypto_mlir.frontend import texts
from pypto_mlir.frontend.captures import MISSING, Check
from pypto_mlir.frontend.recording import recorder


def _defining_frames(code: CodeType) -> Iterator[FrameType]:
    """The running functions, classes and module whose text encloses `code`, innermost first."""
    frame = sys._getframe(1)
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            yield frame
            code = frame.f_code
        frame = frame.f_back


def _closure(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # The enclosing function has not assigned it.
            continue


def _defining_scope(function: FunctionType) -> tuple[str, str]:
    """The file and the name of the function that defines this one."""
    code = function.__code__
    return code.co_filename, code.co_qualname.rpartition(".<locals>.")[0]


@lru_cache(maxsize=16)
def _nodes_in_arguments(function: ast.FunctionDef) -> frozenset[ast.AST]:
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    arguments = (argument for call in calls for argument in (*call.args, *call.keywords))
    return frozenset(node for argument in arguments for node in ast.walk(argument))


class Definition:
    """A function that has just been decorated, with a snapshot of the locals around it.

    A closure would not do: a name used only in a string annotation is in no cell.
    """

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.snapshot = dict(_closure(function))
        frames = list(_defining_frames(function.__code__))
        for frame in reversed(frames):
            if frame.f_locals is not frame.f_globals:
                self.snapshot.update(frame.f_locals)
        scope = frames[0].f_locals if frames else function.__globals__
        self.is_latest = scope.get(function.__code__.co_name) is function
        """Whether the `def` has made no other function since this one."""
        self.line = frames[0].f_lineno - function.__code__.co_firstlineno if frames else -1
        """The line that the code around the `def` had reached, counted from the first one."""
        texts.remember(function, [frame.f_code for frame in frames], self.snapshot)
        self._latest = self._parts(), Source(function, self)

    def _parts(self) -> tuple[Any, ...]:
        function = self.function
        named = function.__kwdefaults__ or {}
        return function.__code__, function.__defaults__, *named, *named.values(), MISSING

    @property
    def source(self) -> "Source":
        """The function as it is now. Tools that reload a module replace its code in place."""
        known, source = self._latest
        if not all(map(operator.is_, parts := self._parts(), known)):
            self._latest = parts, (source := Source(self.function, self))
        return source


def lines_of(node: ast.stmt) -> range:
    """The lines of a statement, without any body."""
    match node:
        case ast.If(test=last) | ast.While(test=last) | ast.For(iter=last):
            pass
        case ast.With():
            last = node.items[-1].context_expr
        case _:
            last = node
    return range(node.lineno, (last.end_lineno or node.lineno) + 1)


class Source:
    def __init__(self, function: FunctionType, definition: Definition | None = None) -> None:
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        self._definition = definition
        self._factory = definition
        """The definition that has the locals of the function around this one, if they are known."""

    def callee(self, function: FunctionType) -> "Source":
        """The source of a helper that this function calls."""
        source, factory = Source(function), self._factory
        is_local = factory and factory.snapshot.get(function.__code__.co_name) is function
        if is_local and _defining_scope(function) == _defining_scope(self.function):
            source._factory = factory
        return source

    @cached_property
    def _parsed(self) -> texts.Parsed:
        return texts.parsed(self.function)

    @property
    def node(self) -> ast.FunctionDef:
        return self._parsed.node

    @property
    def lines(self) -> list[str]:
        """Those of its whole file, as it was when the function was loaded."""
        return self._parsed.lines

    @property
    def outer_statements(self) -> list[ast.AST]:
        return self._parsed.outer_statements

    @property
    def was_decorated_late(self) -> bool:
        """Whether a loop around the `def` may have gone on before the decorator was applied."""
        definition, node = self._definition, self.node
        if not definition or definition.is_latest:
            return False
        return not 0 <= definition.line <= node.lineno - texts.first_line(node)

    def position(self, node: Any, caller: Position | None = None) -> Position:
        line = self.lines[node.lineno - 1]
        # The tree counts UTF-8 bytes, and editors count characters.
        column = (
            node.col_offset if line.isascii() else len(line.encode()[: node.col_offset].decode())
        )
        return Position(self.file, node.lineno, column + 1, caller)

    def is_in_argument(self, node: ast.expr) -> bool:
        """Whether an expression is an argument of a call, or a part of one."""
        return node in _nodes_in_arguments(self.node)

    def text(self, node: ast.expr) -> str:
        """An expression as it is written, or put on one line if it has several."""
        if node.end_lineno != node.lineno:
            return ast.unparse(node)
        line = self.lines[node.lineno - 1]
        return line.encode()[node.col_offset : node.end_col_offset].decode()

    @cached_property
    def signature(self) -> inspect.Signature:
        """The parameters without their annotations, which Python 3.14 would evaluate."""
        function = self.function
        bare = FunctionType(function.__code__, {}, "", function.__defaults__, function.__closure__)
        bare.__kwdefaults__ = function.__kwdefaults__
        return inspect.signature(bare)

    @property
    def enclosing(self) -> dict[str, Any]:
        snapshot = self._definition.snapshot if self._definition else {}
        return dict(_closure(self.function)) | snapshot

    @property
    def scopes(self) -> tuple[Mapping[str, Any], ...]:
        """The scopes that `look_up` searches, in order. Reading from these is not recorded."""
        return self.enclosing, self.function.__globals__, self.function.__builtins__

    def look_up(self, name: str) -> Any:
        """The value of a name that is no local, or `MISSING`."""
        reads, value, code = recorder(), MISSING, self.function.__code__
        # A name that only a local's postponed annotation uses is in no cell.
        if self._factory and (self._definition or name not in code.co_freevars):
            expression = "{owner}.snapshot.get({key}, MISSING)"
            value = reads.read(self._factory, expression, name, Check.NOTHING)
        if value is MISSING and name in code.co_freevars:
            value = reads.cell(self.function, name)
        return reads.global_(self.function, name) if value is MISSING else value

    def record(self) -> None:
        """Makes the translation that is under way depend on the function's code and defaults."""
        reads = recorder()
        if self._definition:
            reads.add_root(self._definition)
            reads.read(self._definition, "{owner}.function", check=Check.NOTHING)
        reads.definition(self.function)
