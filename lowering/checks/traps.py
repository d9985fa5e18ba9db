"""Range checks of single values: integer traps, and the indices of tile ops."""

from dataclasses import replace
from typing import Any

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import capacity_for, number_of, place, record, report
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, lowest_lane
from pypto_mlir.lowering.pl.tiles import valid_shape
from pypto_mlir.lowering.vf.histogram import wrapped_bins
from pypto_mlir.lowering.vf.mask import respace

_MAX_INDEX = 1 << 40
"""The bound on a tile's width and on an index's offset, so that scaling them cannot wrap."""

_BIN_WRAPS = Problem(
    "integer-trap",
    "{here.op} takes the counter in {span} past 65535, and it wraps around to {0}",
    "add the counters to wider ones and restart them from 0, at least every 65535 bytes",
    unit="lane",
)
_NEGATIVE_SHIFT = Problem(
    "integer-trap",
    "{here.op} has the negative shift count {0} in active {span}; the result is undefined",
    "mask the lane off, or clamp the count to 0 or more",
    unit="lane",
)
_NEGATIVE_MASK_COUNT = Problem(
    "integer-trap",
    "{here.op} has the negative count {0}, which activates all lanes, not none",
    "clamp the count with pl.max(count, 0)",
    "warning",
)
_FAILED_ASSERTION = Problem(
    "assert",
    "this assertion has failed; the device prints that, and carries on",
    "correct the kernel or its arguments; pl.trap() stops a kernel",
    "warning",
)
_NEGATIVE_TILE_SHIFT = Problem(
    "integer-trap",
    "{here.op} has the negative shift count {2} at [{0}, {1}] of {here.tile}",
    "clamp the counts to 0 or more, or narrow the valid shape",
    unit="lane",
)
_NEGATIVE_SCALAR_SHIFT = Problem(
    "integer-trap", "{here.op} has the negative shift count {0}", "clamp it with pl.max(count, 0)"
)
_INDEX_OUTSIDE = Problem(
    "bounds",
    "{here.op} has the index {2} at [{0}, {1}], which is outside {here.tile}; the highest that "
    "fits is {3}",
    "correct the index, narrow the valid shape, or make the tile larger",
    unit="lane",
)
_GATHERS_OUTSIDE = replace(_INDEX_OUTSIDE, severity="warning")


def report_first_lane(
    cx: FunctionContext, problem: Problem, here: Val, faulty: Val, values: Val, signed: bool = True
) -> None:
    """Reports the lowest of the `faulty` lanes, if there is one, with its entry in `values`."""
    mask = MaskWords.of(faulty)

    def complain() -> None:
        spilled = cx.stack(vf.REGISTER_BYTES)
        spilled.store(values)
        numbers = capacity_for(problem), number_of(cx, problem)
        _report_lane(cx, *numbers, here, spilled, *mask.words, width=values.width, signed=signed)

    cx.if_(cx.unlikely(mask.any()), complain)


