"""The base of all `debug` ops."""

from abc import ABC

from xdsl.dialects.builtin import i32
from xdsl.irdl import opt_operand_def

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import INSTRUMENTATION, Effects


class DebugOp(Op, ABC):
    """An op that reports to the host, in any kind of function.

    In a SIMT function only the active lanes take part, and `active` is as for the ops of `simt`.
    """

    active = opt_operand_def(i32)

    def effects(self) -> Effects:
        return INSTRUMENTATION.update()
