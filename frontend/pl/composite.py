"""Tile ops of several steps, each of them rounded."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import RoundMode
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.arithmetic import emit_elementwise
from pypto_mlir.frontend.values import Number, Tile

__all__ = [
    "add_relu",
    "add_relu_cast",
    "addc",
    "axpy",
    "fused_mul_add",
    "fused_mul_add_relu",
    "mul_add_dst",
    "mul_cast",
    "partadd",
    "partmax",
    "partmin",
    "partmul",
    "sub_relu",
    "sub_relu_cast",
]


def _then_cast(
    cls: type[pl.FusedCastOp],
    out: Tile,
    lhs: Tile,
    rhs: Tile,
    target_type: DataType,
    mode: RoundMode,
) -> None:
    if target_type is not out.dtype:
        raise InvalidType(
            f"{cls.name} has target_type {target_type!r}, but 'out' holds {out.dtype!r}; "
            "make them the same"
        )
    emit_elementwise(cls, out, lhs, rhs, mode=mode)


@pl_operation()
def add_relu(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """`out = relu(lhs + rhs)`. Overwrites `lhs` with `lhs + rhs`."""
    emit_elementwise(pl.AddReluOp, out, lhs, rhs)


@pl_operation()
def sub_relu(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """`out = relu(lhs - rhs)`. Overwrites `lhs` with `lhs - rhs`."""
    emit_elementwise(pl.SubReluOp, out, lhs, rhs)


@pl_operation()
def add_relu_cast(
    out: Tile,
    lhs: Tile,
    rhs: Tile,
    *,
    target_type: DataType,
    mode: RoundMode = RoundMode.CAST_ROUND,
) -> None:
    """Overwrites `lhs` with `relu(lhs + rhs)`, and casts that to `out`, a tile of `target_type`."""
    _then_cast(pl.AddReluCastOp, out, lhs, rhs, target_type, mode)


@pl_operation()
def sub_relu_cast(
    out: Tile,
    lhs: Tile,
    rhs: Tile,
    *,
    target_type: DataType,
    mode: RoundMode = RoundMode.CAST_ROUND,
) -> None:
    """Overwrites `lhs` with `relu(lhs - rhs)`, and casts that to `out`, a tile of `target_type`."""
    _then_cast(pl.SubReluCastOp, out, lhs, rhs, target_type, mode)


@pl_operation()
def mul_cast(
    out: Tile,
    lhs: Tile,
    rhs: Tile,
    *,
    target_type: DataType,
    mode: RoundMode = RoundMode.CAST_ROUND,
) -> None:
    """Overwrites `lhs` with `lhs * rhs`, and casts that to `out`, a tile of `target_type`."""
    _then_cast(pl.MulCastOp, out, lhs, rhs, target_type, mode)


@pl_operation()
def mul_add_dst(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """`out = lhs * rhs + out`, rounded twice. Overwrites `lhs` with the product."""
    emit_elementwise(pl.MulAddDstOp, out, lhs, rhs)


@pl_operation()
def fused_mul_add(out: Tile, lhs: Tile, rhs: Tile) -> None:
    """`out = out * lhs + rhs`, rounded twice."""
    emit_elementwise(pl.FusedMulAddOp, out, lhs, rhs)


@pl_operation()
def fused_mul_add_relu(out: Tile, a: Tile, b: Tile) -> None:
    """`out = relu(out * a + b)`, rounded twice."""
    emit_elementwise(pl.FusedMulAddReluOp, out, a, b)


@pl_operation()
def addc(out: Tile, a: Tile, b: Tile, c: Tile) -> None:
    """`out = (a + b) + c`."""
    emit_elementwise(pl.AddcOp, out, a, b, c)


@pl_operation()
def axpy(out: Tile, src: Tile, alpha: Number) -> None:
    """`out = alpha * src + out`, rounded once. `alpha` takes the dtype of `src`."""
    emit_elementwise(pl.AxpyOp, out, src, alpha)


@pl_operation()
def partadd(out: Tile, src0: Tile, src1: Tile) -> None:
    """The sum where both sources are valid; where only one is, a copy of it."""
    emit_elementwise(pl.PartAddOp, out, src0, src1)


@pl_operation()
def partmul(out: Tile, src0: Tile, src1: Tile) -> None:
    """The product where both sources are valid; where only one is, a copy of it."""
    emit_elementwise(pl.PartMulOp, out, src0, src1)


@pl_operation()
def partmax(out: Tile, src0: Tile, src1: Tile) -> None:
    """The larger where both sources are valid; where only one is, a copy of it."""
    emit_elementwise(pl.PartMaxOp, out, src0, src1)


@pl_operation()
def partmin(out: Tile, src0: Tile, src1: Tile) -> None:
    """The smaller where both sources are valid; where only one is, a copy of it."""
    emit_elementwise(pl.PartMinOp, out, src0, src1)
