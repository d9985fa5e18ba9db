"""The dependence rules of scalar code, in a kernel and in threads."""

import numpy as np
from xdsl.ir import Operation

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.analysis.dependence import accesses_memory, addressing_operands
from pypto_mlir.runtime.debug.recorded.events import LANES, Event
from pypto_mlir.runtime.debug.recorded.ports import BranchPort, MemoryPort, Port, ValuePort, port_of
from pypto_mlir.runtime.debug.recorded.rules.base import (
    PORTS,
    RULES,
    Answer,
    Note,
    Role,
    Source,
    chief_of_reduction,
    dtype_in,
    mapped_starts,
    memory_ports,
    reads,
    scalar_source,
    values_of,
)
from pypto_mlir.runtime.debug.values import Array, from_bytes


def _operands(event: Event, at: Array) -> Answer:
    addresses = addressing_operands(event.op)
    return (scalar_source(event, v, at) for v in event.op.operands if v not in addresses)


@RULES.on(Operation)
def _scalar(event: Event, out: Port, at: Array) -> Answer:
    """An op on scalars and references, whose result depends on all of them."""
    op = event.op
    if accesses_memory(op) or any(
        isinstance(t, vf.RegType | vf.MaskType) for t in op.operand_types
    ):
        raise NotImplementedError(f"'{op.name}' has no rule in {__package__}")
    return _operands(event, at)


@RULES.on("arith.select")
def _select(event: Event, out: ValuePort, at: Array) -> Answer:
    condition, *choices = event.op.operands
    lanes = scalar_source(event, condition, at)
    is_first = np.broadcast_to(lanes.port.values(lanes.at), at.shape)  # pyright: ignore
    for value, chosen in zip(choices, (is_first, ~is_first), strict=True):
        if value not in addressing_operands(event.op):
            yield Source(port_of(event, value), at[chosen])
    yield lanes


@RULES.on("scf.if", pl.ForOp)
def _branch(event: Event, out: BranchPort, at: Array) -> Answer:
    """Potential dependence: the variable has kept its value through this and earlier branches."""
    return (scalar_source(event, v, at, Role.STEERS) for v in (*event.op.operands, out.cell))


# Single elements and structs


@RULES.on(pl.ElementOp, pl.AtomicOp, pl.FieldOp, pl.ItemOp, pl.CopyStructOp, pl.SsbufOp)
def _element(event: Event, out: Port, at: Array) -> Answer:
    replaces = isinstance(event.op, pl.AtomicStoreOp | pl.AtomicExchOp)
    is_write = isinstance(out, MemoryPort)
    if not (is_write and replaces):
        yield from (Source(port, at) for port in reads(event))
    if is_write:
        yield from _operands(event, at)


@RULES.on(pl.MakeStructOp, pl.MakeArrayOp)
def _cleared(event: Event, out: Port, at: Array) -> Answer:
    return iter(())


# Threads


@PORTS.on(simt.AccessOp)
def _lane_ports(event: Event) -> list[MemoryPort]:
    """An access through a variable has an area for each tensor or tile that some lane has there."""
    op, ports = event.op, list[MemoryPort]()
    for area in event.areas:
        dtype = dtype_in(area)
        if isinstance(op, simt.WritingOp):
            contents = from_bytes(area.payload[8 * WARP_SIZE :], dtype)
        else:
            contents = port_of(event, op.result).values(LANES)
        ports.append(port := MemoryPort(event, area, mapped_starts(area), dtype.width, contents))
        if isinstance(op, simt.StoreOp):  # Of the lanes that write one element, any may have won.
            given, held = values_of(port_of(event, op.value)), values_of(port)
            port.keep(given.view(f"u{given.itemsize}") == held.view(f"u{held.itemsize}"))
            port.keep_last_writes()
    return ports


def _read(event: Event, at: Array) -> Answer:
    found = [Source(port, at[port.addresses(at) >= 0]) for port in reads(event)]
    yield from found
    if sum(len(source.at) for source in found) < len(at):
        yield Note.OUTSIDE


@RULES.on(simt.AccessOp)
def _access(event: Event, out: Port, at: Array) -> Answer:
    if isinstance(out, MemoryPort):
        yield from _operands(event, at)
    if event.op.results:
        yield from _read(event, at)
    if isinstance(event.op, simt.AtomicOp) and isinstance(out, ValuePort):
        # Lanes take their turns in ascending order, so each sees the updates of those before it.
        addresses = np.max([port.addresses(LANES) for port in memory_ports(event)], axis=0)
        is_ahead = (addresses[:, None] == addresses[at]) & (LANES[:, None] < at)
        yield from _operands(event, LANES[is_ahead.any(axis=1) & event.active])


@RULES.on(simt.ShuffleOp, simt.GroupShuffleOp)
def _shuffle(event: Event, out: ValuePort, at: Array) -> Answer:
    op, lanes = event.op, event.areas[0].payload.view(np.int64)[at] % WARP_SIZE
    yield Source(port_of(event, op.value), np.where(event.active[lanes], lanes, at))
    yield from (
        Source(port_of(event, v), at, Role.STEERS) for v in op.operands if v is not op.value
    )


@RULES.on(simt.ReduceOp, simt.BallotOp, simt.GroupVoteOp)
def _across_the_warp(event: Event, out: ValuePort, at: Array) -> Answer:
    op, takes_part = event.op, event.active
    if isinstance(op, simt.GroupVoteOp):
        yield Source(group := port_of(event, op.members), at, Role.STEERS)
        bits = np.bitwise_or.reduce(values_of(group, at).astype(np.int64))
        takes_part &= (bits >> LANES) & 1 != 0
    lanes, members = LANES[takes_part], getattr(op, "members", None)
    for port in (port_of(event, value) for value in op.operands if value is not members):
        chief = None
        if isinstance(event.op, simt.ReduceOp):
            chief = chief_of_reduction(port, lanes)
        yield Source(port, lanes, Role.COMBINED, chief)
