"""What the SIMT passes ask of their input, and small steps that several of them take."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import scalar_dtype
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


def folded(value: SSAValue[Any], depth: int = 4) -> int | None:
    """The signed value of a constant, or of a little arithmetic on constants.

    The ops stay as they are, since a verifier may refuse a constant that no thread would reach.
    """
    op = value.owner
    if not (depth and isinstance(op, arith.AddiOp | arith.MuliOp | pl.ConvertOp)):
        return constant_int(value)
    operands = [folded(operand, depth - 1) for operand in op.operands]
    dtype, known = scalar_dtype(value.type), [k for k in operands if k is not None]
    if not (dtype and dtype.is_int()) or len(known) < len(operands):
        return None
    if isinstance(op, pl.ConvertOp):
        return dtype.wrap(op.dtype_of(op.source).wrap(known[0]))
    return dtype.wrap(sum(known) if isinstance(op, arith.AddiOp) else math.prod(known))


def insert_if(
    builder: Builder, condition: SSAValue, then: Block, otherwise: Sequence[SSAValue] | Block
) -> Sequence[SSAValue]:
    """Inserts an `scf.if` of blocks that end in yields. The second may be just what it yields."""
    if not isinstance(otherwise, Block):
        otherwise = Block([scf.YieldOp(*otherwise)])
    assert then.last_op is not None
    types = then.last_op.operand_types
    return builder.insert(scf.IfOp(condition, types, Region(then), Region(otherwise))).results
