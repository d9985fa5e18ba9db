"""Copies from one tile to another: which elements each path moves, and to which core."""

from typing import Any

from xdsl.dialects.builtin import i16

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import AccToVecMode, MemorySpace, TensorLayout
from pypto_mlir.lowering import abi, floats, tiles
from pypto_mlir.lowering.accumulator import converted
from pypto_mlir.lowering.context import FunctionContext, rules, support
from pypto_mlir.lowering.copies import copy_matrix
from pypto_mlir.lowering.emitter import Operand, Val, shaped
from pypto_mlir.lowering.layouts import MAX_EXTENT, Matrix, axes_of, round_up, tile_matrix

_BIAS_LANES = 16


@rules.on(pl.TileCopyOp)
def _move(
    cx: FunctionContext, op: pl.TileCopyOp, _dst: Any, _src: Any, offset: list[Val], _scale: Any
) -> None:
    source, target = op.path
    corner = offset or [cx.constant(0)] * 2
    if source is MemorySpace.Mat:
        (_to_row if target in pl.ROW_SPACES else _to_operand)(cx, op, *corner)
    elif source is target:
        _within_vec(cx, op, corner)
    elif op.path != (MemorySpace.Acc, MemorySpace.Mat) and cx.schedule.cores_per_block == 1:
        message = (
            f"{op.name} from {source.name} to {target.name} does nothing: only a kernel with both "
            "a cube and a vector section has the core that would receive it"
        )
        cx.warn(cx.site(message))
    else:
        (_from_acc if source is MemorySpace.Acc else _vec_to_mat)(cx, op, corner)


def _fault_site(cx: FunctionContext, op: pl.TileCopyOp) -> Val:
    return cx.site(
        f"{op.name} of [{{0}}, {{1}}] elements runs outside on-chip memory; check the offset and "
        "the valid shapes"
    )


def _copy(
    cx: FunctionContext, op: pl.TileCopyOp, dst: Matrix, src: Matrix, rows: Val, columns: Val
) -> None:
    fault = _fault_site(cx, op)
    cx.branch(
        (rows > 0) & (columns > 0), lambda: copy_matrix(cx, dst, src, rows, columns, fault=fault)
    )


def _placed(
    cx: FunctionContext, op: pl.TileCopyOp, dst: Matrix, corner: list[Val]
) -> tuple[Matrix, Matrix, Val, Val]:
    """Both sides from their first element on, and the extent, as the source sees them."""
    src, turn = tile_matrix(cx, op.src), -1 if op.transposes else 1
    dst = dst.transposed() if op.transposes else dst
    if op.offset and not op.inserts:
        rows, columns = tiles.valid_shape(cx, op.dst)[::turn]
        return dst, src.shifted(*corner), rows, columns
    rows, columns = tiles.valid_shape(cx, op.src)
    if dst.space is MemorySpace.Mat:
        height, width = op.specs[0].shape[::turn]
        beyond = (corner[0] > height - rows) | (corner[1] > width - columns)
        message = (
            f"{op.name} at [{{0}}, {{1}}] runs past the declared shape of its Mat tile, into the "
            "bytes that follow"
        )
        cx.branch(beyond & (rows > 0) & (columns > 0), lambda: cx.warn(cx.site(message), *corner))
    return dst.shifted(*corner), src, rows, columns


def _on_core(matrix: Matrix, distance: Operand) -> Matrix:
    """The same place in the memory of a core that many cores further on in the block."""
    base = matrix.memory.base.at(distance * abi.CORE_BYTES)
    return matrix._replace(memory=matrix.memory._replace(base=base))


