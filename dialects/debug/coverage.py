"""Edge coverage: recording which ways control has gone from one statement to the next."""

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, prop_def

from pypto_mlir.dialects.debug.base import DebugOp


@irdl_op_definition
class CoverOp(DebugOp):
    """Sets the byte of an edge in the launch's coverage map, if the launch has one.

    ```mlir
    debug.cover edge(3)
    ```
    """

    name = "debug.cover"

    edge = prop_def(IntAttr)

    def verify_(self) -> None:
        if self.edge.data < 0:
            self.reject(f"has the edge {self.edge.data}; edges are numbered from 0")
