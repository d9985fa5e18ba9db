"""From a finding or a fault to the stack that has caused it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import Position
from pypto_mlir.runtime.debug.stepping.frames import Core, Stack


def number_after(noun: str, text: str) -> int | None:
    """The number of the first core or thread that a report names."""
    return int(found[1]) if (found := re.search(rf"\b{noun} (\d+)", text)) else None


def _stacks_of(core: Core, thread: int | None) -> Iterator[Stack]:
    """A core's latest stack in each kind of function, the current one first."""
    if thread is None or not core.has_started(thread):
        thread = next(iter(core.active_threads), None)
    for kind in dict.fromkeys([core.statement.scope.kind, *FunctionKind]):
        if stack := core.stack(kind, thread if kind is FunctionKind.SIMT else None):
            yield stack


def _depth_of(place: Position, stack: Stack) -> int:
    """How many of the frames lead to a place, or 0 if it is in none."""
    depths = (k for k, frame in enumerate(stack.frames, 1) if frame.holds(place.file, place.line))
    return max(depths, default=0)


def _is_at(place: Position, stack: Stack) -> bool:
    """Whether a stack's core is still running the statement that holds a place."""
    if not (depth := _depth_of(place, stack)) or stack.core.has_ended:
        return False
    frame = stack.frames[depth - 1]
    is_current = stack.core.statement is stack.statement or frame.scope.kind is FunctionKind.KERNEL
    has_returned = stack.statement.returns and stack.statement.scope is frame.scope
    own = (lines for scope, lines in stack.core.info.statements.values() if scope is frame.scope)
    is_there = any(place.line in lines and frame.line in lines for lines in own)
    return is_current and is_there and not has_returned


def stack_at(
    place: Position | None, cores: Sequence[Core], index: int | None, thread: int | None
) -> tuple[Stack, bool] | None:
    """The stack that a report is about, and whether it is still as it was at the report's line.

    `cores` starts with the one that has run last. `index` is that of the core or the block of
    threads which the report names.
    """
    cores = [core for core in cores if core.variables.statement.load()]
    named = [core for core in cores if core.is_named(index)]
    stacks = [stack for core in named or cores for stack in _stacks_of(core, thread)]
    if not stacks:
        return None
    if place is None:
        return stacks[0], True
    stack = max(stacks, key=lambda stack: (_is_at(place, stack), _depth_of(place, stack) > 0))
    frames = stack.frames
    if depth := _depth_of(place, stack):
        frames = [*frames[: depth - 1], replace(frames[depth - 1], line=place.line)]
    for frame in frames:
        frame.reader.has_stack = not stack.core.has_ended
    return stack._replace(frames=frames), _is_at(place, stack)
