"""The access log of a vector function: the bytes of each load and store, and when they ran.

Time starts at 1 and passes only at a barrier, so it counts epochs. An access is compared only with
its neighbours: the sites that have run in a tile which overlaps its own, one of the two a store.
One log serves all calls on a thread, as none is ever suspended.
"""

import struct
from collections.abc import Callable, Sequence
from enum import IntFlag

from xdsl.dialects import llvm
from xdsl.dialects.builtin import BytesAttr, i1, i8

from pypto_mlir.dialects import check, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.hazards.bitmaps import SiteBitmap
from pypto_mlir.lowering.checks.intervals import Interval, IntervalSet
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, each_set_bit


class Trait(IntFlag):
    WRITES = 1
    PRECEDES = 2
    """The store is logged before it runs."""
    BOUNDED = 4
    """A lane outside the tile is a mistake. Otherwise it is taken to be unused."""
    HARMS = 8
    """That mistake is an error."""
    REDUCED = 16
    """All lanes of the load reach a reduction."""
    MAY_DUMP = 32
    """A scatter whose bytes the undefined-data check follows, so that it can tell unused ones."""


class SiteFacts(abi.Record):
    """What is known of a site before the run, in a constant table."""

    place = abi.Word()
    traits = abi.Word()
    unit = abi.Word()
    """The bytes of a lane."""
    tile_count = abi.Word()
    followed_count = abi.Word()
    numbers = abi.Array(abi.Word(), 0)
    """The tiles that it may reach, and then the loads that it follows."""

    def has(self, trait: Trait) -> Val:
        return (self.traits.load() & int(trait)).ne(0)

    def followed(self, index: Val) -> Val:
        return self.numbers[self.tile_count.load() + index].load()

    @property
    def size(self) -> Val:
        return (self.tile_count.load() + self.followed_count.load()) * abi.WORD_BYTES + self.SIZE


class Bounds(abi.Record):
    """The results of a `check.tile_bounds`."""

    start = abi.Word()
    end = abi.Word()
    own_end = abi.Word()


class SiteState(abi.Record):
    """What one load or store of a vector function has done in this call."""

    end = abi.Word()
    limit = abi.Word()
    floor = abi.Word()
    fence = abi.Word()
    """The lease: up to `limit`, an access that continues the latest interval only moves `end`.

    A load must also start no earlier than the word `fence` bytes after `floor`. That is `floor`
    itself, or the `end` of a store that works in place behind the load.
    """
    start = abi.Word()
    time = abi.Word()
    """With `end`, the latest interval. It grows in place, and `intervals` catches up later."""
    saved_end = abi.Word()
    """How far `intervals` holds the latest one."""
    last_time = abi.Word()
    """When it last touched any byte."""
    high = abi.Word()
    seen = abi.Word()
    """For a load: the stores before this time had finished when it last ran."""
    awaited = abi.Word()
    """For a load: the time at which a store first depended on it, or 0."""
    blamed = abi.Word()
    """The `Log.serial` of the last access that was reported for a conflict with this site."""
    tile = abi.Pointer()
    """The `Bounds` of the tile that it last ran in, or null."""
    low = abi.Word()
    """All its bytes lie from here to `high` or `end`."""
    neighbours = abi.Pointer()
    """A bit for each site."""
    aliases = abi.Pointer()
    """In a log without tiles: its neighbours but for itself, or null if there are none."""
    number = abi.Word()
    place = abi.Word()
    is_store = abi.Word()
    table_entry = abi.Pointer()
    intervals = abi.Nested(IntervalSet)
    bitmap = abi.Nested(SiteBitmap)

    @property
    def writes(self) -> Val:
        return self.is_store.load().ne(0)

    @property
    def has_run(self) -> Val:
        return (self.intervals.length.load() | self.bitmap.count.load()).ne(0)

    def each_interval(self, visit: Callable[[Val, Val], None]) -> None:
        """Visits all the bytes that it has touched, once the call has ended."""
        self.save_latest()
        cx, saved = self.ptr.builder, self.intervals
        cx.for_(0, saved.length.load(), 1, lambda k: visit(*saved.get(k)[:2]), plain=True)
        self.bitmap.each_interval(visit)

    @property
    def facts(self) -> SiteFacts:
        return SiteFacts(self.table_entry.load())

    @property
    def hull(self) -> tuple[Val, Val]:
        return self.low.load(), self.high.load().smax(self.end.load())

    def widen(self, start: Val, end: Val, now: Val) -> None:
        low, high = self.hull
        self.assign(low=low.smin(start), high=high.smax(end), last_time=now)

    def catch_up(self) -> None:
        """Brings `intervals` up to date with the latest one."""
        cx = self.ptr.builder
        cx.if_(self.end.load() > self.saved_end.load(), lambda: _catch_up(cx, self.ptr))

    def save_latest(self) -> None:
        """Readies `intervals` for a reader once the call is over: it joins those that touch."""
        cx, saved = self.ptr.builder, self.intervals

        def join(index: Val, count: Val) -> list[Val]:
            last, interval = saved.get(count - 1), saved.get(index)
            touches = last.end.eq(interval.start)
            joined = interval._replace(start=touches.select(last.start, interval.start))
            count += (~touches).resize(64)
            saved.put(count - 1, joined)
            return [count]

        self.catch_up()
        length = saved.length.load()
        saved.length.store(cx.for_(1, length, 1, join, [length.smin(1)], plain=True)[0])

    def await_at(self, now: Val) -> Val:
        """Notes that a store waits for this load, and gives the horizon that it gains by that."""
        self.awaited.store(self.awaited.load().eq(0).select(now, self.awaited.load()))
        return self.seen.load()

    def follows(self, load: "SiteState") -> Val:
        """Whether this is a store that waits for a load, since it is computed from that."""
        return _follows(self.ptr.builder, self.table_entry.load(), load.number.load())


