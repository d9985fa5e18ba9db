"""Tiles and tile groups: their addresses, their valid shapes and their layouts in memory."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Memory, Tensor, Tile, TileGroup
from pypto_mlir.lowering.library.layouts import (
    MAX_EXTENT,
    SPACE_OFFSETS,
    Matrix,
    axes_of,
    round_up,
)
from pypto_mlir.lowering.pl import pitches
from pypto_mlir.lowering.pl.descriptors import (
    CUT_PITCH_SHIFT,
    GroupDescriptor,
    TileDescriptor,
    allocate_descriptor,
    shape_words,
)


def mutex_ids(cx: FunctionContext, tile: Tile) -> Val:
    """A bit for each mutex id that the tile carries."""
    return TileDescriptor(tile.descriptor).mutex_ids.load() & ((1 << CUT_PITCH_SHIFT) - 1)


def cut_pitch(cx: FunctionContext, tile: Tile) -> Val:
    """The pitch of the tile that a slice is cut from, or 0 if this is no slice."""
    return TileDescriptor(tile.descriptor).mutex_ids.load().lshr(CUT_PITCH_SHIFT)


def new_tile(
    cx: FunctionContext,
    address: Operand,
    shape: Sequence[Operand],
    ids: Val | int,
    made: SSAValue | None,
    cut_at: Val | int = 0,
) -> Tile:
    """A tile with a descriptor of its own. `made` is the value that it stands for.

    `cut_at` is its `cut_pitch`.
    """
    descriptor = TileDescriptor(allocate_descriptor(cx, TileDescriptor.SIZE, made))
    rows, columns = shape_words(shape)
    descriptor.assign(rows=rows, columns=columns, mutex_ids=ids | (cut_at << CUT_PITCH_SHIFT))
    return Tile(cx.index(address), descriptor.ptr)


def _new_group(
    cx: FunctionContext,
    type_: pl.TileGroupType,
    addresses: list[int],
    ids: Sequence[int] = (),
    made: SSAValue | None = None,
) -> TileGroup:
    group = GroupDescriptor(allocate_descriptor(cx, GroupDescriptor.size(len(addresses)), made))
    group.cursor.store(len(addresses) - 1)
    shape = shape_words(type_.tile.data.initial_valid_shape)
    for index, address in enumerate(addresses):
        # One store for the whole slot keeps a deep group quick to compile.
        words = [address, *shape, ids[index] if ids else 0]
        group.slot(index).ptr.store(cx.table(words, 64))
    return TileGroup(group.ptr, group.cursor)


def empty(cx: FunctionContext, type_: pl.TileType | pl.TileGroupType) -> Tile | TileGroup:
    """What a variable holds before its first assignment: tiles at address 0."""
    if isinstance(type_, pl.TileType):
        return new_tile(cx, 0, type_.data.initial_valid_shape, 0, None)
    return _new_group(cx, type_, [0] * type_.depth.data)


@rules.on(pl.MakeTileOp)
def _make_tile(cx: FunctionContext, op: pl.MakeTileOp) -> Tile:
    return new_tile(cx, op.addr.data, op.result.type.data.initial_valid_shape, 0, op.result)


@rules.on(pl.MakeTileGroupOp)
def _make_tile_group(cx: FunctionContext, op: pl.MakeTileGroupOp) -> TileGroup:
    ids = [sum(1 << id_.data for id_ in slot) for slot in op.mutex_ids or ()]
    return _new_group(cx, op.result.type, op.addresses, ids, op.result)


def _pick(op: Operation, group: TileGroup, index: Val) -> Tile:
    slot = GroupDescriptor(group.descriptor).slot(index)
    if not (affine := hints.AFFINE_SLOTS.get(op)):
        return Tile(slot.address.load(), slot.tile.ptr)
    first, step = affine
    return Tile(index * step + first if step else index.like(first), slot.tile.ptr)


@rules.on(pl.NextOp, pl.CurrentOp, pl.PreviousOp)
def _step_group(cx: FunctionContext, op: pl.GroupAccessOp, group: TileGroup) -> Tile:
    last = op.depth - 1
    cursor = group.cursor.load() if last else cx.constant(0)
    if isinstance(op, pl.NextOp):
        cursor = cursor.compare("uge", last).select(0, cursor + 1)
        group.cursor.store(cursor)
    elif isinstance(op, pl.PreviousOp):
        cursor = cursor.eq(0).select(last, cursor - 1)
    return _pick(op, group, cursor)


@rules.on(pl.SlotOp)
def _index_group(cx: FunctionContext, op: pl.SlotOp, group: TileGroup, index: Val) -> Tile:
    type_: Any = op.group.type
    depth = type_.depth.data
    message = f"tile group index {{0}} is out of range; the slots are 0 to {depth - 1}"
    cx.require(index.compare("ult", depth), message, index)
    return _pick(op, group, index)


@rules.on(pl.SetValidShapeOp)
def _set_valid_shape(
    cx: FunctionContext, op: pl.SetValidShapeOp, target: Tile | TileGroup, shape: list[Val]
) -> None:
    spec = pl.tile_type_of(op.target).data
    for axis, declared in enumerate(spec.shape if spec.is_conv else ()):
        message = f"{op.name} asks for {{0}} on axis {axis}, which is out of range [1, {declared}]"
        cx.require((shape[axis] - 1).compare("ult", declared), message, shape[axis])
    rows, columns = shape_words(shape)

    def reshape(tile: TileDescriptor) -> None:
        tile.assign(rows=rows, columns=columns)

    if isinstance(target, Tile):
        reshape(TileDescriptor(target.descriptor))
    else:
        type_: Any = op.target.type
        cx.for_(
            0,
            type_.depth.data,
            1,
            lambda k: reshape(GroupDescriptor(target.descriptor).slot(k).tile),
        )


def valid_extents(cx: FunctionContext, tile: SSAValue) -> list[Val]:
    """A tile's valid extent on each of its axes."""
    initial = pl.tile_type_of(tile).data.initial_valid_shape
    if hints.CONSTANT_DESCRIPTOR.holds_for(tile):
        return [cx.constant(extent) for extent in initial]
    return TileDescriptor(cx.lowered[tile].descriptor).extents(len(initial))


