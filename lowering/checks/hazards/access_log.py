"""The log of a call of a vector function: the bytes that each load and store has touched, and when.

Time starts at 1 and passes only at a barrier. One log serves all calls, as none is ever suspended.
"""

from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import arena, intervals
from pypto_mlir.lowering.checks.findings import report
from pypto_mlir.lowering.checks.hazards import gather_bitmap
from pypto_mlir.lowering.checks.hazards.gather_bitmap import Marks
from pypto_mlir.lowering.checks.intervals import Run, Runs
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, each_set_bit, lowest_lane

_WORD = abi.WORD_BYTES


class Header(IntEnum):
    CAPACITY = 0
    NOW = 1
    SET_WORDS = 2
    """Of a set of sites, which has a bit for each."""
    VST_VLD = 3
    VLD_VST = 4
    VST_VST = 5
    """Each is the time of the latest barrier that gives this order."""
    SITES = 6


class Steps(IntFlag):
    COMPARE = 1
    RECORD = 2
    BOTH = COMPARE | RECORD


class Site(IntEnum):
    START = 0
    END = 1
    TIME = 2
    """The latest run. It grows in place, and is put among the others only when it is left."""
    SAVED_END = 3
    LIMIT = 4
    """Where the next of the other runs starts."""
    SEEN = 5
    """For a load: the stores before this time had finished when it last ran."""
    FED = 6
    """For a load: when a store first waited for it, or 0. What follows that store follows it."""
    PLACE = 7
    WRITES = 8
    RIVALS = 9
    """Points at the set of other sites that may race with this one, or is 0 if there are none."""
    RUNS = 10
    MARKS = RUNS + intervals.Header.END
    """For a gather with no rivals, whose bytes matter only to the race checker."""
    SIZE = MARKS + gather_bitmap.Header.END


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


class Words(NamedTuple):
    """The header of the log, or one of its sites."""

    pointer: Val

    def field(self, word: int) -> Val:
        return self.pointer.at(word * _WORD)

    def get(self, word: int) -> Val:
        return self.field(word).load()

    def set(self, word: int, value: Operand) -> None:
        self.field(word).store(value)

    def site(self, number: Val | int) -> "Words":
        return Words(self.pointer.at((number * int(Site.SIZE) + int(Header.SITES)) * _WORD))


def log_for(cx: FunctionContext, sites: int) -> Words:
    return Words(_hazard_log(cx, sites))


@support("noinline")
def _hazard_log(cx: FunctionContext, sites: Val) -> Val:
    root = cx.worker.checks.launch.hazards

    def is_too_small() -> list[Val]:
        return [Words(root.load(POINTER)).get(Header.CAPACITY) < sites]

    def replace() -> None:
        log = arena.allocate(cx, (sites * int(Site.SIZE) + int(Header.SITES)) * _WORD)
        Words(log).set(Header.CAPACITY, sites)
        root.store(log)

    is_absent = address_of(root.load(POINTER)).eq(0)
    cx.if_(cx.if_(is_absent, lambda: [is_absent], is_too_small)[0], replace)
    return root.load(POINTER)


def runs_of(cx: FunctionContext, site: Words) -> Runs:
    return Runs(cx, site.field(Site.RUNS))


def marks_of(cx: FunctionContext, site: Words) -> Marks:
    return Marks(cx, site.field(Site.MARKS))


def clear(cx: FunctionContext, log: Words, sites: int) -> None:
    _clear_log(cx, log.pointer, sites)


@support("noinline")
def _clear_log(cx: FunctionContext, pointer: Val, sites: Val) -> None:
    def clear_site(number: Val) -> None:
        site = log.site(number)
        cx.clear(site.pointer, Site.RUNS * _WORD)
        runs_of(cx, site).field(intervals.Header.LENGTH).store(0)
        marks_of(cx, site).field(gather_bitmap.Header.COUNT).store(0)

    log = Words(pointer)
    for word in (Header.NOW, Header.VST_VLD, Header.VLD_VST, Header.VST_VST):
        log.set(word, 1)
    log.set(Header.SET_WORDS, (sites + (WORD_LANES - 1)) >> 6)
    cx.for_(0, sites, 1, clear_site, plain=True)


