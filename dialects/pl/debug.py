"""Printing from a kernel, and stopping it.

The text appears on standard output when the launch has ended, grouped by core. With `located`,
an op's text starts with `[file:line] `. The ops that print may also stand in a vector function,
though the device has them only in kernels.
"""

from abc import ABC
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, cast

from xdsl.dialects.builtin import StringAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    Operand,
    VarOperand,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.conversions import BadFormat, conversions_in
from pypto_mlir.dialects.dtypes import INTEGERS, STORABLE, DataType, scalar_dtype
from pypto_mlir.dialects.effects import (
    CONTROL,
    GLOBAL_MEMORY,
    MAY_FAULT,
    ON_CHIP_MEMORY,
    OUTPUT,
    TILE_DESCRIPTORS,
    Effects,
)
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.types import MemorySpace, PtrType, TensorType, TileType
from pypto_mlir.dialects.pl.views import MakeTensorOp
from pypto_mlir.dialects.placement import Core, InKernel, OnItsCore
from pypto_mlir.errors import InvalidShape, InvalidType, OutOfRange

_TAKES = {
    **dict.fromkeys("diu", ("an integer or a bool", (*INTEGERS, DataType.BOOL))),
    "x": ("an integer", INTEGERS),
    "f": ("f32 (pl.DT_FP32)", (DataType.FP32,)),
    "p": ("a pointer", ()),
}
_PRINTED_BY = {
    MemorySpace.Vec: Core.VECTOR,
    **dict.fromkeys(
        (MemorySpace.Mat, MemorySpace.Acc, MemorySpace.Bias, MemorySpace.Scaling), Core.CUBE
    ),
}
"""The spaces that can be printed, and the kind of core that sees each."""


class FormatOp(Op, ABC):
    """Prints its arguments by a format, as C does, each at its own width.

    `%d` and `%i` read an integer or `i1` as signed, and `%u` as unsigned. `%x` takes an integer,
    `%f` an `f32` and `%p` a pointer. C's flags apply, and a width and a precision up to 256.
    """

    def printed_type(self, value: SSAValue) -> Attribute:
        return value.type

    def check_condition(self, condition: SSAValue) -> None:
        if self.printed_type(condition) != i1:
            self.reject(
                f"needs a bool (i1) for its condition, but got {condition.type}; compare it, "
                "as in `x != 0`",
                InvalidType,
            )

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
            is_pointer = conversion.letter == "p" and isinstance(value.type, PtrType)
            if not is_pointer and scalar_dtype(self.printed_type(value)) not in dtypes:
                self.reject(
                    f"needs {noun} for %{conversion.letter}, but argument {number} is {value.type}",
                    InvalidType,
                )

    def effects(self) -> Effects:
        return [OUTPUT.write()]


@irdl_op_definition
class PrintfOp(FormatOp):
    """Prints formatted text, and adds no newline.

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
    """An assertion that prints when it fails, and lets the kernel carry on.

    It prints `Assertion failed: ` and `source`, then any message on a line of its own.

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
        self.check_condition(self.condition)
        self.check_format(self.format.data if self.format else "", self.arguments)


@irdl_op_definition
class TrapOp(Op):
    """Aborts the kernel with a fault: the launch raises, after showing what has been printed.

    ```mlir
    pl.trap
    ```
    """

    name = "pl.trap"

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return [CONTROL.write(), MAY_FAULT]


@irdl_op_definition
class CheckStatusOp(Op):
    """Faults unless the status, which an AI-CPU kernel is about to return, is 0.

    ```mlir
    pl.check_status %status
    ```
    """

    name = "pl.check_status"

    status = operand_def(i64)

    traits = traits_def(InKernel())

    def effects(self) -> Effects:
        return [CONTROL.write(), MAY_FAULT]