def _within_vec(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> None:
    dst, src, *shape = _placed(cx, op, tile_matrix(cx, op.dst), corner)
    if not op.offset:
        shape = map(Val.smin, shape, tiles.valid_shape(cx, op.dst))
    _copy(cx, op, dst, src, *shape)


def _vec_to_mat(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> None:
    target, source = op.specs
    dst = _on_core(tile_matrix(cx, op.dst), -1 - cx.field(abi.Core.SUBBLOCK_IDX).load())
    if source.effective_layout is TensorLayout.ND:
        rows, columns = axes_of(TensorLayout.ND, cx.constant(target.shape[1]), target.strip)
        dst = dst._replace(rows=rows, columns=columns)
    dst, src, height, width = _placed(cx, op, dst, corner)
    if source.effective_layout is TensorLayout.NZ:
        width = round_up(width.smin(MAX_EXTENT), source.strip)
    _copy(cx, op, dst, src, height, width)


def _from_acc(cx: FunctionContext, op: pl.TileCopyOp, corner: list[Val]) -> None:
    dst, acc, rows, columns = _placed(cx, op, tile_matrix(cx, op.dst), corner)
    (target, source), zero = op.specs, cx.constant(0)

    def run() -> None:
        dtypes = source.dtype, target.dtype
        src = converted(cx, op, acc, dtypes, rows, columns, _fault_site(cx, op))
        if dst.space is MemorySpace.Mat:
            parts = {0: (src, rows, columns)}
        elif op.vec_mode is AccToVecMode.DualModeSplitM:
            half = rows - (rows >> 1)
            parts = {1: (src, half, columns), 2: (src.shifted(half, zero), rows - half, columns)}
        elif op.vec_mode is AccToVecMode.DualModeSplitN:
            half = (round_up(columns.smin(MAX_EXTENT), 32) >> 1).smin(columns)
            parts = {1: (src, rows, half), 2: (src.shifted(zero, half), rows, columns - half)}
        else:
            parts = {2 if op.vec_mode is AccToVecMode.SingleModeVec1 else 1: (src, rows, columns)}
        for core, part in parts.items():
            _copy(cx, op, _on_core(dst, core), *part)

    cx.branch((rows > 0) & (columns > 0), run)


def _to_operand(cx: FunctionContext, op: pl.TileCopyOp, row: Val, column: Val) -> None:
    target, source = op.specs
    shape = [cx.constant(extent) for extent in target.shape]
    if target.compact:
        pairs = zip(tiles.valid_shape(cx, op.dst), target.block, strict=True)
        shape = [round_up(extent.smin(MAX_EXTENT), unit) for extent, unit in pairs]
    shape = [
        extent.smin(declared - start.smax(0))
        for extent, declared, start in zip(shape, source.shape, (row, column), strict=True)
    ]
    _copy(cx, op, tile_matrix(cx, op.dst), tile_matrix(cx, op.src).shifted(row, column), *shape)


def _to_row(cx: FunctionContext, op: pl.TileCopyOp, row: Val, column: Val) -> None:
    """Both rows lie within their declared shapes, and so within their spaces."""
    target, source = op.specs
    message = f"{op.name} has the offset [{{0}}, {{1}}], but offsets must be non-negative"
    cx.require((row | column) >= 0, message, row, column)
    dst, src = (tile_matrix(cx, tile).memory for tile in (op.dst, op.src))
    to = dst.base.at(dst.origin)
    start = src.base.at(src.origin + (column * source.dtype.width >> 3))
    count = source.shape[1] - column

    def run() -> None:
        if target.target_memory is MemorySpace.Bias and source.dtype is not target.dtype:
            _widen_row(cx, to, start, count.smin(target.shape[1]), dtype=source.dtype)
        else:
            size = count * source.dtype.width >> 3
            cx.copy(to, start, size.smin(target.shape[1] * target.dtype.size))

    cx.branch(row.eq(0) & (count > 0), run)


@support("noinline")
def _widen_row(cx: FunctionContext, to: Val, source: Val, count: Val, *, dtype: DataType) -> None:
    def widen(start: Val) -> None:
        values = floats.widen(cx, source.at(start * 2).load(shaped(i16, _BIAS_LANES)), dtype)
        inside = cx.table(range(_BIAS_LANES), 32) < (count - start).resize(32)
        place = to.at(start * 4)
        place.store(inside.select(values, place.load(values.type)))

    cx.loop(0, count, _BIAS_LANES, widen)
