"""Cumulative histograms of the rows of a tile."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Tile

__all__ = ["histogram"]


@pl_operation()
def histogram(dst: Tile, src: Tile, idx: Tile, *, is_msb: bool) -> None:
    """`dst[i, b]` counts the elements in row `i` of `src` whose key is at most `b`.

    The key is the top byte, or without `is_msb` the low byte of elements whose other bytes
    match `idx`.
    """
    emitter().op(pl.HistogramOp, dst.ssa, src.ssa, idx.ssa, is_msb=is_msb)
