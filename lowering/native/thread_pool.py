"""The thread pool, as native code that needs only libc. `lowering.abi.thread_pool` has its layout.

A launch is cut into one share of blocks per thread, so that repeated launches find their data in
the same CPU's cache. A thread that has finished its own share takes blocks from the others. So
the launching thread need not wait for a helper that has not started: it withdraws the offer.

In these functions, `cx.core` is the member whose thread runs them.
"""

import time
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.lowering.abi.thread_pool import Event, Job, Member
from pypto_mlir.lowering.emit.atomics import atomic_add, atomic_exchange, atomic_load
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, field_of
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, support
from pypto_mlir.lowering.native.interrupts import SECOND, now
from pypto_mlir.lowering.target import HOST, target_named

_SPIN_TIME = 200_000
"""In nanoseconds. Waking a thread that sleeps takes longer than a small launch."""
_LONGEST_WAIT = SECOND // 10
"""How long the launching thread sleeps before it lets Python handle signals."""

_SMALL = ("noinline", "minsize", "optsize")


def _pthread(cx: FunctionContext, name: str, *arguments: Val) -> None:
    cx.call_libc(f"pthread_{name}", *arguments, result=i32)


def _member(cx: FunctionContext, index: Operand) -> Val:
    return cx.core.at((index - cx.field(Member.INDEX).load()) * thread_pool.MEMBER_BYTES)


def _job(cx: FunctionContext, word: Job) -> Val:
    return field_of(_member(cx, 0), word)


def _for_members(cx: FunctionContext, start: Operand, body: Callable[[Val], object]) -> None:
    def visit(index: Val) -> None:
        body(_member(cx, index))

    cx.for_(start, _job(cx, Job.THREADS).load(), 1, visit)


def _until(cx: FunctionContext, is_done: Callable[[], Val]) -> None:
    cx.while_(lambda: (~is_done(), []), lambda: None)


# Events


@support(*_SMALL)
def _advance(cx: FunctionContext, event: Val) -> None:
    def wake() -> None:
        # Once the mutex has been free, the sleeper is either waiting or has seen the new count.
        _pthread(cx, "mutex_lock", field_of(event, Event.MUTEX))
        _pthread(cx, "mutex_unlock", field_of(event, Event.MUTEX))
        _pthread(cx, "cond_signal", field_of(event, Event.CONDITION))

    atomic_add(field_of(event, Event.COUNT), 1)
    cx.if_(atomic_load(field_of(event, Event.HAS_SLEEPER)).ne(0), wake)


@support(*_SMALL)
def _await(cx: FunctionContext, event: Val, count: Val, is_timed: Val) -> Val:
    """Spins, then sleeps once. Tells whether the event has reached `count`."""
    mutex, condition = field_of(event, Event.MUTEX), field_of(event, Event.CONDITION)
    start = now(cx)
    patience = atomic_load(_job(cx, Job.PATIENCE))

    def is_short() -> Val:
        return atomic_load(field_of(event, Event.COUNT)) < count

    def keeps_spinning() -> tuple[Val, list[Val]]:
        elapsed = now(cx) - start
        return is_short() & (elapsed < _SPIN_TIME), [elapsed]

    def give_way() -> None:
        cx.call_libc("sched_yield", result=i32)

    def wait_a_while() -> None:
        end, parts = now(cx, time.CLOCK_REALTIME) + _LONGEST_WAIT, cx.stack(2 * abi.WORD_BYTES)
        parts.store(end.apply(arith.DivUIOp, SECOND))
        field_of(parts, 1).store(end.apply(arith.RemUIOp, SECOND))
        _pthread(cx, "cond_timedwait", condition, mutex, parts)

    def wait() -> None:
        cx.if_(is_timed, wait_a_while, lambda: _pthread(cx, "cond_wait", condition, mutex))

    def sleep() -> None:
        _pthread(cx, "mutex_lock", mutex)
        atomic_exchange(field_of(event, Event.HAS_SLEEPER), 1)
        cx.if_(is_short(), wait)
        atomic_exchange(field_of(event, Event.HAS_SLEEPER), 0)
        _pthread(cx, "mutex_unlock", mutex)

    def spin(elapsed: Val) -> None:
        cx.if_(elapsed >= patience, give_way)

    cx.while_(keeps_spinning, spin)
    cx.if_(is_short(), sleep)
    return ~is_short()


# Running blocks


def _close_share(member: Val) -> None:
    share = field_of(member, Member.OWN_SHARE)
    atomic_exchange(abi.Share(share).next, abi.Share(share).end.load())


def _call_entry(cx: FunctionContext) -> None:
    cx.call_pointer(_job(cx, Job.ENTRY).load(POINTER), cx.field(Member.ENTRY_CALL))


def _worker(cx: FunctionContext) -> abi.Worker:
    return abi.Worker(cx.field(Member.CORE).load(POINTER))


def _launch_of(cx: FunctionContext) -> abi.Launch:
    return abi.Launch(cx.field(Member.LAUNCH).load(POINTER))


def _is_paused(cx: FunctionContext) -> Val:
    """Only the launching thread pauses."""
    return _worker(cx).exit.load().eq(abi.Exit.PAUSED)


