"""Transfers and single elements. Nothing outside an argument's buffer is ever touched."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.ir import Operation

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, memory, transfers
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import MAX_STEP, Tensor, Tile, displace, lane_type
from pypto_mlir.lowering.library.layout_copy import copy_matrix
from pypto_mlir.lowering.library.layouts import FAR, Axis, Matrix, axes_of, flat_index, round_up
from pypto_mlir.lowering.library.nz_blocks import clear_rest_of_runs
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.native.lockstep import keep_in_step
from pypto_mlir.lowering.native.run_ahead import keep_atomics_in_order
from pypto_mlir.lowering.pl import folding, pitches, tiles, views
from pypto_mlir.lowering.pl.accumulator import converted
from pypto_mlir.lowering.pl.cube_deferral import deferral_of
from pypto_mlir.lowering.pl.tiles import tile_matrix

_FILL_STRIP = 1 << 20
"""The elements that `pl.init_output` writes from one poll to the next."""


def _element_strides(cx: FunctionContext, op: pl.TransferOp) -> list[Val]:
    """The elements that one more in each offset skips."""
    factor = 2 if op.tensor_type.data.counts_bytes else 1
    return [stride * factor for stride in cx.lowered[op.tensor].strides]


def stated_steps(cx: FunctionContext, op: pl.TransferOp) -> list[Val]:
    """The strides along the tile's rows and columns, of which the device may ignore one."""
    tensor, strides = cx.lowered[op.tensor], _element_strides(cx, op)
    natural = [*strides[:-1], tensor.strides[-1]]

    def past_the_end() -> Val:
        return flat_index(tensor.extents[:1], strides[:1], cx.constant(0)).clamp(0, MAX_STEP)

    steps = [natural[axis] if axis >= 0 else past_the_end() for axis in op.axes]
    return views.transfer_steps(cx, op.tensor, steps)


def _linear_matrix(cx: FunctionContext, op: pl.TransferOp, offsets: list[Val]) -> Matrix:
    spec, tensor = op.tensor_type.data, cx.lowered[op.tensor]
    strides, steps = _element_strides(cx, op), stated_steps(cx, op)
    if op.run_side is not None:
        steps[op.run_side] = cx.constant(1)
    if op.counts_tiles:
        for axis, extent in zip(op.axes, pl.tile_type_of(op.tile).shape, strict=True):
            if axis >= 0:
                strides[axis] *= extent
    rows, columns = map(Axis, steps)
    if op.reads_scales:  # The groups come in pairs, which lie along the last axis.
        if pl.tile_type_of(op.tile).data.effective_layout is pl.TensorLayout.ZZ:
            columns = columns._replace(block=2)
        else:
            rows = rows._replace(block=2)
    start = flat_index(offsets, strides, cx.constant(0))
    return Matrix(pl.MemorySpace.DDR, spec.dtype.width, tensor.memory, start, rows, columns)


def nz_matrix(spec: pl.TensorSpec, tensor: Tensor, batches: Sequence[Val]) -> Matrix:
    """The matrix of an NZ tensor that has these indices on the leading axes."""
    strip, pitch = pl.strip_width(spec.dtype), round_up(tensor.extents[-2], pl.FRACTAL_ROWS)
    strides = [pitch * round_up(tensor.extents[-1] * (2 if spec.counts_bytes else 1), strip)]
    for extent in reversed(tensor.extents[1:-2]):
        strides.insert(0, strides[0] * extent)
    start = flat_index(batches, strides[: len(batches)], pitch.like(0))
    axes = axes_of(pl.TensorLayout.NZ, pitch, strip)
    return Matrix(pl.MemorySpace.DDR, spec.dtype.width, tensor.memory, start, *axes)


def _fractal_matrix(cx: FunctionContext, op: pl.TransferOp, offsets: list[Val]) -> Matrix:
    spec, corner, zero = op.tensor_type.data, offsets[-2:], cx.constant(0)
    if op.counts_tiles:
        pairs = zip(corner, pl.tile_type_of(op.tile).shape, strict=True)
        corner = [flat_index([offset], [extent], zero) for offset, extent in pairs]
    if spec.counts_bytes:
        corner = [corner[0], flat_index(corner[1:], [2], zero)]
    return nz_matrix(spec, cx.lowered[op.tensor], offsets[:-2]).shifted(*corner)


def tensor_matrix(cx: FunctionContext, op: pl.TransferOp, offsets: list[Val]) -> Matrix:
    """The tensor's side of a transfer, with the tile's rows and columns."""
    is_fractal = op.tensor_type.data.layout is pl.TensorLayout.NZ
    return (_fractal_matrix if is_fractal else _linear_matrix)(cx, op, offsets)


