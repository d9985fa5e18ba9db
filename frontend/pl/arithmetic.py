"""Elementwise arithmetic on tiles."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.reduce import reduce_extreme
from pypto_mlir.frontend.values import Number, Tile, describe
from pypto_mlir.releases import forms

__all__ = [
    "abs",
    "add",
    "adds",
    "and_",
    "div",
    "divs",
    "exp",
    "expands",
    "fill_index",
    "log",
    "maximum",
    "minimum",
    "mul",
    "muls",
    "neg",
    "not_",
    "or_",
    "recip",
    "relu",
    "rem",
    "rsqrt",
    "shl",
    "shr",
    "sqrt",
    "sub",
    "subs",
    "xor",
]


_ROW_MAJOR = (pl.AndOp, pl.SelectOp, pl.AbsOp, pl.ReluOp, pl.ExpOp, pl.LogOp, pl.SqrtOp, pl.RsqrtOp)
"""The ops that no release builds with a DN operand."""
_ROW_MAJOR_BETWEEN_TILES = (
    *(pl.AddOp, pl.SubOp, pl.MulOp, pl.DivOp, pl.MaximumOp, pl.MinimumOp),
    *(pl.ShlOp, pl.ShrOp, pl.XorOp, pl.TileCompareOp),
)
"""Those of which that is known only if no operand is a scalar."""


def _check_layouts(op: pl.ElementwiseOp) -> None:
    operands = [op.target, *op.sources]
    specs = [value.type.data for value in operands if isinstance(value.type, pl.TileType)]
    is_between_tiles = isinstance(op, _ROW_MAJOR_BETWEEN_TILES) and len(specs) == len(operands)
    for spec in specs if is_between_tiles or isinstance(op, _ROW_MAJOR) else ():
        if spec.effective_layout is pl.TensorLayout.DN:
            subject = f"the DN tile {list(spec.shape)} as an operand of `{op.name}`"
            portability.check(forms.COLUMN_OPERAND, subject)


def _scalar_for(cls: type[pl.PipedOp], scalar: Number, dtype: DataType) -> SSAValue:
    # A dtype that the op does not take is left for its verifier to name.
    return scalars.tile_scalar(scalar, dtype if dtype in cls.DTYPES else DataType.FP32)


def emit_elementwise(cls: type[pl.ElementwiseOp], *operands: Tile | Number, **options: Any) -> None:
    """Emits an op on tiles. A scalar is converted to the dtype of the tile just before it."""
    values, dtype = [], DataType.FP32
    for operand in operands:
        if isinstance(operand, Tile):
            dtype = operand.dtype
            values.append(operand.ssa)
        else:
            values.append(_scalar_for(cls, operand, dtype))
    op = emitter().insert(cls.make(*values, **options))
    if op.parent:  # Common code that this core skips has no operands left.
        _check_layouts(op)


def _extreme(
    cls: type[pl.TileBinaryOp], out: Tile, lhs: Tile, rhs: Tile | Number, dim: int | None
) -> None:
    if dim is None:
        emit_elementwise(cls, out, lhs, rhs)
    elif isinstance(rhs, Tile):
        reduce_extreme(cls.name.removeprefix("pl."), out, lhs, rhs, dim)
    else:
        raise InvalidType(f"{cls.name} with 'dim' needs a tile for 'tmp', but got {describe(rhs)}")


@pl_operation()
def add(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs + rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    emit_elementwise(pl.AddOp, out, lhs, rhs)


@pl_operation()
def sub(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs - rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    emit_elementwise(pl.SubOp, out, lhs, rhs)


@pl_operation()
def mul(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs * rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    emit_elementwise(pl.MulOp, out, lhs, rhs)


@pl_operation()
def div(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs / rhs` over the valid shape of `out`. `rhs` may be a scalar.

    Integers truncate toward zero, and dividing one by zero gives 0.
    """
    emit_elementwise(pl.DivOp, out, lhs, rhs)


