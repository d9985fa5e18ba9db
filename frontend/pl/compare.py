"""Comparing tiles, and choosing between them by the result."""

from enum import Enum, auto

from pypto_mlir.dialects import pl
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.arithmetic import emit_elementwise
from pypto_mlir.frontend.values import Number, Tile

__all__ = ["CompareMode", "eq", "ge", "gt", "le", "lt", "ne", "select"]


class CompareMode(Enum):
    """The six comparisons. No operation takes one: each has a function of its own."""

    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()


@pl_operation()
def eq(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs == rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.EqOp, out, lhs, rhs)


@pl_operation()
def ne(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs != rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.NeOp, out, lhs, rhs)


@pl_operation()
def lt(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs < rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.LtOp, out, lhs, rhs)


@pl_operation()
def le(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs <= rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.LeOp, out, lhs, rhs)


@pl_operation()
def gt(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs > rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.GtOp, out, lhs, rhs)


@pl_operation()
def ge(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """Sets a bit of the UINT8 tile `out` to `lhs >= rhs`, for each valid element of `lhs`."""
    emit_elementwise(pl.GeOp, out, lhs, rhs)


@pl_operation()
def select(out: Tile, mask: Tile, lhs: Tile, rhs: Tile | Number, tmp: Tile) -> None:
    """`lhs` where a comparison set the bit of `mask`, else `rhs`, which may be a scalar."""
    emit_elementwise(pl.SelectOp, out, mask, lhs, rhs, tmp)
