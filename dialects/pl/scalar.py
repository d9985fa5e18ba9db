"""The scalar ops whose edge cases `arith` leaves undefined. The others are `arith`'s own."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def, traits_def
from xdsl.traits import Pure

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.dtypes import INTEGERS, DataType, scalar_dtype
from pypto_mlir.dialects.effects import MAY_FAULT, Effects
from pypto_mlir.dialects.warps import INDEX, check_warps, element_of
from pypto_mlir.errors import InvalidType


class ScalarOp(Op, ABC):
    """An op on scalars. Integers are signed unless the op says `unsigned`."""

    unsigned = opt_prop_def(UnitAttr)

    def dtype_of(self, value: SSAValue) -> DataType:
        dtype = scalar_dtype(element_of(value.type), unsigned=bool(self.unsigned))
        if dtype is None:
            self.reject(f"works on scalars, not {value.type}", InvalidType)
        return dtype


@irdl_op_definition
class ConvertOp(ScalarOp):
    """Converts a scalar as C does.

    Integers extend or wrap, narrower floats round to nearest even, and `i1` is `source != 0`.
    A float becomes an integer by truncation, keeping the low bits of a value that fits 64 bits;
    larger ones saturate there, and NaN gives 0. `unsigned` describes the source if that is an
    integer, and the result otherwise.

    ```mlir
    %wide = pl.convert %byte unsigned : i64
    ```
    """

    name = "pl.convert"

    source = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        check_warps(self)
        self.dtype_of(self.source)
        self.dtype_of(self.result)


class CheckedBinaryOp(ScalarOp, ABC):
    """Combines two scalars of the result's type, and faults where that has no meaning."""

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()

    def verify_(self) -> None:
        check_warps(self)
        self.check_dtype(self.dtype_of(self.result))
        self.check_type("left operand", self.lhs, self.result.type)
        self.check_type("right operand", self.rhs, self.result.type)

    def effects(self) -> Effects:
        rhs, dtype = constant_int(self.rhs), self.dtype_of(self.result)
        if isinstance(self, FloorDivOp | ModOp):
            is_total = dtype.is_float() or bool(rhs)
        elif isinstance(self, PowOp):
            is_total = not dtype.is_signed() or (rhs is not None and rhs >= 0)
        else:
            is_total = rhs is not None and 0 <= rhs < dtype.width
        return [] if is_total else [MAY_FAULT]


@irdl_op_definition
class FloorDivOp(CheckedBinaryOp):
    """Floor division, as Python's `//`. An integer division by zero faults."""

    name = "pl.floordiv"
    DTYPES: ClassVar = (*INTEGERS, DataType.FP32)


@irdl_op_definition
class ModOp(CheckedBinaryOp):
    """The remainder, as Python's `%`: the result has the divisor's sign.

    An integer division by zero faults.
    """

    name = "pl.mod"
    DTYPES: ClassVar = (*INTEGERS, DataType.FP32)


@irdl_op_definition
class PowOp(CheckedBinaryOp):
    """The power `lhs ** rhs`. Integers wrap, and a negative integer exponent faults.

    Floats follow C's `powf`, so a negative base with a fractional exponent gives NaN.
    """

    name = "pl.pow"
    DTYPES: ClassVar = (*INTEGERS, DataType.FP32)


@irdl_op_definition
class LShiftOp(CheckedBinaryOp):
    """The left shift `lhs << rhs`. A count that is negative or not below the width faults."""

    name = "pl.lshift"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class RShiftOp(CheckedBinaryOp):
    """The right shift `lhs >> rhs`, arithmetic unless `unsigned`.

    The count is checked as for `pl.lshift`.
    """

    name = "pl.rshift"
    DTYPES: ClassVar = INTEGERS


class RoundingOp(ScalarOp, ABC):
    """Rounds an `f32` to a whole number, which is still an `f32`. Infinities carry over."""

    DTYPES: ClassVar = (DataType.FP32,)

    source = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def verify_(self) -> None:
        check_warps(self)
        self.check_dtype(self.dtype_of(self.result))
        self.check_type("source", self.source, self.result.type)


@irdl_op_definition
class FloorOp(RoundingOp):
    """The largest whole number that is not above `source`.

    ```mlir
    %whole = pl.floor %x : f32
    ```
    """

    name = "pl.floor"


@irdl_op_definition
class CeilOp(RoundingOp):
    """The smallest whole number that is not below `source`. Between -1 and 0 that is -0."""

    name = "pl.ceil"


@irdl_op_definition
class CheckIndexOp(Op):
    """A bounds check, which faults unless `0 <= index < length`.

    ```mlir
    pl.check_index %index, %length
    ```
    """

    name = "pl.check_index"

    index = operand_def(INDEX)
    length = operand_def(INDEX)

    def verify_(self) -> None:
        check_warps(self)

    def effects(self) -> Effects:
        return [MAY_FAULT]