def valid_shape(cx: FunctionContext, tile: SSAValue) -> list[Val]:
    """A tile's valid rows and columns. Those of a convolution's tile are its `matrix`'s."""
    return list(map(cx.index, pl.tile_type_of(tile).data.matrix_shape(valid_extents(cx, tile))))


def stored_shape(cx: FunctionContext, tile: SSAValue) -> list[Val]:
    """The rows and columns that a Mat tile is laid out for. Only a convolution's is packed."""
    spec = pl.tile_type_of(tile).data
    return valid_shape(cx, tile) if spec.is_conv else list(map(cx.constant, spec.shape))


@rules.on(pl.ValidShapeOp)
def _valid_extent(cx: FunctionContext, op: pl.ValidShapeOp, tile: Tile) -> Val:
    return valid_extents(cx, op.tile)[op.axis.data]


@rules.on(pl.DimOp)
def _dim(cx: FunctionContext, op: pl.DimOp, tensor: Tensor) -> Val:
    return tensor.extents[op.axis.data]


def is_column_major(tile: SSAValue) -> bool:
    return pl.tile_type_of(tile).data.effective_layout is pl.TensorLayout.DN


def packed_pitch(cx: FunctionContext, tile: SSAValue) -> Val:
    """The pitch of a fractal tile whose strips are only as long as its valid shape needs."""
    spec = pl.tile_type_of(tile).data
    valid = valid_shape(cx, tile)[spec.pitch_axis].clamp(1, MAX_EXTENT)
    if spec.effective_layout in pl.SCALE_LAYOUTS:
        return valid
    return round_up(valid, pl.FRACTAL_ROWS) + int(spec.compact == 2)


def declared_pitch(cx: FunctionContext, tile: SSAValue) -> Val:
    spec = pl.tile_type_of(tile).data
    return cx.constant(spec.shape[spec.pitch_axis])


def current_pitch(cx: FunctionContext, tile: SSAValue) -> Val:
    """The pitch at which transfers address a tile."""
    spec, lowered = pl.tile_type_of(tile).data, cx.lowered[tile]
    if spec.compact == 0 or not spec.can_be_packed:
        return declared_pitch(cx, tile)
    pitch = declared_pitch(cx, tile) if spec.recalls_pitch else packed_pitch(cx, tile)
    if spec.target_memory in pl.SliceOp.LAYOUTS and not hints.CONSTANT_DESCRIPTOR.holds_for(tile):
        # A slice lies among its tile's strips, so its own valid shape does not pack it.
        cut = inherited = cut_pitch(cx, lowered)
        if spec.target_memory is pl.MemorySpace.Acc and spec.compact:
            inherited = pitches.last_written(cx, spec, lowered.address, cut)
        pitch = cut.eq(0).select(pitch, inherited)
    return pitches.last_written(cx, spec, lowered.address, pitch) if spec.recalls_pitch else pitch


def tile_matrix(cx: FunctionContext, tile: SSAValue, pitch: Val | None = None) -> Matrix:
    """A tile at its current pitch, or at a positive one that the op dictates."""
    spec = pl.tile_type_of(tile).data
    if spec.is_conv:
        spec, pitch = spec.matrix, stored_shape(cx, tile)[1]
    space = spec.target_memory
    base, size = cx.core.at(SPACE_OFFSETS[space]), cx.constant(pl.SPACES[space].capacity)
    memory = Memory(base, size, cx.lowered[tile].address)
    pitch = current_pitch(cx, tile) if pitch is None else pitch
    axes = axes_of(spec.effective_layout, pitch, spec.strip)
    return Matrix(space, spec.dtype.width, memory, cx.constant(0), *axes)