@pl_operation()
def rem(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs % rhs`, which has the sign of `rhs`, as in Python. `rhs` may be a scalar.

    An integer divisor of zero gives 0.
    """
    emit_elementwise(pl.RemOp, out, lhs, rhs)


@pl_operation()
def adds(out: Tile, lhs: Tile, rhs: Number) -> None:
    """`out = lhs + rhs` for a scalar `rhs`, as `pl.add` computes it."""
    emit_elementwise(pl.AddOp, out, lhs, rhs)


@pl_operation()
def subs(out: Tile, lhs: Tile, rhs: Number) -> None:
    """`out = lhs - rhs` for a scalar `rhs`, as `pl.sub` computes it."""
    emit_elementwise(pl.SubOp, out, lhs, rhs)


@pl_operation()
def muls(out: Tile, lhs: Tile, rhs: Number) -> None:
    """`out = lhs * rhs` for a scalar `rhs`, as `pl.mul` computes it."""
    emit_elementwise(pl.MulOp, out, lhs, rhs)


@pl_operation()
def divs(out: Tile, lhs: Tile, rhs: Number) -> None:
    """`out = lhs / rhs` for a scalar `rhs`, as `pl.div` computes it."""
    emit_elementwise(pl.DivOp, out, lhs, rhs)


@pl_operation(src="lhs", tmp="rhs")
def maximum(out: Tile, lhs: Tile, rhs: Tile | Number, *, dim: int | None = None) -> None:
    """The larger of `lhs` and `rhs`, which may be a scalar. NaN wins.

    With `dim` it reduces `lhs`, to one value per row for 0 or per column for 1, and `rhs` is a
    temporary tile.
    """
    _extreme(pl.MaximumOp, out, lhs, rhs, dim)


@pl_operation(src="lhs", tmp="rhs")
def minimum(out: Tile, lhs: Tile, rhs: Tile | Number, *, dim: int | None = None) -> None:
    """The smaller of `lhs` and `rhs`, which may be a scalar. NaN wins.

    With `dim` it reduces `lhs`, to one value per row for 0 or per column for 1, and `rhs` is a
    temporary tile.
    """
    _extreme(pl.MinimumOp, out, lhs, rhs, dim)


@pl_operation()
def and_(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs & rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    emit_elementwise(pl.AndOp, out, lhs, rhs)


@pl_operation()
def or_(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs | rhs` over the valid shape of `out`. `rhs` may be a scalar."""
    emit_elementwise(pl.OrOp, out, lhs, rhs)


@pl_operation()
def not_(out: Tile, src: Tile) -> None:
    """`out = ~src` over the valid shape of `out`."""
    emit_elementwise(pl.NotOp, out, src)


@pl_operation()
def xor(out: Tile, lhs: Tile, rhs: Tile | Number, tmp: Tile) -> None:
    """`out = lhs ^ rhs`. `rhs` may be a scalar. `tmp` is not touched."""
    emit_elementwise(pl.XorOp, out, lhs, rhs, tmp)


@pl_operation()
def shl(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs << rhs`, by a tile or a scalar. A count outside `[0, width)` shifts all out."""
    emit_elementwise(pl.ShlOp, out, lhs, rhs)


@pl_operation()
def shr(out: Tile, lhs: Tile, rhs: Tile | Number) -> None:
    """`out = lhs >> rhs`, by a tile or a scalar. A count outside `[0, width)` shifts all out."""
    emit_elementwise(pl.ShrOp, out, lhs, rhs)


@pl_operation()
def neg(out: Tile, src: Tile) -> None:
    """`out = -src` over the valid shape of `out`."""
    emit_elementwise(pl.NegOp, out, src)


@pl_operation()
def abs(out: Tile, src: Tile) -> None:
    """`out = |src|` over the valid shape of `out`."""
    emit_elementwise(pl.AbsOp, out, src)


@pl_operation()
def relu(out: Tile, src: Tile) -> None:
    """`out = max(src, 0)` over the valid shape of `out`."""
    emit_elementwise(pl.ReluOp, out, src)


@pl_operation()
def exp(out: Tile, src: Tile) -> None:
    """`out = e ** src` over the valid shape of `out`."""
    emit_elementwise(pl.ExpOp, out, src)


@pl_operation()
def log(out: Tile, src: Tile) -> None:
    """`out = ln(src)` over the valid shape of `out`."""
    emit_elementwise(pl.LogOp, out, src)


@pl_operation()
def sqrt(out: Tile, src: Tile) -> None:
    """`out = sqrt(src)` over the valid shape of `out`."""
    emit_elementwise(pl.SqrtOp, out, src)


@pl_operation()
def rsqrt(out: Tile, src: Tile) -> None:
    """`out = 1 / sqrt(src)` over the valid shape of `out`."""
    emit_elementwise(pl.RsqrtOp, out, src)


@pl_operation()
def recip(out: Tile, src: Tile) -> None:
    """`out = 1 / src` over the valid shape of `out`."""
    emit_elementwise(pl.RecipOp, out, src)


@pl_operation()
def expands(out: Tile, scalar: Number) -> None:
    """Fills the valid region of a Vec tile, or the whole of a Mat tile, with `scalar`."""
    if out.spec.target_memory is pl.MemorySpace.Mat:
        emitter().op(pl.ExpandsMatOp, out.ssa, _scalar_for(pl.ExpandsMatOp, scalar, out.dtype))
    else:
        emit_elementwise(pl.ExpandsOp, out, scalar)


@pl_operation()
def fill_index(out: Tile, start: Number) -> None:
    """`out(0, j) = start + j` over the valid columns of a one-row tile."""
    emit_elementwise(pl.FillIndexOp, out, start)
