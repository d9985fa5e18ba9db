"""Register loads and stores, each checked against Vec memory and its alignment."""

from collections.abc import Callable
from typing import ClassVar

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import Op
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped, size_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, RegisterMemory, rules, support
from pypto_mlir.lowering.emit.types import Tile, displace, register_type
from pypto_mlir.lowering.vf.base import screened
from pypto_mlir.lowering.vf.mask import as_result, respace

_DUMP_ADDRESS = abi.VEC_BYTES + 1024
"""An address in the padding, for a store with no active lane whose own is far outside."""


def start_of(base: Tile | Val) -> Val:
    return base.address if isinstance(base, Tile) else base


def access_address(op: vf.AddressingOp, base: Tile | Val, offset: Val) -> Val:
    return displace(start_of(base), offset, vf.dtype_of(op.operands[0]).size)


class FaultlessMemory(RegisterMemory):
    """Memory that takes any address. It is for a rule that runs before the op has checked that."""

    CHECKS_WHOLE_ACCESSES: ClassVar = False


def fits(address: Val, size: int, alignment: int) -> Val:
    """Whether `size` bytes at `address` are aligned and inside Vec memory."""
    if address.known is not None or alignment == 1:
        return (address & (alignment - 1)).eq(0) & address.compare("ule", abi.VEC_BYTES - size)
    # Rotating moves any misaligned bits to the top, so that one comparison tests both.
    rotated = address.intrinsic("fshr", address, alignment.bit_length() - 1)
    return rotated.compare("ule", (abi.VEC_BYTES - size) // alignment)


def _bad_address(cx: FunctionContext, size: int, alignment: int) -> Val:
    assert isinstance(cx.op, Op)
    return cx.site(
        f"{cx.op.source_name} at byte address {{0}} is misaligned or outside on-chip memory: "
        f"its {size} bytes must start at a multiple of {alignment} and lie within the "
        f"{abi.VEC_BYTES} of Vec"
    )


def check_access(cx: FunctionContext, address: Val, size: int, alignment: int) -> None:
    """Faults unless `size` bytes at `address` are aligned and inside Vec memory."""
    if (valid := fits(address, size, alignment)).known != 1:
        cx.require(valid, _bad_address(cx, size, alignment), address)


def check_active_lanes(
    cx: FunctionContext, address: Val, active: Val, unit: int, alignment: int
) -> Val:
    """Faults unless the active lanes are aligned and inside, and gives the address to store at."""
    lanes = active.lanes or 0
    bits = active.bitcast(int_type(lanes)).resize(vf.REGISTER_BYTES)
    return _edge_address(
        cx, _bad_address(cx, lanes * unit, alignment), address, bits, unit, alignment
    )


def load_lanes(cx: FunctionContext, address: Val, type_: Attribute, alignment: int) -> Val:
    if cx.memory.CHECKS_WHOLE_ACCESSES:
        check_access(cx, address, size_of(type_), alignment)
    return cx.memory.load(address, type_, alignment)


def store_lanes(
    cx: FunctionContext, address: Val, data: Val, active: Val | None, alignment: int
) -> None:
    """Stores the active lanes of a vector. Only those need to lie inside Vec memory."""
    if active is not None and not isinstance(cx.memory, FaultlessMemory):
        (address,) = cx.if_(
            fits(address, size_of(data.type), alignment),
            lambda: [address],
            lambda: [check_active_lanes(cx, address, active, data.width // 8, alignment)],
        )
    elif cx.memory.CHECKS_WHOLE_ACCESSES:
        check_access(cx, address, size_of(data.type), alignment)
    cx.memory.store(address, data, active)


@support(*COLD)
def _edge_address(
    cx: FunctionContext, site: Val, address: Val, bits: Val, unit: Val, alignment: Val
) -> Val:
    def zeros(name: str) -> Val:
        return cx.intrinsic(name, [bits, cx.constant(0, i1)], bits.type).resize(64)

    first = address + zeros("cttz") * unit
    end = address + (bits.width - zeros("ctlz")) * unit
    inside = (first >= 0) & (end <= abi.VEC_BYTES) & (first < end)
    cx.require((address & (alignment - 1)).eq(0) & (inside | bits.eq(0)), site, address)
    return bits.eq(0).select(_DUMP_ADDRESS, address)


def _load_units(cx: FunctionContext, address: Val, size: int, unit: int) -> Val:
    """`size` bytes as integers of `unit` bytes. Less than a block is aligned to its own size."""
    type_ = shaped(int_type(8 * unit), size // unit)
    return load_lanes(cx, address, type_, min(size, pl.BLOCK_BYTES))


def store_mask_bits(cx: FunctionContext, address: Val, mask: Val, spacing: int) -> None:
    """Writes every `spacing`-th bit of a mask, aligned to the size that this makes."""
    count = vf.REGISTER_BYTES // spacing
    store_lanes(cx, address, respace(mask, spacing).bitcast(int_type(count)), None, count // 8)


def _join(low: Val, high: Val) -> Val:
    """Joins two vectors into lanes of twice the width, which LLVM does better than a shuffle."""
    return low.resize(2 * low.width) | (high.resize(2 * low.width) << low.width)


def _halves(units: Val) -> list[Val]:
    """The even and the odd lanes."""
    pairs = units.view(int_type(2 * units.width))
    return [pairs.resize(units.width), pairs.lshr(units.width).resize(units.width)]


_SPREADS: dict[str, Callable[[Val, int], Val]] = {
    "BRC": lambda units, lanes: units.shuffle([0] * lanes),
    "US": lambda units, _: _join(units, units),
    "DS": lambda units, _: _halves(units)[0],
    "UNPK": lambda units, _: units.resize(2 * units.width),
    "UNPK4": lambda units, _: units.resize(32),
    "BLK": lambda units, lanes: units.shuffle([*range(lanes // 8)] * 8),
    "E2B": lambda units, lanes: units.shuffle([8 * lane // lanes for lane in range(lanes)]),
}
"""For each family of distributions, how the units read fill a register of so many lanes."""


@rules.on(vf.OffsetOp)
def _offset(cx: FunctionContext, op: vf.OffsetOp, base: Tile | Val, offset: Val) -> Val:
    if op.bytes is None:
        return access_address(op, base, offset)
    return displace(start_of(base), offset, 1)


@rules.on(vf.LoadAlignOp)
def _load_align(cx: FunctionContext, op: vf.LoadAlignOp, base: Tile | Val, offset: Val) -> Val:
    address, dist, dtype = access_address(op, base, offset), op.dist.data, op.result.type.dtype
    if dist is vf.LoadDist.NORM:
        return load_lanes(cx, address, register_type(dtype), pl.BLOCK_BYTES)
    spread, unit = _SPREADS[dist.family], dist.unit(dtype)
    units = _load_units(cx, address, op.extent.size, unit)
    return spread(units, vf.REGISTER_BYTES // unit).bitcast(register_type(dtype))


@rules.on(vf.LoadPairOp)
def _load_pair(cx: FunctionContext, op: vf.LoadPairOp, base: Tile | Val, offset: Val) -> list[Val]:
    address, dtype = access_address(op, base, offset), op.even.type.dtype
    units = _load_units(cx, address, 2 * vf.REGISTER_BYTES, op.dist.data.unit(dtype))
    return [half.bitcast(register_type(dtype)) for half in _halves(units)]


@rules.on(vf.LoadMaskOp)
def _load_mask(cx: FunctionContext, op: vf.LoadMaskOp, base: Tile | Val, offset: Val) -> Val:
    size = op.extent.size
    flags = _load_units(cx, access_address(op, base, offset), size, 1)
    bits = [bit * 8 * size // vf.REGISTER_BYTES for bit in range(vf.REGISTER_BYTES)]
    tested = flags.shuffle([bit // 8 for bit in bits]) & cx.table(
        [1 << (bit % 8) for bit in bits], 8
    )
    return as_result(tested.ne(0), op.result)


@rules.on(vf.StoreAlignOp)
def _store_align(
    cx: FunctionContext,
    op: vf.StoreAlignOp,
    base: Tile | Val,
    offset: Val,
    src: Val,
    mask: Val | None,
) -> None:
    address, family, unit = access_address(op, base, offset), op.dist.data.family, op.mask_spacing
    src = screened(cx, op.src) if mask is None else src
    units = src if src.width == 8 * unit and family == "NORM" else src.view(int_type(8 * unit))
    if family == "FIRST_ELEMENT":
        store_lanes(cx, address, units.lane(0), None, unit)
        return
    kept = units.resize(units.width // {"NORM": 1, "PACK": 2, "PACK4": 4}[family])
    store_lanes(cx, address, kept, None if mask is None else respace(mask, unit), pl.BLOCK_BYTES)


@rules.on(vf.StorePairOp)
def _store_pair(
    cx: FunctionContext, op: vf.StorePairOp, base: Tile | Val, offset: Val, even: Val, odd: Val
) -> None:
    unit = int_type(8 * op.dist.data.unit(vf.dtype_of(op.even)))
    pairs = _join(even.view(unit), odd.view(unit))
    store_lanes(cx, access_address(op, base, offset), pairs, None, pl.BLOCK_BYTES)


@rules.on(vf.StoreMaskOp)
def _store_mask(
    cx: FunctionContext, op: vf.StoreMaskOp, base: Tile | Val, offset: Val, src: Val
) -> None:
    spacing = 2 if op.dist.data is vf.StoreDist.PACK else 1
    store_mask_bits(cx, access_address(op, base, offset), src, spacing)


@rules.on(vf.MemBarOp)
def _mem_bar(cx: FunctionContext, op: vf.MemBarOp) -> None:
    pass
