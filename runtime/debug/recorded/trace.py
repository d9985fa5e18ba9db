"""The trace of one launch: an index of all its events, and a cache of some of them.

A large launch has gigabytes of events. So only an index is kept of each chunk of the log, and a
search that needs a chunk has the launch replayed as far as that.
"""

import threading
from array import array
from bisect import bisect_left, bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.trace import CHUNK_BYTES, SEE_NEXT, Entry, Log
from pypto_mlir.runtime.debug.recorded.arrays import distinct
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.values import Array
from pypto_mlir.runtime.launch import stopping
from pypto_mlir.runtime.launch.replaying import Relocation
from pypto_mlir.runtime.launch.thread_pool import Team

ON_CHIP = 1 << 52
"""Added to an on-chip address, once more than the number of its block.

Blocks share the host's memory for their cores, but none may see another's.
"""
_LEAST_CACHE_BYTES, _SPARE_BYTES = 8 * CHUNK_BYTES, 80 << 20
"""The cache takes half the bytes of the arguments, or what their copies leave of the spare ones."""
_CACHED_EVENTS = 64
_COLUMNS = Entry.SIZE // abi.WORD_BYTES


def _key(site: Any, on_cube: Any, core: Any, warp: Any) -> Any:
    return site << 25 | on_cube << 24 | core << 12 | warp


class Chunk:
    """Consecutive events. `first` is the time of the first: the number of those before it."""

    def __init__(
        self, first: int, table: Array, payload: Array, hulls: tuple[Array, Array]
    ) -> None:
        self.first, self.table, self.payload = first, table, payload
        self.low, self.high = hulls

    @property
    def nbytes(self) -> int:
        return self.payload.nbytes + 2 * self.table.nbytes

    @property
    def keys(self) -> Array:
        fields = (Entry.site, Entry.on_cube, Entry.core, Entry.warp)
        return _key(*(self.table[:, field.word] for field in fields))

    @cached_property
    def rows(self) -> dict[int, list[int]]:
        """The rows of each site, core and warp."""
        rows = defaultdict[int, list[int]](list)
        for row, key in enumerate(self.keys.tolist()):
            rows[key].append(row)
        return rows

    def writers(self, remaining: Callable[[], tuple[Array, int]], end: int) -> Iterator[int]:
        """The rows before `end` that may write what remains as each is reached, latest first."""
        for row in _overlapping(self.low[:end], self.high[:end], *remaining())[::-1].tolist():
            if len(_overlapping(self.low[row : row + 1], self.high[row : row + 1], *remaining())):
                yield row

    def copy(self) -> "Chunk":
        return Chunk(self.first, self.table.copy(), self.payload.copy(), (self.low, self.high))


class ChunkCache:
    """The chunks that the traces of a recording have used last."""

    def __init__(self) -> None:
        self.capacity, self._size = _LEAST_CACHE_BYTES, 0
        self._chunks = OrderedDict[tuple[object, int], Chunk]()
        self.replayed = 0
        """The events that replays have run through so far."""

    def get(self, trace: object, number: int) -> Chunk | None:
        if chunk := self._chunks.get((trace, number)):
            self._chunks.move_to_end((trace, number))
        return chunk

    def put(self, trace: object, number: int, chunk: Chunk) -> None:
        if self.get(trace, number) is None:
            self._chunks[trace, number] = chunk.copy()
            self._size += chunk.nbytes
        while self._size > self.capacity and len(self._chunks) > 1:
            self._size -= self._chunks.popitem(last=False)[1].nbytes


class _Enough(Exception):
    """Ends a replay that has come as far as it is needed."""


class _Reader(stopping.Watcher):
    """Takes each chunk out of the log."""

    def __init__(self, on_chunk: Callable[[Array, Array], bool]) -> None:
        """`on_chunk` gets the table and the payload, and says whether the next is to be whole."""
        super().__init__(Log.SIZE)
        self.log, self._on_chunk = Log(self.pages.start), on_chunk

    def look(self, core: abi.Core, address: int) -> None:
        self.drain()

    def drain(self) -> None:
        count, end = self.log.count.exchange(0), self.log.end.exchange(0)
        while count and self.log.entries[count - 1].site.load() == SEE_NEXT:
            count -= 1  # A fault has cut the last event short.
        if count:
            table = np.frombuffer(self.log.entries.ptr.bytes(count * Entry.SIZE), np.int64)
            payload = np.frombuffer(self.log.payload.bytes(end), np.uint8)
            self.log.wants_elements.store(self._on_chunk(table.reshape(-1, _COLUMNS), payload))


