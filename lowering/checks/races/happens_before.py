"""The order that flags, mutexes, barriers and signals give, and mistakes in their use."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.pl import CrossCoreSyncMode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.races.rules import to_first_core
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    WORD,
    Kind,
    Words,
    entry,
    forget_meeting,
)
from pypto_mlir.lowering.checks.races.vector_clocks import (
    ALL,
    PIPE_BITS,
    PIPES,
    SCALAR,
    Field,
    acquire,
    drain,
    release,
    timeline,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, each_set_bit
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.sync import FLAG_WORDS, pair_number

before, after = (RuleTable[Callable[[FunctionContext, Any], None]]() for _ in range(2))
"""What `check.before` and `check.after` do, by the op that they watch."""

_TO_PIPE = f"{{1:{'|'.join(pipe.name for pipe in PIPES)}}}"
_SET_TWICE = Problem(
    "sync",
    f"{{here.op}} sets event {{0}} from {{here.pipe}} to {_TO_PIPE} again before a sync_dst has "
    "waited for it, so one set may be lost",
    "wait for the first set with pl.system.sync_dst, or use another event_id",
)
_LEFT_SET = Problem(
    "sync",
    f"event {{0}} from {{here.pipe}} to {_TO_PIPE} is still set when the kernel ends",
    "wait for it with pl.system.sync_dst before the end, or remove this set",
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


@rules.on(check.BeforeOp, check.AfterOp)
def _follow(cx: FunctionContext, watch: check.WatchOp) -> None:
    if rule := (after if watch.LOOKS_BACK else before).find(type(watch.subject)):
        rule(cx, watch.subject)


def own_entry(cx: FunctionContext, kind: Kind, name: Operand, words: int, clocks: int = 0) -> Words:
    """An entry of the running core: some words, and then some clocks."""
    own = timeline(cx)
    size = own.clock_bytes * clocks + words * WORD
    return entry(cx, kind, (cx.index(name) << CORE_BITS) | own.number, size)


@before.on(pl.BarrierOp)
def _barrier(cx: FunctionContext, op: pl.BarrierOp) -> None:
    drain(cx, PIPES.index(op.pipe.data))


# Flags


class _Flag(IntEnum):
    SET_AT = 0
    """A place, or 0 while the flag is clear."""
    WAITER = 1
    CLOCK = 2


@before.on(pl.FlagOp)
def _flag(cx: FunctionContext, op: pl.FlagOp) -> None:
    event = cx.lowered[op.event_id] & (pl.EVENT_COUNT - 1)
    bit = event + pair_number(op) * pl.EVENT_COUNT
    setter, waiter = PIPES.index(op.set_pipe.data), PIPES.index(op.wait_pipe.data)
    if isinstance(op, pl.SyncSrcOp):
        here = place(cx, op=op, pipe=op.set_pipe.data, note="the first set")
        _set_flag(cx, here, bit, setter, waiter)
    else:
        _await_flag(cx, bit, waiter)


def _flag_entry(cx: FunctionContext, bit: Val) -> Words:
    return own_entry(cx, Kind.FLAG, bit, _Flag.CLOCK, clocks=1)


@support("noinline")
def _set_flag(cx: FunctionContext, here: Val, bit: Val, setter: Val, waiter: Val) -> None:
    flag, values = _flag_entry(cx, bit), [bit & (pl.EVENT_COUNT - 1), waiter]
    first = flag(_Flag.SET_AT)
    cx.if_(first.ne(0), lambda: report(cx, _SET_TWICE, here=here, other=first, values=values))
    flag.set(_Flag.SET_AT, here)
    flag.set(_Flag.WAITER, waiter)
    release(cx, setter, flag.field(_Flag.CLOCK))


@support("noinline")
def _await_flag(cx: FunctionContext, bit: Val, waiter: Val) -> None:
    flag = _flag_entry(cx, bit)
    flag.set(_Flag.SET_AT, 0)
    acquire(cx, waiter, flag.field(_Flag.CLOCK))


# Mutexes


class _Mutex(IntEnum):
    LOCKED_AT = 0
    HOLDS = 1
    """The locks that have not been released."""
    RELEASERS = 2
    """A bit for each pipe that has released it."""
    HOLDS_BY_PIPE = 3
    END = HOLDS_BY_PIPE + ALL


@before.on(pl.MutexOp, pl.TileMutexOp)
def _mutex(cx: FunctionContext, op: pl.MutexOp | pl.TileMutexOp) -> None:
    locks, ids = isinstance(op, pl.MutexLockOp | pl.LockTilesOp), cx.constant(0)
    if isinstance(op, pl.MutexOp):
        name, ids = op.name, cx.constant(1) << (cx.lowered[op.mutex_id] & (pl.MUTEX_COUNT - 1))
    else:
        name = "auto_mutex"
        for tile in op.tiles:
            ids |= tiles.mutex_ids(cx, cx.lowered[tile])
    here = place(cx, op=op, name=name, pipe=op.pipe.data, note="locked here")
    (_lock if locks else _unlock)(cx, here, PIPES.index(op.pipe.data), ids)


def _release_clock(cx: FunctionContext, id_: Val, pipe: Val) -> Val:
    return own_entry(cx, Kind.RELEASE, (id_ << PIPE_BITS) | pipe, 0, clocks=1).pointer


@support("noinline")
def _lock(cx: FunctionContext, here: Val, pipe: Val, ids: Val) -> None:
    own = timeline(cx)

    def lock(id_: Val) -> None:
        mutex = own_entry(cx, Kind.MUTEX, id_, _Mutex.END)
        holder = mutex(_Mutex.LOCKED_AT)
        cx.if_(
            mutex.add(_Mutex.HOLDS, 1) > 0,
            lambda: report(cx, _STILL_HELD, here=here, other=holder, values=[id_]),
            lambda: mutex.set(_Mutex.LOCKED_AT, here),
        )
        mutex.add(pipe + int(_Mutex.HOLDS_BY_PIPE), 1)
        # A mutex does not order two ops on one pipe.
        others = mutex(_Mutex.RELEASERS) & ~(cx.constant(1) << pipe)
        each_set_bit(cx, others, lambda other: acquire(cx, pipe, _release_clock(cx, id_, other)))

    each_set_bit(cx, ids, lock)
    own.words.set(Field.LOCKED, own.words(Field.LOCKED) | ids)
    cx.if_(pipe.eq(SCALAR) & ids.ne(0), own.finish_scalar_work)


@support("noinline")
def _unlock(cx: FunctionContext, here: Val, pipe: Val, ids: Val) -> None:
    def unlock(id_: Val) -> None:
        mutex = own_entry(cx, Kind.MUTEX, id_, _Mutex.END)
        holds = pipe + int(_Mutex.HOLDS_BY_PIPE)
        is_held = mutex(holds) > 0
        cx.if_(~is_held, lambda: report(cx, _NOT_HELD, here=here, values=[id_]))
        for word in (holds, _Mutex.HOLDS):
            mutex.add(word, is_held.select(-1, 0))
        mutex.set(_Mutex.RELEASERS, mutex(_Mutex.RELEASERS) | (cx.constant(1) << pipe))
        release(cx, pipe, _release_clock(cx, id_, pipe))

    each_set_bit(cx, ids, unlock)


@rules.on(check.FinishOp)
def _finish(cx: FunctionContext, op: check.FinishOp) -> None:
    if "pl.sync_src" in cx.module.op_names:
        _report_set_flags(cx)
    if "pl.mutex_lock" in cx.module.op_names:
        _report_held_mutexes(cx)


@support("noinline", "optsize")
def _report_set_flags(cx: FunctionContext) -> None:
    def report_flag(bit: Val) -> None:
        flag = _flag_entry(cx, bit)
        here, values = flag(_Flag.SET_AT), [bit & (pl.EVENT_COUNT - 1), flag(_Flag.WAITER)]
        cx.if_(here.ne(0), lambda: report(cx, _LEFT_SET, here=here, values=values))

    def search(word: Val) -> None:
        bits = Words(cx.state.pipe_flags)(word)
        each_set_bit(cx, bits, lambda bit: report_flag(word * WORD_LANES + bit))

    cx.for_(0, FLAG_WORDS, 1, search, plain=True)


@support("noinline", "optsize")
def _report_held_mutexes(cx: FunctionContext) -> None:
    def report_mutex(id_: Val) -> None:
        mutex = own_entry(cx, Kind.MUTEX, id_, _Mutex.END)
        here = mutex(_Mutex.LOCKED_AT)
        cx.if_(
            mutex(_Mutex.HOLDS) > 0, lambda: report(cx, _NEVER_RELEASED, here=here, values=[id_])
        )

    each_set_bit(cx, timeline(cx).words(Field.LOCKED), report_mutex)


# Between cores. The n-th sets on a channel leave their clocks at a meeting, for the n-th waits.


class _Meeting(IntEnum):
    WAITS = 0
    """Still to come: one for each set."""
    CLOCK = 1


class _Channel(IntEnum):
    TO_VECTOR = 0
    TO_CUBE = 1
    SUBBLOCKS = 2
    BLOCKS = 3
    STAGE = 4
    SYNC_ALL = 5


_EVENT_BITS, _TURN_BITS = 4, 40


def _channel(cx: FunctionContext, kind: _Channel, owner: Operand, event: Operand = 0) -> Val:
    return (((cx.constant(kind) << CORE_BITS) | owner) << _EVENT_BITS) | event


def _channels(cx: FunctionContext, op: pl.CrossCoreOp) -> list[Val]:
    mode, is_cube, id_ = op.sync_mode.data, cx.core_kind is Core.CUBE, cx.lowered[op.event_id]
    event = id_ & (pl.EVENT_COUNT - 1)
    if mode is CrossCoreSyncMode.INTER_BLOCK:
        return [_channel(cx, _Channel.BLOCKS, int(is_cube), event)]
    if cx.schedule.cores_per_block == 1:
        return []
    number = timeline(cx).number
    if mode is CrossCoreSyncMode.INTER_SUBBLOCK:
        return [_channel(cx, _Channel.SUBBLOCKS, number + to_first_core(cx), event)]
    kind = _Channel(isinstance(op, pl.WaitCrossCoreOp) == is_cube)
    if not is_cube:
        return [_channel(cx, kind, number, event)]
    is_unicast = mode is CrossCoreSyncMode.UNICAST_BLOCK
    subblocks = [(id_ >> _EVENT_BITS) & 1] if is_unicast else [0, 1]
    return [_channel(cx, kind, number + 1 + subblock, event) for subblock in subblocks]


@support("noinline")
def _next_meeting(cx: FunctionContext, channel: Val, is_wait: Val) -> Val:
    return (channel << _TURN_BITS) | own_entry(cx, Kind.TURNS, channel, 2).add(is_wait, 1)


def _meeting(cx: FunctionContext, name: Val) -> Words:
    return entry(cx, Kind.MEETING, name, timeline(cx).clock_bytes + _Meeting.CLOCK * WORD)


@support("noinline")
def _arrive(cx: FunctionContext, name: Val, pipe: Val) -> None:
    meeting = _meeting(cx, name)
    meeting.add(_Meeting.WAITS, 1)
    release(cx, pipe, meeting.field(_Meeting.CLOCK))


@support("noinline")
def _depart(cx: FunctionContext, name: Val, pipe: Val) -> None:
    meeting = _meeting(cx, name)
    acquire(cx, pipe, meeting.field(_Meeting.CLOCK))
    cx.if_(meeting.add(_Meeting.WAITS, -1) <= 1, lambda: forget_meeting(cx, name))


@before.on(pl.SetCrossCoreOp)
@after.on(pl.WaitCrossCoreOp)
def _signal(cx: FunctionContext, op: pl.CrossCoreOp) -> None:
    is_wait = isinstance(op, pl.WaitCrossCoreOp)
    for channel in _channels(cx, op):
        name = _next_meeting(cx, channel, int(is_wait))
        (_depart if is_wait else _arrive)(cx, name, PIPES.index(op.pipe.data))


def _takes_part(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> bool:
    return isinstance(op, pl.SyncBlockOp) or op.core_type.data.includes(cx.core_kind)


@before.on(pl.SyncAllOp, pl.SyncBlockOp)
def _enter_barrier(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> None:
    if not _takes_part(cx, op):
        return
    own = timeline(cx)
    if isinstance(op, pl.SyncBlockOp):
        name = _next_meeting(cx, _channel(cx, _Channel.STAGE, own.number + to_first_core(cx)), 0)
    else:  # Not every core need come to every opening, so those are counted, and not calls.
        kind = list(pl.SyncCoreType).index(op.core_type.data)
        openings = cx.worker.barriers[kind].openings.load()
        name = (_channel(cx, _Channel.SYNC_ALL, kind) << _TURN_BITS) | openings
    own.words.set(Field.BARRIER, name)
    drain(cx, ALL)
    _arrive(cx, name, SCALAR)


@after.on(pl.SyncAllOp, pl.SyncBlockOp)
def _leave_barrier(cx: FunctionContext, op: pl.SyncAllOp | pl.SyncBlockOp) -> None:
    if _takes_part(cx, op):
        _depart(cx, timeline(cx).words(Field.BARRIER), SCALAR)
