"""Turning a lane function into the rule of a register op."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes


def unmasked_sources(cx: FunctionContext, op: vf.LanewiseOp) -> list[Val]:
    if op.predicate is not None:
        raise needs_pass(op, "vf-legalize-masks")
    return [cx.lowered[source] for source in op.sources]


def is_magnitude(value: SSAValue, depth: int = 4) -> bool:
    """Whether the few ops that made a float register show that no lane has its sign bit set."""
    op = value.owner
    if isinstance(op, vf.MaxOp | vf.SelectOp):
        return depth > 0 and is_magnitude(op.lhs, depth - 1) and is_magnitude(op.rhs, depth - 1)
    return isinstance(op, vf.AbsOp | pl.ZeroOp)


def register_lanewise(table: Mapping[type[Operation], LaneFunction]) -> None:
    """Registers members of `vf.LanewiseOp`. Scalar sources are broadcast."""

    @rules.on(*table)
    def lower(cx: FunctionContext, op: Any, *_: Any) -> Val:
        function = table[type(op)]
        lanes = op.result.type.lanes
        sources = [v if v.lanes else v.splat(lanes) for v in unmasked_sources(cx, op)]
        return function(Lanes(cx, op.dtype), *sources)
