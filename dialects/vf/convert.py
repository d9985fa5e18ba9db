"""Changing the dtype of a register."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import STORABLE
from pypto_mlir.dialects.vf.base import RegisterOp
from pypto_mlir.dialects.vf.types import RegType


@irdl_op_definition
class BitCastOp(RegisterOp):
    """The same 256 bytes under another dtype, of any width.

    ```mlir
    %words = vf.bit_cast %bytes : !vf.reg<ui32>
    ```
    """

    name = "vf.bit_cast"
    DTYPES: ClassVar = STORABLE

    src = operand_def(RegType)
    result = result_def(RegType)

    traits = traits_def(Pure())
