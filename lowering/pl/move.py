"""Copies from one tile to another: which elements each path moves, and to which core."""

from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i16

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import AccToVecMode, MemorySpace, TensorLayout
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.library.layout_copy import copy_matrix
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Matrix, axes_of, round_up
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.pl import pitches, tiles
from pypto_mlir.lowering.pl.accumulator import converted
from pypto_mlir.lowering.pl.cube_deferral import deferral_of
from pypto_mlir.lowering.pl.tiles import tile_matrix

_BIAS_LANES = 16


class Part(NamedTuple):
    """Elements that go to one core. Both sides start at their first element."""

    dst: Matrix
    src: Matrix
    rows: Val
    columns: Val
    """The extent, as the source sees it."""
    distance: Operand = 0
    """How many cores further on in the block the destination is."""


def has_receiver(cx: FunctionContext, op: pl.TileCopyOp) -> bool:
    source, target = op.path
    return source is target or MemorySpace.Vec not in op.path or cx.schedule.cores_per_block > 1


@rules.on(pl.TileCopyOp)
def _move(
    cx: FunctionContext, op: pl.TileCopyOp, _dst: Any, _src: Any, offset: list[Val], _scale: Any
) -> None:
    (source, target), corner = op.path, offset or [cx.constant(0)] * 2
    if target in pl.ROW_SPACES:
        return _to_row(cx, op, *corner)
    if not has_receiver(cx, op):
        message = (
            f"{op.name} from {source.name} to {target.name} does nothing: only a kernel with both "
            "a cube and a vector section has the core that would receive it"
        )
        return cx.warn(cx.site(message))
    whole, deferral = moved(cx, op, corner), deferral_of(cx, op)
    fault = cx.site(
        f"{op.name} of [{{0}}, {{1}}] elements runs outside on-chip memory; check the offset and "
        "the valid shapes"
    )

    def copy(part: Part) -> None:
        base = part.dst.memory.base.at(part.distance * abi.CORE_BYTES)
        dst = part.dst._replace(memory=part.dst.memory._replace(base=base))
        copy_matrix(cx, dst, part.src, part.rows, part.columns, fault=fault)
        if op.specs[0].recalls_pitch and (pitch := _new_pitch(cx, op)) is not None:
            pitches.note_fill(cx, op.specs[0], dst.memory.origin, pitch, part.distance)

    def run() -> None:
        if target is MemorySpace.Mat and (op.inserts or not op.offset):
            _warn_of_overhang(cx, op, corner)
        if deferral:
            cx.if_(~deferral.move(*whole[:4]), run_now)
        else:
            run_now()

    def run_now() -> None:
        if deferral:
            deferral.before_access(whole.src, whole.rows, whole.columns, writes=False)
            deferral.before_access(whole.dst, whole.rows, whole.columns, writes=True)
        if source is not MemorySpace.Acc:
            return copy(whole)
        dtypes = op.specs[1].dtype, op.specs[0].dtype
        src = converted(cx, op, whole.src, dtypes, whole.rows, whole.columns, fault)
        for part in shared_out(op, whole._replace(src=src)):
            cx.if_((part.rows > 0) & (part.columns > 0), partial(copy, part))

    cx.if_((whole.rows > 0) & (whole.columns > 0), run)


