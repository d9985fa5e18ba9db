"""The access log of a vector function: an interval set of the bytes of each load and store.

Time starts at 1 and passes only at a barrier, so it counts epochs. An access is compared only with
the sites that may alias it. One log serves all calls on a thread, as none is ever suspended.
"""

from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import note_dependence, report
from pypto_mlir.lowering.checks.hazards.gather_bitmap import GatherBitmap
from pypto_mlir.lowering.checks.intervals import Interval, IntervalSet
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, each_set_bit, lowest_lane


class SiteState(abi.Record):
    """What one load or store of a vector function has done in this call."""

    start = abi.Word()
    end = abi.Word()
    time = abi.Word()
    """The latest interval. It grows in place, and is put among the others only when it is left."""
    saved_end = abi.Word()
    """How far `intervals` holds the latest one."""
    limit = abi.Word()
    """Where the next of the other intervals starts."""
    seen = abi.Word()
    """For a load: the stores before this time had finished when it last ran."""
    awaited = abi.Word()
    """For a load: the time at which a store first depended on it, or 0."""
    place = abi.Word()
    is_store = abi.Word()
    aliases = abi.Pointer()
    """A bit set of the other sites that may conflict with this one, or null if there are none."""
    intervals = abi.Nested(IntervalSet)
    bitmap = abi.Nested(GatherBitmap)
    """The bytes of a gather with no aliases, which matter only to the race detector."""

    @property
    def writes(self) -> Val:
        return self.is_store.load().ne(0)

    @property
    def latest(self) -> Interval:
        return Interval(self.start.load(), self.end.load(), self.time.load())

    def save_latest(self) -> None:
        latest = self.latest

        def save() -> None:
            self.intervals.insert(latest)

        self.ptr.builder.if_(latest.end > self.saved_end.load(), save)

    def is_continued(self, log: "Log", start: Val) -> Val:
        """Whether an access from `start` only makes the latest interval longer."""
        latest = self.latest
        return latest.time.eq(log.now.load()) & (latest.start <= start) & (start <= latest.end)

    def is_appended_to(self, log: "Log", start: Val, end: Val) -> Val:
        """Whether an access starts just after the latest interval, and meets none of the others."""
        is_adjacent = start.eq(self.end.load()) & (end <= self.limit.load())
        return self.time.load().eq(log.now.load()) & is_adjacent

    def extend(self, end: Val) -> None:
        self.end.store(self.end.load().smax(end))


class Log(abi.Record):
    """The header of the log, and then its sites."""

    capacity = abi.Word()
    now = abi.Word()
    alias_words = abi.Word()
    """The length of a site's `aliases`."""
    vst_vld = abi.Word()
    vld_vst = abi.Word()
    vst_vst = abi.Word()
    """The time of the latest barrier that gives each of these orders."""
    sites = abi.Array(abi.Nested(SiteState), 0)


class AliasSet(abi.Record):
    """A bit for each site of a log."""

    words = abi.Array(abi.Word(), 0)


class Steps(IntFlag):
    COMPARE = 1
    RECORD = 2
    BOTH = COMPARE | RECORD


def _missing_barrier(mode: vf.MemBarMode, verb: str, earlier: str) -> Problem:
    return Problem(
        "mem-bar",
        f"{{here.op}} {verb} {{span}} of Vec memory in {{here.tile}}, which an earlier "
        f"{{other.op}} {earlier}, with no vf.mem_bar of mode {mode.name} between them",
        f"add vf.mem_bar(mode=pl.MemBarMode.{mode.name}) between the two",
    )


_STORE_THEN_LOAD = _missing_barrier(vf.MemBarMode.VST_VLD, "reads", "writes")
_LOAD_THEN_STORE = _missing_barrier(vf.MemBarMode.VLD_VST, "overwrites", "reads")
_TWO_STORES = _missing_barrier(vf.MemBarMode.VST_VST, "overwrites", "writes")
_OUTSIDE = Problem(
    "bounds",
    "{here.op} has {span} active outside its tile, at byte {0} of {here.tile}, which has {1} bytes",
    "mask those lanes off, correct the offset or index, or make the tile larger",
    unit="lane",
)


