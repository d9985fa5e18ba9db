"""Constant data that is indexed at run time."""

from typing import Any, Self, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    f32,
    i32,
)
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, Pure, SymbolOpInterface, SymbolTable

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.effects import Effects
from pypto_mlir.dialects.limits import MAX_TABLE_ENTRIES
from pypto_mlir.dialects.warps import INDEX, check_warps, element_of
from pypto_mlir.errors import InvalidType, OutOfRange


@irdl_op_definition
class TableOp(Op):
    """A constant array of scalars, which all functions of the module can read with `pl.lookup`.

    The entries are `i1`, `i8`, `i16`, `i32` or `i64`. A table of `f32` holds their bits as `i32`,
    so that its text keeps every NaN.

    ```mlir
    pl.table @squares array<i32: 0, 1, 4, 9>
    ```
    """

    name = "pl.table"

    sym_name = prop_def(StringAttr)
    entries = prop_def(DenseArrayBase)

    traits = traits_def(HasParent(ModuleOp), SymbolOpInterface())

    def verify_(self) -> None:
        type_ = self.entries.elt_type
        if not (isinstance(type_, IntegerType) and scalar_dtype(type_)):
            self.reject(f"holds i1, i8, i16, i32 or i64, not {type_}", InvalidType)
        if not 0 < len(self.entries) <= MAX_TABLE_ENTRIES:
            self.reject(f"holds 1 to {MAX_TABLE_ENTRIES} entries, not {len(self.entries)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"sym_name": parser.parse_symbol_name(), "entries": parser.parse_attribute()}
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        printer.print_string(" ")
        printer.print_attribute(self.entries)
        printer.print_op_attributes(self.attributes)

    def effects(self) -> Effects:
        return []


@irdl_op_definition
class LookupOp(Op):
    """The entry of a `pl.table` at `start + index`.

    The result has the type of the entries, or is `f32` for `i32`. An index that is negative or
    leads past the end gives the last entry; a `pl.check_index` before it makes that a fault.

    ```mlir
    %square = pl.lookup %index table(@squares) : i32
    ```
    """

    name = "pl.lookup"

    index = operand_def(INDEX)
    table = prop_def(SymbolRefAttr)
    start = prop_def(IntAttr, default_value=IntAttr(0))
    result = result_def()

    traits = traits_def(Pure())

    @property
    def entries(self) -> DenseArrayBase[Any]:
        return cast(TableOp, SymbolTable.lookup_symbol(self, self.table)).entries

    def verify_(self) -> None:
        if not isinstance(SymbolTable.lookup_symbol(self, self.table), TableOp):
            self.reject(f"names {self.table}, which is not a table")
        check_warps(self)
        entries, type_ = self.entries, element_of(self.result.type)
        if entries.elt_type != (i32 if type_ == f32 else type_):
            self.reject(
                f"cannot read {self.result.type} from a table of {entries.elt_type}", InvalidType
            )
        if not 0 <= self.start.data < len(entries):
            self.reject(f"starts at entry {self.start.data} of {len(entries)}", OutOfRange)
