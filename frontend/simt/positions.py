"""The place of a thread in its warp, its block and the grid."""

from typing import Any

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import simt_operation
from pypto_mlir.frontend.values import Constant, NamedValues, Scalar

__all__ = [
    "block_dim",
    "block_idx",
    "grid_dim",
    "lane_id",
    "linear_thread_idx",
    "thread_idx",
    "warp_size",
]


def _coordinates(cls: type[simt.CoordinateOp]) -> tuple[Any, ...]:
    values = (emitter().value(cls, axis=axis, to=i32) for axis in simt.Axis)
    return NamedValues.of(("x", "y", "z"), (Scalar(value, DataType.UINT32) for value in values))


@simt_operation()
def thread_idx() -> tuple[Any, ...]:
    """The thread's coordinates in its block, as the UINT32 fields `x`, `y` and `z`."""
    return _coordinates(simt.ThreadIdxOp)


@simt_operation()
def block_dim() -> tuple[Any, ...]:
    """The block's sizes in threads, as the UINT32 fields `x`, `y` and `z`."""
    return _coordinates(simt.BlockDimOp)


@simt_operation()
def block_idx() -> tuple[Any, ...]:
    """The block's coordinates in the grid. Under an entry, `x` is `pl.get_block_idx()`."""
    return _coordinates(simt.BlockIdxOp)


@simt_operation()
def grid_dim() -> tuple[Any, ...]:
    """The grid's sizes in blocks. Under an entry, `x` is the number of vector cores started."""
    return _coordinates(simt.GridDimOp)


@simt_operation()
def linear_thread_idx() -> Scalar:
    """The thread's UINT32 number in its block, in which x counts fastest."""
    return Scalar(emitter().value(simt.LinearThreadIdxOp, to=i32), DataType.UINT32)


@simt_operation()
def lane_id() -> Scalar:
    """The thread's INT32 number in its warp: its linear index modulo 32."""
    return Scalar(emitter().value(simt.LaneIdOp, to=i32), DataType.INT32)


@simt_operation()
def warp_size() -> Constant:
    """The number of lanes in a warp: the INT32 32."""
    return Constant(WARP_SIZE, DataType.INT32)
