"""Changing the dtype of a register."""

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.values import register_type


@rules.on(vf.BitCastOp)
def _bit_cast(cx: FunctionContext, op: vf.BitCastOp, src: Val) -> Val:
    return src.bitcast(register_type(op.result.type.dtype))
