"""The thread pool, as native code that needs only libc. `lowering.team` has its layout.

A launch is cut into one share of blocks per thread, so that repeated launches find their data in
the same CPU's cache. A thread that has finished its own share takes blocks from the others. So
the launching thread need not wait for a helper that has not started: it withdraws the offer.

In these functions, `cx.core` is the member whose thread runs them.
"""

import time
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i1, i32

from pypto_mlir.lowering import abi, team
from pypto_mlir.lowering.context import FunctionContext, ModuleContext, support
from pypto_mlir.lowering.emitter import POINTER, Operand, Val
from pypto_mlir.lowering.scheduler import atomic_add, atomic_exchange, atomic_load, field_of
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.lowering.team import Event, Job, Member

_SECOND = 10**9
_SPIN_TIME = 200_000
"""In nanoseconds. Waking a thread that sleeps takes longer than a small launch."""
_WATCH_TIME = 20_000_000
"""How long Python may have to wait for its next look at Ctrl-C."""

_SMALL = ("noinline", "minsize", "optsize")


def _pthread(cx: FunctionContext, name: str, *arguments: Val) -> None:
    cx.call_libc(f"pthread_{name}", *arguments, result=i32)


def _now(cx: FunctionContext, clock: int) -> Val:
    parts = cx.stack(2 * abi.WORD_BYTES)
    cx.call_libc("clock_gettime", cx.constant(clock, i32), parts, result=i32)
    return parts.load() * _SECOND + field_of(parts, 1).load()


def _member(cx: FunctionContext, index: Operand) -> Val:
    return cx.core.at((index - cx.field(Member.INDEX).load()) * team.MEMBER_BYTES)


def _job(cx: FunctionContext, word: Job) -> Val:
    return field_of(_member(cx, 0), word)


def _for_members(cx: FunctionContext, start: Operand, body: Callable[[Val], object]) -> None:
    def visit(index: Val) -> None:
        body(_member(cx, index))

    cx.loop(start, _job(cx, Job.FIRST).load() + _job(cx, Job.THREADS).load(), 1, visit)


def _until(cx: FunctionContext, is_done: Callable[[], Val]) -> None:
    cx.repeat(lambda: (~is_done(), []), lambda: None)


# Events


@support(*_SMALL)
def _advance(cx: FunctionContext, event: Val) -> None:
    def wake() -> None:
        # Once the mutex has been free, the sleeper is either waiting or has seen the new count.
        _pthread(cx, "mutex_lock", field_of(event, Event.MUTEX))
        _pthread(cx, "mutex_unlock", field_of(event, Event.MUTEX))
        _pthread(cx, "cond_signal", field_of(event, Event.CONDITION))

    atomic_add(field_of(event, Event.COUNT), 1)
    cx.branch(atomic_load(field_of(event, Event.HAS_SLEEPER)).ne(0), wake)


@support(*_SMALL)
def _await(cx: FunctionContext, event: Val, count: Val, is_timed: Val) -> Val:
    """Spins, then sleeps once. Tells whether the event has reached `count`."""
    mutex, condition = field_of(event, Event.MUTEX), field_of(event, Event.CONDITION)
    start = _now(cx, time.CLOCK_MONOTONIC)
    patience = atomic_load(_job(cx, Job.PATIENCE))

    def is_short() -> Val:
        return atomic_load(field_of(event, Event.COUNT)) < count

    def keeps_spinning() -> tuple[Val, list[Val]]:
        elapsed = _now(cx, time.CLOCK_MONOTONIC) - start
        return is_short() & (elapsed < _SPIN_TIME), [elapsed]

    def give_way() -> None:
        cx.call_libc("sched_yield", result=i32)

    def wait_a_while() -> None:
        end, parts = _now(cx, time.CLOCK_REALTIME) + _WATCH_TIME, cx.stack(2 * abi.WORD_BYTES)
        parts.store(end.apply(arith.DivUIOp, _SECOND))
        field_of(parts, 1).store(end.apply(arith.RemUIOp, _SECOND))
        _pthread(cx, "cond_timedwait", condition, mutex, parts)

    def wait() -> None:
        cx.branch(is_timed, wait_a_while, lambda: _pthread(cx, "cond_wait", condition, mutex))

    def sleep() -> None:
        _pthread(cx, "mutex_lock", mutex)
        atomic_exchange(field_of(event, Event.HAS_SLEEPER), 1)
        cx.branch(is_short(), wait)
        atomic_exchange(field_of(event, Event.HAS_SLEEPER), 0)
        _pthread(cx, "mutex_unlock", mutex)

    def spin(elapsed: Val) -> None:
        cx.branch(elapsed >= patience, give_way)

    cx.repeat(keeps_spinning, spin)
    cx.branch(is_short(), sleep)
    return ~is_short()


# Running blocks


def _close_share(member: Val) -> None:
    share = field_of(member, Member.OWN_SHARE)
    atomic_exchange(field_of(share, abi.Share.NEXT), field_of(share, abi.Share.END).load())


def _call_entry(cx: FunctionContext) -> None:
    cx.call_pointer(_job(cx, Job.ENTRY).load(POINTER), cx.field(Member.ENTRY_CALL))


