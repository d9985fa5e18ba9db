"""Who has touched which bytes, and the comparison of each new access with that.

Global and on-chip memory share one range of addresses, which is cut into pages. A page has a layer
of runs for the latest write to each byte, and one for each agent that has read it or added to it.
A run carries a stamp: the time, the place and the agent of its access.
"""

import dataclasses
from enum import IntEnum
from typing import NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import arena, intervals
from pypto_mlir.lowering.checks.findings import report
from pypto_mlir.lowering.checks.intervals import Run, Runs
from pypto_mlir.lowering.checks.races import vector_clocks
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    MAX_RIVALS,
    RIVAL_WORDS,
    WORD,
    Kind,
    Ledger,
    Words,
    entry,
    exists,
    ledger,
)
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPE_BITS,
    PIPES,
    SCALAR,
    Timeline,
    timeline,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

MEMORIES = [*(space.name for space in pl.MemorySpace), "SSBUF", "staging"]
"""The first is global memory. The last stands for the Vec bytes that `pl.init_output` uses."""

_PAGE_BITS = 14
_ON_CHIP, _MEMORY_BITS, _ADDRESS_BITS = 1 << 60, 4, 20
_AGENT_BITS, _PLACE_BITS = CORE_BITS + PIPE_BITS, 18
_MTE2, _MTE3, _FIX = (PIPES.index(pl.PipeType[name]) for name in ("MTE2", "MTE3", "FIX"))

_VERBS = "reads|writes|adds to"
_MESSAGE = (
    f"{{here.op}} {{0:{_VERBS}}} {{span}} of {{2:{'|'.join(['global', *MEMORIES[1:]])}}} memory in "
    "{here.tile}, and nothing makes it wait for {other.op} on pipe {other.pipe}"
)
_RACE = Problem(
    "race",
    f"{_MESSAGE}, which {{1:{_VERBS}}} them",
    "add {3:a flag from {other.pipe} to {here.pipe}|pl.system.bar_mte2()|pl.system.bar_mte3()"
    "|pl.system.bar_all()} here",
)
_STAGING_RACE = dataclasses.replace(
    _RACE,
    message="{here.op} and the earlier {other.op} on pipe {other.pipe} may use the same bytes of "
    "Vec memory, as pl.init_output fills a tensor by way of some that no tile names",
)
_CORE_MESSAGE = f"{_MESSAGE} of {{other.core_kind}} core {{3}}, which {{1:{_VERBS}}} them"
_RACE_IN_BLOCK = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each core its own bytes, or add pl.system.set_cross_core on pipe {other.pipe} after "
    "the access that is to come first, and pl.system.wait_cross_core on pipe {here.pipe} before "
    "the other",
)
_RACE_OF_BLOCKS = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each block its own bytes, add to them with atomic=pl.AtomicType.AtomicAdd, or put "
    "pl.system.sync_all between the two",
)


class _Layer(IntEnum):
    """A page is itself its layer of writes."""

    NEXT = 0
    OWNER = 1
    """Made of an agent and a mode, or 0 for the writes."""
    LATEST = 2
    RUNS = 3
    END = RUNS + intervals.Header.END


class _Rival(IntEnum):
    """An access that the current one races with, and the first run of bytes that they share."""

    STAMP = 0
    MODE = 1
    START = 2
    END = 3


def _runs(cx: FunctionContext, layer: Words) -> Runs:
    return Runs(cx, layer.field(_Layer.RUNS))


def _agent(stamp: Val) -> Val:
    return stamp & ((1 << _AGENT_BITS) - 1)


def _pipe(stamp: Val) -> Val:
    return stamp & ((1 << PIPE_BITS) - 1)


def _place(stamp: Val) -> Val:
    return (stamp >> _AGENT_BITS) & ((1 << _PLACE_BITS) - 1)


def _overtakes(pipe: Val) -> Val:
    """Whether the ops of a pipe may run out of order."""
    return pipe.eq(_MTE2) | pipe.eq(_MTE3)


