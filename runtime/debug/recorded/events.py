"""An event of a trace: one run of an op, with its values and its areas of memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.errors import Position
from pypto_mlir.lowering.abi import WORD_BYTES, trace
from pypto_mlir.lowering.abi.trace import Entry, Form
from pypto_mlir.passes.analysis.dependence import function_of
from pypto_mlir.passes.debug.trace import loop_state, loops_around
from pypto_mlir.runtime.debug.values import Array

if TYPE_CHECKING:
    from pypto_mlir.runtime.debug.recorded.trace import Trace

LANES = np.arange(WARP_SIZE)


class Area(NamedTuple):
    """A `trace.Area`, with addresses in bits."""

    form: Form
    operands: list[SSAValue]
    is_written: bool
    low: int
    high: int
    """The ends of the buffer or the on-chip memory."""
    start: int
    size: int
    """The area's `count`."""
    payload: Array


class Trip(NamedTuple):
    """Where a loop is."""

    loop: Any
    number: int
    is_last: bool
    counter: str
    """The loop's variable and its value, if it has one."""


class Event:
    def __init__(self, owner: "Trace", time: int, entry: list[int], payload: Array) -> None:
        self.trace, self.time, self.site = owner, time, owner.sites[entry[Entry.site.word]]
        self.op: Any = self.site.op
        self.core, self.block = entry[Entry.core.word], entry[Entry.block.word]
        self.warp, self.thread_block = entry[Entry.warp.word], entry[Entry.thread_block.word]
        self.on_cube = bool(entry[Entry.on_cube.word])
        self.active_bits = entry[Entry.active.word]
        split = len(payload) - self.site.size
        self._areas, self._values = payload[:split], payload[split:]
        self.ports: dict[Any, Any] = {}
        """Those that have been made, by what they are for."""

    @property
    def order(self) -> tuple[int, int]:
        """Its place among the events of all launches."""
        return self.trace.launch.number, self.time

    @property
    def active(self) -> Array:
        """Whether each lane of the warp took part."""
        return (self.active_bits >> LANES) & 1 != 0

    def logged(self, value: SSAValue) -> Array | None:
        """The bytes of a value, as `lowering.debug.values` lays them out."""
        return self._values[slot] if (slot := self.site.slots.get(value)) else None

    def integer(self, value: SSAValue, lane: int = 0) -> int:
        """An `i64` that is logged or constant, or the address of a logged tile."""
        if (constant := constant_int(value)) is not None:
            return constant
        return int(self._values[self.site.slots[value]].view(np.int64)[lane])

    @cached_property
    def areas(self) -> list[Area]:
        return list(self._read_areas())

    def _read_areas(self) -> Iterator[Area]:
        rest, fields = self._areas, trace.Area
        while len(rest):
            words = rest[: fields.SIZE].view(np.int64).tolist()
            end = fields.SIZE + words[fields.payload_bytes.word]
            low = int(self.trace.address(words[fields.base.word], self.block))
            bits = words[fields.operands.word]
            yield Area(
                Form(words[fields.form.word]),
                [value for k, value in enumerate(self.op.operands) if bits >> k & 1],
                bool(words[fields.is_written.word]),
                low,
                low + 8 * words[fields.limit.word],
                low + 8 * max(min(words[fields.start.word], 1 << 48), -1 << 48),
                words[fields.count.word],
                rest[fields.SIZE : end],
            )
            rest = rest[end + -end % WORD_BYTES :]

    # Where it is

    @cached_property
    def caller(self) -> "Event | None":
        """The call or the launch of threads during which it ran."""
        program, function = self.trace.launch.program, function_of(self.op)
        sites = [program.numbers[call] for call in program.dependence.calls.get(function, ())]
        return next(self.trace.earlier(sites, self, 0), None)

    @property
    def position(self) -> Position:
        position = position_of(self.op)
        assert position is not None
        return position

    @property
    def core_name(self) -> str:
        return f"{'cube' if self.on_cube else 'vector'} core {self.core}"

    def own_trips(self, lane: int = 0) -> list[Trip]:
        """Those of the loops around it in its own function, outermost first."""
        lane, trips = lane if self.site.in_threads else 0, list[Trip]()
        for loop in loops_around(self.op):
            counter, *bounds = (self.integer(value, lane) for value in loop_state(loop))
            if bounds:
                (start, stop, step), name = bounds, loop.body.block.args[0].name_hint
                text = f"{name} = {counter}" if name and name != "_" else ""
                trips.append(Trip(loop, (counter - start) // step, counter + step >= stop, text))
            else:
                trips.append(Trip(loop, counter, False, ""))
        return trips

    def trips(self, lane: int = 0) -> list[Trip]:
        """Those of the loops around its call too."""
        return [*(self.caller.own_trips() if self.caller else ()), *self.own_trips(lane)]
