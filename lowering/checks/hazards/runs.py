"""Logging consecutive bytes. Each time, the site gets a lease on those that follow them.

A lease ends where a conflict could begin, and a site trims the leases of its neighbours. So an
access that stays within its lease needs no comparison and no call.
"""

from enum import IntFlag

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import note_dependence
from pypto_mlir.lowering.checks.hazards import conflicts
from pypto_mlir.lowering.checks.hazards.records import (
    Bounds,
    Log,
    SiteState,
    Trait,
    choose_tile,
)
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support


class Steps(IntFlag):
    """An access in several runs compares them all before it records any, since they may repeat."""

    COMPARE = 1
    RECORD = 2
    BOTH = COMPARE | RECORD


@support("alwaysinline")
def log_run_in_loop(
    cx: FunctionContext, log: Val, of_site: Val, start: Val, end: Val, *, writes: bool
) -> None:
    """As `log_run`, but with the test of the lease inline."""
    site = SiteState(of_site)
    old_end = site.end.load()
    if writes:
        continues, new_end = start.eq(old_end), end
    else:
        floor = site.floor.at(site.fence.load()).load()
        continues, new_end = (floor <= start) & (start <= old_end), end.smax(old_end)
    cx.if_(
        cx.unlikely(~(continues & (end <= site.limit.load()))),
        lambda: log_run(cx, log, of_site, start, end, 0),
        lambda: site.end.store(new_end),
    )


@support("noinline", shared=True)
def log_run(cx: FunctionContext, log: Val, site: Val, start: Val, end: Val, lane: Val) -> None:
    """Logs an access to consecutive lanes, the first of which has the number `lane`."""
    begin_access(cx, log, site, start - lane * SiteState(site).facts.unit.load())
    # Outside Vec memory, a store that has not run yet will fault.
    may_fault = SiteState(site).facts.has(Trait.PRECEDES) & ((start < 0) | (end > abi.VEC_BYTES))
    cx.if_((start < end) & ~may_fault, lambda: touch(cx, log, site, start, end, lane, Steps.BOTH))


@support("noinline", shared=True)
def begin_access(cx: FunctionContext, of_log: Val, of_site: Val, address: Val) -> None:
    """Describes a new access in the log. `address` is its pointer, which tells its tile."""
    log, site = Log(of_log), SiteState(of_site)
    facts, now = site.facts, log.now.load()

    def wait_for(index: Val, horizon: Val) -> list[Val]:
        return [horizon.smax(log.sites[facts.followed(index)].await_at(now))]

    conflicts.judge_suspects(cx, log)
    is_open = ~arena.exists(site.tile.load()) | (facts.tile_count.load() > 1)
    cx.if_(is_open, lambda: choose_tile(cx, of_log, of_site, address))
    tile, after_stores = Bounds(site.tile.load()), log.vst_vld.load()
    is_in_slice = ~facts.has(Trait.BOUNDED | Trait.REDUCED) & (address < tile.own_end.load())
    log.tile_end.store(is_in_slice.select(tile.own_end.load(), tile.end.load()))
    barrier = [site.writes.select(log.vst_vst.load(), after_stores)]
    (horizon,) = cx.for_(0, facts.followed_count.load(), 1, wait_for, barrier, plain=True)
    log.assign(serial=log.serial.load() + 1, tile_start=tile.start.load(), horizon=horizon)
    site.seen.store(site.seen.load().smax(after_stores))


