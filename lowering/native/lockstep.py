"""Near lockstep between the cores of a mixed block, which kernels for the device count on.

Coroutines alone would let one core run far ahead. Here a core pauses although it waits for nothing.
"""

from collections.abc import Callable

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.native.scheduler import PROGRESS, note_activity, suspend

_HOLDS_STORE, _GIVES_WAY = 1, 2
"""Values of `CoreState.pause`."""
_LONGEST_PAUSE = 1024
"""The most turns of a pause. A core may give way to cores that poll for what it does next."""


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
            first, second = map(cx.core.at, abi.VECTOR_CORE_OFFSETS)
            return _pauses(first, _HOLDS_STORE) | _pauses(second, _HOLDS_STORE)
        # A partner that is ahead holds its store for this very core.
        partner = _partner(cx)
        return _pauses(partner, _HOLDS_STORE) & ~_is_ahead(partner, cx.core)

    _pause(cx, _GIVES_WAY, is_unfinished)


def _partner(cx: FunctionContext) -> Val:
    """The other vector core of a mixed block."""
    first, second = abi.VECTOR_CORE_OFFSETS
    is_first = cx.header.subblock_idx.load().eq(0)
    return cx.header.block.load().at(is_first.select(cx.constant(second), first))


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
