"""`pl-insert-polls`: no loop can hold up other cores for ever."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import debug, pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    ON_CHIP_MEMORY,
    SSBUF,
    values_read,
    values_written,
)
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.block_order import is_launch_barrier


@dataclass(frozen=True)
class InsertPollsPass(ModulePass):
    """Put a safepoint, `pl.poll`, at the top of each loop that has no bound or may be a spin-wait.

    A loop can wait only for memory that it reads into a scalar or a struct. Its poll then `yields`
    to the block's other cores, or `across_blocks` if the loop reads a tensor. Each atomic in such a
    loop is followed by a poll that yields `at_once`, so that no core can keep a lock to itself. Run
    it before `pl-structure-control`. The loops of threads are left to `simt-insert-polls`.
    """

    name = "pl-insert-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = (function for function in op.ops if not isinstance(function, simt.FuncOp))
        for loop in (loop for function in functions for loop in ops_in(function)):
            if isinstance(loop, pl.LoopOp | scf.WhileOp) or (
                isinstance(loop, pl.ForOp) and _spins(loop)
            ):
                _start_with_poll(loop)
                for atomic in ops_of_type(loop, pl.AtomicOp):
                    _yield_after(atomic)


def _start_with_poll(loop: Operation) -> None:
    body, ops = loop.regions[0].block, ops_in(loop)
    poll = body.first_op
    if not isinstance(poll, pl.PollOp):
        poll = Builder(InsertPoint.at_start(body), loop.location).op(pl.PollOp)
    # A poll that came with the input may be older than an edit of its loop.
    if any(map(_reads_scalar, ops)):
        poll.properties["yields"] = UnitAttr()
        if any(map(_reads_tensor, ops)):
            poll.properties["across_blocks"] = UnitAttr()


def _yield_after(op: Operation) -> None:
    if isinstance(op.next_op, debug.TraceOp):  # Events must be in the order of their accesses.
        op = op.next_op
    if not (isinstance(op.next_op, pl.PollOp) and op.next_op.at_once):
        builder = Builder(InsertPoint.after(op), op.location)
        builder.op(pl.PollOp, yields=True, across_blocks=True, at_once=True)


def waits_for_other_blocks(op: Operation) -> bool:
    if isinstance(op, simt.LaunchOp):
        return op.function.waits_for_other_blocks
    return is_launch_barrier(op) or (isinstance(op, pl.PollOp) and bool(op.across_blocks))


def _reads_scalar(op: Operation) -> bool:
    """Whether `op` reads memory that another core can write, into a scalar or a struct."""
    if op.regions:
        return False
    if any(scalar_dtype(result.type) for result in op.results):
        return bool(values_read(op, GLOBAL_MEMORY) or values_read(op, ON_CHIP_MEMORY))
    return bool(values_read(op, SSBUF))


def _reads_tensor(op: Operation) -> bool:
    """Whether `op` brings data from global memory into the core."""
    if op.regions or not values_read(op, GLOBAL_MEMORY):
        return False
    return bool(op.results or values_written(op, ON_CHIP_MEMORY))


def _spins(loop: pl.ForOp) -> bool:
    """Whether this may be a bounded wait: it reads a tensor, and sleeps or can end early."""
    ops = ops_in(loop)
    return any(_reads_scalar(op) and _reads_tensor(op) for op in ops) and any(
        isinstance(op, pl.NopOp) or (isinstance(op, pl.ExitOp) and loop in op.path) for op in ops
    )
