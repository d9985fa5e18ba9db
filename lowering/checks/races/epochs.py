"""Epochs: the time, the place and the logical thread of an access, packed into one word."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.checks.races.state_table import CORE_BITS
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPE_BITS,
    PIPES,
    SCALAR,
    CoreClocks,
    own_clocks,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support

MTE2, MTE3, FIX = (PIPES.index(pl.PipeType[name]) for name in ("MTE2", "MTE3", "FIX"))

_THREAD_BITS, PLACE_BITS = CORE_BITS + PIPE_BITS, 18
SOLE_VALUE = 1 << (_THREAD_BITS + PLACE_BITS)
"""Marks a write of global bytes that have had no other value, and no reader, before it."""
_TIME_SHIFT = SOLE_VALUE.bit_length()


def thread_of(epoch: Val) -> Val:
    return epoch & ((1 << _THREAD_BITS) - 1)


def core_of(epoch: Val) -> Val:
    return thread_of(epoch) >> PIPE_BITS


def pipe_of(epoch: Val) -> Val:
    return epoch & ((1 << PIPE_BITS) - 1)


def place_of(epoch: Val) -> Val:
    return (epoch >> _THREAD_BITS) & ((1 << PLACE_BITS) - 1)


def time_of(epoch: Val) -> Val:
    return epoch.lshr(_TIME_SHIFT)


def epoch_at(time: Val, place: Val, thread: Val) -> Val:
    return (time << _TIME_SHIFT) + (place << _THREAD_BITS) + thread


def naming_thread(epoch: Val, simt_thread: Val) -> Val:
    """An epoch for a finding, which has a `thread_id` in place of its time."""
    return epoch_at(~simt_thread, place_of(epoch), thread_of(epoch))


def named_thread(epoch: Val) -> Val:
    """The complement of the id that `naming_thread` has put in an epoch, or else 0."""
    return (epoch >> _TIME_SHIFT).smin(0)


def representative(own: CoreClocks, epoch: Val) -> Val:
    """The thread of an epoch, or if its block has ended, that pipe of the launch's first core.

    Nothing orders such blocks before the running one, so one of them can stand for all.
    """
    return (thread_of(epoch) < own.first_thread.load()).select(pipe_of(epoch), thread_of(epoch))


def only_reads(mode: Val) -> Val:
    return mode.eq(Mode.READ) | mode.eq(Mode.ATOMIC_READ)


def _overtakes(pipe: Val) -> Val:
    """Whether the ops of a pipe may run out of order."""
    return pipe.eq(MTE2) | pipe.eq(MTE3)


def current_epoch(own: CoreClocks, place: Val, pipe: Val) -> Val:
    return epoch_at(own.time(pipe), place, own.thread(pipe))


@support("noinline", shared=True)
def new_epoch(cx: FunctionContext, place: Val, pipe: Val, mode: Val) -> Val:
    own = own_clocks(cx)
    is_read, is_scalar = only_reads(mode), pipe.eq(SCALAR)
    is_known = own.component(own.clock(SCALAR), pipe).load() >= own.time(pipe)
    # Accesses share a time where they can, so that neighbours become one interval.
    own.tick(pipe, (_overtakes(pipe) | (is_scalar & is_known & ~is_read)).resize(64))
    cx.if_(is_scalar & is_read, own.finish_scalar_work)
    return current_epoch(own, place, pipe)


def happens_before(own: CoreClocks, earlier: Val, epoch: Val) -> Val:
    """Whether an earlier access has ended before that of the running core starts."""
    thread, pipe = thread_of(earlier), pipe_of(epoch)
    is_same = ((earlier ^ epoch) & ~SOLE_VALUE).eq(0)
    is_queued = thread.eq(thread_of(epoch)) & (~_overtakes(pipe) | is_same)
    return is_queued | own.knows(pipe, thread, time_of(earlier))
