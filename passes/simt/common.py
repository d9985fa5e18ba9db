"""What the SIMT passes ask of their input, and small steps that several of them take."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import NotSupported


def needs_pass(op: Operation, problem: str, name: str) -> NotSupported:
    return NotSupported(f"this '{op.name}' {problem}; run {name} first", position_of(op))


def structured_functions(module: ModuleOp) -> list[simt.FuncOp]:
    """The functions that are written for one thread. They must be `scf` code on SSA values."""
    functions = simt.thread_functions(module)
    for op in (op for function in functions for op in ops_in(function.body)):
        if isinstance(op, pl.CellOp):
            raise needs_pass(op, "is no SSA value", "pl-promote-cells")
        if op.regions and not isinstance(op, scf.IfOp | scf.ForOp | scf.WhileOp):
            raise needs_pass(op, "is no 'scf.if', 'scf.for' or 'scf.while'", "pl-structure-control")
    return functions


def insert_if(
    builder: Builder, condition: SSAValue, then: Block, otherwise: Sequence[SSAValue] | Block
) -> Sequence[SSAValue]:
    """Inserts an `scf.if` of blocks that end in yields. The second may be just what it yields."""
    if not isinstance(otherwise, Block):
        otherwise = Block([scf.YieldOp(*otherwise)])
    assert then.last_op is not None
    types = then.last_op.operand_types
    return builder.insert(scf.IfOp(condition, types, Region(then), Region(otherwise))).results
