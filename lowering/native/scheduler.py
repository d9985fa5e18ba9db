"""The coroutines that let a kernel's cores wait for each other.

A core that can wait has a stack of its own, and control passes by `_setjmp` and `_longjmp`. So it
can be suspended at any depth of loops and calls, and the code around a wait stays structured.
One host thread runs a whole block, or all blocks if they wait for each other, in a fixed order;
`lowering.native.run_ahead` lets the other threads help.
"""

from collections.abc import Callable

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support, write_report

PROGRESS, ALIVE = 1, 2
"""Bits of `Worker.activity`: a core got further; a core is in a loop that may yet end."""


@support("noinline", shared=True)
def suspend(cx: FunctionContext) -> None:
    cx.state.status.store(abi.Status.SUSPENDED)
    resumed = cx.set_jump(cx.header.resume_jump)
    cx.if_(~resumed, lambda: cx.long_jump(cx.worker.scheduler_jump))


def note_activity(cx: FunctionContext, activity: int) -> None:
    word = cx.worker.activity
    word.store(word.load() | activity)


def wait_until(cx: FunctionContext, ready: Callable[[], Val], site: Val, subject: Val) -> None:
    """Suspends the core until `ready` holds. In the site's message, `{0}` is the subject of the
    wait and `{1}` the core's index."""

    def wait() -> None:
        write_report(cx, cx.state.wait, site, subject, cx.constant(0))
        note_activity(cx, PROGRESS)
        cx.while_(lambda: (~ready(), []), lambda: suspend(cx))

    cx.if_(~ready(), wait)
