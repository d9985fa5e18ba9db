"""Turning a lane function into the rule of a register op."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.emit.nans import with_any_nan
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
from pypto_mlir.passes.analysis.nans import computes_nans


def unmasked_sources(cx: FunctionContext, op: vf.LanewiseOp) -> list[Val]:
    if op.predicate is not None:
        raise needs_pass(op, "vf-legalize-masks")
    return [_operand_of(op, source, cx.lowered[source]) for source in op.sources]


def _operand_of(op: Operation, source: SSAValue, value: Val) -> Val:
    """Arithmetic on the result of arithmetic need not wait for its NaNs to be replaced."""
    is_chained = isinstance(source.owner, Operation) and computes_nans(source.owner)
    return with_any_nan(value) if is_chained and computes_nans(op) else value


def register_lanewise(table: Mapping[type[Operation], LaneFunction]) -> None:
    """Registers members of `vf.LanewiseOp`. Scalar sources are broadcast."""

    @rules.on(*table)
    def lower(cx: FunctionContext, op: Any, *_: Any) -> Val:
        function = table[type(op)]
        lanes = op.result.type.lanes
        sources = [v if v.lanes else v.splat(lanes) for v in unmasked_sources(cx, op)]
        return function(Lanes(cx, op.dtype), *sources)
