"""The threads that share the bursts of a call from C; see `lowering.native.bursts`.

A call keeps no threads, so each burst that is long enough to pay for it starts and joins its own.
"""

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.thread_pool import Member
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, this_call
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native.forks import run_task, take_tasks

_HELP, _FORK = "pypto.help_with_fork", "pypto.fork"
_THREAD_COST = 15_000
"""The nanoseconds that it takes to start and join a thread."""


def allow_forks(cx: FunctionContext, thread_count: Val) -> None:
    """Gives the call's only `Thread` a team, all of whose threads claim from one share."""
    module, call = libc.object_of(cx), this_call(cx)
    if _FORK not in module.functions:
        _define_help(module)
        _define_fork(module)
    team = Member(cx.stack(Member.SIZE))
    team.assign(launch=call.launch.load())
    team.job.assign(fork=cx.function_pointer(_FORK), threads=thread_count, credit=0)
    Thread(call.threads[0].load()).worker.team.store(team.ptr)


def _define_help(module: libc.ObjectContext) -> None:
    cx, (team,) = module.define_c_function(_HELP, [POINTER], POINTER, attributes=["noinline"])
    take_tasks(cx, Member(team).job, Member(team).own_share)
    cx.finish(libc.null(cx))


def _define_fork(module: libc.ObjectContext) -> None:
    cx, (pool_call,) = module.define_c_function(_FORK, [POINTER])
    team, handles = Member(pool_call.at(-Member.pool_call.offset)), cx.stack(8 * abi.MAX_THREADS)
    blocks, threads = abi.Launch(team.launch.load()).blocks.end.load(), team.job.threads.load()

    def start(_: Val, started: Val) -> list[Val]:
        handle, function = handles.at(8 * started), cx.function_pointer(_HELP)
        error = libc.call(cx, "pthread_create", handle, libc.null(cx), function, team.ptr)
        return [started + error.eq(0).resize(64)]

    def join(index: Val) -> None:
        libc.call(cx, "pthread_join", handles.at(8 * index).load(i64), libc.null(cx))

    def share() -> None:
        team.own_share.assign(next=0, end=blocks)
        (started,) = cx.for_(1, threads, 1, start, [cx.constant(0)], plain=True)
        cx.call(_HELP, team.ptr, result=POINTER)
        cx.for_(0, started, 1, join, plain=True)

    run_task(cx, team.job, blocks, threads * _THREAD_COST, share)
    cx.finish()
