"""Layout maps: where element (i, j) of a tile or a tensor lies.

In every layout that is a term for `i` plus a term for `j`, so a `Matrix` is two `Axis` values on
some memory. `lowering.library.layout_copy` moves elements between any two of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pypto_mlir.dialects.pl import MemorySpace, TensorLayout
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.types import Memory

FAR = 1 << 56
"""An offset beyond every buffer, small enough that adding a matrix's span cannot wrap."""
MAX_EXTENT = 1 << 21
"""An extent of more elements than any on-chip space holds."""

SPACE_OFFSETS = {MemorySpace.Vec: abi.VEC_OFFSET, **abi.CUBE_OFFSETS}
"""Where each space starts in a core's memory."""


def flat_index(indices: Sequence[Val], strides: Sequence[Operand], start: Val) -> Val:
    """`start` plus each index times its stride, clamped. In 64 bits it could wrap into range."""
    terms = [pair for pair in zip(indices, strides, strict=True) if pair[0].known != 0]
    if not terms:
        return start
    total = start.resize(128, signed=True)
    for index, stride in terms:
        total += index.resize(128, signed=True) * start.like(stride).resize(128, signed=True)
    return total.clamp(-FAR, FAR).resize(64)


def round_up(value: Val, multiple: int) -> Val:
    return (value + (multiple - 1)) & -multiple


class Axis(NamedTuple):
    """The layout of one axis: blocks `step` elements apart, of `block` indices `inner` apart."""

    step: Val
    block: int = 1
    """The indices in a block, a power of two."""
    inner: int = 1
    first: Operand = 0
    """The offset of index 0 in its block."""

    def split(self, index: Val) -> tuple[Val, Operand]:
        """The block of an index, and its offset there."""
        if self.block == 1:
            return index, 0
        index += self.first
        return index >> (self.block.bit_length() - 1), index & (self.block - 1)

    def position(self, index: Val) -> Val:
        block, offset = self.split(index)
        return block * self.step + offset * self.inner


class Matrix(NamedTuple):
    """A two-dimensional view of memory in any layout."""

    space: MemorySpace
    width: int
    """The bits of an element."""
    memory: Memory
    start: Val
    """The elements from the memory's origin to the first block."""
    rows: Axis
    columns: Axis

    def transposed(self) -> "Matrix":
        return self._replace(rows=self.columns, columns=self.rows)

    def shifted(self, row: Val, column: Val) -> "Matrix":
        """The matrix whose element (0, 0) is this one's (row, column)."""
        (row_block, top), (column_block, left) = self.rows.split(row), self.columns.split(column)
        steps = [self.rows.step, self.columns.step]
        return self._replace(
            start=flat_index([row_block, column_block], steps, self.start),
            rows=self.rows._replace(first=top),
            columns=self.columns._replace(first=left),
        )


MIRRORED = (TensorLayout.DN, TensorLayout.ZN, TensorLayout.NN)
"""The layouts that are, byte for byte, ND, NZ or ZZ of the transposed matrix."""


def axes_of(layout: TensorLayout, pitch: Val, strip: int) -> tuple[Axis, Axis]:
    """The row and column axes of a layout. `strip` is the width of an NZ strip, C0."""
    if layout in (TensorLayout.ND, TensorLayout.DN):
        rows, columns = Axis(pitch), Axis(pitch.like(1))
    elif layout in (TensorLayout.NZ, TensorLayout.ZN):
        rows, columns = Axis(pitch.like(strip)), Axis(pitch * strip, strip)
    else:
        rows, columns = Axis(round_up(pitch, 2) * 16, 16, inner=2), Axis(pitch.like(32), 2)
    return (columns, rows) if layout in MIRRORED else (rows, columns)
