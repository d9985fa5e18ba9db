"""Padding and transposing tiles."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val, concatenate, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import INFINITY_BITS
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.pl.rowwise import (
    STRIP_BYTES,
    OutlinedOp,
    TileAddress,
    load_bits,
    outline,
    store_first,
)

_BLOCK = 8
"""The side of the squares that are transposed in registers."""

_FLOAT_LIMITS = {
    **{dtype: (bits | (1 << (dtype.width - 1)), bits) for dtype, bits in INFINITY_BITS.items()},
    DataType.FP8E4M3FN: (0xFE, 0x7E),
    DataType.FP8E5M2: (0xFC, 0x7C),
    DataType.FP8E8M0: (0x00, 0xFE),
    DataType.HF8: (0xEF, 0x6F),
}


def _pad_bits(spec: pl.TileSpec) -> int:
    if spec.pad is pl.TilePad.zero:
        return 0
    lowest, highest = _FLOAT_LIMITS.get(spec.dtype) or spec.dtype.limits
    return highest if spec.pad is pl.TilePad.max else lowest


@outline(even_if_empty=True)
def _fill_pad(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    height: Val,
    width: Val,
    pad: Val,
    *,
    size: int,
    packed: bool,
) -> None:
    """`packed` elements are copied and padded as bytes, of which the last may be half valid."""
    cx, strip = outlined.cx, STRIP_BYTES // size
    rows, valid = outlined.rows.smin(height), outlined.columns.smin(width)
    columns, width = ((valid + 1) >> 1, width >> 1) if packed else (valid, width)
    target, original = (
        outlined.span(out, height, width * size),
        outlined.span(src, rows, columns * size),
    )
    moves = src.address.ne(out.address) | src.pitch.ne(out.pitch)

    def copy() -> None:
        source = outlined.apart(original, target)

        def copy_strip(row: Val, start: Val) -> None:
            values = load_bits(source.at(row, start * size), size, strip)
            store_first(target.at(row, start * size), values, columns - start)

        def copy_row(row: Val) -> None:
            cx.for_(0, columns, strip, lambda start: copy_strip(row, start))

        cx.for_(0, rows, 1, copy_row)

    def pad_row(row: Val) -> None:
        def pad_strip(start: Val) -> None:
            store_first(target.at(row, start * size), pad.splat(strip), width - start)

        cx.for_((row < rows).select(columns, 0), width, strip, pad_strip)

    def clear_high_half(row: Val) -> None:
        target.at(row, columns - 1).store(target.element(row, columns - 1, size) & 0xF)

    cx.if_(moves, copy)
    cx.for_(0, height, 1, pad_row)
    if packed:
        cx.for_(0, rows * (valid & 1), 1, clear_high_half)


@rules.on(pl.FillPadOp)
def _lower_fill_pad(cx: FunctionContext, op: pl.FillPadOp, *_: Tile) -> None:
    out = pl.tile_type_of(op.out).data
    size, packed = out.dtype.size, out.dtype.width < 8
    pad = cx.constant(_pad_bits(out), int_type(8 * size))
    _fill_pad(cx, op.src, op.out, op.src, *out.shape, pad, size=size, packed=packed)


@outline()
def _transpose(outlined: OutlinedOp, out: TileAddress, src: TileAddress, *, size: int) -> None:
    cx, rows, columns = outlined.cx, outlined.rows, outlined.columns
    target = outlined.span(out, columns, rows * size)
    source = outlined.apart(outlined.span(src, rows, columns * size), target)
    block_rows, block_columns = rows & -_BLOCK, columns & -_BLOCK

    def move_block(row: Val, column: Val) -> None:
        block = concatenate(
            [load_bits(source.at(row + k, column * size), size, _BLOCK) for k in range(_BLOCK)]
        )
        for k in range(_BLOCK):
            target.at(column + k, row * size).store(block.shuffle(range(k, _BLOCK**2, _BLOCK)))

    def move_blocks(row: Val) -> None:
        cx.for_(0, block_columns, _BLOCK, lambda column: move_block(row, column))

    def move_rest(row: Val) -> None:
        def move(column: Val) -> None:
            target.at(column, row * size).store(source.element(row, column, size))

        cx.for_((row < block_rows).select(block_columns, 0), columns, 1, move)

    cx.for_(0, block_rows, _BLOCK, move_blocks)
    outlined.each_row(move_rest)


@rules.on(pl.TransposeOp)
def _lower_transpose(cx: FunctionContext, op: pl.TransposeOp, *_: Tile) -> None:
    _transpose(cx, op.src, op.out, op.src, size=pl.tile_type_of(op.src).dtype.size)
