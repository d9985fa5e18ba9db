"""Padding and transposing tiles."""

from enum import Enum, auto
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, prop_def

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.rowwise import UP_TO_32_BITS, RowwiseOp
from pypto_mlir.dialects.pl.tiles import MakeTileOp
from pypto_mlir.dialects.pl.types import TilePad, TileType
from pypto_mlir.errors import InvalidShape, NotSupported


class FillPadMode(Enum):
    NORMAL = auto()
    EXPAND = auto()
    INPLACE = auto()


@irdl_attr_definition
class FillPadModeAttr(KeywordAttr[FillPadMode]):
    name = "pl.fillpad_mode"


def _share_address(first: SSAValue, second: SSAValue) -> bool | None:
    """Whether two tiles start at one address, or None if only the run can tell."""
    if first is second:
        return True
    if isinstance(first.owner, MakeTileOp) and isinstance(second.owner, MakeTileOp):
        return first.owner.addr == second.owner.addr
    return None


@irdl_op_definition
class FillPadOp(RowwiseOp):
    """Copies the valid region of `src`, and pads the rest of the declared shape of `out`.

    The value is the `pad` of `out`; for floats, `max` and `min` are the infinities, or the
    limits of a format that has none. An empty `src` leaves only padding. The declared shapes are
    equal, except that with `expand` `out` may be larger. The addresses are equal only with
    `inplace`. 4-bit elements take only the pad `zero`, and ND tiles.

    ```mlir
    pl.fillpad %out, %src mode(expand)
    ```
    """

    name = "pl.fillpad"
    DTYPES: ClassVar = (*UP_TO_32_BITS, *(dtype for dtype in DataType if dtype.width == 4))

    out = operand_def(TileType)
    src = operand_def(TileType)
    mode = prop_def(FillPadModeAttr, default_value=FillPadModeAttr(FillPadMode.NORMAL))

    def verify_(self) -> None:
        out, src, mode = self.row_major("out", self.DTYPES), self.row_major("src"), self.mode.data
        self.check_same_width(out, src)
        if out.pad is TilePad.null:
            self.reject("has no value to pad with; give 'out' the pad zero, max or min")
        if out.dtype.width < 8 and out.pad is not TilePad.zero:
            self.reject(f"cannot pad 4-bit elements with {out.pad.name}; use zero", NotSupported)
        if out.dtype.width < 8 and 1 in (out.shape[1], src.shape[1]):
            self.reject("on a column of 4-bit elements is not supported; use ND", NotSupported)
        shapes = f"'out' is {list(out.shape)} and 'src' is {list(src.shape)}"
        if out.shape[0] < src.shape[0] or out.shape[1] < src.shape[1]:
            self.reject(f"cannot shrink a tile, but {shapes}", InvalidShape)
        if out.shape != src.shape and mode is not FillPadMode.EXPAND:
            self.reject(
                f"in mode {mode.name} needs equal shapes, but {shapes}; use EXPAND", InvalidShape
            )
        shared = _share_address(self.out, self.src)
        if shared and mode is not FillPadMode.INPLACE:
            self.reject(f"in mode {mode.name} got tiles at one address; use INPLACE")
        if shared is False and mode is FillPadMode.INPLACE:
            self.reject("in mode INPLACE got tiles at different addresses; use NORMAL")


@irdl_op_definition
class TransposeOp(RowwiseOp):
    """Transposes the valid region of `src`: `out[j, i] = src[i, j]`."""

    name = "pl.transpose"
    DTYPES: ClassVar = UP_TO_32_BITS

    out = operand_def(TileType)
    src = operand_def(TileType)

    def verify_(self) -> None:
        self.check_same_dtype(self.row_major("out"), self.row_major("src", self.DTYPES))
        if self.out is self.src:
            self.reject("cannot work in place; give 'out' a tile of its own")
