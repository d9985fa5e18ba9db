"""Turning a lane function into the rule of a register op."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Operation

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes


def unmasked_sources(cx: FunctionContext, op: vf.LanewiseOp) -> list[Val]:
    if op.predicate is not None:
        raise needs_pass(op, "vf-legalize-masks")
    return [cx.lowered[source] for source in op.sources]


def register_lanewise(table: Mapping[type[Operation], LaneFunction]) -> None:
    """Registers members of `vf.LanewiseOp`. Scalar sources are broadcast."""

    @rules.on(*table)
    def lower(cx: FunctionContext, op: Any, *_: Any) -> Val:
        function = table[type(op)]
        lanes = op.result.type.lanes
        sources = [v if v.lanes else v.splat(lanes) for v in unmasked_sources(cx, op)]
        return function(Lanes(cx, op.dtype), *sources)
