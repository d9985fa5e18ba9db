"""Combining a tile with one value per row or per column."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
)

from pypto_mlir.dialects.dtypes import F16_F32, NUMBERS
from pypto_mlir.dialects.pl.arithmetic import ElementwiseOp
from pypto_mlir.dialects.pl.types import TileType


class ExpandOp(ElementwiseOp, ABC):
    """A broadcasting op, which combines a tile with one value per row or per column.

    `out(i, j) = src(i, j) op scalar(i, 0)`, or with `dim(1)`, `op scalar(0, j)`.
    """

    DTYPES: ClassVar = NUMBERS

    out = operand_def(TileType)
    src = operand_def(TileType)
    scalar = operand_def(TileType)
    dim = prop_def(IntAttr, default_value=IntAttr(0))

    def verify_(self) -> None:
        super().verify_()
        if self.dim.data not in (0, 1):
            self.reject(
                f"has dim {self.dim.data}; use 0 for a value per row or 1 for one per column"
            )


@irdl_op_definition
class ExpandAddOp(ExpandOp):
    """Adds to each element the value of its row or column."""

    name = "pl.expand_add"


@irdl_op_definition
class ExpandSubOp(ExpandOp):
    """Subtracts from each element the value of its row or column.

    ```mlir
    pl.expand_sub %out, %src, %row dim(1)
    ```
    """

    name = "pl.expand_sub"


@irdl_op_definition
class ExpandMulOp(ExpandOp):
    """Multiplies each element by the value of its row or column."""

    name = "pl.expand_mul"


@irdl_op_definition
class ExpandDivOp(ExpandOp):
    """Divides each element by the value of its row or column, as `pl.div` does."""

    name = "pl.expand_div"


@irdl_op_definition
class ExpandMaxOp(ExpandOp):
    """The maximum of each element and the value of its row or column. NaN wins."""

    name = "pl.expand_max"


@irdl_op_definition
class ExpandMinOp(ExpandOp):
    """The minimum of each element and the value of its row or column. NaN wins."""

    name = "pl.expand_min"


@irdl_op_definition
class ExpandExpDifOp(ExpandOp):
    """The exponential of what `pl.expand_sub` gives, with that difference rounded first."""

    name = "pl.expand_expdif"
    DTYPES: ClassVar = F16_F32
