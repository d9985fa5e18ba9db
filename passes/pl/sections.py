"""`pl-split-sections`: one copy of a kernel's body for each kind of core."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.rewriting import erase, replace


@dataclass(frozen=True)
class SplitSectionsPass(ModulePass):
    """Leave each kernel as one `pl.section` per kind of core, holding all that such a core runs.

    Code outside sections goes into each of them, except ops which that core cannot execute.
    """

    name = "pl-split-sections"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and not is_split(kernel):
                _split(kernel)


def is_split(kernel: pl.KernelOp) -> bool:
    body = list(kernel.body.block.ops)
    return len(body) == len(kernel.cores) and all(isinstance(op, pl.SectionOp) for op in body)


def _split(kernel: pl.KernelOp) -> None:
    body, cores = kernel.body.block, kernel.cores
    common = pl.SectionOp.on(cores[0], Region(Block()))
    for op in list(body.ops):
        op.detach()
        common.body.block.add_op(op)
    builder = Builder(InsertPoint.at_end(body), kernel.location)
    for core in cores:
        section = builder.insert(common.clone())
        section.core = pl.CoreAttr(core)
        _specialise(section, core)
    common.drop_all_references()


def _specialise(section: pl.SectionOp, core: Core) -> None:
    for op in ops_in(section.body):
        if isinstance(op, pl.SectionOp):
            if op.core.data is core:
                Rewriter.inline_block(op.body.block, InsertPoint.before(op))
            erase(op)
    for op in list(section.body.walk(region_first=True)):
        if isinstance(op, Op) and op.misplacement(core):
            builder = Builder.before(op)
            replace(op, [builder.zero(type_) for type_ in op.result_types])
