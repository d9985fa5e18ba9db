"""Loads that fold two axes of a tensor into one of a Mat tile.

Each index of the outer axis gives a slab: an ordinary matrix, with a line for each index of the
inner axis. The slabs follow each other in the tile.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects import arith

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.emit.types import MAX_STEP
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Matrix, flat_index

Copier = Callable[[Matrix, Matrix, Val, Val], None]
"""Copies some rows and columns to the first matrix from the second."""


class Fold(NamedTuple):
    side: int
    """The tile's axis that both tensor axes run along."""
    lines: Val
    """The lines of a slab, which is at least 1."""
    step: Val
    """The elements from one slab to the next."""

    @staticmethod
    def of(cx: FunctionContext, op: pl.TransferOp) -> "Fold":
        assert op.fold_axis is not None
        tensor, side = cx.lowered[op.tensor], int(op.transposes)
        step = tensor.strides[op.fold_axis].clamp(-MAX_STEP, MAX_STEP)
        return Fold(side, tensor.extents[op.axes[side]].clamp(1, MAX_EXTENT), step)

    def slabs_for(self, length: Val) -> Val:
        """How many slabs some lines of the tile come from. The length is not negative."""
        return (length + (self.lines - 1)).apply(arith.DivUIOp, self.lines)


def copy_slabs(
    cx: FunctionContext, op: pl.TransferOp, dst: Matrix, src: Matrix, shape: list[Val], copy: Copier
) -> None:
    """Fills a positive shape of `dst`. `src` is the first slab."""
    side, lines, step = Fold.of(cx, op)
    inner = op.axes[side]
    extent = cx.lowered[op.tensor].extents[inner]
    message = f"{op.name} folds axis {inner}, whose extent is {{0}}; that must be positive"
    cx.require(extent > 0, message, extent)
    length, zero = shape[side].smin(MAX_EXTENT), cx.constant(0)
    line_step = (src.rows, src.columns)[side].step
    follow_each_other = flat_index([lines], [line_step], zero).eq(step)
    at_once = follow_each_other.select(length, lines)

    def copy_slab(first: Val) -> None:
        index = first.apply(arith.DivUIOp, lines)
        corner, part = [zero, zero], list(shape)
        corner[side], part[side] = first, (length - first).smin(at_once)
        slab = src._replace(start=flat_index([index], [step], src.start))
        copy(dst.shifted(*corner), slab, *part)

    cx.for_(0, length, at_once, copy_slab, plain=True)
