"""The ops that the copy elision passes insert."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.elision.transfers import plan_loan
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tensor, Tile
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.memory import tensor_matrix
from pypto_mlir.lowering.pl.tiles import tile_matrix


@rules.on(pl.ExpectStoreOp)
def _expect_store(
    cx: FunctionContext,
    op: pl.ExpectStoreOp,
    _tile: Tile,
    _tensor: Tensor,
    offsets: list[Val],
    _: Any,
) -> None:
    sides = tile_matrix(cx, op.tile), tensor_matrix(cx, op, offsets)
    cx.offers[op.tile] = plan_loan(cx, *sides, *tiles.valid_shape(cx, op.tile)).record


@rules.on(pl.GuardStoreOp)
def _guard_store(cx: FunctionContext, op: pl.GuardStoreOp, _tile: Tile, condition: Val) -> None:
    if (offer := cx.offers.get(op.tile)) is not None:
        deferred_copies.Loan(offer).withdraw_unless(condition)


@rules.on(pl.RecallTilesOp)
def _recall_tiles(cx: FunctionContext, op: pl.RecallTilesOp) -> None:
    deferred_copies.recall_all(cx)
