"""Comparing tiles, and choosing between them by the result."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.pl.elementwise import View, map_elements
from pypto_mlir.lowering.pl.tiles import valid_shape


@rules.on(pl.TileCompareOp)
def _compare(cx: FunctionContext, op: pl.TileCompareOp, *_: Any) -> None:
    dtype, relation = pl.tile_type_of(op.lhs).dtype, op.name.removeprefix("pl.")

    def holds(of: Lanes, lhs: Val, rhs: Val) -> Val:
        return lanes.compare(Lanes(of.cx, dtype), relation, lhs, rhs)

    mask = View(op.out, is_mask=True)
    map_elements(cx, LoopBody(op.name, holds), valid_shape(cx, op.lhs), mask, op.lhs, op.rhs)


@rules.on(pl.SelectOp)
def _select(cx: FunctionContext, op: pl.SelectOp, *_: Any) -> None:
    body = LoopBody(op.name, lambda _, mask, lhs, rhs: mask.select(lhs, rhs))
    mask = View(op.bits, is_mask=True)
    map_elements(cx, body, valid_shape(cx, op.out), op.out, mask, op.lhs, op.rhs)