def chip_address(cx: FunctionContext, memory: Val, distance: Operand = 0) -> Val:
    """Of byte 0 of one of `MEMORIES`, in this core or one further on in the block."""
    number = timeline(cx).number + distance
    return (((number << _MEMORY_BITS) + memory) << _ADDRESS_BITS) + _ON_CHIP


class Access(NamedTuple):
    """One operand of one execution of an op. `touch` each run of its bytes, and then `finish`."""

    cx: FunctionContext
    stamp: Val
    mode: Val
    memory: Val
    base: Val

    @staticmethod
    def start(
        cx: FunctionContext, place: Val, pipe: Val, mode: Val, memory: Val, base: Val
    ) -> "Access":
        return Access(cx, _new_stamp(cx, place, pipe, mode), mode, memory, base)

    def touch(self, start: Val, end: Val) -> None:
        _touch(self.cx, self.stamp, self.mode, self.base + start, self.base + end)

    def finish(self) -> None:
        cx = self.cx
        cx.if_(ledger(cx)(Ledger.RIVAL_COUNT) > 0, lambda: _report_rivals(*self))


@support("noinline")
def _new_stamp(cx: FunctionContext, place: Val, pipe: Val, mode: Val) -> Val:
    own = timeline(cx)
    is_read, is_scalar = mode.eq(Mode.READ), pipe.eq(SCALAR)
    is_known = own.own_time(own.clock(SCALAR), pipe).load() >= own.now(pipe)
    # Accesses share a time where they can, so that neighbours become one run.
    own.tick(pipe, (_overtakes(pipe) | (is_scalar & is_known & ~is_read)).resize(64))
    cx.if_(is_scalar & is_read, own.finish_scalar_work)
    return (((own.now(pipe) << _PLACE_BITS) + place) << _AGENT_BITS) + own.agent(pipe)


def _precedes(own: Timeline, earlier: Val, stamp: Val) -> Val:
    agent, pipe = _agent(earlier), _pipe(stamp)
    is_queued = agent.eq(_agent(stamp)) & (~_overtakes(pipe) | earlier.eq(stamp))
    return is_queued | own.knows(pipe, agent, earlier.lshr(_AGENT_BITS + _PLACE_BITS))


@support("noinline")
def _touch(cx: FunctionContext, stamp: Val, mode: Val, start: Val, end: Val) -> None:
    own, writes = timeline(cx), mode.eq(Mode.WRITE)
    tag = writes.select(0, ((_agent(stamp) + 1) << 2) | mode)

    def touch_page(number: Val) -> None:
        page, origin = entry(cx, Kind.PAGE, number, _Layer.END * WORD), number << _PAGE_BITS
        low, high = (start - origin).smax(0), (end - origin).smin(1 << _PAGE_BITS)

        def visit(pointer: Val, mine: Val, sought: Val) -> list[Val]:
            layer = Words(pointer)
            is_page, is_mine = layer(_Layer.OWNER).eq(0), layer(_Layer.OWNER).eq(tag)
            its_mode = is_page.select(Mode.WRITE, layer(_Layer.OWNER) & 3)
            may_race = is_page | (its_mode.ne(mode) & ~_precedes(own, layer(_Layer.LATEST), stamp))

            def compare(run: Run) -> None:
                first, last = origin + run.start.smax(low), origin + run.end.smin(high)
                cx.if_(
                    (first < last) & ~_precedes(own, run.time, stamp),
                    lambda: _note_rival(cx, run.time, its_mode, first, last),
                )

            def search() -> list[Val]:
                index = _runs(cx, layer).seek(low)
                _runs(cx, layer).skip(index, compare, may_race.select(high, 0))
                return [is_mine.select(index, sought)]

            (sought,) = cx.if_(may_race | is_mine, search, lambda: [sought])
            return [layer.follow(_Layer.NEXT).pointer, is_mine.select(pointer, mine), sought]

        def add_layer() -> list[Val]:
            layer = Words(arena.allocate(cx, _Layer.END * WORD))
            layer.set(_Layer.OWNER, tag)
            layer.set(_Layer.NEXT, page(_Layer.NEXT))
            page.set(_Layer.NEXT, layer.pointer)
            return [layer.pointer]

        initial = [page.pointer, page.pointer, cx.constant(0)]
        _, mine, sought = cx.while_(lambda *state: (exists(Words(state[0])), state), visit, initial)
        (mine,) = cx.if_(Words(mine)(_Layer.OWNER).eq(tag), lambda: [mine], add_layer)
        Words(mine).set(_Layer.LATEST, stamp)
        _runs(cx, Words(mine)).assign(Run(low, high, stamp), sought)

    cx.for_(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1, 1, touch_page, plain=True)


