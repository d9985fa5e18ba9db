"""Reductions of each row or each column of a tile."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Operand, Val, concatenate, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import INFINITY_BITS, with_canonical_nan
from pypto_mlir.lowering.emit.types import Tile, lane_type
from pypto_mlir.lowering.library.elementwise_loop import RowFold
from pypto_mlir.lowering.numerics import lanes
from pypto_mlir.lowering.numerics.bitmasks import folded
from pypto_mlir.lowering.numerics.order_keys import (
    bits_of_key,
    key_of_rough,
    lowest_key,
    order_key,
    rough_key,
)
from pypto_mlir.lowering.numerics.reduction import pairwise_tree, sum_floats
from pypto_mlir.lowering.pl.rowwise import (
    STRIP_BYTES,
    OutlinedOp,
    Span,
    TileAddress,
    first_lanes,
    load_bits,
    outline,
    store_first,
)

_ROWS_SUMMED_AT_ONCE = {2: 2, 4: 4, 8: 1}
"""The rows summed together, by element size. One row's tree would leave most lanes idle."""
_INDEX_LANES = 32
_ONE_BITS = {DataType.FP16: 0x3C00, DataType.FP32: 0x3F800000}


def _row_spans(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, out_size: int, size: int
) -> tuple[Span, Span]:
    target = outlined.span(out, outlined.rows, out_size)
    return target, outlined.source(src, outlined.rows, outlined.columns * size, target)


def _fold_row(
    outlined: OutlinedOp, strip: int, step: Callable[[Val, Val, Val | None], Val], initial: Val
) -> Val:
    """Folds `step(state, column, count)` over the strips of a row. Only the last has a count."""
    cx, columns = outlined.cx, outlined.columns
    whole = columns & -strip
    (state,) = cx.for_(0, whole, strip, lambda start, state: [step(state, start, None)], [initial])
    (result,) = cx.if_(
        whole < columns, lambda: [step(state, whole, columns - whole)], lambda: [state]
    )
    return result


def _combiner(
    outlined: OutlinedOp, dtype: DataType, *, multiplies: bool
) -> Callable[[Val, Val], Val]:
    """The step of a sum, or of a product, which is formed in the same order."""
    return partial(lanes.multiply if multiplies else lanes.add, lanes.Lanes(outlined.cx, dtype))


@outline()
def _sum_rows(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, *, dtype: DataType, multiplies: bool
) -> None:
    cx, size, combine = outlined.cx, dtype.size, _combiner(outlined, dtype, multiplies=multiplies)
    target, source = _row_spans(outlined, out, src, size, size)
    piece, batch = vf.REGISTER_BYTES // size, _ROWS_SUMMED_AT_ONCE[size]
    # Adding -0 changes no float, so a short piece sums as if its tree were cut off.
    zero = lowest_key(dtype) if dtype.is_float() else 0
    neutral = _ONE_BITS.get(dtype, 1) if multiplies else zero

    def sum_batch(first: Val) -> None:
        # The last batch repeats the last row.
        rows = [(first + k).smin(outlined.rows - 1) for k in range(batch)]

        def add_piece(totals: Val, start: Val, count: Val | None) -> Val:
            pieces = [load_bits(source.at(row, start * size), size, piece) for row in rows]
            if count is not None:
                active = first_lanes(count, pieces[0])
                pieces = [active.select(bits, neutral) for bits in pieces]
            values = concatenate(pieces).view(lane_type(dtype))
            if dtype.is_float() and not multiplies:
                sums = sum_floats(cx, values, dtype, batch)
            else:
                sums = pairwise_tree(values, combine, batch)
            return combine(totals, sums)

        nothing = cx.table([neutral] * batch, dtype.width).view(lane_type(dtype))
        totals = with_canonical_nan(_fold_row(outlined, piece, add_piece, nothing), dtype)
        for k, row in enumerate(rows):
            target.at(row).store(totals.lane(k))

    cx.for_(0, outlined.rows, batch, sum_batch)


def row_fold(op: pl.ReductionOp) -> RowFold:
    """A sum, maximum or minimum of rows, for a fused loop whose strips are registers."""
    dtype = pl.tile_type_of(op.src).dtype
    return (
        _sum_fold(dtype)
        if isinstance(op, pl.ReduceSumOp)
        else _extreme_fold(dtype, isinstance(op, pl.ReduceMaxOp))
    )


