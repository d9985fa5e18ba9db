"""Forks: a running kernel has its team call a task for each block. Both hosts' teams use these."""

from collections.abc import Callable

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.thread_pool import Job
from pypto_mlir.lowering.emit.atomics import atomic_add
from pypto_mlir.lowering.emit.builder import Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native.interrupts import now

_MOST_CREDIT, _MOST_DEBT = 64, 4
"""The most forks of short tasks that a long one pays for, and that are made with none to pay."""


def _call_task(cx: FunctionContext, job: Job, block: Val) -> None:
    cx.call_pointer(job.task.load(), job.task_argument.load(), block)


def take_tasks(cx: FunctionContext, job: Job, share: abi.Share) -> None:
    """Calls the task for each block of a share that no other thread claims first."""

    def claim() -> tuple[Val, list[Val]]:
        block = atomic_add(share.next, 1)
        return block < share.end.load(), [block]

    cx.while_(claim, lambda block: _call_task(cx, job, block))


def run_task(
    cx: FunctionContext, job: Job, blocks: Val, cost: Val, with_helpers: Callable[[], None]
) -> None:
    """Calls the task for all blocks, `with_helpers` while that saves more than its `cost` in time.

    Blocks that do next to nothing between barriers would spend their time moving between caches.
    After a series of such tasks the first block is tried alone, and may then be called again.
    """
    start, credit, least = now(cx), job.credit.load(), cost * -_MOST_DEBT

    def first_is_long() -> list[Val]:
        _call_task(cx, job, cx.constant(0))
        return [now(cx) - start > cost]

    def alone() -> None:
        cx.for_(1, blocks, 1, lambda block: _call_task(cx, job, block), plain=True)

    has_credit = credit >= least
    cx.if_(cx.if_(has_credit, lambda: [has_credit], first_is_long)[0], with_helpers, alone)
    saving = (now(cx) - start) >> 1
    job.credit.store((credit + saving - cost).clamp(least - 1, cost * _MOST_CREDIT))
    job.task.store(pointer_to(cx.constant(0)))
