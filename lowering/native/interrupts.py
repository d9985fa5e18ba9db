"""Safepoint polls, where a kernel ends if it is cancelled, or pauses so that Python sees signals.

A poll only adds to a count of work. When that is large enough the thread looks at the clock. A
kernel runs on a stack of its own, so the entry point can return in the middle of it, and go on when
it is called again.
"""

import time

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.monitor import Monitor
from pypto_mlir.lowering.emit.atomics import atomic_load
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

SECOND = 10**9
TIME_SLICE = SECOND // 10
"""The time between pauses. Each may wait 5 ms for the GIL, if another Python thread is busy."""


class Timespec(abi.Record):
    """C's `struct timespec`."""

    seconds = abi.Word()
    nanoseconds = abi.Word()


def now(cx: FunctionContext, clock: int = time.CLOCK_MONOTONIC) -> Val:
    """The time of a clock, in nanoseconds."""
    reading = Timespec(cx.stack(Timespec.SIZE))
    cx.call_libc("clock_gettime", cx.constant(clock, i32), reading.ptr, result=i32)
    return reading.seconds.load() * SECOND + reading.nanoseconds.load()


def timespec_of(cx: FunctionContext, nanoseconds: Val) -> Timespec:
    """A time in the form that libc takes, on the stack."""
    timespec = Timespec(cx.stack(Timespec.SIZE))
    timespec.assign(
        seconds=nanoseconds.apply(arith.DivUIOp, SECOND),
        nanoseconds=nanoseconds.apply(arith.RemUIOp, SECOND),
    )
    return timespec


def poll(cx: FunctionContext, work: Operand) -> None:
    """Emits a safepoint that counts this much work."""
    counter = cx.worker.work
    # Unsigned, so that no amount in the input can take back the work of another poll.
    work = cx.index(work).apply(arith.MinUIOp, pl.WORK_PER_CHECK + 1)
    counter.store(total := counter.load() + work)
    cx.if_(cx.unlikely(total.compare("ugt", pl.WORK_PER_CHECK)), lambda: _check_in(cx))


def leave(cx: FunctionContext, reason: abi.Exit) -> None:
    """Returns from the entry point, from any depth of calls."""
    cx.worker.exit.store(reason)
    cx.long_jump(cx.worker.exit_jump)


def resume(cx: FunctionContext) -> None:
    """Jumps back into a kernel that has paused."""
    cx.long_jump(cx.worker.pause_jump)


def blocks_from_here(cx: FunctionContext) -> Val:
    """The number of blocks from this thread's current one to the launch's last."""
    return cx.header.block_num.load() - cx.worker.current_block.load()


def monitor_of(cx: FunctionContext) -> Val:
    """The pointer to the launch's `Monitor`."""
    return abi.Launch(cx.header.launch.load()).monitor.load()


def _pause(cx: FunctionContext) -> None:
    resumed = cx.set_jump(cx.worker.pause_jump)
    cx.if_(~resumed, lambda: leave(cx, abi.Exit.PAUSED))


def _end_if_cancelled(cx: FunctionContext) -> None:
    cancelled = atomic_load(abi.Launch(cx.header.launch.load()).cancelled)
    cx.if_(cancelled >= blocks_from_here(cx), lambda: leave(cx, abi.Exit.STOPPED))


@support(*COLD)
def stop(cx: FunctionContext) -> None:
    """Pauses, so that the tool which watches the launch can look at this core."""
    Monitor(monitor_of(cx)).stopped_core.store(cx.core)
    _pause(cx)
    _end_if_cancelled(cx)


@support(*COLD)
def _check_in(cx: FunctionContext) -> None:
    """The slow path of a poll, which pauses after the deadline and ends a cancelled block."""
    deadline = cx.worker.deadline

    def pause() -> None:
        _pause(cx)
        # A stand-in gets its deadline from each burst.
        cx.if_(cx.worker.is_stand_in.load().eq(0), lambda: deadline.store(now(cx) + TIME_SLICE))

    # The deadline outlives a launch, so that none has to start by reading the clock.
    cx.if_(deadline.load().ne(0), lambda: cx.if_(now(cx) > deadline.load(), pause))
    cx.worker.work.store(0)
    _end_if_cancelled(cx)
