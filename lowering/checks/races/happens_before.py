"""The happens-before edges of flags, mutexes, barriers and events, and mistakes in their use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.pl import CrossCoreSyncMode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    Kind,
    entry,
    remove_barrier_instance,
)
from pypto_mlir.lowering.checks.races.vector_clocks import (
    ALL,
    PIPE_BITS,
    PIPES,
    SCALAR,
    acquire,
    drain,
    own_clocks,
    own_entry,
    release,
    to_first_core,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.numerics.bitmasks import each_set_bit
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.sync import pair_number

before, after = (RuleTable[Callable[[FunctionContext, Any], None]]() for _ in range(2))
"""What each sync does to the clocks before it takes effect, and after."""

_TO_PIPE = f"{{1:{'|'.join(pipe.name for pipe in PIPES)}}}"
SET_TWICE = Problem(
    "sync",
    f"{{here.op}} sets event {{0}} from {{here.pipe}} to {_TO_PIPE} again before a sync_dst has "
    "waited for it, so one set may be lost",
    "wait for the first set with pl.system.sync_dst, or use another event_id",
)
LEFT_SET = Problem(
    "sync",
    f"event {{0}} from {{here.pipe}} to {_TO_PIPE} is still set when the kernel ends",
    "wait for it with pl.system.sync_dst before the end, or remove this set",
    "warning",
)
_STILL_HELD = Problem(
    "sync",
    "{here.op} on pipe {here.pipe} takes mutex {0}, which pipe {other.pipe} still holds",
    "unlock it on pipe {other.pipe} first, or use another id",
)
_NOT_HELD = Problem(
    "sync",
    "{here.op} releases mutex {0}, which pipe {here.pipe} does not hold",
    "lock it on pipe {here.pipe} first, or unlock it on the pipe that has locked it",
)
_NEVER_RELEASED = Problem(
    "sync",
    "mutex {0} is still held by pipe {here.pipe} when the kernel ends",
    "add pl.system.mutex_unlock on pipe {here.pipe}",
)


@before.on(pl.BarrierOp)
def _barrier(cx: FunctionContext, op: pl.BarrierOp) -> None:
    drain(cx, PIPES.index(op.pipe.data))


# Flags


class _Flag(abi.Record):
    set_at = abi.Word()
    """The place of the set, or 0 while the flag is clear."""
    waiter = abi.Word()
    clock = abi.Bytes(0)


@before.on(pl.FlagOp)
def _flag(cx: FunctionContext, op: pl.FlagOp) -> None:
    event = cx.lowered[op.event_id] & (pl.FLAG_COUNT - 1)
    bit = event + pair_number(op) * pl.FLAG_COUNT
    setter, waiter = PIPES.index(op.set_pipe.data), PIPES.index(op.wait_pipe.data)
    if isinstance(op, pl.SyncSrcOp):
        here = place(cx, pipe=op.set_pipe.data, note="the first set")
        set_flag(cx, here, bit, setter, waiter)
    else:
        await_flag(cx, bit, waiter)


def _flag_entry(cx: FunctionContext, bit: Val) -> _Flag:
    return _Flag(own_entry(cx, Kind.FLAG, bit, _Flag.SIZE, has_clock=True))


@support("noinline", shared=True)
def set_flag(cx: FunctionContext, here: Val, bit: Val, setter: Val, waiter: Val) -> None:
    flag, values = _flag_entry(cx, bit), [bit & (pl.FLAG_COUNT - 1), waiter]
    first = flag.set_at.load()
    cx.if_(first.ne(0), lambda: report(cx, SET_TWICE, here=here, other=first, values=values))
    flag.assign(set_at=here, waiter=waiter)
    release(cx, setter, flag.clock)


@support("noinline", shared=True)
def await_flag(cx: FunctionContext, bit: Val, waiter: Val) -> None:
    flag = _flag_entry(cx, bit)
    flag.set_at.store(0)
    acquire(cx, waiter, flag.clock)


@support("noinline", "optsize", shared=True)
def report_set_flags(cx: FunctionContext) -> None:
    def report_flag(bit: Val) -> None:
        flag = _flag_entry(cx, bit)
        here, values = flag.set_at.load(), [bit & (pl.FLAG_COUNT - 1), flag.waiter.load()]
        cx.if_(here.ne(0), lambda: report(cx, LEFT_SET, here=here, values=values))

    def search(offset: Val) -> None:
        bits = cx.state.pipe_flags.at(offset).load()
        each_set_bit(cx, bits, lambda bit: report_flag(offset * 8 + bit))

    cx.for_(0, abi.CoreState.pipe_flags.size, abi.WORD_BYTES, search, plain=True)


# Mutexes


class _Mutex(abi.Record):
    locked_at = abi.Word()
    holds = abi.Word()
    """The number of locks that have not been released."""
    releasers = abi.Word()
    """A bit for each pipe that has released the mutex."""
    holds_by_pipe = abi.Array(abi.Word(), ALL)


@before.on(pl.MutexOp, pl.TileMutexOp)
def _mutex(cx: FunctionContext, op: pl.MutexOp | pl.TileMutexOp) -> None:
    locks, ids = isinstance(op, pl.MutexLockOp | pl.LockTilesOp), cx.constant(0)
    if isinstance(op, pl.MutexOp):
        name, ids = op.name, cx.constant(1) << (cx.lowered[op.mutex_id] & (pl.MUTEX_COUNT - 1))
    else:
        name = "auto_mutex"
        for tile in op.tiles:
            ids |= tiles.mutex_ids(cx, cx.lowered[tile])
    here = place(cx, name=name, pipe=op.pipe.data, note="locked here")
    (_lock if locks else _unlock)(cx, here, PIPES.index(op.pipe.data), ids)


@contextmanager
def holding_mutex(cx: FunctionContext, id_: int, pipe: pl.PipeType) -> Iterator[None]:
    """Surrounds a step of the current op with a lock and an unlock that the op makes itself."""
    arguments = place(cx, pipe=pipe, note="locked here"), PIPES.index(pipe), 1 << id_
    _lock(cx, *arguments)
    yield
    _unlock(cx, *arguments)


def _mutex_entry(cx: FunctionContext, id_: Val) -> _Mutex:
    return _Mutex(own_entry(cx, Kind.MUTEX, id_, _Mutex.SIZE))


def _release_clock(cx: FunctionContext, id_: Val, pipe: Val) -> Val:
    return own_entry(cx, Kind.RELEASE_CLOCK, (id_ << PIPE_BITS) | pipe, 0, has_clock=True)


@support("noinline", shared=True)
def _lock(cx: FunctionContext, here: Val, pipe: Val, ids: Val) -> None:
    own = own_clocks(cx)

    def lock(id_: Val) -> None:
        mutex = _mutex_entry(cx, id_)
        holder = mutex.locked_at.load()
        cx.if_(
            fetch_add(mutex.holds, 1) > 0,
            lambda: report(cx, _STILL_HELD, here=here, other=holder, values=[id_]),
            lambda: mutex.locked_at.store(here),
        )
        fetch_add(mutex.holds_by_pipe[pipe], 1)
        # A mutex does not order two ops on one pipe.
        others = mutex.releasers.load() & ~(cx.constant(1) << pipe)
        each_set_bit(cx, others, lambda other: acquire(cx, pipe, _release_clock(cx, id_, other)))

    each_set_bit(cx, ids, lock)
    own.used_mutexes.store(own.used_mutexes.load() | ids)
    cx.if_(pipe.eq(SCALAR) & ids.ne(0), own.finish_scalar_work)


@support("noinline", shared=True)
def _unlock(cx: FunctionContext, here: Val, pipe: Val, ids: Val) -> None:
    def unlock(id_: Val) -> None:
        mutex = _mutex_entry(cx, id_)
        is_held = mutex.holds_by_pipe[pipe].load() > 0
        cx.if_(~is_held, lambda: report(cx, _NOT_HELD, here=here, values=[id_]))
        for holds in (mutex.holds_by_pipe[pipe], mutex.holds):
            fetch_add(holds, is_held.select(-1, 0))
        mutex.releasers.store(mutex.releasers.load() | (cx.constant(1) << pipe))
        release(cx, pipe, _release_clock(cx, id_, pipe))

    each_set_bit(cx, ids, unlock)


@support("noinline", "optsize", shared=True)
def report_held_mutexes(cx: FunctionContext) -> None:
    def report_mutex(id_: Val) -> None:
        mutex = _mutex_entry(cx, id_)
        here, is_held = mutex.locked_at.load(), mutex.holds.load() > 0
        cx.if_(is_held, lambda: report(cx, _NEVER_RELEASED, here=here, values=[id_]))

    each_set_bit(cx, own_clocks(cx).used_mutexes.load(), report_mutex)


# Between cores. The n-th sets and the n-th waits on a channel make one instance of a barrier.


class _BarrierInstance(abi.Record):
    waits = abi.Word()
    """The number of waits that are still to come: one for each set."""
    clock = abi.Bytes(0)


class _ChannelCounts(abi.Record):
    """How often a core has set, and then how often it has awaited, a channel."""

    turns = abi.Array(abi.Word(), 2)


class _Channel(IntEnum):
    TO_VECTOR = 0
    TO_CUBE = 1
    SUBBLOCKS = 2
    BLOCKS = 3
    STAGE = 4
    SYNC_ALL = 5
    STAGE_EVENT = 6


_EVENT_BITS, _TURN_BITS, _TASK_BITS = 4, 40, 28


def _channel(cx: FunctionContext, kind: _Channel, owner: Operand, event: Operand = 0) -> Val:
    return (((cx.constant(kind) << CORE_BITS) | owner) << _EVENT_BITS) | event


def _channels(cx: FunctionContext, op: pl.CrossCoreOp) -> list[Val]:
    mode, is_cube, id_ = op.sync_mode.data, cx.core_kind is Core.CUBE, cx.lowered[op.event_id]
    event = id_ & (pl.EVENT_COUNT - 1)
    if mode is CrossCoreSyncMode.INTER_BLOCK:
        return [_channel(cx, _Channel.BLOCKS, int(is_cube), event)]
    if cx.schedule.cores_per_block == 1:
        return []
    number = own_clocks(cx).number.load()
    if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
        return [_channel(cx, _Channel.SUBBLOCKS, number + to_first_core(cx), event)]
    goes_to_cube = isinstance(op, pl.WaitCrossCoreOp) == is_cube
    kind = _Channel.TO_CUBE if goes_to_cube else _Channel.TO_VECTOR
    if not is_cube:
        return [_channel(cx, kind, number, event)]
    is_unicast = mode is CrossCoreSyncMode.UNICAST_BLOCK
    subblocks = [(id_ >> _EVENT_BITS) & 1] if is_unicast else [0, 1]
    return [_channel(cx, kind, number + 1 + subblock, event) for subblock in subblocks]


@support("noinline", shared=True)
def _next_instance(cx: FunctionContext, channel: Val, is_wait: Val) -> Val:
    """The name of the barrier instance that the core's next set, or wait, takes part in."""
    counts = _ChannelCounts(own_entry(cx, Kind.CHANNEL, channel, _ChannelCounts.SIZE))
    return (channel << _TURN_BITS) | fetch_add(counts.turns[is_wait], 1)


