"""Run-ahead, which gives all host threads to blocks that wait for each other.

One thread still visits the blocks in a fixed order, and all that depends on the order happens
during a block's visit: arrivals at barriers, prints, faults, and atomics that do not commute. But
whenever a core gets past a wait, the scheduler first holds a *burst*, in which every block runs on
some thread until it comes to such an op. So neither a value nor a report depends on timing.

These are the calls that a core makes. `lowering.native.bursts` is the scheduler's side.
"""

from pypto_mlir.dialects.placement import in_vector_function
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.native.scheduler import PROGRESS, note_activity, suspend


def _is_ahead(cx: FunctionContext) -> Val:
    return cx.worker.is_stand_in.load().ne(0)


def _hold_block(cx: FunctionContext, hold: abi.Hold) -> None:
    """Stops all cores of the block. This one goes on first, so they stay in step."""
    abi.Core(cx.header.block.load()).state.hold.store(hold)
    suspend(cx)


def await_visit(cx: FunctionContext) -> None:
    """Holds a block that is running ahead until the scheduler visits it."""
    # A vector function, in which instrumentation may print, does not know its caller's schedule.
    if cx.schedule.runs_ahead or (cx.op and in_vector_function(cx.op)):
        _await_visit(cx)


@support("noinline", shared=True)
def _await_visit(cx: FunctionContext) -> None:
    cx.if_(_is_ahead(cx), lambda: _hold_block(cx, abi.Hold.UNTIL_VISIT))


def keep_atomics_in_order(cx: FunctionContext) -> None:
    """Comes before an atomic, which must wait for its block's visit unless all of them commute."""
    if cx.schedule.orders_atomics:
        await_visit(cx)


def await_visit_alone(cx: FunctionContext) -> None:
    """Does so for one core, which is about to wait anyway. The block's others go on."""
    if cx.schedule.runs_ahead:
        _await_visit_alone(cx)


@support("noinline", shared=True)
def _await_visit_alone(cx: FunctionContext) -> None:
    cx.if_(_is_ahead(cx), lambda: note_activity(cx, PROGRESS))
    cx.while_(lambda: (_is_ahead(cx), []), lambda: suspend(cx))


def run_ahead(cx: FunctionContext) -> None:
    """Goes on in a burst, after a wait that other blocks are likely to have got past too."""
    if cx.schedule.runs_ahead:
        _run_ahead(cx, members=cx.schedule.cores_per_block)


@support("noinline", shared=True)
def _run_ahead(cx: FunctionContext, *, members: int) -> None:
    is_due = ~_is_ahead(cx) & holds_bursts(cx, members)
    cx.if_(is_due, lambda: _hold_block(cx, abi.Hold.UNTIL_BURST))


def holds_bursts(cx: FunctionContext, cores_per_block: int) -> Val:
    """Without a team only mixed blocks have bursts, so that their cores take the same turns."""
    return address_of(cx.worker.team.load()).ne(0) | int(cores_per_block > 1)
