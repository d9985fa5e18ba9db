"""`simt-sink-nans`: the canonical NaN once after a loop, and not on each trip."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.nans import computes_nans, observed_values
from pypto_mlir.passes.simt.common import structured_functions


@dataclass(frozen=True)
class SinkNansPass(ModulePass):
    """Add -0 to each `f32` result of a thread's loop whose bits are seen and come from arithmetic.

    That changes no bit, but `vf-relax-nans` then finds that a running sum only feeds arithmetic.
    The compare and select that give it the canonical NaN would triple the latency of a trip.
    """

    name = "simt-sink-nans"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            ops = ops_in(function)
            flow, observed = ValueFlow(ops), observed_values(function)
            for loop in (loop for loop in ops if isinstance(loop, scf.WhileOp)):
                for result in filter(observed.__contains__, loop.results):
                    if result.type == f32 and all(map(_is_canonical, flow.origins(result))):
                        _add_zero(loop, result)


def _is_canonical(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, arith.ConstantOp):
        return isinstance(op.value, FloatAttr) and not math.isnan(op.value.value.data)
    return isinstance(op, Operation) and computes_nans(op)


def _add_zero(loop: scf.WhileOp, result: SSAValue) -> None:
    builder, uses = Builder(InsertPoint.after(loop), loop.location), list(result.uses)
    total = builder.arith(arith.AddfOp, result, builder.constant(-0.0, f32))
    for use in uses:
        use.operation.operands[use.index] = total
