"""The bounds check: ops that run past a tensor, a row of one, or a tile's declared shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from pypto_mlir.dialects import check, hints, pl
from pypto_mlir.dialects.pl.footprints import Elements, Indexed
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid
from pypto_mlir.lowering.library.layouts import FAR, flat_index, round_up
from pypto_mlir.lowering.pl import convolution, folding, move, tiles
from pypto_mlir.lowering.pl.memory import ReportedOverruns, stated_steps

_TAIL = "correct the offset, or shorten a tail with pl.set_validshape"
_PAST_AXIS = Problem(
    "bounds",
    "{here.op} covers indices {1} to {2} on axis {0} of {here.tile}, whose extent is {3}, and so "
    "strays to {span}",
    _TAIL,
)
_PAST_CHANNEL = Problem(
    "bounds",
    "{here.op} covers pixels {1} to {2} of a channel of {here.tile}, which has {3}, and so strays "
    "to {span}",
    _TAIL,
)
_PIXELS = -1
"""The number for all the axes of a channel together."""
_PAST_END = Problem("bounds", "{here.op} reaches {span} of {here.tile}, which has {0} bytes", _TAIL)
_PAST_SHAPE = Problem(
    "bounds",
    "{here.op} reaches [{0}, {1}] elements into {here.tile}, which is declared [{2}, {3}]",
    "make the tile larger, or the valid shape or the offset smaller",
)
_LARGE_SHAPE = Problem(
    "bounds",
    "{here.op} gives {here.tile} the valid shape [{0}, {1}], but it is declared [{2}, {3}]",
    "limit the extent with pl.min, or make the tile larger",
)
_IGNORED_STRIDE = Problem(
    "bounds",
    "{here.op} moves {0} consecutive elements of {here.tile} for each {2:column|row} of the tile, "
    "although the stride along that axis is {1}",
    "to pick out strided elements, move whole rows and use pl.transpose or pl.gather; if "
    "consecutive ones are meant, give the tensor a view with stride 1 by pl.make_tensor",
    "warning",
)
_IGNORED_CUBE_STRIDE = replace(
    _IGNORED_STRIDE,
    fix="give the tensor the strides and the order of axes that its memory has; a load transposes "
    "with a descending order=",
)
_EMPTY_SLICE = Problem(
    "bounds",
    "a slice of {here.tile} starts at [{0}, {1}], outside its valid shape [{2}, {3}], and is empty",
    "set the valid shape before slicing, or skip the slice",
    "warning",
)
_MISALIGNED_SLICE = Problem(
    "bounds",
    "a slice of {here.tile} starts at [{0}, {1}], which is not aligned to its blocks of [{2}, {3}] "
    "elements",
    "start at the corner of a block; only the end of a slice is free",
)


class _Extents(Client, name=check.ClientName.EXTENTS):
    def before_access(self, cx: FunctionContext, access: Access) -> None:
        op = access.op
        if isinstance(op, pl.TileCopyOp):
            _check_move(cx, op)
            return
        for footprint in access.footprints:
            if footprint.space is pl.MemorySpace.DDR:
                cx.module.extension(ReportedOverruns).add(op)
                _check_tensor(cx, op, footprint)
                _check_runs(cx, op, footprint.grid)
            # A transfer covers just its valid shape, and `check-traps` sees to indices.
            elif not isinstance(op, pl.TransferOp) and not isinstance(
                footprint.use.extent, Indexed
            ):
                _check_tile(cx, op, footprint)

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.SetValidShapeOp) and not _spec(op.target).is_conv:
            is_split = cx.core_kind is Core.CUBE and _spec(op.target).target_memory.name == "Vec"
            shape = [cx.lowered[extent] for extent in op.shape]
            _check_shape(cx, _LARGE_SHAPE, op, op.target, shape, factor=2 if is_split else 1)


def _spec(tile: SSAValue) -> pl.TileSpec:
    return pl.tile_type_of(tile).data


def _check_shape(
    cx: FunctionContext,
    problem: Problem,
    op: Any,
    tile: SSAValue,
    shape: Sequence[Operand],
    factor: int = 1,
) -> None:
    (rows, columns), (height, width) = map(cx.index, shape), _spec(tile).matrix.shape
    is_past = (rows > height * factor) | (columns > width * factor)
    values = [rows, columns, height, width]
    cx.if_(
        is_past & (rows > 0) & (columns > 0),
        lambda: report(cx, problem, here=place(cx, tile, op=op), values=values),
    )


@rules.on(check.SliceStartOp)
def _slice_start(
    cx: FunctionContext, op: check.SliceStartOp, _: Any, row: Val, column: Val
) -> None:
    rows, columns = tiles.valid_shape(cx, op.source)
    height, width = _spec(op.source).grain

    def complain(problem: Problem, *shape: Operand) -> None:
        here = place(cx, op.source, name=pl.SliceOp.name)
        report(cx, problem, here=here, values=[row, column, *shape])

    cx.if_(
        (rows > 0) & (columns > 0) & ((row >= rows) | (column >= columns)),
        lambda: complain(_EMPTY_SLICE, rows, columns),
    )
    if (height, width) != (1, 1):
        cx.if_(
            ((row & (height - 1)) | (column & (width - 1))).ne(0),
            lambda: complain(_MISALIGNED_SLICE, height, width),
        )


def _check_move(cx: FunctionContext, op: pl.TileCopyOp) -> None:
    """Checks a move within Vec. The cube core's paths clip what they copy, or always warn."""
    if op.path != (pl.MemorySpace.Vec, pl.MemorySpace.Vec):
        return
    corner = [cx.lowered[offset].smin(FAR) for offset in op.offset] or [cx.constant(0)] * 2
    part = move.moved(cx, op, corner)
    shape = [part.rows.smin(FAR), part.columns.smin(FAR)]
    ends = [(size > 0).select(start + size, 0) for start, size in zip(corner, shape, strict=True)]
    larger, smaller = (op.dst, op.src) if op.inserts else (op.src, op.dst)
    _check_shape(cx, _PAST_SHAPE, op, larger, ends)
    _check_shape(cx, _PAST_SHAPE, op, smaller, shape)


