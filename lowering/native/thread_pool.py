"""The work-stealing thread pool, as native code that needs only libc.

A launch is cut into one share of blocks per thread, so that repeated launches find their data in
the same CPU's cache. A thread that has finished its own share steals blocks from the others. So
the launching thread need not wait for a helper that has not started: it withdraws the offer.

A kernel whose blocks wait for each other runs on the launching thread, and forks: it has the team
call a task for each block, in the same shares.

`lowering.abi.thread_pool` has the layout.
"""

import time
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.lowering.abi.thread_pool import EventCount, Job, Member
from pypto_mlir.lowering.emit.atomics import atomic_add, atomic_exchange, atomic_load
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, support
from pypto_mlir.lowering.native import float_control
from pypto_mlir.lowering.native.forks import run_task, take_tasks
from pypto_mlir.lowering.native.interrupts import SECOND, now, timespec_of
from pypto_mlir.lowering.target import HOST, target_named

_TIME_BEFORE_SLEEP = 200_000
"""In nanoseconds. Waking a thread that sleeps takes longer than a small launch."""
_LONGEST_WAIT = SECOND // 10
"""How long the launching thread sleeps before it lets Python handle signals."""
_BLOCKS_OF_OVERHEAD = 4
"""The fixed cost of a fork, in units of `Job.fork_cost`."""

_SMALL = ("noinline", "minsize", "optsize")


def _this_member(cx: FunctionContext) -> Member:
    """The member whose thread runs the function, which takes it where a kernel takes its core."""
    return Member(cx.core)


def _member(cx: FunctionContext, index: Operand) -> Member:
    member = _this_member(cx)
    return Member.item(member.ptr, index - member.index.load())


def _job(cx: FunctionContext) -> Job:
    return _member(cx, 0).job


def _for_members(cx: FunctionContext, start: Operand, body: Callable[[Member], None]) -> None:
    cx.for_(start, _job(cx).threads.load(), 1, lambda index: body(_member(cx, index)))


def _until(cx: FunctionContext, is_done: Callable[[], Val]) -> None:
    cx.while_(lambda: (~is_done(), []), lambda: None)


def _pthread(cx: FunctionContext, name: str, *arguments: Val) -> None:
    cx.call_libc(f"pthread_{name}", *arguments, result=i32)


# Event counts


@support(*_SMALL)
def _advance(cx: FunctionContext, address: Val) -> None:
    """Adds 1 to the `EventCount` at `address`, and wakes the thread that sleeps on it."""
    event = EventCount(address)

    def wake() -> None:
        # Once the mutex has been free, the sleeper is either waiting or has seen the new count.
        _pthread(cx, "mutex_lock", event.mutex)
        _pthread(cx, "mutex_unlock", event.mutex)
        _pthread(cx, "cond_signal", event.condition)

    atomic_add(event.count, 1)
    cx.if_(atomic_load(event.has_sleeper).ne(0), wake)


@support(*_SMALL)
def _await(cx: FunctionContext, address: Val, count: Val, is_timed: Val) -> Val:
    """Tells whether the `EventCount` at `address` reaches `count`. It spins, then sleeps once."""
    event, start = EventCount(address), now(cx)
    spin_time = atomic_load(_job(cx).spin_time)

    def is_short() -> Val:
        return atomic_load(event.count) < count

    def stays_awake() -> tuple[Val, list[Val]]:
        elapsed = now(cx) - start
        return is_short() & (elapsed < _TIME_BEFORE_SLEEP), [elapsed]

    def yield_cpu() -> None:
        cx.call_libc("sched_yield", result=i32)

    def wait_a_while() -> None:
        end = timespec_of(cx, now(cx, time.CLOCK_REALTIME) + _LONGEST_WAIT)
        _pthread(cx, "cond_timedwait", event.condition, event.mutex, end.ptr)

    def wait_for_ever() -> None:
        _pthread(cx, "cond_wait", event.condition, event.mutex)

    def sleep() -> None:
        _pthread(cx, "mutex_lock", event.mutex)
        atomic_exchange(event.has_sleeper, 1)
        cx.if_(is_short(), lambda: cx.if_(is_timed, wait_a_while, wait_for_ever))
        atomic_exchange(event.has_sleeper, 0)
        _pthread(cx, "mutex_unlock", event.mutex)

    cx.while_(stays_awake, lambda elapsed: cx.if_(elapsed >= spin_time, yield_cpu))
    cx.if_(is_short(), sleep)
    return ~is_short()


