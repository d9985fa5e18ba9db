"""Copies from one tile to another."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import tiles
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.copies import copy_matrix
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.layouts import tile_matrix
from pypto_mlir.lowering.values import Tile


@rules.on(pl.TileCopyOp)
def _move(
    cx: FunctionContext, op: pl.TileCopyOp, _dst: Tile, _src: Tile, offset: list[Val]
) -> None:
    dst, src = tile_matrix(cx, op.dst), tile_matrix(cx, op.src)
    if op.inserts:
        dst, (rows, columns) = dst.shifted(*offset), tiles.valid_shape(cx, op.src)
    elif offset:
        src, (rows, columns) = src.shifted(*offset), tiles.valid_shape(cx, op.dst)
    else:
        rows, columns = map(Val.smin, tiles.valid_shape(cx, op.dst), tiles.valid_shape(cx, op.src))
    fault = cx.site(
        f"{op.name} of [{{0}}, {{1}}] elements runs outside on-chip memory; check the offset and "
        "the valid shapes"
    )
    cx.branch(
        (rows > 0) & (columns > 0), lambda: copy_matrix(cx, dst, src, rows, columns, fault=fault)
    )
