"""The findings of the log: missing barriers, and lanes outside their tile.

Two stores that leave the same bytes in either order need no barrier. So a store that overtakes
another only becomes a suspect, and the next event of the log sees whether it has changed them.
Scatters send the lanes that they do not want to a dump element. So an element on which two of them
disagree is poisoned, and is reported only if it is used.
"""

from dataclasses import replace

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import note_dependence, report, reporting_as
from pypto_mlir.lowering.checks.hazards.records import Log, SiteState, Trait
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.origins import Cause, Grade
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane


def _missing_barrier(mode: vf.MemBarMode, verb: str, earlier: str) -> Problem:
    return Problem(
        "mem-bar",
        f"{{here.op}} {verb} {{span}} of Vec memory in {{here.tile}}, which an earlier "
        f"{{other.op}} {earlier}, with no vf.mem_bar of mode {mode.name} between them",
        f"add vf.mem_bar(mode=pl.MemBarMode.{mode.name}) between the two",
    )


STORE_THEN_LOAD = _missing_barrier(vf.MemBarMode.VST_VLD, "reads", "writes")
LOAD_THEN_STORE = _missing_barrier(vf.MemBarMode.VLD_VST, "overwrites", "reads")
TWO_STORES = _missing_barrier(vf.MemBarMode.VST_VST, "overwrites", "writes")
_RESCATTERED = replace(TWO_STORES, message=TWO_STORES.message.replace("{other.op}", "vf.scatter"))
_TWO_SCATTERS = Cause(Grade.SEVERE, _RESCATTERED, _RESCATTERED)
_IN_DOUBT = 1 << 32
"""Marks a suspect whose element had no sure value, so that an equal one proves nothing."""
OUTSIDE = Problem(
    "bounds",
    "{here.op} has {span} active outside its tile, at byte {0} of {here.tile}, which has {1} bytes",
    "mask those lanes off, correct the offset or index, or make the tile larger",
    unit="lane",
)
_READS_OUTSIDE = replace(OUTSIDE, severity="warning")


@support("noinline", "optsize", shared=True)
def compare(cx: FunctionContext, log: Val, site: Val, other: Val, start: Val, end: Val) -> None:
    """Finds which of some bytes the site `other` may still be working on."""
    earlier = SiteState(other)
    horizon, saved = Log(log).horizon_for(earlier), earlier.intervals

    def complain(first: Val, last: Val) -> None:
        _note_conflict(cx, log, site, other, first.smax(start), last.smin(end))

    def visit(interval: Interval) -> None:
        cx.if_(interval.time >= horizon, lambda: complain(interval.start, interval.end))

    earlier.catch_up()
    saved.scan(saved.seek(start + 1), end, visit)
    earlier.bitmap.each_layer(horizon, lambda layer: layer.each_range(start, end, complain))


@support(*COLD)
def _note_conflict(
    cx: FunctionContext, of_log: Val, later: Val, earlier: Val, start: Val, end: Val
) -> None:
    log, site, suspects = Log(of_log), SiteState(later), Log(of_log).suspects
    unit = site.facts.unit.load()

    def add_element(at: Val, number: Val) -> None:
        origin = shadow_memory.origin_at(cx, shadow_memory.shadow_of(cx), at + abi.VEC_OFFSET)
        doubt = origins.is_among(origin, Grade.SEVERE).select(cx.constant(_IN_DOUBT), 0)
        suspects.append(Interval(at, end.smin(at + unit), number | doubt))

    def suspect() -> None:
        snapshot, number = log.snapshot, SiteState(earlier).number.load()
        cx.if_(
            ~arena.exists(snapshot.load()),
            lambda: snapshot.store(arena.allocate(cx, abi.VEC_BYTES)),
        )
        cx.copy(snapshot.load().at(start), cx.vec(start), end - start)
        cx.copy(log.trips.ptr, cx.state.checks.trips.ptr, Log.trips.size)
        cx.if_(
            _are_scatters(later, earlier),
            lambda: cx.for_(start, end, unit, lambda at: add_element(at, number), plain=True),
            lambda: suspects.append(Interval(start, end, number)),
        )
        log.suspected.store(later)
        log.revoke_leases()

    can_wait = site.facts.has(Trait.PRECEDES) & SiteState(earlier).writes
    cx.if_(can_wait, suspect, lambda: _report_hazard(cx, of_log, later, earlier, start, end))


