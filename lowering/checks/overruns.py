"""Where an op strays from a tensor: past one of its axes, or out of its buffer.

The bounds check reports that, and the undefined-data check follows what a load has fetched there.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Grid
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, flat_index, round_up
from pypto_mlir.lowering.pl import convolution, folding
from pypto_mlir.lowering.pl.memory import stated_steps

PIXELS = -1
"""The number for all the axes of a channel together."""


class Overrun(abi.Record):
    """How one run of an op strays. The first six fields are the first `_Reach` that does."""

    axis = abi.Word()
    first = abi.Word()
    count = abi.Word()
    """0 if all indices are in range. `extent` is then the size of the buffer."""
    extent = abi.Word()
    row_unit = abi.Word()
    column_unit = abi.Word()
    start = abi.Word()
    end = abi.Word()
    """The bytes that it strays to."""
    rows = abi.Array(abi.Word(), 2)
    columns = abi.Array(abi.Word(), 2)
    """If there is a `count`, the ranges of the rows and columns whose indices are in range."""


class _Reach(NamedTuple):
    """The indices that an op covers on one axis of a tensor."""

    axis: Operand
    first: Val
    length: Operand
    extent: Val
    rows: Operand = 0
    columns: Operand = 0
    """The rows or the columns of the tile that one index stands for."""


def element_indices(cx: FunctionContext, op: pl.ElementOp) -> list[Val]:
    """The index and the extent of each axis in turn, if the op has an index for each."""
    extents = cx.lowered[op.operands[0]].extents
    if not isinstance(op, pl.GetValOp | pl.SetValOp) or op.flat or len(op.indices) != len(extents):
        return []
    indices = (cx.lowered[index] for index in op.indices)
    return [cx.index(value) for pair in zip(indices, extents, strict=True) for value in pair]


def _reaches(cx: FunctionContext, op: Any, grid: Grid) -> Iterator[_Reach]:
    if isinstance(op, pl.LoadConvOp):
        counts, extents = convolution.source_box(cx, op).counts, cx.lowered[op.tensor].extents
        for axis, (offset, count) in enumerate(zip(op.offsets, counts, strict=True)):
            first = cx.lowered[offset]
            # An axis that is filled with zeros has been clipped, perhaps to nothing.
            yield _Reach(axis, count.eq(0).select(0, first), count, extents[axis])
    if not isinstance(op, pl.TransferOp) or op.tensor_type.data.counts_bytes:
        return
    spec, extents = pl.tile_type_of(op.tile).data, list(cx.lowered[op.tensor].extents)
    if op.tensor_type.data.layout is pl.TensorLayout.NZ:
        extents[-2:] = map(round_up, extents[-2:], (pl.FRACTAL_ROWS, spec.strip))
    fold = None if op.fold_axis is None else folding.Fold.of(cx, op)
    group_side = {pl.TensorLayout.ZZ: 1, pl.TensorLayout.NN: 0}.get(spec.effective_layout)
    for axis, (offset, extent) in enumerate(zip(op.offsets, extents, strict=True)):
        first = cx.lowered[offset]
        if axis == op.fold_axis and fold:
            slabs = fold.slabs_for((grid.rows, grid.columns)[fold.side].length)
            yield _Reach(axis, first, slabs, extent, *(0, fold.lines)[:: 1 if fold.side else -1])
            continue
        if axis not in op.axes or (fold and axis == op.axes[fold.side]):
            yield _Reach(axis, first, 1, extent)
            continue
        side = op.axes.index(axis)
        if op.counts_tiles:
            first = flat_index([first], [spec.shape[side]], cx.constant(0))
        pairs, count = int(side == group_side), (grid.rows, grid.columns)[side].length
        if not hints.CONSTANT_DESCRIPTOR.holds_for(op.tensor):  # Then only the start is an index.
            count = cx.lowered[op.tensor].descriptor.load().ne(0).select(1, count)
        if side == op.run_side:  # With another stride, a run does not follow the axis.
            count = stated_steps(cx, op)[side].eq(1).select(count, 1)
        if op.stores_pixels and not side:  # Only the end of the channel stops the rows.
            yield _Reach(axis, first, 1, extent)
            extent, *steps = cx.lowered[op.tensor].strides[1:]
            pixel = [cx.lowered[offset] for offset in op.offsets[2:]]
            axis, first = PIXELS, flat_index(pixel, steps, cx.constant(0))
        units = (0, 1 + pairs) if side else (1 + pairs, 0)
        yield _Reach(axis, first, (count + pairs) >> pairs, extent, *units)


class _Known(dict[Operation, Any]):
    """What has been worked out for the ops of a function, so that two checks can share it."""


def of_transfer(cx: FunctionContext, op: pl.TransferOp, grid: Grid) -> tuple[Val, Val]:
    """The pointer to a transfer's `Overrun`, and whether it strays."""
    if op not in (known := cx.extension(_Known)):
        overrun = along_axes(cx, op, grid)
        known[op] = overrun, locate(cx, overrun, *grid.flatten())
    return known[op]


