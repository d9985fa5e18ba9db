"""Loads and stores at multiples of the lane size."""

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tile, register_type
from pypto_mlir.lowering.numerics import bitmasks
from pypto_mlir.lowering.vf.memory import access_address, load_lanes, store_lanes, store_mask_bits


def first_lanes(cx: FunctionContext, count: Val, unit: int) -> Val:
    """Booleans for a register's lanes of `unit` bytes below a signed count."""
    return bitmasks.first_lanes(count, vf.REGISTER_BYTES // unit, 8 * unit)


@rules.on(vf.LoadUnalignOp)
def _load_unalign(cx: FunctionContext, op: vf.LoadUnalignOp, base: Tile | Val, offset: Val) -> Val:
    dtype = op.result.type.dtype
    return load_lanes(cx, access_address(op, base, offset), register_type(dtype), dtype.size)


@rules.on(vf.StoreUnalignOp)
def _store_unalign(
    cx: FunctionContext, op: vf.StoreUnalignOp, base: Tile | Val, offset: Val, src: Val, count: Val
) -> None:
    address, unit = access_address(op, base, offset), vf.dtype_of(op.src).size
    if count.known is not None and count.known > 0:
        lanes = range(min(count.known, vf.REGISTER_BYTES // unit))
        store_lanes(cx, address, src.shuffle(lanes), None, unit)
    else:
        store_lanes(cx, address, src, first_lanes(cx, count, unit), unit)


@rules.on(vf.StoreMaskUnalignOp)
def _store_mask_unalign(
    cx: FunctionContext, op: vf.StoreMaskUnalignOp, base: Tile | Val, offset: Val, src: Val
) -> None:
    store_mask_bits(cx, access_address(op, base, offset), src, vf.dtype_of(op.base).size)
