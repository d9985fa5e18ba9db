"""`pl-drop-hints`: no optimisation trusts what it finds in its input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.passes.rewriting import erase

_rules = RuleTable[Callable[[Any, Builder], None]]()
"""The rules that insert what replaces an op. They see users before the ops that those use."""


@dataclass(frozen=True)
class DropHintsPass(ModulePass):
    """Undo the optimiser's marks on the input, so that later passes derive them again.

    IR text may have been stored after any pass and then edited, so its marks may be false. They are
    `borrows`, the `hint.` attributes, inspectors, maps, and the ops of copy elision and of fusion.
    """

    name = "pl-drop-hints"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        drop_hints(op)


def drop_hints(module: ModuleOp) -> None:
    companions, callees = set[str](), set[str]()
    for op in list(module.walk(reverse=True, region_first=True)):
        for name in [name for name in op.attributes if name.startswith(hints.PREFIX)]:
            del op.attributes[name]
        op.properties.pop("borrows", None)
        if isinstance(op, pl.CallOp):
            callees.add(op.callee.string_value())
        elif isinstance(op, pl.VectorFunctionOp):
            companions.update(name.string_value() for name in op.companions.values())
            op.inspector = op.map = None
        elif rule := _rules.find(type(op)):
            rule(op, Builder.before(op))
            erase(op)
    for name, function in pl.vector_functions(module).items():
        if name in companions - callees:
            erase(function)


@_rules.on(pl.RecallTilesOp, pl.ExpectStoreOp, pl.GuardStoreOp, vf.ProbeOp)
def _erase(op: Operation, builder: Builder) -> None:
    """Inserts nothing, since these ops change no value."""


@_rules.on(pl.FusedOp, pl.ComputeIntoOp)
def _inline(op: pl.FusedOp | pl.ComputeIntoOp, builder: Builder) -> None:
    Rewriter.inline_block(op.body.block, builder.point)


@_rules.on(vf.CompressStoreOp)
def _split(op: vf.CompressStoreOp, builder: Builder) -> None:
    squeezed = builder.value(vf.SqueezeOp, op.src, op.mask, to=op.src.type)
    builder.op(vf.SqueezeStoreOp, op.base, squeezed)
