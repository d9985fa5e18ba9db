"""Uniformity analysis: which values of a SIMT function may differ between a warp's active lanes."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import is_warp
from pypto_mlir.passes.analysis.flow import ValueFlow, terminator

_ALWAYS_VARYING = (
    *(simt.ThreadIdxOp, simt.LinearThreadIdxOp, simt.LaneIdOp, simt.LaneMaskOp, simt.RampOp),
    *(simt.InMaskOp, simt.AtomicOp, simt.ShuffleOp, simt.SegmentOp, simt.GroupOp),
)
_ALWAYS_UNIFORM = (simt.BallotOp, simt.ReduceOp)


def conditions(op: Operation) -> Sequence[SSAValue]:
    """The values that decide whether, and how often, a thread runs the regions of an `scf` op."""
    if isinstance(op, scf.WhileOp):
        return terminator(op.before_region.block).operands[:1]
    return op.operands[: 3 if isinstance(op, scf.ForOp) else 1]


def varying_values(function: simt.FuncOp) -> set[SSAValue]:
    """The values that are not uniform, once control flow is `scf` and cells are promoted.

    The lanes in a loop are all on the same trip, so what it carries may be uniform although they
    leave it at different times. Only its results then vary.
    """
    ops = ops_in(function.body)
    flow, sources = ValueFlow(ops), list[SSAValue]()
    for op in ops:
        if op.regions:
            flow.connect(conditions(op), op.results)
            if isinstance(op, scf.ForOp):
                flow.connect([op.lb, op.step], op.body.block.args[:1])
            sources += (
                a for region in op.regions for b in region.blocks for a in b.args if is_warp(a.type)
            )
        elif isinstance(op, _ALWAYS_VARYING):
            sources += op.results
        elif not isinstance(op, _ALWAYS_UNIFORM):
            flow.connect(op.operands, op.results)
        sources += (result for result in op.results if is_warp(result.type))
    return flow.receivers(sources)


class Carried(NamedTuple):
    """A variable of an `scf.while`, whose test hands it on unchanged."""

    in_test: BlockArgument
    in_body: BlockArgument
    result: SSAValue
    initial: SSAValue
    next: SSAValue


def carried_by(loop: scf.WhileOp) -> list[Carried]:
    test, body = loop.before_region.block, loop.after_region.block
    return [
        Carried(
            value,
            body.args[k],
            loop.results[k],
            loop.operands[value.index],
            terminator(body).operands[value.index],
        )
        for k, value in enumerate(terminator(test).operands[1:])
        if isinstance(value, BlockArgument) and value.block is test
    ]


def step_of(variable: Carried) -> SSAValue | None:
    """What each trip adds to the variable, if that is all it does to it."""
    op = variable.next.owner
    if isinstance(op, arith.AddiOp) and variable.in_body in op.operands and op.lhs is not op.rhs:
        return op.rhs if op.lhs is variable.in_body else op.lhs
    return None