def _joined(low: Array, high: Array) -> tuple[Array, Array]:
    """The union of some intervals, without the empty ones."""
    low, high = low[low < high], high[low < high]
    order = np.argsort(low)
    low, high = low[order], np.maximum.accumulate(high[order])
    starts = np.flatnonzero(np.r_[True, low[1:] > high[:-1]][: len(low)])
    return low[starts], high[np.r_[starts[1:], len(low)][: len(starts)] - 1]


def _overlapping(low: Array, high: Array, addresses: Array, width: int) -> Array:
    """The positions of the intervals that reach any of some sorted elements."""
    near = np.flatnonzero((low < addresses[-1] + width) & (high > addresses[0]))
    return near[
        addresses.searchsorted(low[near] - width, "right") < addresses.searchsorted(high[near])
    ]


class Trace:
    def __init__(self, launch: RecordedLaunch, cache: ChunkCache) -> None:
        self.launch, self.sites, self._cache = launch, launch.program.sites, cache
        size = sum(len(region.before) for region in launch.regions)
        cache.capacity = max(cache.capacity, size // 2, _SPARE_BYTES - 2 * size)
        self._team, self._events, self._lock = Team(), dict[int, Event](), threading.Lock()
        launch.program.code.prepare(self._team, launch.packed)
        self._relocate()
        self._firsts, self._checksums = [0], list[int]()
        """The time at which each chunk starts, and last the end; and what each must come to."""
        self._chunks_of = defaultdict[int, "array[int]"](partial(array, "i"))
        written = [np.zeros((3, 0), np.int64)]

        def index(number: int, chunk: Chunk) -> None:
            self._firsts.append(chunk.first + len(chunk.table))
            for key in distinct(chunk.keys).tolist():
                self._chunks_of[key].append(number)
            low, high = _joined(chunk.low, chunk.high)
            written.append(np.stack([np.full(len(low), number), low, high]))
            if number < self._window:
                cache.put(self, number, chunk)

        self.replay(index, lambda number: number < self._window)
        self.written: tuple[Array, ...] = tuple(np.concatenate(written, axis=1))
        """The chunk, the start and the end of intervals that hold all that the launch writes."""
        self.end = self._firsts[-1]

    @property
    def _window(self) -> int:
        """The chunks that one replay brings."""
        return max(self._cache.capacity // CHUNK_BYTES // 3, 1)

    @property
    def is_resident(self) -> bool:
        """Whether one replay brings all of it."""
        return len(self._checksums) <= self._window

    # Replays

    def _relocate(self) -> None:
        """Points the launch at copies of its memory, so that no replay touches the user's."""
        launch, cores = self.launch, self._team.memories[0]
        copies = [
            np.empty_like(region.before) if launch.reach.must_copy(span) else region.before
            for region, span in zip(launch.regions, launch.reach.spans, strict=True)
        ]
        self._relocation = Relocation(launch.reach, launch.packed, copies)
        starts = [copy.ctypes.data for copy in copies]
        spans = [(cores.address, 0, ON_CHIP)]
        spans += [(new, r.start - new, 0) for new, r in zip(starts, launch.regions, strict=True)]
        self._starts, self._shifts, self._tags = map(np.array, zip(*sorted(spans), strict=True))

    def address(self, raw: Array, block: Array | int) -> Array:
        """The addresses that stand for some pointers of a replay."""
        span = self._starts.searchsorted(raw, "right") - 1
        return 8 * (raw + self._shifts[span]) + self._tags[span] * (block + 1)

    def replay(
        self, visit: Callable[[int, Chunk], None], is_wanted: Callable[[int], bool], since: int = 0
    ) -> None:
        """Shows `visit` each chunk from `since` on: valid only meanwhile, and whole if wanted."""
        with self._lock:  # Another thread would run on the same stack.
            self._replay(visit, is_wanted, max(since - 1, 0))

    def _replay(
        self, visit: Callable[[int, Chunk], None], is_wanted: Callable[[int], bool], skips: int
    ) -> None:
        count, first = skips, self._firsts[skips]

        def take(table: Array, payload: Array) -> bool:
            nonlocal count, first
            self._check_repeats(count, table)
            low, high, block = (table[:, f.word] for f in (Entry.low, Entry.high, Entry.block))
            start = np.where(low < high, self.address(low, block), 0)
            visit(count, Chunk(first, table, payload, (start, start + 8 * (high - low))))
            count, first = count + 1, first + len(table)
            return is_wanted(count)

        for region, copy in zip(self.launch.regions, self._relocation.copies, strict=True):
            if copy is not region.before:
                copy[:] = region.before
        self._relocation.redirect_lists()
        reader = _Reader(take)
        reader.log.assign(skips=skips, wants_elements=not skips and is_wanted(0))
        try:
            with suppress(_Enough):
                self.launch.program.code.replay(self._team, self._relocation.packed, reader)
                reader.drain()
        finally:
            self._cache.replayed += first

    def _check_repeats(self, number: int, table: Array) -> None:
        checksum = int(table.sum())
        if number == len(self._checksums) and not hasattr(self, "end"):
            self._checksums.append(checksum)
        elif self._checksums[number : number + 1] != [checksum]:
            raise self._unrepeatable()

    def _unrepeatable(self) -> NotSupported:
        program = self.launch.program
        return NotSupported(
            f"'{program.name}' does something else each time it is replayed, as a kernel does that "
            "pl.get_cycle steers; so it cannot be explained",
            position_of(program.kernel),
        )

    def _chunk(self, wanted: int) -> Chunk:
        """Gets a chunk, and with it some of those before it: searches go backwards."""
        window = range(wanted - self._window + 1, wanted + 1)

        def keep(number: int, chunk: Chunk) -> None:
            if number in window:
                self._cache.put(self, number, chunk)
            if number == wanted:
                raise _Enough

        if (chunk := self._cache.get(self, wanted)) is None:
            self.replay(keep, window.__contains__, window.start)
            if (chunk := self._cache.get(self, wanted)) is None:
                raise self._unrepeatable()
        return chunk

    # Searches

    def event(self, chunk: Chunk, row: int) -> Event:
        while chunk.table[row, Entry.site.word] == SEE_NEXT:
            row += 1
        if (event := self._events.get(time := chunk.first + row)) is None:
            if len(self._events) >= _CACHED_EVENTS:
                # Its ports point back at it, so they would wait for the cycle collector.
                self._events.pop(next(iter(self._events))).ports.clear()
            entry = chunk.table[row].tolist()
            start = int(chunk.table[row - 1, Entry.end.word]) if row else 0
            payload = chunk.payload[start : entry[Entry.end.word]].copy()
            event = self._events[time] = Event(self, time, entry, payload)
        return event

    def _number_at(self, time: int) -> int:
        return bisect_right(self._firsts, time) - 1

    def earlier(self, sites: Sequence[int], event: Event, warp: int) -> Iterator[Event]:
        """The events of some sites before an event, on its core and in one warp, latest first."""
        keys, before = [_key(site, event.on_cube, event.core, warp) for site in sites], event.time
        lists = [self._chunks_of[key] for key in keys if key in self._chunks_of]
        number = self._number_at(before - 1) + 1
        while found := [each[k - 1] for each in lists if (k := bisect_left(each, number))]:
            chunk = self._chunk(number := max(found))
            rows, row = [chunk.rows.get(key, ()) for key in keys], before - chunk.first
            while found := [each[k - 1] for each in rows if (k := bisect_left(each, row))]:
                yield self.event(chunk, row := max(found))

    def writers(self, remaining: Callable[[], tuple[Array, int]], before: int) -> Iterator[Event]:
        """The events that may write any of the `remaining` elements, latest first.

        That gives their sorted addresses and their width. The caller stops when none is left.
        """
        numbers, low, high = self.written
        stop = int(numbers.searchsorted(self._number_at(before - 1), "right"))
        while stop:
            # The nearest chunk is tried alone, since it nearly always has the answer.
            start = int(numbers.searchsorted(numbers[stop - 1]))
            if not len(_overlapping(low[start:stop], high[start:stop], *remaining())):
                if not len(found := _overlapping(low[:start], high[:start], *remaining())):
                    return
                start = int(numbers.searchsorted(numbers[found[-1]]))
            chunk, stop = self._chunk(int(numbers[start])), start
            end = max(min(before - chunk.first, len(chunk.table)), 0)
            while end and chunk.table[end - 1, Entry.site.word] == SEE_NEXT:
                end -= 1  # These are the reader's own.
            yield from (self.event(chunk, row) for row in chunk.writers(remaining, end))