@support("noinline", shared=True)
def open_log(cx: FunctionContext, sites: Val) -> Val:
    """The thread's `Log`, with so many empty sites."""
    root = cx.worker.checks.arena.access_log

    def replace() -> None:
        root.store(arena.allocate(cx, sites * SiteState.SIZE + Log.SIZE))
        Log(root.load()).capacity.store(sites)

    def clear_site(number: Val) -> None:
        site = log.sites[number]
        # The arrays of the later fields are reused.
        cx.clear(site.ptr, SiteState.intervals.offset)
        site.intervals.length.store(0)
        site.bitmap.count.store(0)

    is_absent = ~arena.exists(root.load())
    arms = (lambda: [is_absent]), (lambda: [Log(root.load()).capacity.load() < sites])
    cx.if_(cx.if_(is_absent, *arms)[0], replace)
    log, alias_words = Log(root.load()), (sites + (WORD_LANES - 1)) >> 6
    log.assign(now=1, vst_vld=1, vld_vst=1, vst_vst=1, alias_words=alias_words)
    cx.for_(0, sites, 1, clear_site, plain=True)
    return log.ptr


class Access(NamedTuple):
    """One execution of a load or store, as the arguments of a function."""

    log: Val
    site: Val
    tile_start: Val
    tile_end: Val
    is_bounded: Val
    """Whether a lane outside the tile is a mistake. Otherwise it is taken to be unused."""
    horizon: Val
    """The stores before this time have finished when the access starts."""
    steps: Val
    """The `Steps` to take. A scatter compares all lanes before it records any: they may repeat."""


def touch(cx: FunctionContext, access: Access, start: Val, end: Val, lane: Val, unit: Val) -> None:
    """Logs consecutive lanes of `unit` bytes, from lane number `lane`."""
    _log_interval(cx, start, end, lane, unit, *access)


@support("noinline", shared=True)
def _log_interval(
    cx: FunctionContext, start: Val, end: Val, lane: Val, unit: Val, *rest: Val
) -> None:
    access = Access(*rest)
    log, site = Log(access.log), SiteState(access.site)
    is_outside = (start < access.tile_start) | (end > access.tile_end)
    compares, records = ((access.steps & step).ne(0) for step in (Steps.COMPARE, Steps.RECORD))
    cx.if_(
        cx.unlikely(is_outside & access.is_bounded & compares),
        lambda: _report_lanes(cx, start, end, lane, unit, *access),
    )
    cx.if_(is_outside, lambda: note_dependence(cx, Dependence.GARBAGE))
    first = access.is_bounded.select(start, start.smax(access.tile_start)).smax(0)
    last = access.is_bounded.select(end, end.smin(access.tile_end)).smin(abi.VEC_BYTES)

    def compare_word(index: Val) -> None:
        def compare_alias(bit: Val) -> None:
            _compare(cx, access, log.sites[index * WORD_LANES + bit], first, last)

        each_set_bit(cx, AliasSet(site.aliases.load()).words[index].load(), compare_alias)

    def compare() -> None:
        word_count = arena.exists(site.aliases.load()).select(log.alias_words.load(), 0)
        cx.for_(0, word_count, 1, compare_word, plain=True)
        may_repeat = site.writes & ~site.is_appended_to(log, first, last)
        cx.if_(may_repeat, lambda: _compare(cx, access, site, first, last))

    def start_interval() -> None:
        site.save_latest()
        saved = site.intervals
        index = saved.insert(Interval(first, last, log.now.load()))
        new, is_last = saved.get(index), (index + 1).eq(saved.length.load())
        limit = is_last.select(abi.VEC_BYTES, saved.get(is_last.select(index, index + 1)).start)
        site.assign(start=new.start, end=new.end, time=new.time, saved_end=new.end, limit=limit)
        site.seen.store(site.seen.load().smax(log.vst_vld.load()))

    def record() -> None:
        cx.if_(site.is_continued(log, first), lambda: site.extend(last), start_interval)

    cx.if_((first < last) & compares, compare)
    cx.if_((first < last) & records, record)