def plan_copy(cx: FunctionContext, tile: Matrix, tensor: Matrix, rows: Val, columns: Val) -> Copy:
    size, (buffer, buffer_size, origin) = tile.width // 8, tensor.memory
    transfer = transfers.Transfer(
        address=tile.memory.origin,
        pitch=tile.rows.step,
        rows=rows,
        columns=columns,
        buffer=buffer,
        buffer_size=buffer_size,
        offset=origin + tensor.start * size,
        row_step=tensor.rows.step,
        column_step=tensor.columns.step,
        element_size=cx.constant(size),
    )
    return transfers.plan_copy(cx, transfer)


class ReportedOverruns(set[Operation]):
    """The ops of a module for which instrumentation reports an access beyond a tensor's buffer."""


def overrun_site(cx: FunctionContext, op: Operation, message: str) -> Val:
    """The warning for an access beyond a tensor's buffer, or 0 if a check reports that instead."""
    return cx.constant(0) if op in cx.module.extension(ReportedOverruns) else cx.site(message)


class _TurnsTaken(set[Operation]):
    """The ops of a function that `take_turn` has seen."""


def take_turn(cx: FunctionContext, op: pl.TransferOp | pl.InitOutputOp) -> None:
    """Lets other cores run, once for an op. Its observers need it to run without a pause."""
    taken = cx.extension(_TurnsTaken)
    if op in taken or cx.schedule.cores_per_block == 1:
        return
    taken.add(op)
    if isinstance(op, pl.InitOutputOp):
        return keep_in_step(cx, is_store=True)
    rows, columns = tiles.valid_shape(cx, op.tile)
    cx.if_((rows > 0) & (columns > 0), lambda: keep_in_step(cx, is_store=op.WRITES_TENSOR))


@rules.on(pl.TransferOp)
def _transfer(
    cx: FunctionContext,
    op: pl.TransferOp,
    tile: Tile,
    _tensor: Tensor,
    offsets: list[Val],
    _scale: Any,
) -> None:
    spec = pl.tile_type_of(op.tile).data
    rows, columns = tiles.valid_shape(cx, op.tile)
    effect = "are not written" if op.WRITES_TENSOR else "read as zero"
    deferral = deferral_of(cx, op)
    if op.atomic:
        keep_atomics_in_order(cx)
    take_turn(cx, op)

    def run() -> None:
        fault = cx.site(
            f"{op.name} on valid shape [{{0}}, {{1}}] runs outside on-chip memory; the tile is "
            f"declared {list(spec.shape)}"
        )
        overrun = overrun_site(
            cx,
            op,
            f"{op.name} from element {{0}} reaches outside a tensor of {{1}} elements; those "
            f"beyond it {effect}. Use pl.set_validshape for a tail",
        )
        if spec.recalls_pitch and not op.WRITES_TENSOR:
            pitches.note_fill(cx, spec, tile.address, tiles.declared_pitch(cx, op.tile))
        sides = tile_matrix(cx, op.tile), tensor_matrix(cx, op, offsets)
        dst, src = reversed(sides) if op.WRITES_TENSOR else sides
        if src.space is pl.MemorySpace.Acc:
            if deferral:
                deferral.before_store(dst, rows, columns)
                deferral.before_transfer(dst)
            src = converted(cx, op, src, (spec.dtype, op.tensor_type.dtype), rows, columns, fault)
        adds = op.tensor_type.dtype if op.atomic else None

        copier = partial(copy_matrix, cx, fault=fault, overrun=overrun, adds=adds)

        def copy() -> None:
            if op.fold_axis is None:
                copier(dst, src, rows, columns)
            else:
                folding.copy_slabs(cx, op, dst, src, [rows, columns], copier)

        def fill_mat() -> None:
            if deferral:
                deferral.before_transfer(src)
                deferral.before_access(dst, rows, columns, writes=True)
            copy()
            if spec.effective_layout in (pl.TensorLayout.NZ, pl.TensorLayout.ZN):
                clear_rest_of_runs(cx, dst, rows, columns)

        if op.borrows:
            planned = plan_copy(cx, *sides, rows, columns)
            elide = transfers.store if op.WRITES_TENSOR else deferred_copies.defer
            cx.if_(planned.tile.lines > 0, lambda: elide(cx, planned), copy)
        elif deferral and src.space is pl.MemorySpace.Acc and adds is DataType.FP32:
            cx.if_(~deferral.add(dst, src, rows, columns, fault), copy)
        elif dst.space is not pl.MemorySpace.Mat:
            copy()
        elif deferral and op.fold_axis is None:
            cx.if_(~deferral.load(dst, src, rows, columns), fill_mat)
        else:
            fill_mat()

    cx.if_((rows > 0) & (columns > 0), run)