class DumpingOp(Op, ABC):
    """Prints the elements of `data`, or those of a window, as a table under a heading."""

    DTYPES: ClassVar = STORABLE

    if TYPE_CHECKING:  # A thread's indices have other types, so each op defines these itself.
        data: Operand
        offsets: VarOperand
        shapes: VarOperand
        flag: StringAttr | None
        located: UnitAttr | None

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def data_type(self) -> TensorType | TileType:
        return cast(TensorType | TileType, self.data.type)

    @property
    def rank(self) -> int:
        return 2 if isinstance(self.data_type, TileType) else len(self.data_type.shape)

    def check_dump(self) -> None:
        data = self.data_type
        self.check_dtype(data.dtype)
        if isinstance(data, TileType):
            if data.space not in _PRINTED_BY:
                self.reject(
                    f"cannot print a tile in {data.space.name}; print the Mat tile that it is "
                    "filled from"
                )
        elif data.dtype.width < 8:
            self.reject(
                f"cannot print a tensor of the 4-bit type {data.dtype.keyword}; view it as ui8",
                InvalidType,
            )
        if self.offsets or self.shapes:
            self._check_window(self.rank)

    def _check_window(self, rank: int) -> None:
        if not len(self.offsets) == len(self.shapes) == rank:
            self.reject(
                f"has {len(self.offsets)} offsets and {len(self.shapes)} shapes for rank {rank}; "
                "give both, with one entry per axis, or neither",
                InvalidShape,
            )
        for offset in map(constant_int, self.offsets):
            if offset is not None and offset < 0:
                self.reject(f"has offset {offset}, but offsets must be non-negative", OutOfRange)
        for size in map(constant_int, self.shapes):
            if size is not None and size <= 0:
                self.reject(f"has {size} in its shapes, but sizes must be positive", InvalidShape)
        view = self.data.owner
        last = view.strides[-1] if isinstance(view, MakeTensorOp) and view.strides else None
        if last is not None and (stride := constant_int(last)) not in (None, 1):
            self.reject(f"needs an innermost stride of 1 for a window, not {stride}; dump it whole")

    def effects(self) -> Effects:
        if isinstance(self.data.type, TensorType):
            return [GLOBAL_MEMORY.read(self.data), OUTPUT.write(), MAY_FAULT]
        reads = [ON_CHIP_MEMORY.read(self.data), TILE_DESCRIPTORS.read(self.data)]
        return [*reads, OUTPUT.write(), MAY_FAULT]


@irdl_op_definition
class DumpDataOp(DumpingOp, PipedOp):
    """Prints a tensor, the valid region of a tile, or the part at given offsets and sizes.

    The tile is in Vec, Mat, Acc, Bias or Scaling. One of a convolution is shown as a matrix:
    filters as `[K, N]`, and an image with a row for each run of channels. The values come row by
    row or, with `as_stored`, in the order of their addresses, in lines of the same length.

    `flag` is a label for a line of its own. `accumulator` says that the tensor holds a copy of an
    Acc tile. As in a transfer, nothing is clipped to the shape: beyond a tensor's buffer elements
    read as zero and warn, and leaving on-chip memory faults. A size of zero or less prints no rows.

    ```mlir
    pl.dump_data %x[%row, %column][%rows, %columns] flag("scores")
    pl.dump_data %tile[][]
    ```
    """

    name = "pl.dump_data"
    CONV_OPERAND: ClassVar = "data"

    data = operand_def(TensorType | TileType)
    offsets = var_operand_def(i64)
    shapes = var_operand_def(i64)
    flag = opt_prop_def(StringAttr)
    accumulator = opt_prop_def(UnitAttr)
    as_stored = opt_prop_def(UnitAttr)
    located = opt_prop_def(UnitAttr)

    traits = traits_def(OnItsCore())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.S

    def misplacement(self, core: Core) -> str | None:
        if isinstance(data := self.data.type, TileType):
            return self.only_on(_PRINTED_BY.get(data.space), core)
        return self.only_on(Core.CUBE if self.accumulator else None, core)

    def verify_(self) -> None:
        self.check_dump()
