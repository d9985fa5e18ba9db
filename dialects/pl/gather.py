"""Gathers and scatters between tiles."""

from typing import Any, ClassVar

from xdsl.dialects.builtin import IntAttr, i64
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from pypto_mlir.dialects.dtypes import F16_F32, X16, X32, DataType
from pypto_mlir.dialects.pl.rowwise import UP_TO_32_BITS, WHOLE_BYTES, RowwiseOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType

GATHER_RELATIONS = {0: "eq", 4: "gt"}
GATHER_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
"""For each `pattern_mode`, the first column kept and the step."""


@irdl_op_definition
class GatherOp(RowwiseOp):
    """Gathers elements: `out[i, j] = src.flat[idx[i, j] + offset]` over the valid region of `out`.

    `idx` holds 16- or 32-bit integers, and 32-bit ones for 64-bit data. An index may leave `src`;
    outside Vec memory it reads zero. `tmp` is untouched.

    ```mlir
    pl.gather %out, %src, %idx, %tmp, %offset
    ```
    """

    name = "pl.gather"
    DTYPES: ClassVar = WHOLE_BYTES

    out = operand_def(TileType)
    src = operand_def(TileType)
    idx = operand_def(TileType)
    tmp = operand_def(TileType)
    offset = operand_def(i64)

    def verify_(self) -> None:
        src = self.row_major("src", self.DTYPES)
        self.check_same_dtype(self.row_major("out"), src)
        self.row_major("idx", X32 if src.dtype.size == 8 else (*X16, *X32))
        self.vec_tile("tmp")


@irdl_op_definition
class GatherCompareOp(RowwiseOp):
    """Lists, for each valid row `i` of `src`, the elements that compare true with `k.flat[i]`.

    `cmp_mode` is 0 (equal) or 4 (greater), and `k` holds the bits of the thresholds. Row `i` of
    `out` gets the flat index of each hit plus `offset`, in rising order, and `count.flat[i]` gets
    four times their number. Hits that would land outside Vec memory are dropped.

    ```mlir
    pl.gather_compare %out, %src, %k, %count, %tmp, %offset cmp_mode(4)
    ```
    """

    name = "pl.gather_compare"
    SOURCE_NAME: ClassVar = "pl.gather"
    DTYPES: ClassVar = (*X16, *X32, *F16_F32)

    out = operand_def(TileType)
    src = operand_def(TileType)
    k = operand_def(TileType)
    count = operand_def(TileType)
    tmp = operand_def(TileType)
    offset = operand_def(i64)
    cmp_mode = prop_def(IntAttr)

    def verify_(self) -> None:
        self.row_major("out", X32)
        self.row_major("src", self.DTYPES)
        self.row_major("k", (DataType.UINT16, DataType.UINT32))
        self.row_major("count", X32)
        self.vec_tile("tmp")
        if self.cmp_mode.data not in GATHER_RELATIONS:
            self.reject(f"has cmp_mode {self.cmp_mode.data}; use 0 (equal) or 4 (greater)")


@irdl_op_definition
class ScatterOp(RowwiseOp):
    """Zeroes all of `out`, then sets `out.flat[idx[i, j]] = src[i, j]` where `idx` is valid.

    Of equal indices the last wins. `idx` holds 16-bit integers for 8- and 16-bit data, otherwise
    32-bit ones. An index may leave `out`; outside Vec memory its write is dropped.
    """

    name = "pl.scatter"
    DTYPES: ClassVar = WHOLE_BYTES

    out = operand_def(TileType)
    src = operand_def(TileType)
    idx = operand_def(TileType)

    def verify_(self) -> None:
        src = self.row_major("src", self.DTYPES)
        self.check_same_dtype(self.row_major("out"), src)
        self.row_major("idx", X16 if src.dtype.size <= 2 else X32)


@irdl_op_definition
class GatherBlocksOp(RowwiseOp):
    """Fills the valid region of `out` with 32-byte blocks.

    Block `k` of row `i` comes from byte `offsets[i, k]` of `src`. One that leaves Vec memory
    reads as zeros.
    """

    name = "pl.gatherb"
    DTYPES: ClassVar = UP_TO_32_BITS

    out = operand_def(TileType)
    src = operand_def(TileType)
    offsets = operand_def(TileType)

    def verify_(self) -> None:
        self.check_same_dtype(self.row_major("out"), self.row_major("src", self.DTYPES))
        self.row_major("offsets", (DataType.UINT32,))


@irdl_op_definition
class GatherMaskOp(RowwiseOp):
    """Packs some columns of the valid region of `src` consecutively from the start of `out`.

    `pattern_mode` keeps: 1 `0::2`, 2 `1::2`, 3 `0::4`, 4 `1::4`, 5 `2::4`, 6 `3::4`, 7 all.
    Only the widths of the two dtypes must match.

    ```mlir
    pl.gathermask %out, %src pattern_mode(1)
    ```
    """

    name = "pl.gathermask"
    DTYPES: ClassVar = WHOLE_BYTES

    out = operand_def(TileType)
    src = operand_def(TileType)
    pattern_mode = prop_def(IntAttr)

    def verify_(self) -> None:
        self.check_same_width(self.row_major("out"), self.row_major("src", self.DTYPES))
        if self.pattern_mode.data not in GATHER_PATTERNS:
            self.reject(f"has pattern_mode {self.pattern_mode.data}; use 1 to 7")

    def verify_in_kernel(self, kernel: Any) -> None:
        declared = tile_type_of(self.out).shape[1]
        self.check_valid_columns(kernel, "out", declared.__eq__, f"all {declared} must be valid")
