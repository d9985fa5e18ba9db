"""`check-loops`: counting iterations, so that a finding can name its own."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.builder import Builder


@dataclass(frozen=True)
class CheckLoopsPass(ModulePass):
    """Count the trips of each `scf` loop with `check.trip` and `check.leave`.

    The outer six levels of a kernel are counted, and the outer four of a vector function. Those
    of a SIMT function are not, since each thread has its own trips.
    """

    name = "check-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, simt.FuncOp) or check.holds(function, check.TripOp):
                continue
            is_kernel = isinstance(function, pl.KernelOp)
            _count_loops(function, check.KERNEL_LEVELS if is_kernel else check.FUNCTION_LEVELS)


def _count_loops(parent: Operation, levels: range) -> None:
    blocks = [block for region in parent.regions for block in region.blocks] if levels else []
    for op in [op for block in blocks for op in block.ops if op.regions]:
        if isinstance(op, scf.ForOp | scf.WhileOp):
            start = InsertPoint.at_start(op.regions[-1].block)
            Builder(start, op.location).op(check.TripOp, level=levels[0])
            Builder(InsertPoint.after(op), op.location).op(check.LeaveOp, level=levels[0])
            _count_loops(op, levels[1:])
        else:
            _count_loops(op, levels)
