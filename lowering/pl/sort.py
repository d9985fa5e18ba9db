"""Sorting and merging records."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from xdsl.dialects.builtin import i32, i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MERGE_WAYS, RECORD_BYTES, SORT_GROUP
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.numerics.order_keys import order_key
from pypto_mlir.lowering.pl.rowwise import (
    OutlinedOp,
    TileAddress,
    bounded,
    first_lanes,
    load_bits,
    outline,
    tile_address,
)
from pypto_mlir.lowering.pl.tiles import valid_shape

_INDEX_BYTES = 4
_USED_UP = -1 << 63
"""The key of a run that is exhausted, which is below that of every record."""
_ADDRESS_BITS = 24
_ADDRESS_MASK = (1 << _ADDRESS_BITS) - 1
_ORIGIN_MASK = (1 << 32) - 1


@outline()
def _sort_groups(
    outlined: OutlinedOp, dst: TileAddress, src: TileAddress, idx: TileAddress, *, dtype: DataType
) -> None:
    """Sorts each group of 32 by counting: a record's place is the number that beat it.

    Unlike a comparison sort, that needs no branch.
    """
    cx, rows, columns, size = outlined.cx, outlined.rows, outlined.columns, dtype.size
    length = (columns * RECORD_BYTES).smin(dst.pitch)
    target = outlined.span(dst, rows, length)
    source = outlined.apart(outlined.span(src, rows, columns * size), target, 0)
    indices = outlined.apart(outlined.span(idx, rows, columns * _INDEX_BYTES), target, 1)
    all_keys, records, ordered = (cx.stack(SORT_GROUP * RECORD_BYTES) for _ in range(3))
    all_ranks, places = (cx.stack(SORT_GROUP * _INDEX_BYTES) for _ in range(2))

    def sort_group(row: Val, start: Val) -> None:
        count = (columns - start).smin(SORT_GROUP)
        values = load_bits(source.at(row, start * size), size, SORT_GROUP)
        numbers = load_bits(indices.at(row, start * _INDEX_BYTES), _INDEX_BYTES, SORT_GROUP)
        ranks = order_key(values, dtype, one_zero=True).resize(32, signed=True)
        all_ranks.store(ranks)
        records.store(values.resize(64) | (numbers.resize(64) << 32))

        def compare_with(lane: Val, beaten: Val) -> list[Val]:
            rival = all_ranks.at(lane * _INDEX_BYTES).load(i32)
            return [(ranks < rival).select(beaten + 1, beaten)]

        def move(lane: Val, position: Val) -> None:
            record = records.at(lane * RECORD_BYTES).load()
            ordered.at(position.resize(64) * RECORD_BYTES).store(record)

        def place_by_rank() -> None:
            places.store(beaten)
            cx.for_(0, count, 1, lambda lane: move(lane, places.at(lane * _INDEX_BYTES).load(i32)))

        def break_ties() -> None:
            keys = (ranks.resize(64, signed=True) << 32) | (~numbers).resize(64)
            keys = first_lanes(count, keys).select(keys, _USED_UP)
            all_keys.store(keys)

            def place(lane: Val) -> None:
                key = all_keys.at(lane * RECORD_BYTES).load()
                earlier = (cx.constant(1, i32) << lane.resize(32)) - 1
                ahead = (keys > key).bitcast(i32) | (keys.eq(key).bitcast(i32) & earlier)
                move(lane, ahead.intrinsic("ctpop"))

            cx.for_(0, count, 1, place)

        (beaten,) = cx.for_(0, count, 1, compare_with, [ranks.like(0)])
        # Every pair has a loser unless two ranks are equal.
        losses = cx.intrinsic(
            "vector.reduce.add", [first_lanes(count, ranks).select(beaten, 0)], i32
        )
        cx.if_((losses.resize(64) * 2).eq(count * (count - 1)), place_by_rank, break_ties)
        offset = start * RECORD_BYTES
        cx.copy(target.at(row, offset), ordered, (length - offset).clamp(0, count * RECORD_BYTES))

    def sort_row(row: Val) -> None:
        cx.for_(0, columns, SORT_GROUP, lambda start: sort_group(row, start))

    outlined.each_row(sort_row)


@rules.on(pl.Sort32Op)
def _lower_sort(cx: FunctionContext, op: pl.Sort32Op, *_: Tile | None) -> None:
    idx = tile_address(cx, op.idx)
    if pl.tile_type_of(op.idx).shape[0] == 1:
        idx = idx._replace(pitch=cx.constant(0))
    _sort_groups(cx, op.src, op.dst, op.src, idx, dtype=pl.tile_type_of(op.src).dtype)


def _merge(
    cx: FunctionContext,
    out: Val,
    limit: Val,
    runs: Sequence[tuple[Val, Val]],
    dtype: DataType,
    *,
    exhausted: bool = False,
) -> Val:
    """Merges runs, each a Vec address and a size, until `limit` bytes; gives the bytes written.

    The runs' heads are kept as sorted keys. A key is a record's rank above its inverted origin,
    which is its run's number and its address, so that the earlier run wins a tie.
    """
    ends = cx.stack(len(runs) * abi.WORD_BYTES)

    def key_at(origin: Val, end: Val) -> Val:
        value = cx.vec(origin & _ADDRESS_MASK).load(int_type(dtype.width))
        ranked = order_key(value, dtype, one_zero=True).resize(64, signed=True)
        return ((ranked << 32) | (origin ^ _ORIGIN_MASK)).smin(
            (origin < end).select(~_USED_UP, _USED_UP)
        )

    def inserted(key: Val, keys: Sequence[Val]) -> list[Val]:
        result = list[Val]()
        for other in keys:
            result.append(key.smax(other))
            key = key.smin(other)
        return [*result, key]

    def goes_on(written: Val, *keys: Val) -> tuple[Val, Sequence[Val]]:
        has_room = written < limit
        return has_room & keys[-1].ne(_USED_UP) if exhausted else has_room, [written, *keys]

    def take(written: Val, best: Val, *others: Val) -> list[Val]:
        origin = ~best & _ORIGIN_MASK
        out.at(written).store(cx.vec(origin & _ADDRESS_MASK).load(i64))
        end = ends.at(origin.lshr(_ADDRESS_BITS) * abi.WORD_BYTES).load()
        return [written + RECORD_BYTES, *inserted(key_at(origin + RECORD_BYTES, end), others)]

    heads = list[Val]()
    for way, (start, size) in enumerate(runs):
        origin = start + (way << _ADDRESS_BITS)
        ends.at(way * abi.WORD_BYTES).store(origin + size)
        heads = inserted(key_at(origin, origin + size), heads)
    return cx.while_(goes_on, take, [cx.constant(0), *heads])[0]


@outline()
def _merge_blocks(
    outlined: OutlinedOp, dst: TileAddress, src: TileAddress, run: Val, *, dtype: DataType
) -> None:
    cx, group, valid = outlined.cx, run * MERGE_WAYS, outlined.columns * dtype.size
    source = outlined.span(src, 1, valid)

    def merge_group(start: Val, _: Val) -> list[Val]:
        runs = [(source.address + start + run * way, run) for way in range(MERGE_WAYS)]
        return [start + _merge(cx, outlined.scratch().at(start), group, runs, dtype)]

    (merged,) = cx.for_(0, valid - group + 1, group, merge_group, [cx.constant(0)])
    cx.copy(outlined.span(dst, 1, merged).base, outlined.scratch(), merged)


@rules.on(pl.MergeSortOp)
def _lower_merge_blocks(cx: FunctionContext, op: pl.MergeSortOp, *_: Tile) -> None:
    dtype = pl.tile_type_of(op.src).dtype
    _merge_blocks(cx, op.src, op.dst, op.src, op.block_len.data * dtype.size, dtype=dtype)


@outline()
def _merge_runs(
    outlined: OutlinedOp,
    dst: TileAddress,
    tmp: TileAddress,
    *sources: Any,
    dtype: DataType,
    ways: int,
    exhausted: bool,
) -> None:
    """Merges sorted runs. `sources` has an address, valid rows and valid columns for each."""
    cx, runs = outlined.cx, list[tuple[Val, Val]]()
    for way in range(ways):
        place, rows, columns = sources[3 * way : 3 * way + 3]
        span = outlined.span(place, rows.smin(1), (bounded(columns) * dtype.size) & -RECORD_BYTES)
        runs.append((span.address, span.size))
    total = reduce(operator.add, (size for _, size in runs))
    targets = [
        outlined.span(tmp, 1, total.smin(tmp.pitch)),
        outlined.span(dst, 1, total.smin(outlined.columns * dtype.size)),
    ]
    limit = targets[0].size.smax(targets[1].size)
    merged = _merge(cx, outlined.scratch(), limit, runs, dtype, exhausted=exhausted)
    for target in targets:
        cx.copy(target.base, outlined.scratch(), target.size.smin(merged))


@rules.on(pl.MergeRunsOp)
def _lower_merge_runs(cx: FunctionContext, op: pl.MergeRunsOp, *_: Any) -> None:
    _merge_runs(
        cx,
        op.dst,
        op.dst,
        op.tmp,
        *(part for source in op.sources for part in (source, *valid_shape(cx, source))),
        dtype=pl.tile_type_of(op.dst).dtype,
        ways=len(op.sources),
        exhausted=op.exhausted is not None,
    )
