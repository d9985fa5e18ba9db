"""`pl-auto-mutex`: the locks that a kernel's `auto_mutex` flag implies, as ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow


@dataclass(frozen=True)
class AutoMutexPass(ModulePass):
    """Wrap each op on tiles in `pl.lock_tiles` and `pl.unlock_tiles`, on the op's own pipe.

    It changes only kernels marked `auto_mutex`, and removes that mark. A tile is listed only if
    it may come from a group with mutex ids. Run it after `pl-split-sections`.
    """

    name = "pl-auto-mutex"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and kernel.auto_mutex:
                kernel.auto_mutex = None
                _insert_locks(ops_in(kernel))


def _insert_locks(ops: Sequence[Operation]) -> None:
    carriers = _id_carriers(ops)
    for op in ops if carriers else ():
        if not isinstance(op, pl.PipedOp):
            continue
        operands = dict.fromkeys(op.operands)
        if tiles := [v for v in operands if v in carriers and isinstance(v.type, pl.TileType)]:
            Builder.before(op).op(pl.LockTilesOp, tiles, pipe=op.runs_on)
            Builder(InsertPoint.after(op), op.location).op(pl.UnlockTilesOp, tiles, pipe=op.runs_on)


def _id_carriers(ops: Sequence[Operation]) -> set[SSAValue]:
    """The tiles and groups that may carry mutex ids."""
    groups = [op.result for op in ops if isinstance(op, pl.MakeTileGroupOp) and op.mutex_ids]
    if not groups:
        return set()
    flow = ValueFlow(ops)
    for op in ops:
        if isinstance(op, pl.GroupAccessOp | pl.SlotOp | pl.TileViewOp):
            flow.connect(op.operands[:1], op.results)
    return flow.receivers(groups)
