"""Compares, which make masks, and `select`, which reads one."""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import NUMBERS, STORABLE
from pypto_mlir.dialects.vf.base import AnyMask, DataOp
from pypto_mlir.dialects.vf.types import RegType


class CompareOp(DataOp, ABC):
    """A mask of the active lanes where a relation holds. `rhs` is a register or a scalar.

    NaN makes every relation but `ne` false, and -0 equals +0.
    """

    DTYPES: ClassVar = NUMBERS

    lhs = operand_def(RegType)
    rhs = operand_def()
    mask = opt_operand_def(AnyMask)
    result = result_def(AnyMask)

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_dtype(self.dtype)
        self.check_same_dtype(self.rhs, self.dtype)


@irdl_op_definition
class EqOp(CompareOp):
    """The mask of the lanes where `lhs == rhs`.

    ```mlir
    %equal = vf.eq %a, %b, %mask : !vf.mask<b32>
    ```
    """

    name = "vf.eq"


@irdl_op_definition
class NeOp(CompareOp):
    """The mask of the lanes where `lhs != rhs`."""

    name = "vf.ne"


@irdl_op_definition
class LtOp(CompareOp):
    """The mask of the lanes where `lhs < rhs`."""

    name = "vf.lt"


@irdl_op_definition
class LeOp(CompareOp):
    """The mask of the lanes where `lhs <= rhs`."""

    name = "vf.le"


@irdl_op_definition
class GtOp(CompareOp):
    """The mask of the lanes where `lhs > rhs`."""

    name = "vf.gt"


@irdl_op_definition
class GeOp(CompareOp):
    """The mask of the lanes where `lhs >= rhs`."""

    name = "vf.ge"


@irdl_op_definition
class SelectOp(DataOp):
    """The bits of `lhs` in the lanes where `condition` is set, and of `rhs` elsewhere.

    ```mlir
    %chosen = vf.select %a, %b, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.select"
    DTYPES: ClassVar = STORABLE

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    condition = operand_def(AnyMask)
    result = result_def(RegType)

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_same_dtype(self.rhs, self.dtype)
        self.check_same_dtype(self.result, self.dtype)
