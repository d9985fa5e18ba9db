"""The trace of a launch, from which `pypto_mlir.record` explains its results."""

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import AttrSizedOperandSegments, irdl_op_definition, prop_def, var_operand_def

from pypto_mlir.dialects.debug.base import DebugOp

TRACE_CLIENT = "debug.trace"
"""The client of the instrumentation layer that adds the memory of an op to its event."""


@irdl_op_definition
class TraceOp(DebugOp):
    """Ends an event of the trace: one run of the op before it, or of the call after it.

    The event has `values`, and the bytes that the op has read and written. `site` tells the host
    which op that is. `debug-trace` inserts these ops.

    ```mlir
    debug.trace [%x, %mask, %y] site(7)
    ```
    """

    name = "debug.trace"

    values = var_operand_def()
    site = prop_def(IntAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
