"""Lane-wise arithmetic. Integers wrap; floats round once, to nearest even, and keep subnormals.

Two bits of CTRL change that, here and for the math and composite ops. With bit 53 set, an integer
result is the exact value clamped to its dtype. With bit 48 clear, an `f16` result that would be
infinite is the largest finite value of that sign, and NaN is 0.
"""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def

from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SCALAR_TYPES,
    SIGNED,
    X16,
    X32,
    X64,
    DataType,
)
from pypto_mlir.dialects.vf.base import AnyMask, BinaryOp, LanewiseOp, UnaryOp
from pypto_mlir.dialects.vf.types import RegType


@irdl_op_definition
class AddOp(BinaryOp):
    """The lane-wise sum `lhs + rhs`.

    ```mlir
    %sum = vf.add %a, %b, %mask merge(%old) : !vf.reg<f16>
    ```
    """

    name = "vf.add"
    DTYPES: ClassVar = NUMBERS
    MERGES: ClassVar = True


@irdl_op_definition
class SubOp(BinaryOp):
    """The lane-wise difference `lhs - rhs`."""

    name = "vf.sub"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class MulOp(BinaryOp):
    """The lane-wise product `lhs * rhs`: the low half for integers.

    It is never fused with a following sum.
    """

    name = "vf.mul"
    DTYPES: ClassVar = (*X16, *X32, *X64, *FLOATS)


@irdl_op_definition
class MaxOp(BinaryOp):
    """The larger of `lhs` and `rhs`. +0 is above -0, and a NaN on either side gives NaN."""

    name = "vf.max"
    DTYPES: ClassVar = NUMBERS
    MERGES: ClassVar = True


@irdl_op_definition
class MinOp(BinaryOp):
    """The smaller of `lhs` and `rhs`. -0 is below +0, and a NaN on either side gives NaN."""

    name = "vf.min"
    DTYPES: ClassVar = NUMBERS
    MERGES: ClassVar = True


@irdl_op_definition
class AbsOp(UnaryOp):
    """The absolute value of each lane.

    The most negative integer stays as it is; a float loses only its sign bit.
    """

    name = "vf.abs"
    DTYPES: ClassVar = (*SIGNED, *F16_F32)


@irdl_op_definition
class NegOp(UnaryOp):
    """The lane-wise negation `-src`.

    The most negative integer stays as it is; a float changes only its sign bit.
    """

    name = "vf.neg"
    DTYPES: ClassVar = (*SIGNED, *F16_F32)


@irdl_op_definition
class ReluOp(UnaryOp):
    """The rectifier `max(src, 0)`, so -0 gives +0 and NaN stays NaN."""

    name = "vf.relu"
    DTYPES: ClassVar = (DataType.INT32, DataType.INT64, *F16_F32)


@irdl_op_definition
class PreluOp(BinaryOp):
    """The parametric rectifier: `lhs` where `lhs >= 0`, which includes -0, else `lhs * rhs`."""

    name = "vf.prelu"
    DTYPES: ClassVar = F16_F32


class WithScalarOp(LanewiseOp, ABC):
    """A lane-wise op on a register and a scalar of its dtype."""

    src = operand_def(RegType)
    scalar = operand_def()
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)

    def check_sources(self) -> None:
        self.check_same_dtype(self.src, self.dtype)
        self.check_type("scalar", self.scalar, SCALAR_TYPES[self.dtype])


@irdl_op_definition
class AddsOp(WithScalarOp):
    """Adds a scalar to each lane: `src + scalar`.

    ```mlir
    %next = vf.adds %x, %one, %mask : !vf.reg<ui32>
    ```
    """

    name = "vf.adds"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class SubsOp(WithScalarOp):
    """Subtracts a scalar from each lane: `src - scalar`."""

    name = "vf.subs"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class MulsOp(WithScalarOp):
    """Multiplies each lane by a scalar: `src * scalar`, the low half for integers."""

    name = "vf.muls"
    DTYPES: ClassVar = (*INTEGERS, *F16_F32)


@irdl_op_definition
class MaxsOp(WithScalarOp):
    """The larger of `src` and `scalar`, with zeros and NaN as in `vf.max`."""

    name = "vf.maxs"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class MinsOp(WithScalarOp):
    """The smaller of `src` and `scalar`, with zeros and NaN as in `vf.min`."""

    name = "vf.mins"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class LeakyReluOp(WithScalarOp):
    """The leaky rectifier: `src` where `src >= 0`, which includes -0, else `src * scalar`."""

    name = "vf.leaky_relu"
    DTYPES: ClassVar = F16_F32
