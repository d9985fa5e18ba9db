"""Gathers and scatters between tiles.

An index may reach any byte of Vec memory. So a gather collects its result in scratch space, and a
scatter works from copies of its sources.
"""

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tile, lane_type
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.pl.rowwise import (
    STRIP_BYTES,
    OutlinedOp,
    Span,
    TileAddress,
    load_bits,
    outline,
    store_first,
)

_FAR = 1 << 40
"""An offset that no index brings back into Vec memory, and that cannot wrap when scaled."""
_HIT_BYTES = 4


def _dtype(tile: SSAValue) -> DataType:
    return pl.tile_type_of(tile).dtype


def _inside(address: Val, size: int) -> Val:
    return address.compare("ule", abi.VEC_BYTES - size)


def _read(cx: FunctionContext, address: Val, size: int) -> Val:
    """Reads at an address in Vec memory, or gives zero if it is outside."""
    inside = _inside(address, size)
    return inside.select(cx.vec(inside.select(address, 0)).load(int_type(8 * size)), 0)


def _write(cx: FunctionContext, address: Val, value: Val) -> None:
    """Writes at an address in Vec memory, or does nothing if it is outside."""
    cx.if_(_inside(address, value.width // 8), lambda: cx.vec(address).store(value))


def _index(indices: Span, row: Val, column: Val, dtype: DataType) -> Val:
    return indices.element(row, column, dtype.size).resize(64, signed=dtype.is_signed())


def _collect(
    outlined: OutlinedOp,
    out: TileAddress,
    length: Val,
    size: int,
    address_of: Callable[[Val, Val], Val],
) -> None:
    """Fills `length` bytes of each row with the pieces of `size` bytes at `address_of(row, k)`."""
    cx, target = outlined.cx, outlined.span(out, outlined.rows, length)
    staged = target._replace(base=outlined.scratch())

    def collect_row(row: Val) -> None:
        def fetch(k: Val) -> None:
            staged.at(row, k * size).store(_read(cx, address_of(row, k), size))

        cx.for_(0, _pieces(length, size), 1, fetch)

    outlined.each_row(collect_row)
    outlined.each_row(lambda row: cx.copy(target.at(row), staged.at(row), length))


def _pieces(length: Val, size: int) -> Val:
    """Divides by a power of two, rounding up."""
    return (length + (size - 1)) >> (size.bit_length() - 1)


@outline()
def _gather(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    idx: TileAddress,
    offset: Val,
    *,
    size: int,
    index: DataType,
) -> None:
    indices = outlined.span(idx, outlined.rows, outlined.columns * index.size)
    origin = src.address + offset.clamp(-_FAR, _FAR) * size

    def address_of(row: Val, column: Val) -> Val:
        return origin + _index(indices, row, column, index) * size

    _collect(outlined, out, outlined.columns * size, size, address_of)


@rules.on(pl.GatherOp)
def _lower_gather(cx: FunctionContext, op: pl.GatherOp, *operands: Any) -> None:
    size, index = _dtype(op.src).size, _dtype(op.idx)
    _gather(cx, op.out, op.out, op.src, op.idx, operands[-1], size=size, index=index)


@outline()
def _gather_blocks(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, offsets: TileAddress, size: Val
) -> None:
    length, index = outlined.columns * size, DataType.UINT32
    table = outlined.span(offsets, outlined.rows, _pieces(length, pl.BLOCK_BYTES) * index.size)
    _collect(
        outlined,
        out,
        length,
        pl.BLOCK_BYTES,
        lambda row, k: src.address + _index(table, row, k, index),
    )


@rules.on(pl.GatherBlocksOp)
def _lower_gather_blocks(cx: FunctionContext, op: pl.GatherBlocksOp, *_: Tile) -> None:
    _gather_blocks(cx, op.out, op.out, op.src, op.offsets, _dtype(op.out).size)


@outline(even_if_empty=True)
def _scatter(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    idx: TileAddress,
    footprint: Val,
    *,
    size: int,
    index: DataType,
) -> None:
    cx, rows, columns = outlined.cx, outlined.rows, outlined.columns
    target = outlined.span(out, 1, footprint)
    source = outlined.saved(outlined.span(src, rows, columns * size), 0)
    indices = outlined.saved(outlined.span(idx, rows, columns * index.size), 1)

    def put(row: Val, column: Val) -> None:
        address = out.address + _index(indices, row, column, index) * size
        _write(cx, address, source.element(row, column, size))

    cx.clear(target.base, footprint)
    outlined.each_element(put)


@rules.on(pl.ScatterOp)
def _lower_scatter(cx: FunctionContext, op: pl.ScatterOp, *_: Tile) -> None:
    out = pl.tile_type_of(op.out).data
    _scatter(
        cx, op.idx, op.out, op.src, op.idx, out.footprint, size=out.dtype.size, index=_dtype(op.idx)
    )


@outline()
def _gather_hits(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    k: TileAddress,
    count: TileAddress,
    offset: Val,
    *,
    dtype: DataType,
    k_size: int,
    relation: str,
) -> None:
    cx, rows, size = outlined.cx, outlined.rows, dtype.size
    # How far a row of hits reaches depends on the data, so only its start can fault.
    outlined.span(out, rows, _HIT_BYTES)
    counts = outlined.span(count, 1, rows * _HIT_BYTES)
    source = outlined.saved(outlined.span(src, rows, outlined.columns * size), 0)
    thresholds = outlined.saved(outlined.span(k, 1, rows * k_size), 1)

    def search_row(row: Val) -> None:
        threshold = thresholds.element(0, row, k_size).resize(dtype.width).view(lane_type(dtype))
        first_index = offset + row * _pieces(src.pitch, size)

        def visit(column: Val, written: Val) -> list[Val]:
            value = source.element(row, column, size).view(lane_type(dtype))
            hit = lanes.compare(lanes.Lanes(cx, dtype), relation, value, threshold)
            address = out.address + row * out.pitch + written
            cx.if_(hit, lambda: _write(cx, address, (first_index + column).resize(32)))
            return [written + hit.select(_HIT_BYTES, 0)]

        (written,) = cx.for_(0, outlined.columns, 1, visit, [cx.constant(0)])
        counts.at(0, row * _HIT_BYTES).store(written.resize(32))

    outlined.each_row(search_row)


@rules.on(pl.GatherCompareOp)
def _lower_gather_hits(cx: FunctionContext, op: pl.GatherCompareOp, *operands: Any) -> None:
    _gather_hits(
        cx,
        op.src,
        op.out,
        op.src,
        op.k,
        op.count,
        operands[-1],
        dtype=_dtype(op.src),
        k_size=_dtype(op.k).size,
        relation=pl.GATHER_RELATIONS[op.cmp_mode.data],
    )


@outline()
def _gather_pattern(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, first: Val, *, size: int, step: int
) -> None:
    cx, strip = outlined.cx, STRIP_BYTES // size
    kept = _pieces(outlined.columns - first, step)
    target = outlined.span(TileAddress(out.address, kept * size), outlined.rows, kept * size)
    source = outlined.apart(outlined.span(src, outlined.rows, outlined.columns * size), target)

    def pack_row(row: Val) -> None:
        def pack(start: Val) -> None:
            values = load_bits(source.at(row, (start * step + first) * size), size, strip)
            chosen = values.shuffle(range(0, strip, step))
            store_first(target.at(row, start * size), chosen, kept - start)

        cx.for_(0, kept, strip // step, pack)

    outlined.each_row(pack_row)


@rules.on(pl.GatherMaskOp)
def _lower_gather_pattern(cx: FunctionContext, op: pl.GatherMaskOp, *_: Tile) -> None:
    first, step = pl.GATHER_PATTERNS[op.pattern_mode.data]
    _gather_pattern(cx, op.src, op.out, op.src, first, size=_dtype(op.src).size, step=step)
