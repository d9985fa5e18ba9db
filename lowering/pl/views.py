"""Views of tensors and of tiles. A view of a tensor keeps the bounds of the argument's buffer."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import (
    FAR_OFF_CHIP,
    MAX_STEP,
    Memory,
    Tensor,
    Tile,
    TileGroup,
    displace,
)
from pypto_mlir.lowering.library.layouts import flat_index
from pypto_mlir.lowering.pl.descriptors import (
    GroupDescriptor,
    TensorDescriptor,
    allocate_descriptor,
)
from pypto_mlir.lowering.pl.tiles import current_pitch, cut_pitch, mutex_ids, new_tile, valid_shape


def new_tensor(
    cx: FunctionContext,
    value: SSAValue,
    memory: Memory,
    dynamic_extents: Sequence[Val],
    strides: Sequence[Val] = (),
) -> Tensor:
    """A tensor on some memory, which is dense unless `strides` are given."""
    type_, remaining = value.type, iter(dynamic_extents)
    assert isinstance(type_, pl.TensorType)
    extents = tuple(next(remaining) if e is None else cx.constant(e) for e in type_.shape)
    is_view = isinstance(value.owner, pl.TensorMakingOp)
    if strides:
        strides = [stride.clamp(-MAX_STEP, MAX_STEP) for stride in strides]
    elif extents:
        strides = [cx.constant(1)]
        for extent in reversed(extents[1:]):
            if is_view:  # Unlike an argument's, its extents may be anything.
                stride = flat_index([extent], strides[:1], cx.constant(0))
                strides.insert(0, stride.clamp(-MAX_STEP, MAX_STEP))
            else:
                strides.insert(0, strides[0] * extent)
    descriptor = allocate_descriptor(cx, TensorDescriptor.SIZE, value if is_view else None)
    cx.clear(descriptor, TensorDescriptor.SIZE)
    return Tensor(*memory, descriptor, extents, tuple(strides))


def transfer_steps(cx: FunctionContext, tensor: SSAValue, natural: Sequence[Val]) -> list[Val]:
    """The steps of a tile's rows and columns: those of `pl.set_stride`, once it has run."""
    if hints.CONSTANT_DESCRIPTOR.holds_for(tensor):
        return list(natural)
    descriptor = TensorDescriptor(cx.lowered[tensor].descriptor)
    is_set, steps = descriptor.is_set.load().ne(0), (descriptor.row_step, descriptor.column_step)
    return [is_set.select(step.load(), own) for step, own in zip(steps, natural, strict=True)]


@rules.on(pl.SetStrideOp)
def _set_stride(cx: FunctionContext, op: pl.SetStrideOp, tensor: Tensor, steps: list[Val]) -> None:
    TensorDescriptor(tensor.descriptor).assign(is_set=1, row_step=steps[0], column_step=steps[1])


@rules.on(pl.MakePtrOp)
def _make_ptr(cx: FunctionContext, op: pl.MakePtrOp, source: Memory | Tensor) -> Memory:
    return source.memory if isinstance(source, Tensor) else source


@rules.on(pl.AddPtrOp)
def _addptr(cx: FunctionContext, op: pl.AddPtrOp, source: Memory, offset: Val) -> Memory:
    return source._replace(origin=flat_index([offset], [op.result.type.dtype.size], source.origin))


@rules.on(pl.IsNullOp)
def _is_null(cx: FunctionContext, op: pl.IsNullOp, pointer: Memory) -> Val:
    return address_of(pointer.base).eq(0)


@rules.on(pl.MakeTensorOp)
def _make_tensor(
    cx: FunctionContext,
    op: pl.MakeTensorOp,
    source: Memory | Tensor,
    extents: list[Val],
    strides: list[Val],
) -> Tensor:
    memory = source.memory if isinstance(source, Tensor) else source
    return new_tensor(cx, op.result, memory, extents, strides)


@rules.on(pl.TensorViewOp)
def _tensor_view(
    cx: FunctionContext, op: pl.TensorViewOp, source: Tensor, offsets: list[Val], extents: list[Val]
) -> Tensor:
    start = flat_index(offsets, [1] if op.flat else source.strides, cx.constant(0))
    origin = flat_index([start], [op.result.type.dtype.size], source.origin)
    return new_tensor(cx, op.result, source.memory._replace(origin=origin), extents, source.strides)


@rules.on(pl.ReinterpretOp)
def _reinterpret(
    cx: FunctionContext, op: pl.ReinterpretOp, source: Tile | TileGroup
) -> Tile | TileGroup:
    spec = pl.tile_type_of(op.result).data
    rows, columns = shape = spec.initial_valid_shape
    if isinstance(source, Tile):
        # A view of a slice is still a slice, unless it has a pitch of its own to be packed to.
        cut_at = 0 if spec.can_be_packed else cut_pitch(cx, source)
        return new_tile(cx, source.address, shape, mutex_ids(cx, source), op.result, cut_at)
    type_: Any = op.result.type
    depth = type_.depth.data
    group = GroupDescriptor(allocate_descriptor(cx, GroupDescriptor.size(depth), op.result))

    def copy_slot(index: Val) -> None:
        old, new = GroupDescriptor(source.descriptor).slot(index), group.slot(index)
        new.address.store(old.address.load())
        new.tile.assign(rows=rows, columns=columns, mutex_ids=old.tile.mutex_ids.load())

    cx.for_(0, depth, 1, copy_slot)
    return source._replace(descriptor=group.ptr)


@rules.on(pl.SliceOp)
def _slice(
    cx: FunctionContext, op: pl.SliceOp, source: Tile, starts: list[Val], stops: list[Val]
) -> Tile:
    spec = op.result.type.data
    starts = [start.clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP) for start in starts]
    offset = spec.position(*starts)
    if spec.dtype.width < 8:
        message = "a slice of 4-bit elements starts at element {0}, in the middle of a byte"
        cx.require((offset & 1).eq(0), message, offset)
        offset >>= 1
    address = displace(source.address, offset, spec.dtype.size).clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP)
    bounds = zip(starts, stops, valid_shape(cx, op.source), strict=True)
    shape = [
        stop.smin(valid).clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP) - start for start, stop, valid in bounds
    ]
    shape = [extent.smax(0) for extent in shape]
    pitch = current_pitch(cx, op.source)
    return new_tile(cx, address, shape, mutex_ids(cx, source), op.result, pitch)