def _sum_fold(dtype: DataType) -> RowFold:
    zero = lowest_key(dtype) if dtype.is_float() else 0

    def step(cx: FunctionContext, total: Val, bits: Val) -> Val:
        add, values = partial(lanes.add, lanes.Lanes(cx, dtype)), bits.view(lane_type(dtype))
        piece = sum_floats(cx, values, dtype) if dtype.is_float() else pairwise_tree(values, add)
        return add(total, piece)

    return RowFold(
        lambda cx: cx.table([zero], dtype.width).view(lane_type(dtype)),
        step,
        lambda cx, total: with_canonical_nan(total, dtype).lane(0),
        zero,
    )


def _extreme_fold(dtype: DataType, largest: bool) -> RowFold:
    def best_of(bits: Val) -> Val:
        return folded(rough_key(bits, dtype, largest=largest), Val.smax)

    def finish(cx: FunctionContext, best: Val) -> Val:
        key = key_of_rough(cx.intrinsic("vector.reduce.smax", [best], best.element), dtype)
        return bits_of_key(key, dtype, largest=largest)

    if dtype.is_float():
        worst = INFINITY_BITS[dtype] | (lowest_key(dtype) if largest else 0)
    else:
        worst = dtype.limits[not largest]
    return RowFold(
        lambda cx: best_of(cx.table([worst] * (vf.REGISTER_BYTES // dtype.size), dtype.width)),
        lambda cx, best, bits: best.smax(best_of(bits)),
        finish,
        worst,
    )


def _best_in_row(
    outlined: OutlinedOp, dtype: DataType, strip: int, ranks_at: Callable[[Val], Val]
) -> Val:
    def improve(best: Val, start: Val, count: Val | None) -> Val:
        better = best.smax(ranks_at(start))
        return better if count is None else first_lanes(count, best).select(better, best)

    worst = outlined.cx.table([lowest_key(dtype)] * strip, dtype.width)
    best = _fold_row(outlined, strip, improve, worst)
    return outlined.cx.intrinsic("vector.reduce.smax", [best], best.element)


@outline()
def _extreme_rows(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, *, dtype: DataType, largest: bool
) -> None:
    size, strip = dtype.size, STRIP_BYTES // dtype.size
    target, source = _row_spans(outlined, out, src, size, size)

    def reduce_row(row: Val) -> None:
        def ranks_at(start: Val) -> Val:
            return rough_key(
                load_bits(source.at(row, start * size), size, strip), dtype, largest=largest
            )

        best = key_of_rough(_best_in_row(outlined, dtype, strip, ranks_at), dtype)
        target.at(row).store(bits_of_key(best, dtype, largest=largest))

    outlined.each_row(reduce_row)


@outline()
def _find_in_rows(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    *,
    dtype: DataType,
    largest: bool,
    index_size: int,
) -> None:
    cx, size = outlined.cx, dtype.size
    target, source = _row_spans(outlined, out, src, index_size, size)

    def search_row(row: Val) -> None:
        def ranks_at(start: Val) -> Val:
            bits = load_bits(source.at(row, start * size), size, _INDEX_LANES)
            return order_key(bits, dtype, largest=largest, one_zero=True)

        best = _best_in_row(outlined, dtype, _INDEX_LANES, ranks_at)

        # Lanes past the row need no mask: a real holder of the best rank comes before them.
        def note_holders(start: Val, first: Val) -> list[Val]:
            columns = cx.table(range(_INDEX_LANES), 32) + start.resize(32)
            return [ranks_at(start).eq(best).select(first.smin(columns), first)]

        none = outlined.columns.resize(32).splat(_INDEX_LANES)
        (first,) = cx.for_(0, outlined.columns, _INDEX_LANES, note_holders, [none])
        target.at(row).store(cx.intrinsic("vector.reduce.smin", [first], i32))

    outlined.each_row(search_row)


RowLoader = Callable[[Operand], Val]


def _reduce_columns(
    outlined: OutlinedOp,
    places: tuple[TileAddress, TileAddress],
    sizes: tuple[int, int],
    reduce_strip: Callable[[RowLoader], Val],
) -> None:
    """Reduces each strip of columns with `reduce_strip`, which gets a loader of any row's bits."""
    (out, src), (out_size, size), columns = places, sizes, outlined.columns
    strip = STRIP_BYTES // max(sizes)
    target = outlined.span(out, 1, columns * out_size)
    source = outlined.source(src, outlined.rows, columns * size, target)

    def run(start: Val) -> None:
        result = reduce_strip(lambda row: load_bits(source.at(row, start * size), size, strip))
        store_first(target.at(0, start * out_size), result, columns - start)

    outlined.cx.for_(0, columns, strip, run)


@outline()
def _sum_columns(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, *, dtype: DataType, multiplies: bool
) -> None:
    cx, last = outlined.cx, outlined.rows - 1
    combine = _combiner(outlined, dtype, multiplies=multiplies)

    def add(lhs: Val, rhs: Val) -> Val:
        return combine(lhs.view(lane_type(dtype)), rhs.view(lane_type(dtype))).bits()

    def sum_strip(load: RowLoader) -> Val:
        (total,) = cx.for_(
            1, last, 2, lambda row, total: [add(total, add(load(row), load(row + 1)))], [load(0)]
        )
        total = (last & 1).eq(1).select(add(total, load(last)), total)
        return with_canonical_nan(total.view(lane_type(dtype)), dtype).bits()

    _reduce_columns(outlined, (out, src), (dtype.size, dtype.size), sum_strip)


@outline()
def _extreme_columns(
    outlined: OutlinedOp, out: TileAddress, src: TileAddress, *, dtype: DataType, largest: bool
) -> None:
    def reduce_strip(load: RowLoader) -> Val:
        def improve(row: Val, best: Val) -> list[Val]:
            return [best.smax(rough_key(load(row), dtype, largest=largest))]

        first = rough_key(load(0), dtype, largest=largest)
        (best,) = outlined.cx.for_(1, outlined.rows, 1, improve, [first])
        return bits_of_key(key_of_rough(best, dtype), dtype, largest=largest)

    _reduce_columns(outlined, (out, src), (dtype.size, dtype.size), reduce_strip)


@outline()
def _find_in_columns(
    outlined: OutlinedOp,
    out: TileAddress,
    src: TileAddress,
    *,
    dtype: DataType,
    largest: bool,
    index_size: int,
) -> None:
    def search_strip(load: RowLoader) -> Val:
        def improve(row: Val, best: Val, holder: Val) -> list[Val]:
            ranks = order_key(load(row), dtype, largest=largest, one_zero=True)
            here = holder.like(row.resize(holder.width))
            return [best.smax(ranks), (ranks > best).select(here, holder)]

        first = order_key(load(0), dtype, largest=largest, one_zero=True)
        zeros = outlined.cx.constant(0, shaped(int_type(8 * index_size), first.lanes))
        return outlined.cx.for_(1, outlined.rows, 1, improve, [first, zeros])[1]

    _reduce_columns(outlined, (out, src), (index_size, dtype.size), search_strip)


@rules.on(pl.ReduceSumOp, pl.ReduceProdOp)
def _sum(cx: FunctionContext, op: pl.ReductionOp, *_: Tile) -> None:
    outlined, dtype = (_sum_rows, _sum_columns)[op.dim.data], pl.tile_type_of(op.src).dtype
    outlined(cx, op.src, op.out, op.src, dtype=dtype, multiplies=isinstance(op, pl.ReduceProdOp))


@rules.on(pl.ReduceMaxOp, pl.ReduceMinOp)
def _extreme(cx: FunctionContext, op: pl.ReductionOp, *_: Tile) -> None:
    outlined, dtype = (_extreme_rows, _extreme_columns)[op.dim.data], pl.tile_type_of(op.src).dtype
    outlined(cx, op.src, op.out, op.src, dtype=dtype, largest=isinstance(op, pl.ReduceMaxOp))


@rules.on(pl.ArgMaxOp, pl.ArgMinOp)
def _find(cx: FunctionContext, op: pl.ReductionOp, *_: Tile) -> None:
    (_find_in_rows, _find_in_columns)[op.dim.data](
        cx,
        op.src,
        op.out,
        op.src,
        dtype=pl.tile_type_of(op.src).dtype,
        largest=isinstance(op, pl.ArgMaxOp),
        index_size=pl.tile_type_of(op.out).dtype.size,
    )
