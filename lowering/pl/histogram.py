"""Cumulative histograms of the rows of a tile."""

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering.emit.builder import Val, concatenate, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.library.histogram.accumulators import (
    BYTE_VALUES,
    accumulator_kernel,
    running_sums,
)
from pypto_mlir.lowering.pl.rowwise import OutlinedOp, TileAddress, load_bits, outline

_COUNTER_BYTES = 4
_TABLE_BYTES = pl.HISTOGRAM_BINS * _COUNTER_BYTES
_SEGMENT = 1 << 15
"""The elements counted into one accumulator, so few that its counters cannot wrap."""
_STRIP = 64
"""The elements loaded at once."""
_SUMMED = 16
"""The bins summed at once."""


@outline()
def _histogram(
    outlined: OutlinedOp,
    dst: TileAddress,
    src: TileAddress,
    idx: TileAddress,
    *,
    size: int,
    is_msb: bool,
) -> None:
    cx, rows = outlined.cx, outlined.rows
    target = outlined.span(dst, rows, _TABLE_BYTES)
    source = outlined.apart(outlined.span(src, rows, outlined.columns * size), target, 0)
    filter_rows = 0 if is_msb else rows if size == 2 else size - 1
    filters = outlined.apart(outlined.span(idx, filter_rows, 1), target, 1)
    counts, method = cx.stack(_TABLE_BYTES), accumulator_kernel(cx)

    def upper_bytes(row: Val) -> Val:
        if size == 2:
            return filters.element(row, 0, 1).resize(16)
        top, high, low = (filters.element(k, 0, 1).resize(32) for k in range(3))
        return (top << 16) | (high << 8) | low

    def count_row(row: Val) -> None:
        wanted = None if is_msb else upper_bytes(row)

        def count_register(counters: Val, column: Val) -> None:
            starts = range(0, vf.REGISTER_BYTES, _STRIP)
            strips = [load_bits(source.at(row, (column + i) * size), size, _STRIP) for i in starts]
            keys = [(s.lshr(s.width - 8) if is_msb else s).resize(8) for s in strips]
            left = (outlined.columns - column).smin(vf.REGISTER_BYTES).resize(16)
            active = cx.table(range(vf.REGISTER_BYTES), 16) < left
            if wanted is not None:
                active &= concatenate([strip.lshr(8).eq(wanted) for strip in strips])
            method.count(cx, counters, concatenate(keys), active)

        def count_segment(start: Val) -> None:
            counters, stop = method.new(cx), outlined.columns.smin(start + _SEGMENT)
            cx.for_(start, stop, vf.REGISTER_BYTES, lambda column: count_register(counters, column))
            added = method.read(cx, counters, BYTE_VALUES).resize(32)
            counts.store(counts.load(added.type) + added)

        def accumulate(offset: Val, below: Val) -> list[Val]:
            sums = running_sums(counts.at(offset).load(below.type)) + below
            target.at(row, offset).store(sums)
            return [sums.shuffle([_SUMMED - 1] * _SUMMED)]

        cx.clear(counts, _TABLE_BYTES)
        cx.for_(0, outlined.columns, _SEGMENT, count_segment)
        zeros = cx.constant(0, shaped(i32, _SUMMED))
        cx.for_(0, _TABLE_BYTES, _SUMMED * _COUNTER_BYTES, accumulate, [zeros])

    outlined.each_row(count_row)


@rules.on(pl.HistogramOp)
def _lower_histogram(cx: FunctionContext, op: pl.HistogramOp, *_: Tile) -> None:
    size = pl.tile_type_of(op.src).dtype.size
    _histogram(cx, op.src, op.dst, op.src, op.idx, size=size, is_msb=op.is_msb is not None)