# Running blocks


def _close_share(member: Member) -> None:
    atomic_exchange(member.own_share.next, member.own_share.end.load())


def _worker(cx: FunctionContext) -> abi.Worker:
    return abi.Core(_this_member(cx).core.load()).own_worker


def _launch_of(cx: FunctionContext) -> abi.Launch:
    return abi.Launch(_this_member(cx).launch.load())


def _is_paused(cx: FunctionContext) -> Val:
    """Whether this thread's kernel has paused, which only the launching thread's does."""
    return _worker(cx).exit.load().eq(abi.Exit.PAUSED)


@support(*_SMALL)
def _work(cx: FunctionContext) -> None:
    """Runs the member's own share, then what is left of the later ones, then of the earlier.

    What a launch reports must not depend on timing. So a fault closes only the later shares, and
    a thread, which keeps its first warning from each site, does not go back once it has one.
    After a pause, the next call goes on with the same share.
    """
    member = _this_member(cx)
    own, threads, visited = member.index.load(), _job(cx).threads.load(), member.shares_visited

    def has_faulted() -> Val:
        return _worker(cx).fault.site.load().ne(0)

    def visit_share() -> Val:
        index = (own + visited.load()).apply(arith.RemUIOp, threads)
        share = _member(cx, index).own_share

        def run() -> None:
            member.share.store(share.ptr)
            cx.call_pointer(_job(cx).entry.load(), member.entry_call.ptr)
            cx.if_(has_faulted(), lambda: _for_members(cx, index + 1, _close_share))

        is_open = atomic_load(share.next) < share.end.load()
        is_in_order = (index >= own) | _worker(cx).warning_count.load().eq(0)
        cx.if_(_is_paused(cx) | (is_open & is_in_order & ~has_faulted()), run)
        following = (visited.load() + 1).apply(arith.RemUIOp, threads)
        visited.store(_is_paused(cx).select(visited.load(), following))
        return _is_paused(cx) | following.eq(0)

    _until(cx, visit_share)


@support(*_SMALL)
def _work_on_task(cx: FunctionContext) -> None:
    """Calls the task for the blocks of the member's own share, then for any that are left."""
    own, threads = _this_member(cx).index.load(), _job(cx).threads.load()

    def visit_share(distance: Val) -> None:
        share = _member(cx, (own + distance).apply(arith.RemUIOp, threads)).own_share
        take_tasks(cx, _job(cx), share)

    cx.for_(0, threads, 1, visit_share)


def _take_offer(member: Member) -> Val:
    return atomic_exchange(member.is_offered, 0).ne(0)


def _serve(cx: FunctionContext) -> None:
    """The endless loop of a helper thread, which waits for an offer and then works on it."""
    member = _this_member(cx)

    def help_out() -> None:
        has_task = address_of(_job(cx).task.load()).ne(0)
        cx.if_(has_task, lambda: _work_on_task(cx), lambda: _work(cx))
        _advance(cx, member.finished.ptr)

    def serve_once(seen: Val) -> tuple[Val, list[Val]]:
        _await(cx, member.started.ptr, seen + 1, cx.constant(0, i1))
        seen = atomic_load(member.started.count)
        cx.if_(_take_offer(member), help_out)
        return cx.constant(1, i1), [seen]

    float_control.reset(cx)  # A task, unlike an entry point, leaves that to its caller.
    cx.while_(serve_once, lambda seen: [seen], [cx.constant(0)])


# The launching thread


