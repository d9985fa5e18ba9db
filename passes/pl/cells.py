"""`pl-promote-cells`: variables to SSA values (mem2reg)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import NotSupported
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.rewriting import erase, replace


@dataclass(frozen=True)
class PromoteCellsPass(ModulePass):
    """SSA construction (mem2reg): replace `pl.cell`, `pl.get` and `pl.set` by values.

    An `scf` op yields, and a loop carries, each outer cell that is set inside it. A cell that is
    read before it is set gives zero. Run it after `pl-structure-control`.
    """

    name = "pl-promote-cells"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _Promoter(op).promote(op.body.block)


class _Promoter:
    """Walks the ops in order, keeping the current value of each cell."""

    def __init__(self, module: ModuleOp) -> None:
        self._values: dict[SSAValue, SSAValue] = {}
        self._assigned: dict[Operation, dict[SSAValue, None]] = defaultdict(dict)
        """For each op with regions, the cells from outside that it sets."""
        for op in ops_in(module):
            if isinstance(op, pl.ExitOp):
                raise _needs_structure(op)
            if isinstance(op, pl.SetOp):
                self._note_assignment(op)

    def _note_assignment(self, assignment: pl.SetOp) -> None:
        cell: Any = assignment.cell
        for parent in ancestors(assignment):
            if parent is cell.op.parent_op():
                return
            self._assigned[parent][cell] = None

    def promote(self, block: Block) -> None:
        declarations: list[Operation] = []
        for op in list(block.ops):
            if isinstance(op, pl.CellOp):
                self._values[op.result] = Builder.before(op).zero(op.result.type.content)
                declarations.append(op)
            elif isinstance(op, pl.GetOp):
                replace(op, self._values[op.cell])
            elif isinstance(op, pl.SetOp):
                self._values[op.cell] = op.value
                erase(op)
            elif op in self._assigned:
                self._carry(op, list(self._assigned[op]))
            else:
                for region in op.regions:
                    for inner in region.blocks:
                        self.promote(inner)
        for declaration in declarations:
            erase(declaration)

    def _carry(self, op: Operation, cells: list[SSAValue]) -> None:
        """Rebuilds `op` with one more result for each cell."""
        if not isinstance(op, scf.IfOp | scf.ForOp | scf.WhileOp):
            raise _needs_structure(op)
        is_loop = not isinstance(op, scf.IfOp)
        initial = [self._values[cell] for cell in cells]
        for region in op.regions:
            if not region.blocks:
                region.add_block(Block([scf.YieldOp()]))
            block = region.block
            if is_loop:
                self._bind(cells, [block.insert_arg(v.type, len(block.args)) for v in initial])
            else:
                self._bind(cells, initial)
            self.promote(block)
            end = terminator(block)
            end.operands = [*end.operands, *(self._values[cell] for cell in cells)]
        carrier = type(op).create(
            operands=[*op.operands, *(initial if is_loop else ())],
            result_types=[*op.result_types, *(value.type for value in initial)],
            regions=[op.detach_region(region) for region in op.regions],
        )
        Builder.before(op).insert(carrier)
        self._bind(cells, carrier.results[len(op.results) :])
        replace(op, carrier.results[: len(op.results)])

    def _bind(self, cells: list[SSAValue], values: Sequence[SSAValue]) -> None:
        for cell, value in zip(cells, values, strict=True):
            self._values[cell] = value
            value.name_hint = value.name_hint or cell.name_hint


def _needs_structure(op: Operation) -> NotSupported:
    return NotSupported(
        f"cells cannot be promoted across '{op.name}'; run pl-structure-control first",
        position_of(op),
    )
