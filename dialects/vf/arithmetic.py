"""Lane-wise arithmetic. Integers wrap; floats round once, to nearest even."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from pypto_mlir.dialects.dtypes import F16_F32, NUMBERS, SIGNED
from pypto_mlir.dialects.vf.base import BinaryOp, UnaryOp


@irdl_op_definition
class AddOp(BinaryOp):
    """`lhs + rhs`.

    ```mlir
    %sum = vf.add %a, %b, %mask merge(%old) : !vf.reg<f16>
    ```
    """

    name = "vf.add"
    DTYPES: ClassVar = NUMBERS
    MERGES: ClassVar = True


@irdl_op_definition
class AbsOp(UnaryOp):
    """The magnitude. The most negative integer stays as it is; a float loses only its sign bit."""

    name = "vf.abs"
    DTYPES: ClassVar = (*SIGNED, *F16_F32)