def _rival(cx: FunctionContext, index: Val) -> Words:
    return Words(ledger(cx).field(index * RIVAL_WORDS + int(Ledger.RIVALS)))


@support(*COLD)
def _note_rival(cx: FunctionContext, stamp: Val, mode: Val, start: Val, end: Val) -> None:
    """Keeps one rival for each place, so that a finding counts accesses and not their rows."""
    count = ledger(cx)(Ledger.RIVAL_COUNT)

    def extend(index: Val, is_new: Val) -> list[Val]:
        rival = _rival(cx, index)
        is_same = _place(rival(_Rival.STAMP)).eq(_place(stamp))
        continues = is_same & rival(_Rival.END).eq(start)
        rival.set(_Rival.END, continues.select(end, rival(_Rival.END)))
        return [is_new & ~is_same]

    def append() -> None:
        for word, value in enumerate((stamp, mode, start, end)):
            _rival(cx, count).set(word, value)
        ledger(cx).set(Ledger.RIVAL_COUNT, count + 1)

    cx.if_(cx.for_(0, count, 1, extend, [count < MAX_RIVALS], plain=True)[0], append)


@support(*COLD)
def _report_rivals(cx: FunctionContext, stamp: Val, mode: Val, memory: Val, base: Val) -> None:
    own, pipe, is_staging = timeline(cx), _pipe(stamp), memory.eq(len(MEMORIES) - 1)

    def report_rival(index: Val) -> None:
        rival = _rival(cx, index)
        earlier = rival(_Rival.STAMP)
        other = vector_clocks.timeline_of(cx, _agent(earlier) >> PIPE_BITS)

        def complain(problem: Problem, last_value: Val) -> None:
            span = rival(_Rival.START) - base, is_staging.select(0, rival(_Rival.END) - base)
            values = [mode, rival(_Rival.MODE), memory, last_value]
            report(cx, problem, here=_place(stamp), other=_place(earlier), span=span, values=values)

        def within_core() -> None:
            has_no_flag = _pipe(earlier).eq(SCALAR) & pipe.eq(_FIX)
            barrier = pipe.eq(_MTE2).select(1, 2)
            fix = _pipe(earlier).eq(pipe).select(barrier, has_no_flag.select(3, 0))
            cx.if_(is_staging, lambda: complain(_STAGING_RACE, fix), lambda: complain(_RACE, fix))

        def between_cores() -> None:
            index = other.words(vector_clocks.Field.BLOCK_IDX)
            cx.if_(
                other.words(vector_clocks.Field.BLOCK).eq(own.words(vector_clocks.Field.BLOCK)),
                lambda: complain(_RACE_IN_BLOCK, index),
                lambda: complain(_RACE_OF_BLOCKS, index),
            )

        cx.if_(other.number.eq(own.number), within_core, between_cores)

    cx.for_(0, ledger(cx)(Ledger.RIVAL_COUNT), 1, report_rival, plain=True)
    ledger(cx).set(Ledger.RIVAL_COUNT, 0)
