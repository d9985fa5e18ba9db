"""Filling the log from a trace, without IR ops, as an Ascend C program does.

A tracer has no table of sites. It sets `place`, `is_store` and `aliases` of each site itself, and
gives the bounds and the horizon of each access.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.hazards import records, runs
from pypto_mlir.lowering.checks.hazards.bitmaps import each_run_of_bits
from pypto_mlir.lowering.checks.hazards.records import Log, SiteState
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES


class AliasSet(abi.Record):
    """A bit for each site of a log."""

    words = abi.Array(abi.Word(), 0)


class Access(NamedTuple):
    """One execution of a load or store."""

    log: Val
    site: Val
    tile_start: Val
    tile_end: Val
    is_bounded: Val
    """Whether bytes outside the tile count too. Otherwise they are taken to be unused."""
    horizon: Val
    """The stores before this time have finished when the access starts."""
    steps: Val


def open_log(cx: FunctionContext, sites: Val) -> Val:
    """The thread's `Log`, with so many empty sites."""
    table = records.constant_table(cx, [0] * (records.SiteFacts.SIZE // abi.WORD_BYTES))
    return records.open_log(cx, table, sites, table, 0, 1)


def touch(cx: FunctionContext, access: Access, start: Val, end: Val, lane: Val) -> None:
    """Logs consecutive lanes, from lane number `lane`."""
    _begin(cx, *access)
    runs.touch(cx, access.log, access.site, start, end, lane, access.steps)


def touch_lanes(
    cx: FunctionContext, access: Access, address: Val, mask: Sequence[Val], lane: Operand, unit: int
) -> None:
    """Logs the active ones of consecutive lanes. The mask has a bit for each, in words."""
    _begin(cx, *access)
    for number, word in enumerate(mask):

        def touch_run(first: Val, count: Val, skipped: int = number * WORD_LANES) -> None:
            start = address + (first + skipped) * unit
            run = start, start + count * unit, first + skipped + lane
            runs.touch(cx, access.log, access.site, *run, access.steps)

        each_run_of_bits(word, touch_run)


@support("noinline")
def _begin(cx: FunctionContext, *fields: Val) -> None:
    access = Access(*fields)
    log, site = Log(access.log), SiteState(access.site)
    number, aliases, neighbours = site.number.load(), site.aliases.load(), AliasSet(log.sets.load())
    size, own_word = log.alias_words.load() * abi.WORD_BYTES, neighbours.words[number >> 6]
    cx.if_(
        arena.exists(aliases),
        lambda: cx.copy(neighbours.ptr, aliases, size),
        lambda: cx.clear(neighbours.ptr, size),
    )
    own_word.store(own_word.load() | (site.is_store.load() << (number & (WORD_LANES - 1))))
    site.assign(neighbours=neighbours.ptr, seen=site.seen.load().smax(log.vst_vld.load()))
    log.assign(serial=log.serial.load() + 1, horizon=access.horizon)
    log.tile_start.store(access.is_bounded.select(0, access.tile_start))
    log.tile_end.store(access.is_bounded.select(abi.VEC_BYTES, access.tile_end))
