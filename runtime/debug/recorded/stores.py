"""Which store wrote each of some elements, and where in its tile or its warp."""

from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.history import History
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort
from pypto_mlir.runtime.debug.recorded.rules import memory_ports
from pypto_mlir.runtime.debug.recorded.trace import Chunk, Trace
from pypto_mlir.runtime.debug.values import Array


class Store(NamedTuple):
    """The last write of one element."""

    line: str
    """Its place and its text."""
    core: str
    trips: dict[str, tuple[int, bool]]
    """For the line of each loop around it, its trip and whether that is the last."""
    cell: tuple[int, int] | None = None
    """Its row and column in a tile."""
    shape: tuple[int, ...] = ()
    is_partial: bool = False
    """Whether that tile's valid shape is less than its declared one."""
    thread: tuple[int, int] | None = None


def _describe(event: Event, port: MemoryPort, elements: list[int]) -> list[Store]:
    quote: Any = event.trace.launch.program.quote

    def in_lane(lane: int) -> Store:
        trips = {quote(position_of(t.loop)): (t.number, t.is_last) for t in event.own_trips(lane)}
        return Store(quote(event.position), event.core_name, trips)

    if event.site.in_threads:
        first = event.warp * WARP_SIZE
        return [in_lane(k)._replace(thread=(event.thread_block, first + k)) for k in elements]
    store = in_lane(0)
    if not isinstance(event.op, pl.TransferOp):
        return [store] * len(elements)
    is_partial = port.shape != tuple(pl.tile_type_of(event.op.tile).shape)
    store = store._replace(shape=port.shape, is_partial=is_partial)
    return [store._replace(cell=divmod(element, port.shape[1])) for element in elements]


def _last_in_chunk(trace: Trace, chunk: Chunk, addresses: Array, width: int) -> dict[int, Store]:
    found = dict[int, Store]()
    for row in chunk.writers(lambda: (addresses, width), len(chunk.table)):
        event = trace.event(chunk, row)
        for port in (port for port in memory_ports(event) if port.area.is_written):
            at = port.locate(addresses, width)
            owners = addresses.searchsorted(port.addresses(at) + port.width) - 1
            found.update(
                zip(addresses[owners].tolist(), _describe(event, port, at.tolist()), strict=True)
            )
            if not len(addresses := np.delete(addresses, owners)):
                return found
    return found


def _earlier_chunks(
    trace: Trace, addresses: Array, width: int, ends: Array, depth: int
) -> tuple[Array, set[int]]:
    """For each address, the last `depth` chunks before its end that may write it.

    The result has the first of them for each, and all of them.
    """
    firsts, counts, chunks = ends.copy(), np.zeros(len(addresses), int), set[int]()
    numbers, low, high = trace.written
    spans = zip(
        numbers,
        addresses.searchsorted(low - width, "right"),
        addresses.searchsorted(high),
        strict=True,
    )
    for number, start, stop in reversed([span for span in spans if span[1] < span[2]]):
        near = slice(start, stop)
        if (is_next := (number < firsts[near]) & (counts[near] < depth)).any():
            counts[near] += is_next
            firsts[near][is_next] = number
            chunks.add(int(number))
    return firsts, chunks


def _scan(trace: Trace, addresses: Array, width: int) -> dict[int, Store]:
    """Finds the stores of all the elements in a few replays, each of which looks further back."""
    found, ends, depth = dict[int, Store](), np.full(len(addresses), trace.end), 1

    def visit(number: int, chunk: Chunk) -> None:
        if number in wanted:
            sought = addresses[(firsts <= number) & (number < ends)]
            found.update(_last_in_chunk(trace, chunk, sought, width))

    while len(addresses):
        firsts, wanted = _earlier_chunks(trace, addresses, width, ends, depth)
        if wanted:
            trace.replay(visit, wanted.__contains__, min(wanted))
        is_open = (firsts < ends) & ~np.isin(addresses, list(found))
        addresses, ends, depth = addresses[is_open], firsts[is_open], 4 * depth
    return found


def last_stores(history: History, addresses: Array, width: int) -> list[Store | None]:
    """The store of the element at each address, or None if it is as the host left it."""
    found, final = dict[int, Store | None](), dict[int, bytes]()
    pending = np.unique(addresses)
    for launch in reversed(history.launches):
        near = pending[launch.may_write(pending)]
        left = map(bytes, launch.contents(near, width, after=True))
        for address, data in zip(near.tolist(), left, strict=True):
            if final.setdefault(address, data) != data:  # The host has written it since.
                found[address] = None
        if len(near := near[~np.isin(near, list(found))]):
            found |= _scan(history.trace(launch), near, width)
        pending = pending[~np.isin(pending, list(found))]
    return [found.get(address) for address in addresses.tolist()]