def _instance(cx: FunctionContext, name: Val) -> _BarrierInstance:
    size = own_clocks(cx).clock_bytes.load() + _BarrierInstance.SIZE
    return _BarrierInstance(entry(cx, Kind.BARRIER_INSTANCE, name, size))


@support("noinline", shared=True)
def _arrive(cx: FunctionContext, name: Val, pipe: Val) -> None:
    instance = _instance(cx, name)
    fetch_add(instance.waits, 1)
    release(cx, pipe, instance.clock)


@support("noinline", shared=True)
def _depart(cx: FunctionContext, name: Val, pipe: Val) -> None:
    instance = _instance(cx, name)
    acquire(cx, pipe, instance.clock)
    cx.if_(fetch_add(instance.waits, -1) <= 1, lambda: remove_barrier_instance(cx, name))


@before.on(pl.SetCrossCoreOp)
@after.on(pl.WaitCrossCoreOp)
def _signal(cx: FunctionContext, op: pl.CrossCoreOp) -> None:
    is_wait = isinstance(op, pl.WaitCrossCoreOp)
    for channel in _channels(cx, op):
        name = _next_instance(cx, channel, int(is_wait))
        (_depart if is_wait else _arrive)(cx, name, PIPES.index(op.pipe.data))


def pass_stage_event(cx: FunctionContext, op: check.StageEventOp) -> None:
    """Sets or awaits an event of a pipeline. Its instances go by task, and not by a count."""
    if cx.schedule.cores_per_block > 1:
        is_wait, is_cube = isinstance(op, check.WaitEventOp), cx.core_kind is Core.CUBE
        event = op.event.data % (1 << (_TURN_BITS - _TASK_BITS))
        lag = op.lag.data % (1 << _TASK_BITS) if isinstance(op, check.WaitEventOp) else 0
        _stage_event(cx, event, lag, PIPES.index(op.pipe.data), is_cube=is_cube, is_wait=is_wait)


