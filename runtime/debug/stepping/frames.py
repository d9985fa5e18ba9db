"""The call stacks of a stopped kernel's cores and threads."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.frontend.debug_info import DebugInfo, Scope, Statement
from pypto_mlir.frontend.texts import first_line
from pypto_mlir.frontend.walker import IMPLICIT_NAMES
from pypto_mlir.lowering.abi.stepping import CoreVariables, WarpVariables
from pypto_mlir.runtime.debug.stepping import positions
from pypto_mlir.runtime.debug.stepping.objects import Reader, Unavailable
from pypto_mlir.runtime.debug.values import Array

_SEE_ALL_NAMES = {"locals", "vars", "dir", "eval", "exec", "globals"}


def lines_of(scope: Scope) -> range:
    """The lines of a scope's function, with its decorators."""
    node = scope.source.node
    return range(first_line(node), (node.end_lineno or node.lineno) + 1)


@lru_cache(maxsize=256)
def _compiled(text: str, mode: str) -> tuple[CodeType, frozenset[str]]:
    """The code of a line of input, and the names that it mentions."""
    tree: Any = positions.CallsToNames().visit(ast.parse(text.strip() + "\n", "<stdin>", mode))
    names = frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return compile(tree, "<stdin>", mode), names


@dataclass
class Frame:
    """One call of a function, at a line."""

    scope: Scope
    line: int
    info: DebugInfo
    reader: Reader
    place: positions.Place

    @property
    def file(self) -> str:
        return self.scope.source.file

    def holds(self, file: str, line: int) -> bool:
        return file == self.file and line in lines_of(self.scope)

    @property
    def names(self) -> list[str]:
        """The variables that have a value."""
        return [name for name, word in self.scope.words.items() if self.reader.words[word]]

    def is_local(self, name: str) -> bool:
        return name in self.scope.words or name in self.scope.source.function.__code__.co_varnames

    def value(self, name: str) -> Any:
        binding = self.info.bindings[int(self.reader.words[self.scope.words[name]])]
        try:
            return self.reader.value(binding)
        except Unavailable as error:
            raise Unavailable(f"'{name}' cannot be shown: {error}") from None

    def _namespace(self, mentioned: Collection[str], extra: dict[str, Any]) -> dict[str, Any]:
        """One dict, so that comprehensions see the variables too. Only those mentioned are read."""
        source, is_whole = self.scope.source, not _SEE_ALL_NAMES.isdisjoint(mentioned)
        outer = (extra, self.info.key_names, *source.scopes[:2], IMPLICIT_NAMES, {"np": np})
        namespace = {
            name: scope[name]
            for name in ({*mentioned, *extra} if is_whole else mentioned)
            if not self.is_local(name)
            for scope in reversed(outer)
            if name in scope
        }
        namespace |= {name: self.place.value(name) for name in positions.NAMES & {*mentioned}}
        for name in self.names:
            try:
                if is_whole or name in mentioned:
                    namespace[name] = self.value(name)
            except Unavailable as error:
                if name in mentioned:
                    raise
                namespace[name] = error
        return namespace

    def evaluate(self, text: str, extra: dict[str, Any], mode: str = "eval") -> Any:
        """Runs an expression, or for the mode `exec` a statement, whose names go to `extra`."""
        code, mentioned = _compiled(text, mode)
        namespace = self._namespace(mentioned, extra)
        before = dict(namespace)
        result = eval(code, {**namespace}, namespace)
        if mode == "exec":
            extra.update(p for p in namespace.items() if before.get(p[0], before) is not p[1])
            for name in before.keys() - namespace.keys():
                extra.pop(name, None)
        return result


class Stack(NamedTuple):
    """The frames of a core or of a thread, outermost first."""

    frames: list[Frame]
    statement: Statement
    """The latest one."""
    previous: Statement | None
    """The one before that. It is only known while this core or thread is at `statement`."""
    core: "Core"
    thread: int | None

    @property
    def name(self) -> str:
        """Who runs it, in the words of findings."""
        variables, kind = self.core.variables, self.frames[0].scope.core.name.lower()
        if self.thread is None:
            return f"{kind} core {variables.index.load()}"
        block = variables.block.load()
        return f"{kind} core {block}, thread {self.thread} of block {block}"


@dataclass
class Core:
    """What the host can see of one core."""

    info: DebugInfo
    address: int
    memory: range
    variables: CoreVariables
    words: Array
    """Its variables, and after `warps_offset` of them those of its warps."""
    warps_offset: int
    warp_words: int

    @property
    def statement(self) -> Statement:
        """The latest that it has begun."""
        return self.info.statements[self.variables.statement.load()]

    @property
    def has_ended(self) -> bool:
        scope = self.statement.scope
        return self.statement.returns and scope.kind is FunctionKind.KERNEL and not scope.caller

    def is_named(self, index: int | None) -> bool:
        """Whether reports give it this number. In a SIMT function that is the block's."""
        in_threads = self.statement.scope.kind is FunctionKind.SIMT
        return index == (self.variables.block if in_threads else self.variables.index).load()

    @property
    def active_threads(self) -> list[int]:
        first, lanes = self.variables.warp.load() * WARP_SIZE, self.variables.active.load()
        return [first + lane for lane in range(WARP_SIZE) if lanes >> lane & 1]

    def has_started(self, thread: int) -> bool:
        exists = 0 <= thread < self.variables.thread_count.load()
        return exists and bool(self.variables.started_warps.load() >> thread // WARP_SIZE & 1)

    def _reader(self, words: Array) -> Reader:
        return Reader(words, self.address, self.memory)

    def _frames(
        self, number: int, previous: int, reader: Reader, place: positions.Place
    ) -> list[Frame]:
        """The frames of a function and its inlined calls. One that returns is at its last line."""
        if not number:
            return []
        scope, lines = self.info.statements[number]
        line = lines.start
        if not lines:
            earlier = self._frames(previous, 0, reader, place)
            line = next((f.line for f in earlier if f.scope is scope), lines_of(scope)[-1])
        frames = [Frame(scope, line, self.info, reader, place)]
        while scope.caller:
            frames.insert(0, Frame(scope.caller, scope.call_line, self.info, reader, place))
            scope = scope.caller
        return frames

    def stack(self, kind: FunctionKind, thread: int | None = None) -> Stack | None:
        """The stack as of the latest statement in a kind of function, if there has been one."""
        variables, own = self.variables, self._reader(self.words[CoreVariables.words.word :])
        in_kernel, previous = variables.kernel_statement.load(), variables.previous_statement.load()
        number, reader = in_kernel, own
        if kind is FunctionKind.VECTOR:
            number = variables.function_statement.load()
        elif kind is FunctionKind.SIMT:
            if thread is None or not self.has_started(thread):
                return None
            warp, lane = divmod(thread, WARP_SIZE)
            words = self.words[self.warps_offset + warp * self.warp_words :][: self.warp_words]
            number = int(words[WarpVariables.statements.word + lane])
            previous = int(words[WarpVariables.previous_statements.word + lane])
            reader = self._reader(words[WarpVariables.rows.word + lane :: WARP_SIZE])
        if not number:
            return None
        place, statements = positions.Place(variables, thread), self.info.statements
        frames = self._frames(number, previous, reader, place)
        if kind is not FunctionKind.KERNEL and in_kernel:
            callers = self._frames(in_kernel, 0, own, place)
            # A helper may have returned since the statement that makes the call began.
            has_returned = statements[in_kernel].returns and len(callers) > 1
            frames[:0] = callers[:-1] if has_returned else callers
        return Stack(frames, statements[number], statements.get(previous), self, thread)
