"""Gathers and scatters."""

from xdsl.ir import SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import SIGNED, DataType, integer
from pypto_mlir.dialects.vf import DataCopyMode
from pypto_mlir.errors import InvalidArgument
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Pointer, Register, Tile
from pypto_mlir.frontend.vf.operands import cast_mask, reinterpret
from pypto_mlir.releases import forms

__all__ = ["gather", "scatter"]

_GATHERS: dict[DataCopyMode, type[vf.IndexedLoadOp]] = {
    DataCopyMode.NORM: vf.GatherOp,
    DataCopyMode.DATA_BLOCK_LOAD: vf.GatherBlocksOp,
}


def _unsigned(index: Register) -> SSAValue:
    if index.dtype not in SIGNED:
        return index.ssa
    return reinterpret(index, integer(index.dtype.width, signed=False)).ssa


@vf_operation(tile="src")
def gather(
    src: Tile | Pointer | Register,
    index: Register,
    preg: Mask | None = None,
    /,
    *,
    data_copy_mode: DataCopyMode | None = None,
) -> Register:
    """`src[index[i]]` in each active lane, and 0 in the others. Indices are unsigned.

    From a tile they count elements, or with DATA_BLOCK_LOAD the bytes to each of 8 blocks. From a
    register they wrap around, and there is no mask.
    """
    if isinstance(src, Register):
        if preg is not None or data_copy_mode is not None:
            raise InvalidArgument("vf.gather from a register takes no mask and no data_copy_mode")
        return Register(
            emitter().value(vf.GatherLanesOp, src.ssa, _unsigned(index), to=src.ssa.type)
        )
    if preg is None:
        raise InvalidArgument("vf.gather from a tile needs a mask")
    cls = _GATHERS.get(data_copy_mode or DataCopyMode.NORM)
    if cls is None:
        raise InvalidArgument(
            "vf.gather does not take DATA_BLOCK_COPY; gather blocks with DATA_BLOCK_LOAD"
        )
    mask = cast_mask(preg, cls.lane_bytes(src.dtype, index.dtype))
    result_type = vf.RegType(cls.result_dtype(src.dtype))
    return Register(emitter().value(cls, src.ssa, _unsigned(index), mask, to=result_type))


@vf_operation()
def scatter(tile: Tile | Pointer, src: Register, index: Register, preg: Mask, /) -> None:
    """`tile[index[i]] = src[i]` for each active lane. 8-bit data comes from the even lanes."""
    mask = cast_mask(preg, vf.ScatterOp.lane_bytes(tile.dtype, index.dtype))
    emitter().op(vf.ScatterOp, tile.ssa, _unsigned(index), src.ssa, mask)
    if src.dtype is DataType.INT32:
        portability.check(forms.SIGNED_SCATTER)
