"""Reductions of each row or each column of a tile."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    INTEGERS,
    NUMBERS,
    X8,
    X16,
    X32,
    X64,
    DataType,
    DTypes,
    listing,
)
from pypto_mlir.dialects.pl.rowwise import RowwiseOp
from pypto_mlir.dialects.pl.types import TensorLayout, TileSpec, TileType
from pypto_mlir.errors import InvalidShape, InvalidType


class ReductionOp(RowwiseOp, ABC):
    """Reduces the valid region of `src`, and leaves `tmp` untouched.

    `dim(0)` gives one result per row, in column 0 of `out`. `dim(1)` gives one per column, in
    row 0. All of `src` is read before `out` is written.
    """

    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    ROW_DTYPES: ClassVar[DTypes]
    """The members of `DTYPES` that `dim(0)` takes."""

    out = operand_def(TileType)
    src = operand_def(TileType)
    tmp = operand_def(TileType)
    dim = prop_def(IntAttr)

    def verify_(self) -> None:
        if (dim := self.dim.data) not in (0, 1):
            self.reject(f"has dim {dim}; use 0 for a result per row or 1 for one per column")
        out, src = self.vec_tile("out"), self.row_major("src")
        self.vec_tile("tmp")
        self.check_dtype(src.dtype)
        if dim == 0 and src.dtype not in self.ROW_DTYPES:
            self.reject(
                f"does not take {src.dtype.keyword} with dim 0; use one of "
                f"{listing(self.ROW_DTYPES)}",
                InvalidType,
            )
        if dim == 1 or out.effective_layout is not TensorLayout.DN:
            self.row_major("out")
        if dim == 1 and out.shape[1] == 1 < src.shape[1]:
            self.reject(
                f"with dim 1 writes a row, but 'out' is the column {list(out.shape)}; "
                "dim 0 gives one result per row",
                InvalidShape,
            )
        self.check_result(out, src)

    def check_result(self, out: TileSpec, src: TileSpec) -> None:
        self.check_same_dtype(out, src)


@irdl_op_definition
class ReduceSumOp(ReductionOp):
    """The sum of each row or column, with every addition rounded or wrapped in the tile's dtype.

    A row is summed in pieces of 256 bytes, each as a tree of neighbours, and the pieces are added
    left to right. A column starts with row 0, adds rows (1 + 2), (3 + 4) and so on, then a
    leftover row. `dim(0)` takes i16, i32, i64, ui64, f16 and f32.

    ```mlir
    pl.reduce_sum %out, %src, %tmp dim(0)
    ```
    """

    name = "pl.reduce_sum"
    SOURCE_NAME: ClassVar = "pl.sum"
    DTYPES: ClassVar = NUMBERS
    ROW_DTYPES: ClassVar = (DataType.INT16, DataType.INT32, *X64, *F16_F32)


@irdl_op_definition
class ReduceProdOp(ReductionOp):
    """The product of each row or column, in the order and with the roundings of `pl.reduce_sum`.

    `dim(0)` takes i16, i32, f16 and f32.
    """

    name = "pl.reduce_prod"
    SOURCE_NAME: ClassVar = "pl.prod"
    DTYPES: ClassVar = (*X16, *X32, *FLOATS)
    ROW_DTYPES: ClassVar = (DataType.INT16, DataType.INT32, *F16_F32)


class ExtremeReductionOp(ReductionOp, ABC):
    """Reduces each row (`dim(0)`) or column (`dim(1)`) of the valid region of `src` to an extreme.

    NaN wins, and +0 is above -0. `dim(0)` does not take bf16. `tmp` is untouched.
    """

    DTYPES: ClassVar = NUMBERS
    ROW_DTYPES: ClassVar = (*INTEGERS, *F16_F32)


@irdl_op_definition
class ReduceMaxOp(ExtremeReductionOp):
    """The largest element of each row or column."""

    name = "pl.reduce_max"
    SOURCE_NAME: ClassVar = "pl.maximum"


@irdl_op_definition
class ReduceMinOp(ExtremeReductionOp):
    """The smallest element of each row or column."""

    name = "pl.reduce_min"
    SOURCE_NAME: ClassVar = "pl.minimum"


class ArgReductionOp(ReductionOp, ABC):
    """Finds an extreme in each row (`dim(0)`) or column (`dim(1)`) of the valid region of `src`.

    NaN wins, the two zeros are equal, and a tie gives the lowest index. `out` holds 32-bit
    integers, or with `dim(1)` also 16-bit ones. `dim(0)` takes no 8-bit `src`. `tmp` is untouched.
    """

    DTYPES: ClassVar = (*X8, *X16, *X32, *FLOATS)
    ROW_DTYPES: ClassVar = (*X16, *X32, *FLOATS)

    def check_result(self, out: TileSpec, src: TileSpec) -> None:
        if out.dtype not in (allowed := (*X16, *X32) if self.dim.data else X32):
            self.reject(
                f"with dim {self.dim.data} cannot write indices as {out.dtype.keyword}; "
                f"use one of {listing(allowed)}",
                InvalidType,
            )


@irdl_op_definition
class ArgMaxOp(ArgReductionOp):
    """The index of the largest element of each row or column."""

    name = "pl.argmax"


@irdl_op_definition
class ArgMinOp(ArgReductionOp):
    """The index of the smallest element of each row or column."""

    name = "pl.argmin"
