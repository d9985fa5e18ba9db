"""The bounds check: ops that run past a tensor, a row of one, or a tile's declared shape.

A write that strays is an error. A read is a warning, since the undefined-data check sees to where
its result goes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.pl.footprints import Elements, Indexed
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import overruns
from pypto_mlir.lowering.checks.findings import capacity_for, number_of, place, record, report
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid
from pypto_mlir.lowering.library.layouts import FAR, MAX_EXTENT
from pypto_mlir.lowering.pl import move, tiles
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
_PAST_END = Problem("bounds", "{here.op} reaches {span} of {here.tile}, which has {3} bytes", _TAIL)
_PAST_SHAPE = Problem(
    "bounds",
    "{here.op} reaches [{0}, {1}] elements into {here.tile}, which is declared [{2}, {3}]",
    "make the tile larger, or the valid shape or the offset smaller",
)
_LARGE_SHAPE = Problem(
    "bounds",
    "{here.op} gives {here.tile} the valid shape [{0}, {1}], but it is declared [{2}, {3}]",
    "limit the extent with pl.min, or make the tile larger",
    "warning",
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


def _ranked(problem: Problem, footprint: Footprint) -> Problem:
    return problem if footprint.use.mode.writes else _harmless(problem)


def _harmless(problem: Problem) -> Problem:
    return replace(problem, severity="warning")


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
            elif isinstance(op, pl.TransferOp):
                _check_filled_tile(cx, op, footprint)
            elif not isinstance(footprint.use.extent, Indexed):  # `check-traps` sees to indices.
                _check_tile(cx, op, footprint)

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.SetValidShapeOp) and not _spec(op.target).is_conv:
            _check_valid_shape(cx, op)


def _spec(tile: SSAValue) -> pl.TileSpec:
    return pl.tile_type_of(tile).data


def _check_valid_shape(cx: FunctionContext, op: pl.SetValidShapeOp) -> None:
    spec, (rows, columns) = _spec(op.target), (cx.lowered[extent] for extent in op.shape)
    (height, width), is_cube = spec.matrix.shape, cx.core_kind is Core.CUBE
    factor = 2 if is_cube and spec.target_memory is pl.MemorySpace.Vec else 1  # Before a split.
    is_past = (rows > height * factor) | (columns > width * factor)
    values = [rows, columns, height, width]
    cx.if_(
        is_past & (rows > 0) & (columns > 0),
        lambda: report(cx, _LARGE_SHAPE, here=place(cx, op.target, op=op), values=values),
    )


def _check_reach(
    cx: FunctionContext, op: Any, tile: SSAValue, shape: Sequence[Operand], *, writes: bool
) -> None:
    """Checks the elements that an op touches. Only a write beyond the tile's bytes is an error."""
    spec, (rows, columns) = _spec(tile), map(cx.index, shape)
    height, width = spec.matrix.shape

    def report_reach() -> None:
        leaves = cx.constant(writes, i1)
        if writes and spec.effective_layout is pl.TensorLayout.ND:
            leaves = (rows.smin(MAX_EXTENT) - 1) * width > height * width - columns
        complain = partial(
            report, cx, here=place(cx, tile, op=op), values=[rows, columns, height, width]
        )
        cx.if_(leaves, partial(complain, _PAST_SHAPE), partial(complain, _harmless(_PAST_SHAPE)))

    cx.if_(((rows > height) | (columns > width)) & (rows > 0) & (columns > 0), report_reach)


def _check_filled_tile(cx: FunctionContext, op: pl.TransferOp, footprint: Footprint) -> None:
    """Checks a load into Vec. All other transfers have had the warning for their valid shape."""
    if footprint.use.mode.writes and footprint.space is pl.MemorySpace.Vec:
        _check_tile(cx, op, footprint)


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
    _check_reach(cx, op, larger, ends, writes=op.inserts)
    _check_reach(cx, op, smaller, shape, writes=not op.inserts)


def _check_tile(cx: FunctionContext, op: Any, footprint: Footprint) -> None:
    (tile, mode, extent), grid = footprint.use, footprint.grid
    if isinstance(extent, Elements):
        return _check_reach(cx, op, tile, extent[:2], writes=mode.writes)
    size, problem = _spec(tile).footprint, _ranked(_PAST_END, footprint)
    start, end, values = grid.start, grid.start + grid.columns.length, [0, 0, 0, size]
    cx.if_(
        (start < end) & ((start < 0) | (end > size)),
        lambda: report(cx, problem, here=place(cx, tile, op=op), span=(start, end), values=values),
    )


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
    here, writes = place(cx, footprint.use.operand, op=op), footprint.use.mode.writes

    def check_grid(overrun: Val, grid: Grid) -> None:
        strays = overruns.locate(cx, overrun, *grid.flatten())
        cx.if_(strays, lambda: _report_overrun(cx, here, overrun, writes=writes))

    def report_element() -> None:
        grid = footprint.grid
        run = grid.limit, grid.origin + grid.start, grid.columns.length
        _report_element(cx, here, *run, *overruns.element_indices(cx, op), writes=writes)

    if isinstance(op, pl.TransferOp):
        overrun, strays = overruns.of_transfer(cx, op, footprint.grid)
        cx.if_(strays, lambda: _report_overrun(cx, here, overrun, writes=writes))
    elif isinstance(op, pl.ElementOp):
        cx.if_(cx.unlikely(overruns.element_strays(cx, op, footprint.grid)), report_element)
    else:
        footprint.each_grid(cx, partial(check_grid, overruns.along_axes(cx, op, footprint.grid)))


@support(*COLD)
def _report_element(cx: FunctionContext, here: Val, *arguments: Val, writes: bool) -> None:
    """Takes the arguments of `Grid.of_run`, and then `overruns.element_indices`."""
    overrun = overruns.of_indices(cx, arguments[3:])
    overruns.locate(cx, overrun, *Grid.of_run(*arguments[:3]).flatten())
    _report_overrun(cx, here, overrun, writes=writes)


@support(*COLD)
def _report_overrun(cx: FunctionContext, here: Val, pointer: Val, *, writes: bool) -> None:
    overrun = overruns.Overrun(pointer)
    axis, first, count = (field.load() for field in (overrun.axis, overrun.first, overrun.count))
    values = [axis, first, first + count - 1, overrun.extent.load()]
    problems = [p if writes else _harmless(p) for p in (_PAST_END, _PAST_CHANNEL, _PAST_AXIS)]
    past_end, past_channel, past_axis = (number_of(cx, problem) for problem in problems)
    problem = axis.eq(overruns.PIXELS).select(past_channel, past_axis)
    problem = (count > 0).select(problem, past_end)
    span = overrun.start.load(), overrun.end.load()
    record(cx, capacity_for(problems[0]), problem, here, 0, span, values)
