"""Barriers and polls, which tell the block's scheduler why a warp leaves; fences and delays."""

from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import rules
from pypto_mlir.lowering.simt import scheduler
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.functions import core_count
from pypto_mlir.lowering.simt.scheduler import Turns
from pypto_mlir.lowering.simt.values import ballot, first_lane


def _leave(cx: WarpContext, op: Any, stop: Val | int) -> Turns:
    turns: Turns = cx.extensions[Turns]
    turns.frame.assign(resume_point=op.resume_at.data, stop=stop)
    return turns


@rules.on(simt.BarrierOp)
def _barrier(cx: WarpContext, op: simt.BarrierOp, _: Any) -> None:
    is_for_grid = op.scope.data is simt.Scope.GRID
    turns = _leave(cx, op, scheduler.AT_GRID_BARRIER if is_for_grid else scheduler.AT_BARRIER)
    if is_for_grid:
        blocks, cores = cx.threads.block_count.load(), core_count(cx)
        message = "a grid of {0} blocks cannot meet at a barrier: only {1} are alive together"
        cx.require(blocks <= cores, message, blocks, cores)
        turns.grid_site.store(cx.site("block {1} waits at this barrier for all {0} of the grid"))
    if not op.polled:
        turns.frame.idle_at.store(0)
    turns.note_progress(turns.frame.idle_at.load().eq(0))
    for observer in cx.observers:
        observer.at_barrier(cx, op, cx.active(op))


@rules.on(simt.PollOp)
def _poll(cx: WarpContext, op: Any, advanced: Val, _: Any) -> None:
    active = cx.active(op)
    # Warp operations see the active lanes, so a trip with fewer of them may end otherwise.
    point = active.resize(64) << 32 | op.resume_at.data
    advances = (ballot(advanced) & active).ne(0)
    turns = _leave(cx, op, advances.select(scheduler.ADVANCING, 0) | scheduler.POLLING)
    turns.note_progress(advances | turns.frame.idle_at.load().ne(point))
    turns.frame.idle_at.store(advances.select(0, point))
    site = cx.site("thread {0} of block {1} waits in this loop for a write that nobody will make")
    thread, block = cx.thread(first_lane(active)), cx.threads.index.load()
    cx.state.wait.assign(site=site, first=thread, core=block)


@rules.on(simt.PauseOp)
def _pause(cx: WarpContext, op: simt.PauseOp, _: Any) -> None:
    _leave(cx, op, scheduler.POLLING).note_progress(cx.constant(1))


@rules.on(simt.FenceOp)
def _fence(cx: WarpContext, op: simt.FenceOp, _: Any) -> None:
    """A host thread's accesses are in order, and another learns of them only through an atomic."""
    for observer in cx.observers:
        observer.at_fence(cx, op, cx.active(op))


@rules.on(simt.NopOp)
def _nop(cx: WarpContext, op: simt.NopOp) -> None:
    """The poll of the loop around it has the effect."""
