"""A core's special registers."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext
from pypto_mlir.lowering.emitter import Val

_CTRL_AT_LAUNCH = 0x1001_0000_0000_0008


def ctrl(cx: FunctionContext) -> Val:
    """CTRL. In a module that never writes it this is a constant, and costs the ops nothing."""
    if "pl.set_ctrl" not in cx.module.op_names:
        return cx.constant(_CTRL_AT_LAUNCH)
    return cx.field(abi.Core.CTRL_CHANGES).load() ^ _CTRL_AT_LAUNCH


def ctrl_bit(cx: FunctionContext, position: int) -> Val:
    return (ctrl(cx) & 1 << position).ne(0)
