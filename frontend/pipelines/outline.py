"""The outline of a pipelined kernel: its compiled statements, stage calls and shared groups.

The body is walked once for each kind of core, and neither walk enters the other's sections. So all
is recorded by its position, which includes the calls that lead there and is the same in both.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import NamedTuple

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.placement import Core, FunctionKind
from pypto_mlir.errors import Position
from pypto_mlir.frontend.emission import Emitter
from pypto_mlir.frontend.source import Source


def call_chain(position: Position | None) -> Iterator[Position]:
    """A position, and those of the calls that lead to it, innermost first."""
    while position:
        yield position
        position = position.caller


def order_of(position: Position) -> list[tuple[int, int]]:
    """A key that sorts positions as the kernel with its helpers inlined has them."""
    return [(link.line, link.column) for link in call_chain(position)][::-1]


class Statement(NamedTuple):
    position: Position
    node: ast.stmt
    source: Source

    def contains(self, position: Position) -> bool:
        """Whether a position lies in the statement, or in a helper that it calls."""
        start = self.position.line, self.position.column
        end = self.node.end_lineno or 0, self.node.end_col_offset or 0
        return any(
            link.caller == self.position.caller and start <= (link.line, link.column) <= end
            for link in call_chain(position)
        )


class StageCall(NamedTuple):
    position: Position
    function: FunctionType
    core: Core | None
    """The kind of core whose section holds the call, if any does."""


@dataclass(eq=False)
class SharedGroup:
    """A tile group or tensor view that has `fwd_ids` or `bwd_ids`."""

    position: Position
    slots: int | None
    """None for a view that does not say."""
    ids: dict[str, tuple[int, ...]]
    """Those of `fwd_ids` and `bwd_ids` that it has."""
    values: list[SSAValue] = field(default_factory=list)
    """The group on each kind of core that declares it."""

    @property
    def is_view(self) -> bool:
        return isinstance(self.values[0].type, pl.TensorType)


@dataclass
class Outline:
    statements: dict[Position, Statement] = field(default_factory=dict)
    """Those in the kernel's own code. The dead arm of a constant condition has none."""
    calls: dict[Position, StageCall] = field(default_factory=dict)
    groups: dict[tuple[Position, int], SharedGroup] = field(default_factory=dict)
    """By position and number, since a comprehension declares several in one place."""
    bodies: dict[Position, list[pl.ScopeOp]] = field(default_factory=dict)
    """The code of each call, on each kind of core that runs it."""
    breakpoints: set[Position] = field(default_factory=set)
    is_serial: bool = False
    """Whether the device has no schedule for the kernel, which leaves only the serial order."""

    def around(self, position: Position, *kinds: type[ast.stmt]) -> list[Statement]:
        """The statements of these kinds that contain a position, outermost first."""
        candidates = (s for s in self.statements.values() if isinstance(s.node, kinds))
        found = (statement for statement in candidates if statement.contains(position))
        return sorted(found, key=lambda statement: order_of(statement.position))

    def call_around(self, position: Position | None) -> StageCall | None:
        """The call of the stage in whose body a position lies."""
        callers = call_chain(position.caller if position else None)
        return next((self.calls[link] for link in callers if link in self.calls), None)


def note_statement(
    builder: Emitter, node: ast.stmt, source: Source, caller: Position | None
) -> None:
    if builder.iteration.is_pipelined and builder.kind is FunctionKind.KERNEL:
        position = source.position(node, caller)
        builder.iteration.shared(Outline).statements[position] = Statement(position, node, source)
