"""Combining a tile with one value per row or per column."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.arithmetic import emit_elementwise
from pypto_mlir.frontend.values import Tile

__all__ = [
    "col_expand_div",
    "col_expand_mul",
    "col_expand_sub",
    "expand_add",
    "expand_div",
    "expand_expdif",
    "expand_max",
    "expand_min",
    "expand_mul",
    "expand_sub",
    "row_expand_div",
    "row_expand_mul",
    "row_expand_sub",
]


@pl_operation()
def expand_add(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = src + scalar`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandAddOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_sub(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = src - scalar`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandSubOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_mul(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = src * scalar`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandMulOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_div(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = src / scalar`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandDivOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_max(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = max(src, scalar)`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandMaxOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_min(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = min(src, scalar)`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandMinOp, out, src, scalar, dim=dim)


@pl_operation()
def expand_expdif(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    """`out = exp(src - scalar)`, where `scalar` is a column (`dim=0`) or a row (`dim=1`)."""
    emit_elementwise(pl.ExpandExpDifOp, out, src, scalar, dim=dim)


@pl_operation()
def row_expand_sub(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src - scalar`, with one value per row: `pl.expand_sub` with `dim=0`."""
    emit_elementwise(pl.ExpandSubOp, out, src, scalar, dim=0)


@pl_operation()
def row_expand_mul(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src * scalar`, with one value per row: `pl.expand_mul` with `dim=0`."""
    emit_elementwise(pl.ExpandMulOp, out, src, scalar, dim=0)


@pl_operation()
def row_expand_div(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src / scalar`, with one value per row: `pl.expand_div` with `dim=0`."""
    emit_elementwise(pl.ExpandDivOp, out, src, scalar, dim=0)


@pl_operation()
def col_expand_sub(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src - scalar`, with one value per column: `pl.expand_sub` with `dim=1`."""
    emit_elementwise(pl.ExpandSubOp, out, src, scalar, dim=1)


@pl_operation()
def col_expand_mul(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src * scalar`, with one value per column: `pl.expand_mul` with `dim=1`."""
    emit_elementwise(pl.ExpandMulOp, out, src, scalar, dim=1)


@pl_operation()
def col_expand_div(out: Tile, src: Tile, scalar: Tile) -> None:
    """`out = src / scalar`, with one value per column: `pl.expand_div` with `dim=1`."""
    emit_elementwise(pl.ExpandDivOp, out, src, scalar, dim=1)