@support(*COLD)
def _report_lane(cx: FunctionContext, *arguments: Val, width: int, signed: bool) -> None:
    capacity, problem, here, values, *words = arguments
    lane = cx.constant(0)
    for number, word in reversed(list(enumerate(words))):
        lane = word.ne(0).select(lowest_lane(word) + number * WORD_LANES, lane)
    value = values.at(lane * (width // 8)).load(int_type(width)).resize(64, signed=signed)
    record(cx, capacity, problem, here, 0, (lane, lane + 1), [value])


@rules.on(check.BinsOp)
def _bins(cx: FunctionContext, op: check.BinsOp, before: Val, after: Val) -> None:
    here = place(cx, name=vf.HistogramsOp.name)
    report_first_lane(
        cx, _BIN_WRAPS, here, wrapped_bins(cx, op, before, after), after, signed=False
    )


@rules.on(check.ShiftCountsOp)
def _shift_counts(
    cx: FunctionContext, op: check.ShiftCountsOp, counts: Val, mask: Val | None
) -> None:
    negative = counts.bits() < 0
    faulty = negative if mask is None else negative & respace(mask, op.mask_spacing)
    report_first_lane(cx, _NEGATIVE_SHIFT, place(cx, name=op.label.data), faulty, counts)


@rules.on(check.MaskCountOp)
def _mask_count(cx: FunctionContext, op: check.MaskCountOp, count: Val) -> None:
    here, values = place(cx, name=vf.UpdateMaskOp.name), [count.resize(64, signed=True)]
    cx.if_(
        cx.unlikely(count < 0), lambda: report(cx, _NEGATIVE_MASK_COUNT, here=here, values=values)
    )


@rules.on(check.AssertOp)
def _assert(cx: FunctionContext, op: check.AssertOp, condition: Val) -> None:
    here = place(cx, name=pl.PtoAssertOp.name)
    cx.if_(cx.unlikely(~condition), lambda: report(cx, _FAILED_ASSERTION, here=here))


def _check_elements(
    cx: FunctionContext,
    op: check.TileShiftCountsOp | check.TileIndicesOp,
    problem: Problem,
    here: Val,
    shape: list[Val],
    lowest: Operand,
    highest: Operand,
) -> None:
    spec = pl.tile_type_of(op.values).data
    steps = (stride * spec.dtype.size for stride in spec.strides)
    shape = [extent.clamp(0, abi.VEC_BYTES) for extent in shape]
    arguments = (here, cx.lowered[op.values].address, *shape, *steps, lowest, highest)
    numbers = capacity_for(problem), number_of(cx, problem)
    _scan_elements(cx, *arguments, *numbers, dtype=spec.dtype)


@support("noinline", shared=True)
def _scan_elements(
    cx: FunctionContext, here: Val, address: Val, *words: Val, dtype: DataType
) -> None:
    """Reports the first element outside a range. Outside Vec memory, the op itself faults."""
    rows, columns, row_step, column_step, lowest, highest, capacity, problem = words

    def element(row: Val, column: Val) -> Val:
        value = cx.vec(address + row * row_step + column * column_step).load(int_type(dtype.width))
        return value.resize(64, signed=dtype.is_signed())

    def scan_row(row: Val, found: Val) -> list[Val]:
        def scan(column: Val, found: Val) -> list[Val]:
            value = element(row, column)
            is_outside = (value < lowest) | (value > highest)
            return [found.smin(is_outside.select((row << 32) | column, none))]

        return list(cx.for_(0, columns, 1, scan, [found]))

    def complain() -> None:
        row, column = found >> 32, found & 0xFFFFFFFF
        values = [row, column, element(row, column), highest]
        record(cx, capacity, problem, here, 0, (column, column + 1), values)

    none = cx.constant(1 << 62)
    end = address + (rows - 1) * row_step + (columns - 1) * column_step + dtype.size
    is_readable = (address >= 0) & (end <= abi.VEC_BYTES)
    (found,) = cx.for_(0, is_readable.select(rows, 0), 1, scan_row, [none])
    cx.if_(found.ne(none), complain)


@rules.on(check.TileShiftCountsOp)
def _tile_shift_counts(
    cx: FunctionContext, op: check.TileShiftCountsOp, counts: Any, _: Tile
) -> None:
    is_tile, (rows, columns) = isinstance(op.values.type, pl.TileType), valid_shape(cx, op.ranged)
    here = place(cx, op.values if is_tile else "", name=op.label.data, pipe=pl.PipeType.V)
    if is_tile:
        _check_elements(cx, op, _NEGATIVE_TILE_SHIFT, here, [rows, columns], 0, (1 << 63) - 1)
    else:
        values = [counts.resize(64, signed=True)]
        cx.if_(
            cx.unlikely((counts < 0) & (rows > 0) & (columns > 0)),
            lambda: report(cx, _NEGATIVE_SCALAR_SHIFT, here=here, values=values),
        )


@rules.on(check.TileIndicesOp)
def _tile_indices(cx: FunctionContext, op: check.TileIndicesOp, *operands: Any) -> None:
    indexed, whole, offset = operands[2:]
    rows, columns = valid_shape(cx, op.ranged)
    size = scale = pl.tile_type_of(op.indexed).dtype.size
    if op.blocks:
        columns = (columns.smin(_MAX_INDEX) * size + (pl.BLOCK_BYTES - 1)) >> 5
        size, scale = pl.BLOCK_BYTES, 1
    first = whole.address - indexed.address
    last = first + pl.tile_type_of(op.whole).data.footprint - size
    limits = (
        (at >> (scale.bit_length() - 1)) - offset.clamp(-_MAX_INDEX, _MAX_INDEX)
        for at in (first, last)
    )
    here = place(cx, op.indexed, name=op.label.data, pipe=pl.PipeType.V)
    problem = _INDEX_OUTSIDE if op.label.data == pl.ScatterOp.name else _GATHERS_OUTSIDE
    _check_elements(cx, op, problem, here, [rows, columns], *limits)