@support(*COLD)
def _report_lanes(
    cx: FunctionContext, start: Val, end: Val, lane: Val, unit: Val, *rest: Val
) -> None:
    access = Access(*rest)

    def lanes_before(address: Val) -> Val:
        return (address.clamp(start, end) - start).lshr(lowest_lane(unit))

    is_before = start < access.tile_start
    first = is_before.select(0, lanes_before(access.tile_end))
    stop = lanes_before((end > access.tile_end).select(end, access.tile_start + unit - 1))
    offset, size = start + first * unit - access.tile_start, access.tile_end - access.tile_start
    here = SiteState(access.site).place.load()
    report(cx, _OUTSIDE, here=here, span=(lane + first, lane + stop), values=[offset, size])


def _compare(cx: FunctionContext, access: Access, earlier: SiteState, start: Val, end: Val) -> None:
    """Reports the first of the bytes that the site `earlier` may still be working on."""
    awaited = earlier.awaited.load()
    after_loads = ((awaited > 0) & (awaited < access.horizon)).select(access.horizon, 0)
    load_horizon = after_loads.smax(Log(access.log).vld_vst.load())
    horizon = earlier.writes.select(access.horizon, load_horizon)
    saved, latest = earlier.intervals, earlier.latest

    def complain(interval: Interval) -> None:
        span = interval.start.smax(start), interval.end.smin(end)
        _report_hazard(cx, access.log, access.site, earlier.ptr, *span)

    def overlapping(index: Val) -> tuple[Val, Interval]:
        length = saved.length.load()
        interval = saved.get(index.smin(length - 1))
        return (index < length) & (interval.start < end), interval

    def is_finished(index: Val) -> tuple[Val, list[Val]]:
        overlaps, interval = overlapping(index)
        return overlaps & (interval.time < horizon), [index]

    def search_saved() -> None:
        (index,) = cx.while_(is_finished, lambda index: [index + 1], [saved.seek(start + 1)])
        overlaps, interval = overlapping(index)
        cx.if_(overlaps, lambda: complain(interval))

    def search() -> None:
        overlaps = (latest.start < end) & (start < latest.end)
        cx.if_(overlaps, lambda: complain(latest), search_saved)

    cx.if_((latest.time > 0) & (latest.time >= horizon), search)


@support(*COLD)
def _report_hazard(
    cx: FunctionContext, log: Val, later: Val, earlier: Val, start: Val, end: Val
) -> None:
    site, first = SiteState(later), SiteState(earlier)

    def complain(problem: Problem) -> None:
        here, other = site.place.load(), first.place.load()
        report(cx, problem, here=here, other=other, span=(start, end))

    def of_load() -> None:
        complain(_STORE_THEN_LOAD)
        # The barrier that this asks for would also order the stores that wait for this load.
        site.seen.store(Log(log).now.load() + 1)

    def of_store() -> None:
        cx.if_(first.writes, lambda: complain(_TWO_STORES), lambda: complain(_LOAD_THEN_STORE))

    cx.if_(site.writes, of_store, of_load)


def touch_lanes(
    cx: FunctionContext, access: Access, address: Val, mask: Sequence[Val], lane: Operand, unit: int
) -> None:
    """Logs the active ones of consecutive lanes. The mask has a bit for each, in words."""
    for number, word in enumerate(mask):
        skipped = number * WORD_LANES
        _log_lanes(cx, address + skipped * unit, word, cx.index(lane) + skipped, unit, *access)


@support("noinline", shared=True)
def _log_lanes(
    cx: FunctionContext, address: Val, word: Val, lane: Val, unit: Val, *rest: Val
) -> None:
    def touch_lowest_interval(bits: Val) -> list[Val]:
        later = bits & (bits + (bits & -bits))
        first, count = lowest_lane(bits), (bits ^ later).intrinsic("ctpop")
        start = address + first * unit
        touch(cx, Access(*rest), start, start + count * unit, lane + first, unit)
        return [later]

    cx.while_(lambda bits: (bits.ne(0), [bits]), touch_lowest_interval, [word])
