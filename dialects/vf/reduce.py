"""Reductions over the lanes of a register."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import F16_F32, X16, X32, X64, DataType, integer
from pypto_mlir.dialects.vf.base import AnyMask, DataOp
from pypto_mlir.dialects.vf.types import RegType
from pypto_mlir.errors import InvalidType


class CrossLaneOp(DataOp, ABC):
    """Combines the active lanes of `src` into the low lanes of the result; the others are zero.

    The mask selects inputs only: a result lands in its lane whether or not that is active.
    """

    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    result = result_def(RegType)

    traits = traits_def(Pure())

    @classmethod
    def result_dtype(cls, dtype: DataType) -> DataType:
        return dtype

    def check(self) -> None:
        self.check_dtype(self.dtype)
        self.check_type("result", self.result, RegType(self.result_dtype(self.dtype)))


class ReduceOp(CrossLaneOp, ABC):
    """Reduces the active lanes into lane 0, whether or not that is active. Unused lanes are zero.

    With `datablock`, each 32 bytes are reduced on their own into lanes 0 to 7, without lane
    numbers. That form does not take 64-bit lanes.
    """

    DTYPES: ClassVar = (*X16, *X32, *X64, *F16_F32)

    datablock = opt_prop_def(UnitAttr)

    def check(self) -> None:
        super().check()
        if self.datablock is not None and self.dtype in X64:
            self.reject(
                f"does not take {self.dtype.keyword} with datablock; "
                "reduce the whole register, or use 16- or 32-bit lanes",
                InvalidType,
            )


@irdl_op_definition
class ReduceSumOp(ReduceOp):
    """The sum of the active lanes, as a tree: lanes (0, 1), (2, 3) and so on, then their sums.

    Inactive lanes count as +0, and every step rounds in the source's dtype. 16-bit integers give a
    32-bit result; wider ones wrap.

    ```mlir
    %total = vf.reduce_sum %x, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.reduce_sum"

    @classmethod
    def result_dtype(cls, dtype: DataType) -> DataType:
        return integer(32, signed=dtype.is_signed()) if dtype in X16 else dtype


@irdl_op_definition
class ReduceMaxOp(ReduceOp):
    """The maximum of the active lanes, and in lane 1 the number of the first that holds it.

    The number is an unsigned bit pattern, even in a float register. +0 is above -0, and any NaN
    wins, though its payload is lost. With no lane active the maximum is the dtype's lowest value,
    -inf for floats, and the number is 0.

    ```mlir
    %peaks = vf.reduce_max %x, %mask datablock : !vf.reg<f32>
    ```
    """

    name = "vf.reduce_max"


@irdl_op_definition
class ReduceMinOp(ReduceOp):
    """The minimum of the active lanes and its lane number, as for `vf.reduce_max`.

    With no lane active the minimum is the dtype's highest value, +inf for floats.
    """

    name = "vf.reduce_min"


@irdl_op_definition
class PairReduceSumOp(CrossLaneOp):
    """Adds neighbouring lanes: `src[2i] + src[2i + 1]` in lane `i` of the lower half.

    Inactive lanes count as +0.

    ```mlir
    %pairs = vf.pair_reduce_sum %x, %mask : !vf.reg<f16>
    ```
    """

    name = "vf.pair_reduce_sum"
    DTYPES: ClassVar = F16_F32
