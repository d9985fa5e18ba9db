"""Copies from one tile to another."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.accumulator import ReluPreMode, Scale, STPhase, conversion
from pypto_mlir.frontend.pl.memory import Offsets
from pypto_mlir.frontend.values import Tile

__all__ = ["insert", "move"]


def _warn_of_raw_rows(dst: Tile, src: Tile) -> None:
    layout = dst.spec.effective_layout
    if (
        (src.spec.effective_layout, dst.spec.target_memory)
        == (pl.TensorLayout.ND, pl.MemorySpace.Mat)
        and layout in (pl.TensorLayout.NZ, pl.TensorLayout.ZN)
        and dst.spec.shape[0] > 1
    ):
        emitter().warn(
            f"the rows of an ND tile are copied to Mat as they are, not repacked as {layout.name}; "
            "first pl.move them to an NZ tile in Vec"
        )


@pl_operation(dst="dst_tile", src="src_tile")
def move(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Offsets = (),
    *,
    acc_to_vec_mode: pl.AccToVecMode | None = None,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    phase: STPhase | None = None,
) -> None:
    """Copies a tile's elements to the same logical places of another, whatever the layouts.

    `offset` is a `[row, column]` in the tile that is declared larger, or in the source if neither
    is. The other tile's valid shape is then the extent. Out of Mat, it fills the destination.

    The keywords are for an Acc source, which is converted as in `pl.store`. `acc_to_vec_mode` says
    which vector core gets the data, or how it is split between the two.
    """
    corner, options = (
        scalars.indices(offset, "the offsets"),
        conversion(relu_pre_mode, scale, phase),
    )
    emitter().op(pl.MoveOp, dst_tile.ssa, src_tile.ssa, corner, mode=acc_to_vec_mode, **options)
    _warn_of_raw_rows(dst_tile, src_tile)


@pl_operation(dst="dst_tile", src="src_tile")
def insert(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Offsets,
    *,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    phase: STPhase | None = None,
) -> None:
    """Copies the source's valid shape to `[row, column]` of the destination."""
    corner, options = (
        scalars.indices(offset, "the offsets"),
        conversion(relu_pre_mode, scale, phase),
    )
    emitter().op(pl.InsertOp, dst_tile.ssa, src_tile.ssa, corner, **options)
    _warn_of_raw_rows(dst_tile, src_tile)