@support(*_SMALL)
def _work(cx: FunctionContext) -> None:
    """Runs the member's own share, then what is left of the later ones, then of the earlier.

    What a launch reports must not depend on timing. So a fault closes only the later shares, and
    a thread, which keeps its first warning from each place, does not go back once it has one.
    After a pause, the next call goes on with the same share.
    """
    own, threads = cx.field(Member.INDEX).load(), _job(cx, Job.THREADS).load()
    visited = cx.field(Member.SHARES_VISITED)

    def has_faulted() -> Val:
        return _worker(cx).fault.site.load().ne(0)

    def visit_share() -> Val:
        index = (own + visited.load()).apply(arith.RemUIOp, threads)
        share = field_of(_member(cx, index), Member.OWN_SHARE)

        def run() -> None:
            cx.field(Member.SHARE).store(share)
            _call_entry(cx)
            cx.if_(has_faulted(), lambda: _for_members(cx, index + 1, _close_share))

        is_open = atomic_load(abi.Share(share).next) < abi.Share(share).end.load()
        is_in_order = (index >= own) | _worker(cx).warning_count.load().eq(0)
        cx.if_(_is_paused(cx) | (is_open & is_in_order & ~has_faulted()), run)
        following = (visited.load() + 1).apply(arith.RemUIOp, threads)
        visited.store(_is_paused(cx).select(visited.load(), following))
        return _is_paused(cx) | following.eq(0)

    _until(cx, visit_share)


def _take_offer(member: Val) -> Val:
    return atomic_exchange(field_of(member, Member.IS_OFFERED), 0).ne(0)


def _serve(cx: FunctionContext) -> None:
    """The life of a helper."""
    started, finished = cx.field(Member.STARTED), cx.field(Member.FINISHED)

    def help_out() -> None:
        _work(cx)
        _advance(cx, finished)

    def serve_once(seen: Val) -> tuple[Val, list[Val]]:
        _await(cx, started, seen + 1, cx.constant(0, i1))
        seen = atomic_load(field_of(started, Event.COUNT))
        cx.if_(_take_offer(cx.core), help_out)
        return cx.constant(1, i1), [seen]

    cx.while_(serve_once, lambda seen: [seen], [cx.constant(0)])


# The launching thread


@support(*_SMALL)
def _join(cx: FunctionContext) -> Val:
    """Tells whether every helper is idle. It may be called again until they are."""

    def join_helper(index: Val, all_idle: Val) -> list[Val]:
        helper = _member(cx, index)
        finished, reports = field_of(helper, Member.FINISHED), cx.field(Member.REPORTS)

        def gather() -> None:
            reports.store(reports.load() | field_of(helper, Member.REPORTS).load())

        def join() -> list[Val]:
            # This thread has visited every share, so a helper that has not started is not needed.
            cx.if_(_take_offer(helper), lambda: _advance(cx, finished))
            offers = field_of(helper, Member.STARTED + Event.COUNT).load()
            is_idle = _await(cx, finished, offers, cx.constant(1, i1))
            cx.if_(is_idle, gather)
            return [is_idle]

        return list(cx.if_(all_idle, join, lambda: [all_idle]))

    return cx.for_(1, cx.field(Job.THREADS).load(), 1, join_helper, [cx.constant(1, i1)])[0]


@support(*_SMALL)
def _proceed(cx: FunctionContext, has_work: Val) -> None:
    """Works or waits for a while, and sets `Job.IS_RUNNING`."""

    def wait() -> list[Val]:
        cx.field(Member.SHARE).store(cx.field(Member.LAUNCH).load())
        return [_join(cx)]

    cx.if_(has_work, lambda: _work(cx))
    (has_ended,) = cx.if_(_is_paused(cx), lambda: [cx.constant(0, i1)], wait)
    cx.field(Job.IS_RUNNING).store((~has_ended).resize(64))


def _resume(cx: FunctionContext) -> None:
    _proceed(cx, _is_paused(cx))


def _launch(cx: FunctionContext) -> None:
    threads, blocks = cx.field(Job.THREADS).load(), _launch_of(cx).blocks.end.load()

    def deal(number: Val) -> None:
        share = field_of(_member(cx, number), Member.OWN_SHARE)
        for word, part in ((abi.Share(share).next, number), (abi.Share(share).end, number + 1)):
            word.store((blocks * part + threads - 1).apply(arith.DivUIOp, threads))

    def offer(helper: Val) -> None:
        atomic_exchange(field_of(helper, Member.IS_OFFERED), 1)
        _advance(cx, field_of(helper, Member.STARTED))

    cx.for_(0, threads, 1, deal)
    _for_members(cx, 1, offer)
    _proceed(cx, cx.constant(1, i1))


def _cancel(cx: FunctionContext) -> None:
    """Ends the launch, if there is one, and returns once every thread has stopped."""

    def stop() -> None:
        blocks = _launch_of(cx).blocks.end.load()
        atomic_exchange(_launch_of(cx).cancelled, blocks)
        _for_members(cx, 0, _close_share)
        _resume(cx)

    cx.while_(lambda: (cx.field(Job.IS_RUNNING).load().ne(0), []), stop)


def pool_module() -> ModuleOp:
    module = ModuleContext(ModuleOp([]), target_named(HOST))
    bodies = {
        thread_pool.SERVE: _serve,
        thread_pool.LAUNCH: _launch,
        thread_pool.RESUME: _resume,
        thread_pool.CANCEL: _cancel,
    }
    for symbol, emit_body in bodies.items():
        cx, _ = module.define(symbol, [], attributes=_SMALL, public=True)
        emit_body(cx)
        cx.finish()
    return ModuleOp(list(module.functions.values()))
