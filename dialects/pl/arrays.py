"""Mutable arrays of scalars, private to a core."""

from abc import ABC
from typing import NamedTuple, cast

from xdsl.dialects.builtin import i64
from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_mlir.dialects.base import Op, Violation, constant_int
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.effects import MAY_FAULT, VARIABLES, Effects
from pypto_mlir.dialects.limits import MAX_STRUCT_BYTES
from pypto_mlir.dialects.pl.types import parse_shaped, shaped_text
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidType, OutOfRange


class ArraySpec(NamedTuple):
    """The length and the dtype of an array type."""

    length: int
    dtype: DataType

    @property
    def size(self) -> int:
        return self.length * self.dtype.size


@irdl_attr_definition
class ArrayType(Data[ArraySpec], TypeAttribute):
    """A reference to a fixed number of scalars: `!pl.array<8xi32>`."""

    name = "pl.array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ArraySpec:
        with parser.in_angle_brackets():
            shape, dtype = parse_shaped(parser)
            if len(shape) != 1 or shape[0] is None:
                parser.raise_error("an array has one constant length")
            return ArraySpec(shape[0], dtype)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{shaped_text((self.data.length,), self.data.dtype)}>")

    def verify(self) -> None:
        length, dtype = self.data
        if dtype not in SCALAR_TYPES:
            raise Violation(f"an array holds scalars, and {dtype!r} is a storage type", InvalidType)
        if length < 1:
            raise Violation(f"the size of an array must be positive, not {length}")
        if self.data.size > MAX_STRUCT_BYTES:
            raise Violation(
                f"an array is limited to {MAX_STRUCT_BYTES} bytes, not {self.data.size}", OutOfRange
            )


def array_spec_of(value: SSAValue) -> ArraySpec:
    return cast(ArrayType, value.type).data


@irdl_op_definition
class MakeArrayOp(Op):
    """Allocates an array. Its elements are undefined, and on the host zero.

    Running the op again gives the same storage, undefined once more.

    ```mlir
    %counts = pl.make_array : !pl.array<8xi32>
    ```
    """

    name = "pl.make_array"

    result = result_def(ArrayType)

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return VARIABLES.allocate_in_place(self.result)


class ItemOp(Op, ABC):
    """Accesses one element of an array. An index outside the array faults."""

    traits = traits_def(InKernel())

    def check_item(self, array: SSAValue, position: SSAValue, value: SSAValue) -> None:
        length, dtype = array_spec_of(array)
        if (index := constant_int(position)) is not None and not 0 <= index < length:
            self.reject(f"index {index} is out of range [0, {length})", OutOfRange)
        self.check_type("value", value, SCALAR_TYPES[dtype])


@irdl_op_definition
class GetItemOp(ItemOp):
    """Reads an element of an array.

    ```mlir
    %count = pl.get_item %counts, %i : i32
    ```
    """

    name = "pl.get_item"

    array = operand_def(ArrayType)
    index = operand_def(i64)
    result = result_def()

    def verify_(self) -> None:
        self.check_item(self.array, self.index, self.result)

    def effects(self) -> Effects:
        return [VARIABLES.read(self.array), MAY_FAULT]


@irdl_op_definition
class SetItemOp(ItemOp):
    """Writes an element of an array.

    ```mlir
    pl.set_item %counts, %i, %count
    ```
    """

    name = "pl.set_item"

    array = operand_def(ArrayType)
    index = operand_def(i64)
    value = operand_def()

    def verify_(self) -> None:
        self.check_item(self.array, self.index, self.value)

    def effects(self) -> Effects:
        return [VARIABLES.write(self.array), MAY_FAULT]
