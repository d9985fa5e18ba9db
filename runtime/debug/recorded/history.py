"""Reaching definitions in a recording: which event made a value, or last wrote some memory."""

import math
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import BlockArgument, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.passes.analysis.dependence import assignments_of
from pypto_mlir.runtime.debug.recorded.arrays import distinct
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.ports import (
    BranchPort,
    CountPort,
    MemoryPort,
    Port,
    ValuePort,
    port_of,
)
from pypto_mlir.runtime.debug.recorded.rules import Note, Role, Source, memory_ports
from pypto_mlir.runtime.debug.recorded.rules.base import ONLY
from pypto_mlir.runtime.debug.recorded.trace import ChunkCache, Trace
from pypto_mlir.runtime.debug.values import Array


class Part(NamedTuple):
    """Some elements of what an event has computed or written."""

    port: Port
    at: Array
    steers: bool = False
    """Whether they only decided which assignment a variable got its value from."""


class Input(NamedTuple):
    """Elements of global memory that are as the host left them."""

    launch: RecordedLaunch
    addresses: Array
    width: int
    name: str = ""
    """The parameter through which they were read, where several share the memory."""


class Parameter(NamedTuple):
    """A scalar argument of a launch."""

    name: str


Origin = Part | Input | Parameter | Note


class _Demand:
    """The elements whose writers are still to be found."""

    def __init__(self, addresses: Array, width: int) -> None:
        self.addresses, self.width = addresses, width

    def __call__(self) -> tuple[Array, int]:
        return self.addresses, self.width

    def __bool__(self) -> bool:
        return len(self.addresses) > 0

    def remove(self, written: Array, width: int) -> None:
        """Drops what some elements cover. One that is partly covered is first cut into pieces."""
        piece = math.gcd(self.width, width, int(written[0] - self.addresses[0]))
        addresses, written = self.addresses, np.sort(written)
        if piece < self.width:
            addresses = (addresses[:, None] + np.arange(0, self.width, piece)).reshape(-1)
        nearest = written[(written.searchsorted(addresses, "right") - 1).clip(0)]
        self.addresses = addresses[(addresses < nearest) | (addresses >= nearest + width)]
        self.width = piece


def _last_writes(trace: Trace, demand: _Demand, before: int) -> Iterator[Part]:
    """Also gives the stores that passed over an element after its last write."""
    for event in trace.writers(demand, before) if demand else ():
        for port in reversed(memory_ports(event)):
            if port.area.is_written and demand and len(at := port.locate(*demand())):
                yield Part(port, at)
                written = at if port.skipped is None else at[~port.skipped[at]]
                if len(written) and port.is_certain:
                    demand.remove(port.addresses(written), port.width)
        if not demand:
            return


