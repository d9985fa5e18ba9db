"""The instruments of a kernel that is compiled for stepping, as by `-O0 -g`.

They keep each core's current statement and variables in memory that the host can read. The
numbers of statements and bindings, and the places of words, mean something only to the host.
"""

from abc import ABC

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from pypto_mlir.dialects.debug.base import DebugOp
from pypto_mlir.errors import OutOfRange

__all__ = ["BindOp", "BreakpointOp", "SpillOp", "StatementOp", "SteppingOp"]


class SteppingOp(DebugOp, ABC):
    """An op that serves the debugger's prompt. A kernel that has one runs on one host thread."""

    def verify_(self) -> None:
        for name, value in self.properties.items():
            if isinstance(value, IntAttr) and value.data < 0:
                self.reject(f"has the {name} {value.data}, which must be 0 or more", OutOfRange)


@irdl_op_definition
class StatementOp(SteppingOp):
    """Notes that a statement is next, and stops if the host has asked for that.

    The statement before it is kept too.

    ```mlir
    debug.statement number(3)
    ```
    """

    name = "debug.statement"

    number = prop_def(IntAttr)


@irdl_op_definition
class BreakpointOp(SteppingOp):
    """Makes the core, or each active thread, stop at its next `debug.statement`.

    ```mlir
    debug.breakpoint
    ```
    """

    name = "debug.breakpoint"


@irdl_op_definition
class SpillOp(SteppingOp):
    """Writes a value to the variables of the core or the thread, from a word on.

    Of a tile, a tensor or a struct it writes the reference, and reads nothing.

    ```mlir
    debug.spill %value word(4)
    ```
    """

    name = "debug.spill"

    value = operand_def()
    word = prop_def(IntAttr)


@irdl_op_definition
class BindOp(SteppingOp):
    """Writes to a variable's word which of its assignments has run last, or 0 for none.

    ```mlir
    debug.bind word(2) binding(7)
    ```
    """

    name = "debug.bind"

    word = prop_def(IntAttr)
    binding = prop_def(IntAttr)
