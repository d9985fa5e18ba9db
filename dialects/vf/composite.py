"""Ops that do several steps of arithmetic, and wide integer arithmetic."""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.dtypes import F16_F32, FLOATS, SCALAR_TYPES, X16, X32, X64, DataType
from pypto_mlir.dialects.vf.base import AnyMask, BinaryOp, DataOp, LanewiseOp
from pypto_mlir.dialects.vf.convert import CastLayout, CastLayoutAttr
from pypto_mlir.dialects.vf.types import RegType


@irdl_op_definition
class AbsSubOp(BinaryOp):
    """The absolute difference `abs(lhs - rhs)`.

    An integer difference wraps before its magnitude is taken.
    """

    name = "vf.abs_sub"
    DTYPES: ClassVar = (DataType.INT64, *F16_F32)


@irdl_op_definition
class AxpyOp(LanewiseOp):
    """The fused multiply-add `src * scalar + acc`, rounded once.

    Inactive lanes become zero; they do not keep `acc`.

    ```mlir
    %sum = vf.axpy %acc, %x, %factor, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.axpy"
    DTYPES: ClassVar = (*X64, *F16_F32)

    acc = operand_def(RegType)
    src = operand_def(RegType)
    scalar = operand_def()
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)

    def check_sources(self) -> None:
        self.check_type("scalar", self.scalar, SCALAR_TYPES[self.dtype])
        super().check_sources()


class MultiplyAddOp(LanewiseOp, ABC):
    """A fused multiply-add: a product and a sum, rounded once.

    Inactive lanes become zero; they do not keep `acc`.
    """

    acc = operand_def(RegType)
    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)


@irdl_op_definition
class MulAddDstOp(MultiplyAddOp):
    """The fused multiply-add `lhs * rhs + acc`.

    ```mlir
    %sum = vf.mul_add_dst %acc, %a, %b, %mask : !vf.reg<bf16>
    ```
    """

    name = "vf.mul_add_dst"
    DTYPES: ClassVar = (*X16, *X32, *X64, *FLOATS)


@irdl_op_definition
class MulDstAddOp(MultiplyAddOp):
    """The fused multiply-add `acc * lhs + rhs`."""

    name = "vf.mul_dst_add"
    DTYPES: ClassVar = FLOATS


class PairOp(DataOp, ABC):
    """An op on two registers of one dtype. Inactive lanes are zero in every result."""

    traits = traits_def(Pure())

    def check(self) -> None:
        self.check_dtype(self.dtype)
        self.check_same_dtype(self.operands[1], self.dtype)
        self.check_results()

    def check_results(self) -> None:
        for result in self.results:
            if isinstance(result.type, RegType):
                self.check_type("result", result, RegType(self.dtype))


@irdl_op_definition
class ExpSubOp(PairOp):
    """The exponential of a difference, always in `f32`: the bits of `vf.sub` and then `vf.exp`.

    Of `f16` sources it reads the even lanes, or with `layout(one)` the odd ones, and the mask
    governs those source lanes. With `f32` sources both layouts read every lane.

    ```mlir
    %weights = vf.exp_sub %halves, %peak, %mask layout(one) : !vf.reg<f32>
    ```
    """

    name = "vf.exp_sub"
    DTYPES: ClassVar = F16_F32

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    layout = prop_def(CastLayoutAttr, default_value=CastLayoutAttr(CastLayout.ZERO))
    result = result_def(RegType)

    def check_results(self) -> None:
        self.check_type("result", self.result, RegType(DataType.FP32))
        if self.layout.data not in (CastLayout.ZERO, CastLayout.ONE):
            self.reject(f"has no layout {self.layout.data.name}; use ZERO or ONE")


@irdl_op_definition
class MullOp(PairOp):
    """The low and the high word of the 64-bit product, which is signed for `i32`.

    ```mlir
    %low, %high = vf.mull %a, %b, %mask : !vf.reg<i32>, !vf.reg<i32>
    ```
    """

    name = "vf.mull"
    DTYPES: ClassVar = X32

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    low = result_def(RegType)
    high = result_def(RegType)


class CarryOp(PairOp, ABC):
    """A 33-bit sum of words read as unsigned: bit 32 as a mask, then the rest. It ignores CTRL."""

    DTYPES: ClassVar = X32

    lhs = operand_def(RegType)
    rhs = operand_def(RegType)
    carry_in = operand_def(AnyMask)
    mask = opt_operand_def(AnyMask)
    carry = result_def(AnyMask)
    result = result_def(RegType)


@irdl_op_definition
class AddcOp(CarryOp):
    """An addition with carry: `lhs + rhs + carry_in`.

    ```mlir
    %carry, %sum = vf.addc %a, %b, %carry_in, %mask : !vf.mask<b32>, !vf.reg<ui32>
    ```
    """

    name = "vf.addc"


@irdl_op_definition
class SubcOp(CarryOp):
    """A subtraction with borrow: `lhs + ~rhs + carry_in`.

    In both masks a set bit means that there is *no* borrow.
    """

    name = "vf.subc"
