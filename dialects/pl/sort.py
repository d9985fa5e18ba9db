"""Sorting and merging records, which pair a value with an index."""

from abc import ABC
from typing import Any, ClassVar

from xdsl.dialects.builtin import IntAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from pypto_mlir.dialects.dtypes import F16_F32, DataType
from pypto_mlir.dialects.pl.rowwise import RowwiseOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType
from pypto_mlir.errors import InvalidShape

RECORD_BYTES = 8
SORT_GROUP = 32
MERGE_WAYS = 4
_BLOCK_LEN_UNIT = 64
_MAX_MERGES = 255


class SortingOp(RowwiseOp, ABC):
    """Writes records in descending order of value. NaN comes first, and the two zeros are equal.

    A record is 8 bytes: the value, filled up to 4 bytes with zeros, then a 32-bit index. All
    sources are read before anything is written.
    """

    DTYPES: ClassVar = F16_F32

    def check_run(self, role: str, tile: SSAValue) -> None:
        spec = self.row_major(role, self.DTYPES, tile)
        self.check_same_dtype(tile_type_of(self.operands[0]).data, spec)
        if spec.shape[0] != 1:
            self.reject(f"needs one row in '{role}', but got {list(spec.shape)}", InvalidShape)


@irdl_op_definition
class Sort32Op(SortingOp):
    """Sorts each group of 32 columns in each valid row of `src`, paired with `idx`.

    Of equal values the smaller index comes first. An `idx` of one row serves all rows. A shorter
    last group needs `tmp`, which only the device writes; the op's effects include that write. Only
    records that fit a row of `dst` are written.

    ```mlir
    pl.sort32 %dst, %src, %idx tmp(%tmp)
    ```
    """

    name = "pl.sort32"

    dst = operand_def(TileType)
    src = operand_def(TileType)
    idx = operand_def(TileType)
    tmp = opt_operand_def(TileType)

    def verify_(self) -> None:
        self.check_same_dtype(self.row_major("dst"), self.row_major("src", self.DTYPES))
        self.row_major("idx", (DataType.UINT32,))
        if self.tmp is not None:
            self.vec_tile("tmp")

    def verify_in_kernel(self, kernel: Any) -> None:
        if self.tmp is None:
            remedy = f"pass 'tmp', or use a multiple of {SORT_GROUP}"
            self.check_valid_columns(kernel, "src", lambda n: n % SORT_GROUP == 0, remedy)


@irdl_op_definition
class MergeSortOp(SortingOp):
    """Merges every four sorted runs of `block_len` tile elements into one, at the same place.

    Ties go to the earlier run. Valid columns that do not make up four whole runs are ignored.

    ```mlir
    pl.mrgsort %dst, %src block_len(64)
    ```
    """

    name = "pl.mrgsort"

    dst = operand_def(TileType)
    src = operand_def(TileType)
    block_len = prop_def(IntAttr)

    def verify_(self) -> None:
        self.check_run("dst", self.dst)
        self.check_run("src", self.src)
        length, columns = self.block_len.data, tile_type_of(self.src).shape[1]
        if length <= 0 or length % _BLOCK_LEN_UNIT:
            self.reject(f"has block_len {length}; use a positive multiple of {_BLOCK_LEN_UNIT}")
        if MERGE_WAYS * length > columns:
            self.reject(
                f"needs {MERGE_WAYS} runs of {length} elements, but 'src' has {columns} columns",
                InvalidShape,
            )

    def verify_in_kernel(self, kernel: Any) -> None:
        group = MERGE_WAYS * self.block_len.data
        allowed = range(group, group * _MAX_MERGES + 1, group)
        remedy = f"use 1 to {_MAX_MERGES} times {group}"
        self.check_valid_columns(kernel, "src", allowed.__contains__, remedy)


@irdl_op_definition
class MergeRunsOp(SortingOp):
    """Merges the valid columns of two to four tiles, each of which is one sorted run.

    `tmp` gets as much of the result as fits its declared shape, and `dst` as much as fits its
    valid columns. Ties go to the earlier run. With `exhausted` merging ends once a run is used up.

    ```mlir
    pl.mrgsort2 %dst, %tmp[%first, %second] exhausted
    ```
    """

    name = "pl.mrgsort2"

    dst = operand_def(TileType)
    tmp = operand_def(TileType)
    sources = var_operand_def(TileType)
    exhausted = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        if not 2 <= len(self.sources) <= MERGE_WAYS:
            self.reject(f"merges 2 to {MERGE_WAYS} sources, not {len(self.sources)}")
        self.check_run("dst", self.dst)
        self.check_run("tmp", self.tmp)
        for number, source in enumerate(self.sources):
            self.check_run(f"src{number}", source)
