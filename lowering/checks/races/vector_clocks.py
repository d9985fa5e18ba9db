"""Vector clocks: which work on other pipes is known to be finished when a pipe's next op starts.

An agent is one pipe of one core, and has a time of its own. A clock holds a time for each agent of
the cores that are alive together. The cores of earlier blocks have no place in it, as nothing can
order them. Pipe S issues every op, so what its clock knows holds for all pipes of its core.
"""

from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64

from pypto_mlir.dialects.pl import PipeType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.races.state_table import (
    WORD,
    Kind,
    Words,
    entry,
    exists,
    open_ledger,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

PIPES = list(PipeType)
PIPE_BITS = 3
_SLOTS = 1 << PIPE_BITS
SCALAR, ALL = PIPES.index(PipeType.S), PIPES.index(PipeType.ALL)


class Field(IntEnum):
    NUMBER = 0
    """Counts all cores of the launch."""
    FIRST_AGENT = 1
    CLOCK_BYTES = 2
    BLOCK = 3
    BLOCK_IDX = 4
    LOCKED = 5
    """A bit for each mutex that the core has used."""
    BARRIER = 6
    """The name of the meeting at which the core waits."""
    FILLED_WITH = 7
    """The value of the latest `pl.init_output`."""
    NOW = 8
    CLOCKS = NOW + _SLOTS


class Timeline(NamedTuple):
    """What is kept of one core."""

    words: Words

    @property
    def number(self) -> Val:
        return self.words(Field.NUMBER)

    @property
    def clock_bytes(self) -> Val:
        return self.words(Field.CLOCK_BYTES)

    def agent(self, pipe: Operand) -> Val:
        return (self.number << PIPE_BITS) + pipe

    def now(self, pipe: Operand) -> Val:
        return self.words(pipe + int(Field.NOW))

    def tick(self, pipe: Operand, amount: Operand = 1) -> Val:
        """Gives the time before."""
        return self.words.add(pipe + int(Field.NOW), amount)

    def clock(self, pipe: Operand) -> Val:
        return self.words.field(Field.CLOCKS).at(self.clock_bytes * pipe)

    def own_time(self, clock: Val, pipe: Operand) -> Val:
        """The word of a clock that is for a pipe of this core."""
        return clock.at((self.agent(pipe) - self.words(Field.FIRST_AGENT)) * WORD)

    def finish_scalar_work(self) -> None:
        """A scalar read, or a wait on pipe S, comes before every op that is issued later."""
        self.own_time(self.clock(SCALAR), SCALAR).store(self.now(SCALAR))

    def knows(self, pipe: Val, agent: Val, time: Val) -> Val:
        """Whether the next op on `pipe` starts after what an agent did at some time."""
        index = agent - self.words(Field.FIRST_AGENT)
        own, issued = (Words(self.clock(p))(index.smax(0)) for p in (pipe, SCALAR))
        return (index >= 0) & (time <= own.smax(issued))


def timeline(cx: FunctionContext) -> Timeline:
    """That of the running core."""
    known = Words(cx.state.checks.timeline.load())
    (pointer,) = cx.if_(exists(known), lambda: [known.pointer], lambda: [_start_timeline(cx)])
    return Timeline(Words(pointer))


def timeline_of(cx: FunctionContext, number: Val) -> Timeline:
    """That of a core which has started."""
    return Timeline(entry(cx, Kind.CORE, number, 0))


@support(*COLD)
def _start_timeline(cx: FunctionContext) -> Val:
    open_ledger(cx)
    alive = cx.worker.core_count.load()
    first = abi.Core(cx.worker.ptr).block_idx.load() * alive
    distance = address_of(cx.core) - cx.header.worker.load(i64)
    number = first + distance.apply(arith.DivUIOp, abi.CORE_BYTES)
    clock_bytes, index = alive * (_SLOTS * WORD), cx.header.block_idx.load()
    words = entry(cx, Kind.CORE, number, clock_bytes * ALL + Field.CLOCKS * WORD)
    for word, value in {
        Field.NUMBER: number,
        Field.FIRST_AGENT: first << PIPE_BITS,
        Field.CLOCK_BYTES: clock_bytes,
        Field.BLOCK: index >> (cx.header.subblock_num.load() - 1),
        Field.BLOCK_IDX: index,
        Field.NOW: cx.constant(1).splat(_SLOTS),
    }.items():
        words.set(word, value)
    cx.state.checks.timeline.store(words.pointer)
    return words.pointer


@support("noinline")
def _join(cx: FunctionContext, into: Val, first: Val, second: Val, size: Val) -> None:
    def join_core(offset: Val) -> None:
        old, one, other = (c.at(offset).load(shaped(i64, _SLOTS)) for c in (into, first, second))
        into.at(offset).store(old.smax(one).smax(other))

    cx.for_(0, size, _SLOTS * WORD, join_core, plain=True)


@support("noinline")
def release(cx: FunctionContext, pipe: Val, clock: Val) -> None:
    """Adds to `clock` the earlier work of a pipe, and all that this has waited for."""
    own = timeline(cx)
    _join(cx, clock, own.clock(pipe), own.clock(SCALAR), own.clock_bytes)
    own.own_time(clock, pipe).store(own.tick(pipe))


@support("noinline")
def acquire(cx: FunctionContext, pipe: Val, clock: Val) -> None:
    """Makes the later work of a pipe wait for all that `clock` knows."""
    own = timeline(cx)
    _join(cx, own.clock(pipe), clock, clock, own.clock_bytes)
    cx.if_(pipe.eq(SCALAR), own.finish_scalar_work)


@support("noinline")
def drain(cx: FunctionContext, pipe: Val) -> None:
    """A barrier on one pipe, or on all."""
    own, is_all = timeline(cx), pipe.eq(ALL)
    clock = own.clock(is_all.select(SCALAR, pipe))
    first, stop = is_all.select(0, pipe), is_all.select(ALL, pipe + 1)
    cx.for_(first, stop, 1, lambda drained: release(cx, drained, clock), plain=True)