@support("noinline", shared=True)
def _catch_up(cx: FunctionContext, of_site: Val) -> None:
    site = SiteState(of_site)
    saved, latest = site.intervals, Interval(site.start.load(), site.end.load(), site.time.load())
    last = saved.length.load() - 1

    def insert() -> None:
        saved.insert(latest)

    cx.if_(saved.get(last).start.eq(latest.start), lambda: saved.put(last, latest), insert)
    site.saved_end.store(latest.end)


@support("noinline", shared=True)
def _follows(cx: FunctionContext, facts: Val, load: Val) -> Val:
    def search(index: Val, found: Val) -> list[Val]:
        return [found | SiteFacts(facts).followed(index).eq(load)]

    count = SiteFacts(facts).followed_count.load()
    return cx.for_(0, count, 1, search, [cx.constant(0, i1)], plain=True)[0]


class Log(abi.Record):
    """The header of the log, and then its sites."""

    capacity = abi.Word()
    site_count = abi.Word()
    tile_count = abi.Word()
    alias_words = abi.Word()
    """The length of a set of sites. It is 0 in a silent log, which compares nothing."""
    bounds = abi.Pointer()
    set_capacity = abi.Word()
    sets = abi.Pointer()
    """For each tile, the stores that have run in overlapping tiles, and then all such sites."""
    now = abi.Word()
    vst_vld = abi.Word()
    vld_vst = abi.Word()
    vst_vst = abi.Word()
    """The time of the latest barrier that gives each of these orders."""

    serial = abi.Word()
    """The number of the access that is being logged. The next three fields describe it."""
    tile_start = abi.Word()
    tile_end = abi.Word()
    horizon = abi.Word()
    """The stores before this time have finished when it starts."""

    suspects = abi.Nested(IntervalSet)
    """The bytes that a store is about to overwrite too early, unsorted. Each time is a site."""
    suspected = abi.Pointer()
    snapshot = abi.Pointer()
    trips = abi.Array(abi.Word(), check.LEVEL_COUNT)
    """That store, a copy of Vec memory that holds those bytes, and its iteration."""

    pieces = abi.Array(abi.Word(), vf.REGISTER_BYTES)
    """Scratch space for an access that has gaps."""
    sites = abi.Array(abi.Nested(SiteState), 0)

    def each_neighbour(
        self,
        site: SiteState,
        visit: Callable[..., Sequence[Val] | None],
        initial: Sequence[Val] = (),
    ) -> Sequence[Val]:
        """Visits them with carried values. A store is its own neighbour."""
        cx = self.ptr.builder

        def visit_word(index: Val, *carried: Val) -> Sequence[Val]:
            def visit_bit(bit: Val, *carried: Val) -> Sequence[Val] | None:
                return visit(self.sites[index * WORD_LANES + bit], *carried)

            word = site.neighbours.load().at(index * abi.WORD_BYTES).load()
            return each_set_bit(cx, word, visit_bit, carried)

        return cx.for_(0, self.alias_words.load(), 1, visit_word, initial, plain=True)

    def horizon_for(self, earlier: SiteState) -> Val:
        """The time before which the accesses of `earlier` have finished."""
        horizon, awaited = self.horizon.load(), earlier.awaited.load()
        after_loads = ((awaited > 0) & (awaited < horizon)).select(horizon, 0)
        return earlier.writes.select(horizon, after_loads.smax(self.vld_vst.load()))

    def revoke_leases(self) -> None:
        def revoke(number: Val) -> None:
            self.sites[number].limit.store(0)

        self.ptr.builder.for_(0, self.site_count.load(), 1, revoke, plain=True)


