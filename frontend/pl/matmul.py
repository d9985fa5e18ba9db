"""Matrix multiplication on the cube cores."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import AccPhase
from pypto_mlir.errors import InvalidArgument
from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Tile
from pypto_mlir.releases import forms

__all__ = ["AccPhase", "matmul", "matmul_acc", "matmul_mx", "matmul_mx_acc"]

_NO_PHASE = AccPhase.Unspecified


def _matmul(cls: type[pl.ProductOp], phase: AccPhase, *tiles: Tile | None) -> None:
    op = emitter().op(cls, *(tile and tile.ssa for tile in tiles), phase=phase)
    # With no pin the checks say more, and only if the launch comes to that slot.
    if isinstance(op, pl.ScaledProductOp) and portability.is_pinned() and op.has_misplaced_slot:
        portability.check(forms.MISPLACED_SCALE_SLOT)


@pl_operation()
def matmul(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    bias: Tile | None = None,
    *,
    phase: AccPhase = _NO_PHASE,
    bias_tile: Any = None,
) -> None:
    """`dst = lhs @ rhs`, plus a row of biases if a fourth tile is given, by position.

    `m` and `k` are the valid shape of `lhs_tile`, and `n` the valid columns of `rhs_tile`.
    """
    if bias_tile is not None:
        raise InvalidArgument(
            "pl.matmul takes bias_tile as its fourth positional argument, not as a keyword"
        )
    _matmul(pl.MatmulOp, phase, dst_tile, lhs_tile, rhs_tile, bias)


@pl_operation()
def matmul_acc(
    dst_tile: Tile, acc_tile: Tile, lhs_tile: Tile, rhs_tile: Tile, *, phase: AccPhase = _NO_PHASE
) -> None:
    """`dst = acc + lhs @ rhs`."""
    _matmul(pl.MatmulAccOp, phase, dst_tile, acc_tile, lhs_tile, rhs_tile)


@pl_operation()
def matmul_mx(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    bias_tile: Tile | None = None,
    *,
    phase: AccPhase = _NO_PHASE,
) -> None:
    """`dst = lhs @ rhs` on FP8 or FP4, with a power-of-two scale per side for each 32 of K.

    The valid `k` is a multiple of 64. A row of FP32 biases is added unscaled.
    """
    _matmul(pl.MatmulMxOp, phase, dst_tile, lhs_tile, rhs_tile, scale_a, scale_b, bias_tile)


@pl_operation()
def matmul_mx_acc(
    dst_tile: Tile,
    acc_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    *,
    phase: AccPhase = _NO_PHASE,
) -> None:
    """`dst = acc + lhs @ rhs`, with the operands scaled as in `matmul_mx`."""
    _matmul(pl.MatmulMxAccOp, phase, dst_tile, acc_tile, lhs_tile, rhs_tile, scale_a, scale_b)


@pl_operation(prefix="pl.system")
def set_mm_layout_transform(*, enabled: bool) -> None:
    """Chooses the order in which the device walks a matmul's result, which changes no value."""
