"""Cumulative histograms of the rows of a tile."""

from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.rowwise import RowwiseOp
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.errors import InvalidShape

HISTOGRAM_BINS = 256


@irdl_op_definition
class HistogramOp(RowwiseOp):
    """A cumulative histogram of each valid row of `src`.

    `dst[i, b]` becomes the number of counted elements of row `i` with a key up to `b`. With
    `is_msb` the key is the top byte, and all elements count. Otherwise it is the low byte, and the
    other bytes must match: `idx[i, 0]` for ui16, and from the top `idx[0, 0]`, `idx[1, 0]` and
    `idx[2, 0]` for ui32.

    ```mlir
    pl.histogram %dst, %src, %idx is_msb
    ```
    """

    name = "pl.histogram"
    DTYPES: ClassVar = (DataType.UINT16, DataType.UINT32)

    dst = operand_def(TileType)
    src = operand_def(TileType)
    idx = operand_def(TileType)
    is_msb = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        dst, src = self.row_major("dst", (DataType.UINT32,)), self.row_major("src", self.DTYPES)
        idx = self.row_major("idx", (DataType.UINT8,))
        if dst.shape[1] < HISTOGRAM_BINS:
            self.reject(
                f"needs at least {HISTOGRAM_BINS} columns in 'dst', but got {dst.shape[1]}",
                InvalidShape,
            )
        is_short = src.dtype is DataType.UINT16
        fits = idx.shape[1] == 1 if is_short else idx.shape[0] == 3
        if self.is_msb is None and not fits:
            self.reject(
                f"of the low bytes of {src.dtype.keyword} needs an 'idx' of shape "
                f"{'[R, 1]' if is_short else '[3, C]'}, but got {list(idx.shape)}",
                InvalidShape,
            )
