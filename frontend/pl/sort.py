"""Sorting and merging 8-byte records of a value and an index, in descending order of value."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Tile
from pypto_mlir.releases import meanings

__all__ = ["mrgsort", "mrgsort2", "sort32"]


@pl_operation()
def sort32(dst: Tile, src: Tile, idx: Tile, tmp: Tile | None = None) -> None:
    """Sorts each 32 columns of `src`, paired with `idx`. A shorter last group needs `tmp`."""
    emitter().op(pl.Sort32Op, dst.ssa, src.ssa, idx.ssa, tmp=tmp and tmp.ssa)


@pl_operation()
def mrgsort(dst: Tile, src: Tile, *, block_len: int) -> None:
    """Merges every four sorted runs of `block_len` tile elements into one."""
    emitter().op(pl.MergeSortOp, dst.ssa, src.ssa, block_len=block_len)


@pl_operation()
def mrgsort2(
    src0: Tile,
    src1: Tile,
    dst: Tile,
    tmp: Tile,
    src2: Tile | None = None,
    src3: Tile | None = None,
    *,
    exhausted: bool = False,
) -> None:
    """Merges two to four sorted runs into `tmp`, and copies the top records to `dst`.

    With `exhausted`, merging stops once any source runs out. Release 2026.08 takes the first four
    tiles as `(dst, src0, tmp, src1)`, whatever their keywords.
    """
    portability.note_difference(meanings.MRGSORT2)
    if portability.meaning_of(meanings.MRGSORT2) is meanings.MergeOperands.DESTINATION_FIRST:
        dst, src0, tmp, src1 = src0, src1, dst, tmp
    sources = [tile.ssa for tile in (src0, src1, src2, src3) if tile is not None]
    emitter().op(pl.MergeRunsOp, dst.ssa, tmp.ssa, sources, exhausted=exhausted)
