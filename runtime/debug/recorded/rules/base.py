"""What the dependence rules share: their table, their answers, and the ports of memory."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering.abi import WORD_BYTES
from pypto_mlir.lowering.abi.trace import GRID_WORDS, Form
from pypto_mlir.runtime.debug.recorded.events import Area, Event
from pypto_mlir.runtime.debug.recorded.ports import NOWHERE, MemoryPort, Port, RunPort, port_of
from pypto_mlir.runtime.debug.values import Array, as_doubles, from_bits, from_bytes

ONLY = np.zeros(1, int)
"""The element of a scalar."""
_GRID_BYTES = GRID_WORDS * WORD_BYTES


class Role(Enum):
    """What an operand is to a result."""

    DATA = auto()
    COMBINED = auto()
    """Data, of which a reduction or a product takes many elements for one."""
    STEERS = auto()
    """An index, an address, a condition or a mask that lets the lane through."""
    BLOCKS = auto()
    """A mask that switches the lane off."""


class Source(NamedTuple):
    """Some elements of an operand."""

    port: Port
    at: Array
    role: Role = Role.DATA
    chief: tuple[int, str] | None = None
    """For a single result, the element that matters most to it, and what makes it that."""


class Note(Enum):
    """Something that a reader should know about an element."""

    ZEROED = "a mask zeroed this lane"
    KEPT = "a mask switched this lane off, so it keeps its old value"
    SKIPPED = "a mask or a count switched this lane off, so the store left the element as it was"
    NO_LANES = "a mask switched off every lane that it combines"
    FILLER = "the op puts a zero here, and none of its results"
    PADDING = "this is padding, outside what the op copies"
    OUTSIDE = "it reads outside its tensor or its memory, which gives zero"
    UNWRITTEN = "it reads on-chip memory that nobody wrote, which on the card holds garbage"


Answer = Iterator[Source | Note]
RULES = RuleTable[Callable[[Event, Any, Array], Answer]]("rule in runtime/debug/recorded/rules")
PORTS = RuleTable[Callable[[Event], list[MemoryPort]]]()
"""The ports of the ops whose areas do not say all. Of those written, later ones win."""


def scalar_source(event: Event, value: SSAValue, at: Array, role: Role = Role.DATA) -> Source:
    """A scalar: the only one, or each thread's own."""
    return Source(port_of(event, value), at if event.site.in_threads else ONLY, role)


def values_of(port: Port, at: Array | None = None) -> Array:
    values = port.values(np.arange(np.prod(port.shape)) if at is None else at)
    assert values is not None
    return values


def chief_by(weights: Array, at: Array, title: str) -> tuple[int, str] | None:
    """The element with the greatest weight, or the first NaN."""
    return (int(at[np.argmax(weights)]), title) if len(at) else None


def numbers(port: Port, at: Array) -> Array:
    """Some values as doubles, by which to rank them."""
    return as_doubles(values_of(port, at))


def chief_of_reduction(
    port: Port, at: Array, *, is_max: bool = False, is_min: bool = False
) -> tuple[int, str] | None:
    values = numbers(port, at)
    if is_max:
        return chief_by(values, at, "the maximum")
    if is_min:
        return chief_by(-values, at, "the minimum")
    return chief_by(abs(values), at, "the largest")


def dtype_in(area: Area) -> DataType:
    type_: Any = area.operands[0].type if area.operands else None
    if isinstance(type_, pl.ArrayType):
        return type_.data.dtype
    return getattr(type_, "dtype", DataType.UINT8)


def _positions(length: int, step: int, block: int, inner: int, first: int) -> Array:
    blocks, within = np.divmod(np.arange(length) + first, block)
    return blocks * step + within * inner


def grid_port(event: Event, area: Area) -> MemoryPort:
    width, start, *sides = area.payload[:_GRID_BYTES].view(np.int64).tolist()
    if not area.size:
        nothing = from_bytes(area.payload[:0], dtype_in(area))
        return MemoryPort(event, area, np.zeros((0, 0), int), width, nothing)
    elements = _positions(*sides[:5])[:, None] + _positions(*sides[5:]) + start
    starts, dtype = area.start + width * elements.clip(-1 << 50, 1 << 50), dtype_in(area)
    data = area.payload[_GRID_BYTES:][: area.size * dtype.size]
    if width < 8:
        contents = from_bits(data >> (starts.reshape(-1) & 4).astype(np.uint8), dtype)
    else:
        contents = from_bytes(data, dtype)
    return MemoryPort(event, area, starts, width, contents)


def mapped_starts(area: Area) -> Array:
    elements = area.payload.view(np.int64)[: area.size]
    return np.where(elements < 0, NOWHERE, area.start + elements * dtype_in(area).width)


def plain_port(event: Event, area: Area) -> MemoryPort:
    if area.form is Form.GRID:
        return grid_port(event, area)
    if area.form is Form.MAP:
        return MemoryPort(event, area, mapped_starts(area), dtype_in(area).width)
    if isinstance(event.op, pl.FieldOp):
        return RunPort(event, area, event.op.spec.by_name[event.op.field.data].dtype)
    return RunPort(event, area, dtype_in(area))


def memory_ports(event: Event) -> list[MemoryPort]:
    if (ports := event.ports.get(MemoryPort)) is None:
        rule = PORTS.find(type(event.op))
        ports = rule(event) if rule else [plain_port(event, area) for area in event.areas]
        event.ports[MemoryPort] = ports
        for number, port in enumerate(ports):
            port.key = number
    return ports


def reads(event: Event) -> list[MemoryPort]:
    return [port for port in memory_ports(event) if not port.area.is_written]


def read_of(event: Event, operand: SSAValue) -> MemoryPort:
    return next(port for port in reads(event) if operand in port.area.operands)
