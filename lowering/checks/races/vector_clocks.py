"""Vector clocks: which work on other pipes is known to be finished when a pipe's next op starts.

A logical thread is one pipe of one core, and has a time of its own. A clock holds a time for each
thread of the cores that are alive together. The cores of earlier blocks have no place in it, as
nothing can order them. Pipe S issues every op, so what its clock knows holds for all of its core.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64

from pypto_mlir.dialects.pl import PipeType
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    Kind,
    entry,
    open_state_table,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add

PIPES = list(PipeType)
PIPE_BITS = 3
_THREADS_PER_CORE = 1 << PIPE_BITS
SCALAR, ALL = PIPES.index(PipeType.S), PIPES.index(PipeType.ALL)


class _CoreTimes(abi.Record):
    """The part of a clock that is for one core."""

    pipes = abi.Array(abi.Word(), _THREADS_PER_CORE)


class _Clock(abi.Record):
    times = abi.Array(abi.Word(), 0)


class CoreClocks(abi.Record):
    """What the detector keeps of one core: a few facts, and then a vector clock for each pipe."""

    number = abi.Word()
    """The core's number among all those of the launch."""
    first_thread = abi.Word()
    """The thread that the first time in a clock is for."""
    clock_bytes = abi.Word()
    block = abi.Word()
    block_idx = abi.Word()
    used_mutexes = abi.Word()
    """A bit for each mutex that the core has locked."""
    barrier = abi.Word()
    """The name of the barrier instance at which the core waits."""
    now = abi.Nested(_CoreTimes)
    clocks = abi.Bytes(0)

    def thread(self, pipe: Operand) -> Val:
        return (self.number.load() << PIPE_BITS) + pipe

    def time(self, pipe: Operand) -> Val:
        return self.now.pipes[pipe].load()

    def tick(self, pipe: Operand, amount: Operand = 1) -> Val:
        """Advances a pipe's time, and gives the one before."""
        return fetch_add(self.now.pipes[pipe], amount)

    def clock(self, pipe: Operand) -> Val:
        return self.clocks.at(self.clock_bytes.load() * pipe)

    def component(self, clock: Val, pipe: Operand) -> Val:
        """The word of a clock that is for a pipe of this core."""
        return _Clock(clock).times[self.thread(pipe) - self.first_thread.load()]

    def finish_scalar_work(self) -> None:
        """Orders pipe S before every op that is issued later, as a scalar read or a wait does."""
        self.component(self.clock(SCALAR), SCALAR).store(self.time(SCALAR))

    def knows(self, pipe: Val, thread: Val, time: Val) -> Val:
        """Whether the next op on `pipe` starts after what a thread did at some time."""
        index = thread - self.first_thread.load()
        own, issued = (_Clock(self.clock(p)).times[index.smax(0)].load() for p in (pipe, SCALAR))
        return (index >= 0) & (time <= own.smax(issued))


def own_clocks(cx: FunctionContext) -> CoreClocks:
    """The clocks of the running core, which are made at their first use."""
    known = cx.state.checks.clocks.load()
    return CoreClocks(cx.if_(exists(known), lambda: [known], lambda: [_create_clocks(cx)])[0])


def clocks_of(cx: FunctionContext, number: Val) -> CoreClocks:
    """The clocks of a core that has used them."""
    return CoreClocks(entry(cx, Kind.CORE, number, 0))


def own_entry(
    cx: FunctionContext, kind: Kind, name: Operand, size: int, *, has_clock: bool = False
) -> Val:
    """The running core's entry in the state table: `size` bytes, and perhaps a clock after them."""
    own = own_clocks(cx)
    total = own.clock_bytes.load() + size if has_clock else size
    return entry(cx, kind, (cx.index(name) << CORE_BITS) | own.number.load(), total)


def to_first_core(cx: FunctionContext) -> Operand:
    """How many cores further on the block's first core is."""
    is_later = cx.schedule.cores_per_block > 1 and cx.core_kind is Core.VECTOR
    return -1 - cx.header.subblock_idx.load() if is_later else 0


@support(*COLD)
def _create_clocks(cx: FunctionContext) -> Val:
    open_state_table(cx)
    alive = cx.worker.core_count.load()
    first = abi.Core(cx.worker.ptr).block_idx.load() * alive
    distance = address_of(cx.core) - address_of(cx.worker.ptr)
    number = first + distance.apply(arith.DivUIOp, abi.CORE_BYTES)
    clock_bytes, index = alive * _CoreTimes.SIZE, cx.header.block_idx.load()
    clocks = CoreClocks(entry(cx, Kind.CORE, number, clock_bytes * ALL + CoreClocks.SIZE))
    clocks.assign(number=number, first_thread=first << PIPE_BITS, clock_bytes=clock_bytes)
    clocks.assign(block=index >> (cx.header.subblock_num.load() - 1), block_idx=index)
    clocks.now.ptr.store(cx.constant(1).splat(_THREADS_PER_CORE))
    cx.state.checks.clocks.store(clocks.ptr)
    return clocks.ptr


@support("noinline", shared=True)
def join(cx: FunctionContext, into: Val, first: Val, second: Val, size: Val) -> None:
    times = shaped(i64, _THREADS_PER_CORE)

    def join_core(offset: Val) -> None:
        old, one, other = (clock.at(offset).load(times) for clock in (into, first, second))
        into.at(offset).store(old.smax(one).smax(other))

    cx.for_(0, size, _CoreTimes.SIZE, join_core, plain=True)


@support("noinline", shared=True)
def release(cx: FunctionContext, pipe: Val, clock: Val) -> None:
    """Adds to `clock` the earlier work of a pipe, and all that this has waited for."""
    own = own_clocks(cx)
    join(cx, clock, own.clock(pipe), own.clock(SCALAR), own.clock_bytes.load())
    own.component(clock, pipe).store(own.tick(pipe))


@support("noinline", shared=True)
def acquire(cx: FunctionContext, pipe: Val, clock: Val) -> None:
    """Makes the later work of a pipe wait for all that `clock` knows."""
    own = own_clocks(cx)
    join(cx, own.clock(pipe), clock, clock, own.clock_bytes.load())
    cx.if_(pipe.eq(SCALAR), own.finish_scalar_work)


@support("noinline", shared=True)
def drain(cx: FunctionContext, pipe: Val) -> None:
    """Makes the later work of a pipe, or of all, wait for its earlier work."""
    own, is_all = own_clocks(cx), pipe.eq(ALL)
    clock = own.clock(is_all.select(SCALAR, pipe))
    first, stop = is_all.select(0, pipe), is_all.select(ALL, pipe + 1)
    cx.for_(first, stop, 1, lambda drained: release(cx, drained, clock), plain=True)
