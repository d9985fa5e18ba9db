"""`check-races` and `check-extents`: watching what runs on the pipes, and what orders it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.pl.footprints import has_footprint
from pypto_mlir.passes.analysis.flow import written_parameters

_WAITS = (pl.WaitCrossCoreOp, pl.SyncAllOp, pl.SyncBlockOp)


@dataclass(frozen=True)
class CheckRacesPass(ModulePass):
    """Watch each access to memory and each sync, with `check.access`, `before` and `after`.

    A section also gets a `check.outputs` and a `check.finish`. Run it after `pl-auto-mutex`,
    `pl-promote-cells` and every pass that moves ops.
    """

    name = "check-races"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp):
                ops = list(kernel.walk())
                has_phases = any(map(_is_phased, ops))
                outputs = [kernel.body.block.args[k] for k in sorted(written_parameters(kernel))]
                for inner in ops:
                    _watch(inner, has_phases)
                    if isinstance(inner, pl.SectionOp) and inner.parent_op() is kernel:
                        body, location = inner.body.block, inner.location
                        Builder(InsertPoint.at_start(body), location).op(check.OutputsOp, outputs)
                        Builder(InsertPoint.at_end(body), location).op(check.FinishOp)


@dataclass(frozen=True)
class CheckExtentsPass(ModulePass):
    """Put a `check.extent` before each op that may run past a tensor or a tile.

    Run it after every pass that moves ops.
    """

    name = "check-extents"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            for inner in list(kernel.walk()) if isinstance(kernel, pl.KernelOp) else ():
                if has_footprint(type(inner)) or isinstance(inner, pl.SetValidShapeOp | pl.SliceOp):
                    Builder.before(inner).op(check.ExtentOp)


def _is_phased(op: Operation) -> bool:
    return isinstance(op, pl.ProductOp | pl.CopyingOp) and op.phase.data.name != "Unspecified"


def _watch(op: Operation, has_phases: bool) -> None:
    follows_phases = has_phases and isinstance(op, pl.PipedOp) and _uses_acc(op)
    if follows_phases or (
        isinstance(op, pl.SyncOp) and not isinstance(op, pl.DcciOp | pl.WaitCrossCoreOp)
    ):
        Builder.before(op).op(check.BeforeOp)
    if has_footprint(type(op)) or isinstance(op, pl.SsbufOp):
        Builder.before(op).op(check.AccessOp)
    if follows_phases or isinstance(op, _WAITS):
        Builder(InsertPoint.after(op), op.location).op(check.AfterOp)


def _uses_acc(op: Operation) -> bool:
    types = (operand.type for operand in op.operands)
    return has_footprint(type(op)) and any(
        isinstance(type_, pl.TileType) and type_.space is pl.MemorySpace.Acc for type_ in types
    )
