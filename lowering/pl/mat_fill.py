"""Filling a tile in Mat with one value."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.pl.cube_deferral import deferral_of
from pypto_mlir.lowering.pl.tiles import tile_matrix


@rules.on(pl.ExpandsMatOp)
def _expands_mat(cx: FunctionContext, op: pl.ExpandsMatOp, _out: Tile, value: Val) -> None:
    base, capacity, address = tile_matrix(cx, op.out).memory
    size = pl.tile_type_of(op.out).data.footprint
    message = (
        f"{op.name} of {size} bytes from address {{0}} runs outside on-chip memory; it fills the "
        "declared shape, which a slice takes from its tile"
    )
    cx.require((address >= 0) & (address + size <= capacity), message, address)
    if deferral := deferral_of(cx, op):
        deferral.vacate(pl.MemorySpace.Mat, address, address + size, covers=True)
    _fill(cx, base.at(address), size, value.bits())


@support("noinline", shared=True)
def _fill(cx: FunctionContext, start: Val, size: Val, value: Val) -> None:
    cx.for_(0, size, value.width // 8, lambda offset: start.at(offset).store(value))
