"""Bitwise logic and shifts on registers. Floats are treated as bit patterns."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def

from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import F8, F16_F32, INTEGERS, NUMBERS, DataType, integer
from pypto_mlir.dialects.vf.base import AnyMask, BinaryOp, LanewiseOp, UnaryOp
from pypto_mlir.dialects.vf.types import RegType
from pypto_mlir.errors import InvalidType, OutOfRange


class BitwiseOp(BinaryOp, ABC):
    """Combines the bits of two registers."""

    DTYPES: ClassVar = (*NUMBERS, *F8, DataType.HF8)


@irdl_op_definition
class AndOp(BitwiseOp):
    """The bitwise and `lhs & rhs`.

    ```mlir
    %both = vf.and %a, %b, %mask : !vf.reg<ui16>
    ```
    """

    name = "vf.and"


@irdl_op_definition
class OrOp(BitwiseOp):
    """The bitwise or `lhs | rhs`."""

    name = "vf.or"


@irdl_op_definition
class XorOp(BitwiseOp):
    """The bitwise exclusive or `lhs ^ rhs`."""

    name = "vf.xor"


@irdl_op_definition
class NotOp(UnaryOp):
    """The bitwise complement `~src`."""

    name = "vf.not"
    DTYPES: ClassVar = (*INTEGERS, *F16_F32)


class ShiftOp(LanewiseOp, ABC):
    """Shifts by an `i64` count, or lane by lane by a signed register of the same width.

    A count at or above the width shifts everything out, and so does a negative one, though a
    negative constant is refused. With `modulo`, the form that `vf-legalize-shifts` leaves, only
    the count's low bits are read.
    """

    DTYPES: ClassVar = INTEGERS

    src = operand_def(RegType)
    count = operand_def()
    mask = opt_operand_def(AnyMask)
    merge = opt_operand_def(RegType)
    modulo = opt_prop_def(UnitAttr)

    def check_sources(self) -> None:
        self.check_same_dtype(self.src, self.dtype)
        signed = RegType(integer(self.dtype.width, signed=True))
        if self.count.type not in (i64, signed):
            self.reject(
                f"needs an integer scalar (i64) or the signed register {signed} as its shift "
                f"count, but got {self.count.type}",
                InvalidType,
            )
        if (count := constant_int(self.count)) is not None and count < 0:
            self.reject(f"has the negative shift count {count}; use 0 or more", OutOfRange)


@irdl_op_definition
class ShiftLeftOp(ShiftOp):
    """The left shift `src << count`. Zeros enter and high bits drop out.

    ```mlir
    %shifted = vf.shift_left %x, %count, %mask : !vf.reg<ui32>
    ```
    """

    name = "vf.shift_left"


@irdl_op_definition
class ShiftRightOp(ShiftOp):
    """The right shift `src >> count`: logical for unsigned lanes, arithmetic for signed ones."""

    name = "vf.shift_right"