@support(*_SMALL)
def _work(cx: FunctionContext) -> None:
    """Runs the member's own share, then what is left of the later ones, then of the earlier.

    What a launch reports must not depend on timing. So a fault closes only the later shares, and
    a thread, which keeps its first warning from each place, does not go back once it has one.
    """
    own, first = cx.field(Member.INDEX).load(), _job(cx, Job.FIRST).load()
    threads, core = _job(cx, Job.THREADS).load(), cx.field(Member.CORE).load(POINTER)

    def run_share(step: Val) -> None:
        index = (own - first + step).apply(arith.RemUIOp, threads) + first
        share = field_of(_member(cx, index), Member.OWN_SHARE)

        def has_faulted() -> Val:
            return field_of(core, abi.Worker.FAULT).load().ne(0)

        def run() -> None:
            cx.field(Member.SHARE).store(share)
            _call_entry(cx)
            cx.branch(has_faulted(), lambda: _for_members(cx, index + 1, _close_share))

        is_open = (
            atomic_load(field_of(share, abi.Share.NEXT)) < field_of(share, abi.Share.END).load()
        )
        is_in_order = (index >= own) | field_of(core, abi.Worker.WARNING_COUNT).load().eq(0)
        cx.branch(is_open & is_in_order & ~has_faulted(), run)

    cx.loop(0, threads, 1, run_share)


def _take_offer(member: Val) -> Val:
    return atomic_exchange(field_of(member, Member.IS_OFFERED), 0).ne(0)


def _serve(cx: FunctionContext) -> None:
    """The life of a helper."""
    started, finished = cx.field(Member.STARTED), cx.field(Member.FINISHED)

    def serve_once(seen: Val) -> tuple[Val, list[Val]]:
        _await(cx, started, seen + 1, cx.constant(0, i1))
        seen = atomic_load(field_of(started, Event.COUNT))
        cx.branch(_take_offer(cx.core), lambda: _work(cx) or _advance(cx, finished))
        return cx.constant(1, i1), [seen]

    cx.repeat(serve_once, lambda seen: [seen], [cx.constant(0)])


# The launching thread


@support(*_SMALL)
def _join(cx: FunctionContext, is_timed: Val) -> Val:
    """Tells whether every helper is idle. It may be called again until they are."""
    first = cx.field(Job.FIRST).load()

    def join_helper(index: Val, all_idle: Val) -> list[Val]:
        helper = _member(cx, index)
        finished, reports = field_of(helper, Member.FINISHED), cx.field(Member.REPORTS)

        def withdraw() -> None:
            cx.branch(_take_offer(helper), lambda: _advance(cx, finished))

        def gather() -> None:
            reports.store(reports.load() | field_of(helper, Member.REPORTS).load())

        def join() -> list[Val]:
            cx.branch(index > first, withdraw)  # The first to run blocks visits every share.
            offers = field_of(helper, Member.STARTED + Event.COUNT).load()
            is_idle = _await(cx, finished, offers, is_timed)
            cx.branch(is_idle, gather)
            return [is_idle]

        return list(cx.branch(all_idle, join, lambda: [all_idle]))

    end = first + cx.field(Job.THREADS).load()
    return cx.loop(1, end, 1, join_helper, [cx.constant(1, i1)])[0]


def _finish(cx: FunctionContext) -> None:
    _until(cx, lambda: _join(cx, cx.constant(0, i1)))
    cx.field(Job.IS_RUNNING).store(0)


def _watch(cx: FunctionContext) -> None:
    """Waits a while for the launch to end, and sets `Job.IS_RUNNING`."""
    cx.field(Job.IS_RUNNING).store((~_join(cx, cx.constant(1, i1))).resize(64))


def _launch(cx: FunctionContext) -> None:
    """Runs the job to its end, or if this thread only watches, starts it."""
    first, threads = cx.field(Job.FIRST).load(), cx.field(Job.THREADS).load()
    blocks = field_of(cx.field(Member.LAUNCH).load(POINTER), abi.Launch.BLOCK_COUNT).load()

    def deal(number: Val) -> None:
        share = field_of(_member(cx, first + number), Member.OWN_SHARE)
        for word, part in ((abi.Share.NEXT, number), (abi.Share.END, number + 1)):
            field_of(share, word).store((blocks * part + threads - 1).apply(arith.DivUIOp, threads))

    def offer(helper: Val) -> None:
        atomic_exchange(field_of(helper, Member.IS_OFFERED), 1)
        _advance(cx, field_of(helper, Member.STARTED))

    def take_part() -> None:
        _work(cx)
        cx.field(Member.SHARE).store(cx.field(Member.LAUNCH).load())
        _finish(cx)

    cx.loop(0, threads, 1, deal)
    _for_members(cx, 1, offer)
    cx.branch(first.eq(0), take_part, lambda: _watch(cx))


def _cancel(cx: FunctionContext) -> None:
    """Ends the launch, if there is one, and returns once every helper has stopped."""

    def stop() -> None:
        atomic_add(field_of(cx.field(Member.LAUNCH).load(POINTER), abi.Launch.CANCELLED), 1)
        _for_members(cx, 1, _close_share)
        _finish(cx)

    cx.branch(cx.field(Job.IS_RUNNING).load().ne(0), stop)


def pool_module() -> ModuleOp:
    module = ModuleContext(ModuleOp([]), target_named(HOST))
    bodies = {team.SERVE: _serve, team.LAUNCH: _launch, team.WATCH: _watch, team.CANCEL: _cancel}
    for symbol, emit_body in bodies.items():
        cx, _ = module.define(symbol, [], attributes=_SMALL, public=True)
        emit_body(cx)
        cx.finish()
    return ModuleOp(list(module.functions.values()))