@support(*_SMALL)
def _join(cx: FunctionContext) -> Val:
    """Waits a while for the helpers, and tells whether all are idle. It may be called again."""
    leader = _this_member(cx)

    def join_helper(index: Val, all_idle: Val) -> list[Val]:
        helper = _member(cx, index)

        def gather() -> None:
            leader.reports.store(leader.reports.load() | helper.reports.load())

        def join() -> list[Val]:
            # This thread has visited every share, so a helper that has not started is not needed.
            cx.if_(_take_offer(helper), lambda: _advance(cx, helper.finished.ptr))
            offers = helper.started.count.load()
            is_idle = _await(cx, helper.finished.ptr, offers, cx.constant(1, i1))
            cx.if_(is_idle, gather)
            return [is_idle]

        return list(cx.if_(all_idle, join, lambda: [all_idle]))

    return cx.for_(1, leader.job.threads.load(), 1, join_helper, [cx.constant(1, i1)])[0]


@support(*_SMALL)
def _proceed(cx: FunctionContext, has_work: Val) -> None:
    """Works or waits for a while, and sets `Job.is_running`."""
    leader = _this_member(cx)

    def wait() -> list[Val]:
        leader.share.store(_launch_of(cx).blocks.ptr)  # For a later launch with no helpers.
        return [_join(cx)]

    cx.if_(has_work, lambda: _work(cx))
    (has_ended,) = cx.if_(_is_paused(cx), lambda: [cx.constant(0, i1)], wait)
    leader.job.is_running.store((~has_ended).resize(64))


def _resume(cx: FunctionContext) -> None:
    """Goes on with a launch that has returned to Python before its end."""
    _proceed(cx, _is_paused(cx))


@support(*_SMALL)
def _offer_blocks(cx: FunctionContext) -> None:
    """Divides the blocks among the members, and offers the job to the helpers."""
    threads, blocks = _this_member(cx).job.threads.load(), _launch_of(cx).blocks.end.load()

    def first_block(index: Val) -> Val:
        return (blocks * index + threads - 1).apply(arith.DivUIOp, threads)

    def deal(index: Val) -> None:
        _member(cx, index).own_share.assign(next=first_block(index), end=first_block(index + 1))

    def offer(helper: Member) -> None:
        atomic_exchange(helper.is_offered, 1)
        _advance(cx, helper.started.ptr)

    cx.for_(0, threads, 1, deal)
    _for_members(cx, 1, offer)


def _launch(cx: FunctionContext) -> None:
    _offer_blocks(cx)
    _proceed(cx, cx.constant(1, i1))


def _fork(cx: FunctionContext) -> None:
    """Calls the job's task for each block, and returns when all calls have."""
    job, blocks = _job(cx), _launch_of(cx).blocks.end.load()

    def share() -> None:
        _offer_blocks(cx)
        _work_on_task(cx)
        _until(cx, lambda: _join(cx))

    run_task(cx, job, blocks, job.fork_cost.load() * (blocks + _BLOCKS_OF_OVERHEAD), share)


def _cancel(cx: FunctionContext) -> None:
    """Ends the launch, if there is one, and returns once every thread has stopped."""

    def stop() -> None:
        launch = _launch_of(cx)
        atomic_exchange(launch.cancelled, launch.blocks.end.load())
        _for_members(cx, 0, _close_share)
        _resume(cx)

    cx.while_(lambda: (_this_member(cx).job.is_running.load().ne(0), []), stop)


def pool_module() -> ModuleOp:
    """The lowered module that defines `thread_pool.FUNCTIONS`."""
    module = ModuleContext(target_named(HOST))
    bodies = {
        thread_pool.SERVE: _serve,
        thread_pool.LAUNCH: _launch,
        thread_pool.RESUME: _resume,
        thread_pool.CANCEL: _cancel,
        thread_pool.FORK: _fork,
    }
    for symbol, emit_body in bodies.items():
        cx, _ = module.define(symbol, [], attributes=_SMALL, public=True)
        emit_body(cx)
        cx.finish()
    return ModuleOp(list(module.functions.values()))
