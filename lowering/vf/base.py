"""Turning a lane function into the rule of a register op."""

from collections.abc import Mapping
from typing import Any

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules
from pypto_mlir.lowering.emit.nans import with_any_nan
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
from pypto_mlir.lowering.numerics.nan_screening import screen_nans
from pypto_mlir.passes.analysis.nans import computes_nans


def unmasked_sources(cx: FunctionContext, op: vf.LanewiseOp) -> list[Val]:
    if op.predicate is not None:
        raise needs_pass(op, "vf-legalize-masks")
    # More arithmetic need not wait for the NaNs of a result to be replaced.
    return [
        with_any_nan(cx.lowered[source])
        if computes_nans(op) and _is_computed(source)
        else cx.lowered[source]
        for source in op.sources
    ]


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value.owner, Operation) and computes_nans(value.owner)


def screened(cx: FunctionContext, register: SSAValue) -> Val:
    """A register for an op that takes its bits, where arithmetic has rarely made a NaN."""
    value = cx.lowered[register]
    return screen_nans([(value, vf.dtype_of(register))])[0] if _is_computed(register) else value


def register_lanewise(table: Mapping[type[Operation], LaneFunction]) -> None:
    """Registers members of `vf.LanewiseOp`. Scalar sources are broadcast."""

    @rules.on(*table)
    def lower(cx: FunctionContext, op: Any, *_: Any) -> Val:
        function = table[type(op)]
        lanes = op.result.type.lanes
        sources = [v if v.lanes else v.splat(lanes) for v in unmasked_sources(cx, op)]
        return function(Lanes(cx, op.dtype), *sources)
