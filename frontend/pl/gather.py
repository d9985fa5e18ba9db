"""Gathers and scatters between tiles."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Tile

__all__ = ["gather", "gatherb", "gathermask", "scatter"]


@pl_operation(k="idx")
def gather(
    out: Tile,
    src: Tile,
    idx: Tile,
    count: Tile | None = None,
    tmp: Tile | None = None,
    *,
    cmp_mode: int = 0,
    offset: Number = 0,
) -> None:
    """Gathers by index with three or four tiles, and by comparison with five.

    `gather(out, src, idx, tmp=None)` sets `out[i, j] = src.flat[idx[i, j] + offset]`.
    `gather(out, src, k, count, tmp)` lists in row `i` of `out` the indices, plus `offset`, at which
    row `i` of `src` equals (`cmp_mode=0`) or exceeds (4) `k.flat[i]`. `count.flat[i]` gets four
    times their number.
    """
    shift = scalars.index(offset, "the offset of pl.gather")
    if count is None or tmp is None:
        # A `tmp` only adds its mutex ids, so `out` can stand for none.
        emitter().op(pl.GatherOp, out.ssa, src.ssa, idx.ssa, (count or tmp or out).ssa, shift)
    else:
        tiles = (tile.ssa for tile in (out, src, idx, count, tmp))
        emitter().op(pl.GatherCompareOp, *tiles, shift, cmp_mode=cmp_mode)


@pl_operation()
def scatter(out: Tile, src: Tile, idx: Tile) -> None:
    """Zeroes `out`, then sets `out.flat[idx[i, j]] = src[i, j]` over the valid shape of `idx`."""
    emitter().op(pl.ScatterOp, out.ssa, src.ssa, idx.ssa)


@pl_operation()
def gatherb(out: Tile, src: Tile, offsets: Tile) -> None:
    """Copies the 32 bytes at byte `offsets[i, k]` of `src` to block `k` of row `i` of `out`."""
    emitter().op(pl.GatherBlocksOp, out.ssa, src.ssa, offsets.ssa)


@pl_operation()
def gathermask(out: Tile, src: Tile, *, pattern_mode: int) -> None:
    """Packs columns of `src` into `out`: modes 1, 2 every second, 3 to 6 every fourth, 7 all."""
    emitter().op(pl.GatherMaskOp, out.ssa, src.ssa, pattern_mode=pattern_mode)