def _are_scatters(later: Val, earlier: Val) -> Val:
    return SiteState(later).facts.has(Trait.MAY_DUMP) & SiteState(earlier).facts.has(Trait.MAY_DUMP)


def judge_suspects(cx: FunctionContext, log: Log) -> None:
    """Reports the last store if it has changed bytes that it may have overwritten too early."""
    cx.if_(cx.unlikely(log.suspects.length.load().ne(0)), lambda: _judge_suspects(cx, log.ptr))


@support(*COLD)
def _judge_suspects(cx: FunctionContext, of_log: Val) -> None:
    log = Log(of_log)

    def judge(index: Val) -> None:
        start, end, earlier = log.suspects.get(index)
        both = log.snapshot.load().at(start), cx.vec(start)
        sites = log.suspected.load(), log.sites[earlier & (_IN_DOUBT - 1)].ptr

        def poison() -> None:
            here, other = (SiteState(site).place.load() for site in sites)
            origin = origins.blame(cx, _TWO_SCATTERS, here, other, (start, end))
            span = start + abi.VEC_OFFSET, end + abi.VEC_OFFSET
            shadow_memory.fill(cx, shadow_memory.shadow_of(cx), *span, origin)

        def condemn() -> None:
            cx.if_(
                _are_scatters(*sites),
                poison,
                lambda: _report_hazard(cx, of_log, *sites, start, end),
            )

        cx.if_(
            cx.call_libc("memcmp", *both, end - start, result=i32).ne(0) | (earlier >= _IN_DOUBT),
            condemn,
            lambda: note_dependence(cx, Dependence.VALUES),
        )

    with reporting_as(cx, cx.header.block_idx.load(), log.trips.ptr):
        cx.for_(0, log.suspects.length.load(), 1, judge, plain=True)
    log.suspects.length.store(0)


@support(*COLD)
def _report_hazard(
    cx: FunctionContext, log: Val, later: Val, earlier: Val, start: Val, end: Val
) -> None:
    """Counts an access once for each site that it conflicts with."""
    site, first, serial = SiteState(later), SiteState(earlier), Log(log).serial.load()

    def complain(problem: Problem) -> None:
        here, other = site.place.load(), first.place.load()
        report(cx, problem, here=here, other=other, span=(start, end))

    def of_load() -> None:
        complain(STORE_THEN_LOAD)
        # The barrier that this asks for would also order the stores that wait for this load.
        site.seen.store(Log(log).now.load() + 1)

    def of_store() -> None:
        cx.if_(first.writes, lambda: complain(TWO_STORES), lambda: complain(LOAD_THEN_STORE))

    cx.if_(first.blamed.load().ne(serial), lambda: cx.if_(site.writes, of_store, of_load))
    first.blamed.store(serial)


@support(*COLD)
def report_lanes(
    cx: FunctionContext, of_log: Val, of_site: Val, start: Val, end: Val, lane: Val
) -> None:
    """Reports those of some consecutive lanes, from number `lane`, that are outside the tile."""
    facts, log = SiteState(of_site).facts, Log(of_log)
    unit, tile_start, tile_end = facts.unit.load(), log.tile_start.load(), log.tile_end.load()

    def lanes_before(address: Val) -> Val:
        return (address.clamp(start, end) - start).lshr(lowest_lane(unit))

    def complain(problem: Problem) -> None:
        values = [start + first * unit - tile_start, tile_end - tile_start]
        span = lane + first, lane + stop.smax(first + 1)
        report(cx, problem, here=facts.place.load(), span=span, values=values)

    first = (start < tile_start).select(0, lanes_before(tile_end))
    stop = lanes_before((end > tile_end).select(end, tile_start + unit - 1))
    cx.if_(facts.has(Trait.HARMS), lambda: complain(OUTSIDE), lambda: complain(_READS_OUTSIDE))
