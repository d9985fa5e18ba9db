"""Printing from a kernel, and stopping it.

The text appears on standard output when the launch has ended, grouped by core. With `located`,
an op's text starts with `[file:line] `.
"""

from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, UnitAttr, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.conversions import BadFormat, conversions_in
from pypto_mlir.dialects.dtypes import INTEGERS, DataType, scalar_dtype
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidType

_TAKES = {
    **dict.fromkeys("diu", ("an integer or a bool", (*INTEGERS, DataType.BOOL))),
    "x": ("an integer", INTEGERS),
    "f": ("f32 (pl.DT_FP32)", (DataType.FP32,)),
    "p": ("a pointer", ()),
}


class FormatOp(Op, ABC):
    """Prints its arguments by a format, as C does, each at its own width.

    `%d` and `%i` read an integer or `i1` as signed, and `%u` as unsigned. `%x` takes an integer,
    `%f` an `f32` and `%p` a pointer. C's flags apply, and a width and a precision up to 256.
    """

    traits = traits_def(InKernel())

    def check_format(self, text: str, arguments: Sequence[SSAValue]) -> None:
        try:
            conversions = conversions_in(text)
        except BadFormat as error:
            self.reject(str(error))
        if len(conversions) != len(arguments):
            self.reject(
                f"has {len(conversions)} conversion(s) in its format but {len(arguments)} "
                "argument(s); give one for each"
            )
        for number, (conversion, value) in enumerate(zip(conversions, arguments, strict=True), 1):
            noun, dtypes = _TAKES[conversion.letter]
            if scalar_dtype(value.type) not in dtypes:
                self.reject(
                    f"needs {noun} for %{conversion.letter}, but argument {number} is {value.type}",
                    InvalidType,
                )


@irdl_op_definition
class PrintfOp(FormatOp):
    """Prints, and adds no newline.

    ```mlir
    pl.printf [%row, %scale] format("row %d: %8.3f") located
    ```
    """

    name = "pl.printf"

    arguments = var_operand_def()
    format = prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        self.check_format(self.format.data, self.arguments)


@irdl_op_definition
class PtoAssertOp(FormatOp):
    """Unless the condition holds, prints `Assertion failed: ` and `source`, then any message on a
    line of its own. The kernel carries on.

    ```mlir
    pl.pto_assert %fits[%count] source("count <= 64") format("count is %d")
    ```
    """

    name = "pl.pto_assert"

    condition = operand_def()
    arguments = var_operand_def()
    source = prop_def(StringAttr)
    format = opt_prop_def(StringAttr)
    located = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        if self.condition.type != i1:
            self.reject(
                f"needs a bool (i1) for its condition, but got {self.condition.type}; compare it, "
                "as in `x != 0`",
                InvalidType,
            )
        self.check_format(self.format.data if self.format else "", self.arguments)


@irdl_op_definition
class TrapOp(Op):
    """Faults: the launch raises, after showing what has been printed.

    ```mlir
    pl.trap
    ```
    """

    name = "pl.trap"

    traits = traits_def(InKernel())