@support("noinline", shared=True)
def _stage_event(
    cx: FunctionContext, event: Val, lag: Val, pipe: Val, *, is_cube: bool, is_wait: bool
) -> None:
    state, number = cx.state.pipeline, own_clocks(cx).number.load()
    task = (state.beat.load() - state.delay.load() - lag) & ((1 << _TASK_BITS) - 1)
    for vector_core in (number + 1, number + 2) if is_cube else (number,):
        channel = _channel(cx, _Channel.STAGE_EVENT, vector_core)
        name = (channel << _TURN_BITS) | (event << _TASK_BITS) | task
        (_depart if is_wait else _arrive)(cx, name, pipe)


def _takes_part(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> bool:
    return isinstance(op, pl.SyncBlockOp) or op.core_type.data.includes(cx.core_kind)


@before.on(pl.SyncAllOp, pl.SyncBlockOp)
def _enter_barrier(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> None:
    if not _takes_part(cx, op):
        return
    own = own_clocks(cx)
    if isinstance(op, pl.SyncBlockOp):
        name = _next_instance(
            cx, _channel(cx, _Channel.STAGE, own.number.load() + to_first_core(cx)), 0
        )
    else:  # Not every core need come to every opening, so those are counted, and not calls.
        kind = list(pl.SyncCoreType).index(op.core_type.data)
        openings = cx.worker.barriers[kind].openings.load()
        name = (_channel(cx, _Channel.SYNC_ALL, kind) << _TURN_BITS) | openings
    own.barrier.store(name)
    drain(cx, ALL)
    _arrive(cx, name, SCALAR)


@after.on(pl.SyncAllOp, pl.SyncBlockOp)
def _leave_barrier(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> None:
    if _takes_part(cx, op):
        _depart(cx, own_clocks(cx).barrier.load(), SCALAR)
