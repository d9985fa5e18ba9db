"""The steps of an explanation: plain data, which holds on to no trace."""

import linecache
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.errors import Position, printable
from pypto_mlir.runtime.debug.recorded.arrays import number_text
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort, Port, ValuePort
from pypto_mlir.runtime.debug.recorded.rules import Note


def place(position: Position) -> str:
    return f"{printable(position.file)}:{position.line}"


def source_text(position: Position) -> str:
    return linecache.getline(position.file, position.line).strip()


def equation(label: str, value: Any) -> str:
    """Such as `x[3] = 1.5`. Either side may be missing."""
    return " = ".join(filter(None, [label, None if value is None else number_text(value)]))


def value_at(port: Port, element: int) -> Any:
    values = port.values(np.array([element]))
    return None if values is None else values[0]


def op_name(op: Any) -> str:
    return getattr(op, "source_name", op.name)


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
    """The line of source."""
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
            source_text(position),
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
    def where(self) -> str:
        """The core, the thread and the iteration."""
        facts = [self.core]
        if self.thread:
            facts.append("block {}, thread {}".format(*self.thread))
        if self.iteration:
            counters = f" ({self.counters})" if self.counters else ""
            facts.append(f"iteration {', '.join(map(str, self.iteration))}{counters}")
        return "; ".join(facts)

    def details(self) -> list[str]:
        """The lines below its source."""
        result = equation(self.label, self.value) or "an address"
        lines = [f"{self.op} gives {result}; {self.where}", *(n.value for n in self.notes)]
        return lines + [f"from {operand}" for operand in self.operands]

    def __str__(self) -> str:
        number = f"{self.number}. " if self.number else ""
        heading = f"{number}{place(self.position)}: {self.text}"
        return "\n     ".join([heading, *self.details()])
