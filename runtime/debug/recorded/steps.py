"""The steps of an explanation: plain data, which holds on to no trace."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.errors import Position
from pypto_mlir.runtime.debug.recorded.arrays import number_text
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort, Port, ValuePort
from pypto_mlir.runtime.debug.recorded.program import place
from pypto_mlir.runtime.debug.recorded.rules import Note

_OPERATORS = {
    "add": "the addition",
    "sub": "the subtraction",
    "mul": "the multiplication",
    "div": "the division",
    "cmp": "the comparison",
    "max": "the maximum",
    "min": "the minimum",
}
"""By the stem of the name of an `arith` op."""
_STATEMENTS = {"scf.if": "the branch", "pl.for": "the loop"}


def equation(label: str, value: Any) -> str:
    """Such as `x[3] = 1.5`. Either side may be missing."""
    return " = ".join(filter(None, [label, None if value is None else number_text(value)]))


def value_at(port: Port, element: int) -> Any:
    values = port.values(np.array([element]))
    return None if values is None else values[0]


def op_name(op: Any) -> str:
    """The name of its function in a kernel, or else that of its operator or its statement."""
    if op.name.startswith("arith."):
        found = (name for stem, name in _OPERATORS.items() if stem in op.name)
        return next(found, "the expression")
    return _STATEMENTS.get(op.name) or getattr(op, "source_name", op.name)


@dataclass(eq=False)
class Operand:
    """Something that a step's value comes from."""

    label: str
    value: Any = None
    """A NumPy scalar, or None for many elements or an unknown value."""
    remark: str = ""
    steps: list["Step"] = field(default_factory=list)
    """The steps that made it, or its most telling element."""

    def __str__(self) -> str:
        numbers = ", ".join(str(step.number) for step in self.steps)
        text = ", ".join(filter(None, [equation(self.label, self.value), self.remark]))
        return text + (f" (step{'s' * (len(self.steps) > 1)} {numbers})" if numbers else "")


@dataclass(eq=False)
class Step:
    """One element that one run of an op has computed or written."""

    op: str
    position: Position
    text: str
    """The statement, on one line."""
    callers: tuple[Position, ...]
    kernel: str
    launch: int
    """The number of its launch in the recording, from 0."""
    core: str
    iteration: tuple[int, ...]
    """The trip of each enclosing loop, outermost first and counted from 0."""
    last_trips: tuple[bool, ...]
    """Whether each of those is its loop's last."""
    counters: str
    lane: int | None
    """Its lane in a register."""
    thread: tuple[int, int] | None
    """In SIMT code, the linear indices of its block and its thread."""
    label: str
    value: Any
    number: int = 0
    enters_call: bool = False
    """Whether the step before it has other callers."""
    operands: list[Operand] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @staticmethod
    def of(port: Port, element: int) -> "Step":
        event, launch = port.event, port.event.trace.launch
        position, trips = event.position, event.trips(element)
        callers = list[Position]()
        for start in (position.caller, event.caller and event.caller.position):
            while start:
                callers.append(start)
                start = start.caller
        is_skipped = isinstance(port, MemoryPort) and port.skipped is not None
        is_skipped = is_skipped and bool(port.skipped[element])  # pyright: ignore
        return Step(
            op_name(event.op),
            position,
            launch.program.listing.text_at(position),
            tuple(callers),
            launch.program.name,
            launch.number,
            event.core_name,
            tuple(trip.number for trip in trips),
            tuple(trip.is_last for trip in trips),
            ", ".join(trip.counter for trip in trips if trip.counter),
            port.lane(element) if isinstance(port, ValuePort) else None,
            (event.thread_block, event.warp * WARP_SIZE + element)
            if event.site.in_threads
            else None,
            port.label(element),
            None if is_skipped else value_at(port, element),
        )

    @property
    def quote(self) -> str:
        return f"{place(self.position)}: {self.text}"

    @property
    def where(self) -> str:
        """The core, the thread and the iteration."""
        facts = [self.core]
        if self.thread:
            facts.append("block {}, thread {}".format(*self.thread))
        if self.iteration:
            counters = f" ({self.counters})" if self.counters else ""
            facts.append(f"iteration {', '.join(map(str, self.iteration))}{counters}")
        return "; ".join(facts)

    @property
    def calls(self) -> list[str]:
        """A line for each call around it, unless the step before it has told them."""
        return [f"called from {place(caller)}" for caller in self.callers if self.enters_call]

    def details(self) -> list[str]:
        """The lines below its source."""
        result = equation(self.label, self.value) or "an address"
        lines = [f"{self.op} gives {result}; {self.where}", *self.calls]
        lines += [note.value for note in self.notes]
        return lines + [f"from {operand}" for operand in self.operands]

    def __str__(self) -> str:
        number = f"{self.number}. " if self.number else ""
        return "\n     ".join([number + self.quote, *self.details()])
