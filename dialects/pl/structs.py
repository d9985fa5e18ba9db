"""Mutable records of scalars, private to a core."""

from abc import ABC
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IntAttr, StringAttr, i64
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_mlir.dialects.base import Op, Violation, constant_int
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.effects import MAY_FAULT, SSBUF, VARIABLES, Effects
from pypto_mlir.dialects.limits import MAX_STRUCT_BYTES
from pypto_mlir.dialects.pl.types import parse_counted, parse_shaped, shaped_text
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidType, OutOfRange, suggestion

SSBUF_BYTES = 4096


def _aligned(offset: int, alignment: int) -> int:
    return (offset + alignment - 1) // alignment * alignment


class Field(NamedTuple):
    """A named member of a struct: a scalar, or an array of them."""

    name: str
    dtype: DataType
    length: int | None = None
    """The number of elements of an array field, or None for a scalar."""

    @property
    def size(self) -> int:
        return self.dtype.size * (self.length or 1)


@dataclass(frozen=True)
class StructSpec:
    """The name and the fields of a struct type."""

    name: str
    fields: tuple[Field, ...]

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Each field's first byte, laid out as in C."""
        offsets, end = dict[str, int](), 0
        for field in self.fields:
            offsets[field.name] = _aligned(end, field.dtype.size)
            end = offsets[field.name] + field.size
        return offsets

    @property
    def size(self) -> int:
        end = self.offsets[self.fields[-1].name] + self.fields[-1].size
        return _aligned(end, max(4, *(field.dtype.size for field in self.fields)))


def _check_size(size: int) -> None:
    if size > MAX_STRUCT_BYTES:
        raise Violation(
            f"a struct or struct array is limited to {MAX_STRUCT_BYTES} bytes, not {size}",
            OutOfRange,
        )


@irdl_attr_definition
class StructType(Data[StructSpec], TypeAttribute):
    """A reference to a record of scalars and arrays: `!pl.struct<"Job", row: i64, gains: 4xf32>`.

    As a kernel's parameter it holds tiling data, of which each core gets a copy.
    """

    name = "pl.struct"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> StructSpec:
        with parser.in_angle_brackets():
            name, fields = parser.parse_str_literal(), list[Field]()
            while parser.parse_optional_punctuation(","):
                label = parser.parse_optional_str_literal() or parser.parse_identifier()
                parser.parse_punctuation(":")
                shape, dtype = parse_shaped(parser)
                if len(shape) > 1 or None in shape:
                    parser.raise_error("a field is a scalar or has one constant length")
                fields.append(Field(label, dtype, *shape))
            return StructSpec(name, tuple(fields))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(StringAttr(self.data.name))
            for name, dtype, length in self.data.fields:
                printer.print_string(", ")
                printer.print_identifier_or_string_literal(name)
                printer.print_string(f": {shaped_text(() if length is None else (length,), dtype)}")

    def verify(self) -> None:
        fields = self.data.fields
        if not fields or len(self.data.by_name) != len(fields):
            raise Violation("a struct needs at least one field, each with a name of its own")
        for name, dtype, length in fields:
            if dtype not in SCALAR_TYPES or (length is not None and length < 1):
                raise Violation(
                    f"field '{name}' must be a scalar or a non-empty array of scalars", InvalidType
                )
        _check_size(self.data.size)


@irdl_attr_definition
class StructArrayType(ParametrizedAttribute, TypeAttribute):
    """A reference to several records: `!pl.struct_array<3, !pl.struct<"Job", row: i64>>`."""

    name = "pl.struct_array"

    length: IntAttr
    element: StructType

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        return parse_counted(parser)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.length.data}, {self.element}>")

    def verify(self) -> None:
        if self.length.data < 1:
            raise Violation(
                f"the length of a struct array must be positive, not {self.length.data}"
            )
        _check_size(struct_bytes(self))


def struct_bytes(type_: StructType | StructArrayType) -> int:
    if isinstance(type_, StructType):
        return type_.data.size
    return type_.length.data * type_.element.data.size


