"""`pl-insert-polls`: no loop can hold up other cores for ever."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import Builder

_SCALAR_READS = ("pl.getval", "pl.ssbuf_load")


@dataclass(frozen=True)
class InsertPollsPass(ModulePass):
    """Put a `pl.poll` at the top of each loop that has no bound, or that may wait for memory.

    A loop can wait only for what it reads into a scalar. Run it before `pl-structure-control`.
    """

    name = "pl-insert-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [
            inner for inner in op.walk() if isinstance(inner, pl.LoopOp | scf.WhileOp | pl.ForOp)
        ]:
            body = loop.regions[0].block
            if isinstance(body.first_op, pl.PollOp) or (
                isinstance(loop, pl.ForOp) and not _spins(loop)
            ):
                continue
            yields = any(inner.name in _SCALAR_READS for inner in loop.walk())
            across_blocks = yields and any(map(_reads_tensor, loop.walk()))
            builder = Builder(InsertPoint.at_start(body), loop.location)
            builder.op(pl.PollOp, yields=yields, across_blocks=across_blocks)


def waits_for_other_blocks(op: Operation) -> bool:
    if isinstance(op, pl.WaitCrossCoreOp):
        return op.sync_mode.data is pl.CrossCoreSyncMode.INTER_BLOCK
    return isinstance(op, pl.SyncAllOp) or (isinstance(op, pl.PollOp) and bool(op.across_blocks))


def _reads_tensor(op: Operation) -> bool:
    if isinstance(op, pl.GetValOp):
        return isinstance(op.container.type, pl.TensorType)
    return isinstance(op, pl.TransferOp) and not op.WRITES_TENSOR


def _spins(loop: pl.ForOp) -> bool:
    """Whether this may be a wait with a time limit: it reads a tensor and can end early."""
    ops = list(loop.walk())
    return any(isinstance(op, pl.GetValOp) and _reads_tensor(op) for op in ops) and any(
        isinstance(op, pl.ExitOp) and loop in op.path for op in ops
    )