def _warn_of_overhang(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> None:
    rows, columns = tiles.valid_shape(cx, op.src)
    height, width = op.specs[0].shape[:: -1 if op.transposes else 1]
    beyond = (corner[0] > height - rows) | (corner[1] > width - columns)
    message = (
        f"{op.name} at [{{0}}, {{1}}] runs past the declared shape of its Mat tile, into the "
        "bytes that follow"
    )
    cx.if_(beyond, lambda: cx.warn(cx.site(message), *corner))


def moved(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> Part:
    """The elements that a copy moves, unless it is to Bias or Scaling."""
    source, target = op.path
    if source is MemorySpace.Mat:
        return _to_operand(cx, op, *corner)
    if source is MemorySpace.Acc:
        return _placed(cx, op, tile_matrix(cx, op.dst, _new_pitch(cx, op)), corner)
    return (_within_vec if source is target else _vec_to_mat)(cx, op, corner)


def _new_pitch(cx: FunctionContext, op: pl.TileCopyOp) -> Val | None:
    """The pitch at which a copy lays out a Vec tile afresh. None is the tile's current one."""
    if op.packs:
        return None if op.specs[0].compact else tiles.packed_pitch(cx, op.dst)
    patches = op.path[0] is MemorySpace.Vec and op.inserts
    return tiles.declared_pitch(cx, op.dst) if op.specs[0].recalls_pitch and not patches else None


def shared_out(op: pl.TileCopyOp, whole: Part) -> list[Part]:
    """The parts of a copy from Acc to Vec: all for one vector core, or half for each."""
    if op.path != (MemorySpace.Acc, MemorySpace.Vec):
        return [whole]
    dst, src, rows, columns, _ = whole
    if op.vec_mode is AccToVecMode.DualModeSplitM:
        half = rows - (rows >> 1)
        rest = Part(dst, src.shifted(half, half.like(0)), rows - half, columns, 2)
        return [Part(dst, src, half, columns, 1), rest]
    if op.vec_mode is AccToVecMode.DualModeSplitN:
        half = (round_up(columns.smin(MAX_EXTENT), 32) >> 1).smin(columns)
        rest = Part(dst, src.shifted(half.like(0), half), rows, columns - half, 2)
        return [Part(dst, src, rows, half, 1), rest]
    return [whole._replace(distance=2 if op.vec_mode is AccToVecMode.SingleModeVec1 else 1)]


def _placed(cx: FunctionContext, op: pl.TileCopyOp, dst: Matrix, corner: list[Val]) -> Part:
    src, turn = tile_matrix(cx, op.src), -1 if op.transposes else 1
    dst = dst.transposed() if op.transposes else dst
    if op.offset and not op.inserts:
        return Part(dst, src.shifted(*corner), *tiles.valid_shape(cx, op.dst)[::turn])
    return Part(dst.shifted(*corner), src, *tiles.valid_shape(cx, op.src))


def _within_vec(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> Part:
    part = _placed(cx, op, tile_matrix(cx, op.dst, _new_pitch(cx, op)), corner)
    if op.offset:
        return part
    rows, columns = tiles.valid_shape(cx, op.dst)
    return part._replace(rows=part.rows.smin(rows), columns=part.columns.smin(columns))


def _vec_to_mat(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> Part:
    (target, source), dst = op.specs, tile_matrix(cx, op.dst)
    if source.effective_layout is TensorLayout.ND:
        rows, columns = axes_of(TensorLayout.ND, cx.constant(target.shape[1]), target.strip)
        dst = dst._replace(rows=rows, columns=columns)
    part = _placed(cx, op, dst, corner)
    if source.effective_layout is TensorLayout.NZ:
        part = part._replace(columns=round_up(part.columns.smin(MAX_EXTENT), source.strip))
    return part._replace(distance=-1 - cx.header.subblock_idx.load())


def _to_operand(cx: FunctionContext, op: pl.TileCopyOp, row: Val, column: Val) -> Part:
    target, stored = op.specs[0], tiles.stored_shape(cx, op.src)
    shape = [cx.constant(extent) for extent in target.shape]
    if target.compact != 0:
        valid, declared = tiles.valid_shape(cx, op.dst), shape
        shape = [round_up(valid[axis].smin(MAX_EXTENT), target.block[axis]) for axis in range(2)]
        if target.compact is None and target.effective_layout not in pl.SCALE_LAYOUTS:
            # A slice's declared shape runs on into other tiles, so it would not stop the copy.
            is_whole, across = tiles.cut_pitch(cx, cx.lowered[op.src]).eq(0), 1 - target.pitch_axis
            shape[across] = is_whole.select(declared[across], shape[across])
    shape = [
        extent.smin(limit - start.smax(0))
        for extent, limit, start in zip(shape, stored, (row, column), strict=True)
    ]
    return Part(tile_matrix(cx, op.dst), tile_matrix(cx, op.src).shifted(row, column), *shape)


def _to_row(cx: FunctionContext, op: pl.TileCopyOp, row: Val, column: Val) -> None:
    """Copies a row to Bias or Scaling. Only a slice or a larger view can leave its space."""
    target, source = op.specs
    message = f"{op.name} has the offset [{{0}}, {{1}}], but offsets must be non-negative"
    cx.require((row | column) >= 0, message, row, column)
    dst, src = (tile_matrix(cx, tile).memory for tile in (op.dst, op.src))
    to = dst.base.at(dst.origin)
    first = src.origin + ((column * source.dtype.width) >> 3)
    start = src.base.at(first)
    count = source.shape[1] - column
    widens = target.target_memory is MemorySpace.Bias and source.dtype is not target.dtype

    def run() -> None:
        room = target.shape[1] * (source if widens else target).dtype.size
        size = ((count * source.dtype.width) >> 3).smin(room)
        message = f"{op.name} of {{0}} bytes from address {{1}} runs outside on-chip memory"
        cx.require((first >= 0) & (first + size <= src.size), message, size, first)
        written = size * 2 if widens else size
        cx.require(dst.origin + written <= dst.size, message, written, dst.origin)
        if deferral := deferral_of(cx, op):
            deferral.vacate(MemorySpace.Mat, first, first + size)
        if widens:
            _widen_row(cx, to, start, size >> 1, dtype=source.dtype)
        else:
            cx.copy(to, start, size)

    cx.if_(row.eq(0) & (count > 0), run)


@support("noinline")
def _widen_row(cx: FunctionContext, to: Val, source: Val, count: Val, *, dtype: DataType) -> None:
    def widen(start: Val) -> None:
        values = half_floats.widen(cx, source.at(start * 2).load(shaped(i16, _BIAS_LANES)), dtype)
        inside = cx.table(range(_BIAS_LANES), 32) < (count - start).resize(32)
        place = to.at(start * 4)
        place.store(inside.select(values, place.load(values.type)))

    cx.for_(0, count, _BIAS_LANES, widen)
