"""Scalar stores by different cores into one line of a tensor.

A core writes back a whole line of its data cache, and with it stale copies of the other's elements.
That loses nothing if both have stored to the same bytes, which is known only when they have ended.
"""

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import FindingRecord, Problem
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import report, reporting_as
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.races.epochs import (
    core_of,
    current_epoch,
    happens_before,
    pipe_of,
    place_of,
    representative,
)
from pypto_mlir.lowering.checks.races.shadow_memory import each_access
from pypto_mlir.lowering.checks.races.state_table import CORE_BITS, Kind, entry, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR, clocks_of, own_clocks
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks

_LINE_BYTES = 64

_SHARED_LINE = Problem(
    "core-race",
    f"{{here.op}} writes into the {_LINE_BYTES}-byte line at {{span}} of {{here.tile}}, and "
    "nothing orders it with {other.op} of {other.core_kind} core {0}, which writes other elements "
    "of that line; a core writes back a whole line, so one of the two is lost",
    f"keep the elements of different cores {_LINE_BYTES} bytes apart, or collect them in a tile "
    "and use pl.store, or use an atomic; pl.dcci does not help",
)


class _Claim(abi.Record):
    """One core's part in a line that another stores to as well. Sets have a bit for each byte."""

    next = abi.Pointer()
    is_listed = abi.Word()
    stored = abi.Word()
    contested = abi.Word()
    """The bytes that other cores have stored to, with no order."""
    earlier = abi.Word()
    later = abi.Word()
    """The epochs of the latest two stores that have met."""
    offset = abi.Word()
    trips = abi.Bytes(FindingRecord.trips.size)


class LineHooks(Hooks):
    def end_block(self, cx: FunctionContext, core: BlockCore) -> None:
        cx.if_(arena.exists(state_table(cx).ptr), lambda: _close_claims(cx))


def _bits(start: Val, end: Val) -> Val:
    return end.like(-1).lshr(_LINE_BYTES - (end - start)) << start


def watch_store(
    cx: FunctionContext, here: Val, base: Val, limit: Val, offset: Val, size: Val
) -> None:
    """Compares a scalar store to a tensor, which has been recorded, with the others to its line."""
    own, line = own_clocks(cx), offset & -_LINE_BYTES
    epoch = current_epoch(own, here, cx.constant(SCALAR))
    first, end = base + line, base + (line + _LINE_BYTES).smin(limit)
    mine = _bits(offset - line, (offset - line + size).smin(_LINE_BYTES))

    def compare(old: Interval) -> None:
        is_rival = pipe_of(old.time).eq(SCALAR) & core_of(old.time).ne(own.number.load())
        theirs = _bits(old.start - first, old.end - first)
        cx.if_(
            is_rival & ~happens_before(own, old.time, epoch),
            lambda: _contest(cx, first, line, old.time, epoch, theirs, mine),
        )

    def search() -> None:
        each_access(cx, first, end, lambda mode: mode.eq(Mode.WRITE), compare)

    has_rivals = cx.header.block_num.load() * cx.worker.core_count.load() > 1
    cx.if_(has_rivals & (offset >= 0) & (offset + size <= limit), search)


@support(*COLD)
def _contest(
    cx: FunctionContext, line: Val, offset: Val, earlier: Val, later: Val, theirs: Val, mine: Val
) -> None:
    for store, stored, contested in ((earlier, theirs, mine), (later, mine, theirs)):
        core = core_of(representative(own_clocks(cx), store))
        claim = entry(cx, Kind.LINE, (line << CORE_BITS) | core, _Claim.SIZE)
        _update_claim(cx, claim, offset, earlier, later, stored, contested)


@support(*COLD)
def _update_claim(cx: FunctionContext, pointer: Val, *facts: Val) -> None:
    claim, head = _Claim(pointer), state_table(cx).contested_lines
    offset, earlier, later, stored, contested = facts

    def enlist() -> None:
        claim.assign(is_listed=1, next=head.load())
        head.store(pointer)

    def close_if_over() -> None:
        own, stores = own_clocks(cx), (claim.earlier.load(), claim.later.load())
        first, second = (happens_before(own, store, later) for store in stores)
        cx.if_(first & second, lambda: _close(cx, pointer))

    cx.if_(claim.is_listed.load().eq(0), enlist, close_if_over)
    claim.assign(stored=claim.stored.load() | stored, contested=claim.contested.load() | contested)
    claim.assign(earlier=earlier, later=later, offset=offset)
    cx.copy(claim.trips, cx.state.checks.trips.ptr, _Claim.trips.size)


@support(*COLD)
def _close(cx: FunctionContext, pointer: Val) -> None:
    """Reports a claim if its core would write back stale bytes, and empties it."""
    claim = _Claim(pointer)

    def complain() -> None:
        earlier, later, offset = claim.earlier.load(), claim.later.load(), claim.offset.load()
        other, core = (clocks_of(cx, core_of(one)).block_idx.load() for one in (earlier, later))
        with reporting_as(cx, core, claim.trips):
            places = {"here": place_of(later), "other": place_of(earlier)}
            report(cx, _SHARED_LINE, **places, span=(offset, offset + _LINE_BYTES), values=[other])

    cx.if_((claim.contested.load() & ~claim.stored.load()).ne(0), complain)
    claim.assign(stored=0, contested=0)


@support(*COLD)
def _close_claims(cx: FunctionContext) -> None:
    def close(pointer: Val) -> list[Val]:
        _close(cx, pointer)
        _Claim(pointer).is_listed.store(0)
        return [_Claim(pointer).next.load()]

    head = state_table(cx).contested_lines
    (null,) = cx.while_(lambda claim: (arena.exists(claim), [claim]), close, [head.load()])
    head.store(null)
