"""The coroutines that let a kernel's cores wait for each other.

A core that can wait has a stack of its own, and control passes by `_setjmp` and `_longjmp`. So it
can be suspended at any depth of loops and calls, and the code around a wait stays structured.
One host thread runs a whole block, or all blocks if they wait for each other, in a fixed order.
"""

from collections.abc import Callable

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support, write_report

PROGRESS, ALIVE = 1, 2
"""Bits of `Worker.activity`: a core got further; a core is in a loop that may yet end."""
_HOLDS_STORE, _GIVES_WAY = 1, 2
"""Values of `CoreState.pause`."""
_LONGEST_PAUSE = 1024
"""The most turns of a pause. A core may give way to cores that poll for what it does next."""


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


def keep_in_step(cx: FunctionContext, *, is_store: bool) -> None:
    """Keeps the vector cores of a block in step, before each transfer of global memory.

    The two vector cores of a block advance nearly in step on the device, and kernels count on both
    loading a place before either stores it. So a store first lets a partner that is behind run,
    which it does until it waits, ends or is ahead itself.
    """
    if cx.schedule.cores_per_block > 1 and cx.core_kind is Core.VECTOR:
        _count_transfer(cx, is_store=is_store)


@support("noinline", shared=True)
def _count_transfer(cx: FunctionContext, *, is_store: bool) -> None:
    counter = cx.state.transfers
    if is_store:
        partner = _partner(cx)

        def is_catching_up() -> Val:
            return _is_ahead(cx.core, partner) & _pauses(partner, _GIVES_WAY)

        cx.if_(_is_ahead(cx.core, partner), lambda: _pause(cx, _HOLDS_STORE, is_catching_up))
    counter.store(counter.load() + 1)


@support("noinline", shared=True)
def give_way(cx: FunctionContext, *, kind: str) -> None:
    """Lets the other cores of the block run on to their next set or wait, after a set.

    Kernels reuse a buffer with no event to say that it is free, and count on its reader keeping up.
    """

    def is_unfinished() -> Val:
        if kind == "cube":
            first, second = (cx.core.at(number * abi.CORE_BYTES) for number in (1, 2))
            return _pauses(first, _HOLDS_STORE) | _pauses(second, _HOLDS_STORE)
        # A partner that is ahead holds its store for this very core.
        partner = _partner(cx)
        return _pauses(partner, _HOLDS_STORE) & ~_is_ahead(partner, cx.core)

    _pause(cx, _GIVES_WAY, is_unfinished)


def _partner(cx: FunctionContext) -> Val:
    return cx.core.at((1 - 2 * cx.header.subblock_idx.load()) * abi.CORE_BYTES)


def _is_ahead(core: Val, other: Val) -> Val:
    return abi.Core(core).state.transfers.load() > abi.Core(other).state.transfers.load()


def _pauses(core: Val, reason: int) -> Val:
    return abi.Core(core).state.pause.load().eq(reason)


def _pause(cx: FunctionContext, reason: int, is_needed: Callable[[], Val]) -> None:
    """Gives the other cores turns, until `is_needed` holds neither before nor after one."""

    def take_turn(turns: Val) -> tuple[Val, list[Val]]:
        was_needed = is_needed()
        note_activity(cx, PROGRESS)
        suspend(cx)
        return (was_needed | is_needed()) & (turns < _LONGEST_PAUSE), [turns + 1]

    cx.state.pause.store(reason)
    cx.while_(take_turn, lambda turns: [turns], [cx.constant(0)])
    cx.state.pause.store(0)
