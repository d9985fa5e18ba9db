"""The trace of a launch, from which `pypto_mlir.record` explains its results."""

from xdsl.dialects.builtin import IntAttr, UnitAttr
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from pypto_mlir.dialects.debug.base import DebugOp

TRACE_CLIENT = "debug.trace"
"""The client of the instrumentation layer that adds the memory of an op to its event."""


@irdl_op_definition
class TraceOp(DebugOp):
    """Ends an event of the trace: one run of the op before it, or with `ahead` of the op after it.

    The event has `values`, and the bytes that the op has read and written. `site` tells the host
    which op that is. `debug-trace` inserts these ops.

    ```mlir
    debug.trace [%x, %mask, %y] site(7)
    debug.trace [%condition] site(8) ahead
    ```
    """

    name = "debug.trace"

    values = var_operand_def()
    site = prop_def(IntAttr)
    ahead = opt_prop_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
