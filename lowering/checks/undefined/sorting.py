"""Undefined indices of a sort, which go wherever their records do.

A record's place is the number of those in its group that come before it. That is counted only for
records whose index is undefined.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i8, i32
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import MAX_RECORDS, shared_shadow
from pypto_mlir.lowering.checks.undefined.shadow_tiles import Area, has_undefined
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.order_keys import order_key

_INDEX_BYTES = 4


class Run(NamedTuple):
    """The values and the indices of one source."""

    value_tile: SSAValue
    values: Area
    index_tile: SSAValue
    indices: Area

    @staticmethod
    def of_records(tile: SSAValue, area: Area, size: int) -> "Run":
        """A run of records, in a tile whose elements have `size` bytes."""
        return Run(tile, _field(area, size, 0, size), tile, _index_field(area, size))


def _field(area: Area, element_size: int, offset: int, size: int) -> Area:
    """The `size` bytes at one offset of each record."""
    grid, shift = area.grid, (pl.RECORD_BYTES // element_size).bit_length() - 1
    like = grid.width.like
    rows = grid.rows._replace(inner=(grid.rows.inner >> shift) * (pl.RECORD_BYTES // size))
    columns = grid.columns._replace(
        length=grid.columns.length >> shift, inner=like(pl.RECORD_BYTES // size)
    )
    fields = {"origin": grid.origin + offset, "width": like(8 * size)}
    return area._replace(grid=grid._replace(rows=rows, columns=columns, **fields))


def _index_field(area: Area, size: int) -> Area:
    return _field(area, size, pl.RECORD_BYTES - _INDEX_BYTES, _INDEX_BYTES)


def records(area: Area, size: int) -> Area:
    """An area whose elements have `size` bytes, as whole records."""
    return _field(area, size, 0, pl.RECORD_BYTES)


def group_size(op: pl.SortingOp) -> int:
    """How many records of a row are sorted together."""
    if isinstance(op, pl.MergeSortOp):
        size = pl.tile_type_of(op.src).dtype.size
        return pl.MERGE_WAYS * op.block_len.data * size // pl.RECORD_BYTES
    return pl.SORT_GROUP if isinstance(op, pl.Sort32Op) else MAX_RECORDS


def collect(cx: FunctionContext, op: pl.SortingOp, runs: Sequence[Run]) -> None:
    """Notes all records if any has an undefined index. The op may overwrite its sources."""
    dtype, is_first = pl.tile_type_of(runs[0].value_tile).dtype, isinstance(op, pl.Sort32Op)
    needed = cx.constant(0, i1)
    for run in runs:
        needed |= has_undefined(cx, run.indices)

    def append_all() -> None:
        for run in runs:
            place, areas = origins.reader(cx, op, run.index_tile), (run.values, run.indices)
            fields = (field for area in areas for field in area.flatten())
            _append(cx, place, *fields, dtype=dtype, ties_by_index=is_first)

    shared_shadow(cx).sort.count.store(0)
    cx.if_(cx.unlikely(needed), append_all)


@support("noinline", "optsize", shared=True)
def _append(
    cx: FunctionContext, place: Val, *arguments: Val, dtype: DataType, ties_by_index: bool
) -> None:
    (values, indices), state = Area.unflatten_pair(arguments), shared_shadow(cx).sort
    rows, columns = values.shape

    def at(offset: Val) -> Val:
        return cx.core.at(offset.intrinsic("umin", abi.ON_CHIP_BYTES))

    def append_row(row: Val) -> None:
        def append(column: Val) -> None:
            number, offset = state.count.load(), indices.offset(row, column)
            value = at(values.offset(row, column)).load(int_type(dtype.width))
            key = order_key(value, dtype, one_zero=True).resize(64, signed=True) << 32
            if ties_by_index:
                key |= (~at(offset).load(i32)).resize(64)
            wholly = cx.constant(1, i1)
            origin = shadow_memory.element_origin(cx, indices.shadow, offset, _INDEX_BYTES, wholly)
            state.keys[number].store(key)
            state.ids.at(number).store(origins.as_read(cx, origin, place))
            state.count.store(number + 1)

        cx.for_(0, columns, 1, append, plain=True)

    fits = rows * columns <= MAX_RECORDS - state.count.load()
    cx.for_(0, fits.select(rows, 0), 1, append_row, plain=True)


def place(cx: FunctionContext, op: pl.SortingOp, runs: Sequence[Run], out: Area) -> None:
    """Gives the indices of an op's result the ids of the records that have been collected."""
    size, count = pl.tile_type_of(runs[0].value_tile).dtype.size, shared_shadow(cx).sort.count
    width = runs[0].values.shape[1] if isinstance(op, pl.Sort32Op) else count.load()
    cx.if_(
        cx.unlikely(count.load().ne(0)),
        lambda: _place(cx, width, group_size(op), *_index_field(out, size).flatten()),
    )


@support("noinline", shared=True)
def _place(cx: FunctionContext, width: Val, group: Val, *arguments: Val) -> None:
    """Takes the records in a row, and those in each group of a row that is sorted by itself."""
    out, state = Area.unflatten(arguments), shared_shadow(cx).sort

    def place_group(row: Val, left: Val) -> None:
        first = row * width + left
        end = (row * width + (left + group).smin(width)).smin(state.count.load())

        def place_record(number: Val) -> None:
            key, origin = state.keys[number].load(), state.ids.at(number).load(i8)

            def count_ahead(other: Val, ahead: Val) -> list[Val]:
                rival = state.keys[other].load()
                return [ahead + ((rival > key) | (rival.eq(key) & (other < number))).resize(64)]

            def move() -> None:
                (column,) = cx.for_(first, end, 1, count_ahead, [left])
                offset = out.offset(row, column)
                kept = origin.intrinsic("umax", shadow_memory.origin_at(cx, out.shadow, offset))
                cx.if_(
                    column < out.shape[1],
                    lambda: shadow_memory.fill(cx, out.shadow, offset, offset + _INDEX_BYTES, kept),
                )

            cx.if_(origin.ne(0), move)

        cx.for_(first, end, 1, place_record, plain=True)

    def place_row(row: Val) -> None:
        cx.for_(0, width, group, lambda left: place_group(row, left), plain=True)

    cx.for_(0, out.shape[0], 1, place_row, plain=True)
