"""Loading and storing registers."""

from enum import Enum
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import DataCopyMode, LoadDist, StoreDist
from pypto_mlir.errors import InvalidArgument, InvalidOperation, NotSupported
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_target, vf_operation
from pypto_mlir.frontend.values import Mask, Number, Pointer, Register, Tile, add_offset
from pypto_mlir.frontend.vf.operands import retag

__all__ = ["load_align", "store_align"]

Address = Tile | Pointer
Offset = Number | tuple[Any, ...]


@add_offset.register
def _offset(base: Tile | Pointer, offset: Any) -> Pointer:
    if not emitter().in_vector_function:
        raise InvalidOperation("`tile + offset` can only be used inside @pl.vector_function")
    count = scalars.index(offset, "a pointer's offset")
    result = emitter().value(vf.OffsetOp, base.ssa, count, to=vf.PtrType(base.dtype))
    return Pointer(result, base.columns)


def _elements(base: Address, offset: Offset) -> SSAValue:
    if isinstance(offset, tuple):
        if len(offset) != 2:
            raise InvalidArgument(
                f"an offset is a number or [row, column], not {len(offset)} values"
            )
        row, column = offset
        offset = scalars.binary("+", scalars.binary("*", row, base.columns), column)
    return scalars.index(offset, "the offset")


def _check_plain(name: str, dist: Enum, post_update: bool, data_copy_mode: Enum) -> None:
    for keyword, member in (("dist", dist), ("data_copy_mode", data_copy_mode)):
        if member.name != "NORM":
            raise NotSupported(f"{name} with {keyword}={member.name} is not supported")
    if post_update:
        raise NotSupported(f"{name} with post_update=True is not supported")


@vf_operation()
def load_align(
    tile: Address,
    offset: Offset | Mask = 0,
    *,
    dist: LoadDist = LoadDist.NORM,
    dtype: DataType | None = None,
    post_update: bool = False,
    block_stride: Number | None = None,
    repeat_stride: Number | None = None,
    data_copy_mode: DataCopyMode = DataCopyMode.NORM,
) -> Register:
    """The 256 bytes at a 32-byte aligned place. `offset` counts the tile's elements."""
    _check_plain("vf.load_align", dist, post_update, data_copy_mode)
    if isinstance(offset, Mask):
        raise InvalidArgument("vf.load_align takes a mask only in block mode")
    if isinstance(current_target.get().old_value(), Mask):
        raise NotSupported("vf.load_align into a name that holds a mask is not supported")
    result_type = vf.RegType(dtype or tile.dtype)
    return Register(
        emitter().value(vf.LoadAlignOp, tile.ssa, _elements(tile, offset), to=result_type)
    )


@vf_operation()
def store_align(
    tile: Address,
    src: Register,
    preg: Mask,
    offset: Offset = 0,
    *,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
    data_copy_mode: DataCopyMode = DataCopyMode.NORM,
    block_stride: Number | None = None,
    repeat_stride: Number | None = None,
) -> None:
    """Writes the active lanes at a 32-byte aligned place, and leaves the other bytes alone."""
    _check_plain("vf.store_align", dist, post_update, data_copy_mode)
    mask = retag(preg, src.dtype.size)
    emitter().op(vf.StoreAlignOp, tile.ssa, _elements(tile, offset), src.ssa, mask)
