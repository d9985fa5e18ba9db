"""Printing from threads, which only the host can do.

Each active thread prints once. The text of a block comes barrier by barrier, and between two
barriers thread by thread, under headings such as `=> Block 2, thread 5` with linear indices.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.simt.base import PredicatedOp
from pypto_mlir.dialects.warps import element_of


class PrintingOp(PredicatedOp, ABC):
    """Does for each thread what the `pl` op of the same name does for a core."""


class FormatOp(pl.FormatOp, PrintingOp, ABC):
    """Prints the thread's own scalars by a format."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def printed_type(self, value: SSAValue) -> Attribute:
        return element_of(value.type)


@irdl_op_definition
class PrintfOp(FormatOp):
    """Prints formatted text, and adds no newline.

    ```mlir
    simt.printf [%index, %value] format("x[%d] is %f")
    ```
    """

    name = "simt.printf"
    SOURCE_NAME: ClassVar = pl.PrintfOp.name

    arguments = var_operand_def()
    format = prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        self.check_format(self.format.data, self.arguments)


@irdl_op_definition
class PtoAssertOp(FormatOp):
    """An assertion that prints for each thread in which it fails, and lets the thread carry on.

    ```mlir
    simt.pto_assert %fits[%index] source("index < 64") format("index is %d")
    ```
    """

    name = "simt.pto_assert"
    SOURCE_NAME: ClassVar = pl.PtoAssertOp.name

    condition = operand_def()
    arguments = var_operand_def()
    source = prop_def(StringAttr)
    format = opt_prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        self.check_condition(self.condition)
        self.check_format(self.format.data if self.format else "", self.arguments)


@irdl_op_definition
class DumpDataOp(pl.DumpingOp, PrintingOp):
    """Prints a tensor, the valid region of a tile, or a window that each thread chooses.

    No check takes this for an access, so it shows whatever other threads have written by then.

    ```mlir
    simt.dump_data %table[%row, %c0][%c1, %c8] flag("my row")
    ```
    """

    name = "simt.dump_data"
    SOURCE_NAME: ClassVar = pl.DumpDataOp.name

    data = operand_def(pl.TensorType | pl.TileType)
    offsets = var_operand_def()
    shapes = var_operand_def()
    flag = opt_prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        for value in (*self.offsets, *self.shapes):
            self.check_element("window", value, i64)
        self.check_dump()
