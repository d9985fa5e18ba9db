"""Exponentials, logarithms, square roots and division.

On `f32`, these read a subnormal as a zero of its sign and flush a subnormal result likewise, unless
they have the flag `precision`. On other dtypes the flag changes nothing; `f16` keeps subnormals.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def

from pypto_mlir.dialects.dtypes import F16_F32, X16, X32, X64
from pypto_mlir.dialects.vf.base import BinaryOp, UnaryOp


@irdl_op_definition
class DivOp(BinaryOp):
    """The lane-wise quotient `lhs / rhs`.

    Floats are correctly rounded, and dividing by zero follows IEEE 754. Integers truncate toward
    zero; dividing by zero gives all-one bits, and the most negative value over -1 wraps to itself.

    ```mlir
    %quotient = vf.div %a, %b, %mask precision : !vf.reg<f32>
    ```
    """

    name = "vf.div"
    DTYPES: ClassVar = (*X16, *X32, *X64, *F16_F32)

    precision = opt_prop_def(UnitAttr)


class MathOp(UnaryOp, ABC):
    """A function of one float. Only with `precision` does `f32` keep subnormals."""

    DTYPES: ClassVar = F16_F32

    precision = opt_prop_def(UnitAttr)


@irdl_op_definition
class SqrtOp(MathOp):
    """The correctly rounded square root. -0 gives -0, and a negative number NaN."""

    name = "vf.sqrt"


@irdl_op_definition
class ExpOp(MathOp):
    """The exponential `e ** src`, within 2 ulp.

    Zero gives exactly 1, -inf gives 0 and overflow gives inf. Without `precision`, `f32` gives 0
    below -87.33654, where the result would be subnormal.

    ```mlir
    %power = vf.exp %x, %mask : !vf.reg<f32>
    ```
    """

    name = "vf.exp"


@irdl_op_definition
class LnOp(MathOp):
    """The natural logarithm, within 2 ulp. 1 gives +0, zero -inf and a negative number NaN."""

    name = "vf.ln"


@irdl_op_definition
class Log2Op(MathOp):
    """The logarithm to base 2, with the accuracy and the edge cases of `vf.ln`.

    It is exact for powers of two.
    """

    name = "vf.log2"


@irdl_op_definition
class Log10Op(MathOp):
    """The logarithm to base 10, with the accuracy and the edge cases of `vf.ln`."""

    name = "vf.log10"
