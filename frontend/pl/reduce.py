"""Reductions of each row or each column of a tile. `dim` is the reverse of NumPy's `axis`."""

from enum import Enum, auto

from pypto_mlir.dialects import pl
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Tile
from pypto_mlir.releases import forms

__all__ = [
    "ReduceMode",
    "argmax",
    "argmin",
    "col_max",
    "col_min",
    "col_sum",
    "prod",
    "row_max",
    "row_min",
    "row_sum",
    "sum",
]

_EXTREMES = {"maximum": pl.ReduceMaxOp, "minimum": pl.ReduceMinOp}


class ReduceMode(Enum):
    """Three kinds of reduction. No operation takes one: each has a function of its own."""

    SUM = auto()
    MAX = auto()
    MIN = auto()


def _reduce(cls: type[pl.ReductionOp], out: Tile, src: Tile, tmp: Tile, dim: int) -> None:
    emitter().op(cls, out.ssa, src.ssa, tmp.ssa, dim=dim)


def _find(cls: type[pl.ArgReductionOp], out: Tile, src: Tile, tmp: Tile | None, dim: int) -> None:
    # A `tmp` only adds its mutex ids, so `out` can stand for none.
    _reduce(cls, out, src, tmp or out, dim)
    if tmp is None:
        portability.check(forms.ARGMAX_WITHOUT_TMP)


def reduce_extreme(name: str, out: Tile, src: Tile, tmp: Tile, dim: int) -> None:
    """Emits the reduction that `pl.maximum` or `pl.minimum` is when it is given `dim`."""
    _reduce(_EXTREMES[name], out, src, tmp, dim)


@pl_operation()
def sum(out: Tile, src: Tile, tmp: Tile, *, dim: int = 0) -> None:
    """Sums each valid row of `src` into `out[i, 0]`, or with `dim=1` each column."""
    _reduce(pl.ReduceSumOp, out, src, tmp, dim)


@pl_operation()
def prod(out: Tile, src: Tile, tmp: Tile, *, dim: int = 0) -> None:
    """Multiplies each valid row of `src` into `out[i, 0]`, or with `dim=1` each column."""
    _reduce(pl.ReduceProdOp, out, src, tmp, dim)


@pl_operation()
def argmax(out: Tile, src: Tile, tmp: Tile | None = None, *, dim: int = 0) -> None:
    """The first index of the largest element in each valid row, or with `dim=1` column."""
    _find(pl.ArgMaxOp, out, src, tmp, dim)


@pl_operation()
def argmin(out: Tile, src: Tile, tmp: Tile | None = None, *, dim: int = 0) -> None:
    """The first index of the smallest element in each valid row, or with `dim=1` column."""
    _find(pl.ArgMinOp, out, src, tmp, dim)


@pl_operation()
def row_sum(out: Tile, src: Tile, tmp: Tile) -> None:
    """The sum of each valid row: `pl.sum` with `dim=0`."""
    _reduce(pl.ReduceSumOp, out, src, tmp, 0)


@pl_operation()
def row_max(out: Tile, src: Tile, tmp: Tile) -> None:
    """The maximum of each valid row: `pl.maximum` with `dim=0`."""
    _reduce(pl.ReduceMaxOp, out, src, tmp, 0)


@pl_operation()
def row_min(out: Tile, src: Tile, tmp: Tile) -> None:
    """The minimum of each valid row: `pl.minimum` with `dim=0`."""
    _reduce(pl.ReduceMinOp, out, src, tmp, 0)


@pl_operation()
def col_sum(out: Tile, src: Tile, tmp: Tile) -> None:
    """The sum of each valid column: `pl.sum` with `dim=1`."""
    _reduce(pl.ReduceSumOp, out, src, tmp, 1)


@pl_operation()
def col_max(out: Tile, src: Tile, tmp: Tile) -> None:
    """The maximum of each valid column: `pl.maximum` with `dim=1`."""
    _reduce(pl.ReduceMaxOp, out, src, tmp, 1)


@pl_operation()
def col_min(out: Tile, src: Tile, tmp: Tile) -> None:
    """The minimum of each valid column: `pl.minimum` with `dim=1`."""
    _reduce(pl.ReduceMinOp, out, src, tmp, 1)