class History:
    """The launches of a recording, and their traces."""

    def __init__(self) -> None:
        self.launches = list[RecordedLaunch]()
        self._traces, self._cache = dict[RecordedLaunch, Trace](), ChunkCache()

    def __del__(self) -> None:
        """Frees the copies now. Events are in cycles, and would keep them for the collector."""
        for trace in self._traces.values():
            vars(trace).clear()
        for launch in self.launches:
            vars(launch).clear()

    @property
    def replayed(self) -> int:
        return self._cache.replayed

    def trace(self, launch: RecordedLaunch) -> Trace:
        if launch not in self._traces:
            self._traces[launch] = Trace(launch, self._cache)
        return self._traces[launch]

    def final_writes(
        self, launch: RecordedLaunch, addresses: Array, width: int
    ) -> Iterator[Origin]:
        """The origins of what some sorted elements of global memory held after a launch."""
        demand = _Demand(addresses, width)
        if launch.may_write(addresses).any():
            yield from _last_writes(trace := self.trace(launch), demand, trace.end)
        yield from self._before(launch, demand, "")

    def origins(self, source: Source) -> Iterator[Origin]:
        """Where some elements of an operand come from. A constant has no origin."""
        port, event = source.port, source.port.event
        if isinstance(port, ValuePort):
            is_fixed = port.value not in event.trace.launch.program.dependence.loaded
            if not (is_fixed and source.role is Role.STEERS):
                yield from _definitions(event, port.value, source.at)
            return
        assert isinstance(port, MemoryPort)
        addresses = port.addresses(source.at)
        if (addresses < 0).any():
            yield Note.OUTSIDE
        demand = _Demand(distinct(addresses[addresses >= 0]), port.width)
        yield from _last_writes(event.trace, demand, event.time)
        if port.is_global:
            yield from self._before(event.trace.launch, demand, port.name)
        elif demand and isinstance(event.op, pl.FieldOp | pl.CopyStructOp | pl.SsbufStoreOp):
            yield Parameter(port.name)  # Only tiling data is in a struct without being written.
        elif demand and not isinstance(port, CountPort):
            yield Note.UNWRITTEN

    def _before(self, launch: RecordedLaunch, demand: _Demand, name: str) -> Iterator[Origin]:
        """The origins of what memory held when a launch began."""
        for earlier in self.launches[: launch.number][::-1]:
            if demand:
                yield from self._left_by(earlier, launch, demand, name)
        if demand:
            yield Input(launch, *demand(), name)

    def _left_by(
        self, earlier: RecordedLaunch, launch: RecordedLaunch, demand: _Demand, name: str
    ) -> Iterator[Origin]:
        if not (inside := earlier.may_write(demand.addresses)).any():
            return
        left, found = (
            earlier.contents(*demand(), after=True),
            launch.contents(*demand(), after=False),
        )
        is_changed = inside & (left != found).any(axis=1)
        if is_changed.any():  # The host has written them since.
            yield Input(launch, demand.addresses[is_changed], demand.width, name)
            demand.addresses = demand.addresses[~is_changed]
        yield from _last_writes(trace := self.trace(earlier), demand, trace.end)


def _latest(event: Event, ops: list[Any], at: Array) -> Iterator[tuple[Event, Array]]:
    """The last run of any of some ops before an event, for each thread if it is in threads."""
    trace = event.trace
    sites = [trace.launch.program.numbers[op] for op in ops]
    for found in trace.earlier(sites, event, event.warp):
        if not event.site.in_threads:
            yield found, at
            return
        if (took_part := found.active[at]).any():
            yield found, at[took_part]
        if not len(at := at[~took_part]):
            return


def _definitions(event: Event, value: SSAValue, at: Array) -> Generator[Origin, None, None]:
    """The events that computed a value which `event` uses, through variables and calls.

    A definition dominates its uses, so its last run is the one. A variable that a loop only hands
    on makes a chain as long as the loop, so this does not recurse.
    """
    pending, seen = [(event, value, at, False)], set[object]()
    while pending:
        event, value, at, steers = pending.pop()
        # In `found = found or hit`, each trip leads to the one before it in two ways.
        if (key := (event.time, value, at.tobytes(), steers)) in seen:
            continue
        seen.add(key)
        program, owner = event.trace.launch.program, value.owner
        if isinstance(value, BlockArgument):
            parent = value.block.parent_op()
            if isinstance(parent, pl.KernelOp):
                yield Parameter(event.trace.launch.names[value.index])
            elif isinstance(parent, pl.ForOp):
                bounds = (b for b in (parent.start, parent.step) if b in program.dependence.loaded)
                pending += [(event, bound, at, True) for bound in bounds]
            elif call := event.caller:
                pending.append((call, call.op.arguments[value.index], ONLY, steers))
        elif isinstance(owner, pl.GetOp):
            assignments = [*assignments_of(owner.cell), owner.cell.owner]
            for read, lanes in _latest(event, [owner], at):
                pending.append((read, owner.cell, lanes if read.site.in_threads else ONLY, True))
                for write, taken in _latest(read, assignments, lanes):
                    if isinstance(write.op, pl.SetOp):
                        threads = taken if write.site.in_threads else ONLY
                        pending += [(write, test, threads, True) for test in write.site.steering]
                        pending.append((write, write.op.value, taken, steers))
        elif isinstance(owner, pl.CellOp):  # The last branch since its last assignment.
            branches = program.dependence.branches[value]
            ops = [*branches, *assignments_of(value), owner]
            for found, lanes in _latest(event, ops, at) if branches else ():
                if found.op in branches:
                    yield Part(BranchPort(found, value), lanes, steers)
        elif not isinstance(owner, arith.ConstantOp) and owner in program.numbers:
            for made, lanes in _latest(event, [owner], at):
                yield Part(port_of(made, value), lanes, steers)
