"""Cumulative histograms of the rows of a tile."""

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.routines import Place, Routine, tile_routine
from pypto_mlir.lowering.values import Tile

_COUNTER_BYTES = 4
_TABLE_BYTES = pl.HISTOGRAM_BINS * _COUNTER_BYTES
_TABLES = 4
"""Neighbours count in different tables, so that equal ones do not wait for each other's stores."""


@tile_routine()
def _histogram(
    routine: Routine, dst: Place, src: Place, idx: Place, *, size: int, is_msb: bool
) -> None:
    cx, rows = routine.cx, routine.rows
    target = routine.span(dst, rows, _TABLE_BYTES)
    source = routine.apart(routine.span(src, rows, routine.columns * size), target, 0)
    filter_rows = 0 if is_msb else rows if size == 2 else size - 1
    filters = routine.apart(routine.span(idx, filter_rows, 1), target, 1)
    tables = cx.stack(_TABLES * _TABLE_BYTES)

    def upper_bytes(row: Val) -> Val:
        if size == 2:
            return filters.element(row, 0, 1).resize(16)
        top, high, low = (filters.element(k, 0, 1).resize(32) for k in range(3))
        return top << 16 | high << 8 | low

    def count_row(row: Val) -> None:
        wanted = None if is_msb else upper_bytes(row)

        def count(column: Val) -> None:
            value = source.element(row, column, size)
            key = value.lshr(value.width - 8) if is_msb else value & 0xFF
            table = tables.at((column & _TABLES - 1) * _TABLE_BYTES)
            counter = table.at(key.resize(64) * _COUNTER_BYTES)
            amount = 1 if wanted is None else value.lshr(8).eq(wanted).resize(32)
            counter.store(counter.load(i32) + amount)

        def accumulate(offset: Val, total: Val) -> list[Val]:
            for table in range(_TABLES):
                total += tables.at(offset + table * _TABLE_BYTES).load(i32)
            target.at(row, offset).store(total)
            return [total]

        cx.clear(tables, _TABLES * _TABLE_BYTES)
        cx.loop(0, routine.columns, 1, count)
        cx.loop(0, _TABLE_BYTES, _COUNTER_BYTES, accumulate, [cx.constant(0, i32)])

    routine.each_row(count_row)


@rules.on(pl.HistogramOp)
def _lower_histogram(cx: FunctionContext, op: pl.HistogramOp, *_: Tile) -> None:
    size = pl.tile_type_of(op.src).dtype.size
    _histogram(cx, op.src, op.dst, op.src, op.idx, size=size, is_msb=op.is_msb is not None)