def constant_table(cx: FunctionContext, words: Sequence[int]) -> Val:
    symbol, data = f"pypto.sites.{len(cx.module.tables)}", struct.pack(f"<{len(words)}q", *words)
    type_ = llvm.LLVMArrayType(len(data), i8)
    cx.module.tables[symbol] = llvm.GlobalOp(
        type_, symbol, "private", constant=True, value=BytesAttr(data), alignment=8
    )
    return cx.function_pointer(symbol)


@support("noinline", shared=True)
def open_log(
    cx: FunctionContext, table: Val, sites: Val, bounds: Val, tiles: Val, reports: Val
) -> Val:
    """The thread's `Log`, emptied. `table` has the `SiteFacts`, and `bounds` those of the tiles.

    With no tiles, all sites share one entry, and the caller describes them; see `tracing`.
    """
    root = cx.worker.checks.arena.access_log
    alias_words = reports.ne(0).select((sites + (WORD_LANES - 1)) >> 6, 0)
    set_bytes = tiles.smax(1) * alias_words * (2 * abi.WORD_BYTES)

    def replace() -> None:
        root.store(arena.allocate(cx, sites * SiteState.SIZE + Log.SIZE))
        Log(root.load()).capacity.store(sites)

    def grow_sets() -> None:
        log.assign(set_capacity=2 * set_bytes, sets=arena.allocate(cx, 2 * set_bytes))

    def clear_site(number: Val, entry: Val) -> list[Val]:
        site, facts = log.sites[number], SiteFacts(entry)
        # The arrays of the later fields are reused.
        cx.clear(site.ptr, SiteState.low.offset)
        site.assign(low=abi.VEC_BYTES, number=number, place=facts.place.load(), table_entry=entry)
        site.is_store.store(facts.traits.load() & int(Trait.WRITES))
        site.intervals.length.store(0)
        site.bitmap.count.store(0)
        return [entry.at(tiles.eq(0).select(0, facts.size))]

    is_absent = ~arena.exists(root.load())
    arms = (lambda: [is_absent]), (lambda: [Log(root.load()).capacity.load() < sites])
    cx.if_(cx.if_(is_absent, *arms)[0], replace)
    log = Log(root.load())
    cx.if_(set_bytes > log.set_capacity.load(), grow_sets)
    cx.clear(log.sets.load(), set_bytes)
    log.assign(site_count=sites, tile_count=tiles, alias_words=alias_words, bounds=bounds)
    log.assign(now=1, vst_vld=1, vld_vst=1, vst_vst=1)
    cx.for_(0, sites, 1, clear_site, [table], plain=True)
    return log.ptr


@support("noinline", shared=True)
def choose_tile(cx: FunctionContext, of_log: Val, of_site: Val, address: Val) -> None:
    """Finds the tile of a site that holds an address, and makes it a neighbour of those there."""
    log, site = Log(of_log), SiteState(of_site)
    facts, number = site.facts, site.number.load()

    def bounds(tile: Val) -> Bounds:
        return Bounds.item(log.bounds.load(), tile)

    def set_of(tile: Val, with_loads: Val | int) -> Val:
        return log.sets.load().at((2 * tile + with_loads) * log.alias_words.load() * abi.WORD_BYTES)

    def prefer(index: Val, chosen: Val) -> list[Val]:
        tile = facts.numbers[index].load()
        is_inside = (bounds(tile).start.load() <= address) & (address < bounds(tile).end.load())
        return [is_inside.select(tile, chosen)]

    def enrol(tile: Val) -> None:
        other = bounds(tile)
        overlaps = (own.start.load() < other.end.load()) & (other.start.load() < own.end.load())
        bit = overlaps.resize(64) << (number & (WORD_LANES - 1))
        for with_loads, bits in ((0, site.writes.select(bit, 0)), (1, bit)):
            word = set_of(tile, with_loads).at((number >> 6) * abi.WORD_BYTES)
            word.store(word.load() | bits)

    first = [facts.numbers[0].load()]
    (chosen,) = cx.for_(1, facts.tile_count.load(), 1, prefer, first, plain=True)
    own = bounds(chosen)
    site.assign(tile=own.ptr, neighbours=set_of(chosen, site.is_store.load()))
    cx.for_(0, log.alias_words.load().ne(0).select(log.tile_count.load(), 0), 1, enrol, plain=True)
