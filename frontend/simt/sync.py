"""Barriers, fences and delays."""

from pypto_mlir.dialects import simt
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import simt_operation

__all__ = ["nop", "syncthreads", "threadfence", "threadfence_block"]


@simt_operation()
def syncthreads() -> None:
    """Waits until every thread of the block is at this call. All then see their earlier writes."""
    emitter().op(simt.BarrierOp, scope=simt.Scope.BLOCK)


@simt_operation()
def threadfence_block() -> None:
    """Makes the block see the thread's earlier accesses before its later ones. It does not wait."""
    emitter().op(simt.FenceOp, scope=simt.Scope.BLOCK)


@simt_operation()
def threadfence() -> None:
    """As `threadfence_block`, but for the threads of all blocks."""
    emitter().op(simt.FenceOp, scope=simt.Scope.GRID)


@simt_operation()
def nop(n: int) -> None:
    """A delay of `n` cycles, which orders nothing. A loop that holds one lets other warps run."""
    emitter().op(simt.NopOp, cycles=n)
