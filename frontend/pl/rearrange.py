"""Padding and transposing tiles."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import FillPadMode
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Tile

__all__ = ["FillPadMode", "fillpad", "transpose"]


@pl_operation()
def fillpad(out: Tile, src: Tile, *, mode: FillPadMode = FillPadMode.NORMAL) -> None:
    """Copies the valid region of `src`, and fills the rest of `out` with the pad value of `out`."""
    emitter().op(pl.FillPadOp, out.ssa, src.ssa, mode=mode)


@pl_operation()
def transpose(out: Tile, src: Tile) -> None:
    """`out[j, i] = src[i, j]` over the valid shape of `src`."""
    emitter().op(pl.TransposeOp, out.ssa, src.ssa)