def writes(site: Words) -> Val:
    return site.get(Site.WRITES).ne(0)


def _latest(site: Words) -> Run:
    return Run(site.get(Site.START), site.get(Site.END), site.get(Site.TIME))


def save_latest(cx: FunctionContext, site: Words) -> None:
    latest = _latest(site)

    def save() -> None:
        runs_of(cx, site).assign(latest)

    cx.if_(latest.end > site.get(Site.SAVED_END), save)


def continues(log: Words, site: Words, start: Val) -> Val:
    """Whether an access from `start` only makes the site's latest run longer."""
    latest = _latest(site)
    return latest.time.eq(log.get(Header.NOW)) & (latest.start <= start) & (start <= latest.end)


def appends(log: Words, site: Words, start: Val, end: Val) -> Val:
    """Whether an access starts just after the site's latest run, and meets none of the others."""
    is_adjacent = start.eq(site.get(Site.END)) & (end <= site.get(Site.LIMIT))
    return site.get(Site.TIME).eq(log.get(Header.NOW)) & is_adjacent


def extend(site: Words, end: Val) -> None:
    site.set(Site.END, site.get(Site.END).smax(end))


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
    """A scatter compares all its lanes before it records any, as they may repeat."""


def touch(cx: FunctionContext, access: Access, start: Val, end: Val, lane: Val, unit: Val) -> None:
    """Logs consecutive lanes of `unit` bytes, from lane number `lane`."""
    _log_run(cx, start, end, lane, unit, *access)


@support("noinline")
def _log_run(cx: FunctionContext, start: Val, end: Val, lane: Val, unit: Val, *words: Val) -> None:
    access = Access(*words)
    log, site = Words(access.log), Words(access.site)
    is_outside = (start < access.tile_start) | (end > access.tile_end)
    compares, records = ((access.steps & step).ne(0) for step in (Steps.COMPARE, Steps.RECORD))
    cx.if_(
        cx.unlikely(is_outside & access.is_bounded & compares),
        lambda: _report_lanes(cx, start, end, lane, unit, *access),
    )
    first = access.is_bounded.select(start, start.smax(access.tile_start)).smax(0)
    last = access.is_bounded.select(end, end.smin(access.tile_end)).smin(abi.VEC_BYTES)

    def compare_word(index: Val) -> None:
        def compare_rival(bit: Val) -> None:
            _compare(cx, access, log.site(index * WORD_LANES + bit), first, last)

        rivals = site.field(Site.RIVALS).load(POINTER).at(index * _WORD).load()
        each_set_bit(cx, rivals, compare_rival)

    def compare() -> None:
        set_words = site.get(Site.RIVALS).eq(0).select(0, log.get(Header.SET_WORDS))
        cx.for_(0, set_words, 1, compare_word, plain=True)
        may_repeat = writes(site) & ~appends(log, site, first, last)
        cx.if_(may_repeat, lambda: _compare(cx, access, site, first, last))

    def start_run() -> None:
        save_latest(cx, site)
        saved = runs_of(cx, site)
        index = saved.assign(Run(first, last, log.get(Header.NOW)))
        run, is_last = saved.get(index), (index + 1).eq(saved.length)
        limit = is_last.select(abi.VEC_BYTES, saved.get(is_last.select(index, index + 1)).start)
        for word, value in enumerate((*run, run.end, limit)):
            site.set(word, value)
        site.set(Site.SEEN, site.get(Site.SEEN).smax(log.get(Header.VST_VLD)))

    def record() -> None:
        cx.if_(continues(log, site, first), lambda: extend(site, last), start_run)

    cx.if_((first < last) & compares, compare)
    cx.if_((first < last) & records, record)


