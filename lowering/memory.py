"""Register loads and stores, each checked against Vec memory and its alignment."""

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.emitter import Val, int_type
from pypto_mlir.lowering.mask import respace
from pypto_mlir.lowering.tiles import displace
from pypto_mlir.lowering.values import Tile, register_type

_DUMP_ADDRESS = abi.VEC_BYTES + 1024
"""Padding, where a store with no active lane goes when its own address is far outside."""


def address_of(op: vf.AddressingOp, base: Tile | Val, offset: Val) -> Val:
    start = base.address if isinstance(base, Tile) else base
    return displace(start, offset, vf.dtype_of(op.operands[0]).size)


def fits(address: Val, size: int, alignment: int) -> Val:
    """Whether `size` bytes at `address` are aligned and inside Vec memory."""
    if address.known is not None or alignment == 1:
        return (address & alignment - 1).eq(0) & address.compare("ule", abi.VEC_BYTES - size)
    # Rotating moves any misaligned bits to the top, so that one comparison tests both.
    rotated = address.intrinsic("fshr", address, alignment.bit_length() - 1)
    return rotated.compare("ule", (abi.VEC_BYTES - size) // alignment)


def _bad_address(cx: FunctionContext, size: int, alignment: int) -> Val:
    assert cx.op is not None
    return cx.site(
        f"{cx.op.name} at byte address {{0}} is misaligned or outside on-chip memory: its {size} "
        f"bytes must start at a multiple of {alignment} and lie within the {abi.VEC_BYTES} of Vec"
    )


def checked_pointer(cx: FunctionContext, address: Val, size: int, alignment: int) -> Val:
    """The pointer for an access that touches all of its bytes."""
    valid = fits(address, size, alignment)
    if valid.known != 1:
        cx.require(valid, _bad_address(cx, size, alignment), address)
    return cx.vec(address)


def store_lanes(
    cx: FunctionContext, address: Val, data: Val, active: Val | None, alignment: int
) -> None:
    """Stores the active lanes of a vector. Only those need to lie inside Vec memory."""
    assert data.lanes
    unit = data.width // 8
    size = data.lanes * unit
    if active is None:
        checked_pointer(cx, address, size, alignment).store(data)
        return

    def at_the_edge() -> list[Val]:
        bits = active.bitcast(int_type(data.lanes or 0)).resize(vf.REGISTER_BYTES)
        site = _bad_address(cx, size, alignment)
        return [_edge_address(cx, site, address, bits, unit, alignment)]

    (address,) = cx.branch(fits(address, size, alignment), lambda: [address], at_the_edge)
    # LLVM scalarises masked stores of narrow lanes. No other core sees this memory, so blend.
    pointer = cx.vec(address)
    pointer.store(active.select(data, pointer.load(data.type)))


@support(*COLD)
def _edge_address(
    cx: FunctionContext, site: Val, address: Val, bits: Val, unit: Val, alignment: Val
) -> Val:
    def zeros(name: str) -> Val:
        return cx.intrinsic(name, [bits, cx.constant(0, i1)], bits.type).resize(64)

    first = address + zeros("cttz") * unit
    end = address + (bits.width - zeros("ctlz")) * unit
    inside = (first >= 0) & (end <= abi.VEC_BYTES) & (first < end)
    cx.require((address & alignment - 1).eq(0) & (inside | bits.eq(0)), site, address)
    return bits.eq(0).select(_DUMP_ADDRESS, address)


@rules.on(vf.OffsetOp)
def _offset(cx: FunctionContext, op: vf.OffsetOp, base: Tile | Val, offset: Val) -> Val:
    return address_of(op, base, offset)


@rules.on(vf.LoadAlignOp)
def _load_align(cx: FunctionContext, op: vf.LoadAlignOp, base: Tile | Val, offset: Val) -> Val:
    address = address_of(op, base, offset)
    pointer = checked_pointer(cx, address, vf.REGISTER_BYTES, pl.BLOCK_BYTES)
    return pointer.load(register_type(op.result.type.dtype), pl.BLOCK_BYTES)


@rules.on(vf.StoreAlignOp)
def _store_align(
    cx: FunctionContext,
    op: vf.StoreAlignOp,
    base: Tile | Val,
    offset: Val,
    src: Val,
    mask: Val | None,
) -> None:
    active = None if mask is None else respace(mask, op.mask_spacing)
    store_lanes(cx, address_of(op, base, offset), src, active, pl.BLOCK_BYTES)
