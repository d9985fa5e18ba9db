"""Elementwise arithmetic on tiles."""

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Tile

__all__ = ["add"]


def _binary(cls: type[pl.TileBinaryOp], out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    second = rhs.ssa if isinstance(rhs, Tile) else scalars.lane_scalar(rhs, out.dtype)
    emitter().op(cls, out.ssa, lhs.ssa, second)


@pl_operation()
def add(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs + rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    _binary(pl.AddOp, out, lhs, rhs)
