"""`check-extents`: the bounds of what ops do to tiles and tensors."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.instrumentation import is_access, subscribe
from pypto_mlir.dialects.walking import ops_in


@dataclass(frozen=True)
class CheckExtentsPass(ModulePass):
    """Subscribe `check.extents` to each op that may run past a tensor or a tile.

    For an op on a tensor, the finding takes the place of its own warning. A slice, which may be
    erased if it is unused, gets a `check.slice_start`. A `simt.launch` gets the client
    `check.thread_indices`. Run it after `pl-split-sections`.
    """

    name = "check-extents"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp):
                _instrument(kernel)


def _instrument(kernel: pl.KernelOp) -> None:
    has_slice_checks = check.holds(kernel, check.SliceStartOp)
    for op in ops_in(kernel):
        if isinstance(op, pl.SliceOp) and not has_slice_checks:
            Builder.before(op).op(check.SliceStartOp, op.source, *op.starts)
        if isinstance(op, simt.LaunchOp):
            subscribe(op, check.ClientName.THREAD_INDICES)
        elif isinstance(op, pl.SetValidShapeOp) or (
            is_access(op) and not isinstance(op, pl.ProductOp)
        ):
            subscribe(op, check.ClientName.EXTENTS)