def element_strays(cx: FunctionContext, op: pl.ElementOp, grid: Grid) -> Val:
    if op not in (known := cx.extension(_Known)):
        start, axes = grid.origin + grid.start, element_indices(cx, op)
        known[op] = (start < 0) | (start > grid.limit - grid.columns.length)
        for index, extent in zip(axes[::2], axes[1::2], strict=True):
            known[op] |= index.compare("uge", extent)
    return known[op]


def along_axes(cx: FunctionContext, op: Any, grid: Grid) -> Val:
    """The pointer to an `Overrun` that knows the op's indices, and has yet to be `locate`d."""
    return _of_reaches(cx, _reaches(cx, op, grid))


def of_indices(cx: FunctionContext, axes: Sequence[Val]) -> Val:
    """As `along_axes`, from `element_indices`."""
    pairs = enumerate(zip(axes[::2], axes[1::2], strict=True))
    return _of_reaches(cx, (_Reach(axis, index, 1, extent) for axis, (index, extent) in pairs))


def _of_reaches(cx: FunctionContext, reaches: Iterator[_Reach]) -> Val:
    overrun = cx.stack(Overrun.SIZE)
    _check_axes(cx, overrun, *(field for reach in reaches for field in reach))
    return overrun


@support("noinline", shared=True)
def _check_axes(cx: FunctionContext, overrun: Val, *fields: Val) -> None:
    Overrun(overrun).count.store(0)
    for start in range(0, len(fields), len(_Reach._fields)):
        reach = _Reach(*fields[start : start + len(_Reach._fields)])
        is_past = (reach.first < 0) | (reach.first > reach.extent - reach.length)
        is_past &= cx.index(reach.length) > 0
        cx.if_(is_past, lambda reach=reach: _note_reach(cx, overrun, *reach))


@support(*COLD)
def _note_reach(cx: FunctionContext, pointer: Val, *fields: Val) -> None:
    overrun, (_, first, _, extent, *units) = Overrun(pointer), fields

    def begin() -> None:
        overrun.assign(**dict(zip(Overrun.FIELDS, fields, strict=False)))
        for low, high in (overrun.rows, overrun.columns):
            low.store(0)
            high.store(MAX_EXTENT)

    cx.if_(overrun.count.load().eq(0), begin)
    before = -first.clamp(-MAX_EXTENT, 0)
    inside = (extent - first.smax(-MAX_EXTENT)).clamp(0, MAX_EXTENT)
    is_whole = (units[0] | units[1]).eq(0)  # All elements share the one index.
    for (low, high), unit in zip((overrun.rows, overrun.columns), units, strict=True):
        low.store(low.load().smax(before * unit))
        high.store((unit.ne(0) | is_whole).select(high.load().smin(inside * unit), high.load()))


@support("noinline", "optsize", shared=True)
def locate(cx: FunctionContext, pointer: Val, *arguments: Val) -> Val:
    """Completes an `Overrun` for a grid of the op, and gives whether that strays."""
    overrun, grid = Overrun(pointer), Grid.unflatten(arguments)
    is_past = overrun.count.load() > 0
    first, extent, row_unit, column_unit = (
        is_past.select(field.load(), 0)
        for field in (overrun.first, overrun.extent, overrun.row_unit, overrun.column_unit)
    )
    inside = (first < 0).select(0, (extent - first).smax(0))
    last_row = column_unit.ne(0).select(0, grid.rows.length - 1)
    start, end = grid.span(
        (inside * row_unit, last_row), (inside * column_unit, grid.columns.length - 1)
    )
    overrun.assign(
        start=(is_past | (start < 0)).select(start, start.smax(grid.limit)),
        end=end,
        extent=is_past.select(extent, grid.limit),
    )
    is_empty = (grid.rows.length <= 0) | (grid.columns.length <= 0)
    return ~is_empty & (is_past | (start < 0) | (end > grid.limit))