@support("noinline", shared=True)
def touch(
    cx: FunctionContext, of_log: Val, of_site: Val, start: Val, end: Val, lane: Val, steps: Val
) -> None:
    """Takes some `Steps` for one run of the access that has begun."""
    log, site = Log(of_log), SiteState(of_site)
    tile_start, tile_end = log.tile_start.load(), log.tile_end.load()
    compares, records = ((steps & int(step)).ne(0) for step in (Steps.COMPARE, Steps.RECORD))

    def stray() -> list[Val]:
        # A reduction of a row that is wholly outside is one of garbage, which kernels drop.
        starts_inside = (tile_start <= start) & (start < tile_end)
        is_bounded = site.facts.has(Trait.BOUNDED) | (site.facts.has(Trait.REDUCED) & starts_inside)
        cx.if_(
            is_bounded & compares & log.alias_words.load().ne(0),
            lambda: conflicts.report_lanes(cx, of_log, of_site, start, end, lane),
        )
        note_dependence(cx, Dependence.STRAYS)
        clipped = start.smax(tile_start), end.smin(tile_end)
        return list(map(is_bounded.select, (start, end), clipped))

    def take_steps() -> None:
        site.assign(limit=tile_end.smin(abi.VEC_BYTES), floor=0, fence=0)
        cx.if_(compares, lambda: _meet_neighbours(cx, log, site, first, last))
        cx.if_(records, lambda: _record(cx, log, site, first, last))
        site.limit.store((steps.eq(Steps.BOTH) & is_inside).select(site.limit.load(), 0))

    is_inside = (start >= tile_start) & (end <= tile_end)
    first, last = cx.if_(cx.unlikely(~is_inside), stray, lambda: [start, end])
    first, last = first.smax(0), last.smin(abi.VEC_BYTES)
    cx.if_(first < last, take_steps)


def _meet_neighbours(cx: FunctionContext, log: Log, site: SiteState, start: Val, end: Val) -> None:
    """Compares some bytes with each neighbour's, and keeps their two leases apart."""

    def meet(other: SiteState) -> None:
        low, high = other.hull
        is_busy = other.last_time.load() >= log.horizon_for(other)
        is_self = address_of(other.ptr).eq(address_of(site.ptr))

        def pass_by() -> None:
            def fence_in() -> None:
                site.fence.store(address_of(other.end) - address_of(site.floor))

            def trim() -> None:
                site.floor.store(is_busy.select(start, site.floor.load()))
                limit = other.limit.load()
                other.limit.store(is_self.select(limit, limit.smin(start)))

            is_close = ~site.writes & other.end.load().eq(start) & site.fence.load().eq(0)
            (trails,) = cx.if_(is_close, lambda: [other.follows(site)], lambda: [is_close])
            cx.if_(trails, fence_in, trim)

        def approach() -> None:
            site.limit.store(is_busy.select(site.limit.load().smin(low), site.limit.load()))
            # This may be the store that fences it in, and that is now going back.
            other.limit.store(other.fence.load().ne(0).select(0, other.limit.load()))

        def overlap() -> None:
            def compare() -> None:
                conflicts.compare(cx, log.ptr, site.ptr, other.ptr, start, end)
                site.limit.store(0)

            other.limit.store(is_self.select(other.limit.load(), 0))
            cx.if_(is_busy, lambda: cx.if_(~site.follows(other), compare))

        cx.if_(high <= start, pass_by, lambda: cx.if_(low >= end, approach, overlap))

    log.each_neighbour(site, meet)


def _record(cx: FunctionContext, log: Log, site: SiteState, start: Val, end: Val) -> None:
    now, saved = log.now.load(), site.intervals

    def append() -> list[Val]:
        saved.append(Interval(start, end, now))
        return [start, end]

    def insert() -> list[Val]:
        return list(saved.get(saved.insert(Interval(start, end, now)))[:2])

    def start_interval() -> None:
        site.catch_up()
        is_last = saved.length.load().eq(0) | (start >= high)
        first, last = cx.if_(is_last, append, insert)
        site.assign(start=first, end=last, time=now, saved_end=last)

    high, old_end = site.hull[1], site.end.load()
    site.widen(start, end, now)
    continues = site.time.load().eq(now) & (site.start.load() <= start) & (start <= old_end)
    cx.if_(continues, lambda: site.end.store(old_end.smax(end)), start_interval)
    site.floor.store(site.floor.load().smax(site.start.load()))


@support("noinline", shared=True)
def pass_barrier(cx: FunctionContext, of_log: Val, *gives: Val) -> None:
    """Starts an epoch. `gives` says which of `vst_vld`, `vld_vst` and `vst_vst` it orders."""
    log = Log(of_log)
    conflicts.judge_suspects(cx, log)
    log.now.store(now := log.now.load() + 1)
    for is_given, order in zip(gives, (log.vst_vld, log.vld_vst, log.vst_vst), strict=True):
        order.store(is_given.ne(0).select(now, order.load()))
    log.revoke_leases()
