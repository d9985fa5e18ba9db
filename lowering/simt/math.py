"""The scalar functions of a thread, or of a warp."""

from pypto_mlir.dialects import simt
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import with_any_nan
from pypto_mlir.lowering.numerics.lanes import Lanes


@rules.on(simt.MathOp, simt.BitsOp)
def _compute(cx: FunctionContext, op: simt.ScalarFunctionOp, arguments: list[Val]) -> Val:
    # Imported here, so that other kernels do not wait for it.
    from pypto_mlir.lowering.numerics.function_table import LANE_FUNCTIONS

    if isinstance(op, simt.MathOp):
        arguments = list(map(with_any_nan, arguments))
    # Where one operand is a warp's, the uniform ones are broadcast.
    if lanes := max(value.lanes or 0 for value in arguments):
        arguments = [value if value.lanes else value.splat(lanes) for value in arguments]
    return LANE_FUNCTIONS[op.function_name](Lanes(cx, op.dtype), *arguments)