@irdl_op_definition
class MakeStructOp(Op):
    """Allocates a record or an array of them, all zero.

    Running the op again gives the same storage, cleared.

    ```mlir
    %job = pl.make_struct : !pl.struct<"Job", row: i64>
    ```
    """

    name = "pl.make_struct"

    result = result_def(StructType | StructArrayType)

    def effects(self) -> Effects:
        return VARIABLES.allocate_in_place(self.result)


@irdl_op_definition
class CopyStructOp(Op):
    """Overwrites every field of `dst` with that of `src`."""

    name = "pl.copy_struct"

    dst = operand_def(StructType)
    src = operand_def(StructType)

    def verify_(self) -> None:
        self.check_type("source", self.src, self.dst.type)

    def effects(self) -> Effects:
        return [VARIABLES.read(self.src), VARIABLES.write(self.dst)]


def _check_index(op: Op, index: SSAValue, length: int) -> None:
    if (value := constant_int(index)) is not None and not 0 <= value < length:
        op.reject(f"index {value} is out of range [0, {length})", OutOfRange)


@irdl_op_definition
class StructAtOp(Op):
    """A reference to one record of an array. An index outside the array faults."""

    name = "pl.struct_at"

    array = operand_def(StructArrayType)
    index = operand_def(i64)
    result = result_def(StructType)

    def verify_(self) -> None:
        array = cast(StructArrayType, self.array.type)
        self.check_type("result", self.result, array.element)
        _check_index(self, self.index, array.length.data)

    def effects(self) -> Effects:
        return [MAY_FAULT]


class FieldOp(Op, ABC):
    """Accesses a scalar field, or with `index` an element of an array field, which must exist."""

    field = prop_def(StringAttr)

    @property
    def spec(self) -> StructSpec:
        return cast(StructType, self.operands[0].type).data

    def check_field(self, index: SSAValue | None, value: SSAValue) -> None:
        name, fields = self.field.data, self.spec.by_name
        if name not in fields:
            self.reject(f"finds no field '{name}' in '{self.spec.name}'{suggestion(name, fields)}")
        _, dtype, length = fields[name]
        if (index is None) != (length is None):
            self.reject(f"needs an index for an array field and none for a scalar; check '{name}'")
        if index is not None and length:
            _check_index(self, index, length)
        self.check_type("value", value, SCALAR_TYPES[dtype])


@irdl_op_definition
class GetFieldOp(FieldOp):
    """Reads a field of a struct.

    ```mlir
    %gain = pl.get_field %job index(%i) field("gains") : f32
    ```
    """

    name = "pl.get_field"

    struct = operand_def(StructType)
    index = opt_operand_def(i64)
    result = result_def()

    def verify_(self) -> None:
        self.check_field(self.index, self.result)

    def effects(self) -> Effects:
        return [VARIABLES.read(self.struct), *([MAY_FAULT] if self.index else ())]


@irdl_op_definition
class SetFieldOp(FieldOp):
    """Writes a field of a struct."""

    name = "pl.set_field"

    struct = operand_def(StructType)
    value = operand_def()
    index = opt_operand_def(i64)

    def verify_(self) -> None:
        self.check_field(self.index, self.value)

    def effects(self) -> Effects:
        return [VARIABLES.write(self.struct), *([MAY_FAULT] if self.index else ())]


class SsbufOp(Op, ABC):
    """Copies a struct, in C layout, to or from the 4 KiB that a block's cores share.

    Reaching beyond them faults, as does an offset that is no multiple of 4.
    """

    struct = operand_def(StructType)
    offset = operand_def(i64)

    traits = traits_def(InKernel())

    @property
    def size(self) -> int:
        return cast(StructType, self.struct.type).data.size


@irdl_op_definition
class SsbufStoreOp(SsbufOp):
    """Writes a struct to the block's scalar buffer."""

    name = "pl.ssbuf_store"

    def effects(self) -> Effects:
        return [VARIABLES.read(self.struct), SSBUF.write(), MAY_FAULT]


@irdl_op_definition
class SsbufLoadOp(SsbufOp):
    """Overwrites a struct's fields from the block's scalar buffer."""

    name = "pl.ssbuf_load"

    def effects(self) -> Effects:
        return [SSBUF.read(), VARIABLES.write(self.struct), MAY_FAULT]