def _fill_staging(cx: FunctionContext, value: Val) -> None:
    size = pl.InitOutputOp.STAGING_BYTES
    start = memory.vec_in_place(cx, Rect.run(cx.constant(0), size), overwritten=True)
    block = value.splat(8 * pl.BLOCK_BYTES // value.width)
    cx.for_(0, size, pl.BLOCK_BYTES, lambda offset: start.at(offset).store(block), plain=True)


@rules.on(pl.InitOutputOp)
def _init_output(
    cx: FunctionContext, op: pl.InitOutputOp, tensor: Tensor, offset: Val, size: Val, value: Val
) -> None:
    if not op.direct:
        _fill_staging(cx, value)
    take_turn(cx, op)
    memory.before_tensor_write(cx, tensor.base, tensor.size)
    base, count, origin = tensor.memory.elements(value.width)
    start = origin + offset.clamp(-FAR, FAR)
    stop = start + size.clamp(0, 4 * FAR)
    end = stop.smin(count)

    def fill_strip(first: Val) -> None:
        last = (first + _FILL_STRIP).smin(end)
        interrupts.poll(cx, last - first)
        cx.for_(first, last, 1, lambda k: base.at(k * (value.width // 8)).store(value))

    cx.for_(start.smax(0), end, _FILL_STRIP, fill_strip, plain=True)
    overrun = overrun_site(
        cx,
        op,
        f"{op.name} from element {{0}} reaches outside a tensor of {{1}} elements; those beyond "
        "it are not written",
    )
    cx.if_(
        (size > 0) & ((start < 0) | (stop > count)),
        lambda: cx.warn(overrun, start, count),
    )


def element_index(cx: FunctionContext, op: pl.ElementOp, indices: list[Val], origin: Val) -> Val:
    """The number of the op's element, if the container's first has the number `origin`."""
    type_ = op.container_type
    is_tile = isinstance(type_, pl.TileType)
    strides = (type_.shape[1], 1) if is_tile else cx.lowered[op.operands[0]].strides
    if op.flat or len(indices) != len(strides):
        strides = [1]
    is_plain = origin.known == 0 and [cx.index(stride).known for stride in strides] == [1]
    return indices[0] if is_plain else flat_index(indices, strides, origin)


def _access_element(
    cx: FunctionContext,
    op: pl.ElementOp,
    container: Tensor | Tile,
    indices: list[Val],
    value: Val | None,
) -> Any:
    """Reads or, given a value, writes one element."""
    type_ = op.container_type
    size, element = type_.dtype.size, lane_type(type_.dtype)

    def access(pointer: Val) -> list[Val]:
        if value is None:
            return [pointer.load(element)]
        pointer.store(value)
        return []

    if isinstance(container, Tile):
        index = element_index(cx, op, indices, cx.constant(0))
        address = displace(container.address, index, size)
        cx.require(
            address.compare("ule", abi.VEC_BYTES - size),
            f"{op.name} of element {{0}} of a tile is outside on-chip memory",
            index,
        )
        rect = Rect.run(address, size)
        is_read = value is None
        return access(
            memory.vec_source(cx, rect).pointer if is_read else memory.vec_in_place(cx, rect)
        )

    base, count, origin = container.memory.elements(8 * size)
    index = element_index(cx, op, indices, origin)

    def outside() -> list[Val]:
        effect = "it reads as zero" if value is None else "nothing is written"
        message = f"{op.name} of element {{0}} is outside a tensor of {{1}} elements; {effect}"
        cx.warn(overrun_site(cx, op, message), index, count)
        return [cx.constant(0, element)] if value is None else []

    def inside() -> list[Val]:
        pointer = base.at(index * size)
        if value is None:
            memory.before_element_read(cx, pointer, size)
        else:
            memory.before_tensor_write(cx, pointer, size)
        return access(pointer)

    return cx.if_(index.compare("ult", count), inside, outside)


@rules.on(pl.GetValOp)
def _getval(
    cx: FunctionContext, op: pl.GetValOp, container: Tensor | Tile, indices: list[Val]
) -> Val:
    (value,) = _access_element(cx, op, container, indices, None)
    return value.ne(0) if op.container_type.dtype is DataType.BOOL else value


@rules.on(pl.SetValOp)
def _setval(
    cx: FunctionContext, op: pl.SetValOp, container: Tensor | Tile, indices: list[Val], value: Val
) -> None:
    _access_element(cx, op, container, indices, value.resize(8) if value.width == 1 else value)