def _check_tile(cx: FunctionContext, op: Any, footprint: Footprint) -> None:
    (tile, _, extent), grid = footprint.use, footprint.grid
    if isinstance(extent, Elements):
        return _check_shape(cx, _PAST_SHAPE, op, tile, extent[:2])
    size = _spec(tile).footprint
    start, end = grid.start, grid.start + grid.columns.length
    cx.if_(
        (start < end) & ((start < 0) | (end > size)),
        lambda: report(
            cx, _PAST_END, here=place(cx, tile, op=op), span=(start, end), values=[size]
        ),
    )


class _Reach(NamedTuple):
    """The indices that an op covers on one axis of a tensor."""

    axis: Operand
    first: Val
    length: Operand
    extent: Val
    rows: Operand = 0
    columns: Operand = 0
    """The rows or the columns of the tile that one index stands for."""


def _reaches(cx: FunctionContext, op: Any, grid: Grid) -> Iterator[_Reach]:
    if isinstance(op, pl.GetValOp | pl.SetValOp):
        extents = cx.lowered[op.operands[0]].extents
        if not op.flat and len(op.indices) == len(extents):
            for axis, (index, extent) in enumerate(zip(op.indices, extents, strict=True)):
                yield _Reach(axis, cx.lowered[index], 1, extent)
    if isinstance(op, pl.LoadConvOp):
        counts, extents = convolution.source_box(cx, op).counts, cx.lowered[op.tensor].extents
        for axis, (offset, count) in enumerate(zip(op.offsets, counts, strict=True)):
            first = cx.lowered[offset]
            # An axis that is filled with zeros has been clipped, perhaps to nothing.
            yield _Reach(axis, count.eq(0).select(0, first), count, extents[axis])
    if not isinstance(op, pl.TransferOp) or op.tensor_type.data.counts_bytes:
        return
    spec, extents = _spec(op.tile), list(cx.lowered[op.tensor].extents)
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
            axis, first = _PIXELS, flat_index(pixel, steps, cx.constant(0))
        units = (0, 1 + pairs) if side else (1 + pairs, 0)
        yield _Reach(axis, first, (count + pairs) >> pairs, extent, *units)


def _check_runs(cx: FunctionContext, op: Any, grid: Grid) -> None:
    """Warns of a stride that the device ignores, since the author may have counted on it."""
    if not isinstance(op, pl.TransferOp) or (side := op.run_side) is None:
        return
    step, lengths = stated_steps(cx, op)[side], (grid.rows.length, grid.columns.length)
    values = [lengths[side], step, side]
    problem = _IGNORED_CUBE_STRIDE if cx.core_kind is Core.CUBE else _IGNORED_STRIDE
    cx.if_(
        step.ne(1) & (lengths[side] > 1) & (lengths[1 - side] > 0),
        lambda: report(cx, problem, here=place(cx, op.tensor, op=op), values=values),
    )


def _check_tensor(cx: FunctionContext, op: Any, footprint: Footprint) -> None:
    """Reports the first axis that the op runs past, or else that it leaves the buffer."""
    stray = [cx.constant(0)] * len(_Reach._fields)
    for reach in reversed(list(_reaches(cx, op, footprint.grid))):
        is_past = (reach.first < 0) | (reach.first > reach.extent - reach.length)
        stray = [is_past.select(cx.index(new), old) for new, old in zip(reach, stray, strict=True)]
    here = place(cx, footprint.use.operand, op=op)
    footprint.each_grid(cx, lambda grid: _check_grid(cx, here, *stray, *grid.flatten()))


@support("noinline", "optsize", shared=True)
def _check_grid(cx: FunctionContext, here: Val, *arguments: Val) -> None:
    """Takes the `_Reach` that strays, and a grid. With a length of 0, all indices are in range."""
    axis, first, count, extent, row_unit, column_unit, *rest = arguments
    grid, is_stray = Grid.unflatten(rest), count > 0
    inside = (first < 0).select(0, (extent - first).smax(0))
    last_row = column_unit.ne(0).select(0, grid.rows.length - 1)
    start, end = grid.span(
        (inside * row_unit, last_row), (inside * column_unit, grid.columns.length - 1)
    )

    def past_axis() -> None:
        values = [axis, first, first + count - 1, extent]
        cx.if_(
            axis.eq(_PIXELS),
            lambda: report(cx, _PAST_CHANNEL, here=here, span=(start, end), values=values),
            lambda: report(cx, _PAST_AXIS, here=here, span=(start, end), values=values),
        )

    def past_end() -> None:
        span = (start < 0).select(start, start.smax(grid.limit)), end
        report(cx, _PAST_END, here=here, span=span, values=[grid.limit])

    cx.if_(
        (grid.rows.length > 0) & (grid.columns.length > 0),
        lambda: cx.if_(
            is_stray, past_axis, lambda: cx.if_((start < 0) | (end > grid.limit), past_end)
        ),
    )
