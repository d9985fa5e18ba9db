"""What the race detector must know besides the accesses and the syncs that it observes."""

from xdsl.irdl import irdl_op_definition, traits_def, var_operand_def

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.check.base import CheckOp
from pypto_mlir.dialects.placement import InKernel


@irdl_op_definition
class OutputsOp(CheckOp):
    """Lists all arguments that the kernel may write. Reads of other memory need no record.

    ```mlir
    check.outputs [%y, %workspace]
    ```
    """

    name = "check.outputs"

    arguments = var_operand_def(pl.TensorType | pl.PtrType)

    traits = traits_def(InKernel())