@support(*COLD)
def _report_lanes(
    cx: FunctionContext, start: Val, end: Val, lane: Val, unit: Val, *words: Val
) -> None:
    access = Access(*words)

    def lanes_before(address: Val) -> Val:
        return (address.clamp(start, end) - start).lshr(lowest_lane(unit))

    is_before = start < access.tile_start
    first = is_before.select(0, lanes_before(access.tile_end))
    stop = lanes_before((end > access.tile_end).select(end, access.tile_start + unit - 1))
    offset, size = start + first * unit - access.tile_start, access.tile_end - access.tile_start
    here = Words(access.site).get(Site.PLACE)
    report(cx, _OUTSIDE, here=here, span=(lane + first, lane + stop), values=[offset, size])


def _compare(cx: FunctionContext, access: Access, rival: Words, start: Val, end: Val) -> None:
    """Reports the first of the bytes that `rival` may still be working on."""
    log, site, fed = Words(access.log), Words(access.site), rival.get(Site.FED)
    after_loads = ((fed > 0) & (fed < access.horizon)).select(access.horizon, 0)
    horizon = writes(rival).select(access.horizon, after_loads.smax(log.get(Header.VLD_VST)))
    saved, latest = runs_of(cx, rival), _latest(rival)

    def complain(run: Run) -> None:
        span = run.start.smax(start), run.end.smin(end)
        _report_hazard(cx, log.pointer, site.pointer, rival.pointer, *span)

    def is_finished(index: Val) -> tuple[Val, list[Val]]:
        run = saved.get(index.smin(saved.length - 1))
        return (index < saved.length) & (run.start < end) & (run.time < horizon), [index]

    def search_saved() -> None:
        first = saved.seek(start + 1)
        (index,) = cx.while_(is_finished, lambda index: [index + 1], [first])
        run = saved.get(index.smin(saved.length - 1))
        cx.if_((index < saved.length) & (run.start < end), lambda: complain(run))

    def search() -> None:
        overlaps = (latest.start < end) & (start < latest.end)
        cx.if_(overlaps, lambda: complain(latest), search_saved)

    cx.if_((latest.time > 0) & (latest.time >= horizon), search)


@support(*COLD)
def _report_hazard(
    cx: FunctionContext, log: Val, later: Val, earlier: Val, start: Val, end: Val
) -> None:
    site, rival = Words(later), Words(earlier)

    def complain(problem: Problem) -> None:
        here, other = site.get(Site.PLACE), rival.get(Site.PLACE)
        report(cx, problem, here=here, other=other, span=(start, end))

    def of_load() -> None:
        complain(_STORE_THEN_LOAD)
        # The barrier that this asks for would also order the stores that wait for this load.
        site.set(Site.SEEN, Words(log).get(Header.NOW) + 1)

    def of_store() -> None:
        cx.if_(writes(rival), lambda: complain(_TWO_STORES), lambda: complain(_LOAD_THEN_STORE))

    cx.if_(writes(site), of_store, of_load)


def touch_lanes(
    cx: FunctionContext, access: Access, address: Val, mask: Sequence[Val], lane: Operand, unit: int
) -> None:
    """Logs the active ones of consecutive lanes. The mask has a bit for each, in words."""
    for number, word in enumerate(mask):
        skipped = number * WORD_LANES
        _log_lanes(cx, address + skipped * unit, word, cx.index(lane) + skipped, unit, *access)


@support("noinline")
def _log_lanes(
    cx: FunctionContext, address: Val, word: Val, lane: Val, unit: Val, *words: Val
) -> None:
    def touch_lowest_run(rest: Val) -> list[Val]:
        later = rest & (rest + (rest & -rest))
        first, count = lowest_lane(rest), (rest ^ later).intrinsic("ctpop")
        start = address + first * unit
        touch(cx, Access(*words), start, start + count * unit, lane + first, unit)
        return [later]

    cx.while_(lambda rest: (rest.ne(0), [rest]), touch_lowest_run, [word])
