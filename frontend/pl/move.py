"""Copies from one tile to another."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.memory import Offsets, check_acc_options
from pypto_mlir.frontend.values import Tile

__all__ = ["insert", "move"]


@pl_operation(dst="dst_tile", src="src_tile")
def move(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Offsets = (),
    *,
    acc_to_vec_mode: Any = None,
    relu_pre_mode: Any = None,
    scale: Any = None,
    phase: Any = None,
) -> None:
    """Copies a tile's elements to the same logical places of another, whatever the layouts.

    `offset` is a `[row, column]` in the tile that is declared larger, or in the source if neither
    is. The other tile's valid shape is then the extent.
    """
    check_acc_options(
        src_tile,
        acc_to_vec_mode=acc_to_vec_mode,
        relu_pre_mode=relu_pre_mode,
        scale=scale,
        phase=phase,
    )
    emitter().op(pl.MoveOp, dst_tile.ssa, src_tile.ssa, scalars.indices(offset, "the offsets"))


@pl_operation(dst="dst_tile", src="src_tile")
def insert(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Offsets,
    *,
    relu_pre_mode: Any = None,
    scale: Any = None,
    phase: Any = None,
) -> None:
    """Copies the source's valid shape to `[row, column]` of the destination."""
    check_acc_options(src_tile, relu_pre_mode=relu_pre_mode, scale=scale, phase=phase)
    emitter().op(pl.InsertOp, dst_tile.ssa, src_tile.ssa, scalars.indices(offset, "the offsets"))
